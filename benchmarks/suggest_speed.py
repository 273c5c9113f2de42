"""`suggest`'s rate in int8 beside the plain path's, from a conversation to its suggestions.

python benchmarks/suggest_speed.py run/airlines.csv

The model is built once, and kept under --out. Each round has its own messages of the valid split.
"""

import argparse
import random
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from _common import machine
from _timing import Ratio, interleaved, record
from parlai.core.params import ParlaiParser

from parlai_agents.training.corpus import conversations
from parlai_concepts import Chatbot
from parlai_concepts.engine import Engine
from parlai_concepts.models.suggest.reader import Reader

ROUNDS, CONVERSATIONS = 7, 1500
ENGINES: tuple[Engine, ...] = ("plain", "int8")
Contexts = Sequence[Sequence[str]]


def replying(model: Path, deciding: int, engine: Engine) -> Callable[[Contexts], object]:
    chatbot = Chatbot.load(model, engine=engine, deciding_words=deciding)
    return lambda contexts: [chatbot.reply(turns[-1], turns[:-1]) for turns in contexts]


def encoding(engine: Engine) -> Callable[[Contexts], object]:
    """Of so many texts, the plain path takes bfloat16 where that is fast."""
    reader = Reader("", tuned=False, engine=engine)
    return lambda contexts: reader.read([turns[-1] for turns in contexts])


def rounds(work: Callable[[Contexts], object], contexts: Contexts, each: int) -> Iterator[object]:
    return (work(contexts[start : start + each]) for start in range(0, len(contexts), each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", help="A table of conversations, in which `agent` replies.")
    parser.add_argument("--out", type=Path, default=Path("run/benchmarks"))
    args = parser.parse_args()
    task = ["-t", "dialog_file", "--dialog-source", args.log, "--dialog-speaker", "agent"]
    if not (model := args.out / "suggest-speed/model").exists():
        command = [str(Path(sys.executable).with_name("parlai-concepts")), "train_model"]
        flags = ["-m", "suggest", "--dialog-subset", str(CONVERSATIONS), "-mf", str(model)]
        subprocess.run([*command, *task, *flags], check=True, stdout=sys.stderr)
    held_out = conversations(ParlaiParser(True, False).parse_args(task), "valid")
    contexts = [turns[:reply] for turns, replies in held_out for reply in replies if reply]
    random.Random(0).shuffle(contexts)
    works: dict[str, tuple[Callable[[Engine], Callable[[Contexts], object]], int]] = {
        "Replies": (partial(replying, model, 3), 20),
        "Replies without deciding words": (partial(replying, model, 0), 40),
        "Turns encoded for the index": (encoding, 256),
    }
    print(f"| A second, on {machine()} | {' | '.join(ENGINES)} | Ratio |\n|---|---|---|---|")
    ratios = {}
    for name, (work, most) in works.items():
        each = min(most, len(contexts) // (ROUNDS + 1))
        turns = {engine: rounds(work(engine), contexts, each).__next__ for engine in ENGINES}
        seconds = interleaved(turns, ROUNDS).values()
        ratios[name] = Ratio.of(*seconds)
        rates = " | ".join(f"{each / median(own):.1f}" for own in seconds)
        print(f"| {name} | {rates} | {ratios[name]} |")
    record(args.out, "suggest", "suggest in int8, against the plain path", ratios)


if __name__ == "__main__":
    main()
