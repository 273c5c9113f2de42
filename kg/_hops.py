"""Walking a graph one relation at a time, at a cost that only followed edges add to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._indexes import Arrays, derived, ranges
from ._numbers import days_come_first, read_number
from ._store import Graph, Ids

Concepts = int | Sequence[int] | Ids


class Edges(NamedTuple):
    """Aligned arrays: where each edge was entered, where it leads, and its triple."""

    sources: Ids
    targets: Ids
    triples: Ids


class Relation(NamedTuple):
    name: str
    count: int  # type: ignore[assignment]  # of triples; a tuple's method is of no use here
    heads: int  # distinct ones
    tails: int
    values: float  # the share of the triples whose tail is a value
    numbers: float  # ... has a number, as dates have too
    dates: float


class Hops:
    """A *step* is `2 * relation` from head to tail, and `2 * relation + 1` from tail to head.

    `numbers` holds each concept's comparable number (see `read_number`), or NaN.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        graph._load(np.arange(graph.num_concepts))  # a served graph is fetched whole
        index = _index(graph)
        # A group is the edges of one concept and step. Its key is `concept * steps + step`.
        self._groups, self._starts, self._edges = index["groups"], index["starts"], index["edges"]
        self._steps = 2 * len(graph.relations)
        self.numbers: NDArray[np.float64] = index["numbers"]
        self._by_relation, self._relations = index["by_relation"], index["relations"]
        self._relation_starts = np.append(0, self._relations[:, 0].cumsum())

    def steps(self, concepts: Concepts) -> tuple[Ids, Ids]:
        """The distinct steps that leave these concepts, in order, and how many edges each has."""
        keys = _distinct(concepts) * self._steps
        first = self._groups.searchsorted(keys)
        groups = ranges(first, self._groups.searchsorted(keys + self._steps) - first)
        sizes = self._starts[groups + 1] - self._starts[groups]
        counts = np.bincount(self._groups[groups] % self._steps, sizes).astype(np.int64)
        steps = counts.nonzero()[0]
        return steps, counts[steps]

    def count(self, concepts: Concepts, step: int) -> int:
        """How many edges `follow` would give."""
        return int(self._places(concepts, step)[1].sum())

    def follow(
        self, concepts: Concepts, step: int, limit: int | None = None, start: int = 0
    ) -> Edges:
        """At most `limit` of a step's edges, from the `start`th on, by source and then target."""
        starts, sizes = self._places(concepts, step)
        if start or limit is not None:
            before = sizes.cumsum() - sizes
            skipped = np.minimum(np.maximum(start - before, 0), sizes)
            if limit is not None:
                sizes = np.minimum(np.maximum(start + limit - before, 0), sizes)
            starts, sizes = starts + skipped, sizes - skipped
        triples = self._edges[ranges(starts, sizes)]
        ends = self.ends(triples)
        return Edges(ends[:, 2 * (step % 2)], ends[:, 2 - 2 * (step % 2)], triples)

    def between(self, sources: Concepts, step: int, targets: Concepts) -> Edges:
        """The step's edges from `sources` to `targets`, found from the side that has fewer."""
        if self.count(sources, step) <= self.count(targets, step ^ 1):
            edges = self.follow(sources, step)
            kept = np.isin(edges.targets, targets)
        else:
            back = self.follow(targets, step ^ 1)
            edges = Edges(back.targets, back.sources, back.triples)
            kept = np.isin(edges.sources, sources)
        return Edges(*(column[kept] for column in edges))

    def degrees(self, concepts: Concepts) -> Ids:
        ids = np.asarray(concepts, np.int64)
        degrees: Ids = self.graph._offsets[ids + 1] - self.graph._offsets[ids]
        return degrees

    def ends(self, triples: Sequence[int] | Ids) -> Ids:
        """The head, relation and tail of each triple, as `[triples, 3]`."""
        return self.graph._triples.take(np.asarray(triples, np.intp), 0)

    def relation(self, relation: int) -> Relation:
        count, heads, tails, *kinds = self._relations[relation].tolist()
        values, numbers, dates = (kind / count for kind in kinds)
        return Relation(self.graph.relations[relation], count, heads, tails, values, numbers, dates)

    def triples_of(self, relation: int) -> Ids:
        """A view of all its triples, by the tail's number. Those without one come last."""
        start, end = self._relation_starts[relation : relation + 2]
        return self._by_relation[start:end]

    def numbered(self, relation: int) -> Ids:
        """A view of its triples whose tails have numbers, the smallest first."""
        return self.triples_of(relation)[: self._relations[relation, 4]]

    def sample(self, relation: int, size: int) -> Ids:
        """At most `size` of its triples, spread evenly."""
        triples = self.triples_of(relation)
        return triples[np.linspace(0, len(triples) - 1, min(size, len(triples))).astype(np.intp)]

    def _places(self, concepts: Concepts, step: int) -> tuple[Ids, Ids]:
        """Where each concept's edges of this step start, and how many they are."""
        if not 0 <= step < self._steps:
            raise ValueError(f"step {step} is not below {self._steps}")
        keys = _distinct(concepts) * self._steps + step
        starts = self._starts[self._groups.searchsorted(keys)]
        return starts, self._starts[self._groups.searchsorted(keys + 1)] - starts


def _distinct(concepts: Concepts) -> Ids:
    ids = np.asarray(concepts, np.int64).ravel()
    return np.unique(ids) if len(ids) > 1 else ids


def _index(graph: Graph) -> Arrays:
    parts = ("groups", "starts", "edges", "numbers", "is_date", "by_relation", "relations")
    return derived(graph, "hops-2", _build, *parts)


def _build(graph: Graph) -> Arrays:
    heads, relations, tails = graph._triples.T
    num_steps = 2 * len(graph.relations)
    keys = np.concatenate([heads, tails]).astype(np.int64) * num_steps
    keys += np.concatenate([2 * relations, 2 * relations + 1])
    # Triples are sorted, so a stable sort leaves each group's targets in order.
    order = keys.argsort(kind="stable")
    keys, edges = keys[order], (order % graph.num_triples).astype(np.int32)
    del order
    starts = np.append(True, keys[1:] != keys[:-1]).nonzero()[0]
    groups = keys[starts]
    del keys

    numbers, is_date = _numbers(graph)
    kinds = (graph.is_value, ~np.isnan(numbers), is_date)
    facts = [
        np.bincount(relations),
        *np.bincount(groups % num_steps, minlength=num_steps).reshape(-1, 2).T,
        *(np.bincount(relations[kind[tails]], minlength=num_steps // 2) for kind in kinds),
    ]
    return {
        "groups": groups,
        "starts": np.append(starts, len(edges)),
        "edges": edges,
        "numbers": numbers,
        "is_date": is_date,
        "by_relation": np.lexsort((numbers[tails], relations)).astype(np.int32),
        "relations": np.stack(facts, axis=1),
    }


def _numbers(graph: Graph) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each concept's number, and whether it is a date. The name `7 Up` is no measure."""
    numbers, is_date = np.full(graph.num_concepts, np.nan), np.zeros(graph.num_concepts, bool)
    first = 0
    if graph._base and graph._base.num_triples:
        first, known = graph._base.num_concepts, _index(graph._base)
        numbers[:first], is_date[:first] = known["numbers"], known["is_date"]
    day_first, is_value = days_come_first(graph.concepts), graph.is_value
    for concept, name in enumerate(graph.concepts[first:], first):
        number = read_number(name, day_first)
        if number and (is_value[concept] or not number.unit.isalpha()):
            numbers[concept], is_date[concept] = number.value, number.is_date
    return numbers, is_date
