"""The operators as kernel launches, with their backward passes. `GraphOps` documents them."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from . import _cpu, _cuda
from ._cpu import Argument
from ._deferred import deferred
from ._packed import PackedEdges, Segments
from .calls import entry, first_order

RUNTIMES: dict[str, Any] = {"cpu": _cpu, "cuda": _cuda}

_Grads = tuple[Tensor | None, ...]
EXP_WORK = 10  # an exponential costs about this many multiplications
_SHORTEST_PART = 256
_LANES, _WIDEST_IN_REGISTERS = 16, 128


def _runtime(tensor: Tensor) -> Any:
    return RUNTIMES["cpu" if tensor.is_cpu else "cuda"]


def launch(kernel: str, units: int, work: int, first: Tensor, *others: Argument) -> None:
    _runtime(first).launch(kernel, units, work, first, *others)


def _scalars(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


def _sum_by_relation(
    kernel: str, work: int, relations: Tensor, kinds: Segments, first: Tensor, *others: Argument
) -> Tensor:
    """One relation can hold most edges, so each is summed in parts."""
    length = max(_SHORTEST_PART, -(-kinds.longest // _runtime(first).MOST_PARTS))
    partial = _scalars(relations, -(-kinds.longest // length), *relations.shape)
    launch(kernel, len(partial) * kinds.count, work, first, *others, length, partial)
    return partial.sum(0).to(relations.dtype)


def _in_one_pass(relations: Tensor) -> bool:
    """Whether the kernels of `edges.cpp` serve these vectors."""
    fits = _runtime(relations) is _cpu and 0 < relations.shape[1] <= _WIDEST_IN_REGISTERS
    return fits and hasattr(_cpu.library(), "propagate_backward_both")


def _sum_by_source(
    kernel: str, work: int, relations: Tensor, sources: Segments, *arguments: Argument
) -> Tensor:
    (count, dim), parts = relations.shape, _cpu.MOST_PARTS
    partial = relations.new_zeros(parts, count, dim + -dim % _LANES)
    _cpu.launch(kernel, parts, work, *arguments, -(-sources.count // parts), partial)
    return partial.sum(0)[:, :dim]


def _groups(edges: PackedEdges) -> tuple[Segments, Segments, Segments]:
    return edges.sources, edges.targets, edges.relations


class _SegmentSoftmax(Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, segments: Segments) -> Tensor:
        weights = torch.empty_like(scores)
        launch("softmax_forward", segments.count, EXP_WORK * len(scores), scores, segments, weights)
        ctx.save_for_backward(weights)
        ctx.segments = segments
        return weights

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> _Grads:
        (weights,) = ctx.saved_tensors
        grad_scores = torch.empty_like(weights)
        arguments = (grad.contiguous(), weights, ctx.segments, grad_scores)
        launch("softmax_backward", ctx.segments.count, 2 * len(grad), *arguments)
        return grad_scores, None


class _MemoryGradient:
    """A memory's gradient over all steps that read it, in one pass that stays in the cache."""

    def __init__(self, segments: Segments) -> None:
        self.segments = segments
        self.terms: list[tuple[Tensor, Tensor, Tensor]] = []

    def add(self, weights: Tensor, vectors: Tensor, rows: Segments) -> None:
        self.terms.append((weights, vectors, rows.index[: vectors.shape[0]]))

    def take(self) -> Tensor | None:
        if not self.terms:
            return None
        weights, vectors, index = map(torch.cat, zip(*self.terms, strict=True))
        self.terms.clear()
        rows, dim = Segments._regrouped(index, self.segments.count), vectors.shape[1]
        total = vectors.new_empty(len(self.segments), dim)
        arguments = (weights, vectors, self.segments, rows, dim, total)
        launch("memory_backward", self.segments.count, weights.numel() * dim, *arguments)
        return total


class _Scores(Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, values: Tensor, rows: Segments, gradient: _MemoryGradient
    ) -> Tensor:
        live, dim = queries.shape
        scores = _scalars(queries, live, gradient.segments.longest)
        ctx.work = scores.numel() * dim
        ctx.layout = (gradient.segments, rows, dim)
        launch("scores_forward", live, ctx.work, queries, values, *ctx.layout, scores)
        ctx.save_for_backward(queries, values)
        ctx.rows, ctx.gradient = rows, gradient
        return scores

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> _Grads:
        queries, values = ctx.saved_tensors
        grad, grad_queries = grad.contiguous(), torch.empty_like(queries)
        launch("scores_backward", len(grad), ctx.work, grad, values, *ctx.layout, grad_queries)
        if ctx.needs_input_grad[1]:
            ctx.gradient.add(grad, queries, ctx.rows)
        return grad_queries, None, None, None


class _Read(Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, values: Tensor, rows: Segments, gradient: _MemoryGradient
    ) -> Tensor:
        live, dim = queries.shape
        weights = _scalars(queries, live, gradient.segments.longest)
        reads = torch.empty_like(queries)
        ctx.work = 2 * weights.numel() * dim
        ctx.layout = (gradient.segments, rows, dim)
        launch("read_forward", live, ctx.work, queries, values, *ctx.layout, weights, reads)
        ctx.save_for_backward(queries, values, weights)
        ctx.rows, ctx.gradient = rows, gradient
        return reads

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> _Grads:
        queries, values, weights = ctx.saved_tensors
        grad = grad.contiguous()
        grad_scores, grad_queries = torch.empty_like(weights), torch.empty_like(queries)
        arguments = (grad, weights, values, *ctx.layout, grad_scores, grad_queries)
        launch("read_backward", grad.shape[0], ctx.work, *arguments)
        if ctx.needs_input_grad[1]:
            ctx.gradient.add(weights, grad, ctx.rows)
            ctx.gradient.add(grad_scores, queries, ctx.rows)
        return grad_queries, None, None, None


class _Memory:
    def __init__(self, values: Tensor, segments: Segments) -> None:
        self.gradient = _MemoryGradient(segments)
        self.values = deferred(values, self.gradient.take)

    def scores(self, queries: Tensor, rows: Segments) -> Tensor:
        scores: Tensor = _scores(queries, self.values, rows, self.gradient)
        return scores

    def read(self, queries: Tensor, rows: Segments) -> Tensor:
        reads: Tensor = _read(queries, self.values, rows, self.gradient)
        return reads


class _Propagate(Function):
    @staticmethod
    def forward(
        ctx: Any,
        nodes: Tensor,
        relations: Tensor,
        weights: Tensor,
        pagerank: Tensor,
        edges: PackedEdges,
    ) -> tuple[Tensor, Tensor]:
        count, dim = edges.targets.count, nodes.shape[1]
        sums, inflow = nodes.new_empty(count, dim), _scalars(nodes, count)
        inputs = (nodes, relations, weights, pagerank)
        ctx.work = len(edges) * dim
        ctx.layout = (*_groups(edges), dim)
        launch("propagate_forward", count, ctx.work, *inputs, *ctx.layout, sums, inflow)
        ctx.save_for_backward(*inputs)
        return sums, inflow

    @staticmethod
    @first_order
    def backward(ctx: Any, grad_sums: Tensor, grad_inflow: Tensor) -> _Grads:
        inputs = ctx.saved_tensors
        nodes, weights, pagerank = (torch.empty_like(inputs[i]) for i in (0, 2, 3))
        given = (grad_sums.contiguous(), grad_inflow.contiguous())
        arguments = (*given, *inputs, *ctx.layout, nodes, weights, pagerank)
        if _in_one_pass(inputs[1]):
            kernel, sources = "propagate_backward_both", ctx.layout[0]
            relations = _sum_by_source(kernel, ctx.work, inputs[1], sources, *arguments)
            return nodes, relations, weights, pagerank, None
        launch("propagate_backward_sources", len(nodes), ctx.work, *arguments)
        kernel, kinds = "propagate_backward_relations", ctx.layout[2]
        relations = _sum_by_relation(
            kernel, ctx.work, inputs[1], kinds, given[0], *inputs, *ctx.layout
        )
        return nodes, relations, weights, pagerank, None


class _TripleScores(Function):
    @staticmethod
    def forward(
        ctx: Any, heads: Tensor, tails: Tensor, relations: Tensor, edges: PackedEdges
    ) -> Tensor:
        dim = heads.shape[1]
        scores = _scalars(heads, len(edges))
        ctx.work, ctx.edges = EXP_WORK * len(edges) * dim, edges
        arguments = (heads, tails, relations, *_groups(edges), dim, scores)
        launch("triples_forward", len(heads), ctx.work, *arguments)
        ctx.save_for_backward(heads, tails, relations)
        return scores

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> _Grads:
        heads, tails, relations = ctx.saved_tensors
        sources, targets, kinds = _groups(ctx.edges)
        grad, dim = grad.contiguous(), heads.shape[1]
        grads = (torch.empty_like(heads), torch.empty_like(tails))
        arguments = (grad, tails, heads, relations, targets, sources, kinds, dim, grads[1])
        launch("triples_backward_ends", len(tails), ctx.work, *arguments)
        arguments = (grad, heads, tails, relations, sources, targets, kinds, dim, grads[0])
        if _in_one_pass(relations):
            kernel = "triples_backward_both"
            return *grads, _sum_by_source(kernel, ctx.work, relations, sources, *arguments), None
        launch("triples_backward_ends", len(heads), ctx.work, *arguments)
        by_relation = (relations, kinds, grad, heads, tails, sources, targets, kinds, dim)
        return *grads, _sum_by_relation("triples_backward_relations", ctx.work, *by_relation), None


class _GatherSum(Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor, edges: PackedEdges) -> Tensor:
        dim = values.shape[1]
        sums = values.new_empty(edges.sources.count, dim)
        ctx.work = len(edges) * dim
        ctx.layout = (edges.sources, edges.targets, dim)
        launch("gather_forward", len(sums), ctx.work, values, weights, *ctx.layout, sums)
        ctx.save_for_backward(values, weights)
        return sums

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> _Grads:
        values, weights = ctx.saved_tensors
        grads = (torch.empty_like(values), torch.empty_like(weights))
        arguments = (grad.contiguous(), values, weights, *ctx.layout, *grads)
        launch("gather_backward", len(values), 2 * ctx.work, *arguments)
        return *grads, None


class _ScatterCopy(Function):
    @staticmethod
    def forward(ctx: Any, words: Tensor, copies: Tensor, ids: Tensor, width: int) -> Tensor:
        rows, ctx.num_words = words.shape
        mixed = words.new_empty(rows, width)
        arguments = (words, copies, ids, ctx.num_words, ids.shape[1], width, mixed)
        launch("copy_forward", rows, mixed.numel(), *arguments)
        ctx.save_for_backward(ids)
        return mixed

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> _Grads:
        (ids,) = ctx.saved_tensors
        grad_copies = grad.new_empty(ids.shape)
        arguments = (grad.contiguous(), ids, ids.shape[1], grad.shape[1], grad_copies)
        launch("copy_backward", len(ids), ids.numel(), *arguments)
        return grad[:, : ctx.num_words], grad_copies, None, None


class _GRUGates(Function):
    @staticmethod
    def forward(ctx: Any, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        updated = torch.empty_like(state)
        rows, size = state.shape
        ctx.work = 3 * EXP_WORK * rows * size
        launch("gru_forward", rows, ctx.work, from_input, from_state, state, size, updated)
        ctx.save_for_backward(from_input, from_state, state)
        return updated

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> _Grads:
        inputs = ctx.saved_tensors
        rows, size = grad.shape
        grads = tuple(map(torch.empty_like, inputs))
        launch("gru_backward", rows, ctx.work, grad.contiguous(), *inputs, size, *grads)
        return grads


_scores, _read = entry(_Scores), entry(_Read)
memory = _Memory
gru_gates = entry(_GRUGates)
segment_softmax = entry(_SegmentSoftmax)
propagate = entry(_Propagate)
triple_scores = entry(_TripleScores)
gather_sum = entry(_GatherSum)
scatter_copy = entry(_ScatterCopy)
