"""Central flow encoding: the graph network of ConceptFlow's equations 16 to 20 (appendix B)."""

import torch
from torch import Tensor, nn

from ..ops import GraphOps
from ._products import Linear
from .indexing import add_at, taken
from .packed_graph import PackedGraph
from .precision import widened

PAGERANK_LAMBDA = 0.8  # the share of a concept's PageRank that flows on in each layer


class _Dropout(nn.Dropout):
    """A CPU's random numbers are slow, so there each of them decides for four elements."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        bits = torch.empty(-(-input.numel() // 4), dtype=torch.long).random_(-(1 << 63), None)
        draws, dropped = bits.view(torch.int16)[: input.numel()], int(self.p * (1 << 16))
        kept = (draws >= dropped - (1 << 15)).view(input.shape).to(input.dtype)
        return input * kept.mul_(1 / (1 - dropped / (1 << 16)))


class _Layer(nn.Module):
    def __init__(self, ops: GraphOps, dim: int, dropout: float) -> None:
        super().__init__()
        self.ops = ops
        self.dropout = _Dropout(dropout)
        # FFN(r ∘ g) of equation 19 in two halves, each applied before the edges multiply it.
        self.message_relation = Linear(dim, dim)
        self.message_concept = Linear(dim, dim, bias=False)
        self.update = Linear(3 * dim, dim)

    def forward(
        self,
        concepts: Tensor,
        post: Tensor,
        pagerank: Tensor,
        relations: Tensor,
        graph: PackedGraph,
    ) -> tuple[Tensor, Tensor]:
        edges, examples = graph.central_edges, graph.central.index
        # (20): r · p, once for each relation, and its softmax over the edges leaving a concept.
        affinity = widened(post @ relations.T)  # [batch, relations]
        pairs = examples[edges.sources.index] * len(relations) + edges.relations.index
        weights = self.ops.segment_softmax(taken(affinity.flatten(), pairs), edges.sources)
        concepts = self.dropout(concepts)
        received, inflow = self.ops.propagate(  # (19)
            self.message_concept(concepts),
            self.message_relation(relations),
            weights,
            pagerank,
            edges,
        )
        joined = torch.cat([concepts, taken(widened(post), examples), received], 1)
        pagerank = PAGERANK_LAMBDA * inflow + (1 - PAGERANK_LAMBDA) * pagerank
        return self.update(joined).relu(), pagerank  # (17)


class CentralGraph(nn.Module):
    def __init__(
        self, ops: GraphOps, *, hidden_size: int, dim: int, num_layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.from_post = Linear(hidden_size, dim)
        # Not in the paper: messages alone hardly tell the post's own concepts from the rest.
        self.zero_hop_mark = nn.Parameter(torch.randn(dim) / dim**0.5)
        self.layers = nn.ModuleList(_Layer(ops, dim, dropout) for _ in range(num_layers))
        self.post_updates = nn.ModuleList(Linear(dim, dim) for _ in range(num_layers - 1))

    def forward(
        self, concepts: Tensor, relations: Tensor, last_state: Tensor, graph: PackedGraph
    ) -> Tensor:
        """g of each central concept, from its embedding and the post's h_m. [nodes, dim]"""
        pagerank = widened(graph.zero_hop.to(concepts.dtype))
        zero_hop = pagerank[:, None]
        concepts = concepts + zero_hop * self.zero_hop_mark
        post = self.from_post(last_state)  # [batch, dim]
        for depth, layer in enumerate(self.layers):
            if depth:
                pooled = add_at(
                    zero_hop.new_zeros(post.shape), graph.central.index, zero_hop * concepts
                )
                post = self.post_updates[depth - 1](pooled).tanh()  # (18)
            concepts, pagerank = layer(concepts, post, pagerank, relations, graph)
        return concepts
