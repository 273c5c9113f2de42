"""Whether replies keep to their facts, and whether a model walks the annotated path."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from .example import Example, Grounds
from .family import Family, Sums, ratio

_ENDINGS = ("", "s", "es", "ing", "y")  # "rain" is supported by "raining"


class Names(Protocol):
    def words(self, text: str) -> Sequence[str]: ...

    def named(self, text: str, grounds: Grounds) -> Iterable[Sequence[str]]:
        """The words of each entity in a text."""


class Unsupported(Family):
    """The share of the entities in replies that neither the facts nor the context spell."""

    splits_at_spaces = False
    signature = "unsupported:pooled"

    def __init__(self, names: Names) -> None:
        self._names = names

    def observe(self, example: Example) -> list[int]:
        parts = {part for fact in example.grounds.facts for part in fact}
        spelled = (" ".join(self._names.words(t)) for t in [*parts, *(example.context or ())])
        known = f" {' | '.join(spelled)} "
        row = []
        for text in (example.reply, example.reference):
            named = {" ".join(words) for words in self._names.named(text, example.grounds)}
            lacking = [n for n in named if not any(f" {n}{end} " in known for end in _ENDINGS)]
            row += [len(lacking), len(named)]
        return [*row, 1]

    @staticmethod
    def scores(sums: Sums) -> dict[str, float]:
        return {
            "unsupported_entities": ratio(sums[0], sums[1]),
            "unsupported_in_references": ratio(sums[2], sums[3]),
            "entities_per_reply": ratio(sums[1], sums[4]),
        }
