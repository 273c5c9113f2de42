"""`--selector-distilled`, which is not in the paper: the selector's ranking without its reply.

A two-hop concept's score is a sum of its own bias, a weight on the number of ways to it, and the
product of its key with the post's query. Keys and queries are linear in the selector's vectors of
concepts and words, and a post's query is pooled over its concepts.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from concept_io import progress
from kg import TARGET, Ids, Subgraph

from ...nn import GraphIndex, taken
from ...ops import MASKED

VERSION = 1

_RANK, _BATCH, _EPOCHS, _FEWEST_STEPS = 32, 64, 6, 30
_RATE, _RATE_OF_MAPS = 0.1, 0.04

Weights = Mapping[str, Any]


class Lesson(NamedTuple):
    """What the selector made of one post."""

    graph_index: GraphIndex
    subgraph: Subgraph
    attention: NDArray[np.float32]  # on each two-hop concept, summed over a reply


class DistilledCut:
    """Keeps the `kept` best two-hop concepts.

    :param saved: what `distil` gave for the `selector`'s weights.
    """

    def __init__(self, saved: Weights, selector: Weights, kept: int) -> None:
        concepts, words = _tables(selector)

        def by_row(name: str) -> tuple[Any, Any]:
            of_concepts, of_words = saved[name].float().split([concepts.shape[1], words.shape[1]])
            return (concepts @ of_concepts).numpy(), (words @ of_words).numpy()

        self._queries, self._keys = by_row("queries"), by_row("keys")
        self._keys[0][:, -1] += saved["biases"].numpy()  # a query ends in 1
        self._ways, self._kept = float(saved["ways"]), kept

    def scores(self, subgraph: Subgraph, index: GraphIndex) -> NDArray[np.float32]:
        def vectors(tables: tuple[Any, Any], concepts: Ids) -> Any:
            own = tables[0].take(index.concept_rows.take(concepts), 0)
            return np.add(own, tables[1].take(index.word_ids.take(concepts), 0), out=own)

        query = vectors(self._queries, subgraph.zero_hop).sum(0) / subgraph.num_zero_hop**0.5
        keys = vectors(self._keys, subgraph.two_hop)
        # A matrix product would round equal rows differently, by their places.
        fits: NDArray[np.float32] = np.einsum("ij,j->i", keys[:, :-1], query) + keys[:, -1]
        return fits + self._ways * _log_ways(subgraph)

    def __call__(self, subgraph: Subgraph, index: GraphIndex) -> Subgraph:
        if len(subgraph.two_hop) <= self._kept:
            return subgraph
        order = np.argsort(-self.scores(subgraph, index), kind="stable")
        return subgraph.keep_two_hop(order[: self._kept])


def distil(lessons: Iterable[Lesson], selector: Weights) -> dict[str, Any]:
    """Fit the softmax of the scores to the selector's attention.

    Without lessons all scores are 0, which leaves the concepts in their order of frequency.
    """
    concepts, words = _tables(selector)
    width, draws = concepts.shape[1] + words.shape[1], torch.Generator().manual_seed(0)
    queries, keys = 0.3 * torch.randn(width, _RANK, generator=draws), torch.zeros(width, _RANK + 1)
    biases, ways = torch.zeros(len(concepts)), torch.zeros(())
    saved = {"queries": queries, "keys": keys, "biases": biases, "ways": ways}

    def vectors(rows: Tensor, word_ids: Tensor) -> Tensor:
        return torch.cat([concepts[rows], words[word_ids]], 1)

    def named(index: GraphIndex, ids: Ids) -> tuple[Tensor, Tensor]:
        return torch.tensor(index.concept_rows[ids]).long(), torch.tensor(index.word_ids[ids])

    posts, offers = [], []
    for index, subgraph, attention in lessons:
        posts.append(vectors(*named(index, subgraph.zero_hop)).sum(0) / subgraph.num_zero_hop**0.5)
        rows, word_ids = named(index, subgraph.two_hop)
        names = rows * len(words) + word_ids % len(words)
        shares = torch.tensor(attention / attention.sum())
        offers.append((names, torch.tensor(_log_ways(subgraph)), shares, names >= 0))
    if posts:
        names, log_ways, shares, real = map(_padded, zip(*offers, strict=True))
        names, places = names.unique(return_inverse=True)
        rows, heard = names // len(words), torch.stack(posts)
        offered = vectors(rows, names % len(words))
        groups: Any = [{"params": [biases, ways]}, {"params": [queries, keys], "lr": _RATE_OF_MAPS}]
        steps = max(_FEWEST_STEPS, _EPOCHS * len(posts) // _BATCH)
        optimiser = torch.optim.Adam(groups, _RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        for weights in saved.values():
            weights.requires_grad_()
        for _ in progress(range(steps), "Distilling the selector", "steps"):
            some = torch.randint(len(posts), (_BATCH,), generator=draws)
            fits = F.pad(heard[some] @ queries, (0, 1), value=1) @ (offered @ keys).T
            scores = (fits + taken(biases, rows)).gather(1, places[some])
            scores = (scores + ways * log_ways[some]).masked_fill(~real[some], MASKED)
            optimiser.zero_grad()
            F.cross_entropy(scores, shares[some]).backward()
            optimiser.step()
            schedule.step()
    return {"version": VERSION, **{name: weights.detach() for name, weights in saved.items()}}


def _padded(rows: Sequence[Tensor]) -> Tensor:
    return pad_sequence(list(rows), batch_first=True)


def _tables(selector: Weights) -> tuple[Tensor, Tensor]:
    """Unit vectors. The words end in a row of zeros, which serves the id -1."""
    concepts, words = (F.normalize(selector[f"{n}.weight"].float()) for n in ("concepts", "words"))
    return concepts, F.pad(words, (0, 0, 0, 1))


def _log_ways(subgraph: Subgraph) -> NDArray[np.float32]:
    counts = np.bincount(subgraph.outer_edges[:, TARGET], minlength=len(subgraph.concepts))
    logs: NDArray[np.float32] = np.log(counts[subgraph.num_central :].clip(1), dtype=np.float32)
    return logs
