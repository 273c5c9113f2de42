"""torch's `meta` device as a stand-in for a GPU, with a tally of what the host asks of it.

Its tensors have no values, so the code takes the ways that it takes on a GPU, and cannot learn a
value without asking. Each answer is 1.
"""

import contextlib
import sys
import traceback
import types
from pathlib import Path

import torch
from helpers import ROOT
from torch.fx.experimental import _config as shapes
from torch.overrides import TorchFunctionMode
from torch.utils import _foreach_utils
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from parlai_concepts.ops import _backends, _interface, _native

DEVICE = torch.device("meta")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
_SIZED_BY_VALUES = ("nonzero", "masked_select", "_unique2", "unique_consecutive", "bincount")
_ATOMIC = ("index_add", "index_add_", "scatter_add", "scatter_add_")
_FREE = ("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "_unsafe_view")


class Tally(TorchDispatchMode):
    """`waits` and `atomics` say where each was. A launch is a call of an operator or a kernel."""

    def __init__(self):
        super().__init__()
        self.waits, self.atomics, self.products, self.launches = [], [], [], 0

    def note(self, found, what):
        frames = [f for f in traceback.extract_stack() if f.filename.startswith(f"{ROOT}/parlai")]
        found.append(f"{what} in {Path(frames[-1].filename).name if frames else '?'}")

    def launch(self, *arguments):
        self.launches += 1

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if not any(t.is_meta for t in tensors) and kwargs.get("device") != DEVICE:
            return func(*args, **kwargs)
        self.launches += not func.is_view and name not in _FREE
        leaving = kwargs.get("device", DEVICE) != DEVICE or (name == "copy_" and args[0].is_cpu)
        if leaving or name in ("_local_scalar_dense", "equal"):
            self.note(self.waits, "a read")
            return func(*tree_map(_ones, args), **kwargs)
        from_host = any(t.is_cpu and t.dim() for t in tensors)
        queued = kwargs.get("non_blocking") or (name == "copy_" and args[2:] == (True,))
        if from_host and not queued:
            self.note(self.waits, "a blocking copy")
        masks = name in _INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1])
        if masks or name in _SIZED_BY_VALUES:
            self.note(self.waits, "a size")
        if name in _ATOMIC:
            node = torch._C._current_autograd_node()
            self.note(self.atomics, f"{node.name()} of {list(args[0].shape)}" if node else name)
        if name in ("mm", "addmm"):
            self.products.append((*args[-2].shape, args[-1].shape[1]))
        return func(*args, **kwargs)


def _ones(leaf):
    on_device = isinstance(leaf, torch.Tensor) and leaf.is_meta
    return torch.ones(leaf.shape, dtype=leaf.dtype) if on_device else leaf


class _Calls(TorchFunctionMode):
    """What never reaches the dispatcher as itself."""

    def __init__(self, tally):
        super().__init__()
        self.tally = tally

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return func(*args, **kwargs | {"device": None}).to(DEVICE)
        if func is torch.Tensor.__getitem__ and args[0].is_meta:
            parts = args[1] if isinstance(args[1], tuple) else args[1:]
            if any(isinstance(part, list) for part in parts):
                self.tally.note(self.tally.waits, "a blocking copy")
        if func is torch._VF.gru:
            return _Cudnn.apply(args[0], args[2], *args[3])
        return func(*args, **kwargs)


class _Cudnn(torch.autograd.Function):
    """A GRU over packed rows, which counts as no launch."""

    @staticmethod
    def forward(ctx, inputs, start, *weights):
        ctx.save_for_backward(inputs, start, *weights)
        return inputs.new_empty(len(inputs), start.shape[2]), torch.empty_like(start)

    @staticmethod
    def backward(ctx, *grads):
        return tuple(map(torch.empty_like, ctx.saved_tensors))


@contextlib.contextmanager
def pretending(patch):
    """Gives the tally. :param patch: pytest's `monkeypatch`."""
    tally, enabled = Tally(), torch.is_autocast_enabled
    kernels = types.SimpleNamespace(launch=tally.launch, MOST_PARTS=256)
    with patch.context() as patch:
        patch.setitem(_native.RUNTIMES, "cuda", kernels)
        native = _backends.Choice(_native, torch.float32, torch.float32)
        patch.setattr(_interface, "choose", lambda *_: native)
        patch.setattr(
            torch, "is_autocast_enabled", lambda kind="cuda": kind != "meta" and enabled(kind)
        )
        patch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
        patch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", id)
        patch.setattr(_foreach_utils, "_get_foreach_kernels_supported_devices", lambda: ["meta"])
        with shapes.patch(meta_nonzero_assume_all_nonzero=True), _Calls(tally), tally:
            yield tally
