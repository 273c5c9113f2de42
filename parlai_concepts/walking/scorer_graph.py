"""The network of `PathModel` as a graph for the engine, for one question.

It is small and stays in float32. What the engine spares is the cost of a hundred calls of torch.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..engine import Graph

VERSION = 1


def turn_of(place: int, is_last: bool) -> int:
    """How a path uses a hop. 0 stands for no hop."""
    return 1 + 2 * place + is_last


def write_scorer(path: Path, model: Any) -> None:
    """It gives the logits [paths, 2]. A *use* is a hop in one of the turns of `turn_of`."""
    graph, dim, width = Graph(path), model.encoder.dim, model.role.out_features
    context = graph("LpNormalization", "in_context")
    scaled = graph("Mul", context, np.float32(dim**0.5))
    marked = graph("Concat", scaled, graph("Mul", "marks", np.float32(4)), axis=1)
    roles = _layers(graph, marked, model.role)
    roles = graph("Add", roles, _both_ways(graph, roles, model.order, model.reverse_order))
    matches = _matches(graph, model, context, scaled, roles)

    *places, last = model.place.weight.view(-1, width, width).mT
    turns = torch.stack([0 * last, *(one for place in places for one in (place, place + last))])
    uses = graph("MatMul", graph("Gather", matches, "used"), graph("Gather", turns, "turns"))
    states = graph("ReduceSum", graph("Gather", uses, "paths"), [1], keepdims=0)
    states = graph("Add", states, _layers(graph, roles, model.unmatched))
    states = graph("Add", states, graph("Gather", model.shape.weight[:, None], "shapes"))
    states = _layers(graph, states, *model.along)
    total = graph("Mul", graph("ReduceSum", states, [1], keepdims=0), np.float32(1 / 4))
    pooled = graph("Concat", total, graph("ReduceMax", states, axes=[1], keepdims=0), axis=1)
    inputs: dict[str, tuple[str, list[int | str]]] = {
        "alone": ("float32", ["words", dim]),
        "in_context": ("float32", ["words", dim]),
        "whole": ("float32", [dim, 1]),
        "marks": ("float32", ["words", 2]),
        "hops": ("float32", ["hops", "vectors", dim]),  # the name, its words, starts and ends
        "backwards": ("bool", ["hops", 1]),
        "used": ("int64", ["uses"]),
        "turns": ("int64", ["uses"]),
        "paths": ("int64", ["paths", "longest"]),  # their uses
        "shapes": ("int64", ["paths"]),
    }
    graph.save(inputs, [graph("Mul", _layers(graph, pooled, *model.verdict), np.float32(3))])


def _layers(graph: Graph, states: str, *layers: nn.Module) -> str:
    for layer in layers:
        if isinstance(layer, nn.Linear):
            states = graph("Add", graph("MatMul", states, layer.weight.T), layer.bias)
        else:
            states = graph("ort.Gelu", states)
    return states


def _both_ways(graph: Graph, roles: str, *ways: nn.GRU) -> str:
    """[words, width], of a GRU forwards and one backwards. ONNX has the first two gates swapped."""
    from_input, from_state, *biases = (
        torch.stack(both).unflatten(1, (3, -1))[:, [1, 0, 2]].flatten(1, 2)
        for both in zip(*(way.parameters() for way in ways), strict=True)
    )
    inputs = (graph("Unsqueeze", roles, [1]), from_input, from_state, torch.cat(biases, 1))
    size = ways[0].hidden_size
    read = graph("GRU", *inputs, direction="bidirectional", hidden_size=size, linear_before_reset=1)
    return graph("Reshape", read, [-1, 2 * size])


def _matches(graph: Graph, model: Any, context: str, scaled: str, roles: str) -> str:
    """As `PathModel._matches`. [hops, words, width]"""
    layers, joined = partial(_layers, graph), partial(graph, "Concat", axis=1)
    pick, view = partial(graph, "Gather", axis=1), model.end_views.out_features // 2

    def times(states: str, factor: float) -> str:
        return graph("Mul", states, np.float32(factor))

    def directed(both: str) -> str:
        return graph("Where", "backwards", *graph.several(2, "Split", both, axis=1))

    def by_view(states: str, order: list[int]) -> str:
        return graph("Transpose", graph("Reshape", states, [0, -1, view]), perm=order)

    core = pick("hops", [0, -2, -1])
    name, starts, ends = (pick(core, row) for row in range(3))
    loose_name, loose_starts, loose_ends = (
        times(side, model.encoder.dim**0.5) for side in (name, starts, ends)
    )
    sign = graph("Where", "backwards", np.float32(1), np.float32(-1))
    by_word = graph("MatMul", "hops", graph("Transpose", "alone"))  # [hops, vectors, words]
    parts = graph("Slice", by_word, [1], [-2], [1])
    best = graph("ReduceMax", parts, axes=[1])
    in_context = graph("MatMul", core, graph("Transpose", context))
    likeness = times(joined(pick(by_word, [0]), best, pick(by_word, [-2, -1]), in_context), 4)
    very = graph("Where", graph("Greater", best, np.float32(3.9 / 4)), np.float32(2), np.float32(0))
    views = joined(
        directed(layers(loose_name, model.name_views)), layers(loose_ends, model.end_views)
    )
    asked = by_view(layers(scaled, model.word_views), [1, 2, 0])
    viewed = graph("Transpose", graph("MatMul", by_view(views, [1, 0, 2]), asked), perm=[1, 0, 2])
    alike = joined(likeness, very, times(viewed, view**-0.5))
    either_way = joined(alike, graph("Mul", alike, graph("Unsqueeze", sign, [2])))

    said = graph("ReduceMax", parts, axes=[2], keepdims=0)
    summary = joined(
        graph("ReduceMean", said, axes=[1]),
        graph("ReduceMin", said, axes=[1]),
        graph("MatMul", name, graph("LpNormalization", "whole", axis=0)),
        graph("ReduceSum", graph("Mul", starts, ends), [1]),
    )
    forms = [layers(side, model.end_form) for side in (loose_starts, loose_ends)]
    hop = joined(directed(layers(loose_name, model.name_form)), *forms, times(summary, 3), sign)
    states = layers(graph("Transpose", either_way, perm=[0, 2, 1]), model.from_likeness)
    states = graph("Add", states, layers(roles, model.from_role))
    states = graph("Add", states, graph("Unsqueeze", layers(hop, model.from_hop), [1]))
    return layers(states, *model.match)
