"""The operators as models call them: checked, then handed to a back end."""

import torch
from torch import Tensor

from . import _native
from ._backends import BACKENDS, Choice, choose
from ._packed import PackedEdges, Segments


class _Call:
    """Checks the inputs of one operator against its first, and converts them for a back end."""

    def __init__(self, backend: str, first: Tensor, device: torch.device) -> None:
        if not first.is_floating_point():
            raise ValueError(f"the inputs need a floating-point type, not {first.dtype}")
        self.device = device
        kind = "cpu" if first.is_cpu else first.device.type  # the latter is slow
        self.mixed = kind in _native.RUNTIMES and torch.is_autocast_enabled(kind)
        self.dtype = torch.get_autocast_dtype(kind) if self.mixed else first.dtype
        self.choice: Choice = choose(backend, device, self.dtype)
        self.operators = self.choice.operators

    def vectors(self, name: str, tensor: Tensor, *shape: int) -> Tensor:
        return self._checked(name, tensor, shape, self.dtype, self.choice.vectors)

    def scalars(self, name: str, tensor: Tensor, *shape: int) -> Tensor:
        return self._checked(name, tensor, shape, self.choice.scalars, self.choice.scalars)

    def result(self, vectors: Tensor) -> Tensor:
        return vectors if self.mixed or vectors.dtype == self.dtype else vectors.to(self.dtype)

    def _checked(
        self, name: str, tensor: Tensor, shape: tuple[int, ...], other: torch.dtype, to: torch.dtype
    ) -> Tensor:
        if tensor.shape != shape:
            raise ValueError(f"{name} has shape {list(tensor.shape)}, not {list(shape)}")
        if tensor.device != self.device:
            raise ValueError(f"{name} is on {tensor.device}; all inputs must be on {self.device}")
        dtype = tensor.dtype
        if dtype is self.dtype is to:
            return tensor.contiguous()
        if dtype not in (self.dtype, other) and not (self.mixed and dtype == torch.float32):
            raise ValueError(f"{name} is {dtype}, but the other inputs are {self.dtype}")
        return (tensor if dtype == to else tensor.to(to)).contiguous()


class Memory:
    """Packed vectors that queries attend over. Get one from `GraphOps.memory`.

    `rows` says which segment each query reads. There may be fewer queries than rows, as when
    a decoder has dropped its finished rows; they are then the first ones.
    """

    def __init__(self, backend: str, values: Tensor, segments: Segments) -> None:
        self._call = _Call(backend, values, segments.device)
        self.values = self._call.vectors("values", values, len(segments), _dim(values))
        self.segments = segments
        self._memory = self._call.operators.memory(self.values, segments)

    def scores(self, queries: Tensor, rows: Segments) -> Tensor:
        """Each query's dot product with each item of its segment, then `MASKED`.

        [rows, dim] -> [rows, longest]
        """
        scores: Tensor = self._memory.scores(self._checked(queries, rows), rows)
        return scores

    def read(self, queries: Tensor, rows: Segments) -> Tensor:
        """The items of each query's segment, weighted by the softmax of their scores.

        An empty segment reads as zeros. [rows, dim] -> [rows, dim]
        """
        return self._call.result(self._memory.read(self._checked(queries, rows), rows))

    def _checked(self, queries: Tensor, rows: Segments) -> Tensor:
        if rows.count != self.segments.count:
            raise ValueError(f"rows name {rows.count} segments, not {self.segments.count}")
        if rows.device != self._call.device:
            raise ValueError(f"rows is on {rows.device}; all inputs must be on {self._call.device}")
        live = min(queries.shape[0], len(rows))
        return self._call.vectors("queries", queries, live, self.values.shape[1])


class GraphOps:
    """The operators on one back end.

    Vectors come back in the type that they were given in. Sums, and scalars such as scores,
    weights and probabilities, are float32 or wider.

    :param backend: `native` for our kernels, `torch` for their twins, `torch_scatter` for the
        twins on that package, or `auto` for the kernels wherever they work.
    """

    def __init__(self, backend: str = "auto") -> None:
        if backend not in BACKENDS:
            raise ValueError(f"unknown back end {backend!r}; choose from {', '.join(BACKENDS)}")
        self.backend = backend

    def is_native(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> bool:
        """Whether our kernels serve a device. Raises a ValueError if the back end cannot."""
        device = torch.empty(0, device=device).device  # with its index
        return choose(self.backend, device, dtype).operators is _native

    def segment_softmax(self, scores: Tensor, segments: Segments) -> Tensor:
        """The softmax within each segment. [items] -> [items]"""
        call = _Call(self.backend, scores, segments.device)
        scores = call.scalars("scores", scores, len(segments))
        weights: Tensor = call.operators.segment_softmax(scores, segments)
        return weights

    def memory(self, values: Tensor, segments: Segments) -> Memory:
        """Prepare `values` [items, dim] for any number of attention reads."""
        return Memory(self.backend, values, segments)

    def propagate(
        self,
        nodes: Tensor,
        relations: Tensor,
        weights: Tensor,
        pagerank: Tensor,
        edges: PackedEdges,
    ) -> tuple[Tensor, Tensor]:
        """Send messages and PageRank along the edges.

        An edge's flow is its weight times its source's PageRank, and its message is
        relu(nodes[source] + relations[relation]).

        :return: for each target, the sum of flow times message [nodes, dim], and of flow [nodes].
        """
        call, dim = _Call(self.backend, nodes, edges.sources.device), _dim(nodes)
        sums, inflow = call.operators.propagate(
            call.vectors("nodes", nodes, edges.sources.count, dim),
            call.vectors("relations", relations, edges.relations.count, dim),
            call.scalars("weights", weights, len(edges)),
            call.scalars("pagerank", pagerank, edges.sources.count),
            edges,
        )
        return call.result(sums), inflow

    def triple_scores(
        self, heads: Tensor, tails: Tensor, relations: Tensor, edges: PackedEdges
    ) -> Tensor:
        """relations[relation] . tanh(heads[source] + tails[target]) for each edge. [edges]"""
        call, dim = _Call(self.backend, heads, edges.sources.device), _dim(heads)
        scores: Tensor = call.operators.triple_scores(
            call.vectors("heads", heads, edges.sources.count, dim),
            call.vectors("tails", tails, edges.targets.count, dim),
            call.vectors("relations", relations, edges.relations.count, dim),
            edges,
        )
        return scores

    def gather_sum(self, values: Tensor, weights: Tensor, edges: PackedEdges) -> Tensor:
        """For each source, the weighted sum of its targets' values. [nodes, dim]"""
        call = _Call(self.backend, values, edges.sources.device)
        values = call.vectors("values", values, edges.targets.count, _dim(values))
        weights = call.scalars("weights", weights, len(edges))
        return call.result(call.operators.gather_sum(values, weights, edges))

    def scatter_copy(self, words: Tensor, copies: Tensor, ids: Tensor, width: int) -> Tensor:
        """Widen `words` [rows, words] with zeros, and add `copies` [rows, longest] at `ids`.

        Ids outside the width, such as -1 for padding, are skipped. [rows, width]
        """
        if ids.dtype != torch.long or width < max(1, _dim(words)):
            raise ValueError(f"need int64 ids and room for the words, not {ids.dtype} and {width}")
        if ids.shape != copies.shape:
            raise ValueError(f"ids has shape {list(ids.shape)}, not {list(copies.shape)}")
        call = _Call(self.backend, words, ids.device)
        words = call.scalars("words", words, *words.shape)
        copies = call.scalars("copies", copies, len(words), _dim(ids))
        mixed: Tensor = call.operators.scatter_copy(words, copies, ids.contiguous(), width)
        return mixed

    def gru_gates(self, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        """A GRU's next state [rows, dim], in float32 or wider, from its two products.

        These are [rows, 3 * dim], with torch's order of gates.
        """
        call, dim = _Call(self.backend, from_input, state.device), _dim(state)
        updated: Tensor = call.operators.gru_gates(
            call.vectors("from_input", from_input, state.shape[0], 3 * dim),
            call.vectors("from_state", from_state, state.shape[0], 3 * dim),
            call.scalars("state", state, *state.shape),
        )
        return updated


def _dim(matrix: Tensor) -> int:
    if matrix.dim() != 2:
        raise ValueError(f"expected a matrix, not shape {list(matrix.shape)}")
    return matrix.shape[1]
