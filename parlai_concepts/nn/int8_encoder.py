"""The sentence encoder's layers as a graph for the int8 engine."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..engine import Engine, Graph, Session, converted

_FILE = "encoder.onnx"
_VERSION = 1  # of the graph
_LEAST_COSINE = 0.99  # of a text's mean, with the plain path's


def int8_layers(
    name: str,
    layers: nn.ModuleList,
    adapted: bool,
    engine: Engine,
    sample: Callable[[], tuple[Tensor, Tensor]],
) -> Session | None:
    """From `states` [texts, pieces, dim] to the same after the last layer. None if plain.

    It has no padding, because a sum with zeros in it may be rounded otherwise, and int8 makes a
    large difference of a tiny one. So all texts of a call are of one length.

    :param sample: gives some states, and what the plain layers make of them.
    """
    own: Sequence[Any] = list(layers)

    def write(folder: Path) -> None:
        with torch.autocast("cpu", enabled=False):
            _write(folder / _FILE, own, adapted)
            states, expected = sample()
        (found,) = Session(folder / _FILE)(states=states)
        cosine = torch.cosine_similarity(found.mean(1), expected.mean(1)).min()
        if not cosine >= _LEAST_COSINE:
            raise ValueError(f"a text's vector has a cosine of only {cosine:.3f} with the true one")

    weights = nn.ParameterList(nn.Parameter(frozen, False) for frozen in layers.buffers())
    adapters = hashlib.sha256()
    for weight in layers.parameters() if adapted else ():
        adapters.update(weight.detach().float().numpy().tobytes())
    settings = ("encoder", _VERSION, own[0].heads, own[0].first_norm.epsilon, adapters.hexdigest())
    return converted(name, weights, engine, write, lambda path: Session(path / _FILE), settings)


def _write(path: Path, layers: Sequence[Any], adapted: bool) -> None:
    graph, dim = Graph(path), len(layers[0].first_norm.bias)

    def linear(inputs: str, own: Any, rotated: bool = True) -> str:
        weight = own.weight + own.up @ own.down if adapted and own.rank else own.weight
        return graph.linear(inputs, weight, own.bias, rotated)

    def norm(states: str, change: str, own: Any) -> str:
        both = graph("Add", states, change)
        return graph("LayerNormalization", both, own.weight, own.bias, epsilon=own.epsilon)

    shape, states = graph("Shape", "states"), graph("Reshape", "states", [-1, dim])
    threefold = graph("Mul", shape, [1, 1, 3])
    for layer in layers:
        mixed = graph("Reshape", linear(states, layer.attend), threefold)
        parts = graph.several(3, "Split", mixed, axis=2)
        seen = graph("ort.MultiHeadAttention", *parts, num_heads=layer.heads)
        # Attention's results have no huge columns, so a rotation would gain nothing.
        merged = linear(graph("Reshape", seen, [-1, dim]), layer.merge, rotated=False)
        states = norm(states, merged, layer.first_norm)
        wide = graph("ort.Gelu", linear(states, layer.widen))
        states = norm(states, linear(wide, layer.narrow), layer.second_norm)
    graph.save({"states": ("float32", ["texts", "pieces", dim])}, [graph("Reshape", states, shape)])
