"""Runs of `parlai train_model` that take turns, each in a process of its own."""

import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from parlai.scripts import train_model

Question = Callable[[Any], Any]  # about ParlAI's training loop


class Trainer:
    """Calling it trains until the next line of the log, whose figures join `reports`."""

    def __init__(self, pipe: Connection, log: Path) -> None:
        self._pipe, self._log = pipe, log
        self.reports: list[dict[str, float]] = []

    def __call__(self) -> None:
        self.reports.append(self.ask(None))

    def ask(self, question: Question | None) -> Any:
        try:
            self._pipe.send(question)
            return self._pipe.recv()
        except (EOFError, OSError):
            sys.exit(f"{self._log.read_text()[-2000:]}\nThat is the end of {self._log}")

    def peak_gb(self) -> float:
        """This also waits for the run to have started."""
        return float(self.ask(_peak_gb))


def _peak_gb(loop: Any) -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _serve(pipe: Connection, log: Path, flags: list[str]) -> None:
    with log.open("w") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    loop = train_model.TrainLoop(train_model.TrainModel.setup_args().parse_args(flags))
    steps = loop.train_steps()
    with suppress(EOFError):
        while True:
            if question := pipe.recv():
                pipe.send(question(loop))
            else:
                pipe.send({name: float(value) for name, value in next(steps).items()})


@contextmanager
def _started(model_file: Path, *flags: object) -> Iterator[Trainer]:
    context, log = multiprocessing.get_context("spawn"), model_file.with_suffix(".log")
    print(f"Starting {model_file.name}; see {log}", file=sys.stderr)
    ours, theirs = context.Pipe()
    arguments = [*map(str, ("-mf", model_file, *flags))]
    process = context.Process(target=_serve, args=(theirs, log, arguments))
    process.start()
    theirs.close()
    try:
        yield Trainer(ours, log)
    finally:
        ours.close()
        process.join(10)
        process.kill()


def trainer(stack: ExitStack, model_file: Path, steps: int, *flags: object) -> Trainer:
    """A run on the CPU that takes so many steps a turn, and ends with `stack`."""
    endless = ("-lstep", steps, "-ltim", -1, "-veps", -1, "-vstep", -1, "-stim", -1, "-eps", -1)
    return stack.enter_context(_started(model_file, *flags, *endless, "--seed", 1, "--no-cuda"))
