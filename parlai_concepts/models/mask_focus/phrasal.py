"""Mask & Focus for a bank whose concepts have several words, or several spellings. This is ours.

A phrase has an id of its own, after those of all words, by which it is mentioned, drawn and
predicted. Replies stay sequences of words, so perplexity means what it does for any other model:
each spelling of a predicted concept offers its first word to copy and, once begun, its next.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...decoding import Step
from ...nn import (
    Candidates,
    Histories,
    Hred,
    HredSizes,
    TimeMajor,
    TokenScores,
    TurnEncoding,
    padded,
    previous_words,
    taken,
)
from ...nn.hred import Notes, State
from ...ops import MASKED, GraphOps
from ...ops.transfers import on_host, sent
from ...support.phrases import MOST_SPELLINGS, Finder
from ...vocabulary import END, NULL
from .model import MaskFocus, chance, pmi

Spellings = Mapping[int, Sequence[tuple[int, ...]]]  # each concept's, as word ids; its name first


def finder_of(bank: Spellings) -> Finder[int, int]:
    """A spelling that two concepts share belongs to the one that it names, or else the first."""
    names = {s: concept for concept, own in reversed(list(bank.items())) for s in own}
    return Finder(names | {own[0]: concept for concept, own in bank.items()})


class PhrasalMaskFocus(MaskFocus):
    """In place of `said`, its state has how many words of each spelling the reply ends in."""

    spelled: Tensor  # [ids + 1, spellings, words + 1], with NULL for padding, as is the last row

    def __init__(self, sizes: HredSizes, ops: GraphOps, bank: Spellings, **settings: Any) -> None:
        super().__init__(sizes, ops, list(bank), **settings)
        self.finder, names = finder_of(bank), [s for own in bank.values() for s in own]
        self.width = max(sizes.num_words, max(map(max, names)) + 1)  # no phrase's id is written
        ids = max(self.width, max(bank) + 1)
        most = min(MOST_SPELLINGS, max(map(len, bank.values())))
        spelled = torch.full((ids + 1, most, max(map(len, names)) + 1), NULL)
        spelled[:-1, 0, 0] = torch.arange(ids)
        for concept, own in bank.items():
            for number, spelling in enumerate(own[:most]):
                spelled[concept, number, : len(spelling)] = torch.tensor(spelling)
        self.register_buffer("spelled", spelled, persistent=False)
        self.finishing_bias = nn.Parameter(torch.tensor(6.0))  # for the next word of a spelling

    def concepts_in(self, turn: Sequence[int]) -> list[int]:
        return [concept for _, _, concept in self.finder.apart(turn)]

    def embed_concepts(self, ids: Tensor, heard: bool = False) -> Tensor:
        """The mean vector of the words of each name."""
        words = self.spelled[ids, 0, :-1]
        real = words != NULL
        vectors = super().embed_concepts(words, heard) * real[..., None]
        return vectors.sum(-2) / real.sum(-1, keepdim=True).clamp_min(1)

    def _units(self, reply: Sequence[int]) -> list[tuple[int, int, int]]:
        """The start, the end and the id of each concept and each other word."""
        words = [word for word in reply if word != NULL]
        units = {place: (place, place + 1, word) for place, word in enumerate(words)}
        for start, end, concept in self.finder.apart(words):
            units[start] = start, end, concept
            for place in range(start + 1, end):
                del units[place]
        return list(units.values())

    def as_concepts(self, replies: Tensor) -> Tensor:
        units = map(self._units, on_host(replies).tolist())
        return padded([[unit for _, _, unit in row] for row in units], replies.device)

    @torch.no_grad()
    def posterior(
        self, guide: Hred, histories: Histories, replies: Tensor, *, end: bool = False
    ) -> Tensor:
        """A phrase gains what all its words gain together."""
        units, wanted = self.as_concepts(replies), self.bank | ({END} if end else set())
        spare = units.shape[1]  # gathers the words that belong to no concept
        owners = [
            [
                n if unit in wanted else spare
                for n, (a, b, unit) in enumerate(row)
                for _ in range(a, b)
            ]
            for row in map(self._units, on_host(replies).tolist())
        ]
        owner = padded(owners, torch.device("cpu"), spare)
        gains, counted = torch.zeros_like(units, dtype=torch.float), owner != spare
        if not len(rows := counted.any(1).nonzero()[:, 0]):  # the others would be left empty
            return gains
        whole, words = histories.select(rows.tolist()), on_host(replies)[:, : owner.shape[1]]
        masked = whole.map(
            lambda turn: [unit for _, _, unit in self._units(turn) if unit not in self.bank]
        )
        parts = (words[rows], counted[rows], owner[rows], rows)
        replies, counted, owner, rows = (sent(part, gains.device) for part in parts)
        gain = pmi(*(guide.unaided(context, replies, counted) for context in (whole, masked)))
        gains[rows] = F.pad(gains[rows], (0, 1)).scatter_add(1, owner, gain.float())[:, :-1]
        return chance(gains)

    def force(
        self, encoded: TurnEncoding, replies: Tensor, only: Tensor | None = None
    ) -> TokenScores:
        layout, previous = TimeMajor(replies), previous_words(replies)
        spelled, rows = self.spelled[encoded.offered], layout.index[0]
        steps = [torch.zeros_like(spelled[..., 0])]
        for words in previous.unbind(1):
            steps.append(_advanced(steps[-1], spelled, words))
        offered, progress = encoded.offered[rows], torch.stack(steps[1:], 1)[layout.index]
        conditions = self._reminded(taken(encoded.conditions, rows), offered, progress)
        embedded = self.embed_reply(layout.pack(previous))
        features = self.response_decoder(embedded, conditions, encoded.start, layout)
        kept = slice(None) if only is None else layout.where(only)
        features, targets = self.dropout(features[kept]), layout.pack(replies)[kept]
        scores = self.head(features, self._offers(features, offered[kept], progress[kept]), targets)
        places = tuple(index[kept] for index in layout.index)
        return TokenScores(*(s.new_zeros(replies.shape).index_put(places, s) for s in scores))

    def step(self, words: Tensor, encoded: TurnEncoding, state: State | None) -> Step:
        decoder, offered = self.response_decoder, encoded.offered
        spelled = self.spelled[offered]
        hidden, progress = state or (encoded.start, torch.zeros_like(spelled[..., 0]))
        progress = _advanced(progress, spelled, words)
        conditions = self._reminded(encoded.conditions, offered, progress)
        stepper = encoded.stepper or decoder.stepper()
        features, hidden = decoder.step(stepper, self.embed_reply(words), conditions, hidden)
        sources = self._offers(features, offered, progress)
        probs, *notes = self.head.distribution(features, sources, self.width)
        return Step(probs, Notes(*notes), State(hidden, progress))

    def _said(self, offered: Tensor, progress: Tensor) -> Tensor:
        """True where some spelling is finished. [rows, concepts]"""
        return ((_next(self.spelled[offered], progress) == NULL) & (progress > 0)).any(2)

    def _reminded(self, conditions: Tensor, offered: Tensor, progress: Tensor) -> Tensor:
        return self.remind(conditions, offered, self._said(offered, progress))

    def _offers(self, features: Tensor, offered: Tensor, progress: Tensor) -> list[Candidates]:
        """A candidate for each spelling of each concept. [rows, concepts * spellings]"""
        said = self._said(offered, progress)
        (whole,) = self.candidates(features, offered, said)
        words, begun = self._next_words(offered, progress, said)
        scores = whole.scores[:, :, None] + begun * self.finishing_bias
        return [Candidates(scores.masked_fill(words < 0, MASKED).flatten(1), words.flatten(1))]

    def _next_words(self, offered: Tensor, progress: Tensor, said: Tensor) -> tuple[Tensor, Tensor]:
        """What each spelling offers, or -1, and whether it is under way."""
        progress = progress.masked_fill(said[:, :, None], 0)
        words, begun = _next(self.spelled[offered], progress), progress > 0
        # A concept that is under way does not begin again, and offers each word only once.
        words = words.masked_fill((words == NULL) | (begun.any(2, keepdim=True) & ~begun), -1)
        repeated = (words[..., None] == words[..., None, :]).tril(-1).any(3)
        return words.masked_fill(repeated, -1), begun

    def _writable(self, offered: Tensor, words: Tensor) -> Tensor:
        """What can be copied depends on the words before it."""
        spelled, written = self.spelled[offered], []
        progress = torch.zeros_like(spelled[..., 0])
        for column in words.split(1, 1):
            offers, _ = self._next_words(offered, progress, self._said(offered, progress))
            written.append(super()._writable(offers.flatten(1), column))
            progress = _advanced(progress, spelled, written[-1][:, 0])
        return torch.cat(written, 1)

    def copy_column(self, place: int, concept: int, word: int) -> int:
        begins = self.spelled[concept, :, 0] == word
        return place * len(begins) + int(begins.long().argmax())


def _next(spelled: Tensor, progress: Tensor) -> Tensor:
    """The word that each spelling needs, or NULL at its end. [rows, concepts, spellings]"""
    return spelled.gather(3, progress[..., None])[..., 0]


def _advanced(progress: Tensor, spelled: Tensor, words: Tensor) -> Tensor:
    """The progress after the next `words` [rows]. A finished spelling stays finished."""
    words, needed = words[:, None, None], _next(spelled, progress)
    moved = torch.where(words == needed, progress + 1, (words == spelled[..., 0]).long())
    return torch.where(needed == NULL, progress, moved)
