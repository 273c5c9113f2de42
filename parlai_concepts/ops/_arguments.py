"""The arguments of a kernel, as C takes them."""

import ctypes
from typing import Any

from torch import Tensor

from ._packed import Segments

Argument = Tensor | Segments | int


class SegmentsStruct(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_void_p),
        ("offsets", ctypes.c_void_p),
        ("order", ctypes.c_void_p),
        ("count", ctypes.c_int64),
        ("longest", ctypes.c_int64),
    )


def to_c(argument: Argument) -> Any:
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, Segments):
        return SegmentsStruct(
            argument.index.data_ptr(),
            argument.offsets.data_ptr(),
            argument.order.data_ptr(),
            argument.count,
            argument.longest,
        )
    assert argument.is_contiguous()
    return ctypes.c_void_p(argument.data_ptr())
