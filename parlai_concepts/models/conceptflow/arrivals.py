"""`--copy-relations`, which is not in the paper: a concept is also known by the way to it.

The paper scores a two-hop concept by its own vector alone, which cannot tell an address from a
price where training has seen neither.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...nn import PackedGraph, add_at, widened
from ...ops import PackedEdges


class Arrivals(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.near, self.far = nn.Linear(dim, dim), nn.Linear(2 * dim, dim)

    def forward(
        self, central: Tensor, two_hop: Tensor, relations: Tensor, graph: PackedGraph
    ) -> tuple[Tensor, Tensor]:
        """Each central concept gains its relations to the post's, and each two-hop one its ways."""
        inner, outer = graph.central_edges, graph.outer_edges
        near, from_post = self.near(relations), graph.zero_hop[inner.sources.index]
        central = widened(central) + _pooled(near[inner.relations.index], from_post, inner)
        bridges = central[graph.flow_nodes[outer.sources.index]]
        ways = self.far(torch.cat([bridges, widened(relations)[outer.relations.index]], 1))
        return central, widened(two_hop) + _pooled(ways, ways.new_ones(len(ways)), outer)


def _pooled(vectors: Tensor, counted: Tensor, edges: PackedEdges) -> Tensor:
    """A sum over each target's edges, over the root of their number so that a hub is not long."""
    rows = F.pad(widened(vectors), (0, 1), value=1) * counted[:, None]
    sums = rows.new_zeros(edges.targets.count, rows.shape[1])
    add_at(sums, edges.targets.index, rows)
    return sums[:, :-1] * sums[:, -1:].clamp_min(1).rsqrt()
