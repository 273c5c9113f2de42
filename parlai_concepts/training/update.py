"""The arithmetic of a training step, over all processes.

Gradients are summed at each update. torch's wrapper for that would average them, and would wait
for the gradients that a batch without concepts never makes.
"""

import ctypes
import math
import platform
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch import distributed as dist

from concept_io import InputError

from .processes import is_distributed

_LARGEST_LOSS = math.log(sys.float_info.max)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def summed(own: Tensor) -> Tensor:
    """Over all processes."""
    if is_distributed():
        dist.all_reduce(own := own.clone())
    return own


def gather_gradients(network: nn.Module) -> Tensor:
    """Sum them over all processes, and return their norm, for which the host has not waited."""
    grads = []
    for weights in network.parameters():
        if weights.requires_grad:
            if weights.grad is None:
                weights.grad = torch.zeros_like(weights)
            grads.append(weights.grad)
    if is_distributed():
        for pending in [dist.all_reduce(grad, async_op=True) for grad in grads]:
            pending.wait()
    if not grads[0].is_cpu:
        return torch.nn.utils.get_total_norm(grads, foreach=True)
    # By dot products, which a CPU computes several times faster than `torch.norm`.
    return torch.stack([torch.dot(g.flatten(), g.flatten()) for g in grads]).sum().sqrt()


def clip_gradients(network: nn.Module, norm: float, limit: float) -> None:
    if 0 < limit < norm:
        grads = [weights.grad for weights in network.parameters() if weights.grad is not None]
        torch._foreach_mul_(grads, limit / norm)


def check_finite(loss: float, step: int, norm: float = 0.0) -> None:
    """Stop a run that has diverged. That includes a loss whose perplexity no number can hold."""
    if not (loss < _LARGEST_LOSS and math.isfinite(norm)):
        cause = f"the loss ({loss:.3g}), its perplexity or its gradient is not finite"
        advice = "These weights are not saved; lower --learningrate"
        raise InputError(f"training diverged at step {step:,}: {cause}. {advice}")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits for the end of the block, so that it never finds weights half updated."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pending: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: pending.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if pending:
        signal.raise_signal(signal.SIGINT)


def keep_freed_memory() -> None:
    """glibc maps each large block afresh, and the page faults take a tenth of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
