"""What the pipeline asks of the two ways in which a graph can reach a reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from kg import Triple

from ...decoding import Hypothesis
from ...pipelines import Batch, Example, Figure
from ...pipelines.paths import Explained
from ...replies import Span, Steering


class Path(NamedTuple):
    names: tuple[str, ...]  # from a concept of the conversation on
    triples: tuple[Triple, ...]
    logit: float  # that a reply takes it


@dataclass
class Prompted(Example):
    """Its `ids` are the prompt."""

    walked: Sequence[Path] = ()  # the walk's best
    paths: Sequence[Path] = ()  # those in the prompt
    facts_text: str = ""
    facts_cut: int = 0  # triples that were chosen, and had no room

    @property
    def turns(self) -> list[str]:
        return [turn.text for turn in self.context.window]


class Said(NamedTuple):
    """A concept of a reply."""

    explained: Explained
    span: Span
    without: Prompted | None  # the example, if the graph lacked the concept's path


class Grounding(ABC):
    @abstractmethod
    def ground(self, example: Prompted, training: bool) -> None:
        """Give it its part of the graph, and its prompt."""

    @abstractmethod
    def offer(self, batch: Batch, steerings: Sequence[Steering], training: bool) -> Any:
        """The names that the head may copy. It also notes the batch's figures."""

    @abstractmethod
    def names(self, example: Prompted) -> list[str]:
        """Those that it is offered."""

    @abstractmethod
    def said(
        self, example: Prompted, offer: Any, row: int, text: str, reply: Hypothesis
    ) -> Iterator[Said]:
        """:param row: the example's, in `offer`."""

    @abstractmethod
    def coverage(self, batch: Batch) -> Figure:
        """The share of the responses' concepts that are offered."""

    @abstractmethod
    def linked(self, example: Prompted) -> list[Span]: ...

    @abstractmethod
    def subgraph(self, example: Prompted) -> dict[str, list[Any]]: ...

    @abstractmethod
    def examples(self) -> list[str]: ...


def copied_at(forms: Tensor, reply: Hypothesis, column: int) -> tuple[int, float]:
    """The step that first wrote one of a name's forms, and copying's share in it.

    The base may also have inflected the name, which no form is.
    """
    spelled = [[token for token in form if token] for form in forms.tolist()]
    for time in range(len(reply.ids)):
        for number, form in enumerate(spelled):
            if form and list(reply.ids[time : time + len(form)]) == form:
                return time, float(reply.notes(time).copied[column, number])
    return 0, 0.0
