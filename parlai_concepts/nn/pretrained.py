"""What our models on transformers share: its cache, and batches with little padding."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..vocabulary import UNKNOWN

SPECIAL = UNKNOWN + 1  # our ids are a tokeniser's plus this
_CALL = 100  # tokens that a CPU reads in the time that a call costs
_GROUP = 16  # rows


class KeyValues(NamedTuple):
    cache: Any  # in either form that transformers has had
    real: Tensor  # [rows, time], False for padding

    def select(self, rows: Tensor) -> "KeyValues":
        if isinstance(self.cache, tuple):
            return KeyValues(
                tuple(tuple(t[rows] for t in layer) for layer in self.cache), self.real[rows]
            )
        self.cache.reorder_cache(rows)
        return KeyValues(self.cache, self.real[rows])


def cache_name(model: nn.Module) -> str:
    """Of the argument, and of the output's field. It differs between releases."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def like_lengths(lengths: Sequence[int], device: torch.device) -> list[list[int]]:
    """Groups of rows to read at once. A CPU pays for all padding, and a GPU for each call."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    if device.type != "cpu":
        return [order]
    cheapest: list[tuple[int, list[list[int]]]] = [(0, [])]  # for the shortest so many rows
    for end, row in enumerate(order, 1):
        starts = range(max(0, end - _GROUP), end)
        cost, start = min((cheapest[s][0] + (end - s) * lengths[row] + _CALL, s) for s in starts)
        cheapest.append((cost, [*cheapest[start][1], order[start:end]]))
    return cheapest[-1][1]
