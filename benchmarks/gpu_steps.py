"""Examples a second, and how often the host waits for the GPU, in a training step.

torch itself reports each wait. Every row has a process of its own, which a fault may end.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from _common import NO_EVALUATION, argument_parser, machine, task_flags
from parlai.scripts.train_model import TrainLoop, setup_args
from parlai.utils import logging

_CONCEPTFLOW = "-m conceptflow --concept-embeddings random"
# The flags, and by how much the batch is divided.
ROWS = {
    "ConceptFlow, `--two-hop frequency`": (f"{_CONCEPTFLOW} --two-hop frequency", 1),
    "The same with CUDA graphs": (f"{_CONCEPTFLOW} --two-hop frequency --cuda-graphs true", 1),
    "ConceptFlow with its selector": (f"{_CONCEPTFLOW} --selector-max-train-steps 1", 1),
    "Mask & Focus": ("-m mask_focus --score lift --min-score 0 --hred-max-train-steps 1", 4),
}
_COUNTED = 5  # steps


def rate(world: Any, seconds: float, on_gpu: bool) -> float:
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    world.reset_metrics()
    wait()
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        world.parley()
    wait()
    return float(world.report()["exs"]) / (time.perf_counter() - start)


def waits(world: Any) -> str:
    """In a step, and the lines that cause them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        for _ in range(_COUNTED):
            world.parley()
        torch.cuda.set_sync_debug_mode("default")
    found = (one for one in caught if "called a synchronizing" in str(one.message))
    lines = Counter(f"{Path(one.filename).name}:{one.lineno}" for one in found)
    return f"{lines.total() / _COUNTED:g} ({', '.join(dict(lines.most_common(4)))})"


def measure(args: argparse.Namespace, model_file: Path) -> str:
    (own, divisor), on_gpu = ROWS[args.row], args.device == "cuda"
    flags = [*own.split(), "--preset", args.preset, *task_flags(args), *NO_EVALUATION]
    flags += ["-bs", batch := max(1, args.batch // divisor), "-mf", model_file, "--seed", 1]
    flags += ["--kg", "conceptnet"] * own.startswith(_CONCEPTFLOW) + ["--no-cuda"] * (not on_gpu)
    logging.disable()
    world = TrainLoop(setup_args().parse_args(list(map(str, flags)))).world
    try:
        for _ in range(args.warm_up):
            world.parley()
        found = rate(world, args.seconds, on_gpu)
        return f"| {args.row} | {batch} | {found:,.0f} | {waits(world) if on_gpu else 'no GPU'} |"
    finally:
        world.shutdown()


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--warm-up", type=int, default=60, help="Steps; workers queue up to 48.")
    parser.add_argument("--seconds", type=float, default=10, help="Of timed steps.")
    parser.add_argument("--row", choices=ROWS, help="Measure only this one.")
    args = parser.parse_args()
    if args.row:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(args, Path(folder, "model")))
        return
    lines, failed = [], False
    for row in ROWS:
        command = [sys.executable, *sys.argv, "--row", row]
        ended = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        failed |= bool(ended.returncode)
        lines += [f"| {row} | | failed | |"] if ended.returncode else ended.stdout.splitlines()[-1:]
        print(lines[-1], file=sys.stderr)  # in case the time runs out
    print(f"\n{machine(args.device)}, --preset {args.preset}\n")
    print("| Model | Batch | Examples a second | Waits in a step |\n|---|---|---|---|")
    print("\n".join(lines))
    sys.exit(failed)


if __name__ == "__main__":
    main()
