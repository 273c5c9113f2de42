"""The equations of Mask & Focus, in the paper's order.

Mask finds the words of a context that decide its response. Focus is HRED with an encoder of those
concepts, a decoder of the response's concepts, and a response decoder that copies them.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...nn import (
    Candidates,
    Histories,
    Hred,
    HredSizes,
    TokenScores,
    TurnEncoder,
    TurnEncoding,
    padded,
)
from ...ops import MASKED, GraphOps
from ...ops.transfers import on_host, sent
from ...vocabulary import END, NULL, UNKNOWN
from .concept_decoder import ConceptDecoder
from .mentions import Mentions, find_mentions

LogProb = TypeVar("LogProb", float, Tensor)


def pmi(given_context: LogProb, given_masked: LogProb) -> LogProb:
    """(2): the nats that a response loses when words are deleted from its context."""
    return given_context - given_masked


class MaskFocus(Hred):
    """Given an HRED's weights and no response concepts, it starts out as that HRED.

    :param bank: the concepts' word ids. Those from `num_words` up can only be copied.
    :param concept_range: how many response concepts are predicted, at least and at most.
    :param urge: nats that the score of a concept gains until it is said, except in training.
    """

    def __init__(
        self,
        sizes: HredSizes,
        ops: GraphOps,
        bank: Sequence[int],
        *,
        dropout: float = 0.0,
        concept_range: tuple[int, int] = (2, 4),
        urge: float = 0.0,
    ) -> None:
        super().__init__(sizes, ops, dropout=dropout, turn_views=2, copying=True)
        self.bank, self.concept_range, self.urge = frozenset(bank), concept_range, urge
        self.width = max(sizes.num_words, max(bank) + 1)
        dim, hidden = sizes.embedding_size, sizes.hidden_size
        self.concept_encoder = TurnEncoder(ops, embedding_size=dim, hidden_size=sizes.turn_size)
        self.concept_decoder = ConceptDecoder(
            ops, bank, width=self.width, embedding_size=dim, hidden_size=hidden
        )
        self.reminder = nn.Linear(dim + 1, dim + hidden, bias=False)
        self.copy_query = nn.Linear(hidden, dim)
        self.copy_bias = nn.Parameter(torch.tensor([3.0, -3.0]))  # before and after it is said
        for weights in (self.reminder.weight, *self.copy_query.parameters()):
            nn.init.zeros_(weights)

    def concepts_in(self, turn: Sequence[int]) -> list[int]:
        return [word for word in turn if word in self.bank]

    def as_concepts(self, replies: Tensor) -> Tensor:
        """`replies` with one id for each concept, which a concept of one word has already."""
        return replies

    def embed_concepts(self, ids: Tensor, heard: bool = False) -> Tensor:
        return self.embed(ids) if heard else self.embed_reply(ids)

    def mentions(self, histories: Histories) -> Mentions:
        """z_c: the concepts of each context."""
        return find_mentions(histories.map(self.concepts_in), self.device)

    def posterior(
        self, guide: Hred, histories: Histories, replies: Tensor, *, end: bool = False
    ) -> Tensor:
        """q of each id of `as_concepts(replies)`."""
        return posterior(guide, self.bank, histories, replies, end=end)

    def encode_turns(self, histories: Histories) -> Tensor:
        """Each turn is read twice: as it is, and as its concepts alone."""
        concepts = list(map(self.concepts_in, histories.turns))
        vectors = self.concept_encoder(concepts, partial(self.embed_concepts, heard=True))
        return torch.cat([super().encode_turns(histories), vectors], 1)

    def joint(
        self,
        histories: Histories,
        replies: Tensor,
        concepts: Tensor,
        *,
        offered: Tensor | None = None,
        q: Tensor | None = None,
    ) -> tuple[Tensor, TokenScores]:
        """(3): log p(z_r | c, z_c) [rows], and the scores of p(r | z_r, c, z_c).

        With z_r drawn from q, their sum is the objective of (7). The first is (8).

        :param concepts: z_r [rows, longest], with -1 for padding.
        :param offered: what the response decoder gets in their place.
        :param q: weights [rows, time]. The first factor is then the approximation that follows
            equation 8, in which the concept decoder reads the reply itself.
        """
        context = self.context(histories)
        if q is not None:
            words, weights = self.as_concepts(replies), q
        else:
            ends = ((drawn := on_host(concepts)) >= 0).sum(1, keepdim=True)
            ended = F.pad(drawn.clamp_min(NULL), (0, 1)).scatter(1, ends, END)
            words, weights = (sent(x, self.device) for x in (ended, (ended != NULL).float()))
        mentions = self.mentions(histories)
        prior = self.concept_decoder(context, mentions, self.embed_concepts, words, weights)  # (8)
        encoded = self.condition(context, concepts if offered is None else offered)
        return prior, self._scored(encoded, replies)

    def forward(self, histories: Histories, replies: Tensor) -> TokenScores:
        return self._scored(self.encoder(histories), replies)

    def _scored(self, encoded: TurnEncoding, replies: Tensor) -> TokenScores:
        """A word of the bank that can be neither written nor copied counts as the unknown word."""
        rare = self.width > self.head.num_words
        return self.force(encoded, self._writable(encoded.offered, replies) if rare else replies)

    def _writable(self, offered: Tensor, words: Tensor) -> Tensor:
        """`words` [rows, time], given the ids that can be copied [rows, ids]."""
        copied = (words[:, :, None] == offered[:, None]).any(2)
        return words.masked_fill((words >= self.head.num_words) & ~copied, UNKNOWN)

    def bound(
        self, guide: Hred, histories: Histories, replies: Tensor, uniform: "Uniform"
    ) -> tuple[Tensor, TokenScores]:
        """(4), by one draw: log q(z_r) - log p(z_r | c, z_c) [rows], and the replies' scores."""
        q = self.posterior(guide, histories, replies)
        drawn, log_q = draw_concepts(q, self.as_concepts(replies), self.bank, uniform)
        prior, scores = self.joint(histories, replies, drawn)
        return prior.new_tensor(log_q) - prior, scores

    def encoder(self, histories: Histories) -> TurnEncoding:
        """For a reply, z_r is predicted from the context alone."""
        context, mentions = self.context(histories), self.mentions(histories)
        fewest, most = self.concept_range
        # Where nothing has been mentioned, a forced concept would be a guess.
        forced = (mentions.words >= 0).sum(1).clamp_max(fewest)
        concepts = self.concept_decoder.predict(
            context, mentions, self.embed_concepts, forced, most
        )
        return self.condition(context, concepts)

    def remind(self, conditions: Tensor, offered: Tensor, said: Tensor) -> Tensor:
        """Tell the decoder which concepts it has still to say, and how many. This is ours."""
        vectors = F.pad(self.embed_concepts(offered), (0, 1), value=1.0)
        pending = (vectors * ((offered >= 0) & ~said)[:, :, None]).sum(1)
        return conditions.add(self.reminder(pending))

    def candidates(self, features: Tensor, offered: Tensor, said: Tensor) -> list[Candidates]:
        """The response decoder copies from z_r."""
        scores = (self.embed_concepts(offered) * self.copy_query(features)[:, None]).sum(2)
        pending = self.copy_bias[0] + (0 if self.training else self.urge)
        scores = scores + torch.where(said, self.copy_bias[1], pending)
        return [Candidates(scores.masked_fill(offered < 0, MASKED), offered)]

    def copy_column(self, place: int, concept: int, word: int) -> int:
        """The candidate by which `word` begins the concept that is offered at `place`."""
        return place


Uniform = Callable[[int, int], float]  # a number from 0 to 1, for a row and a word


@torch.no_grad()
def posterior(
    guide: Hred, bank: Collection[int], histories: Histories, replies: Tensor, *, end: bool = False
) -> Tensor:
    """q of each word of `replies` [rows, time] under a frozen model. It is 0 outside the bank.

    It reads the gold response, so it serves only training and the variational bound.

    :param end: give the end token its q too.
    """
    counted = torch.isin(words := on_host(replies), torch.tensor([*bank, *[END] * end]))
    q = torch.zeros(replies.shape, device=replies.device)
    if not len(rows := counted.any(1).nonzero()[:, 0]):
        return q
    whole = histories.select(rows.tolist())
    replies, counted, rows = (sent(x, q.device) for x in (words[rows], counted[rows], rows))
    masked = whole.map(lambda turn: [word for word in turn if word not in bank])
    gain = pmi(*(guide.unaided(context, replies, counted) for context in (whole, masked)))  # (5)
    q[rows] = counted * chance(gain)
    return q


def chance(gain: Tensor) -> Tensor:
    """(6)"""
    return gain.clamp_min(0) / (1 + gain.clamp_min(0))


def draw_concepts(
    q: Tensor, replies: Tensor, bank: Collection[int], uniform: Uniform
) -> tuple[Tensor, list[float]]:
    """z_r ~ q, as word ids [rows, longest] with -1 for padding, and each row's log q(z_r).

    A word that occurs twice is drawn once, with its larger q, so a draw is one sequence.
    """
    drawn, log_qs = [], []
    for row, (words, shares) in enumerate(zip(on_host(replies).tolist(), q.tolist(), strict=True)):
        chances: dict[int, float] = {}
        for word, share in zip(words, shares, strict=True):
            if word in bank:
                chances[word] = max(share, chances.get(word, 0.0))
        drawn.append([word for word, chance in chances.items() if uniform(row, word) < chance])
        outcomes = (chance if w in drawn[-1] else 1 - chance for w, chance in chances.items())
        log_qs.append(sum(map(math.log, outcomes)))
    return padded(drawn, replies.device, fill=-1), log_qs
