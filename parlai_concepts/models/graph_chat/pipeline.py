"""`graph_chat` from text to reply."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from concept_io import InputError, Unavailable, progress
from kg import Graph, Joined

from ...checkpoint import Checkpoint, read_checkpoint
from ...decoding import Decoding
from ...metrics.questions import verdict
from ...nn.encoder import DEFAULT_ENCODER
from ...pipelines import Batch, Example, Figure, Generated, Loss, Pipeline, Unwanted
from ...replies import Facts, Reading, Reply, Span
from ...training import Run
from ...vocabulary import SPECIAL_WORDS
from ...walking.model import PathModel, scorer_for
from ...walking.pausing import watched_by
from ...walking.scoring import WordScorer, plain_words
from .config import GraphChatConfig
from .finding import NOT_IN_GRAPH, Finding, Triple
from .learning import lesson_losses
from .linking import MOST_CHARACTERS
from .supervision import Supervisor
from .walker import TURNS, Walker
from .writers import make_writer

log = logging.getLogger(__name__)

BASE = "zoo:graph_chat/base/model"
_JOINED = 16  # sets of facts that stay joined to the graph


class _Unused(nn.Module):
    """Stands in for the scorer's network when there is no encoder for its weights to go with."""

    def __init__(self) -> None:
        super().__init__()
        self.nothing = nn.Parameter(torch.zeros(1))  # ParlAI expects a model to have one

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return None


def _open_graph(config: GraphChatConfig) -> Graph:
    if not (graph := config.open_graph()):
        raise InputError("graph_chat answers from a graph; name one with --kg")
    return graph


class GraphChatPipeline(Pipeline[GraphChatConfig]):
    """Answers from any graph, with the triples as evidence."""

    NAME = "graph_chat"
    CONFIG = GraphChatConfig
    EXPLANATION = "evidence_paths"
    DETAILS = ("answers", "evidence", "confidence", "kind")
    READS_FACTS = True

    @classmethod
    def prepare(
        cls, config: GraphChatConfig, run: Run, parent: Checkpoint | None
    ) -> dict[str, Any]:
        """Tuning starts from the zoo's model, unless `--init-model` names another."""
        if config.encoder == "none":
            raise InputError("training graph_chat needs its encoder; leave out --encoder none")
        parent = parent or read_checkpoint(run.locate(BASE), cls.NAME)
        supervisor = Supervisor(walker := Walker(_open_graph(config), WordScorer()))
        with run.corpus.opened() as (_, episodes):
            asked = [(text, labels) for episode in episodes for text, labels in episode if labels]
        useless = [
            text
            for text, labels in progress(asked, "Finding paths to the answers", "questions")
            if not any(supervisor.right_paths(walker.reader.read(text), tuple(labels)))
        ]
        if useless and any(conversation.facts for conversation in run.corpus.conversations()):
            useless = []  # their own facts may answer them
        if len(useless) == len(asked):
            cause = "no question has a path in the graph from a thing that it names to its answer"
            raise InputError(cause, run.corpus.source)
        if useless:
            log.warning(
                f"{len(useless):,} of {len(asked):,} questions teach nothing, such as "
                f"{useless[0]!r}: they compare, or no path leads to their answer."
            )
        inherited = {key: parent[key] for key in ("model", "encoder")}
        return inherited | {"settings": config.stored(run.model_file), "words": SPECIAL_WORDS}

    def build(self) -> nn.Module:
        config, graph = self.config, _open_graph(self.config)
        self.scorer = self._load_scorer()
        self.use_graph(graph)
        self.writer = make_writer(
            config.writer, config.writer_model, config.writer_timeout, config.engine
        )
        return self.scorer or _Unused()

    def use_graph(self, graph: Graph | None) -> None:
        assert graph
        super().use_graph(graph)

        def supervisor(facts: Facts) -> Supervisor:
            whole = Joined(graph, facts) if facts else graph
            return Supervisor(Walker(whole, self.scorer or WordScorer(), self.config.threshold))

        self.supervisor, self._joined = supervisor(()), lru_cache(maxsize=_JOINED)(supervisor)
        self.walker = self.supervisor.walker

    def _supervisor(self, example: Example) -> Supervisor:
        """Of the graph with the conversation's own facts."""
        return self._joined(example.facts) if example.facts else self.supervisor

    def _load_scorer(self) -> PathModel | None:
        if (name := self.config.encoder) == "none":
            return None
        try:
            return scorer_for(self.checkpoint, name or DEFAULT_ENCODER, self.config.engine)
        except Unavailable as error:
            warnings.warn(
                f"{error.cause}, so questions are matched to relations by their words alone, "
                "which answers fewer of them. --encoder names a folder with a copy of it.",
                stacklevel=1,
            )
            return None

    def collate(self, examples: Sequence[Example], training: bool = False) -> Batch:
        if not training:
            self.leave_training()
        return Batch(examples, [example.response for example in examples])

    def collate_ahead(self, examples: Sequence[Example]) -> None:
        """A lesson's wrong paths are those that the network prefers just then."""

    def _finding(self, example: Example) -> Finding:
        *history, text = [turn.text for turn in example.context.window] or [""]
        if self.config.use_reply == "none":  # then the history has only the user's turns
            history = [turn for earlier in history for turn in (earlier, "")]
        if (key := (self.NAME, example.context.end)) not in example.memo:
            with watched_by(example.watch):
                example.memo[key] = self._supervisor(example).walker.answer(text, history)
        finding: Finding = example.memo[key]
        return finding

    def loss(self, batch: Batch, step: int = 0) -> Loss:
        """In evaluation, also the shares of answers that are right, wrong and not given."""
        training = self.network.training
        if training and not self.scorer:
            raise InputError("training graph_chat needs its encoder; name a copy with --encoder")
        if training and self.scorer:
            self.scorer.engine = "plain"
        self.leave_training()
        labels = [example.labels or [example.response or ""] for example in batch.examples]
        own, questions = [], []
        for example, answers in zip(batch.examples, labels, strict=True):
            supervisor = self._supervisor(example)
            asked = supervisor.walker.reader.read(example.context.window[-1].text)
            own.append(list(supervisor.lessons(asked, answers)))
            questions += [asked] * (not example.facts)
        figures = {} if training else self._verdicts(batch.examples, labels)
        rehearsed = self.supervisor.rehearsal(questions) if training else []
        self.network.train(training)
        lessons, counts = [lesson for some in own for lesson in some], list(map(len, own))
        losses = 0 * next(self.network.parameters()).sum().expand(len(lessons) or 1)
        if lessons and self.scorer:
            with self.precision():
                losses = lesson_losses(self.scorer, lessons + rehearsed)[0]
            parts = losses[: len(lessons)].split(counts)
            figures["loss"] = Figure([part.sum().item() for part in parts], counts)
        return Loss(losses.sum(), losses.new_tensor(len(losses)), figures)

    def _verdicts(
        self, examples: Sequence[Example], labels: Sequence[Sequence[str]]
    ) -> dict[str, Figure]:
        verdicts = [
            verdict([label for label in own if label != NOT_IN_GRAPH], self._finding(e).answers)
            for e, own in zip(examples, labels, strict=True)
        ]
        names = ("right", "wrong", "unanswered")
        return {name: Figure([float(one == name) for one in verdicts]) for name in names}

    def score(self, batch: Batch, candidates: Sequence[Sequence[str]]) -> list[list[float]]:
        """The confidence, times the share of the answers that a candidate holds."""
        scores = []
        for finding, own in zip(map(self._finding, batch.examples), candidates, strict=True):
            answers = [answer.casefold() for answer in finding.answers]
            held = [sum(answer in text.casefold() for answer in answers) for text in own]
            scores.append([finding.confidence * n / max(len(answers), 1) for n in held])
        return scores

    def generate(self, batch: Batch, decoding: Decoding) -> list[Generated]:
        return [Generated(self._reply(self._finding(example)), {}) for example in batch.examples]

    def _reply(self, finding: Finding) -> Reply:
        details = {
            "answers": list(finding.answers),
            "evidence": list(map(list, finding.evidence)),
            "confidence": finding.confidence,
            "kind": str(finding.kind),
        }
        concepts = [
            {"concept": name, "source": _SOURCES[min(len(path), 2)], "path": list(map(list, path))}
            for name, path in _routes(finding).items()
            if name in (finding.members or finding.answers)
        ]
        return Reply(self.writer.write(finding), concepts, details)

    def describe(self, reply: Reply, heard: str) -> list[str]:
        evidence = reply.details["evidence"]
        lines = [f"{head} -{relation}-> {tail}" for head, relation, tail in evidence[:_SHOWN]]
        lines += [f"and {len(evidence) - _SHOWN:,} more"] * (len(evidence) > _SHOWN)
        return lines + [f"confidence {reply.details['confidence']:.2f}"] * bool(evidence)

    def subgraph(self, example: Example) -> dict[str, list[Any]]:
        """The part of the graph that the answer rests on."""
        routes = _routes(finding := self._finding(example))
        named: dict[str, list[Any]] = {source: [] for source in _SOURCES}
        for name, path in routes.items():
            named[_SOURCES[min(len(path), 2)]].append(name)
        return named | {"triples": list(finding.evidence)}

    def linked(self, example: Example, reply: Reply) -> list[Span]:
        """The names that the question was read with, as far as the finding rests on them."""
        text, finding = example.context.window[-1].text[:MOST_CHARACTERS], self._finding(example)
        reader = self._supervisor(example).walker.reader
        names = reader.graph.concepts
        used = {*finding.subjects, *(name for triple in finding.evidence for name in triple[::2])}
        read = {concept for thing in reader.read(text).things for concept in thing.concepts}
        return [
            Span(mention.start, mention.end, names[found[0]])
            for mention in reader.names.best(text)
            if (found := [c for c, *_ in mention.candidates if c in read and names[c] in used])
        ]

    def reading(self, example: Example) -> Reading:
        turns = example.context.window
        end = MOST_CHARACTERS if len(turns[-1].text) > MOST_CHARACTERS else None
        return Reading(min(len(turns), 2 * TURNS + 1), 0, end)

    def examples(self) -> list[str]:
        """One fact, a description, and a superlative."""
        found = self.walker.answer(question := self.walker.example)
        asked = [question, *(f"Tell me about {subject}." for subject in found.subjects)]
        for _, relation, _ in found.evidence[:1]:
            asked.append(f"What has the highest {plain_words(relation)}?")
        return asked

    @classmethod
    def own_words(cls, config: GraphChatConfig, checkpoint: Checkpoint) -> list[str]:
        return list(graph.concepts) if (graph := config.own_graph()) else []

    @classmethod
    def prune(
        cls, config: GraphChatConfig, checkpoint: Checkpoint, unwanted: Unwanted, folder: Path
    ) -> Mapping[str, Any]:
        config.packed_graph(unwanted, folder)
        return {key: checkpoint[key] for key in ("model", "encoder", "words")}


_SOURCES = ("zero_hop", "one_hop", "two_hop")  # the last stands for three hops as well
_SHOWN = 12


def _routes(finding: Finding) -> dict[str, list[Triple]]:
    """For each name in the evidence, the fewest of its triples that lead there from a subject."""
    starts = finding.subjects or [head for head, _, _ in finding.evidence[:1]]
    routes: dict[str, list[Triple]] = {name: [] for name in starts}
    for triple in finding.evidence:  # it is in the order walked
        head, _, tail = triple
        if (head in routes) != (tail in routes):
            near, far = (head, tail) if head in routes else (tail, head)
            routes[far] = [*routes[near], triple]
    return routes
