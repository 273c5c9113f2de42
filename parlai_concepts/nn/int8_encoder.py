"""The sentence encoder as a graph for the int8 engine.

It has no padding, because a sum with zeros in it may be rounded otherwise, and int8 makes a large
difference of a tiny one. So the texts of one pass are of one length.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ..engine import Graph, Session, converted

if TYPE_CHECKING:
    from .encoder import Encoder

_FILE = "encoder.onnx"
_VERSION = 1  # of the graph
_PIECES = 384  # in one pass, whose states then stay in the processor's cache
_LEAST_COSINE = 0.99  # of a sample's mean, with the plain path's
_SAMPLES = (
    "Where is the maker of the red scooter based, and how much does it weigh?",
    "my wifi drops every hour since the update to 22.04",
)


def session_of(encoder: "Encoder", adapted: bool) -> Session | None:
    def write(folder: Path) -> None:
        _write(folder / _FILE, encoder, adapted)
        ids = [encoder.ids_of(text.split()) for text in _SAMPLES]
        for row, states in last_states(encoder, Session(folder / _FILE), ids):
            expected = encoder.plain_states([ids[row]], adapted).mean(0)
            cosine = torch.cosine_similarity(torch.from_numpy(states.mean(0)), expected, 0)
            if not cosine >= _LEAST_COSINE:
                raise ValueError(f"a text's vector has a cosine of {cosine:.3f} with the true one")

    frozen = (*encoder.norm.buffers(), *encoder.layers.buffers())
    weights = nn.ParameterList(nn.Parameter(weight, False) for weight in frozen)
    weights.extend(encoder.parameters() if adapted else ())
    settings = (_FILE, _VERSION, encoder.layers[0].heads, encoder.norm.epsilon, adapted)
    return converted(
        encoder.name, weights, encoder.engine, write, lambda at: Session(at / _FILE), settings
    )


def last_states(
    encoder: "Encoder", session: Session, ids: Sequence[list[int]]
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Each text's number, with its states [pieces, dim]. Torch's threads are not woken."""
    table, positions, by_length = (
        encoder.table.numpy(),
        encoder.positions.numpy(),
        defaultdict(list),
    )
    for row, own in enumerate(ids):
        by_length[len(own)].append(row)
    for length, rows in by_length.items():
        for start in range(0, len(rows), size := -(-_PIECES // length)):
            some = rows[start : start + size]
            (states,) = session(
                embedded=table[np.array([ids[r] for r in some])] + positions[:length]
            )
            yield from zip(some, states.numpy(), strict=True)


def _write(path: Path, encoder: Any, adapted: bool) -> None:
    graph, dim = Graph(path), encoder.dim

    def linear(inputs: str, own: Any, rotated: bool = True) -> str:
        weight = own.weight + own.up @ own.down if adapted and own.rank else own.weight
        return graph.linear(inputs, weight, own.bias, rotated)

    def norm(states: str, own: Any) -> str:
        return graph("LayerNormalization", states, own.weight, own.bias, epsilon=own.epsilon)

    shape = graph("Shape", "embedded")
    threefold = graph("Mul", shape, [1, 1, 3])
    states = norm(graph("Reshape", "embedded", [-1, dim]), encoder.norm)
    for layer in encoder.layers:
        mixed = graph("Reshape", linear(states, layer.attend), threefold)
        parts = graph.several(3, "Split", mixed, axis=2)
        seen = graph("ort.MultiHeadAttention", *parts, num_heads=layer.heads)
        # Attention's results have no huge columns, so a rotation would gain nothing.
        merged = linear(graph("Reshape", seen, [-1, dim]), layer.merge, rotated=False)
        states = norm(graph("Add", states, merged), layer.first_norm)
        wide = graph("ort.Gelu", linear(states, layer.widen))
        states = norm(graph("Add", states, linear(wide, layer.narrow)), layer.second_norm)
    inputs = {"embedded": ("float32", ("texts", "pieces", dim))}
    graph.save(inputs, [graph("Reshape", states, shape)])
