"""Runs the CUDA kernels on the emulator, through the real launch layer, against the twins.

`test_cuda.py` starts this in a process that has AddressSanitizer and the emulator loaded.
"""

import ctypes
import sys
import warnings
from pathlib import Path

import torch

from parlai_concepts.ops import GraphOps, Segments, _backends, _cuda, _native, _trials
from parlai_concepts.ops._trials import TOLERANCES, trials

STREAM = 0x5EED
# Nodes, edges and width: nothing, less than a warp, what a GPU tries first, and a hub.
SMALL = [(1, 0, 3), (3, 5, 1), *_trials.SIZES]
HUB = (1, 10_000, 2)


def emulate(cubin):
    _cuda.compile_kernels = lambda *_: (cubin, "")  # NVRTC crashes under AddressSanitizer
    _cuda._compiler_version = lambda: None
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True)  # fills new tensors with NaN
    torch.cuda.get_device_capability = lambda device: (9, 0)
    torch.cuda.get_device_name = lambda device: "an emulator"
    torch._C._cuda_getCurrentRawStream = lambda index: STREAM
    _trials._CHILD[1:] = [__file__, *sys.argv[1:3], "trial"]
    _native.RUNTIMES["cpu"] = _cuda
    return ctypes.CDLL("libcuda.so.1")


def compare(driver, dtype, sizes):
    descending = ctypes.c_int.in_dll(driver, "emulator_descending")
    for size in sizes:
        for name, trial in trials(1, *size).items():
            if size == HUB and name == "loop":
                continue
            descending.value = 0
            error = trial.error(_native, dtype)
            assert error < TOLERANCES[dtype], f"{name} {size} differs from its twin by {error}"
            if size != HUB:
                first = trial.run(_native, dtype, torch.float32)
                descending.value = 1
                second = trial.run(_native, dtype, torch.float32)
                assert all(map(torch.equal, first, second)), f"{name} {size} differs by warp order"
    assert ctypes.c_void_p.in_dll(driver, "emulator_last_stream").value == STREAM


def use_auto(dtype):
    """Prints what a user of `auto` gets."""
    with warnings.catch_warnings(record=True) as caught, torch.no_grad():
        warnings.simplefilter("always")
        for _ in range(3):
            memory = GraphOps().memory(torch.tensor([[1], [3]], dtype=dtype), Segments([0, 0], 1))
            read = memory.read(torch.zeros(1, 1, dtype=dtype), Segments([0], 1))
    print(f"read {read.item()} native {GraphOps().is_native('cpu', dtype)}")
    for warning in caught:
        print("warning:", warning.message)


if __name__ == "__main__":
    driver, dtype = emulate(Path(sys.argv[1]).read_bytes()), getattr(torch, sys.argv[2])
    if sys.argv[3] == "trial":
        sys.exit(_trials.main(*sys.argv[4:]))
    for job in sys.argv[3:]:
        if job == "auto":
            use_auto(dtype)
        elif job == "again":  # as a later process would, whose own trial could only fail
            _backends.choose.cache_clear()
            _backends._problem.cache_clear()
            _trials._CHILD[:] = ["false"]
            use_auto(dtype)
        else:
            compare(driver, dtype, {"small": SMALL, "hub": [HUB]}[job])
