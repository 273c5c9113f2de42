"""Snapshots of trained layers for writing replies on a CPU, with their weights laid out once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..decoding import leading
from ..engine import rounded_rows
from ..ops import MASKED, GraphOps, Memory, dense
from ..vocabulary import UNKNOWN
from ._products import PackedWeight
from .copy_head import Candidates, CopyHead
from .precision import has_fast_int8
from .recurrent import TimeMajor

_FEWEST_SCREENED = 1 << 22  # weights. A smaller output layer is no large part of a step.
_RESCORED = 16  # words of each row
_SPARE = 256  # columns after the words, where the names to copy usually find room


def frozen_linear(weight: Tensor, bias: Tensor | None = None) -> PackedWeight:
    return PackedWeight(weight, bias, min_rows=1)


class FrozenGRU:
    """It steps as `SteppedGRU` does.

    :param fed_back: how many of the input's last columns are known only step by step.
    """

    def __init__(self, ops: GraphOps, gru: nn.GRU, fed_back: int = 0) -> None:
        layers: Any = gru.all_weights
        (first, _, bias, _), known = layers[0], gru.input_size - fed_back
        self._ops, self._size = ops, gru.hidden_size
        self._gates = dense.gru_step if ops.is_native("cpu") else ops.gru_gates
        self._feedback = frozen_linear(first[:, known:])
        self._from_input = [frozen_linear(first[:, :known], bias)]
        self._from_input += (frozen_linear(*layer[0::2]) for layer in layers[1:])
        self._from_state = [frozen_linear(*layer[1::2]) for layer in layers]

    def project(self, inputs: Tensor) -> Tensor:
        return self._from_input[0](inputs)

    def step(self, projected: Tensor, states: Sequence[Tensor], feedback: Tensor) -> list[Tensor]:
        updated = [self._next(0, projected + self._feedback(feedback[: len(projected)]), states[0])]
        for layer in range(1, len(states)):
            updated.append(self._next(layer, self._from_input[layer](updated[-1]), states[layer]))
        return updated

    def read(self, inputs: Tensor, layout: TimeMajor) -> tuple[Memory, list[Tensor]]:
        """The top states, and each layer's last one. A layer's inputs take a single product."""
        rows, lasts = layout.rows, []
        ends = rows.order[rows.offsets[1:] - 1]
        for layer, from_input in enumerate(self._from_input):
            states = [inputs.new_zeros(rows.count, self._size)]
            for projected in from_input(inputs).split(layout.step_sizes):
                states.append(self._next(layer, projected, states[-1]))
            lasts.append((inputs := torch.cat(states[1:])).index_select(0, ends))
        return self._ops.memory(inputs, rows), lasts

    def _next(self, layer: int, projected: Tensor, state: Tensor) -> Tensor:
        if state.shape[0] != (live := projected.shape[0]):
            state = state.narrow(0, 0, live)  # which refuses too few rows, as the kernel cannot
        return self._gates(projected, self._from_state[layer](state), state.contiguous())


class ScreenedHead:
    """A `CopyHead` that scores all words in 8 bits, and then those that matter in float32.

    The others count only through their sum, in which their errors mostly cancel. Each row has its
    own scale, so it does not depend on the other rows.
    """

    def __init__(self, head: CopyHead) -> None:
        self._head, self._weight = head, head.words.weight.data
        self._bias = F.pad(head.words.bias.data, (0, _SPARE), value=MASKED)
        rounded, scales = rounded_rows(F.pad(self._weight, (0, 0, 0, _SPARE)))
        self._packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        self._scales, self._zeros = scales[:, 0], torch.zeros(len(scales), dtype=torch.long)

    @staticmethod
    def suits(head: CopyHead) -> bool:
        weight = head.words.weight
        return weight.numel() >= _FEWEST_SCREENED and has_fast_int8(weight.device)

    def distribution(
        self,
        features: Tensor,
        sources: Sequence[Candidates],
        width: int,
        wanted: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As the head's own, but perhaps wider. The ids in `wanted` [rows, 1] also matter."""
        head, ids = self._head, torch.cat([source.ids for source in sources], 1)
        inputs, words = head.projection(features), self._as_words(ids)
        logits = self._rough(inputs)
        matter = [torch.from_numpy(leading(logits, _RESCORED)[1])]
        matter += [words] * (head.rare_offset is not None)  # they are part of the scores to copy
        matter += [] if wanted is None else [self._as_words(wanted)]
        rescored = torch.cat(matter, 1)
        vectors = F.embedding(rescored, self._weight)
        exact = self._bias.take(rescored) + vectors.mul_(inputs[:, None]).sum(2)
        picked = logits.scatter_(1, rescored, exact).gather(1, words)
        probs = torch.softmax(logits, 1, out=logits)
        partition = exact[:, :1] - probs.gather(1, rescored[:, :1]).log()
        word_shift, copies = head._mix(features, sources, partition, picked)
        probs *= (partition + word_shift).exp()
        copied = torch.from_numpy(np.exp(copies.numpy()))  # torch's is slow on masked scores
        if width <= probs.shape[1]:  # padding has no probability to add
            probs.scatter_add_(1, ids.clamp_min(0), copied)
        else:
            probs = head.ops.scatter_copy(probs, copied, ids, width)
        return probs, copies, picked + word_shift

    def _as_words(self, ids: Tensor) -> Tensor:
        held = ids.numpy()
        return torch.from_numpy(np.where((held < 0) | (held >= len(self._weight)), UNKNOWN, held))

    def _rough(self, inputs: Tensor) -> Tensor:
        rounded, scales = rounded_rows(inputs)
        unsigned, weights = rounded.add_(128).byte(), (self._packed, self._scales, self._zeros)
        plain: Any = None, 1.0, 0, torch.float32, "none", [], ""
        products = torch.ops.onednn.qlinear_pointwise(unsigned, 1.0, 128, *weights, *plain)
        return torch.addcmul(self._bias, products, scales, out=products)
