"""Each operator on random input. A GPU's kernels pass these before they are trusted."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from concept_io import InputError, cached_folder

from . import _cuda, _native
from ._packed import PackedEdges, Segments
from ._twins import Twins

# Of an element's error, against the largest element of its tensor.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
# Nodes, edges and width. Two are wider than a warp's pass over the columns, with rows that are
# aligned for wide loads and rows that are not. In the last, a segment is longer than a block, and
# a relation's edges are summed in several parts.
SIZES = ((2, 40, 133), (2, 40, 132), (1, 900, 5))

_CHILD = [sys.executable, "-P", "-m", __name__]
_PATIENCE = 300  # seconds


class Trial(NamedTuple):
    """`function` takes the operators, then inputs. Matrices up to `num_vectors` are vectors."""

    function: Callable[..., Any]
    inputs: list[Tensor]
    num_vectors: int

    def run(self, operators: Any, vectors: torch.dtype, scalars: torch.dtype) -> list[Tensor]:
        """The outputs, and then the gradients of a fixed weighted sum of them."""
        types = [vectors if i < self.num_vectors else scalars for i in range(len(self.inputs))]
        pairs = zip(self.inputs, types, strict=True)
        inputs = [tensor.to(dtype, copy=True).requires_grad_() for tensor, dtype in pairs]
        outputs = self.function(operators, *inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        given = [_coarse(torch.arange(o.numel()).view(o.shape).cos()).to(o) for o in outputs]
        results = (*outputs, *torch.autograd.grad(outputs, inputs, given))
        return [result.detach().double() for result in results]

    def error(self, operators: Any, dtype: torch.dtype) -> float:
        """The worst relative error against the twins in double precision."""
        expected = self.run(Twins(), torch.float64, torch.float64)
        pairs = zip(self.run(operators, dtype, torch.float32), expected, strict=True)
        errors = [(a - b).abs().max() / b.abs().max().clamp_min(1) for a, b in pairs if b.numel()]
        return float(torch.stack(errors).max()) if errors else 0.0


def _coarse(values: Tensor) -> Tensor:
    """Numbers that every type holds exactly."""
    return (values * 32).round() / 32


def trials(
    seed: int, nodes: int, edges: int, dim: int, device: torch.device | str = "cpu"
) -> dict[str, Trial]:
    rng = np.random.default_rng(seed)

    def groups(items: int, count: int) -> Segments:  # the last two stay empty
        return Segments(rng.integers(count, size=items), count + 2).to(device)

    def trial(function: Callable[..., Any], num_vectors: int, *shapes: tuple[int, ...]) -> Trial:
        inputs = [torch.from_numpy(rng.normal(size=shape) * 0.7).float() for shape in shapes]
        return Trial(function, [_coarse(tensor).to(device) for tensor in inputs], num_vectors)

    items = groups(edges, nodes)
    rows = Segments([0, *rng.integers(nodes + 2, size=5), nodes], nodes + 2).to(device)
    graph = PackedEdges(items, groups(edges, nodes + 1), groups(edges, 3))
    width = dim + 3 + 3 * min(edges, 900)
    ids = torch.from_numpy(rng.integers(-1, width + 2, size=(7, 6 + min(edges, 90)))).to(device)
    ids[:, 1::3] = ids[:, :1]
    memory, sources, targets = [(edges, dim), (7, dim)], (nodes + 2, dim), (nodes + 3, dim)

    def loop(ops: Any, values: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        shared = ops.memory(values, items)
        first = shared.read(queries, rows) / 8
        return shared.read(first[:4], rows), shared.scores(first[:2], rows).clamp_min(-99)

    def scores(ops: Any, values: Tensor, queries: Tensor) -> Any:
        return ops.memory(values, items).scores(queries, rows).clamp_min(-99)

    def propagate(ops: Any, *inputs: Tensor) -> Any:
        return ops.propagate(*inputs[:3], inputs[3].relu(), graph)

    return {
        "softmax": trial(lambda ops, x: ops.segment_softmax(x, items), 0, (edges,)),
        "scores": trial(scores, 2, *memory),
        "read": trial(lambda ops, v, q: ops.memory(v, items).read(q, rows), 2, *memory),
        "loop": trial(loop, 2, *memory),
        "propagate": trial(propagate, 2, sources, (5, dim), (edges,), (nodes + 2,)),
        "triples": trial(
            lambda ops, *x: ops.triple_scores(*x, graph), 3, sources, targets, (5, dim)
        ),
        "gather": trial(lambda ops, *x: ops.gather_sum(*x, graph), 1, targets, (edges,)),
        "copy": trial(lambda ops, *x: ops.scatter_copy(*x, ids, width), 0, (7, dim), ids.shape),
        "gru": trial(lambda ops, *x: ops.gru_gates(*x), 2, (7, 3 * dim), (7, 3 * dim), (7, dim)),
    }


def check_kernels(device: torch.device, dtype: torch.dtype) -> None:
    """Raises if a kernel fails or disagrees with its twin."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        for size in SIZES:
            for name, trial in trials(0, *size, device).items():
                if not (error := trial.error(_native, dtype)) < TOLERANCES[dtype]:
                    raise RuntimeError(f"{name} differs from its twin by {error:.2g}")


def check_kernels_apart(device: torch.device, dtype: torch.dtype) -> None:
    """The same in a process of its own, since a kernel's fault ends all use of the GPU in it.

    The cache remembers a success, for this code, GPU and driver.
    """

    @cache
    def attempt() -> None:
        command = [*_CHILD, str(device), str(dtype).removeprefix("torch.")]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        ended = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_PATIENCE
        )
        if ended.returncode:
            said = ended.stdout.strip()
            raise RuntimeError(said or f"their trial crashed with status {ended.returncode}")

    code = [Path(str(file)).read_bytes() for file in (__file__, _cuda.__file__, _native.__file__)]
    name = _cuda.cache_name(code, torch.__version__, _cuda.describe(device), dtype)
    try:
        cached_folder(name, lambda _: attempt())
    except InputError:  # the cache cannot be written
        attempt()
    _cuda.load(device, dtype)


def main(device: str, dtype: str) -> None:
    try:
        check_kernels(torch.device(device), getattr(torch, dtype))
    except Exception as error:
        print(error, flush=True)
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
