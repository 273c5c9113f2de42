"""The method: retrieve the replies to similar contexts, then rerank by consensus and concepts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...support.slots import SLOT
from .archive import Archive, Numbers
from .bridge import Bridge
from .index import Index, blended

_BY_MEANING, _BY_WORDS = 60, 40
_FREE_LAG = 0.2
_SAME_MEANING, _SAME_WORDS = 0.8, 0.6  # from here on, two replies are not distinct


class Signals(NamedTuple):
    """Why a retrieved reply may be good. Each is [queries, replies], or a number to weigh it."""

    meaning: Any  # the cosine of its context and the query
    lag: Any  # how far that is behind the best. One case like this one beats a vague consensus.
    concepts: Any  # the cosine of their words, each weighed by how much it decides replies
    fit: Any  # of the reply itself to the query, across the bridge
    stray: Any  # its words that echo its own customer, and that this one has not used
    gaps: Any  # its slots that stay empty
    same_words: Any = 0.0  # the consensus: how much it shares with the others, by their votes
    same_meaning: Any = 0.0


VOTE = Signals(meaning=5.0, lag=0.0, concepts=1.0, fit=3.0, stray=0.0, gaps=0.0)
RANK = Signals(
    meaning=0.05, lag=-5.0, concepts=0.03, fit=0.04, stray=-0.008, gaps=-0.015,
    same_words=1.0, same_meaning=0.15,
)  # fmt: skip


def weighed(signals: Sequence[Any], weights: Sequence[float]) -> Tensor:
    total: Any = sum(weight * signal for signal, weight in zip(signals, weights, strict=True))
    return torch.as_tensor(total)


class Queries(NamedTuple):
    """One context. Any further rows are the same with a word masked."""

    last: Tensor  # [queries, dim]
    earlier: Tensor  # [queries, dim]
    bags: Any  # [queries, words], of the last turn
    heard: Any  # [1, words], of all turns that are read
    filled: frozenset[str] = frozenset()  # the slots that it has a value for


class Pool(NamedTuple):
    """The retrieved replies."""

    turns: Numbers
    texts: list[str]
    vectors: Tensor
    same_words: Tensor  # [replies, replies]
    same_meaning: Tensor


def cosines(some: Any, others: Any, weights: Numbers) -> Tensor:
    """Between the rows of two sparse bags, with a weight for each word."""
    some, others = (
        sparse.csr_matrix((weights[bags.indices], bags.indices, bags.indptr), bags.shape)
        for bags in (some, others)
    )
    lengths = [np.sqrt(np.asarray(bags.power(2).sum(1))) + 1e-6 for bags in (some, others)]
    return torch.from_numpy((some @ others.T).toarray() / (lengths[0] * lengths[1].T)).float()


def shared_words(bags: Any, counted: Numbers) -> Tensor:
    """Dice's coefficient of each two bags, in the words that are `counted`."""
    own = sparse.csr_matrix((counted[bags.indices], bags.indices, bags.indptr), bags.shape)
    shared = torch.from_numpy((own @ own.T).toarray())
    sizes = shared.diagonal()
    return 2 * shared / (sizes + sizes[:, None]).clamp(min=1)


class Ranker:
    def __init__(self, archive: Archive, bridge: Bridge) -> None:
        self.archive, self.bridge, self.index = archive, bridge, Index(archive)
        self._concepts = bridge.concepts.numpy()
        self._no_slot = np.array([not SLOT.fullmatch(w) for w in archive.columns], np.float32)

    def retrieve(self, queries: Queries, without: int = -1) -> Pool:
        """:param without: a conversation to pass over, since it is the query's own."""
        archive, index = self.archive, self.index
        turns = np.union1d(
            index.by_meaning(blended(queries.last[0], queries.earlier[0]), _BY_MEANING),
            index.by_words(queries.bags[0].indices, _BY_WORDS),
        )
        turns = turns[archive.owners[turns] != without]
        texts, vectors = [archive.turns[turn] for turn in turns], archive.vectors_of(turns)
        same_words = shared_words(archive.bags[turns], self._no_slot)
        return Pool(turns, texts, vectors, same_words, vectors @ vectors.T)

    def fit(self, queries: Queries, vectors: Tensor, bags: Any) -> Tensor:
        """[queries, replies], for any replies."""
        contexts = self.bridge.context(torch.cat([queries.last, queries.earlier], 1), queries.bags)
        return contexts @ self.bridge.reply(vectors, bags).T

    def signals(self, queries: Queries, pool: Pool) -> Signals:
        archive = self.archive
        asked, answered = archive.bags[pool.turns - 1], archive.bags[pool.turns]
        unheard = self.index.rarity.copy()
        unheard[queries.heard.indices] = 0
        gaps = [
            sum(slot != "name" and slot not in queries.filled for slot in SLOT.findall(text))
            for text in pool.texts
        ]
        meaning = blended(*queries[:2]) @ blended(*archive.contexts(pool.turns)).T
        own = Signals(
            meaning=meaning,
            lag=(meaning.amax(1, keepdim=True) - meaning - _FREE_LAG).relu(),
            concepts=cosines(queries.bags, asked, self._concepts),
            fit=self.fit(queries, pool.vectors, answered),
            stray=torch.from_numpy(asked.multiply(answered) @ (unheard - 2).clip(0)).float(),
            gaps=torch.tensor(gaps).float(),
        )
        votes = weighed(own, VOTE).softmax(1)
        # No reply votes for itself.
        others = 1 - torch.eye(len(pool.turns))
        total = (votes @ others).clamp(min=1e-6)
        return own._replace(
            same_words=votes @ (others * pool.same_words) / total,
            same_meaning=votes @ (others * pool.same_meaning) / total,
        )

    def evidence(self, queries: Queries, pool: Pool, vectors: Tensor, bags: Any) -> Tensor:
        """What speaks for candidates that need not be past replies: [candidates, 5]."""
        votes = weighed(self.signals(queries, pool), VOTE)[0].softmax(0)
        columns = (
            self.fit(queries, vectors, bags)[0],
            vectors @ queries.last[0],
            vectors @ queries.earlier[0],
            cosines(queries.heard, bags, self.index.rarity)[0],
            ((10 * (vectors @ pool.vectors.T - 1)).exp() @ votes).log() / 10,
        )
        return torch.stack(columns, 1)


def distinct(scores: Tensor, pool: Pool, count: int) -> list[int]:
    """The best replies of the pool, each unlike those before it. A score of -inf bars one."""
    alike = (pool.same_meaning > _SAME_MEANING) | (pool.same_words > _SAME_WORDS)
    chosen: list[int] = []
    for row in scores.argsort(descending=True, stable=True).tolist():
        if len(chosen) < count and scores[row].isfinite() and not alike[row, chosen].any():
            chosen.append(row)
    return chosen


def query_of(archive: Archive, reply: int) -> Queries:
    """The context of one of the archive's own replies."""
    first = max(archive.starts[archive.owners[reply]], reply - 3)
    heard = sparse.csr_matrix(archive.bags[first:reply].max(0))
    return Queries(*archive.contexts(np.array([reply])), archive.bags[reply - 1], heard)
