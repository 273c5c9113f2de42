"""`-t dialog_file`: a user's own conversations."""

from collections.abc import Iterator
from typing import Any

from concept_io import (
    InputError,
    Reading,
    Shelf,
    add_log_flags,
    corpus_files,
    read_dialogues,
    with_exchanges,
)

from ._log_teacher import LogTeacher
from ._record import Record


class DialogFileTeacher(LogTeacher):
    NAME = "dialog_file"

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        add_log_flags(parser.add_argument_group("Dialog File").add_argument)
        return super().add_cmdline_args(parser, partial_opt)

    def load(self, opt: Any, split: str) -> Shelf:
        if not (source := opt.get("dialog_source")):
            raise InputError("-t dialog_file needs --dialog-source FILE_OR_FOLDER")
        files = corpus_files(source)

        def read(reading: Reading) -> Iterator[tuple[str, Record]]:
            for home, paths in files.items():
                dialogues = read_dialogues(paths, reading=reading)
                for dialogue in with_exchanges(dialogues, paths[0], reading):
                    yield dialogue.split or home, Record(dialogue.turns, dialogue.responses)
            reading.check_speakers(source)

        reading = Reading.of(opt)
        settings = [reading.columns, reading.speakers, reading.encoding]
        return self.shelved(opt, split, source, files, settings, reading, read)
