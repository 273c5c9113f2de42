"""ConceptFlow's equations, in the paper's order.

The shared layers that it calls hold the rest: `CentralGraph` has equations 16 to 20 of the
appendix, and `OuterFlow` has 5 and 6. `Trunk` runs the decoder over a reply, which is 2 and 3.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...decoding import Step
from ...nn import (
    Candidates,
    CentralGraph,
    DecoderRun,
    DecoderState,
    Linear,
    OuterFlow,
    PackedGraph,
    PostEncoding,
    PostNotes,
    TimeMajor,
    Trunk,
    lowered,
    step_weights,
    taken,
)
from ...nn.frozen import FrozenGRU, ScreenedHead, frozen_linear
from ...ops import MASKED, Memory, Segments
from .arrivals import Arrivals
from .salience import Salience, offers


class ConceptFlow(Trunk):
    SOURCES = 2  # central and two-hop concepts

    screening = False  # whether a large output layer may decode through a `ScreenedHead`
    _snapshot: "_Frozen | None" = None

    def build(self) -> None:
        sizes, ops = self.sizes, self.ops
        width, hidden, dim = sizes.embedding_size, sizes.hidden_size, sizes.concept_size
        self.graph_space = Linear(dim, dim)  # shared by concepts and relations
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
        self.two_hop_query = Linear(hidden, dim, bias=False)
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
        return self._with_graph(posts, h, last, graph)

    def _with_graph(
        self, posts: Tensor, h: Memory, last: list[Tensor], graph: PackedGraph
    ) -> PostEncoding:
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
        run = self._run(memories)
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
            lifted = scores + taken(lifts[:, :width], rows.index)
            own_ids = ids[:, :width].index_select(0, rows.index)
            found.append(Candidates(lifted.clamp_min(MASKED), own_ids))
        return found

    @staticmethod
    def two_hop_attention(notes: PostNotes, graph: PackedGraph) -> Tensor:
        """One step's term of (21), by which a selector chooses two-hop concepts. [rows, longest]"""
        return notes.copies[:, graph.central.longest :][:, : graph.two_hop.longest].softmax(1)

    # The rest changes no equation. It spares replying the work that only training needs.

    def encode_again(
        self, encoded: PostEncoding, examples: NDArray[Any], posts: Tensor, graph: PackedGraph
    ) -> PostEncoding:
        """`encoder(posts, graph)`, where `posts` are those of these `examples` of `encoded`."""
        if type(self).encoder is not ConceptFlow.encoder:  # it may read posts in its own way
            return self.encoder(posts, graph)
        h, rows = encoded.run.memories[0], torch.from_numpy(examples).to(posts.device)
        lengths = h.segments.offsets.diff()[rows]
        real = torch.arange(h.segments.longest, device=rows.device) < lengths[:, None]
        by_post = Segments.from_sizes(lengths.cpu().numpy()).to(rows.device)
        h = self.ops.memory(h.segments.pad(h.values, 0)[rows][real], by_post)
        return self._with_graph(posts, h, list(encoded.start.select(rows).layers), graph)

    def train(self, mode: bool = True) -> Self:
        self._snapshot = None if mode else self._snapshot
        return super().train(mode)

    def _frozen(self) -> "_Frozen | None":
        """Where nothing is being learnt, on a CPU. It lasts until the weights change."""
        weight = self.words.weight
        if self.training or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
            return None
        if not weight.is_cpu or weight.dtype != torch.float32:
            return None
        versions = [(weights.data_ptr(), weights._version) for weights in self.parameters()]
        if not self._snapshot or self._snapshot.versions != versions:
            self._snapshot = _Frozen(self, versions)
        return self._snapshot

    def _run(self, memories: Sequence[Memory]) -> DecoderRun:
        if frozen := self._frozen():
            return _FrozenDecoder(frozen, memories)
        return _Decoder(self.ops, self.response_decoder.loop_weights(), memories)

    def read_posts(
        self, posts: Tensor, beside: Tensor | None = None
    ) -> tuple[Memory, list[Tensor]]:
        if beside is not None or not (frozen := self._frozen()):
            return super().read_posts(posts, beside)
        layout = TimeMajor(posts)
        return frozen.post_encoder.read(self.embed(layout.pack(posts)), layout)

    def project(self, ids: Tensor, encoded: PostEncoding) -> Tensor:
        if isinstance(encoded.run, _FrozenDecoder):
            return encoded.run.frozen.gru.project(self.embed(ids))
        return super().project(ids, encoded)

    def screened_head(self, encoded: PostEncoding) -> ScreenedHead | None:
        run = encoded.run
        return run.frozen.head if self.screening and isinstance(run, _FrozenDecoder) else None

    def step(self, words: Tensor, encoded: PostEncoding, state: DecoderState | None) -> Step:
        if not (head := self.screened_head(encoded)):
            return super().step(words, encoded, state)
        state = state or encoded.start.select(encoded.rows.index)
        state, query = encoded.run.step(self.project(words, encoded), state, encoded.rows)
        sources = self.candidates(encoded, state.layers[-1], query)
        probs, copies, as_words = head.distribution(state.context, sources, encoded.graph.width)
        return Step(probs, PostNotes(copies, as_words, sources[0].scores), state)


class _Decoder(DecoderRun):
    def step(
        self, projected_word: Tensor, state: DecoderState, rows: Segments
    ) -> tuple[DecoderState, Tensor]:
        return ConceptFlow.context(self, projected_word, state, rows)


class _Frozen:
    """A network's recurrent layers and output layer, prepared once for all batches."""

    def __init__(self, network: ConceptFlow, versions: object) -> None:
        decoder, self.versions, self._head = network.response_decoder, versions, network.head
        self.post_encoder = FrozenGRU(network.ops, network.post_encoder)
        self.gru = FrozenGRU(network.ops, decoder.gru, fed_back=decoder.gru.hidden_size)
        self.queries, self.context = map(frozen_linear, decoder.loop_weights()[:2])

    @cached_property
    def head(self) -> ScreenedHead | None:
        return ScreenedHead(self._head) if ScreenedHead.suits(self._head) else None


class _FrozenDecoder(_Decoder):
    def __init__(self, frozen: _Frozen, memories: Sequence[Memory]) -> None:
        self.frozen, self.memories = frozen, memories
        self.query_sizes = [memory.values.shape[1] for memory in memories]
        layers: Any = frozen.gru, frozen.queries, frozen.context  # called as the stepped ones are
        self.gru, self.queries, self.context = layers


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
