"""What our teachers share: serving conversations that are already split."""

import hashlib
import re
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from parlai.core.message import Message
from parlai.core.teachers import FixedDialogTeacher
from parlai.utils.data import DatatypeHelper
from parlai.utils.distributed import get_rank, num_workers

from concept_io import InputError, Shelf, add_metric_flags, training_order
from parlai_concepts.metrics import (
    GROUNDING,
    GROUPS,
    Example,
    Grounds,
    Makers,
    conversation_of,
    walked_in,
)

from ._corpus_metrics import CorpusMetrics
from ._record import Record

_Episode = list[tuple[dict[str, Any], Grounds]]


class _Data:
    """One split, shared by all copies of a teacher. Each process evaluates on a share of it."""

    def __init__(self, shelf: Shelf, opt: Any) -> None:
        self.shelf, self.positions, self.num_examples = shelf, range(len(shelf)), shelf.num_examples
        counts = shelf.episode_counts()
        if not DatatypeHelper.is_training(opt["datatype"]) and num_workers() > 1:
            self.positions = self.positions[get_rank() :: num_workers()]
            counts = counts[get_rank() :: num_workers()]
            self.num_examples = sum(len(Record.of(shelf[p]).responses) for p in self.positions)
        self.num_episodes = int(counts.sum())
        self._ends = counts.cumsum() if self.num_episodes > len(counts) else None
        # A conversation's episodes are served together, so that an agent can read it once.
        self.order = (i for place in training_order(len(shelf), opt) for i in self._episodes(place))
        self._last: tuple[int, _Episode] = (-1, [])

    def _episodes(self, place: int) -> range:
        if self._ends is None:
            return range(place, place + 1)
        return range(self._ends[place - 1] if place else 0, self._ends[place])

    def episode(self, index: int) -> _Episode:
        if (last := self._last)[0] != index:
            place = index if self._ends is None else int(self._ends.searchsorted(index, "right"))
            position = self.positions[place]
            record, part = Record.of(self.shelf[position]), index - self._episodes(place).start
            messages = record.messages(part, self.shelf.stable_id(position))
            last = self._last = index, list(zip(messages, record.grounds(part), strict=True))
        return last[1]


class ConversationTeacher(FixedDialogTeacher):
    """Serves a shelf of `Record`s."""

    NAME: ClassVar[str]
    METRICS_KG: ClassVar[str] = "none"
    USUAL_METRICS: ClassVar[tuple[str, ...]] = tuple(group for group in GROUPS if group != "ubuntu")

    _heard: list[str]  # the turns of this episode so far, in evaluation
    _grounds: dict[str, Grounds]  # of this episode, by `example_id`

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        super().add_cmdline_args(parser, partial_opt)
        add = parser.add_argument_group("Splitting").add_argument
        add(
            "--dialog-split",
            choices=["auto", "none"],
            default="auto",
            help="With auto, the data is split by its files' names, or else by a hash of each "
            "opening. With none, every datatype gets all of it.",
        )
        add(
            "--dialog-seed",
            type=int,
            default=0,
            help="Seed the hash that splits the data and draws subsets.",
        )
        add = parser.add_argument_group("Reply Metrics").add_argument
        add(
            "--reply-metrics",
            default="auto",
            help="Score replies with these metrics: auto, none, or some of "
            f"{','.join(GROUPS)},{GROUNDING}.",
        )
        add(
            "--metrics-kg",
            help=f"Count the concepts of this graph in replies. The default is {cls.METRICS_KG}.",
        )
        add_metric_flags(add)
        return parser

    @abstractmethod
    def load(self, opt: Any, split: str) -> Shelf:
        """The conversations of `train`, `valid` or `test`."""

    def grounding(self) -> Makers:
        """The metrics that read the facts and annotations of this data."""
        return {}

    def __init__(self, opt: Any, shared: Any = None) -> None:
        self.id, self._grounds = self.NAME, {}
        self.corpus_metrics: CorpusMetrics = (
            shared["corpus_metrics"]
            if shared
            else CorpusMetrics(
                {**opt, "metrics_kg": opt.get("metrics_kg") or self.METRICS_KG},
                self.USUAL_METRICS,
                self.grounding,
            )
        )
        super().__init__(opt, shared)
        if shared:
            self.data: _Data = shared["data"]
        else:
            split = DatatypeHelper.fold(opt["datatype"])
            if not (conversations := self.load(opt, split)):
                advice = (
                    "add conversations that differ, or serve all of them with --dialog-split none"
                )
                raise InputError(f"{self.NAME} has nothing left for the {split} split; {advice}")
            self.data = _Data(conversations, opt)
        self.reset()

    @property
    def fingerprint(self) -> str | None:
        """A digest of the records that are served, so moving or touching a file leaves it alone.

        A user's subclass may serve anything, and has none.
        """
        if not re.fullmatch(rf"{__package__}\.\w+", type(self).__module__):
            return None
        served = [self.data.shelf.digest, bool(self.opt.get("redact")), self.opt.get("mutators")]
        served += ["without facts"] * (not self.opt.get("dialog_facts", True))
        return f"{self.NAME}-{hashlib.sha256(repr(served).encode()).hexdigest()[:24]}"

    def share(self) -> dict[str, Any]:
        return {**super().share(), "data": self.data, "corpus_metrics": self.corpus_metrics}

    def custom_evaluation(self, teacher_action: Any, labels: Any, model_response: Any) -> None:
        if labels and not self.training and model_response.get("text") is not None:
            self._heard += teacher_action.get("turns") or [teacher_action.get("text") or ""]
            conversation = conversation_of(teacher_action.get("example_id"))
            example = Example(model_response["text"], "", tuple(self._heard), None, conversation)
            grounds = self._grounds.get(teacher_action.get("example_id"), Grounds())
            grounds = grounds._replace(walked=walked_in(model_response) if grounds.paths else None)
            self.corpus_metrics.add(example._replace(grounds=grounds).against(labels))
            self._heard = [] if teacher_action.get("episode_done") else [*self._heard, labels[0]]

    def report(self) -> dict[str, Any]:
        return {**super().report(), **self.corpus_metrics.report()}

    def reset(self) -> None:
        super().reset()
        self._heard = []
        self.corpus_metrics.clear()

    def reset_metrics(self) -> None:
        super().reset_metrics()
        self.corpus_metrics.clear()

    def num_episodes(self) -> int:
        return self.data.num_episodes

    def num_examples(self) -> int:
        return self.data.num_examples

    def next_episode_idx(self, num_eps: int | None = None, loop: bool | None = None) -> int:
        """Shuffle for training. ParlAI draws with replacement, missing 37% in each epoch."""
        if self.training and ("ordered" not in self.datatype or self.opt.get("serving")):
            return next(self.data.order)
        return int(super().next_episode_idx(num_eps, loop))

    def get(self, episode_idx: int, entry_idx: int = 0) -> Message:
        fields, grounds = self.data.episode(episode_idx)[entry_idx]
        message = Message(fields)
        if not entry_idx:
            self._grounds = {}
            if grounds.facts and self.opt.get("dialog_facts", True):
                message["facts"] = [list(fact) for fact in grounds.facts]
        if not self.training:
            self._grounds[message["example_id"]] = grounds
        elif grounds.paths:
            message["paths"] = [[list(fact) for fact in path] for path in grounds.paths]
        return message


def add_facts_flag(add: Callable[..., object]) -> None:
    add(
        "--dialog-facts",
        type="bool",
        default=True,
        help="Give the model each conversation's own facts. The metrics know them either way.",
    )
