"""What training, evaluation, chat and packing ask of a model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from concept_io import InputError, tokenize
from kg import Graph, Joined, Subgraph, empty_subgraph

from ..checkpoint import Checkpoint
from ..config import Config
from ..decoding import Decoding
from ..explanations import causes, describe
from ..history import Context, History
from ..nn import has_fast_bf16, mixed_precision
from ..replies import Facts, Reading, Reply, Span, Steering, spans_of
from ..training import Run
from ..vocabulary import END, Lexicon, Vocabulary

C = TypeVar("C", bound=Config)
NO_STEERING = Steering()


@dataclass
class Example:
    """One context, as a model reads it. Only its loss reads `response` and `labels`."""

    context: Context  # of `Turn`s
    ids: list[int]  # the context, or the part of it that a network reads as one row
    length: int  # of `ids` before it was cut
    response: str | None
    steering: Steering
    memo: dict[Hashable, Any]  # its conversation's
    subgraph: Subgraph = field(default_factory=empty_subgraph)
    labels: Sequence[str] = ()  # all right responses, of which `response` is one
    # It is told the reply so far, as far as that is sure, and answers whether to go on.
    watch: Callable[[str], bool] | None = None
    facts: Facts = ()  # its conversation's own


class Figure(NamedTuple):
    """Something to report, for each example. Its mean is that of `sums` over `counts`."""

    sums: Sequence[float]
    counts: Sequence[float] | None = None  # by default, 1 each
    perplexity: bool = False  # report the exponential of the mean


class Unread(Sequence[float]):
    """Numbers on a GPU. The host waits for them only when it looks at them, or in `read_all`."""

    def __init__(self, vector: Tensor) -> None:
        self._vector = vector.detach()
        self._numbers: list[float] | None = None

    @staticmethod
    def read_all(sequences: Iterable[Sequence[float] | None]) -> None:
        """Those of them that are unread, with one wait."""
        unread = (one for one in sequences if isinstance(one, Unread) and one._numbers is None)
        if own := list(dict.fromkeys(unread)):
            numbers = iter(torch.cat([one._vector for one in own]).tolist())
            for one in own:
                one._numbers = list(islice(numbers, len(one)))

    def __len__(self) -> int:
        return self._vector.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __iter__(self) -> Iterator[float]:
        return iter(self._read())

    def _read(self) -> list[float]:
        self.read_all([self])
        return self._numbers or []


def listed(vector: Tensor) -> Sequence[float]:
    """For a `Figure` of a training step, which must not stop between its two passes."""
    return vector.tolist() if vector.is_cpu else Unread(vector)


@dataclass
class Batch:
    examples: Sequence[Example]  # empty in training, where a batch may have to leave a worker
    responses: Sequence[str | None]
    inputs: tuple[Any, ...] = ()  # of the network's encoder
    lexicons: Sequence[Lexicon] = ()  # each example's words. Empty in training.
    targets: Tensor | None = None  # the responses' ids [batch, time]
    named_targets: Tensor | None = None  # if it differs: with one id for each name that is copied
    openings: Sequence[Sequence[int]] = ()  # the ids that each reply must begin with
    figures: dict[str, Figure] = field(default_factory=dict)


class Loss(NamedTuple):
    total: Tensor  # a step minimises this over `tokens`, each summed over all processes
    tokens: Tensor  # or whatever else it is a sum over
    figures: dict[str, Figure]
    log_probs: Tensor | None = None  # of the batch's targets [batch, time]


class Generated(NamedTuple):
    reply: Reply
    fields: dict[str, Any]  # further ones for ParlAI's logs, such as `beam_texts`
    length: int = 0  # in tokens, where it was written token by token


class Unwanted:
    """Tells which words and concepts packing drops, and remembers those that it has told of.

    :param listed: a listed word bars every name that holds it, also with a plural s.
    :param private: each of these bars only itself.
    """

    def __init__(self, listed: Sequence[str] = (), private: Collection[str] = ()) -> None:
        self.listed, self.dropped = list(listed), set[str]()
        self._phrases, self._private = {tuple(tokenize(line)) for line in listed}, set(private)

    def __call__(self, name: str) -> bool:
        tokens = tokenize(name)
        parts = (tokens[start : end + 1] for end in range(len(tokens)) for start in range(end + 1))
        spellings = (
            (*part[:-1], last) for part in parts for last in (part[-1], part[-1].removesuffix("s"))
        )
        if unwanted := name in self._private or not self._phrases.isdisjoint(spellings):
            self.dropped.add(name)
        return unwanted


class Pipeline(ABC, Generic[C]):
    """A model from text to reply. It is made from a checkpoint and its config, and nothing else.

    `featurise` reads one conversation, and `collate` makes a batch of the results. `loss`, `score`
    and `generate` take that batch. None of them changes the pipeline, so one serves many people.
    """

    NAME: ClassVar[str]  # what `-m` takes
    CONFIG: type[C]
    VOCABULARY: ClassVar[type[Vocabulary]] = Vocabulary
    EXPLANATION: ClassVar[str] = ""  # the field in which ParlAI shows `describe`, if it explains
    DETAILS: ClassVar[tuple[str, ...]] = ("attention",)  # the keys that `Reply.details` may have
    STEERS: ClassVar[bool] = False  # whether a request may favour and avoid concepts
    # Whether it reads `Example.facts`. If not, a request's facts reach it by `with_facts`.
    READS_FACTS: ClassVar[bool] = False
    WHOLE_CONVERSATIONS: ClassVar[bool] = False  # then a batch's size counts conversations
    TAKES_STEPS: ClassVar[bool] = True  # if not, what `prepare` returns is the finished model
    HOLDS: ClassVar[str] = ""  # a warning on packing, if the model holds its data word for word
    UNTRAINED: ClassVar[str] = ""  # the zoo's model that runs where no model file is named

    graph: Graph | None = None  # set by `use_graph`

    def __init__(self, config: C, checkpoint: Checkpoint) -> None:
        """The network takes over the checkpoint's weights. The rest is saved again as it is."""
        self.config, self.checkpoint, self.device = config, checkpoint, config.device
        self.vocabulary = self.read_vocabulary()
        self.network = self.build()
        with checkpoint.damage_reported():
            self.network.load_state_dict(checkpoint.pop("model"))
        self.network.to(self.device)

    @classmethod
    @abstractmethod
    def prepare(cls, config: C, run: Run, parent: Checkpoint | None) -> dict[str, Any]:
        """Run any earlier stages, and return the checkpoint that the last one starts from.

        It holds at least `settings`, `words` and the weights, as `model`.

        :param parent: the model that is being fine-tuned.
        """

    @classmethod
    def check_resuming(cls, config: C, checkpoint: Checkpoint) -> None:
        """Refuse to train on with what only a new run can take."""

    def read_vocabulary(self) -> Vocabulary:
        with self.checkpoint.damage_reported():
            return self.VOCABULARY.from_saved(self.checkpoint)

    @abstractmethod
    def build(self) -> Any:
        """Open what the model reads, such as its graph, and return its `torch.nn.Module`."""

    def use_graph(self, graph: Graph | None) -> None:
        """Replace all that comes from the graph. A model that reads one calls this in `build`."""
        self.graph = graph

    def on_graph(self, graph: Graph) -> Self:
        """A pipeline that shares this one's network, and reads another graph."""
        other = copy.copy(self)
        other.use_graph(graph)
        return other

    def with_facts(self, facts: Facts) -> Self:
        """The same, with `facts` added to its graph. This pipeline learns nothing of them."""
        return self.on_graph(Joined(self.graph, facts))

    def history(
        self, turns: Sequence[str] = (), watch: Callable[[str], bool] | None = None
    ) -> History:
        """A conversation of alternating turns, of which the last is the other side's.

        :param watch: as in `Example`. It is called between turns, which may be long.
        """
        history = History(self.config, self.vocabulary)
        for age, turn in zip(range(len(turns), 0, -1), turns, strict=True):
            if age % 2:
                history.hear(turn)
            elif self.config.use_reply != "none":
                history.say(turn)
            if watch:
                watch("")
        return history

    def featurise(
        self,
        history: History,
        response: str | None = None,
        steering: Steering = NO_STEERING,
        training: bool = False,
    ) -> Example:
        ids = history.joined()
        kept = ids[-(self.config.longest_context or 0) :] or [END]  # an encoder needs one token
        kept = kept[::-1] if self.config.history_reversed else kept
        example = Example(history.context, kept, len(ids), response, steering, history.memo)
        example.facts = history.facts
        return example

    @abstractmethod
    def collate(self, examples: Sequence[Example], training: bool = False) -> Batch: ...

    def collate_ahead(self, examples: Sequence[Example]) -> Batch | None:
        """A training batch, perhaps in a background worker. None if that needs a network."""
        return self.collate(examples, training=True)

    @abstractmethod
    def loss(self, batch: Batch, step: int = 0) -> Loss:
        """Of the responses, as in training if the network is in that mode, after `step` updates."""

    @abstractmethod
    def score(self, batch: Batch, candidates: Sequence[Sequence[str]]) -> list[list[float]]:
        """How good each of an example's candidate replies is. Higher is better."""

    @abstractmethod
    def generate(self, batch: Batch, decoding: Decoding) -> list[Generated]: ...

    @property
    def steps_together(self) -> bool:
        """Whether replies that are under way on a server's threads share their steps."""
        return False

    def read_ahead(self, turns: Sequence[str], reply: Reply) -> Iterator[None]:
        """Work that the turn after `reply` will need, in pieces between which it can be dropped."""
        return iter(())

    def describe(self, reply: Reply, heard: str) -> list[str]:
        """Lines that explain a reply to the text `heard`, for a terminal."""
        return list(map(describe, causes(reply.concepts)))

    def linked(self, example: Example, reply: Reply) -> list[Span]:
        """The parts of the last turn that the model took for concepts."""
        return []

    def said(self, reply: Reply) -> list[Span]:
        """The parts of a reply that are its `concepts`."""
        return spans_of(reply.text, [concept["concept"] for concept in reply.concepts])

    def reading(self, example: Example) -> Reading:
        return Reading(len(example.context.window))

    def examples(self) -> list[str]:
        """Messages that the model is likely to answer well, for a newcomer to try."""
        return []

    def subgraph(self, example: Example) -> dict[str, list[Any]]:
        """The names and the triples that the model reads for one example."""
        raise InputError("this model reads no graph")

    def parameter_groups(self) -> list[dict[str, Any]]:
        """For the optimiser. A group may have a rate `lr` of its own."""
        return [{"params": [p for p in self.network.parameters() if p.requires_grad]}]

    def note_epochs(self, epochs: float) -> None:
        """Called after each step of training, with the same number in every process."""

    @property
    def training_type(self) -> torch.dtype:
        precision = self.config.precision
        mixed = precision == "bf16" or (precision == "auto" and has_fast_bf16(self.device))
        return torch.bfloat16 if mixed else torch.float32

    def precision(self) -> AbstractContextManager[None]:
        """Around a forward pass. Evaluation always runs in float32."""
        mixed = self.network.training and self.training_type != torch.float32
        return mixed_precision(self.device) if mixed else nullcontext()

    def leave_training(self) -> None:
        if self.network.training:
            self.network.eval()

    @classmethod
    def own_words(cls, config: C, checkpoint: Checkpoint) -> list[str]:
        """The words and names of the user's that a packed model would hold."""
        raise InputError(f"{cls.NAME} cannot be packed", checkpoint.path)

    @classmethod
    def prune(
        cls, config: C, checkpoint: Checkpoint, unwanted: Unwanted, folder: Path
    ) -> Mapping[str, Any]:
        """The checkpoint to pack, without what is `unwanted`. Other files go into `folder`."""
        raise NotImplementedError
