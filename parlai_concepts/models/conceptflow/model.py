"""ConceptFlow's equations, in the paper's order.

The shared layers that it calls hold the rest: `CentralGraph` has equations 16 to 20 of the
appendix, and `OuterFlow` has 5 and 6. `Trunk` runs the decoder over a reply, which is 2 and 3.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...nn import (
    Candidates,
    CentralGraph,
    DecoderRun,
    DecoderState,
    OuterFlow,
    PackedGraph,
    PostEncoding,
    PostNotes,
    Trunk,
    lowered,
    step_weights,
)
from ...ops import MASKED, Segments
from .arrivals import Arrivals
from .salience import Salience, offers


class ConceptFlow(Trunk):
    SOURCES = 2  # central and two-hop concepts

    def build(self) -> None:
        sizes, ops = self.sizes, self.ops
        width, hidden, dim = sizes.embedding_size, sizes.hidden_size, sizes.concept_size
        self.graph_space = nn.Linear(dim, dim)  # shared by concepts and relations
        self.post_encoder = nn.GRU(width, hidden, sizes.num_layers)
        self.central_graph = CentralGraph(
            ops,
            hidden_size=hidden,
            dim=dim,
            num_layers=sizes.graph_layers,
            dropout=self.graph_dropout,
        )
        self.outer_flow = OuterFlow(ops, dim=dim)
        self.response_decoder = _DecoderWeights(width, hidden, sizes.num_layers, dim)
        self.two_hop_query = nn.Linear(hidden, dim, bias=False)
        nn.init.eye_(self.graph_space.weight)
        # These three are ours, and the preset `paper` has none of them.
        self.salience = Salience() if sizes.salience else None
        self.arrivals = Arrivals(dim) if sizes.copy_relations else None
        if sizes.copy_post:
            self.post_query = nn.Linear(hidden, hidden, bias=False)
            nn.init.zeros_(self.post_query.weight)

    def encoder(self, posts: Tensor, graph: PackedGraph) -> PostEncoding:
        """Sections 3.1 and 3.3."""
        h, last = self.read_posts(posts)  # (1)

        central = self.graph_space(self.concepts(graph.central_rows))
        two_hop = self.graph_space(self.concepts(graph.two_hop_rows))
        # In TransE, head + r = tail, so an edge against its triple has the relation -r.
        relations = self.graph_space(torch.cat([self.relations.weight, -self.relations.weight]))
        g = self.central_graph(central, relations, last[-1], graph)  # (4)
        one_hop = central.index_select(0, graph.flow_nodes)
        f = self.outer_flow(one_hop, two_hop, relations, graph.outer_edges)  # (5), (6)
        if self.arrivals:
            g, two_hop = self.arrivals(g, two_hop, relations, graph)

        memory = self.ops.memory
        memories = [h, memory(g, graph.central), memory(f, graph.flows)]
        run = _Decoder(self.ops, self.response_decoder.loop_weights(), memories)
        sources = [memories[1], memory(two_hop, graph.two_hop), h]
        offered = zip(sources, *offers(self, self.salience, posts, graph), strict=False)
        return PostEncoding.of(graph, run, list(offered), last)

    @staticmethod
    def context(
        run: DecoderRun, word: Tensor, state: DecoderState, rows: Segments
    ) -> tuple[DecoderState, Tensor]:
        """Section 3.4.1: s_t and c_t, and the query that attended to the central concepts."""
        h, g, f = run.memories
        layers = run.gru.step(word, state.layers, state.context)  # (7)
        s = layers[-1]
        to_text, to_central, to_outer = run.queries(s).split(run.query_sizes, 1)
        of_text = h.read(to_text, rows)  # (9), with the attention of (10)
        of_central = g.read(to_central, rows)  # the first half of (11), with (12)
        of_outer = f.read(to_outer, rows)  # its second half, with (13)
        # (8), with s_t joined in as in the authors' code, because the output is taken from c_t.
        c = run.context(torch.cat([s, of_text, of_central, of_outer], 1))
        return DecoderState(layers, c), to_central

    def candidates(self, encoded: PostEncoding, tops: Tensor, queries: Tensor) -> list[Candidates]:
        """Section 3.4.2: the scores of (15) for central and two-hop concepts.

        The head scores the words, and weighs all sources with the gate of (14).
        """
        rows, asked = encoded.rows, [queries, self.two_hop_query(tops)]
        asked += [self.post_query(tops)] if self.sizes.copy_post else []
        found = []
        for (memory, ids, lifts), query in zip(encoded.knowledge, asked, strict=True):
            scores = memory.scores(query, rows)  # (15)
            width = scores.shape[1]  # `posts` may be padded beyond its longest row
            lifted = scores + lifts[:, :width].index_select(0, rows.index)
            found.append(Candidates(lifted.clamp_min(MASKED), ids[:, :width][rows.index]))
        return found

    @staticmethod
    def two_hop_attention(notes: PostNotes, graph: PackedGraph) -> Tensor:
        """One step's term of (21), by which a selector chooses two-hop concepts. [rows, longest]"""
        return notes.copies[:, graph.central.longest :][:, : graph.two_hop.longest].softmax(1)


class _Decoder(DecoderRun):
    def step(
        self, projected_word: Tensor, state: DecoderState, rows: Segments
    ) -> tuple[DecoderState, Tensor]:
        return ConceptFlow.context(self, projected_word, state, rows)


class _DecoderWeights(nn.Module):
    """The weights of equations 7 to 13, rearranged so that each step needs few products.

    Concept vectors are narrower than s_t, so the paper's dot products need projections. Those
    of the keys are applied to the query instead, and attention runs at the narrow width.
    """

    def __init__(self, embedding_size: int, hidden: int, num_layers: int, dim: int) -> None:
        super().__init__()
        self.gru = nn.GRU(embedding_size + hidden, hidden, num_layers)
        self.queries = nn.Linear(hidden, hidden + 3 * dim, bias=False)
        self.central_values = nn.Linear(dim, hidden, bias=False)
        self.outer_values = nn.Linear(2 * dim, hidden, bias=False)
        self.context = nn.Linear(4 * hidden, hidden, bias=False)

    def loop_weights(self) -> Sequence[Tensor]:
        # The value projections are multiplied into the FFN once, instead of at every step.
        own, of_text, of_central, of_outer = lowered(self.context.weight).chunk(4, 1)
        of_central = of_central @ self.central_values.weight
        of_outer = of_outer @ self.outer_values.weight
        context = torch.cat([own, of_text, of_central, of_outer], 1)
        gru = step_weights(self.gru, fed_back=self.gru.hidden_size)
        return [lowered(self.queries.weight), context, *gru]
