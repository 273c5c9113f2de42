"""CCM (Zhou et al. 2018): each of the post's concepts has a graph, which is read as a whole."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..nn import (
    DecoderRun,
    OuterFlow,
    PackedGraph,
    PostEncoding,
    TripleCopier,
    add_at,
    pooled,
    project_inputs,
    taken,
)
from ..ops import MASKED, GraphOps, Memory, Segments
from ..ops.transfers import on_host, sent
from ..pipelines import PostConfig, PostPipeline


class _Knowledge(NamedTuple):
    """The first three are as in `Facts`."""

    memory: Memory
    neighbours: Tensor
    ids: Tensor
    arrivals: Tensor  # a row of zeros, then each central concept's mean triple


class GraphsThenTriples(DecoderRun):
    """Dynamic graph attention: a triple's weight is its graph's times its own within that graph.

    Each triple ends in the one-hot number of its graph. A query can then add any amount to the
    scores of a graph's triples, and one softmax gives the product.
    """

    def __init__(
        self, ops: GraphOps, weights: Sequence[Tensor], memories: Sequence[Memory], homes: Tensor
    ) -> None:
        """:param homes: the number of each triple's graph. [batch, longest]"""
        super().__init__(ops, weights, memories)
        self.homes, self.count = homes, memories[2].segments.longest
        self.query_sizes[1] -= self.count

    def attend(self, queries: Sequence[Tensor], rows: Segments) -> tuple[list[Tensor], Tensor]:
        (post, triples, graphs), (of_post, of_triples, of_graphs) = self.memories, queries
        within = triples.scores(F.pad(of_triples, (0, self.count)), rows)
        totals = pooled(within, self.homes[rows.index[: len(within)]], self.count)
        shifts = (graphs.scores(of_graphs, rows) - totals).masked_fill(totals < MASKED / 2, 0)
        query = torch.cat([of_triples, shifts.to(of_triples)], 1)
        read = triples.read(query, rows)[:, : of_triples.shape[1]]
        return [post.read(of_post, rows), read, graphs.read(of_graphs, rows)], query


class Ccm(TripleCopier):
    def build(self) -> None:
        width, dim = self.sizes.embedding_size, self.sizes.concept_size
        self.graph_space = nn.Linear(dim, dim)
        self.static_attention = OuterFlow(self.ops, dim=dim)
        self.build_ends(width + 2 * dim, width + 3 * dim, [3 * dim, 2 * dim])

    def encoder(self, posts: Tensor, graph: PackedGraph) -> PostEncoding:
        facts, central = self.facts(graph), graph.central
        pooled_graphs = self.static_attention(*[facts.concepts] * 2, facts.relations, facts.edges)
        places = on_host(graph.zero_hop).nonzero()[:, 0]
        by_example = Segments(on_host(central.index)[places], central.count).to(central.device)
        zero_hop = sent(places, central.device)
        graphs = self.ops.memory(pooled_graphs[zero_hop], by_example)

        # An example's zero-hop concepts come first, so their places are their graphs' numbers.
        count, triples = by_example.longest, facts.memory
        ids = by_example.pad(central._unpad(graph.central_ids)[zero_hop], -1)
        is_concept = (posts[:, :, None] == ids[:, None]).to(graphs.values)
        post, last = self.read_posts(posts, is_concept @ by_example.pad(graphs.values, 0))

        homes = facts.edges.sources.index - central.offsets[triples.segments.index]
        one_hot = homes[:, None] == torch.arange(count, device=homes.device)
        marked = self.ops.memory(torch.cat([triples.values, one_hot], 1), triples.segments)
        weights, homes = self.response_decoder.loop_weights(), triples.segments.pad(homes, -1)
        run = GraphsThenTriples(self.ops, weights, [post, marked, graphs], homes)
        tails = facts.edges.targets
        sums = triples.values.new_zeros(tails.count, triples.values.shape[1])
        means = (
            add_at(sums, tails.index, triples.values) / tails.offsets.diff().clamp_min(1)[:, None]
        )
        knowledge = _Knowledge(marked, facts.neighbours, facts.ids, F.pad(means, (0, 0, 1, 0)))
        return PostEncoding.of(graph, run, knowledge, last)

    def project(self, ids: Tensor, encoded: PostEncoding) -> Tensor:
        """A word that is a neighbour comes with the mean of the triples that lead to it."""
        facts, rows = encoded.knowledge, encoded.rows.index
        found, place = F.pad(facts.ids[rows] == ids[:, None], (0, 1)).max(1)
        nodes = (encoded.graph.central.offsets[rows] + place + 1) * found
        inputs = torch.cat([self.embed(ids), taken(facts.arrivals, nodes)], 1)
        return project_inputs(self.response_decoder.gru, inputs)


class CcmPipeline(PostPipeline[PostConfig]):
    """Attends to each concept's graph, and then to its triples."""

    NAME, CONFIG, NETWORK = "baselines/ccm", PostConfig, Ccm
    EXPLANATION = "concept_paths"
