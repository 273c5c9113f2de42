"""What a model may ask of a training run before its last stage: the data, and earlier stages."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from concept_io import sha256_of

from ..checkpoint import Checkpoint, read_checkpoint
from ..config import Options
from ..replies import Facts
from .processes import wait_for_all
from .stamps import Stamp, claim

log = logging.getLogger(__name__)

SUBSET = "subset"  # the shelf of episodes in a survey's folder

Start = Callable[[], Mapping[str, Any]]  # makes the checkpoint that a stage starts from


class Episode(list[tuple[str, list[str]]]):
    """Each text, with its labels."""

    facts: Mapping[int, Facts] = {}  # by the place of the text that brings them

    @property
    def record(self) -> list[Any]:
        """In JSON's types. A text that brings facts has them after its labels."""
        return [[*pair, self.facts[i]] if i in self.facts else pair for i, pair in enumerate(self)]


class _Turns(NamedTuple):
    turns: list[str]
    responses: list[int]  # the turns that are labels


class Conversation(_Turns):
    """It unpacks as `turns, responses`, whatever else it has."""

    facts: Facts = ()  # its own, from all of its messages
    paths: Mapping[int, Sequence[Facts]] = {}  # by response turn: the annotated ways to it

    def __new__(
        cls,
        turns: list[str],
        responses: list[int],
        facts: Facts = (),
        paths: Mapping[int, Sequence[Facts]] | None = None,
    ) -> Self:
        conversation = super().__new__(cls, turns, responses)
        conversation.facts, conversation.paths = facts, paths or {}
        return conversation


class Corpus(Protocol):
    @property
    def source(self) -> str:
        """How an error names it."""

    def conversations(self, fold: str = "train") -> Iterator[Conversation]:
        """One ordered pass."""

    def opened(self) -> AbstractContextManager[tuple[str | None, Iterator[Episode]]]:
        """A fingerprint of the training episodes, if they have one, and one pass over them."""


class Budget(NamedTuple):
    """A stage ends at the first of its limits. None is no limit."""

    steps: int | None = None
    seconds: float | None = None
    epochs: float | None = None


@dataclass(frozen=True)
class Stage:
    """An earlier stage. It is a loop of its own, and its files end in `.NAME`."""

    name: str
    model: str
    share: float  # of the last stage's budget, which it gets unless it has one of its own
    budget: Budget
    changes: Options = field(default_factory=dict)  # to the run's flags
    subset: Path | None = None  # a survey's folder, if it trains on that subset alone

    def limits(self, last: Budget) -> Budget:
        """A subset is already its share of the data, so its epochs are not scaled."""
        if any(self.budget):
            return self.budget
        return Budget(
            last.steps and max(1, math.ceil(self.share * last.steps)),
            last.seconds and max(1e-3, self.share * last.seconds),
            last.epochs and last.epochs * (1 if self.subset else self.share),
        )


class Run(ABC):
    """One `train_model` command."""

    model_file: Path
    corpus: Corpus
    given: Options  # the flags that were typed

    @property
    @abstractmethod
    def stamp(self) -> Stamp:
        """Of the data for training and for validation."""

    def stamp_with(self, parent: Checkpoint | None, flags: Options, **digests: str) -> Stamp:
        """For a stage that also depends on the model that is fine-tuned, and on these."""
        origin = {"model to fine-tune": sha256_of(Path(parent.path)) if parent else ""}
        return self.stamp.and_also(origin | digests, flags)

    @abstractmethod
    def locate(self, model_file: str) -> str:
        """The path of a model that may be named as in a zoo."""

    @abstractmethod
    def train(self, stage: Stage, model_file: str, start: Start) -> None:
        """Run a stage's loop, or resume it. It leaves its best model in `model_file`."""

    def stage(self, stage: Stage, stamp: Stamp, start: Start) -> Checkpoint:
        """The best model of an earlier stage, which is trained unless a past run finished it."""
        model_file = f"{self.model_file}.{stage.name}"
        done = Path(f"{model_file}.done")
        claim(model_file, stamp)
        if done.exists() and Path(model_file).exists():
            log.info(f"The {stage.name} is already trained: {model_file}")
        else:
            log.info(f"Training the {stage.name}: {model_file}")
            wait_for_all()
            done.unlink(missing_ok=True)
            self.train(stage, model_file, start)
            wait_for_all()
            done.touch()
            log.info(f"The {stage.name} is trained.")
        return read_checkpoint(model_file, stage.model)
