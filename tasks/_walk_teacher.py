"""What the teachers of data sets with annotated paths share."""

from collections.abc import Callable
from typing import Any, ClassVar

from concept_io import InputError, Reading, Shelf
from parlai_concepts.metrics import GROUNDING, GraphEntities, Makers, PathRecall, Unsupported

from ._log_teacher import LogTeacher
from ._walks import DataSet


class WalkTeacher(LogTeacher):
    TITLE: ClassVar[str]
    READ: ClassVar[Callable[..., DataSet]]  # takes the source
    USUAL_METRICS = ("overlap", GROUNDING)
    HELD_OUT = 0.15

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        add = parser.add_argument_group(cls.TITLE).add_argument
        add(f"--{cls.NAME}-source", help="Read the data set from this folder.")
        return super().add_cmdline_args(parser, partial_opt)

    def _data_set(self, opt: Any) -> DataSet:
        if not (source := opt.get(f"{self.NAME}_source")):
            raise InputError(f"-t {self.NAME} needs --{self.NAME}-source FOLDER")
        return type(self).READ(source)

    def load(self, opt: Any, split: str) -> Shelf:
        data = self._data_set(opt)
        return self.shelved(
            opt, split, data.source, data.dialogues, [], Reading(), lambda _: data.records()
        )

    def grounding(self) -> Makers:
        def unsupported() -> Unsupported:
            return Unsupported(GraphEntities(self._data_set(self.opt).graph()))

        return {"path_recall": PathRecall, "unsupported_entities": unsupported}
