"""What the teachers of multi-turn logs share: splitting, subsets and redaction."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from concept_io import InputError, Shelf, ShelfWriter, at_least, redact

from ._corpus_cache import Files, cached_corpus
from ._record import Record
from ._splits import HELD_OUT_SPLITS, SPLITS, Lottery, Numbers, draw, text_key
from ._teacher import ConversationTeacher

_HELD_OUT = 0.05


class LogTeacher(ConversationTeacher):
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
            help="Replace e-mail addresses, phone numbers and long ids by placeholders.",
        )
        return super().add_cmdline_args(parser, partial_opt)

    def shelved(
        self,
        opt: Any,
        split: str,
        files: Files,
        settings: Sequence[object],
        read: Callable[[], Iterable[tuple[str, Record]]],
    ) -> Shelf:
        """A split of what `read` yields, each record with the split that its file gives it."""
        seed, subset = opt.get("dialog_seed", 0), opt.get("dialog_subset")
        redacting, whole = opt.get("redact"), opt.get("dialog_split") == "none"

        def build(writer: ShelfWriter) -> dict[str, Numbers]:
            lottery, homes, lots = Lottery(seed), array("B"), array("d")
            for home, record in read():
                if redacting:
                    turns, distractors = (list(map(redact, part)) for part in record[::2])
                    record = Record(turns, record.responses, distractors)
                record.write(writer)
                homes.append(SPLITS.index(home))
                lottery.append(text_key(record.turns[0]))
                lots.append(draw(text_key(" ".join(record.turns)), seed) if subset else 0)
            splits = {name: np.flatnonzero(np.asarray(homes) == i) for i, name in enumerate(SPLITS)}
            for name in HELD_OUT_SPLITS:
                if not len(splits[name]):
                    splits["train"], splits[name] = lottery.hold_out(
                        splits["train"], _HELD_OUT, name
                    )
            splits["all"] = np.arange(len(writer))
            if subset:
                pool = splits[name := "all" if whole else "train"]
                if subset > len(pool):
                    cause = f"--dialog-subset {subset} is more than the {len(pool):,} conversations"
                    raise InputError(f"{cause} that there are to train on")
                splits[name] = np.sort(pool[np.asarray(lots)[pool].argsort(kind="stable")[:subset]])
            return splits

        settings = [*settings, seed, subset and [subset, whole], bool(redacting)]
        return Shelf(cached_corpus(self.NAME, files, settings, build), "all" if whole else split)
