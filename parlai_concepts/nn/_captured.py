"""Runs a function of tensors as two CUDA graphs, one forward and one backward."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from concept_io import InputError

_Function = Callable[..., tuple[Tensor, ...]]
_TOLERANCE = 0.05  # against the largest element; a replay that goes wrong is off by far more


class Captured:
    """Captures `function` when it is first called, and replays it from then on.

    Every call must have the same shapes. The outputs and gradients of one call are overwritten
    by the next. If the first replay is wrong, `function` runs plainly. A capture that fails is an
    error, since torch may then stay on the capture's stream, with its generator unusable.
    """

    def __init__(self, function: _Function) -> None:
        self.function = function
        self.failed = False
        self._replay: Any = None

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        kind = inputs[0].device.type
        mixed = {
            "dtype": torch.get_autocast_dtype(kind),
            "enabled": torch.is_autocast_enabled(kind),
        }
        if self._replay is None:
            self._replay = self._capture(inputs, mixed)
        # The product keeps a weight's `.grad` from becoming the replay's own buffer.
        outputs: tuple[Tensor, ...] = self._replay(*(x * 1 if x.is_leaf else x for x in inputs))
        return outputs

    def _capture(self, inputs: Sequence[Tensor], mixed: dict[str, Any]) -> Any:
        kind = inputs[0].device.type

        def function(*tensors: Tensor) -> tuple[Tensor, ...]:
            with torch.autocast(kind, cache_enabled=False, **mixed):
                return self.function(*tensors)

        with torch.autocast(kind, enabled=False):  # backward passes must run outside it
            try:
                with _without_garbage():
                    replay: Any = torch.cuda.make_graphed_callables(function, _copies(inputs))
            except RuntimeError as error:
                cause = " ".join(str(error).split())[:300]
                advice = "the same command resumes without --cuda-graphs"
                raise InputError(f"capturing CUDA graphs failed ({cause}); {advice}") from None
            pairs = zip(_results(replay, inputs), _results(function, inputs), strict=True)
            if all((a - b).abs().max() <= _TOLERANCE * b.abs().max() for a, b in pairs):
                return replay
        cause = "a replay differs from the plain run"
        warnings.warn(f"CUDA graphs failed ({cause}), so they are off.", stacklevel=1)
        self.failed = True
        return self.function


@contextmanager
def _without_garbage() -> Iterator[None]:
    """Only the collector frees an old graph and its memory, and that would spoil a capture."""
    collecting = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _copies(inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(x.detach().clone().requires_grad_(x.requires_grad) for x in inputs)


def _results(function: _Function, inputs: Sequence[Tensor]) -> list[Tensor]:
    copies = _copies(inputs)
    outputs = function(*copies)
    wanted = [x for x in copies if x.requires_grad]
    grads = torch.autograd.grad(outputs, wanted, [output.detach() for output in outputs])
    return [result.detach().clone() for result in (*outputs, *grads)]
