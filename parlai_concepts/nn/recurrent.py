"""Recurrent layers for loops that drop finished rows and never compute on padding."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ..ops import GraphOps, Segments, dense
from ..ops.calls import entry, first_order
from ..ops.transfers import on_host, sent, sent_together
from ..vocabulary import NULL
from ._products import PackedWeight, linear, weight_gradient
from .precision import in_few_shapes, lowered, narrowed, widened


class TimeMajor:
    """The real tokens of padded sequences [rows, time], step by step and longest row first.

    So the rows that are still going at any step are the first ones.
    """

    def __init__(self, padded: Tensor) -> None:
        lengths = (on_host(padded).numpy() != NULL).sum(1)
        order = np.argsort(-lengths, kind="stable")
        steps, places = (np.arange(lengths.max())[:, None] < lengths[order]).nonzero()
        self.order = order  # the row at each place
        self.step_sizes: list[int] = np.bincount(steps).tolist()
        self.steps, self.places, self.token_rows = steps, places, order[places]  # [tokens]
        parts = [torch.from_numpy(part) for part in (self.token_rows, steps)]
        self.index = tuple(sent_together(parts, padded.device))
        self.shape = padded.shape

    @cached_property
    def rows(self) -> Segments:
        """The tokens of each row."""
        return Segments(self.token_rows, len(self.order)).to(self.index[0].device)

    def pack(self, padded: Tensor) -> Tensor:
        """[rows, time] -> [tokens]"""
        return padded[self.index]

    def where(self, mask: Tensor) -> Tensor:
        """The tokens at which `mask` [rows, time] is true."""
        found = on_host(mask).numpy()[self.token_rows, self.steps].nonzero()[0]
        return sent(torch.from_numpy(found), self.index[0].device)

    def pad(self, packed: Tensor) -> Tensor:
        """[tokens, ...] -> [rows, time, ...], with zeros for padding"""
        return packed.new_zeros(*self.shape, *packed.shape[1:]).index_put(self.index, packed)


class _Products:
    """A linear map's products in one run of a loop, and the gradients that they leave."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        weight, bias = narrowed(weight), None if bias is None else narrowed(bias)
        self.dtype = weight.dtype
        # The backward pass begins with the fewest rows.
        self.forward, self.backward = PackedWeight(weight, bias), PackedWeight(weight.T, None, 1)
        self.inputs: list[Tensor] = []
        self.grads: list[Tensor] = []

    def __call__(self, inputs: Tensor) -> Tensor:
        return _as(self.forward(_as(inputs, self.dtype)), inputs.dtype)

    def gradients(self, grads: Tensor, inputs: Tensor, bias: bool) -> tuple[Tensor, Tensor | None]:
        """The weight's and the bias's, from the rows of all steps."""
        grads, inputs = (in_few_shapes(_as(rows, self.dtype)) for rows in (grads, inputs))
        return weight_gradient(grads, inputs), grads.sum(0) if bias else None


def _as(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype is dtype else tensor.to(dtype)


class _Weights(torch.autograd.Function):
    """Its output is an input of every step, so its backward pass comes after theirs."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, products: _Products) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.products = products
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, ...]:
        products = ctx.products
        if not products.grads:
            return None, None, None
        grads, inputs = torch.cat(products.grads), torch.cat(products.inputs)
        products.grads, products.inputs = [], []
        return *products.gradients(grads, inputs, ctx.needs_input_grad[1]), None


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, products: _Products) -> Tensor:
        ctx.save_for_backward(narrow := _as(inputs, products.dtype))
        ctx.products = products
        return _as(products.forward(narrow), inputs.dtype)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad = _as(grad, ctx.products.dtype)
        if ctx.needs_input_grad[1]:
            ctx.products.inputs += ctx.saved_tensors
            ctx.products.grads.append(grad)
        return ctx.products.backward(grad), None, None


_step = entry(_Step)


class SteppedLinear:
    """A linear map for one run of a loop. Its weight's gradient is one product, after the loop.

    A product for each step would read and write the whole gradient for a few rows.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._products = _Products(weight, bias)
        self._weights = _Weights.apply(weight, bias, self._products)

    def __call__(self, inputs: Tensor) -> Tensor:
        """[rows, in] -> [rows, out]"""
        if not torch.is_grad_enabled():
            return self._products(inputs)
        outputs: Tensor = _step(lowered(inputs), self._weights, self._products)
        return outputs


def step_weights(gru: nn.GRU, fed_back: int = 0) -> list[Tensor]:
    """The weights that every step uses, as `SteppedGRU` takes them.

    :param fed_back: how many of the input's last columns are known only step by step.
    """
    layers: Any = gru.all_weights  # of each: input weight, state weight, and their biases
    (from_input, from_state, _, state_bias), *upper = layers
    feedback = from_input[:, gru.input_size - fed_back :]
    weights = [feedback, from_state, state_bias, *(w for layer in upper for w in layer)]
    return list(map(lowered, weights))


def project_inputs(gru: nn.GRU, inputs: Tensor) -> Tensor:
    """The first layer's product with what is known before the loop. [tokens, 3 * hidden]"""
    layers: Any = gru.all_weights
    weight, _, bias, _ = layers[0]
    return linear(inputs, weight[:, : inputs.shape[1]], bias)


class SteppedGRU:
    """One run of a loop over a GRU's `step_weights`."""

    def __init__(self, ops: GraphOps, weights: Sequence[Tensor]) -> None:
        feedback, from_state, state_bias, *upper = weights
        self._gates = ops.gru_gates
        self._feedback = SteppedLinear(feedback)
        self._from_below = list(map(SteppedLinear, upper[0::4], upper[2::4]))
        self._from_state = [SteppedLinear(from_state, state_bias)]
        self._from_state += map(SteppedLinear, upper[1::4], upper[3::4])

    def step(
        self, projected: Tensor, states: Sequence[Tensor], feedback: Tensor | None = None
    ) -> list[Tensor]:
        """Each layer's next state, for as many of the first rows as `projected` has."""
        live = projected.shape[0]
        if feedback is not None:
            projected = projected + self._feedback(_first(feedback, live))
        updated: list[Tensor] = []
        for layer, state in enumerate(states):
            if layer:
                projected = self._from_below[layer - 1](updated[-1])
            state = _first(state, live)
            updated.append(self._gates(projected, self._from_state[layer](state), state))
        return updated


def _first(rows: Tensor, count: int) -> Tensor:
    return rows if rows.shape[0] == count else rows[:count]


def run_gru(
    ops: GraphOps, gru: nn.GRU, inputs: Tensor, layout: TimeMajor, start: Sequence[Tensor] = ()
) -> tuple[Tensor, Segments, list[Tensor]]:
    """Read packed `inputs` [tokens, dim]. No row may be empty.

    :param start: each layer's first state [rows, hidden], if it is not zero.
    :return: the top states [tokens, hidden], their rows, and each layer's last state
        [rows, hidden].
    """
    rows, run = layout.rows, _run_in_one_call
    if inputs.is_cpu:
        fused = inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        run = _run_by_layers if fused and ops.is_native("cpu") else _run_by_steps
    order = rows.index[: rows.count]
    states = [state.index_select(0, order) for state in start]
    states = states or [inputs.new_zeros(rows.count, gru.hidden_size)] * gru.num_layers
    tops, last = run(ops, gru, inputs, layout, rows, states)
    return tops, rows, last


def _run_by_steps(
    ops: GraphOps,
    gru: nn.GRU,
    inputs: Tensor,
    layout: TimeMajor,
    rows: Segments,
    states: list[Tensor],
) -> tuple[Tensor, list[Tensor]]:
    stepped = SteppedGRU(ops, step_weights(gru))
    history = []
    for projected in project_inputs(gru, inputs).split(layout.step_sizes):
        states = stepped.step(projected, states)
        history.append(states)
    return _ends([torch.cat(steps) for steps in zip(*history, strict=True)], rows)


def _ends(layers: list[Tensor], rows: Segments) -> tuple[Tensor, list[Tensor]]:
    last = rows.order[rows.offsets[1:] - 1]
    return layers[-1], [layer.index_select(0, last) for layer in layers]


class _Layer(torch.autograd.Function):
    """All steps of one layer on a CPU, which cost autograd no more than one."""

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, state: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]
    ) -> Tensor:
        ctx.products, ctx.sizes = _Products(weight, bias), sizes
        state, states, saved = state.contiguous(), [], list[Tensor]()
        for from_input, live in zip(projected.contiguous().split(sizes), sizes, strict=True):
            state = _first(state, live)
            saved += (from_input, ctx.products(state), state)
            states.append(state := dense.gru_step(*saved[-3:]))
        ctx.save_for_backward(*saved)
        return torch.cat(states)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved, products, carried = ctx.saved_tensors, ctx.products, grad[:0]
        of_input, of_recurrent = grad.new_empty(2, len(grad), 3 * grad.shape[1])
        grad = grad.clone(memory_format=torch.contiguous_format)
        steps = zip(
            *(rows.split(ctx.sizes) for rows in (grad, of_input, of_recurrent)), strict=True
        )
        for step, (given, *outputs) in reversed([*enumerate(steps)]):
            _first(given, carried.shape[0]).add_(carried)
            carried = torch.empty_like(given)
            dense.gru_step_gradients(given, saved[3 * step : 3 * step + 3], *outputs, carried)
            carried += products.backward(_as(outputs[1], products.dtype))
        weights = (None, None)
        if any(ctx.needs_input_grad[2:]):
            weights = products.gradients(of_recurrent, torch.cat(saved[2::3]), True)
        return of_input, carried, *weights, None


def _run_by_layers(
    ops: GraphOps,
    gru: nn.GRU,
    inputs: Tensor,
    layout: TimeMajor,
    rows: Segments,
    states: list[Tensor],
) -> tuple[Tensor, list[Tensor]]:
    """Each layer reads all states of the one below in one product. `_run_by_steps` is its twin."""
    weights: Any = gru.all_weights
    layers: list[Tensor] = []
    for (from_input, from_state, input_bias, state_bias), state in zip(
        weights, states, strict=True
    ):
        if layers:
            factors = in_few_shapes(narrowed(layers[-1])), narrowed(from_input)
            projected = widened(_first(linear(*factors, narrowed(input_bias)), len(inputs)))
        else:
            projected = project_inputs(gru, inputs)
        layers.append(_Layer.apply(projected, state, from_state, state_bias, layout.step_sizes))
    return _ends(layers, rows)


def _run_in_one_call(
    ops: GraphOps,
    gru: nn.GRU,
    inputs: Tensor,
    layout: TimeMajor,
    rows: Segments,
    states: list[Tensor],
) -> tuple[Tensor, list[Tensor]]:
    """On a GPU this is cuDNN."""
    packed = PackedSequence(widened(inputs), torch.tensor(layout.step_sizes))
    kind, before = inputs.device.type, torch.backends.cudnn.allow_tf32
    # By default cuDNN rounds float32 to TF32. Its backward pass reads the flag too.
    torch.backends.cudnn.allow_tf32 = torch.is_autocast_enabled(kind)
    with torch.autocast(kind, enabled=False):
        tops, last = gru(packed, widened(torch.stack(states)))
    if not last.requires_grad:
        torch.backends.cudnn.allow_tf32 = before
    return tops.data, list(last.index_select(1, rows.index[: rows.count].argsort()))
