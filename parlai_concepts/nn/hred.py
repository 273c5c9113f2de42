"""HRED (Serban et al. 2016): a baseline, and the trunk of the other hierarchical models."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..decoding import Network, Step
from ..ops import GraphOps
from ..ops.transfers import on_host, sent
from ..vocabulary import NULL, UNKNOWN
from .copy_head import Candidates, CopyHead, TokenScores
from .hierarchy import ConditionedDecoder, ContextEncoder, TurnEncoder, previous_words
from .histories import Histories
from .indexing import taken
from .recurrent import SteppedGRU, TimeMajor


@dataclass(frozen=True)
class HredSizes:
    num_words: int
    embedding_size: int
    turn_size: int  # of each direction
    hidden_size: int
    tie_output: bool  # one table of words, for the encoders, the decoders and the output


@dataclass(frozen=True)
class TurnEncoding:
    start: Tensor  # [rows, hidden]
    conditions: Tensor  # [rows, embedding + hidden]
    offered: Tensor  # the words that each reply may copy [rows, longest], -1 for padding
    stepper: SteppedGRU | None = None
    extra: tuple[Tensor, ...] = ()  # what a subclass keeps for each row


class State(NamedTuple):
    hidden: Tensor  # [rows, hidden]
    said: Tensor  # True for the offered words that the reply already holds [rows, longest]

    def select(self, rows: Tensor) -> "State":
        return State(self.hidden[rows], self.said[rows])


class Notes(NamedTuple):
    copies: Tensor  # the log-probability of copying each offered word
    as_words: Tensor  # and that of writing it from the vocabulary


class Hred(Network):
    """A subclass may encode more of each turn, attend, and offer words to copy.

    :param turn_views: how many encoders read each turn.
    """

    def __init__(
        self,
        sizes: HredSizes,
        ops: GraphOps,
        *,
        dropout: float = 0.0,
        turn_views: int = 1,
        copying: bool = False,
    ) -> None:
        super().__init__()
        self.sizes, self.width = sizes, sizes.num_words  # the latter counts words to copy too
        width, hidden = sizes.embedding_size, sizes.hidden_size
        self.dropout = nn.Dropout(dropout)
        self.words = nn.Embedding(sizes.num_words, width)
        self.reply_words = self.words if sizes.tie_output else nn.Embedding(sizes.num_words, width)
        self.turn_encoder = TurnEncoder(ops, embedding_size=width, hidden_size=sizes.turn_size)
        self.context_encoder = ContextEncoder(
            ops, input_size=turn_views * 2 * sizes.turn_size, hidden_size=hidden
        )
        self.response_decoder = ConditionedDecoder(ops, embedding_size=width, hidden_size=hidden)
        self.head = CopyHead(
            ops,
            hidden_size=hidden,
            num_words=sizes.num_words,
            num_sources=int(copying),
            tied=self.words if sizes.tie_output else None,
            boost=copying,
        )
        for table in (self.words, self.reply_words):
            nn.init.normal_(table.weight, std=0.2)

    @property
    def device(self) -> torch.device:
        return self.words.weight.device

    def context(self, histories: Histories) -> Tensor:
        """The context vector of each row. [rows, hidden]"""
        turns = self.encode_turns(histories) if histories.vectors is None else histories.vectors
        context: Tensor = self.context_encoder(turns, histories)
        return context

    def condition(self, context: Tensor, offered: Tensor | None = None) -> TurnEncoding:
        if offered is None:
            offered = torch.full((len(context), 1), -1, device=self.device)
        return TurnEncoding(*self.response_decoder.begin(context), offered)

    def encoder(self, histories: Histories) -> TurnEncoding:
        return self.condition(self.context(histories))

    def force(
        self, encoded: TurnEncoding, replies: Tensor, only: Tensor | None = None
    ) -> TokenScores:
        """Score `replies` token by token. [rows, time] -> [rows, time], with zeros for padding

        :param only: True for the tokens to score. The output layer skips the others.
        """
        layout = TimeMajor(replies)
        rows, previous = layout.index[0], previous_words(replies)
        offered = encoded.offered[rows]
        said = layout.pack((previous[:, :, None] == encoded.offered[:, None]).cumsum(1) > 0)
        conditions = self.remind(taken(encoded.conditions, rows), offered, said)
        embedded = self.embed_reply(layout.pack(previous))
        features = self.response_decoder(embedded, conditions, encoded.start, layout)
        features = self.attend(features, encoded, layout)
        kept = slice(None) if only is None else layout.where(only)
        features, targets = self.dropout(features[kept]), layout.pack(replies)[kept]
        scores = self.head(features, self.candidates(features, offered[kept], said[kept]), targets)
        places = tuple(index[kept] for index in layout.index)
        return TokenScores(*(s.new_zeros(replies.shape).index_put(places, s) for s in scores))

    def unaided(self, histories: Histories, replies: Tensor, only: Tensor | None = None) -> Tensor:
        """log p(word | context, earlier words) with nothing to copy. [rows, time]"""
        if only is not None:  # nothing after the last wanted token matters
            after = on_host(only).flip(1).cumsum(1).flip(1) == 0
            replies = sent(on_host(replies).masked_fill(after, NULL), replies.device)
        context = self.context_encoder(self.encode_turns(histories), histories)
        return self.force(self.condition(context), replies, only).folded_log_probs

    def step(self, words: Tensor, encoded: TurnEncoding, state: State | None) -> Step:
        """Read `words` [rows] and predict the next."""
        decoder, offered = self.response_decoder, encoded.offered
        said = words[:, None] == offered
        hidden, said = (encoded.start, said) if state is None else (state.hidden, state.said | said)
        conditions = self.remind(encoded.conditions, offered, said)
        stepper = encoded.stepper or decoder.stepper()
        features, hidden = decoder.step(stepper, self.embed_reply(words), conditions, hidden)
        features = self.attend(features, encoded, None)
        sources = self.candidates(features, offered, said)
        probs, *notes = self.head.distribution(features, sources, self.width)
        return Step(probs, Notes(*notes), State(hidden, said))

    def select(self, encoded: TurnEncoding, rows: ArrayLike) -> TurnEncoding:
        """The encoding for these of its rows, which may repeat."""
        index = sent(torch.as_tensor(np.asarray(rows)), self.device)
        return replace(
            encoded,
            start=encoded.start[index],
            conditions=encoded.conditions[index],
            offered=encoded.offered[index],
            stepper=encoded.stepper or self.response_decoder.stepper(),
            extra=tuple(part[index] for part in encoded.extra),
        )

    def encode_turns(self, histories: Histories) -> Tensor:
        """The vector of each distinct turn. [turns, turn_views * 2 * turn]"""
        turns: Tensor = self.turn_encoder(histories.turns, self.embed)
        return turns

    def remind(self, conditions: Tensor, offered: Tensor, said: Tensor) -> Tensor:
        """The decoder's conditions, given the offered words and those of them that are said."""
        return conditions

    def attend(self, features: Tensor, encoded: TurnEncoding, layout: TimeMajor | None) -> Tensor:
        """`features` are of packed tokens, or without a `layout` of one step."""
        return features

    def candidates(self, features: Tensor, offered: Tensor, said: Tensor) -> list[Candidates]:
        """What each source offers to copy."""
        return []

    def embed(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.dropout(self.words(self._known(ids)))
        return embedded

    def embed_reply(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.dropout(self.reply_words(self._known(ids)))
        return embedded

    def _known(self, ids: Tensor) -> Tensor:
        return ids.masked_fill((ids < 0) | (ids >= self.sizes.num_words), UNKNOWN)
