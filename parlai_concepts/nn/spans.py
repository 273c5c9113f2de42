"""Copying a name of several tokens whole, with one distribution over tokens at each step.

Where it is free, the model writes one token or begins a spelling, which it must then finish. A
reader sees only tokens, so a token's probability sums over what the model may be in the middle
of. That is the forward algorithm of a semi-Markov model. `score_spans` runs it over a given
reply, and `Pending` one step at a time.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops import MASKED
from ..vocabulary import NULL

_TINY = 1e-30


class Matches(NamedTuple):
    """How each spelling would fare if it began at each of a batch's real tokens."""

    run: Tensor  # how many of its tokens the reply goes on with. [real, spellings]
    whole: Tensor  # True where that is all of them

    @classmethod
    def of(cls, spellings: Tensor, allowed: Tensor, replies: Tensor) -> "Matches":
        """:param spellings: [real, spellings, tokens]"""
        tokens = spellings.shape[2]
        ahead = F.pad(replies, (0, tokens - 1)).unfold(1, tokens, 1)[replies != NULL]
        going, run = allowed, torch.zeros_like(allowed, dtype=torch.long)
        for own, next_token in zip(spellings.unbind(2), ahead.unbind(1), strict=True):
            going = going & (own == next_token[:, None]) & (own != NULL)
            run += going
        return cls(run, allowed & (run == (spellings != NULL).sum(2)))

    def said(self, real: Tensor) -> Tensor:
        """Whether each spelling has been finished before each real token. [real, spellings]"""
        rows, times = real.nonzero().T
        ends = (times[:, None] + self.run).masked_fill(~self.whole, real.shape[1])
        first = ends.new_full((len(real), ends.shape[1]), real.shape[1])
        first.scatter_reduce_(0, rows[:, None].expand_as(ends), ends, "amin")
        return torch.le(first[rows], times[:, None])


def score_spans(words: Tensor, copies: Tensor, matches: Matches, real: Tensor) -> Tensor:
    """The log-probability of each token given those before it. [rows, time]

    :param words: that of writing each real token as a word, where the model is free. [real]
    :param copies: the probability of beginning each spelling there. [real, spellings]
    """
    longest = max(1, int(matches.run.max())) if matches.run.numel() else 1
    bins = copies.new_zeros(len(copies), longest + 1)
    # For each length from 1: all that agrees with the reply so far, and what ends just there.
    agreeing = bins.scatter_add(1, matches.run, copies).flip(1).cumsum(1).flip(1)[:, 1:]
    ending = bins.scatter_add(1, matches.run * matches.whole, copies)[:, 1:]
    spans = torch.stack([agreeing, ending], 1)
    spans = spans.clamp_min(_TINY).log().masked_fill(spans < _TINY, MASKED)
    spans = torch.cat([torch.logaddexp(spans[:, :, :1], words[:, None, None]), spans[:, :, 1:]], 2)
    by_start = spans.new_zeros(*real.shape, 2, longest).index_put((real,), spans)
    by_end = torch.stack([by_start[..., k].roll(k, 1) for k in range(longest)], 3)

    # The weight of having been free before each of the last tokens, the latest first.
    free = F.pad(words.new_zeros(len(real), 1), (0, longest - 1), value=MASKED)
    log_probs = []
    for step in by_end.unbind(1):
        log_prob, ended = (free[:, None] + step).logsumexp(2, keepdim=True).unbind(1)
        free = torch.cat([ended, free[:, :-1]], 1) - log_prob
        log_probs.append(log_prob)
    return torch.cat(log_probs, 1).masked_fill(~real, 0)


class Pending(NamedTuple):
    """What makes up a step's distribution. The first two are [rows, spellings, tokens]."""

    mass: Tensor  # the probability that the step gives this token of this spelling
    alive: Tensor  # True where the reply so far ends in the tokens before it
    words: Tensor  # the probability that it writes each id as a word. [rows, size]

    def chance(self, tokens: Tensor, spellings: Tensor) -> Tensor:
        """The probability that the step gave `tokens` [rows]. [rows, 1]"""
        return self.advance(tokens, spellings, last_tokens(spellings))[0]

    def after(self, tokens: Tensor, spellings: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Given the step's `tokens` [rows].

        :return: the next `mass` and `alive`, without new beginnings; the probability of being
            free [rows, 1]; and the spellings that have just been finished.
        """
        return self.advance(tokens, spellings, last_tokens(spellings))[1:]

    def advance(
        self, tokens: Tensor, spellings: Tensor, last: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """`chance`, and then all of `after`, given the `last_tokens` of the spellings."""
        hit = self.alive & (spellings == tokens[:, None, None])
        mass, word = self.mass * hit, self.words.gather(1, tokens[:, None]).clamp_min(_TINY)
        total = word + mass.sum((1, 2))[:, None]
        free = (word + (mass * last).sum((1, 2))[:, None]) / total
        going = hit & ~last
        mass = (mass * going / total[:, :, None]).roll(1, 2)
        return total, mass, going.roll(1, 2), free, (hit & last).any(2)


def last_tokens(spellings: Tensor) -> Tensor:
    """True where no token follows."""
    return F.pad(spellings[:, :, 1:], (0, 1)) == NULL
