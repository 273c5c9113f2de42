"""Matrix products, each by the fastest way that its device and its shape allow."""

import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..engine import rounded_rows
from ..ops import dense
from ..ops.calls import entry
from .precision import has_fast_bf16, lowered

_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
_TYPICAL_ROWS = 16
# oneDNN takes about 0.1 ms a call, and 1 ms for each new shape, which a small weight never repays.
_FEWEST_PACKED = 1 << 19
# Our kernel copies the right factor, which only so many rows and multiplications repay.
_FEWEST_ROWS, _LEAST_WORK = 12, 1 << 21
_ALIGNMENT = 8  # a GPU's fastest narrow products need widths that are multiples of this


def _has_own_kernel(factor: Tensor) -> bool:
    return factor.is_cpu and factor.dtype is torch.float32 and dense.has_products()


def _repays_own_kernel(left: Tensor, width: int) -> bool:
    large = left.shape[0] >= _FEWEST_ROWS and left.numel() * width >= _LEAST_WORK
    return large and _has_own_kernel(left) and not torch.is_autocast_enabled("cpu")


def _is_ragged(weight: Tensor) -> bool:
    narrow = not weight.is_cpu and weight.itemsize == 2
    return narrow and any(size % _ALIGNMENT for size in weight.shape)


def _aligned(tensor: Tensor, dims: int = 1) -> Tensor:
    """With zeros added along its last `dims`."""
    spare = [n for size in tensor.shape[: -dims - 1 : -1] for n in (0, -size % _ALIGNMENT)]
    return F.pad(tensor, spare) if any(spare) else tensor


def _aligned_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    width, weight, bias = len(weight), _aligned(weight, 2), None if bias is None else _aligned(bias)
    return lambda inputs: F.linear(_aligned(inputs), weight, bias)[:, :width]


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right + bias` for matrices, where no gradient is needed. It is contiguous."""
    if _repays_own_kernel(left, right.shape[1]):
        return dense.multiply(left, right, bias)
    return left @ right if bias is None else torch.addmm(bias, left, right)


def weight_gradient(grads: Tensor, inputs: Tensor) -> Tensor:
    """Of a linear map. [rows, out], [rows, in] -> [out, in]"""
    if grads.is_cpu or grads.itemsize > 2:
        return product(grads.T, inputs)
    return (_aligned(grads).T @ _aligned(inputs))[: grads.shape[1], : inputs.shape[1]]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return dense.multiply(inputs, weight.T, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        multiply = torch.mm if torch.is_grad_enabled() else product  # for a second derivative
        return (
            multiply(grad, weight) if wanted[0] else None,
            multiply(grad.T, inputs) if wanted[1] else None,
            grad.sum(0) if wanted[2] else None,
        )


_linear: Callable[..., Tensor] = entry(_Linear)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same as torch's."""
    if inputs.dim() == 2:
        if _repays_own_kernel(inputs, weight.shape[0]):
            return _linear(inputs, weight, bias)
        if not inputs.is_cpu and _is_ragged(weight := lowered(weight)):
            return _aligned_linear(weight, bias)(inputs)
    return F.linear(inputs, weight, bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class PackedWeight:
    """`inputs @ weight.T + bias` for a few rows at a time, without gradients.

    A CPU rearranges the weight in every product, which for a few rows costs as much as the
    arithmetic. This does it once, when a product first has `min_rows`.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None, min_rows: int = 3) -> None:
        self.weight, self.bias = weight.detach(), None if bias is None else bias.detach()
        self._dtype = weight.dtype
        self._small = weight.dtype == torch.float32 and weight.numel() < _FEWEST_PACKED
        self._min_rows = 0 if self._small or not weight.is_cpu else min_rows
        self._packed: Callable[[Tensor], Tensor] | None = None

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._packed is None:
            if inputs.shape[0] < self._min_rows:
                return F.linear(inputs, self.weight, self.bias)
            self._packed = self._pack()
        return self._packed(inputs if inputs.dtype is self._dtype else inputs.to(self._dtype))

    def _pack(self) -> Callable[[Tensor], Tensor]:
        weight, bias = self.weight, self.bias
        if _has_own_kernel(weight):
            return dense.Panels(weight.T, bias)
        if _is_ragged(weight):
            return _aligned_linear(weight, bias)
        if weight.is_cpu and self._small:
            return partial(product, right=weight.T.contiguous(), bias=bias)
        fast = weight.dtype == torch.float32 or has_fast_bf16(torch.device("cpu"))
        if _ONEDNN and weight.is_cpu and weight.itemsize <= 4 and fast:
            packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
            multiply = torch.ops.mkldnn._linear_pointwise.default
            return lambda inputs: multiply(inputs, packed, bias, "none", [], "")
        return partial(F.linear, weight=weight, bias=bias)


class Int8Linear:
    """A snapshot of a linear layer, for inference on a CPU.

    Each row of the input has its own scale, so a result does not depend on the other rows.
    """

    def __init__(self, linear: nn.Linear) -> None:
        rounded, scales = rounded_rows(linear.weight.detach())
        self.weight = rounded.to(torch.int8)
        self.scales, self.bias = scales[:, 0], linear.bias.detach()

    def __call__(self, inputs: Tensor) -> Tensor:
        rounded, scales = rounded_rows(inputs)
        products = torch._int_mm(rounded.to(torch.int8), self.weight.T).float().mul_(scales)
        return torch.addcmul(self.bias, products, self.scales, out=products)
