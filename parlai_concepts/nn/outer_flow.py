"""Outer flow encoding: ConceptFlow's equations 5 and 6."""

import torch
from torch import Tensor, nn

from ..ops import GraphOps, PackedEdges
from ._products import Linear


class OuterFlow(nn.Module):
    def __init__(self, ops: GraphOps, *, dim: int) -> None:
        super().__init__()
        self.ops = ops
        self.w_r = Linear(dim, dim)
        self.w_h = Linear(dim, dim)
        self.w_t = Linear(dim, dim, bias=False)

    def forward(
        self, one_hop: Tensor, two_hop: Tensor, relations: Tensor, edges: PackedEdges
    ) -> Tensor:
        """f of each one-hop concept that has outer edges. [flows, 2 * dim]"""
        scores = self.ops.triple_scores(
            self.w_h(one_hop), self.w_t(two_hop), self.w_r(relations), edges
        )
        theta = self.ops.segment_softmax(scores, edges.sources)  # (6)
        # (5): theta sums to 1, so the first half of the sum is e_p itself.
        return torch.cat([one_hop, self.ops.gather_sum(two_hop, theta, edges)], 1)
