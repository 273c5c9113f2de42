"""Narrow number types, and the hardware that makes them fast."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor
from torch.nn import functional as F

from ..engine import cpu_has

_narrowing = ContextVar("narrowing", default=False)
_ROW_STEP = 32


def has_fast_bf16(device: torch.device) -> bool:
    """Without instructions for it, bf16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return cpu_has("avx512_bf16", "amx_bf16")


def has_fast_int8(device: torch.device) -> bool:
    return device.type == "cpu" and cpu_has("avx512_vnni")


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """Run the matrix products of a forward pass, and of its backward pass, in bfloat16.

    A CPU generates and keeps code for each new shape of such a product. So there only the large
    ones are `narrowed`, with their rows rounded up, and not those whose size is the graph's.
    """
    token = _narrowing.set(device.type == "cpu")
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type != "cpu"):
            yield
    finally:
        _narrowing.reset(token)


def narrowed(weight: Tensor) -> Tensor:
    return weight.bfloat16() if _narrowing.get() else weight


def in_few_shapes(rows: Tensor) -> Tensor:
    """Narrow `rows` [rows, dim] on a CPU get rows of zeros added."""
    spare = -len(rows) % _ROW_STEP if rows.is_cpu and rows.itemsize < 4 else 0
    return F.pad(rows, (0, 0, 0, spare)) if spare else rows


def lowered(tensor: Tensor) -> Tensor:
    """`tensor` in autocast's type, where that is on. Our own backward passes need it done early."""
    kind = "cpu" if tensor.is_cpu else tensor.device.type  # the latter is slow
    return tensor.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else tensor


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.itemsize < 4 else tensor
