"""Runs a converted network."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_before: list[int] = []  # torch's threads, for each `beside_engine` that is under way


class Session:
    """It has as many threads as torch. A copy, or a forked process, opens the file again."""

    def __init__(self, path: Path) -> None:
        self._path, self._opened = path, {os.getpid(): _open(path, _threads())}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path,)

    @property
    def runtime(self) -> Any:
        if os.getpid() not in self._opened:
            self._opened[os.getpid()] = _open(self._path, 1)
        return self._opened[os.getpid()]

    def __call__(self, **inputs: Tensor | NDArray[Any]) -> list[Tensor]:
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        return list(map(torch.from_numpy, self.runtime.run(None, arrays)))


def cpu_has(*features: str) -> bool:
    """Any of them. An older torch cannot tell, and knows none."""
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return any(capabilities.get(feature) for feature in features)


def _open(path: Path, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised
    options.enable_mem_pattern = False  # it would plan again for each shape
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not cpu_has("avx512_vnni", "avx_vnni"):  # there, the fastest product of bytes can overflow
        options.add_session_config_entry("session.x64quantprecision", "1")
    # The fused attention is no faster, and on many cores its sums depend on the batch's size.
    os.environ.setdefault("ORT_GQA_DISABLE_FLASH_ATTENTION", "1")
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


@contextmanager
def beside_engine() -> Iterator[None]:
    """Torch keeps to one thread. Its others would spin after each call, on the engine's cores."""
    _before.append(threads := _threads())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        _before.remove(threads)
        torch.set_num_threads(threads)


def _threads() -> int:
    return max([torch.get_num_threads(), *_before])
