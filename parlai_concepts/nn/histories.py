"""A batch's contexts, with each turn and each shared beginning held once."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..history import Context
from ..ops.transfers import sent
from ..vocabulary import NULL


@dataclass(frozen=True)
class Histories:
    turns: Sequence[Any]  # for a model, each is a sequence of word ids
    chains: Sequence[Sequence[int]]  # of turns; none is the beginning of another
    rows: Sequence[tuple[int, int]]  # each context, as a chain and a number of its first turns
    vectors: Tensor | None = None  # of `turns`, where they are already encoded

    @classmethod
    def of(cls, contexts: Sequence[Context]) -> "Histories":
        """No context may be empty."""
        longest: dict[tuple[int, int], Context] = {}
        for context in sorted(contexts, key=lambda context: context.end):
            longest[id(context.turns), context.start] = context
        numbers: dict[Hashable, int] = {}
        paths = {
            key: [numbers.setdefault(turn, len(numbers)) for turn in turns[start:end]]
            for key, (turns, start, end) in longest.items()
        }
        chains: list[list[int]] = []
        chain_of = {}
        for key, path in sorted(paths.items(), key=lambda item: item[1], reverse=True):
            if not chains or chains[-1][: len(path)] != path:
                chains.append(path)
            chain_of[key] = len(chains) - 1
        rows = [(chain_of[id(turns), start], end - start) for turns, start, end in contexts]
        return cls(list(numbers), chains, rows)

    def map(self, change: Callable[[Any], Any]) -> "Histories":
        """With `change` applied to every turn."""
        return replace(self, turns=list(map(change, self.turns)), vectors=None)

    def select(self, rows: Sequence[int]) -> "Histories":
        """These rows, without the turns that only others need."""
        picked = (self.rows[row] for row in rows)
        kept = Histories.of([Context(self.chains[chain], 0, length) for chain, length in picked])
        return kept.map(self.turns.__getitem__)

    def context(self, row: int) -> list[Any]:
        chain, length = self.rows[row]
        return [self.turns[turn] for turn in self.chains[chain][:length]]


def padded(rows: Sequence[Sequence[int]], device: torch.device, fill: int = NULL) -> Tensor:
    """[rows, longest], with at least one column"""
    array = np.full((len(rows), max([1, *map(len, rows)])), fill, np.int64)
    for target, row in zip(array, rows, strict=True):
        target[: len(row)] = row
    return sent(torch.from_numpy(array), device)
