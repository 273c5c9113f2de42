"""What the benchmarks share: their flags, their results, and running `parlai` as a user would."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from parlai.core.params import ParlaiParser

from concept_io import atomic_file
from parlai_concepts.metrics import read_examples
from parlai_concepts.metrics.example import conversations
from parlai_concepts.metrics.perplexity import drawn_perplexities
from tasks.reddit_teacher import RedditTeacher

# ParlAI's own model without a graph, at the sizes of `--preset paper`.
SEQ2SEQ = (
    *("-m", "seq2seq", "-hs", 512, "-esz", 300, "-nl", 2, "--rnn-class", "gru"),
    *("--attention", "general", "--dropout", 0, "--dict-tokenizer", "space"),
    *("--optimizer", "adamw", "-lr", 1e-4, "--gradient-clip", 5, "--lr-scheduler", "none"),
)
PAPER = ("-m", "conceptflow", "--preset", "paper", "--concept-embeddings", "random")
NO_EVALUATION = ("--skip-generation", "true", "-vme", 1, "--short-final-eval", "true")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--reddit-source", required=True, help="Training pairs.")
    parser.add_argument("--reddit-test", required=True, help="CCM's 10,000 test pairs.")
    parser.add_argument("--out", type=Path, default=Path("run/benchmarks"))
    return parser


def task_flags(args: argparse.Namespace) -> list[str]:
    """The training pairs that the graph links, as it links every test pair."""
    return [
        *("-t", "reddit_conceptnet", "--reddit-linked-by", "conceptnet"),
        *("--reddit-source", args.reddit_source, "--reddit-test", args.reddit_test),
    ]


def pairs(args: argparse.Namespace, datatype: str) -> list[tuple[str, ...]]:
    opt = ParlaiParser(True, False).parse_args([*task_flags(args), "-dt", datatype])
    return list(map(tuple, RedditTeacher(opt).data.shelf))


def machine(device: str = "cpu") -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return f"{torch.get_num_threads()} CPU threads"


def save_svg(figure: Any, path: Path) -> None:
    """With its text as text, and the same bytes on every run."""
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}), atomic_file(path) as draft:
        figure.savefig(draft, format="svg", metadata={"Date": None})


def perplexities(log: Path, samples: int) -> NDArray[np.float64]:
    """That of a world log, and then of samples of its conversations, paired across logs."""
    examples = sorted(read_examples(log, None), key=lambda example: example.name or "")
    return drawn_perplexities(examples, conversations(examples), samples, 0)


def start(log: Path, *command: object) -> subprocess.Popen[bytes]:
    """Start `python -m COMMAND`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    print(f"Running {command[0]}; see {log}", file=sys.stderr)
    with log.open("w") as output:
        arguments = [sys.executable, "-m", *map(str, command)]
        return subprocess.Popen(arguments, stdout=output, stderr=output)


def finish(process: subprocess.Popen[bytes], log: Path) -> float:
    """Wait for a process, and return its peak memory in GB."""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{log.read_text()[-2000:]}\nThat is the end of {log}")
    return usage.ru_maxrss * 1024 / 1e9


@contextmanager
def listening(*command: object) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """`python -m COMMAND` on a free port. Gives its process and its address."""
    arguments = list(map(str, [sys.executable, "-m", *command, "--port", 0]))
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"http://127.*?/", line) for line in process.stdout or ())
            yield process, next(filter(None, found))[0]
        finally:
            process.terminate()


def parlai(log: Path, *command: object) -> float:
    """Run `parlai COMMAND`, and return its peak memory in GB."""
    return finish(start(log, "parlai", *command), log)


def train(model_file: Path, *flags: object) -> tuple[dict[str, Any], float]:
    """Run `parlai train_model`, and return its statistics and its peak memory in GB."""
    memory = parlai(model_file.with_suffix(".log"), "train_model", "-mf", model_file, *flags)
    return json.loads(Path(f"{model_file}.trainstats").read_text()), memory
