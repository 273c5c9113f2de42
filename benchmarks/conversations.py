"""HRED and Mask & Focus at `--preset small`: training, and the probe and growth if asked.

All run as `parlai` commands. ParlAI's `hred` gets the same dictionary, widths and layers,
but it has LSTMs and cannot tie its tables of words.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from _common import NO_EVALUATION, machine, parlai, train
from _timing import Ratio, interleaved, record
from _training import trainer
from parlai.core.params import ParlaiParser

from concept_io import UTTERANCE_END, split_technical
from parlai_agents.training.corpus import conversations

WARM_UP = 5
HRED = ("-m", "baselines/hred", "--preset", "small")
STOCK = (
    *("-m", "hred", "-hs", 256, "-esz", 128, "-nl", 1, "--dropout", 0.2),
    *("--optimizer", "adamw", "-lr", 4e-3, "--gradient-clip", 1, "--lr-scheduler", "none"),
    *("--dict-tokenizer", "space", "--text-truncate", 64, "--label-truncate", 64),
)
TURNS = (10, 30, 100)
_CONVERSATIONS = 4  # in a batch, so that the longest stay within the limit on its rows


def timed(model_file: Path, steps: int, *flags: object) -> tuple[float, float, float]:
    """Responses a second, responses a step, and peak memory in GB."""
    budget = ("-tstep", steps + WARM_UP, "-lstep", WARM_UP, "-veps", -1, "--seed", 1, "--no-cuda")
    stats, memory = train(model_file, *flags, *NO_EVALUATION, *budget)
    first, *_, last = stats["train_reports"]
    responses, seconds = (last[key] - first[key] for key in ("total_exs", "train_time"))
    return responses / seconds, responses / steps, memory


def corpus(task: tuple[str, ...]) -> list[list[str]]:
    """The training conversations, with spaces between our tokens."""
    opt = ParlaiParser(True, False).parse_args(list(task))
    return [[" ".join(split_technical(t)) for t in c.turns] for c in conversations(opt)]


def write(path: Path, dialogues: list[list[str]]) -> tuple[object, ...]:
    lines = (
        json.dumps({"messages": [t.replace(UTTERANCE_END, "\n") for t in d]}) for d in dialogues
    )
    path.write_text("\n".join(lines))
    return "-t", "ubuntu_dialogs", "--ubuntu-source", path


def parameters(loop: Any) -> int:
    return sum(weights.numel() for weights in loop.agent.model.parameters())


def speeds(args: argparse.Namespace, folder: Path, rows: int, *focus: object) -> float:
    """HRED's responses a second. :param rows: the responses in one of its steps."""
    stock = (*STOCK, *args.spaced, "--dict-file", folder / "hred.dict")
    runs = {
        "`baselines/hred`": (4, *HRED, *args.task, *args.precision),
        "`mask_focus`": (4, *focus, *args.task, *args.precision),
        # It pads every context to the batch's longest, so its best batch may be smaller than ours.
        **{
            f"ParlAI's `hred`, batch {n}": (1 + rows // n // 2, *stock, "-bs", n)
            for n in (32, rows)
        },
    }
    with ExitStack() as stack:
        trainers = {
            name: trainer(stack, folder / str(number), *flags, *NO_EVALUATION)
            for number, (name, flags) in enumerate(runs.items())
        }
        sizes = {name: one.ask(parameters) for name, one in trainers.items()}
        seconds = interleaved(trainers, args.rounds)
    rates = {
        name: [r["exs"] / taken for r, taken in zip(one.reports[1:], seconds[name], strict=True)]
        for name, one in trainers.items()
    }
    hred, masked, *others = rates
    best = max(others, key=lambda name: statistics.median(rates[name]))
    ratios = {
        hred: f"{(ratio := Ratio.of(rates[hred], rates[best]))} times ParlAI's",
        masked: f"{Ratio.of(rates[masked], rates[hred])} of our HRED",
    }
    print(f"| Model | Parameters | Responses a second | Ratio |\n{'|---' * 4}|")
    for name in (*others, hred, masked):
        figures = f"{sizes[name] / 1e6:.1f}M | {statistics.median(rates[name]):.1f}"
        print(f"| {name} | {figures} | {ratios.get(name, '')} |")
    record(args.out, "hred", "HRED, against ParlAI's", {"training": ratio})
    return statistics.median(rates[hred])


def probe(args: argparse.Namespace, folder: Path, epoch: float) -> None:
    began = time.monotonic()
    flags = ("-mf", folder / "hred", *args.task, *args.precision, "--no-cuda", "--min-score", -1)
    parlai(folder / "probe.log", "learn_concepts", *flags, "--out", folder / "probed.tsv")
    taken = time.monotonic() - began
    print(f"\nThe probe took {taken:.0f} s, which is {taken / epoch:.2f} of an epoch of HRED.")


def growth(args: argparse.Namespace, folder: Path, turns: list[str], *flags: object) -> str:
    cells, rng = [], random.Random(0)
    for length in TURNS:
        task = write(folder / f"{length}.jsonl", [rng.sample(turns, length) for _ in range(200)])
        with tempfile.TemporaryDirectory(dir=folder) as name:
            batch = ("-bs", _CONVERSATIONS, "--dict-file", folder / "hred.dict")
            rate, rows, memory = timed(Path(name, "model"), 10, *flags, *task, *batch)
        cells.append(f"{rows / rate:.2f} s, {memory:.2f} GB")
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ubuntu-source", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--probe", action="store_true", help="Also time `learn_concepts`.")
    parser.add_argument("--growth", action="store_true", help="Also time longer conversations.")
    parser.add_argument("--precision", default="fp32", choices=["fp32", "bf16"])
    parser.add_argument("--out", type=Path, default=Path("run/benchmarks"))
    args = parser.parse_args()
    args.task = ("-t", "ubuntu_dialogs", "--ubuntu-source", args.ubuntu_source)
    args.precision = ("--precision", args.precision)
    print(f"{machine()}\n")
    with tempfile.TemporaryDirectory() as name:
        folder, dialogues = Path(name), corpus(args.task)
        _, rows, _ = timed(folder / "hred", WARM_UP, *HRED, *args.task, *args.precision)
        args.spaced = write(folder / "spaced.jsonl", dialogues)
        # A barely trained HRED's probe gives rare words, which would spare Mask & Focus its q.
        bank = folder / "bank.tsv"
        parlai(folder / "lift.log", "learn_concepts", *args.task, "--score", "lift", "--out", bank)
        focus = ("-m", "mask_focus", "--hred-model", folder / "hred", "--concept-bank", bank)
        rate = speeds(args, folder, round(rows), *focus)
        if args.probe:
            probe(args, folder, sum(len(turns) - 1 for turns in dialogues) / rate)
        if args.growth:
            lengths = " | ".join(map(str, TURNS))
            print(f"\n| A step of {_CONVERSATIONS} conversations | {lengths} turns |")
            print("|---" * (1 + len(TURNS)) + "|")
            turns = [turn for dialogue in dialogues for turn in dialogue]
            for model in (HRED, focus):
                print(f"| {model[1]} | {growth(args, folder, turns, *model, *args.precision)} |")


if __name__ == "__main__":
    main()
