"""Entity F1 on KVRET, by the protocol of Mem2Seq, GLMP and DF-Net (Qin et al. 2020)."""

import re
from collections.abc import Iterable

from concept_io import InputError, StrPath, read_json

from .example import Example, Grounds
from .family import Family, Sums, ratio
from .grounding import ListedEntities

DOMAINS = ("navigate", "schedule", "weather")

_WORD = re.compile(r"[^\W_]+|[^\w\s.'\u2019]")
# What the published preprocessing does beside joining names, as its validation file shows.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\d) (?=[ap]m\b)", ""),
        (r"\b(\d+) - (?=\d+f\b)", r"\1f - "),
        (r"\bdoctor s appointment", "doctor appointment"),
        (r"\b(station|center|restaurant|stop|appointment)s\b", r"\1"),
        (r"\bactivities\b", "activity"),
        (r"\bavenue\b", "ave"),
        (r"\b(\d+ \w+) drive\b", r"\1 dr"),
    ]
]


class KvretEntities(ListedEntities):
    """Puts natural text into the published form, in which each entity is one token."""

    def __init__(self, names: Iterable[str]) -> None:
        self.listed = frozenset(name.lower().replace(" ", "_") for name in names)
        super().__init__(sorted(self.listed))

    @classmethod
    def read(cls, path: StrPath) -> "KvretEntities":
        """From `kvret_entities.json`."""
        try:
            items = [item for kind in read_json(path).values() for item in kind]
            return cls(n for i in items for n in (i.values() if isinstance(i, dict) else [i]))
        except (AttributeError, TypeError):
            raise InputError("expected a list of names for each kind of entity", path) from None

    @staticmethod
    def words(text: str) -> list[str]:
        text = " ".join(_WORD.findall(text.lower()))
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
        return text.split()

    def tokens(self, text: str) -> list[str]:
        return [self._names.get(piece, piece[0]) for piece in self.cut(text)]

    def found(self, text: str, grounds: Grounds) -> set[str]:
        """The tokens that are in the list of entities, or are values of the dialogue's table."""
        values = {tail for _, _, tail in grounds.facts}
        values |= {head for head, relation, _ in grounds.facts if relation == "address"}
        own = {"_".join(self.tokens(value)) for value in values}
        return {token for token in self.tokens(text) if token in self.listed or token in own}

    def gold(self, example: Example) -> set[str]:
        if (given := example.grounds.entities) is not None:
            return set(given)
        return set(self.tokens(example.reference)) & self.listed


class EntityF1(Family):
    splits_at_spaces = False
    signature = "entity_f1:df-net"

    def __init__(self, entities: KvretEntities) -> None:
        self._entities = entities

    def observe(self, example: Example) -> list[float]:
        """For all domains and then for each: whether it counts, its F1, and the F1's two parts."""
        gold, tokens = self._entities.gold(example), self._entities.tokens(example.reply)
        right = len(gold.intersection(tokens))
        wrong = len(self._entities.found(example.reply, example.grounds) - gold)
        total = right + wrong + len(gold)
        row = [1, 2 * right / total, 2 * right, total] if gold else [0.0] * 4
        return row + [n * (example.grounds.domain == domain) for domain in DOMAINS for n in row]

    @staticmethod
    def scores(sums: Sums) -> dict[str, float]:
        whole, *parts = sums.reshape(-1, 4)
        named = zip(["", *(f"_{domain}" for domain in DOMAINS)], [whole, *parts], strict=True)
        means = {f"entity_f1{name}": ratio(row[1], row[0]) for name, row in named if row[0]}
        return means | {"entity_f1_micro": ratio(whole[2], whole[3])} if means else {}
