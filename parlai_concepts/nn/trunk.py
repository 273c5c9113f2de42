"""The frame of ConceptFlow and its baselines: tables, a decoder over memories, and a copy head."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from ..decoding import Network, Step
from ..ops import GraphOps, Memory, Segments
from ..vocabulary import UNKNOWN
from ._captured_loop import CapturedLoop
from .attention import AttendingDecoder, DecoderRun, DecoderState
from .copy_head import Candidates, CopyHead, TokenScores
from .hierarchy import previous_words
from .packed_graph import PackedGraph
from .recurrent import TimeMajor, project_inputs, run_gru


@dataclass(frozen=True)
class Sizes:
    num_words: int
    num_concepts: int  # rows; row 0 is shared by all concepts that have none of their own
    num_relations: int  # likewise
    embedding_size: int
    hidden_size: int
    num_layers: int
    concept_size: int
    tie_output: bool
    copy_boost: bool
    graph_layers: int = 0
    salience: bool = False
    copy_post: bool = False
    copy_relations: bool = False


@dataclass(frozen=True)
class PostEncoding:
    """A batch's encoding. It stays packed; `rows` says which example each decoder row reads."""

    graph: PackedGraph
    run: DecoderRun
    knowledge: Any  # what the model copies from
    start: DecoderState
    rows: Segments
    examples: NDArray[np.intp]  # `rows.index`, on the host

    @classmethod
    def of(
        cls, graph: PackedGraph, run: DecoderRun, knowledge: Any, last: list[Tensor]
    ) -> "PostEncoding":
        """:param last: each layer's last state in the post's encoder."""
        examples = np.arange(len(last[-1]))
        rows = Segments(examples, len(examples)).to(last[-1].device)
        start = DecoderState(last, torch.zeros_like(last[-1]))
        return cls(graph, run, knowledge, start, rows, examples)


class PostNotes(NamedTuple):
    """What explains a step. The first two have central and two-hop concepts, then post words."""

    copies: Tensor  # the log-probability of copying each concept
    as_words: Tensor  # and that of writing it as a word, where it is one
    central_scores: Tensor  # before their softmax


class Trunk(Network):
    """A subclass builds its layers, encodes a batch into memories, and may offer words to copy."""

    SOURCES = 0  # how many sets of concepts it copies from

    words: nn.Embedding
    concepts: nn.Embedding
    relations: nn.Embedding
    post_encoder: nn.GRU
    response_decoder: Any
    head: CopyHead

    def __init__(
        self, sizes: Sizes, ops: GraphOps, *, dropout: float = 0.0, graph_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.sizes, self.ops, self.graph_dropout = sizes, ops, graph_dropout
        self.dropout = nn.Dropout(dropout)
        self.words = nn.Embedding(sizes.num_words, sizes.embedding_size)
        self.concepts = nn.Embedding(sizes.num_concepts, sizes.concept_size)
        self.relations = nn.Embedding(sizes.num_relations, sizes.concept_size)
        self.build()
        self.head = CopyHead(
            ops,
            hidden_size=sizes.hidden_size,
            num_words=sizes.num_words,
            num_sources=self.SOURCES + sizes.copy_post,
            tied=self.words if sizes.tie_output else None,
            boost=sizes.copy_boost and self.SOURCES > 0,
        )
        self.captured_loop: CapturedLoop | None = None  # for training on a GPU
        nn.init.normal_(self.words.weight, std=0.2)
        nn.init.normal_(self.concepts.weight, std=0.3)
        nn.init.normal_(self.relations.weight, std=0.3)

    @abstractmethod
    def build(self) -> None:
        """Make the layers between the tables and the head."""

    @abstractmethod
    def encoder(self, posts: Tensor, graph: PackedGraph) -> PostEncoding:
        """Encode `posts` [batch, time], none of them empty, and their subgraphs."""

    def build_ends(self, post_size: int, reply_size: int, widths: Sequence[int] = ()) -> None:
        """A plain encoder and decoder for inputs of these sizes, and for further memories."""
        hidden, layers = self.sizes.hidden_size, self.sizes.num_layers
        self.post_encoder = nn.GRU(post_size, hidden, layers)
        self.response_decoder = AttendingDecoder(
            input_size=reply_size, hidden_size=hidden, num_layers=layers, widths=widths
        )

    def capture_loop(self) -> None:
        """From now on, run the decoder's training loop as CUDA graphs."""
        self.captured_loop = CapturedLoop(self.ops)

    def read_posts(
        self, posts: Tensor, beside: Tensor | None = None
    ) -> tuple[Memory, list[Tensor]]:
        """The states, and each layer's last one.

        :param beside: more input for each word. [batch, time, dim]
        """
        layout = TimeMajor(posts)
        inputs = self.embed(layout.pack(posts))
        if beside is not None:
            inputs = torch.cat([inputs, layout.pack(beside)], 1)
        states, by_post, last = run_gru(self.ops, self.post_encoder, inputs, layout)
        return self.ops.memory(states, by_post), last

    def force(self, encoded: PostEncoding, replies: Tensor) -> TokenScores:
        """Score `replies`, in extended ids, token by token.

        [rows, time] -> [rows, time], with zeros for padding
        """
        layout, replies = TimeMajor(replies), self.as_scored(encoded, replies)
        run, rows = encoded.run, self.select(encoded, layout.order).rows
        by_token = self.select(encoded, layout.token_rows)
        words = self.project(layout.pack(previous_words(replies)), by_token)
        state = encoded.start.select(rows.index)
        if self.captured_loop and self.training:
            tops, contexts, queries = self.captured_loop.unroll(run, words, layout, state, rows)
        else:
            tops, contexts, queries = run.unroll(words, layout.step_sizes, state, rows)
        # The output layer runs once, on the real tokens of all steps.
        sources = self.candidates(by_token, tops, queries)
        scores = self.head(self.dropout(contexts), sources, layout.pack(replies))
        return TokenScores(*map(layout.pad, scores))

    def step(self, words: Tensor, encoded: PostEncoding, state: DecoderState | None) -> Step:
        """Read `words` [rows] and predict the next."""
        state = state or encoded.start.select(encoded.rows.index)
        state, query = encoded.run.step(self.project(words, encoded), state, encoded.rows)
        sources = self.candidates(encoded, state.layers[-1], query)
        probs, copies, as_words = self.head.distribution(
            state.context, sources, encoded.graph.width
        )
        return Step(
            probs, PostNotes(copies, as_words, sources[0].scores if sources else copies), state
        )

    def select(self, encoded: PostEncoding, rows: ArrayLike) -> PostEncoding:
        """The encoding for these of its rows, which may repeat."""
        index = encoded.examples[np.asarray(rows)]
        selected = Segments(index, encoded.rows.count).to(encoded.rows.device)
        return replace(encoded, examples=index, rows=selected)

    def project(self, ids: Tensor, encoded: PostEncoding) -> Tensor:
        """What the words `ids` give the decoder's first layer."""
        return project_inputs(self.response_decoder.gru, self.embed(ids))

    def embed(self, ids: Tensor) -> Tensor:
        known = ids.masked_fill(ids >= self.sizes.num_words, UNKNOWN)
        embedded: Tensor = self.dropout(self.words(known))
        return embedded

    def candidates(self, encoded: PostEncoding, tops: Tensor, queries: Tensor) -> list[Candidates]:
        """What each source offers to copy, given s_t and the query of the second memory."""
        return []
