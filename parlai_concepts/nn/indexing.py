"""Sums over repeated indices that give the same bits on every run.

On a GPU `index_add` uses atomics, and so does the backward pass of `index_select`, whereas
`index_put` sorts. On a CPU it is the other way round.
"""

import torch
from torch import Tensor


def taken(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, for a vector of indices."""
    return values.index_select(0, index) if values.is_cpu else values[index]


def add_at(totals: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """`totals[index] += values`, in place, counting each repeat of an index."""
    if totals.is_cpu:
        return totals.index_add_(0, index, values)
    return totals.index_put_((index,), values, accumulate=True)


def add_in_rows(totals: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """`scatter_add_` along the rows of a contiguous matrix, which it never copies to float32."""
    starts = torch.arange(len(totals), device=totals.device)[:, None] * totals.shape[1]
    add_at(totals.view(-1), (starts + columns).flatten(), values.flatten())
    return totals
