"""What the teachers of multi-turn logs share: splitting, subsets and redaction."""

import json
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from parlai.utils import logging

from concept_io import (
    InputError,
    Reading,
    Shelf,
    ShelfWriter,
    StrPath,
    at_least,
    masked,
    read_json,
    redact,
    redact_with_facts,
)

from ._corpus_cache import Files, cached_corpus
from ._record import Record
from ._splits import HELD_OUT_SPLITS, SPLITS, Lottery, Numbers, draw, text_key
from ._teacher import ConversationTeacher
from ._walks import triple_of

WITH_FACTS = "with_facts"  # an empty file in a corpus that has some


@lru_cache(maxsize=1)
def _announce(corpus: Path, account: str) -> None:
    """Once, though a training run opens its corpus many times."""
    logging.info(account)


def _redacted(record: Record) -> Record:
    turns, facts = redact_with_facts(record.turns, record.facts)
    distractors = list(map(redact, record.distractors))
    distinct = list(dict.fromkeys(map(triple_of, facts)))
    return record._replace(turns=turns, distractors=distractors, facts=distinct)


class LogTeacher(ConversationTeacher):
    HELD_OUT: ClassVar[float] = 0.05  # for each split that has no file

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        add = parser.add_argument_group("Logs").add_argument
        add(
            "--dialog-subset",
            type=at_least(1),
            metavar="N",
            help="Train on N conversations, drawn by --dialog-seed. A larger N keeps them.",
        )
        add(
            "--redact",
            type="bool",
            nargs="?",
            const=True,
            default=False,
            help="Replace e-mail addresses, phone numbers, ids, booking codes, handles and the "
            "names in greetings and signatures by placeholders, before anything is cached.",
        )
        return super().add_cmdline_args(parser, partial_opt)

    def shelved(
        self,
        opt: Any,
        split: str,
        source: StrPath,
        files: Files,
        settings: Sequence[object],
        reading: Reading,
        read: Callable[[Reading], Iterable[tuple[str, Record]]],
    ) -> Shelf:
        """A split of what `read` yields, each record with the split that its file gives it."""
        seed, subset = opt.get("dialog_seed", 0), opt.get("dialog_subset")
        redacting, whole = opt.get("redact"), opt.get("dialog_split") == "none"

        def build(writer: ShelfWriter) -> dict[str, Numbers]:
            lottery, homes, lots = Lottery(seed), array("B"), array("d")
            with_facts = 0
            for home, record in read(reading):
                if not record.responses:
                    reading.left_out["conversations without a response to learn"] += 1
                    continue
                keyed = record.turns if subset else record.turns[:1]
                if redacting:
                    keyed = list(map(masked, keyed))
                    record = _redacted(record)
                record.write(writer)
                with_facts += bool(record.facts)
                homes.append(SPLITS.index(home))
                lottery.append(text_key(keyed[0]))
                lots.append(draw(text_key(" ".join(keyed)), seed) if subset else 0)
            splits = {name: np.flatnonzero(np.asarray(homes) == i) for i, name in enumerate(SPLITS)}
            carved = [name for name in HELD_OUT_SPLITS if not len(splits[name])]
            pool = splits["train"] if carved else np.arange(0)
            canned = lottery.skip_canned(pool, lambda number: Record.of(writer[number]).turns)
            for name in carved:
                splits["train"], splits[name] = lottery.hold_out(
                    splits["train"], self.HELD_OUT, name
                )
            sizes = ", ".join(f"{len(splits[name]):,} {name}" for name in SPLITS)
            canning = f"; {canned:,} with a canned opening go by a later turn" * bool(canned)
            if with_facts:
                reading.note(f"{with_facts:,} have facts")
                (writer.folder / WITH_FACTS).touch()
            account = reading.account(source, len(writer)), f"Split: {sizes}{canning}."
            (writer.folder / "account.json").write_text(json.dumps(account))
            splits["all"] = np.arange(len(writer))
            if subset:
                pool = splits[name := "all" if whole else "train"]
                if subset > len(pool):
                    cause = f"--dialog-subset {subset} is more than the {len(pool):,} conversations"
                    raise InputError(f"{cause} that there are to train on")
                splits[name] = np.sort(pool[np.asarray(lots)[pool].argsort(kind="stable")[:subset]])
            return splits

        settings = [*settings, seed, subset and [subset, whole], bool(redacting)]
        folder = cached_corpus(self.NAME, files, settings, build)
        _announce(folder, " ".join(read_json(folder / "account.json")[: 1 if whole else 2]))
        return Shelf(folder, "all" if whole else split)
