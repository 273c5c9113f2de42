"""Cheaper ways into autograd, for functions that a loop calls hundreds of times a batch."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch.autograd import Function
from torch.autograd.function import once_differentiable


def entry(function: type[Function]) -> Callable[..., Any]:
    """Its `apply`, without the preparations for `torch.func`."""
    apply: Callable[..., Any] = super(Function, function).apply  # type: ignore[misc]
    return apply


def first_order(backward: Callable[..., Any]) -> Callable[..., Any]:
    """As `once_differentiable`, but it costs nothing unless a second derivative is asked for."""
    guarded = once_differentiable(backward)

    @wraps(backward)
    def either(*arguments: Any) -> Any:
        return (guarded if torch.is_grad_enabled() else backward)(*arguments)

    return either
