"""A graph with some facts added, in memory alone, so that nothing of them reaches the disk."""

import hashlib
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._store import Graph, Ids, Triple, concept_key, guess_values


class _Nothing(Graph):
    """The graph that facts join where a model has no other."""

    def __init__(self) -> None:
        self._version, self.fingerprint, self._digest = 1, "", ""
        self.concepts, self.relations, self.num_concepts, self.num_triples = [], [], 0, 0
        self._triples, self._offsets = np.zeros((0, 3), np.int32), np.zeros(1, np.int64)
        self._neighbours = self._edges = np.zeros(0, np.int32)


class Joined(Graph):
    """`base` and `facts` together. What `base` has keeps its number, and the rest follows it.

    A fact's name means the concept of `base` that has it as its name, or else as an alias.
    """

    def __init__(self, base: Graph | None, facts: Iterable[Triple]) -> None:
        base = base or _Nothing()
        base._load(np.arange(base.num_concepts))
        self._base, self._version, self._details = base, base._version, base._details
        self.concepts, self.relations = list(base.concepts), list(base.relations)
        added = np.array(self._numbered(base, facts), np.int32).reshape(-1, 3)
        self._triples = np.concatenate([base._triples, added])
        self.num_concepts, self.num_triples = len(self.concepts), len(self._triples)
        names = self.concepts[base.num_concepts :], self.relations[len(base.relations) :]
        content = repr([base._digest, names, added.tobytes()])
        self.fingerprint = self._digest = hashlib.sha256(content.encode()).hexdigest()

        # A concept's new edges go after its old ones.
        near, far = added[:, ::2].ravel(), added[:, ::-2].ravel()
        order, ids = near.argsort(kind="stable"), np.arange(base.num_triples, self.num_triples)
        offsets = np.pad(base._offsets, (0, self.num_concepts - base.num_concepts), "edge")
        places = offsets[near[order] + 1]
        self._neighbours = np.insert(base._neighbours, places, far[order])
        self._edges = np.insert(base._edges, places, ids.repeat(2)[order])
        self._offsets = offsets + np.bincount(near + 1, minlength=len(offsets)).cumsum()

    @cached_property
    def is_value(self) -> NDArray[np.bool_]:
        base = self._base
        assert base
        heads = _own(self._triples[base.num_triples :, 0], base)
        guessed = guess_values(self.concepts[base.num_concepts :], heads)
        return np.concatenate([base.is_value, guessed])

    def __reduce__(self) -> Any:
        raise TypeError("a graph with a request's facts stays in its process")

    def _named(self, name: str) -> list[int]:
        assert self._base
        own, key = range(self._base.num_concepts, self.num_concepts), concept_key(name)
        return self._base._named(name) or [c for c in own if concept_key(self.concepts[c]) == key]

    def _numbered(self, base: Graph, facts: Iterable[Triple]) -> list[tuple[int, int, int]]:
        """The distinct facts that are new. Their new names join `concepts` and `relations`."""
        concepts: dict[str, int] = {}
        relations = {concept_key(name): number for number, name in enumerate(self.relations)}
        rows: dict[tuple[int, int, int], None] = {}
        key, in_base = cache(concept_key), cache(lambda name: base._named(name)[:1])

        def number(name: str, ids: dict[str, int], names: list[str]) -> int:
            if (found := ids.setdefault(key(name), len(names))) == len(names):
                names.append(name)
            return found

        for head, relation, tail in facts:
            heads, tails = in_base(head), in_base(tail)
            if key(head) == key(tail) or heads == tails != []:
                continue
            first = heads[0] if heads else number(head, concepts, self.concepts)
            last = tails[0] if tails else number(tail, concepts, self.concepts)
            row = first, number(relation, relations, self.relations), last
            if not (heads and tails and _holds(base, row)):
                rows[row] = None
        return list(rows)


def _holds(graph: Graph, row: tuple[int, int, int]) -> bool:
    places = graph._edge_places(np.array(row[:1]))[0]
    return bool((graph._triples[graph._edges[places]] == row).all(1).any())


def _own(concepts: Ids, base: Graph) -> Ids:
    """Those that `base` lacks, numbered from 0."""
    return concepts[concepts >= base.num_concepts] - base.num_concepts


def facts_about(graph: Graph, name: str, most: int) -> tuple[list[Triple], int]:
    """At most `most` triples of the concepts with this name, their own first, and their number."""
    graph._load(concepts := np.array(graph._named(name), int))
    places, owners = graph._edge_places(concepts)
    triples = graph._edges[places]
    order = np.lexsort((triples, graph._triples[triples, 0] != owners))
    return [graph.triple(triple) for triple in triples[order[:most]]], len(triples)
