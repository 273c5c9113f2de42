"""Subgraph retrieval. It sees the post and a prior; only the leak study shows it the response."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache, partial
from itertools import islice
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from concept_io import TOKENIZER_VERSION, InputError

from ._linker import Linker
from ._store import Graph, Ids
from ._subgraph import Subgraph, empty_subgraph


@dataclass(frozen=True)
class Limits:
    """How many concepts a subgraph keeps. None keeps all."""

    zero_hop: int | None = 32  # the last ones mentioned
    neighbours: int | None = 25  # for each zero-hop concept
    two_hop: int | None = 800

    def __post_init__(self) -> None:
        for field in fields(self):
            if (limit := getattr(self, field.name)) is not None and limit < 0:
                raise InputError(f"the limit on {field.name} must not be negative: {limit}")


class Retriever:
    """Grows a post's concepts into its subgraph.

    :param prior: a score for each concept, such as its frequency in training responses. Cuts
        keep the highest; ties, and all cuts without a prior, go by degree and then by name. A
        concept whose score is minus infinity is in no subgraph.
    :param exact: link as the paper does; see `Linker`.
    :param version: of the tokeniser; see `Linker`.
    """

    def __init__(
        self,
        graph: Graph,
        limits: Limits | None = None,
        *,
        prior: ArrayLike | None = None,
        exact: bool = False,
        version: int = TOKENIZER_VERSION,
    ) -> None:
        self.graph = graph
        self.limits = limits or Limits()
        self.linker = Linker(graph, exact=exact, version=version)
        self._rank_by(prior)

    def _rank_by(self, prior: ArrayLike | None, nearly: Ids | None = None) -> None:
        """:param nearly: an order of the first concepts that is almost right, which saves time."""
        graph = self.graph
        scores = np.zeros(graph.num_concepts) if prior is None else np.asarray(prior, float)
        if scores.shape != (graph.num_concepts,):
            raise ValueError(f"the prior has shape {scores.shape}, not ({graph.num_concepts},)")
        # Retrieval works on ranks, in which a cut is a comparison.
        ids = np.arange(len(scores))
        keys = np.empty(len(ids), complex)  # these sort by their real part, and then by the other
        keys.real, keys.imag = -scores, ids - np.diff(graph._offsets).astype(float) * len(ids)
        order = ids if nearly is None else np.concatenate([nearly, ids[len(nearly) :]])
        self._by_rank = order[keys[order].argsort(kind="stable")]
        self._rank, self._usable = np.empty_like(ids), int((scores != -np.inf).sum())
        self._rank[self._by_rank] = ids
        self._row = lru_cache(maxsize=100_000)(partial(_row, graph, self._rank, self._by_rank))
        self._cut_neighbours(100_000)

    def _cut_neighbours(self, remembered: int) -> None:
        best = partial(_best_neighbours, self._row, self.limits.neighbours, self._usable)
        self._best_neighbours = lru_cache(maxsize=remembered)(best)

    def _within(self, limits: Limits) -> Self:
        """A retriever with other limits, which shares this one's linker and ranks."""
        other = copy.copy(self)
        other.limits = limits
        if limits.neighbours != self.limits.neighbours:
            other._cut_neighbours(1000)
        return other

    def retrieve(self, text: str) -> Subgraph:
        """The subgraph of the concepts in `text`."""
        return self.expand(self.linker.link(text))

    def expand(self, concepts: Sequence[int]) -> Subgraph:
        """The subgraph around the given zero-hop concepts."""
        return self._grow(concepts, self._best_neighbours)

    def _favouring(self, concepts: Sequence[int], favoured: Sequence[int]) -> Subgraph:
        """For the leak study: neighbours are cut with the `favoured` ones first."""
        wanted = self._rank[list(favoured)]

        def neighbours(rank: int) -> dict[int, None]:
            ranked = self._among(rank, wanted) | self._best_neighbours(rank)
            return dict.fromkeys(islice(ranked, self.limits.neighbours))

        return self._grow(concepts, neighbours)

    def _given(self, concepts: Sequence[int], one_hop: Ids, two_hop: Ids) -> Subgraph:
        """For the leak study: just these concepts, as far as the graph leads to them."""
        near, far = self._rank[one_hop], self._rank[two_hop]
        return self._grow(concepts, lambda rank: self._among(rank, near), far)

    def _among(self, rank: int, ranks: Ids) -> dict[int, None]:
        """Those of `ranks` that are a concept's neighbours."""
        return dict.fromkeys(np.intersect1d(self._row(rank), ranks).tolist())

    def _grow(
        self,
        concepts: Sequence[int],
        neighbours: Callable[[int], dict[int, None]],
        two_hop: Ids | None = None,
    ) -> Subgraph:
        ranked = self._rank[list(concepts)]
        zero_hop = list(dict.fromkeys(ranked[ranked < self._usable].tolist()))
        if self.limits.zero_hop is not None:
            zero_hop = zero_hop[max(0, len(zero_hop) - self.limits.zero_hop) :]
        self.graph._load(self._by_rank[zero_hop])
        if not zero_hop:
            return empty_subgraph()
        reached = dict.fromkeys(zero_hop)
        for rank in zero_hop:
            reached |= neighbours(rank)
        central = np.fromiter(reached, np.intp, len(reached))
        self.graph._load(self._by_rank[central])

        # Every edge that leaves a central concept.
        rows = list(map(self._row, reached))
        far = np.concatenate(rows)
        ends = np.fromiter(map(len, rows), np.intp, len(rows)).cumsum()
        first_outer = ends[len(zero_hop) - 1]

        candidate = np.zeros(self.graph.num_concepts, bool)
        candidate[far[first_outer:]] = True
        candidate[central] = candidate[self._usable :] = False
        if two_hop is None:
            ranks = np.concatenate([central, candidate.nonzero()[0][: self.limits.two_hop]])
        else:
            ranks = np.concatenate([central, np.unique(two_hop[candidate[two_hop]])])
        position = np.full(self.graph.num_concepts, -1, np.int32)
        position[ranks] = np.arange(len(ranks))

        targets = position.take(far)
        from_zero_hop = targets[:first_outer]
        from_zero_hop[from_zero_hop >= len(central)] = -1  # a cut neighbour, met again at two hops
        kept = (targets >= 0).nonzero()[0]
        counts = np.diff(kept.searchsorted(ends), prepend=0)
        ids = self._by_rank[ranks]
        shifts = self.graph._offsets[ids[: len(central)] + 1] - ends
        edges = np.empty((len(kept), 3), np.int32)
        edges[:, 0] = np.arange(len(central)).repeat(counts)
        edges[:, 1] = targets.take(kept)
        edges[:, 2] = self.graph._edges.take(kept + shifts.repeat(counts))
        inner = edges[:, 1] < len(central)
        central_edges, outer_edges = edges.compress(inner, 0), edges.compress(~inner, 0)
        return Subgraph(ids, len(zero_hop), len(central), central_edges, outer_edges)


def _row(graph: Graph, ranks: Ids, by_rank: Ids, rank: int) -> Ids:
    """The rank at the other end of each of a concept's edges."""
    return ranks[graph.neighbours(int(by_rank[rank]))]


def _best_neighbours(
    row: Callable[[int], Ids], most: int | None, usable: int, rank: int
) -> dict[int, None]:
    best = np.unique(row(rank))[:most]
    return dict.fromkeys(best[best < usable].tolist())
