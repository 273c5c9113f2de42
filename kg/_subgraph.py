"""The concept graph of one post (section 3.2)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._store import Graph, Ids

# The columns of `central_edges` and `outer_edges`.
SOURCE, TARGET, TRIPLE = range(3)


@dataclass(frozen=True)
class Subgraph:
    """Zero-, one- and two-hop concepts, which are disjoint, and the edges between them.

    An edge is a row of source, target and triple id, sorted by source. Sources and targets are
    positions in `concepts`. Edges follow triples in either direction.
    """

    concepts: Ids  # the graph's ids: zero-hop concepts, then one-hop, then two-hop
    num_zero_hop: int
    num_central: int  # zero- and one-hop concepts
    central_edges: Ids  # every triple among central concepts, once each way
    outer_edges: Ids  # from one-hop to two-hop concepts

    @property
    def zero_hop(self) -> Ids:
        return self.concepts[: self.num_zero_hop]

    @property
    def one_hop(self) -> Ids:
        return self.concepts[self.num_zero_hop : self.num_central]

    @property
    def two_hop(self) -> Ids:
        return self.concepts[self.num_central :]

    @property
    def triples(self) -> Ids:
        """The ids of all triples that the edges follow."""
        return np.union1d(self.central_edges[:, TRIPLE], self.outer_edges[:, TRIPLE])

    def keep_two_hop(self, positions: Ids) -> "Subgraph":
        """The subgraph with only the two-hop concepts at these positions of `two_hop`."""
        kept = np.arange(len(self.concepts)) < self.num_central
        kept[self.num_central :][positions.astype(np.intp)] = True
        outer = self.outer_edges.compress(kept.take(self.outer_edges[:, TARGET]), 0)
        outer[:, TARGET] = kept.cumsum().take(outer[:, TARGET]) - 1
        return replace(self, concepts=self.concepts[kept], outer_edges=outer)

    def _named(self, graph: Graph) -> dict[str, list[Any]]:
        hops = {"zero_hop": self.zero_hop, "one_hop": self.one_hop, "two_hop": self.two_hop}
        named = {hop: [graph.concepts[concept] for concept in ids] for hop, ids in hops.items()}
        return {**named, "triples": [graph.triple(triple) for triple in self.triples]}

    def _keep(self, positions: Ids) -> "Subgraph":
        """The subgraph of these positions of `concepts`, which hold a path to each of them."""
        kept = np.zeros(len(self.concepts), bool)
        kept[positions] = True
        places, tables = kept.cumsum() - 1, []
        for edges in (self.central_edges, self.outer_edges):
            both = kept.take(edges[:, SOURCE]) & kept.take(edges[:, TARGET])
            tables.append(edges.compress(both, 0))
            tables[-1][:, :TRIPLE] = places.take(tables[-1][:, :TRIPLE])
        num_central = int(kept[: self.num_central].sum())
        return Subgraph(self.concepts[kept], self.num_zero_hop, num_central, *tables)

    def path(self, position: int, weights: NDArray[np.floating] | None = None) -> list[int]:
        """The triple ids that lead from a zero-hop concept to `concepts[position]`.

        :param weights: one for each central concept. Of several ways, the heaviest is taken.
        """
        return self._walk(position, weights)[1]

    def _walk(
        self, position: int, weights: NDArray[np.floating] | None
    ) -> tuple[list[int], list[int]]:
        """The positions along a path, and the triples between them."""
        if position < self.num_zero_hop:
            return [position], []
        is_central = position < self.num_central
        edges = self.central_edges if is_central else self.outer_edges
        ways = edges.compress(edges[:, TARGET] == position, 0)
        if is_central:
            ways = ways[ways[:, SOURCE] < self.num_zero_hop]
        way = ways[0 if weights is None else weights[ways[:, SOURCE]].argmax()]
        positions, triples = self._walk(int(way[SOURCE]), weights)
        return [*positions, position], [*triples, int(way[TRIPLE])]


def empty_subgraph() -> Subgraph:
    """The subgraph of a post without concepts."""
    no_edges = np.empty((0, 3), np.int32)
    return Subgraph(np.empty(0, np.intp), 0, 0, no_edges, no_edges)
