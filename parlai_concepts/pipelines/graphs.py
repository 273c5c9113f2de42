"""What the models that read a graph share: finding it, retrieving from it, and packing it."""

import copy
import logging
import os
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from concept_io import TOKENIZER_VERSION, InputError, at_least, tokenize
from kg import NAMED, Graph, Ids, Limits, Linker, Retriever, copy_store, is_address, open_graph

from ..checkpoint import Checkpoint
from ..config import Config, Options, Scope, setting
from ..history import Context
from ..replies import Span
from ..training import Survey
from .base import Batch, Example, Figure, Unwanted
from .inventory import Inventory
from .name_parts import NameParts

log = logging.getLogger(__name__)

FOLDS = 5

_NAMES = ("none", *NAMED)
_PACKED = "graph"  # the folder, beside a packed model, of a graph of the user's own
_FEW_LINKED = 0.1  # the share of posts with a concept below which the graph is of little use


@dataclass(frozen=True, kw_only=True)
class GraphConfig(Config):
    """A checkpoint names its graph, and does not hold it."""

    kg: str = setting(
        "conceptnet",
        "The knowledge graph: conceptnet, wordnet, none, a file, a built store, or a URL.",
        scope=Scope.STORED,
    )
    num_workers: int = 0

    def check(self) -> None:
        super().check()
        if is_address(self.kg) and self.num_workers:
            cause = "--num-workers needs a local graph; build one with `python -m kg build`"
            raise InputError(cause)

    def open_graph(self) -> Graph | None:
        return None if self.kg == "none" else open_graph(self.kg)

    def own_graph(self) -> Graph | None:
        """The graph, if it is the user's own and so has to be packed with the model."""
        return None if self.kg in _NAMES else self.open_graph()

    def stored(self, model_file: Path | None) -> dict[str, Any]:
        """They find the graph again, whether the model is moved alone or along with it."""
        settings = super().stored(model_file)
        if self.kg in _NAMES:
            return settings
        if model_file is None:
            return settings | {"kg": _PACKED}
        if is_address(self.kg):
            return settings
        path = Path(self.kg).expanduser().absolute()
        from_model = os.path.relpath(path, model_file.absolute().parent)
        return settings | {"kg": str(path), "kg_from_model": from_model}

    @classmethod
    def restore(cls, checkpoint: Checkpoint, given: Options) -> dict[str, Any]:
        """A saved file never switches on an address."""
        settings, model_file = super().restore(checkpoint, given), checkpoint.path
        if "kg" in given or (kg := settings["kg"]) in _NAMES:
            return settings
        if is_address(kg):
            cause = f"was trained with the service {kg}; to trust it, pass --kg"
            raise InputError(cause, model_file)
        from_model = checkpoint["settings"].get("kg_from_model", kg)
        for path in (kg, os.path.normpath(Path(model_file).absolute().parent / from_model)):
            if os.path.isabs(path) and os.path.exists(path):
                return settings | {"kg": path}
        cause = f"was trained with the graph {kg}, which is not there; pass --kg"
        raise InputError(cause, model_file)

    def packed_graph(self, unwanted: Unwanted, folder: Path) -> Graph | None:
        """The graph of a packed model. One of the user's own is copied without what is unwanted."""
        if not (graph := self.own_graph()):
            return self.open_graph()
        dropped = [concept for concept, name in enumerate(graph.concepts) if unwanted(name)]
        return copy_store(graph, folder / _PACKED, dropped)


@dataclass(frozen=True, kw_only=True)
class RetrievalConfig(GraphConfig):
    """How a post's subgraph is found."""

    kg_exact: bool = setting(
        False,
        "Link only single words as they stand, as the paper does, and no phrases or inflections.",
        scope=Scope.STORED,
    )
    kg_turns: int = setting(
        1,
        "How many of the last turns are searched for the graph's concepts.",
        scope=Scope.STORED,
        type=at_least(1),
    )
    kg_post_concepts: int = setting(
        32, "The most concepts that are taken from the post.", scope=Scope.STORED, type=at_least(0)
    )
    kg_neighbours: int = setting(
        25,
        "The most neighbours that are kept for each concept of the post.",
        scope=Scope.STORED,
        type=at_least(0),
    )
    concept_size: int = setting(
        64, "The width of concept and relation vectors.", scope=Scope.FIXED, type=at_least(1)
    )


def fold_of(response: Sequence[str]) -> int:
    """From its tokens, so that equal responses are left out together."""
    return zlib.crc32(" ".join(response).encode(errors="replace")) % FOLDS


class GraphReader(Retriever):
    """A model's retriever, whose cuts keep the concepts that most training responses mention.

    :param two_hop: how many two-hop concepts it offers.
    :param version: of the tokeniser.
    :param plain: the reader of the graph that facts have joined, whose ranking saves time.
    :param parts: link the facts' names by one of their words too.
    """

    def __init__(
        self,
        config: RetrievalConfig,
        graph: Graph,
        inventory: Inventory,
        two_hop: int | None,
        version: int = TOKENIZER_VERSION,
        plain: "GraphReader | None" = None,
        parts: bool = False,
    ) -> None:
        limits = Limits(config.kg_post_concepts, config.kg_neighbours, two_hop)
        self.prior, self._plain = inventory.match(graph)[0], plain
        super().__init__(graph, limits, prior=self.prior, exact=config.kg_exact, version=version)
        self._turns, self._version, self._inventory = config.kg_turns, version, inventory
        self._folds: dict[int, GraphReader] = {}
        self._spans, self._link = self.linker.spans, self.linker.link
        if parts and graph._base and not config.kg_exact:
            spans = self._spans = NameParts(
                graph, self.linker, partial(tokenize, version=version)
            ).spans
            self._link = lru_cache(config.kg_turns)(lambda text: [c for *_, c in spans(text)])

    def _rank_by(self, prior: ArrayLike | None, nearly: Ids | None = None) -> None:
        super()._rank_by(prior, self._plain._by_rank if self._plain else nearly)

    def without(self, response: str | None) -> "GraphReader":
        """The reader for a training example, whose prior has not counted that example's response.

        With it counted, a small corpus's subgraphs would hold their responses far more often in
        training than they can afterwards.
        """
        if response is None or not len(self._inventory.folds):
            return self
        if (fold := fold_of(tokenize(response, version=self._version))) not in self._folds:
            other = self._folds[fold] = copy.copy(self)
            other.prior = self._inventory.leaving_out(fold).match(self.graph)[0]
            other._folds, other._plain = {}, self._plain and self._plain.without(response)
            other._rank_by(other.prior)
        return self._folds[fold]

    def mentioned(self, context: Context) -> list[int]:
        """The concepts of the turns that are linked."""
        turns = context.turns[max(context.start, context.end - self._turns) : context.end]
        return [concept for turn in turns for concept in self._link(turn.text)]

    def spans(self, text: str, among: Collection[int]) -> list[Span]:
        """Where `text` mentions these concepts."""
        spans: list[Span] = []
        for start, end, concept in self._spans(text):
            if concept in among and start >= (spans[-1].end if spans else 0):
                spans.append(Span(start, end, self.graph.concepts[concept]))
        return spans

    def linked(self, example: Example) -> list[Span]:
        return self.spans(example.context.window[-1].text, set(example.subgraph.zero_hop.tolist()))

    def examples(self) -> list[str]:
        """About the concepts that most training responses mention, past the very commonest."""
        ranked = self._by_rank[: self._usable]
        chosen = ranked[len(ranked) // 100 :][:6]
        return [f"Tell me about {self.graph.concepts[concept]}." for concept in chosen]

    def coverage(self, batch: Batch) -> Figure:
        return coverage(batch, [self] * len(batch.examples))


def coverage(batch: Batch, readers: Sequence[GraphReader | None]) -> Figure:
    """The share of the responses' concepts that their subgraphs hold."""
    texts = zip(readers, batch.responses, strict=True)
    golds = [reader.linker.link(response or "") if reader else [] for reader, response in texts]
    pairs = zip(golds, batch.examples, strict=True)
    covered = [int(np.isin(gold, example.subgraph.concepts).sum()) for gold, example in pairs]
    return Figure(covered, list(map(len, golds)))


def count_concepts(batch: Batch) -> None:
    subgraphs = [example.subgraph for example in batch.examples]
    batch.figures["central"] = Figure([subgraph.num_central for subgraph in subgraphs])
    batch.figures["two_hop"] = Figure([len(subgraph.two_hop) for subgraph in subgraphs])


class Mentions:
    """For a survey: counts the training posts and responses that mention each concept."""

    def __init__(self, graph: Graph | None, exact: bool) -> None:
        self.key = f"mentions by {FOLDS} folds {graph and graph.fingerprint} {exact}"
        self.linker = Linker(graph, exact=exact) if graph else None
        self.in_posts: Counter[int] = Counter()
        self.in_responses = [Counter[int]() for _ in range(FOLDS)]
        self.linked_posts = 0

    def __call__(self, post: Sequence[str], responses: Sequence[Sequence[str]]) -> None:
        if self.linker:
            concepts = self.linker._link_tokens(post)
            self.linked_posts += bool(concepts)
            self.in_posts.update(concepts)
            for response in responses:
                self.in_responses[fold_of(response)].update(self.linker._link_tokens(response))

    def counts(self) -> dict[str, Any]:
        return {
            "linked_posts": self.linked_posts,
            "in_posts": list(self.in_posts.items()),
            "in_responses": [list(fold.items()) for fold in self.in_responses],
        }


def report_linking(survey: Survey, kg: str) -> None:
    linked = survey.observed["linked_posts"] / survey.num_examples
    log.info(f"{linked:.1%} of the training posts mention a concept of {kg}.")
    if linked < _FEW_LINKED:
        log.warning(
            f"The graph {kg} matches almost none of the corpus, so it will hardly help. "
            "Check its language and spelling with `python -m kg coverage`."
        )


def tie_breaker(prior: NDArray[np.float32]) -> NDArray[np.float32]:
    """An earlier model's prior, scaled to less than one mention."""
    return prior / np.float32(prior.max(initial=0) + 1)


def counted(graph: Graph, survey: Survey, parent: Checkpoint | None) -> Inventory:
    """How many responses mention each concept. `--init-model`'s counts break the ties."""
    folds = np.zeros((FOLDS, graph.num_concepts), np.float32)
    for fold, counts in zip(folds, survey.observed["in_responses"], strict=True):
        for concept, count in counts:
            fold[concept] = count
    prior = folds.sum(0)
    if parent:
        prior += tie_breaker(Inventory.from_saved(parent["inventory"]).match(graph)[0])
    rows = np.zeros(graph.num_concepts, np.int32)
    return Inventory(graph.fingerprint, graph.concepts, prior, rows, [], folds)
