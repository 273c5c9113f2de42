"""`-t dialog_file`: a user's own conversations."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from concept_io import (
    InputError,
    Reading,
    Shelf,
    add_log_flags,
    corpus_files,
    excerpt,
    read_dialogues,
    with_exchanges,
)
from parlai_concepts.metrics import GROUNDING, ListedEntities, Makers, Unsupported

from ._facts import FactSource
from ._log_teacher import WITH_FACTS, LogTeacher
from ._record import Record
from ._teacher import add_facts_flag


class DialogFileTeacher(LogTeacher):
    NAME = "dialog_file"
    USUAL_METRICS = (*LogTeacher.USUAL_METRICS, GROUNDING)

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        add_log_flags(add := parser.add_argument_group("Dialog File").add_argument)
        add(
            "--dialog-facts-column",
            metavar="HEADER",
            default="facts",
            help="Take each conversation's facts from this key or column. With none, ignore it.",
        )
        add(
            "--dialog-facts-file",
            metavar="TABLE",
            help="Also read facts from this table of conversation, head, relation and tail.",
        )
        add_facts_flag(add)
        return super().add_cmdline_args(parser, partial_opt)

    def load(self, opt: Any, split: str) -> Shelf:
        if not (source := opt.get("dialog_source")):
            raise InputError("-t dialog_file needs --dialog-source FILE_OR_FOLDER")
        table = Path(given).expanduser() if (given := opt.get("dialog_facts_file")) else None
        if table and not table.is_file():
            raise InputError("no such file", table)
        files, reading = corpus_files(source, besides=table), Reading.of(opt)
        column = opt.get("dialog_facts_column") or "facts"
        reading.facts, reading.ids = None if column == "none" else column, bool(table)

        def read(reading: Reading) -> Iterator[tuple[str, Record]]:
            facts = FactSource(table, reading.encoding)
            for home, paths in files.items():
                dialogues = read_dialogues(paths, reading=reading)
                for dialogue in with_exchanges(dialogues, paths[0], reading):
                    record = Record(dialogue.turns, dialogue.responses, facts=facts.of(dialogue))
                    yield dialogue.split or home, record
            reading.check_speakers(source)
            facts.check_used()
            if column not in ("facts", "none") and not facts.any_stated:
                raise InputError(f"has no facts under {excerpt(column)}", source)

        settings = [reading.columns, reading.speakers, reading.encoding, column]
        stamped = files | ({"facts": [table]} if table else {})
        return self.shelved(opt, split, source, stamped, settings, reading, read)

    def grounding(self) -> Makers:
        def unsupported() -> Unsupported:
            """A model may recite the facts of any conversation, so all their names count."""
            facts = (fact for stored in Shelf(corpus, "all") for fact in Record.of(stored).facts)
            return Unsupported(ListedEntities({name for fact in facts for name in fact[::2]}))

        corpus = self.data.shelf.path.parent
        return {"unsupported_entities": unsupported} if (corpus / WITH_FACTS).exists() else {}
