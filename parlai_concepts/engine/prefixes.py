"""The keys and values of recent prompts, so that one which begins alike is not read again."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_BLOCK = 8  # tokens
_MOST_BYTES = 1 << 29

Cache = NDArray[np.float32]  # [layers * 2, groups, tokens, head size]


class Prefixes:
    """A block goes by all tokens up to its end. What was used longest ago is forgotten first."""

    def __init__(self) -> None:
        self._blocks: OrderedDict[bytes, Cache] = OrderedDict()

    def recall(self, ids: Sequence[int], cache: Cache) -> int:
        """Fill the beginning of `cache`, and say with how many tokens."""
        known = 0
        for key in _keys(ids):
            if (block := self._blocks.get(key)) is None:
                break
            cache[:, :, known : known + _BLOCK] = block
            known += _BLOCK
        return known

    def keep(self, ids: Sequence[int], cache: Cache) -> None:
        # A block is of no use without those before it, so these count as the later used.
        for number, key in reversed(list(enumerate(_keys(ids)))):
            if key not in self._blocks:
                self._blocks[key] = cache[:, :, number * _BLOCK : (number + 1) * _BLOCK].copy()
            self._blocks.move_to_end(key)
            while len(self._blocks) * cache[:, :, :_BLOCK].nbytes > _MOST_BYTES:
                self._blocks.popitem(last=False)

    def clear(self) -> None:
        self._blocks.clear()


def _keys(ids: Sequence[int]) -> list[bytes]:
    whole = np.array(ids, np.int32)
    return [whole[:end].tobytes() for end in range(_BLOCK, len(ids) + 1, _BLOCK)]
