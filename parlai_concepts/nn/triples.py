"""The triples of a post's concepts, as a memory to read and to copy from."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import MASKED, Memory, PackedEdges, Segments
from ..ops.transfers import on_host
from ..vocabulary import UNKNOWN
from .attention import DecoderRun
from .copy_head import Candidates
from .indexing import add_in_rows, taken
from .packed_graph import PackedGraph
from .trunk import PostEncoding, Trunk


class Facts(NamedTuple):
    """The triples that leave a batch's zero-hop concepts. Each leads to a neighbour."""

    concepts: Tensor  # all central ones [nodes, dim]
    relations: Tensor
    edges: PackedEdges  # between `concepts`
    memory: Memory  # of [head; relation; neighbour], by example
    neighbours: Tensor  # each one's place among its example's central concepts [batch, longest]
    ids: Tensor  # `central_ids`, with -1 for those that no triple leads to


class TripleReader(Trunk):
    """Its decoder attends to the post and to the triples."""

    def build(self) -> None:
        width, dim = self.sizes.embedding_size, self.sizes.concept_size
        self.graph_space = nn.Linear(dim, dim)
        self.build_ends(width, width, [3 * dim])

    def facts(self, graph: PackedGraph) -> Facts:
        concepts = self.graph_space(self.concepts(graph.central_rows)).tanh()
        both_ways = torch.cat([self.relations.weight, -self.relations.weight])
        relations = self.graph_space(both_ways).tanh()
        every, central = graph.central_edges, graph.central
        kept = on_host(graph.zero_hop)[on_host(every.sources.index)]
        parts = (every.sources, every.targets, every.relations)
        edges = PackedEdges(*(Segments(on_host(part.index)[kept], part.count) for part in parts))
        by_example = Segments(on_host(central.index)[edges.sources.index], central.count)
        edges, by_example = edges.to(central.device), by_example.to(central.device)
        heads, tails, kinds = edges.sources.index, edges.targets.index, edges.relations.index
        ends = [taken(concepts, heads), taken(relations, kinds), taken(concepts, tails)]
        vectors, owners = torch.cat(ends, 1), by_example.index
        reached = central.pad(edges.targets.offsets.diff() > 0, False)
        return Facts(
            concepts,
            relations,
            edges,
            self.ops.memory(vectors, by_example),
            by_example.pad(tails - central.offsets[owners], -1),
            graph.central_ids.masked_fill(~reached, -1),
        )

    def encoder(self, posts: Tensor, graph: PackedGraph) -> PostEncoding:
        (post, last), facts = self.read_posts(posts), self.facts(graph)
        run = DecoderRun(self.ops, self.response_decoder.loop_weights(), [post, facts.memory])
        return PostEncoding.of(graph, run, facts, last)


def pooled(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    """The log-sum-exp of each group's scores, or `MASKED`. Padding has the group -1.

    [rows, longest] -> [rows, count]
    """
    slots, empty = groups + 1, scores.new_full((len(scores), count + 1), MASKED)
    peaks = empty.scatter_reduce(1, slots, scores.detach(), "amax")
    shares = (scores - peaks.gather(1, slots)).clamp_min(-50).exp()
    totals = add_in_rows(torch.zeros_like(peaks), slots, shares)
    return (peaks + totals.clamp_min(1e-20).log())[:, 1:]


class TripleCopier(TripleReader):
    """Attending to a triple can also copy its neighbour."""

    SOURCES = 1

    def as_scored(self, encoded: PostEncoding, replies: Tensor) -> Tensor:
        """A concept outside the vocabulary that no triple leads to is just an unknown word."""
        offered = (replies[:, :, None] == encoded.knowledge.ids[encoded.rows.index, None]).any(2)
        return replies.masked_fill((replies >= self.sizes.num_words) & ~offered, UNKNOWN)

    def candidates(self, encoded: PostEncoding, tops: Tensor, queries: Tensor) -> list[Candidates]:
        facts, rows = encoded.knowledge, encoded.rows
        scores = facts.memory.scores(queries, rows)
        by_concept = pooled(scores, facts.neighbours[rows.index], facts.ids.shape[1])
        return [Candidates(by_concept, facts.ids[rows.index])]
