"""A model as a function from a conversation to a reply."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from concept_io import InputError, StrPath

from .loading import ZOO_PREFIXES, load_model, own_model, unknown_in_zoo, zoo_samples
from .replies import Facts, Reply, Span, Steering, facts_of

if TYPE_CHECKING:
    from .decoding import Decoding
    from .pipelines import Example, Pipeline

_JOINED = 16  # sets of facts that stay joined to the graph, since each turn brings its set again
_COLDEST = 0.01  # a lower temperature counts as 0


class Sampling(NamedTuple):
    """One request's way of choosing words. None leaves the model's own."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None

    def applied(self, decoding: "Decoding") -> "Decoding":
        if self.temperature is not None and self.temperature < _COLDEST:
            searches = decoding.inference == "beam"
            return decoding if searches else replace(decoding, inference="greedy", beam_size=1)
        if self.temperature or self.top_p is not None:
            temperature, share = self.temperature or 1.0, 1.0 if self.top_p is None else self.top_p
            decoding = replace(
                decoding, inference="nucleus", beam_size=1, temperature=temperature, topp=share
            )
        return decoding if self.seed is None else replace(decoding, sampling_seed=self.seed)


class Request(NamedTuple):
    turns: Sequence[str]  # of both sides in turn. The last is to be answered.
    steering: Steering = Steering()
    facts: Facts = ()  # they join the graph for this request alone
    sampling: Sampling = Sampling()
    watch: Callable[[str], bool] | None = None  # as in `Example`. It may answer other requests.


class Speaker(ABC):
    """What writes a chatbot's replies."""

    pipeline: "Pipeline[Any] | None"  # None for an agent that is not ours

    @abstractmethod
    def answer(self, requests: Sequence[Request]) -> list[Reply]: ...


class _OwnSpeaker(Speaker):
    """It never changes: another graph gets another speaker."""

    pipeline: "Pipeline[Any]"

    def __init__(self, pipeline: "Pipeline[Any]", decoding: "Decoding") -> None:
        self.pipeline, self.decoding = pipeline, decoding
        self.knowing = lru_cache(maxsize=_JOINED)(pipeline.with_facts)

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        alike: dict[tuple[Facts, Sampling], list[int]] = {}
        for number, request in enumerate(requests):
            facts = () if self.pipeline.READS_FACTS else request.facts
            alike.setdefault((facts, request.sampling), []).append(number)
        replies: dict[int, Reply] = {}
        for (facts, sampling), numbers in alike.items():
            pipeline = self.knowing(facts) if facts else self.pipeline
            examples = [_example(pipeline, requests[number]) for number in numbers]
            found = pipeline.generate(pipeline.collate(examples), sampling.applied(self.decoding))
            for number, example, generated in zip(numbers, examples, found, strict=True):
                replies[number] = annotated(generated.reply, pipeline, example, requests[number])
        return [replies[number] for number in range(len(requests))]


def _example(pipeline: "Pipeline[Any]", request: Request) -> "Example":
    history = pipeline.history(request.turns, request.watch)
    history.learn(request.facts)
    example = pipeline.featurise(history, steering=request.steering)
    example.watch = request.watch
    return example


def annotated(
    reply: Reply, pipeline: "Pipeline[Any]", example: "Example", request: Request
) -> Reply:
    """The reply with its `notes`. Spans count the characters of the request's last turn."""
    from .pipelines.steering import outcome

    text, (turns, start, end) = request.turns[-1], pipeline.reading(example)
    shift = len(text) - len(example.context.window[-1].text)  # `--split-lines` has the last line
    linked = [(a + shift, b + shift, name) for a, b, name in pipeline.linked(example, reply)]
    left = [[0, start + shift]] * bool(start) + [[(end or 0) + shift, len(text)]] * bool(end)
    notes: dict[str, Any] = {
        "linked": [Span(*span)._asdict() for span in linked],
        "said": [span._asdict() for span in pipeline.said(reply)],
        "unread": {"spans": left, "turns": max(0, len(request.turns) - turns)},
    }
    if any(example.steering):
        notes["steering"] = outcome(example.steering, reply.text)
    return replace(reply, notes=notes)


def _host(model_file: str | None = None) -> Any:
    """ParlAI's side of the project, which registers itself here to speak for ParlAI's agents."""
    from importlib.metadata import entry_points

    if not find_spec("parlai"):
        if model_file and model_file.startswith(ZOO_PREFIXES):
            raise InputError(unknown_in_zoo(model_file))
        cause = "only the models of parlai-concepts run without ParlAI"
        raise InputError(f"{cause}; to get it: pip install --no-deps parlai==1.7.2", model_file)
    return entry_points(group="parlai_concepts.hosts")["parlai"].load()


class Chatbot:
    """It keeps no history between calls, so one serves any number of people, from one thread.

    :param agent: any ParlAI agent. `load` needs no ParlAI for our own models.
    """

    _source: tuple[str, Mapping[str, Any]]
    _zoo_name = ""

    def __init__(self, agent: Any) -> None:
        self._speaker: Speaker = agent if isinstance(agent, Speaker) else _host()(agent)

    @classmethod
    def load(cls, model_file: StrPath, **options: Any) -> Self:
        """:param options: flags, such as `inference="beam", beam_size=3`."""
        name = os.fspath(model_file)
        if "model" in options or not (path := own_model(name)):
            return cls(_host(name).load(name, options).agent)
        chatbot = cls(_OwnSpeaker(*load_model(path, **options)))
        chatbot._source, chatbot._zoo_name = (path, options), name * name.startswith(ZOO_PREFIXES)
        return chatbot

    @property
    def agent(self) -> Any:
        """The model as a ParlAI agent, which from then on writes the replies."""
        if isinstance(self._speaker, _OwnSpeaker):
            self._speaker = _host().load(*self._source)
        return vars(self._speaker)["agent"]

    @agent.setter
    def agent(self, agent: Any) -> None:
        self._speaker = _host()(agent)

    def reply(
        self,
        text: str,
        history: Sequence[str] = (),
        *,
        favour: Sequence[str] = (),
        avoid: Sequence[str] = (),
        facts: Sequence[Sequence[str]] = (),
    ) -> Reply:
        """:param history: the earlier turns of both sides, of which the last is the model's.
        :param favour: concepts for a `concept_lm` to work in, and in `avoid` never to write.
        :param facts: triples that join the model's graph for this reply alone.
        """
        wishes = {"favour": favour, "avoid": avoid, "facts": facts}
        return self.answer([self.request(_turns(text, history), wishes)])[0]

    def replies(self, conversations: Sequence[Sequence[str]]) -> list[Reply]:
        """The replies to each one's last turn, made in one batch."""
        return self.answer([Request(turns) for turns in conversations])

    def score(
        self, text: str, candidates: Sequence[str], history: Sequence[str] = ()
    ) -> list[float]:
        """How good a reply each candidate is. Higher is better."""
        if isinstance(candidates, str):
            raise TypeError("`candidates` is a list of replies")
        if not (pipeline := self._speaker.pipeline):
            raise InputError("only the models of parlai-concepts score candidates here")
        batch = pipeline.collate([_example(pipeline, Request(_turns(text, history)))])
        return pipeline.score(batch, [candidates])[0]

    def subgraph(self, text: str) -> dict[str, list[Any]]:
        """What a graph model reads for `text`: `zero_hop`, `one_hop`, `two_hop` and `triples`."""
        if not (pipeline := self._speaker.pipeline):
            raise InputError("this model reads no graph")
        return pipeline.subgraph(_example(pipeline, Request([text])))

    def explain(self, reply: Reply, text: str = "") -> list[str]:
        """Lines that explain the `reply` to `text`, for a terminal."""
        return pipeline.describe(reply, text) if (pipeline := self._speaker.pipeline) else []

    # The rest serves this project's servers, and may change.

    @property
    def steers(self) -> bool:
        return bool(self._speaker.pipeline and self._speaker.pipeline.STEERS)

    @property
    def steps_together(self) -> bool:
        """Whether replies that are under way on the threads of a `Rota` share their steps."""
        own = self._speaker
        return isinstance(own, _OwnSpeaker) and own.pipeline.steps_together

    def read_ahead(
        self, turns: Sequence[str], reply: Reply, is_idle: Callable[[], bool] = lambda: True
    ) -> None:
        """Use the time in which the user types on work that the next turn will need."""
        if (pipeline := self._speaker.pipeline) and is_idle():
            all(is_idle() for _ in pipeline.read_ahead(turns, reply))

    @property
    def names(self) -> list[str]:
        """What a client may call the model. The first names no path, so anyone may see it."""
        if not (pipeline := self._speaker.pipeline):
            agent = getattr(self._speaker, "agent", self._speaker)
            return [str(getattr(agent, "id", None) or type(agent).__name__)]
        return [*[self._zoo_name] * bool(self._zoo_name), pipeline.NAME]

    @property
    def summary(self) -> str:
        pipeline = self._speaker.pipeline
        return (type(pipeline).__doc__ or "").partition("\n")[0] if pipeline else ""

    @property
    def takes_facts(self) -> bool:
        own = self._speaker
        return isinstance(own, _OwnSpeaker) and bool(own.pipeline.READS_FACTS or own.pipeline.graph)

    @property
    def graph_source(self) -> str | None:
        """What `--kg` named, if this chatbot can open its graph again."""
        if isinstance(own := self._speaker, _OwnSpeaker) and own.pipeline.graph:
            return str(own.pipeline.config.kg)
        return None

    def reopen_graph(self) -> bool:
        """Whether the graph has changed. Replies may be under way on another thread."""
        from kg import reopened

        own, source = self._speaker, self.graph_source
        assert isinstance(own, _OwnSpeaker) and own.pipeline.graph and source
        if graph := reopened(source, own.pipeline.graph):
            self._speaker = _OwnSpeaker(own.pipeline.on_graph(graph), own.decoding)
        return bool(graph)

    def facts_about(self, name: str, facts: Facts, most: int) -> tuple[list[Any], int]:
        """Some triples of a node of the evidence, and how many it has."""
        from kg import Joined, facts_about

        pipeline = self._speaker.pipeline
        if not (pipeline and "evidence" in pipeline.DETAILS):
            raise InputError("only a model that gives evidence lists facts")
        graph = pipeline.graph if pipeline.graph and not facts else Joined(pipeline.graph, facts)
        return facts_about(graph, name, most)

    def examples(self) -> list[str]:
        """Messages for a newcomer to try. Whether they work with this graph is yet to be seen."""
        pipeline = self._speaker.pipeline
        return [*zoo_samples(self._zoo_name), *pipeline.examples()] if pipeline else []

    def request(
        self, turns: Sequence[str], body: Mapping[str, Any], sampling: Sampling | None = None
    ) -> Request:
        """:param body: may name concepts to `favour` or `avoid`, and bring `facts`."""
        if any(steering := Steering.of(body)) and not self.steers:
            raise InputError("`favour` and `avoid` are refused: only concept_lm can be steered")
        if (facts := facts_of(body.get("facts"))) and not self.takes_facts:
            raise InputError("`facts` is refused: this model has no graph that they could join")
        asked = [name for name, v in (sampling or Sampling())._asdict().items() if v is not None]
        if asked and not isinstance(self._speaker, _OwnSpeaker):
            raise InputError(f"`{asked[0]}` is refused: this model keeps its own way of decoding")
        return Request(turns, steering, facts, sampling or Sampling())

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        if not all(one.turns and not isinstance(one.turns, str) for one in requests):
            raise TypeError("each conversation is a list of one turn or more")
        return self._speaker.answer(requests) if requests else []


def _turns(text: str, history: Sequence[str]) -> list[str]:
    if isinstance(history, str):
        raise TypeError("`history` is a list of turns")
    return [*history, text]
