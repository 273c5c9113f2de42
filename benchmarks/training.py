"""Examples a second through `parlai train_model` at the paper's size, beside ParlAI's seq2seq.

All read the same pairs in the same order, with the same dictionary. Retrieval is inside the timed
steps. `--batches` times ConceptFlow alone, and `--perplexity` compares the precisions' results.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from _common import (
    NO_EVALUATION,
    PAPER,
    SEQ2SEQ,
    argument_parser,
    machine,
    parlai,
    perplexities,
    task_flags,
    train,
)
from _timing import Ratio, interleaved, record
from _training import Trainer, trainer
from torch.utils._python_dispatch import TorchDispatchMode

from parlai_concepts.metrics.bootstrap import interval
from parlai_concepts.nn import has_fast_bf16
from parlai_concepts.ops import _cpu

BATCH, STEPS_A_TURN, LOGGED = 30, 2, 5
FREQUENCY = (*PAPER, "--two-hop", "frequency")
STOCK = "`seq2seq`, float32"
OURS = {
    "ConceptFlow, float32": (*FREQUENCY, "--precision", "fp32"),
    "ConceptFlow, bfloat16": (*FREQUENCY, "--precision", "bf16"),
    "With the selector, float32": (*PAPER, "--precision", "fp32", "--selector-max-train-steps", 1),
}
_PRODUCTS = {"mm", "addmm", "bmm", "_linear_pointwise", "_reorder_linear_weight"}
_PRODUCTS |= {"multiply", "multiply_panels", "pack_panels"}  # our kernels


class Products(TorchDispatchMode):
    """The time of the matrix products, with the rearranging of their factors."""

    seconds = 0.0

    def timed(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        result = function(*args, **kwargs)
        self.seconds += time.perf_counter() - start
        return result

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(self.timed, func) if func.overloadpacket.__name__ in _PRODUCTS else func
        return call(*args, **kwargs or {})


def shares(steps: int, loop: Any) -> Ratio:
    """Each batch runs plainly, and again with a clock around each product, which slows the rest."""
    launch, inside, whole = _cpu.launch, [], []

    def clocked(kernel: str, units: int, work: int, *arguments: Any) -> None:
        call = partial(products.timed, launch) if kernel in _PRODUCTS else launch
        call(kernel, units, work, *arguments)

    batches, act = [], loop.agent.batch_act

    def noted(observations: Any) -> Any:
        batches.append(observations)
        return act(observations)

    loop.agent.batch_act = noted
    for _ in range(steps):
        start = time.perf_counter()
        loop.world.parley()
        whole.append(time.perf_counter() - start)
        with Products() as products:
            _cpu.launch = clocked
            act(batches.pop())
            _cpu.launch = launch
        inside.append(products.seconds)
    return Ratio.of(inside, whole)


def compare(args: argparse.Namespace, folder: Path) -> None:
    shared = (*task_flags(args), "-dt", "train:ordered", "-bs", BATCH, *NO_EVALUATION)
    shared += ("--dict-file", folder / "dict")
    fast = has_fast_bf16(torch.device("cpu"))
    runs = {name: flags for name, flags in OURS.items() if fast or "bf16" not in flags}
    with ExitStack() as stack:
        trainers: dict[str, Trainer] = {}
        for number, (name, flags) in enumerate((runs | {STOCK: SEQ2SEQ}).items()):
            trainers[name] = trainer(stack, folder / str(number), STEPS_A_TURN, *flags, *shared)
            if not number:
                trainers[name].peak_gb()  # the first writes the dictionary
        for one in trainers.values():
            one.peak_gb()
        seconds = interleaved(trainers, args.rounds)
        ratios = {name: Ratio.of(seconds[STOCK], seconds[name]) for name in runs}
        reports = trainers[next(iter(runs))].reports[1:]
        for key in ("central", "two_hop", "llen"):
            print(f"{key} {np.mean([report[key] for report in reports]):.1f}; ", end="")
        print(f"{args.rounds} rounds of {STEPS_A_TURN} steps of {BATCH} examples\n")
        columns = "Examples a second | Peak GB | Times as fast as `seq2seq` | Share in products"
        print(f"| Model | {columns} |\n{'|---' * 5}|")
        for name in (STOCK, *runs):
            rate = STEPS_A_TURN * BATCH / statistics.median(seconds[name])
            row = f"| {name} | {rate:.1f} | {trainers[name].peak_gb():.2f} | {ratios.get(name, '')}"
            share = (
                trainers[name].ask(partial(shares, 5)) if "frequency" in runs.get(name, ()) else ""
            )
            print(f"{row} | {share} |", flush=True)
    record(args.out, "training-cpu", "Training, against seq2seq", ratios)


def alone(args: argparse.Namespace, folder: Path) -> None:
    """Whole commands, which on a GPU have background workers."""
    print("| Batch | Examples a second | Peak GB |\n|---|---|---|")
    for batch in args.batches or [BATCH]:
        budget = ("-bs", batch, "-tstep", args.steps + args.warm_up, "-lstep", LOGGED, "-veps", -1)
        flags = (*FREQUENCY, *task_flags(args), *NO_EVALUATION, *budget, "--seed", 1)
        stats, memory = train(folder / str(batch), *flags, *["--no-cuda"] * (args.device == "cpu"))
        first, *timed = (r for r in stats["train_reports"] if r["train_steps"] >= args.warm_up)
        examples, seconds = (timed[-1][key] - first[key] for key in ("total_exs", "train_time"))
        print(f"| {batch} | {examples / seconds:,.1f} | {memory:.2f} |", flush=True)


def precisions(args: argparse.Namespace, folder: Path) -> None:
    """The last run shows how far chance alone moves the result."""
    model = ["-m", "conceptflow", "--preset", "small", "--two-hop", "frequency"]
    model += ["--concept-embeddings", "random", "--lr-scheduler", "linear"]
    shared = (*task_flags(args), *["--no-cuda"] * (args.device == "cpu"))
    print(f"{args.perplexity:,} steps of 32 pairs\n")
    print(f"| Precision | Seed | Validation `ppl` | Change, with its 95% interval |\n{'|---' * 4}|")
    drawn = []
    for precision, seed in (("fp32", 1), ("bf16", 1), ("fp32", 2)):
        file, log = folder / f"{precision}-{seed}", folder / f"{precision}-{seed}.jsonl"
        run = ("--precision", precision, "--seed", seed, "-tstep", args.perplexity, "-veps", -1)
        train(file, *model, *shared, *NO_EVALUATION, *run, "-vstep", -1)
        scoring = ("-dt", "valid", "-bs", 32, "--skip-generation", "false", "--world-logs", log)
        parlai(folder / "eval.log", "eval_model", "-mf", file, *shared, *scoring)
        drawn.append(perplexities(log, 1000))
        low, high = interval(changes := drawn[-1] / drawn[0] - 1)
        change = f"{changes[0]:+.2%} ({low:+.2%} to {high:+.2%})" if len(drawn) > 1 else ""
        print(f"| {precision} | {seed} | {drawn[-1][0]:.2f} | {change} |", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batches", type=int, nargs="+", help="Time ConceptFlow alone at these.")
    parser.add_argument("--steps", type=int, default=30, help="For --batches; a multiple of 5.")
    parser.add_argument("--warm-up", type=int, default=LOGGED, help="Likewise.")
    parser.add_argument("--perplexity", type=int, metavar="STEPS", help="Of `--preset small`.")
    args = parser.parse_args()
    print(f"{machine(args.device)}\n")
    timing = alone if args.batches or args.device == "cuda" else compare
    with tempfile.TemporaryDirectory() as name:
        (precisions if args.perplexity else timing)(args, Path(name))


if __name__ == "__main__":
    main()
