"""Each kernel, forward and backward, on a real batch at the paper's size.

Its rivals are its twin run eagerly, the twin under `torch.compile`, and the twin on
torch-scatter's `segment_csr` where that is installed.
"""

import argparse
import statistics
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from _common import argument_parser, machine, pairs
from _timing import Ratio, interleaved, record
from torch import Tensor

from kg import Limits, Retriever, open_graph
from kg._coverage import response_prior
from parlai_concepts.nn import GraphIndex, PackedGraph
from parlai_concepts.ops import MASKED, GraphOps, Segments
from parlai_concepts.ops._scatter import Scatter
from parlai_concepts.ops._twins import Twins
from parlai_concepts.training import keep_freed_memory

DIM, HIDDEN, STEPS, WORDS = 100, 512, 21, 30_000
CALLS = 8  # in a turn
COLUMNS = {"kernel": "Our kernel", "eager": "Eager PyTorch", "compiled": "`torch.compile`"}
COLUMNS |= {"segment_csr": "`segment_csr`"}
Operator = Callable[..., Tensor]
Case = tuple[Operator, list[tuple[int, ...]]]


def padded_read(values: Tensor, absent: Tensor, queries: Tensor) -> Tensor:
    """Attention as most code has it. With one query for each example it beats the twin."""
    weights = (queries[:, None] @ values.mT).masked_fill(absent, MASKED).softmax(2)
    return (weights @ values)[:, 0]


def padded_reads(read: Operator, segments: Segments, values: Tensor, queries: Tensor) -> Tensor:
    absent = segments.pad(values.new_zeros(len(values), dtype=torch.bool), True)[:, None]
    padded = segments.pad(values, 0)
    return torch.stack([read(padded, absent, step) for step in queries])


def packed_reads(ops: Twins, segments: Segments, values: Tensor, queries: Tensor) -> Tensor:
    scores = ((values * step.index_select(0, segments.index)).sum(1) for step in queries)
    weights = (ops.segment_softmax(step, segments) for step in scores)
    return torch.stack([ops.sum_by(step[:, None] * values, segments) for step in weights])


def cases(graph: PackedGraph) -> dict[str, Case]:
    inner, outer, central = graph.central_edges, graph.outer_edges, graph.central
    batch, nodes = central.count, len(central)
    rows, tokens = (Segments([*range(batch)] * n, batch).to(central.device) for n in (1, STEPS))
    ends = [(outer.sources.count, DIM), (outer.targets.count, DIM)]
    relations, gates = (inner.relations.count, DIM), (batch, 3 * HIDDEN)

    def reads(ops: Any, values: Tensor, queries: Tensor) -> Tensor:
        memory = ops.memory(values, central)
        return torch.stack([memory.read(step, rows) for step in queries])

    return {
        "segment_softmax": (lambda ops, x: ops.segment_softmax(x, inner.sources), [(len(inner),)]),
        "read": (reads, [(nodes, DIM), (STEPS, batch, DIM)]),
        "scores": (
            lambda ops, values, queries: ops.memory(values, central).scores(queries, tokens),
            [(nodes, DIM), (len(tokens), DIM)],
        ),
        "propagate": (
            lambda ops, *x: ops.propagate(*x, inner)[0],
            [(nodes, DIM), relations, (len(inner),), (nodes,)],
        ),
        "triple_scores": (lambda ops, *x: ops.triple_scores(*x, outer), [*ends, relations]),
        "gather_sum": (lambda ops, *x: ops.gather_sum(*x, outer), [ends[1], (len(outer),)]),
        "scatter_copy": (
            lambda ops, *x: ops.scatter_copy(*x, graph.central_ids, graph.width),
            [(batch, WORDS), tuple(graph.central_ids.shape)],
        ),
        "gru_gates": (lambda ops, *x: ops.gru_gates(*x), [gates, gates, (batch, HIDDEN)]),
    }


def rivals(
    name: str, operator: Operator, central: Segments, compiling: bool
) -> dict[str, Operator]:
    found: dict[str, Operator] = {"eager": partial(operator, Twins())}
    if name == "read":
        found["eager"] = partial(padded_reads, padded_read, central)
        if compiling:
            found["compiled"] = partial(padded_reads, torch.compile(padded_read), central)
    elif compiling:
        found["compiled"] = torch.compile(found["eager"])
    with suppress(ImportError):
        scatter = Scatter()
        if name == "read":
            found["segment_csr"] = partial(packed_reads, scatter, central)
        elif name not in ("scores", "scatter_copy", "gru_gates"):  # these have no use for it
            found["segment_csr"] = partial(operator, scatter)
    return found


def timed(
    operators: dict[str, Operator], inputs: list[Tensor], rounds: int
) -> tuple[dict[str, float], Ratio]:
    """The median milliseconds of each, and the kernel's speed-up over the fastest other one."""
    given = torch.randn_like(operators["kernel"](*inputs))

    def turn(operator: Operator) -> None:
        for _ in range(CALLS):
            torch.autograd.grad(operator(*inputs), inputs, given)
        if given.is_cuda:
            torch.cuda.synchronize()

    seconds = interleaved({name: partial(turn, one) for name, one in operators.items()}, rounds)
    times = {name: 1000 * statistics.median(taken) / CALLS for name, taken in seconds.items()}
    fastest = min(times.keys() - {"kernel"}, key=times.__getitem__)
    return times, Ratio.of(seconds[fastest], seconds["kernel"])


def table(args: argparse.Namespace, packed: PackedGraph) -> dict[str, Ratio]:
    print(f"\n{machine(args.device)}\n\n| Operator | {' | '.join(COLUMNS.values())} | Speed-up |")
    print(f"{'|---' * (2 + len(COLUMNS))}|")
    torch.compiler.reset()  # its code depends on the number of threads
    ratios = {}
    for name, (operator, shapes) in cases(packed).items():
        inputs = [torch.randn(shape, device=args.device, requires_grad=True) for shape in shapes]
        others = rivals(name, operator, packed.central, not args.no_compile)
        others["eager"](*inputs)  # fills the twins' caches before they are compiled
        kernel: Operator = partial(operator, GraphOps("native"))
        times, ratios[name] = timed({"kernel": kernel, **others}, inputs, args.rounds)
        cells = " | ".join(f"{times[c]:.2f}" if c in times else "" for c in COLUMNS)
        print(f"| `{name}` | {cells} | {ratios[name]} |", flush=True)
    return ratios


def real_batch(args: argparse.Namespace) -> PackedGraph:
    graph = open_graph("conceptnet")
    prior = response_prior(graph, pairs(args, "train"), exact=True)
    retriever = Retriever(graph, Limits(two_hop=100), prior=prior, exact=True)
    ids, relations = np.arange(graph.num_concepts), np.arange(len(graph.relations))
    index = GraphIndex(graph, ids, relations, ids, WORDS, len(relations))
    subgraphs = [retriever.retrieve(post) for post, _ in pairs(args, "test")[: args.batch]]
    return index.pack(subgraphs).to(args.device)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, default=30)
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    keep_freed_memory()  # as training does; page faults would slow the rivals most
    packed = real_batch(args)
    central, two_hop = len(packed.central) / args.batch, len(packed.two_hop) / args.batch
    print(f"Milliseconds in float32 for a batch of {args.batch}, ", end="")
    print(f"with {central:.0f} central and {two_hop:.0f} two-hop concepts an example")
    title = "Kernels, against the fastest rival"
    record(args.out, f"operators-{args.device}", title, table(args, packed))
    if args.device == "cpu" and torch.get_num_threads() > 1:
        torch.set_num_threads(1)
        record(args.out, "operators-one-thread", f"{title}, on one thread", table(args, packed))


if __name__ == "__main__":
    main()
