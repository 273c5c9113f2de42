"""A batch of subgraphs, packed for the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg import SOURCE, TARGET, TRIPLE, Graph, Ids, Subgraph

from ..ops import PackedEdges, Segments
from ..ops.transfers import remembering, sent


@dataclass(frozen=True)
class PackedGraph:
    """Each `Segments` groups its concepts by example.

    An edge's relation is a row of the relation table, plus the table's length where the edge
    runs against its triple.
    """

    central: Segments
    central_rows: Tensor  # [nodes], in the concept table
    central_ids: Tensor  # [batch, longest], in the extended vocabulary; -1 for padding
    zero_hop: Tensor  # [nodes], True for the post's own concepts
    central_edges: PackedEdges
    flows: Segments  # the one-hop concepts that lead on to two-hop ones
    flow_nodes: Tensor  # [flows], positions among the central concepts
    two_hop: Segments
    two_hop_rows: Tensor
    two_hop_ids: Tensor
    outer_edges: PackedEdges  # from flows to two-hop concepts
    width: int  # of the extended vocabulary

    def to(self, device: torch.device | str) -> "PackedGraph":
        return self if torch.device(device) == self.central.device else Parcel(self).to(device)

    def _map(self, move: Callable[[Tensor], Tensor]) -> "PackedGraph":
        parts: dict[str, Any] = {
            name: move(part) if isinstance(part, Tensor) else part._map(move)
            for name, part in vars(self).items()
            if name != "width"
        }
        return PackedGraph(**parts, width=self.width)


class Parcel:
    """A packed graph as one tensor, which passes between processes and to a GPU in one go."""

    def __init__(self, graph: PackedGraph) -> None:
        parts = []

        def take(tensor: Tensor) -> Tensor:
            parts.append(tensor.flatten().int())
            return tensor.to("meta")

        self.shapes = graph._map(take)
        self.content, self.sizes = torch.cat(parts), list(map(len, parts))

    def to(self, device: torch.device | str) -> PackedGraph:
        copies = sent(self.content, device).long().split(self.sizes)
        parts = zip(copies, self.content.split(self.sizes), strict=True)

        def unpack(like: Tensor) -> Tensor:
            copy, original = next(parts)
            return remembering(copy.view(like.shape).to(like.dtype), original)

        return self.shapes._map(unpack)


@dataclass(frozen=True)
class GraphIndex:
    """Where a model keeps each concept and relation of a graph. `--kg none` has no graph."""

    graph: Graph | None
    concept_rows: Ids
    relation_rows: Ids
    word_ids: Ids  # -1 for a concept that is not a word of the dictionary
    num_words: int
    num_relation_rows: int

    def extended_ids(self, subgraph: Subgraph) -> Ids:
        """The id of each concept: its word's, or one past the vocabulary."""
        ids = self.word_ids[subgraph.concepts]
        rare = ids < 0
        ids[rare] = self.num_words + np.arange(rare.sum())
        return ids

    def pack(
        self, subgraphs: Sequence[Subgraph], own: Sequence["GraphIndex"] | None = None
    ) -> PackedGraph:
        """:param own: each subgraph's index, where they are parts of different graphs."""
        pairs = list(zip(own or [self] * len(subgraphs), subgraphs, strict=True))
        ids = np.concatenate([index.extended_ids(s) for index, s in pairs])
        hop_sizes = np.array([[len(s.zero_hop), len(s.one_hop), len(s.two_hop)] for s in subgraphs])
        hops = np.tile(np.arange(3), len(subgraphs)).repeat(hop_sizes.ravel())
        starts = hop_sizes.sum(1).cumsum() - hop_sizes.sum(1)
        is_central = hops < 2
        central = Segments.from_sizes(hop_sizes[:, :2].sum(1))
        two_hop = Segments.from_sizes(hop_sizes[:, 2])
        # Each concept's position among the batch's central concepts, or its two-hop ones.
        places = np.where(is_central, is_central.cumsum(), (~is_central).cumsum()) - 1

        def join(tables: list[Ids]) -> tuple[Ids, Ids, Segments]:
            edges = np.concatenate(tables)
            shifts = starts.repeat([len(table) for table in tables])
            sources, targets = edges[:, SOURCE] + shifts, edges[:, TARGET] + shifts
            kinds = [i._relations(t, s) for (i, s), t in zip(pairs, tables, strict=True)]
            relations = Segments(np.concatenate(kinds), 2 * self.num_relation_rows)
            return places[sources], places[targets], relations

        sources, targets, relations = join([s.central_edges for s in subgraphs])
        ends = (Segments(sources, len(central)), Segments(targets, len(central)))
        central_edges = PackedEdges(*ends, relations)
        sources, targets, relations = join([s.outer_edges for s in subgraphs])
        first_of_flow = np.diff(sources, prepend=-1) > 0
        flow_nodes = sources[first_of_flow]
        ends = (
            Segments(first_of_flow.cumsum() - 1, len(flow_nodes)),
            Segments(targets, len(two_hop)),
        )
        rows = np.concatenate([index.concept_rows[s.concepts] for index, s in pairs])
        return PackedGraph(
            central=central,
            central_rows=_tensor(rows[is_central]),
            central_ids=central.pad(_tensor(ids[is_central]), -1),
            zero_hop=torch.from_numpy(hops[is_central] == 0),
            central_edges=central_edges,
            flows=Segments(central.index.numpy()[flow_nodes], len(subgraphs)),
            flow_nodes=_tensor(flow_nodes),
            two_hop=two_hop,
            two_hop_rows=_tensor(rows[~is_central]),
            two_hop_ids=two_hop.pad(_tensor(ids[~is_central]), -1),
            outer_edges=PackedEdges(*ends, relations),
            width=max(self.num_words, int(ids.max(initial=0)) + 1),
        )

    def _relations(self, edges: Ids, subgraph: Subgraph) -> Ids:
        if self.graph is None:
            return np.zeros(0, np.int64)
        heads, relations, _ = self.graph._triples.take(edges[:, TRIPLE], 0).T
        against = heads != subgraph.concepts[edges[:, SOURCE]]
        rows: Ids = self.relation_rows[relations] + self.num_relation_rows * against
        return rows


def _tensor(ids: Ids) -> Tensor:
    return torch.from_numpy(ids).long()
