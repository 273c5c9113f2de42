"""The dense kernels that only a CPU has. Their callers in `nn` hold their twins.

None of them is seen by autograd. Matrices are float32 and contiguous, unless it says otherwise.
"""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from . import _cpu
from ._native import EXP_WORK

_PANEL = 64  # columns, as in `products.cpp`


@cache
def has_products() -> bool:
    """torch's BLAS leaves out AVX-512 on AMD's processors, which halves its speed on the newest."""
    try:
        library = _cpu.library()
    except OSError:
        return False
    return hasattr(library, "multiply") and bool(library.is_amd())


def multiply(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias`, for factors with any strides. Neither may be empty."""
    left, right = _with_unit_stride(left), _with_unit_stride(right)
    (rows, depth), width = left.shape, right.shape[1]
    _check(left, rows, depth)
    _check(right, depth, width)
    result, start = left.new_empty(rows, width), _start(bias, width)
    factors = (left.data_ptr(), *left.stride(), right.data_ptr(), *right.stride())
    _cpu.launch("multiply", rows, rows * depth * width, *factors, start, depth, width, result)
    return result


class Panels:
    """`left @ right + bias` for many small `left`, with `right` rearranged once."""

    def __init__(self, right: Tensor, bias: Tensor | None = None) -> None:
        right = _with_unit_stride(right)
        self.depth, self.width = right.shape
        _check(right, *right.shape)
        self.count, self.bias = -(-self.width // _PANEL), _start(bias, self.width)
        self.panels = right.new_empty(self.count, self.depth, _PANEL)
        layout = (right.data_ptr(), *right.stride(), self.depth, self.width)
        _cpu.launch("pack_panels", self.count, right.numel(), *layout, self.panels)

    def __call__(self, left: Tensor) -> Tensor:
        rows, depth, width = left.shape[0], self.depth, self.width
        _check(left, rows, depth)
        result = left.new_empty(rows, width)
        arguments = (left.contiguous(), self.panels, self.bias, rows, depth, width, result)
        _cpu.launch("multiply_panels", self.count, rows * depth * width, *arguments)
        return result


def _with_unit_stride(matrix: Tensor) -> Tensor:
    return matrix if 1 in matrix.stride() else matrix.clone(memory_format=torch.contiguous_format)


def _check(matrix: Tensor, *shape: int) -> None:
    if matrix.shape != shape or matrix.dtype is not torch.float32 or not matrix.is_cpu:
        found = f"{matrix.dtype} {list(matrix.shape)} on {matrix.device}"
        raise ValueError(f"need float32 {list(shape)} on a CPU, not {found}")


def _start(bias: Tensor | None, width: int) -> Tensor | int:
    if bias is None:
        return 0
    _check(bias, width)
    return bias.contiguous()


def gru_step(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """As `GraphOps.gru_gates`, unchecked."""
    (rows, size), updated = state.shape, torch.empty_like(state)
    arguments = (from_input, from_state, state, size, updated)
    _cpu.launch("gru_forward", rows, 3 * EXP_WORK * rows * size, *arguments)
    return updated


def gru_step_gradients(grad: Tensor, inputs: Sequence[Tensor], *grads: Tensor) -> None:
    """Writes into `grads` those of the three `inputs` of `gru_step`."""
    rows, size = grad.shape
    _cpu.launch("gru_backward", rows, 3 * EXP_WORK * rows * size, grad, *inputs, size, *grads)


def log_partitions(logits: Tensor) -> tuple[Tensor, Tensor]:
    """And the largest logits, both [rows, 1]. The logits may be bfloat16."""
    rows, words = logits.shape
    partitions, peaks = (logits.new_empty(rows, 1, dtype=torch.float32) for _ in range(2))
    arguments = (logits, int(logits.itemsize == 2), words, partitions, peaks)
    _cpu.launch("logits_forward", rows, EXP_WORK * rows * words, *arguments)
    return partitions, peaks


def logit_gradients(
    logits: Tensor, partitions: Tensor, grad_partitions: Tensor, picks: Tensor, grad_picks: Tensor
) -> Tensor:
    """Replaces the logits by their gradient, and returns its sum over the rows.

    :param picks: columns of the logits, which are known to be in range. [rows, picks]
    """
    (rows, words), parts = logits.shape, _cpu.MOST_PARTS
    sums = partitions.new_zeros(parts, 2, words)
    given = (partitions, *(part.contiguous() for part in (grad_partitions, picks, grad_picks)))
    sizes = (rows, words, picks.shape[1], -(-rows // parts))
    work, narrow = EXP_WORK * rows * words, int(logits.itemsize == 2)
    _cpu.launch("logits_backward", parts, work, logits, narrow, *given, *sizes, sums)
    return sums[:, 0].sum(0)
