"""Packed graphs. They are validated once, here on the host, so that kernels need no checks."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .transfers import sent_together

MASKED = -1e20  # the score of nothing; finite, so that it never makes a NaN


class Segments:
    """An assignment of items to segments, which can be walked in both directions.

    :param index: the segment of each item, in any order. [items]
    :param count: the number of segments. Some may be empty.
    """

    def __init__(self, index: ArrayLike, count: int) -> None:
        array = _integers(index, "indices")
        if count < 0:
            raise ValueError(f"the number of segments is negative: {count}")
        if array.size and not 0 <= array.min() <= array.max() < count:
            wrong = array[(array < 0) | (array >= count)][0]
            raise ValueError(f"index {wrong} is out of range for {count} segments")
        sizes = np.bincount(array, minlength=count)
        sortable = array.astype(np.uint16) if count <= 1 << 16 else array  # gets a radix sort
        self.count = count
        self.longest = int(sizes.max(initial=0))
        self.index = torch.from_numpy(array)
        # Segment s holds the items order[offsets[s] : offsets[s + 1]].
        self.offsets = torch.from_numpy(np.append(0, sizes.cumsum()))
        self._consecutive = bool((array[1:] >= array[:-1]).all())
        order = np.arange(len(array)) if self._consecutive else sortable.argsort(kind="stable")
        self.order = torch.from_numpy(order)

    @classmethod
    def _unchecked(cls, index: Tensor, offsets: Tensor, order: Tensor, longest: int) -> "Segments":
        """From the parts of validated segments, without a visit to the host.

        :param longest: any upper bound.
        """
        made = cls.__new__(cls)
        made.index, made.offsets, made.order = index, offsets, order
        made.count, made.longest, made._consecutive = len(offsets) - 1, longest, False
        return made

    @classmethod
    def _regrouped(cls, index: Tensor, count: int) -> "Segments":
        """Likewise, from indices that are known to be in range."""
        ranked, order = index.sort(stable=True)
        offsets = torch.searchsorted(ranked, torch.arange(count + 1, device=index.device))
        return cls._unchecked(index, offsets, order, len(index))

    @classmethod
    def from_sizes(cls, sizes: Sequence[int] | ArrayLike) -> "Segments":
        """Consecutive segments of the given sizes."""
        array = _integers(sizes, "sizes")
        if (array < 0).any():
            raise ValueError(f"a segment cannot have {array.min()} items")
        return cls(np.arange(len(array)).repeat(array), len(array))

    @classmethod
    def from_offsets(cls, offsets: ArrayLike) -> "Segments":
        """Consecutive segments: segment s holds the items from offsets[s] to offsets[s + 1]."""
        array = _integers(offsets, "offsets")
        if not array.size or array[0] != 0 or (np.diff(array) < 0).any():
            raise ValueError(f"offsets must start at 0 and never fall: {array}")
        return cls.from_sizes(np.diff(array))

    def __len__(self) -> int:
        return self.index.shape[0]

    @property
    def device(self) -> torch.device:
        return self.index.device

    def to(self, device: torch.device | str) -> "Segments":
        return _moved(self, device)

    def _map(self, move: Callable[[Tensor], Tensor]) -> "Segments":
        moved = copy.copy(self)
        vars(moved).pop("_slots", None)
        moved.index, moved.offsets, moved.order = map(move, (self.index, self.offsets, self.order))
        return moved

    @cached_property
    def _slots(self) -> Tensor:
        """The place of each item in the flattened layout of `pad`."""
        places = torch.arange(len(self), device=self.device)
        ranks = torch.empty_like(places).index_copy_(0, self.order, places)
        return self.index * self.longest + ranks - self.offsets[self.index]

    def pad(self, values: Tensor, fill: float) -> Tensor:
        """Lay `values` [items, ...] out as [segments, longest, ...]."""
        flat = values.new_full((self.count * self.longest, *values.shape[1:]), fill)
        flat.index_copy_(0, self._slots, values)
        return flat.view(self.count, self.longest, *values.shape[1:])

    def _unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._slots)


@dataclass(frozen=True)
class PackedEdges:
    """The edges of a batch of graphs, grouped three ways so that no pass needs atomics."""

    sources: Segments
    targets: Segments
    relations: Segments

    def __post_init__(self) -> None:
        parts = (self.sources, self.targets, self.relations)
        if len({(len(part), part.device) for part in parts}) > 1:
            found = ", ".join(f"{len(part)} on {part.device}" for part in parts)
            raise ValueError(f"sources, targets and relations must match, not {found}")

    def __len__(self) -> int:
        return len(self.sources)

    def to(self, device: torch.device | str) -> "PackedEdges":
        return _moved(self, device)

    def _map(self, move: Callable[[Tensor], Tensor]) -> "PackedEdges":
        return PackedEdges(*(part._map(move) for part in vars(self).values()))


_Packed = TypeVar("_Packed", Segments, PackedEdges)


def _moved(packed: _Packed, device: torch.device | str) -> _Packed:
    groups = [packed] if isinstance(packed, Segments) else list(vars(packed).values())
    if groups[0].device == torch.device(device):
        return packed
    parts = [part for group in groups for part in (group.index, group.offsets, group.order)]
    moved = iter(sent_together(parts, device))
    return packed._map(lambda _: next(moved))


def _integers(values: ArrayLike, name: str) -> "np.typing.NDArray[np.int64]":
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{name} must be a list of integers, not {array.dtype} {array.shape}")
    return array.astype(np.int64)  # a copy, which the caller cannot change afterwards
