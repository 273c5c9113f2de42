"""Which back end serves a device and a type, and what happens where ours cannot."""

import warnings
from functools import cache
from typing import Any, NamedTuple

import torch

from . import _cpu, _native, _scatter
from ._twins import Twins

BACKENDS = ("auto", "native", "torch", "torch_scatter")

_warned: set[str] = set()


class Choice(NamedTuple):
    operators: Any
    vectors: torch.dtype  # the type in which they take vectors
    scalars: torch.dtype


@cache
def choose(backend: str, device: torch.device, dtype: torch.dtype) -> Choice:
    """Raises a ValueError that says what to do, if a back end that was named is unavailable."""
    wide = torch.promote_types(dtype, torch.float32)
    twins = Choice(Twins(), wide, wide)
    if backend == "torch":
        return twins
    if backend == "torch_scatter":
        try:
            return Choice(_scatter.Scatter(), wide, wide)
        except (ImportError, OSError) as error:
            raise ValueError(f"torch_scatter is unavailable ({error}). {_scatter.REMEDY}") from None

    runtime = _native.RUNTIMES.get(device.type)
    if runtime is None or wide != torch.float32:
        if backend == "native":
            raise ValueError(f"there are no native kernels for {dtype} on {device}")
        return twins
    vectors = dtype if dtype in runtime.VECTOR_TYPES else wide
    if (problem := _problem(runtime, device, vectors, backend == "auto")) is None:
        return Choice(_native, vectors, wide)
    message = f"The native graph kernels are unavailable on {device} ({problem})"
    if backend == "native":
        raise ValueError(f"{message}. {runtime.REMEDY}")
    if device.type not in _warned:
        _warned.add(device.type)
        warnings.warn(
            f"{message}, so their slower PyTorch twins run. {runtime.REMEDY}", stacklevel=1
        )
    return twins


@cache
def _problem(runtime: Any, device: torch.device, dtype: torch.dtype, survive: bool) -> str | None:
    """:param survive: whether this process must be able to go on after a kernel's fault."""
    from ._trials import check_kernels, check_kernels_apart

    try:
        if runtime is _cpu:
            _cpu.library()
        else:
            (check_kernels_apart if survive else check_kernels)(device, dtype)
    except Exception as error:  # a driver or a compiler can fail in any way
        return " ".join(str(error).split())[:300]
    return None
