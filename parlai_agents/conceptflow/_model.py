"""The whole model. `_trunk` has the part that its baselines share."""

import torch
from torch import Tensor, nn

from ..layers import Candidates
from ._central_graph import CentralGraph
from ._decoder import Decoder, DecoderRun
from ._outer_flow import OuterFlow
from ._packed_graph import PackedGraph
from ._salience import Salience
from ._trunk import Encoded, Trunk


class ConceptFlow(Trunk):
    SOURCES = 2  # central and two-hop concepts

    def build(self, graph_dropout: float) -> None:
        sizes, ops = self.sizes, self.ops
        width, hidden, dim = sizes.embedding_size, sizes.hidden_size, sizes.concept_size
        self.graph_space = nn.Linear(dim, dim)  # shared by concepts and relations
        self.post_encoder = nn.GRU(width, hidden, sizes.num_layers)
        self.central_graph = CentralGraph(
            ops, hidden_size=hidden, dim=dim, num_layers=sizes.graph_layers, dropout=graph_dropout
        )
        self.outer_flow = OuterFlow(ops, dim=dim)
        self.response_decoder = Decoder(
            embedding_size=width, hidden_size=hidden, num_layers=sizes.num_layers, concept_size=dim
        )
        self.two_hop_query = nn.Linear(hidden, dim, bias=False)
        self.salience = Salience() if sizes.salience else None
        nn.init.eye_(self.graph_space.weight)

    def encoder(self, posts: Tensor, graph: PackedGraph) -> Encoded:
        post, last = self.read_posts(posts)  # (1)

        central = self.graph_space(self.concepts(graph.central_rows))
        two_hop = self.graph_space(self.concepts(graph.two_hop_rows))
        # In TransE, head + r = tail, so an edge against its triple has the relation -r.
        relations = self.graph_space(torch.cat([self.relations.weight, -self.relations.weight]))
        g = self.central_graph(central, relations, last[-1], graph)  # (4)
        one_hop = central.index_select(0, graph.flow_nodes)
        f = self.outer_flow(one_hop, two_hop, relations, graph.outer_edges)  # (5)

        memory = self.ops.memory
        central_memory = memory(g, graph.central)
        memories = [post, central_memory, memory(f, graph.flows)]
        run = DecoderRun(self.ops, self.response_decoder.loop_weights(), memories)
        lifts = self.salience and self.salience(
            self.words.weight, self.head.words.bias, posts, graph
        )
        return Encoded.of(graph, run, (central_memory, memory(two_hop, graph.two_hop), lifts), last)

    def _candidates(self, encoded: Encoded, tops: Tensor, queries: Tensor) -> list[Candidates]:
        graph, rows, (central, two_hop, lifts) = encoded.graph, encoded.rows, encoded.knowledge
        scores = [central.scores(queries, rows), two_hop.scores(self.two_hop_query(tops), rows)]
        if lifts:
            scores = [a + b.index_select(0, rows.index) for a, b in zip(scores, lifts, strict=True)]
        ids = graph.central_ids[rows.index], graph.two_hop_ids[rows.index]
        return list(map(Candidates, scores, ids))
