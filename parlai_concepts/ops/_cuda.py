"""Compiles `csrc/cuda.cu` with NVRTC at first use, and launches its kernels on torch's stream."""

import ctypes
import hashlib
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import Any

import torch

from concept_io import InputError, cached_folder

from ._packed import Segments

VECTOR_TYPES = (torch.float32, torch.float16, torch.bfloat16)
MOST_PARTS = 256  # into which the edges of one relation are split
_CUDA = (torch.version.cuda or "13").partition(".")[0]
REMEDY = (
    "They need a GPU of compute capability 7.5 or more, and NVIDIA's bindings for torch's CUDA "
    f"version: pip install 'cuda-bindings=={_CUDA}.*'"
)

_CACHE_VERSION = 1
_LANES, _WARPS, _ROW_WARPS, _COPY_COLUMNS = 32, 4, 16, 2048  # as in cuda.cu
_WORD, _SEGMENTS_WORDS = 8, 5

# A kernel's units are those of the CPU's, except for these. Each gets the units and the arguments.
_BLOCKS: dict[str, Callable[[int, Sequence[Any]], int]] = {
    "softmax_forward": lambda units, _: -(-units // _WARPS),
    "softmax_backward": lambda units, _: -(-units // _WARPS),
    "memory_backward": lambda _, arguments: len(arguments[2]),
    "copy_forward": lambda units, arguments: units * -(-arguments[5] // _COPY_COLUMNS),
}


def source() -> str:
    return (files("parlai_concepts.ops") / "csrc" / "cuda.cu").read_text()


def compile_kernels(text: str, dtype: torch.dtype, architecture: int) -> tuple[bytes, str]:
    """The machine code for an architecture such as 90, and the assembler's report."""
    from cuda.bindings import nvrtc

    options = [*_options(dtype, architecture), "--ptxas-options=-v"]
    program = _call(nvrtc.nvrtcCreateProgram, text.encode(), b"cuda.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = bytes(bytearray(_call(nvrtc.nvrtcGetProgramLogSize, program)))
        _call(nvrtc.nvrtcGetProgramLog, program, log)
        report = log.rstrip(b"\0").decode()
        if status:
            raise RuntimeError(f"NVRTC failed with {status.name}: {report}")
        cubin = bytes(bytearray(_call(nvrtc.nvrtcGetCUBINSize, program)))
        _call(nvrtc.nvrtcGetCUBIN, program, cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return cubin, report


def _options(dtype: torch.dtype, architecture: int) -> list[str]:
    return [f"-arch=sm_{architecture}", f"-DVECTOR={_name(dtype)}", "--std=c++17"]


def _compiler_version() -> object:
    from cuda.bindings import nvrtc

    return nvrtc.nvrtcVersion()[1:]


def cache_name(*inputs: object) -> str:
    """Of the cache's folder for something that is made from the kernels and from `inputs`."""
    digest = hashlib.sha256(repr([source(), _compiler_version(), inputs]).encode()).hexdigest()
    return f"kernels/v{_CACHE_VERSION}-{digest[:24]}"


def machine_code(dtype: torch.dtype, architecture: int) -> bytes:
    """From the cache, unless that cannot be written or is damaged."""

    @cache
    def compiled() -> bytes:
        return compile_kernels(source(), dtype, architecture)[0]

    def keep(folder: Path) -> None:
        (folder / hashlib.sha256(compiled()).hexdigest()).write_bytes(compiled())

    with suppress(InputError, OSError):
        for path in cached_folder(cache_name(_options(dtype, architecture)), keep).iterdir():
            if hashlib.sha256(cubin := path.read_bytes()).hexdigest() == path.name:
                return cubin
    return compiled()


def describe(device: torch.device) -> list[object]:
    """The GPU and its driver."""
    from cuda.bindings import driver

    return [torch.cuda.get_device_name(device), _call(driver.cuDriverGetVersion)]


class _Module:
    """The kernels for one type of vector, loaded on one GPU."""

    def __init__(self, index: int, dtype: torch.dtype) -> None:
        from cuda.bindings import driver

        major, minor = torch.cuda.get_device_capability(index)
        cubin = machine_code(dtype, 10 * major + minor)
        _call(driver.cuInit, 0)
        self.driver, handle = driver, _call(driver.cuDeviceGet, index)
        self.context = _call(driver.cuDevicePrimaryCtxRetain, handle)  # the one that torch uses
        with self._current():
            self._module = _call(driver.cuModuleLoadData, cubin)

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Autograd's threads may have no context, and the caller may be on another GPU."""
        _call(self.driver.cuCtxPushCurrent, self.context)
        try:
            yield
        finally:
            self.driver.cuCtxPopCurrent()

    def function(self, name: str) -> Any:
        with self._current():
            return _call(self.driver.cuModuleGetFunction, self._module, name.encode())


_module = cache(_Module)


def load(device: torch.device, dtype: torch.dtype) -> None:
    """Kernels that take no vectors are those of float32."""
    for one in (torch.float32, dtype):
        _module(device.index or 0, one)


class _Kernel:
    """All that its launches have in common. Each one only fills a buffer with its arguments."""

    def __init__(self, name: str, index: int, dtype: torch.dtype, arguments: Sequence[Any]) -> None:
        module, self._name, self._index = _module(index, dtype), name, index
        self._driver, self._context = module.driver, module.context
        self._function = module.function(f"{name}_{_name(dtype)}")
        self._threads = _LANES * (_ROW_WARPS if name.startswith(("read", "scores")) else _WARPS)
        sizes = (_SEGMENTS_WORDS if isinstance(one, Segments) else 1 for one in arguments)
        *starts, words = accumulate(sizes, initial=0)
        self._pack, self._buffer = struct.Struct(f"{words}q").pack_into, (ctypes.c_int64 * words)()
        addresses = [ctypes.addressof(self._buffer) + _WORD * start for start in starts]
        self._table = (ctypes.c_void_p * len(starts))(*addresses)
        self._address, self._lock = ctypes.addressof(self._table), Lock()

    def __call__(self, blocks: int, words: Sequence[int]) -> None:
        driver = self._driver
        stream = torch._C._cuda_getCurrentRawStream(self._index)
        with self._lock:  # the driver has copied the buffer when it returns
            self._pack(self._buffer, 0, *words)
            (status,) = driver.cuCtxPushCurrent(self._context)
            if not status:
                (status,) = driver.cuLaunchKernel(
                    self._function, blocks, 1, 1, self._threads, 1, 1, 0, stream, self._address, 0
                )
                driver.cuCtxPopCurrent()
        if status:
            raise RuntimeError(f"the launch of {self._name} failed with {status.name}")


_kernels: dict[tuple[str, int, torch.dtype], _Kernel] = {}


def launch(kernel: str, units: int, work: int, *arguments: Any) -> None:
    """Queue `kernel` for each of `units`, which are those of the CPU's kernel."""
    if not (blocks := _BLOCKS[kernel](units, arguments) if kernel in _BLOCKS else units):
        return
    words, dtype = [], torch.float32
    for one in arguments:
        if isinstance(one, int):
            words.append(one)
        elif isinstance(one, Segments):
            pointers = one.index.data_ptr(), one.offsets.data_ptr(), one.order.data_ptr()
            words += (*pointers, one.count, one.longest)
        else:
            assert one.is_contiguous()
            words.append(one.data_ptr())
            if one.itemsize == 2:
                dtype = one.dtype
    key = kernel, max(0, arguments[0].get_device()), dtype
    if (ready := _kernels.get(key)) is None:
        ready = _kernels[key] = _Kernel(*key, arguments)
    ready(blocks, words)


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _call(function: Any, *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status:
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None
