"""`-t kvret`: an assistant in a car, with a table for each dialogue (Eric et al. 2017)."""

from collections.abc import Iterator
from typing import Any

from concept_io import InputError, Reading, Shelf
from parlai_concepts.metrics import GROUNDING, EntityF1, KvretEntities, Makers, Unsupported

from ._kvret_files import Source
from ._log_teacher import LogTeacher
from ._record import Record
from ._teacher import add_facts_flag


class KvretTeacher(LogTeacher):
    NAME = "kvret"
    USUAL_METRICS = ("overlap", GROUNDING)

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        add = parser.add_argument_group("KVRET").add_argument
        add("--kvret-source", help="Read the data set from this folder.")
        add_facts_flag(add)
        return super().add_cmdline_args(parser, partial_opt)

    def load(self, opt: Any, split: str) -> Shelf:
        if not (folder := opt.get("kvret_source")):
            raise InputError("-t kvret needs --kvret-source FOLDER")
        source = Source.at(folder)
        files = {home: [path] for home, path in source.dialogues.items()}
        files["gold"] = list(source.gold.values())

        def read(reading: Reading) -> Iterator[tuple[str, Record]]:
            for home in sorted(source.dialogues):
                yield from ((home, record) for record in source.records(home))

        return self.shelved(opt, split, folder, files, [], Reading(), read)

    def grounding(self) -> Makers:
        def entities() -> KvretEntities:
            if not (path := Source.at(folder := self.opt["kvret_source"]).entities):
                raise InputError("has no kvret_entities.json, which lists the entities", folder)
            return KvretEntities.read(path)

        return {
            "entity_f1": lambda: EntityF1(entities()),
            "unsupported_entities": lambda: Unsupported(entities()),
        }
