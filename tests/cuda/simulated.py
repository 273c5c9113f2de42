"""A device that computes on the CPU and is as strict as a GPU.

Its tensors do not mix with the CPU's, and NumPy cannot read them. The code takes the branches
that it takes on a GPU, except those that name CUDA. Installing it changes torch for good, so only
`test_gpu_models.py` does that, in a process of its own.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

NAME = "simulated"
CPU, aten = torch.device("cpu"), torch.ops.aten
_COPIES = (aten.copy_, aten._to_copy)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class _Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = inner.shape, inner.stride(), inner.storage_offset()
        with torch.inference_mode(inner.is_inference()):
            made = cls._make_wrapper_subclass(cls, *layout, dtype=inner.dtype, device=f"{NAME}:0")
        made.inner = inner
        return made

    def __repr__(self):
        return f"OnDevice({self.inner})"

    def __reduce_ex__(self, protocol):
        return self.inner.__reduce_ex__(protocol)

    def __tensor_flatten__(self):  # with these two, `Module.to` keeps tied weights tied
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return OnDevice(parts["inner"])

    def tolist(self):
        return self.inner.tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError(f"can't convert a {NAME} tensor to numpy; use Tensor.cpu() first")
        return self.inner.numpy(force=True)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _run(function, args, kwargs):
    given = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    there = any(isinstance(x, OnDevice) for x in given)
    if not there and getattr(kwargs.get("device"), "type", None) != NAME:
        return function(*args, **kwargs)
    if there and function.overloadpacket not in _COPIES:
        if function.overloadpacket in _INDEXING:  # the CPU's indices may pick from any tensor
            if not isinstance(args[0], OnDevice):
                raise RuntimeError(f"{function}: indices must be on the indexed tensor's device")
            given = [x for x in args[2:] if isinstance(x, torch.Tensor)]
        if any(not isinstance(x, OnDevice) and x.dim() for x in given):
            raise RuntimeError(f"{function} expected all tensors to be on the same device")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{function} expected a generator on the device")
    if kwargs.get("device"):
        there, kwargs = kwargs["device"].type == NAME, kwargs | {"device": CPU}
    if function.overloadpacket is aten.copy_:
        there = isinstance(args[0], OnDevice)
    inner_args, inner_kwargs = tree_map_only(OnDevice, lambda x: x.inner, (args, kwargs))
    result = function(*inner_args, **inner_kwargs)
    if not there:
        return result
    result = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(function, args, kwargs, result)


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _Calls(TorchFunctionMode):
    """What torch does below its dispatcher: it reads Python's lists, and calls cuDNN."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, own = kwargs or {}, bool(args) and isinstance(args[0], OnDevice)
        if function is torch.Tensor.new_tensor and own:
            like, *args = args
            function, kwargs = torch.tensor, {"dtype": like.dtype, "device": like.device, **kwargs}
        if function in (torch.tensor, torch.as_tensor) and NAME in str(kwargs.get("device")):
            return function(*args, **kwargs | {"device": CPU}).to(kwargs["device"])
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and own:
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            listed = (list, range, type(torch.empty(0).numpy()))
            parts = tuple(_index(part) if isinstance(part, listed) else part for part in parts)
            values = (x if torch.is_tensor(x) else torch.tensor(x).to(args[0]) for x in args[2:])
            args = (args[0], parts, *values)
        if function in (torch.gru, torch.lstm, torch.gru_cell) and own:
            packed = function is not torch.gru_cell and getattr(args[1], "dtype", 0) == torch.long
            others = [x for x in tree_leaves(args[1 + packed :]) if torch.is_tensor(x)]
            if any(x.is_cpu for x in others) or (packed and not args[1].is_cpu):
                raise RuntimeError(f"{function.__name__} got a tensor on the wrong device")
            result = function(*tree_map_only(OnDevice, torch.Tensor.cpu, args))
            return tree_map(lambda x: x.to(args[0].device), result)
        return function(*args, **kwargs)


def _index(listed):
    return torch.as_tensor(listed) if len(listed) else torch.zeros(0, dtype=torch.long)


def install():
    """From now on, our models run on this device unless `--no-cuda` says otherwise."""
    from parlai_concepts.config import Config

    _setup_privateuseone_for_python_backend(NAME, _Backend())
    torch.autograd.set_multithreading_enabled(False)
    switch = torch.set_autocast_enabled  # the device has no autocast, so that stays off
    torch.set_autocast_enabled = lambda kind, enabled: switch(kind, enabled and kind != NAME)
    _Factories().__enter__()
    _Calls().__enter__()
    Config.device = property(lambda config: CPU if config.no_cuda else torch.device(NAME, 0))
