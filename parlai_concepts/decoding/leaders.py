"""The likeliest few of each row's tokens, found on the device that holds the probabilities."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..ops import MASKED

Leading = tuple[NDArray[Any], NDArray[np.intp]]  # values and their ids, each [rows, count]

GROWTH = 8  # of the number of tokens that are fetched, when they prove too few
_BLOCK = 64


def leading(scores: Tensor, count: int) -> Leading:
    """The largest of each row, largest first, and equal ones by the lowest id.

    Concepts without a vector of their own can tie exactly. `topk` orders ties by the width of the
    scores, which depends on the other examples of the batch. It is also slow on a CPU.
    """
    (rows, width), find = scores.shape, _on_cpu if scores.is_cpu else _on_device
    if (scores.is_cpu and 1 in (rows, count)) or width <= 4 * _BLOCK * count:
        return find(scores, min(count, width))
    # The leaders lie in the blocks of ids whose own largest lead, or after the last whole block.
    blocks, rest = scores.unfold(1, _BLOCK, _BLOCK), scores[:, width - width % _BLOCK :]
    best, owners = np.sort(find(blocks.amax(2), count)[1]), np.arange(rows)[:, None]
    chosen = blocks[tuple(torch.from_numpy(part).to(scores.device) for part in (owners, best))]
    values, places = find(torch.cat([chosen.flatten(1), rest], 1), count)
    best = np.concatenate([best, np.full((rows, 1), width // _BLOCK)], 1)
    return values, best[owners, places // _BLOCK] * _BLOCK + places % _BLOCK


def _on_cpu(scores: Tensor, count: int) -> Leading:
    """NumPy's `argmax` and `partition` are vectorised, and torch's are not."""
    held = scores.numpy()
    if count == 1:
        ids = held.argmax(1)
        return held[np.arange(len(held)), ids][:, None], ids[:, None]
    below = held < np.partition(held, -count)[:, -count, None]
    owners, ids = np.divmod(np.flatnonzero(~below), held.shape[1])
    return _ordered(owners, ids, held[owners, ids], count)


def _on_device(scores: Tensor, count: int) -> Leading:
    owners, ids = places = (~(scores < scores.topk(count).values[:, -1:])).nonzero().T
    on_host = places.cpu().numpy()
    return _ordered(on_host[0], on_host[1], scores[owners, ids].cpu().numpy(), count)


def _ordered(
    owners: NDArray[np.intp], ids: NDArray[np.intp], values: NDArray[Any], count: int
) -> Leading:
    """From at least `count` values of each row, which come in the order of rows and ids."""
    firsts = owners.searchsorted(np.arange(owners[-1] + 1))[:, None]
    kept = np.lexsort((-values, owners))[firsts + np.arange(count)]
    return values[kept], ids[kept]


class Leaders:
    """One step's probabilities, which it overwrites. Only the few that are asked for leave them.

    :param count: how many tokens of each row will usually be asked for.
    """

    def __init__(self, probs: Tensor, temperature: float, count: int) -> None:
        self.count, self.width = count, probs.shape[1]
        # Probabilities rank as their logarithms do, so only a temperature needs them all.
        self._logged = temperature != 1
        self._scores = (_log(probs) / temperature).log_softmax(1) if self._logged else probs
        self._nothing = MASKED if self._logged else 0

    def bar(self, tokens: Sequence[Sequence[int]]) -> None:
        """Some tokens of each row. Their log-probability becomes `MASKED`."""
        rows = [row for row, own in enumerate(tokens) for _ in own]
        places = np.array([rows, [token for own in tokens for token in own]], np.intp)
        if self._scores.is_cpu:
            self._scores.numpy()[tuple(places)] = self._nothing
        else:
            self._scores[tuple(torch.from_numpy(places).to(self._scores.device))] = self._nothing

    def allow_only(self, rows: slice, token: int) -> None:
        self._scores[rows, :token] = self._scores[rows, token + 1 :] = self._nothing

    def top(self, rows: slice, count: int) -> Leading:
        """Log-probabilities and their tokens, best first."""
        if count > self.count:
            return self._leading(self._scores[rows], count)
        values, ids = self._usual
        return values[rows, :count], ids[rows, :count]

    def each(self, row: int) -> Iterator[tuple[float, int]]:
        """All of a row's log-probabilities and tokens, best first, fetched as they are needed."""
        given, count = 0, self.count
        while given < self.width:
            values, ids = self.top(slice(row, row + 1), count)
            yield from zip(values[0, given:].tolist(), ids[0, given:].tolist(), strict=True)
            given, count = count, count * GROWTH

    @cached_property
    def _usual(self) -> Leading:
        return self._leading(self._scores, self.count)

    def _leading(self, scores: Tensor, count: int) -> Leading:
        values, ids = leading(scores, count)
        if self._logged:
            return values, ids
        return np.log(values, out=np.full_like(values, MASKED), where=values != 0), ids

    @cached_property
    def log_totals(self) -> NDArray[Any]:
        """Of what is not barred in each row. [rows]"""
        totals = self._scores.logsumexp(1) if self._logged else _log(self._scores.sum(1))
        return totals.cpu().numpy()

    def details(self, rows: list[int], tokens: list[int]) -> list[dict[str, float]]:
        """Each token's log-probability among those that its row allows, and its rank."""
        scores = self._scores[rows]
        normal = (scores if self._logged else _log(scores)).log_softmax(1)
        own = normal[range(len(rows)), tokens]
        pairs = zip(own.tolist(), (normal > own[:, None]).sum(1).tolist(), strict=True)
        return [{"token_logprob": log_prob, "token_rank": rank} for log_prob, rank in pairs]


def _log(probs: Tensor) -> Tensor:
    return probs.log_().clamp_min_(MASKED)
