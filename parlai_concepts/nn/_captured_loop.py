"""The decoder's training loop as CUDA graphs, so that no step of it is launched from Python.

A captured graph has fixed shapes. So every size of a batch is padded to a capacity, and the loop
is captured anew when a batch outgrows one. All capacities then get room, so that this is rare.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..ops import GraphOps, Segments
from ..ops.transfers import sent
from ._captured import Captured
from .attention import DecoderRun, DecoderState
from .recurrent import TimeMajor

_MULTIPLE = 8  # of rows, for the fastest products


class _Sizes(NamedTuple):
    examples: Sequence[int] = ()  # one number
    steps: Sequence[int] = ()  # the rows of each
    items: Sequence[int] = ()  # of each memory
    longest: Sequence[int] = ()  # likewise

    def joined(self, other: "_Sizes") -> "_Sizes":
        pairs = (zip_longest(*both, fillvalue=0) for both in zip(self, other, strict=True))
        return _Sizes(*([max(pair) for pair in own] for own in pairs))

    def with_room(self) -> "_Sizes":
        """How many rows reach a step varies between batches by about the root of that number."""
        rows, steps = _rounded(self.steps[0]), [*self.steps, *[1] * (len(self.steps) // 8)]
        return _Sizes(
            [_rounded(*self.examples)],
            [min(rows, _rounded(size + 5 * math.sqrt(size))) for size in steps],
            [_rounded(1.25 * size + 1) for size in self.items],
            [_rounded(1.5 * size + 1) for size in self.longest],
        )


def _rounded(size: float) -> int:
    return _MULTIPLE * math.ceil(size / _MULTIPLE)


class CapturedLoop:
    def __init__(self, ops: GraphOps) -> None:
        self.ops = ops
        self.capacity = _Sizes()
        self.captured: Captured | None = None

    def unroll(
        self,
        run: DecoderRun,
        projected: Tensor,
        layout: TimeMajor,
        state: DecoderState,
        rows: Segments,
    ) -> tuple[Tensor, ...]:
        """The same as `run.unroll`."""
        if self.captured and self.captured.failed:
            return run.unroll(projected, layout.step_sizes, state, rows)
        groups = [memory.segments for memory in run.memories]
        needed = _Sizes(
            [rows.count], layout.step_sizes, [*map(len, groups)], [s.longest for s in groups]
        )
        if not self.captured or self.capacity.joined(needed) != self.capacity:
            self.capacity = self.capacity.joined(needed.with_room())
            shape = type(run), self.ops, self.capacity, len(state.layers)
            self.captured = Captured(partial(_unroll, *shape))  # which lets go of the old graphs

        (examples,), steps, items, _ = self.capacity
        starts = np.cumsum([0, *steps])
        places = sent(torch.from_numpy(starts[layout.steps] + layout.places), projected.device)
        words = projected.new_zeros(int(starts[-1]), projected.shape[1])
        # Spare rows read one more segment, which is empty, so they add to no item's gradient.
        index = F.pad(rows.index, (0, steps[0] - len(rows)), value=examples)
        inputs = [words.index_copy_(0, places, projected), index]
        for memory, segments, size in zip(run.memories, groups, items, strict=True):
            spare = examples + 1 - segments.count
            parts = (memory.values, segments.index, segments.order)
            inputs += (_grown(part, size) for part in parts)
            inputs.append(F.pad(segments.offsets, (0, spare), value=len(segments)))
        inputs += [_grown(part, steps[0]) for part in (*state.layers, state.context)]
        outputs = self.captured(*inputs, *run.weights)
        return tuple(output.index_select(0, places) for output in outputs)


def _grown(tensor: Tensor, length: int) -> Tensor:
    return torch.cat([tensor, tensor.new_zeros(length - len(tensor), *tensor.shape[1:])])


def _unroll(
    kind: type[DecoderRun],
    ops: GraphOps,
    capacity: _Sizes,
    layers: int,
    words: Tensor,
    index: Tensor,
    *packed: Tensor,
) -> tuple[Tensor, ...]:
    rest: Sequence[Tensor] = packed
    memories = []
    for longest in capacity.longest:
        values, owners, order, offsets, *rest = rest
        # The kernels write no gradient for spare items, and `Captured` compares them all.
        real = torch.arange(len(values), device=values.device) < offsets[-1]
        segments = Segments._unchecked(owners, offsets, order, longest)
        memories.append(ops.memory(values.where(real[:, None], 0), segments))
    run = kind(ops, rest[layers + 1 :], memories)
    state = DecoderState(rest[:layers], rest[layers])
    rows = Segments._regrouped(index, capacity.examples[0] + 1)
    return run.unroll(words, list(capacity.steps), state, rows)
