"""Whether replies keep to their facts, and whether a model walks the annotated path."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol

from concept_io import is_ordinary, tokenize
from kg import FUNCTION_WORDS, Graph, Linker, concept_key

from .example import Example, Grounds, Triples
from .family import Family, Sums, ratio

RANKS = (1, 5)

_ENDINGS = ("", "s", "es", "ing", "y")  # "rain" is supported by "raining"


class Entities(Protocol):
    def support(self, text: str, example: Example) -> list[bool]:
        """For each distinct entity in a text, whether it is supported."""


class ListedEntities:
    """Entities are the names in a list, and numbers. The facts or the context must spell them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {tuple(self.words(name)): name for name in names}
        self._lengths = sorted(set(map(len, self._names)) - {0, 1}, reverse=True)
        self._spelled = lru_cache(20_000)(lambda text: " ".join(self.words(text)))

    @staticmethod
    def words(text: str) -> list[str]:
        return [word for word in tokenize(text) if word[0].isalnum()]

    def cut(self, text: str) -> list[tuple[str, ...]]:
        """Into the longest names, and single words."""
        words, pieces, start = tuple(self.words(text)), [], 0
        while start < len(words):
            longer = (words[start : start + length] for length in self._lengths)
            pieces.append(next(filter(self._names.__contains__, longer), words[start : start + 1]))
            start += len(pieces[-1])
        return pieces

    def support(self, text: str, example: Example) -> list[bool]:
        parts = {part for fact in example.grounds.facts for part in fact}
        known = f" {' | '.join(map(self._spelled, [*parts, *(example.context or ())]))} "
        named = {
            " ".join(piece)
            for piece in self.cut(text)
            if piece[0][0].isdigit() or (piece in self._names and set(piece) - FUNCTION_WORDS)
        }
        return [any(f" {name}{end} " in known for end in _ENDINGS) for name in named]


class GraphEntities:
    """Entities are a graph's names, less everyday words. Its triples support them."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._linked = graph, lru_cache(20_000)(Linker(graph).link)

    def _named(self, text: str) -> set[int]:
        return {c for c in self._linked(text) if not _is_everyday(self._graph.concepts[c])}

    def support(self, text: str, example: Example) -> list[bool]:
        """Triples must lead to it from the context, through no names but those of the text."""
        said = set(self._linked(text))
        reached = {concept for turn in example.context or () for concept in self._linked(turn)}
        while near := {
            c for c in said - reached if not reached.isdisjoint(self._graph.neighbours(c).tolist())
        }:
            reached |= near
        return [concept in reached for concept in self._named(text)]


def _is_everyday(name: str) -> bool:
    """Films and songs have names such as `Up` and `Thank You`."""
    words = [word for word in ListedEntities.words(name) if word not in FUNCTION_WORDS]
    return not words or (len(words) == 1 and words[0].isalpha() and is_ordinary(words[0]))


class Unsupported(Family):
    splits_at_spaces = False
    signature = "unsupported:pooled"

    def __init__(self, entities: Entities) -> None:
        self._entities = entities

    def observe(self, example: Example) -> list[int]:
        both = (self._entities.support(text, example) for text in example[:2])
        return [*(n for found in both for n in (found.count(False), len(found))), 1]

    @staticmethod
    def scores(sums: Sums) -> dict[str, float]:
        return {
            "unsupported_entities": ratio(sums[0], sums[1]),
            "unsupported_in_references": ratio(sums[2], sums[3]),
            "entities_per_reply": ratio(sums[1], sums[4]),
        }


def walked_in(response: Mapping[str, Any]) -> Sequence[Triples] | None:
    """A model's ranked paths, or else those of its reply's concepts. None if it has neither."""
    if (walked := response.get("walked")) is not None:
        return list(walked)
    concepts = response.get("concepts")
    return None if concepts is None else [c["path"] for c in concepts if c.get("path")]


class PathRecall(Family):
    """The share of a response's annotated paths, and of their ends, among the first walked."""

    splits_at_spaces = False
    signature = "paths:whole"

    def observe(self, example: Example) -> list[float]:
        grounds, heard = example.grounds, concept_key("\n".join(example.context or ()))
        walked = list(dict.fromkeys(_keyed(path) for path in grounds.walked or () if path))
        ranks = [_ranks(grounds, place, walked, heard) for place in range(len(grounds.paths))]
        hits = [sum(found[kind] <= k for found in ranks) for kind in (0, 1) for k in RANKS]
        return [grounds.walked is not None, bool(ranks), *(ratio(n, len(ranks)) for n in hits)]

    @staticmethod
    def scores(sums: Sums) -> dict[str, float]:
        names = [f"{kind}_recall_{k}" for kind in ("path", "path_end") for k in RANKS]
        found = dict(zip(names, sums[2:], strict=True)) if sums[0] and sums[1] else {}
        return {name: ratio(hits, sums[1]) for name, hits in found.items()}


def _keyed(path: Triples) -> Triples:
    return tuple(tuple(map(concept_key, triple)) for triple in path)


def _ranks(grounds: Grounds, place: int, walked: Sequence[Triples], heard: str) -> list[float]:
    """Of the first walked path that is the annotated one, and of the first that ends as it does."""
    path, end = set(_keyed(grounds.paths[place])), concept_key(grounds.ends[place])
    same = [set(own) == path for own in walked]
    alike = [hit or _end_of(own, heard) == end for own, hit in zip(walked, same, strict=True)]
    return [hits.index(True) + 1 if any(hits) else float("inf") for hits in (same, alike)]


def _end_of(path: Triples, heard: str) -> str:
    """A triple does not tell which way it was walked. A walk starts from what was said last."""
    head, _, tail = path[-1]
    if len(path) > 1 and (head in path[-2][::2]) != (tail in path[-2][::2]):
        return tail if head in path[-2][::2] else head
    return head if heard.rfind(head) < heard.rfind(tail) else tail
