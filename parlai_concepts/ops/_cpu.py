"""Loads the library that the C++ in `csrc` is built into, and launches its kernels."""

import ctypes
from functools import cache
from importlib.resources import files

import torch
from torch import Tensor

from ._packed import Segments

Argument = Tensor | Segments | int

VECTOR_TYPES = (torch.float32,)
MOST_PARTS = 8  # into which the edges of one relation are split
REMEDY = "Install a C++17 compiler, then install parlai-concepts again."

_LIBRARY = "libconcept_ops.so"
_WORK_FOR_THREADS = 50_000  # multiplications; below this, waking a thread costs more than it saves


class _SegmentsStruct(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("index", "offsets", "order", "count", "longest")
    )


@cache
def library() -> ctypes.CDLL:
    """The kernels. Raises OSError where they were not built or cannot be loaded."""
    folder = files("parlai_concepts.ops")
    wide = folder / _LIBRARY.replace(".so", "_avx512.so")
    fits = torch.backends.cpu.get_cpu_capability() == "AVX512" and wide.is_file()
    return ctypes.CDLL(str(wide if fits else folder / _LIBRARY))


def launch(kernel: str, units: int, work: int, *arguments: Argument) -> None:
    """Run `kernel` on each of `units`. `work` is its rough number of multiplications."""
    threads = torch.get_num_threads() if work >= _WORK_FOR_THREADS else 1
    function = getattr(library(), kernel)
    if function.argtypes is None:  # with these, plain integers do for the pointers too
        kinds = (_SegmentsStruct if isinstance(a, Segments) else ctypes.c_int64 for a in arguments)
        function.argtypes = [ctypes.c_int64, ctypes.c_int64, *kinds]
    values: list[object] = [threads, units]
    for one in arguments:
        if isinstance(one, int):
            values.append(one)
        elif isinstance(one, Segments):
            pointers = one.index.data_ptr(), one.offsets.data_ptr(), one.order.data_ptr()
            values.append(_SegmentsStruct(*pointers, one.count, one.longest))
        else:
            assert one.is_contiguous()
            values.append(one.data_ptr())
    function(*values)
