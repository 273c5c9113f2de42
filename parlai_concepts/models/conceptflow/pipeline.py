"""ConceptFlow from text to reply. Beside its baselines, it has two-hop concepts to choose."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from concept_io import InputError, Shelf, progress
from kg import Graph, Subgraph

from ...checkpoint import Checkpoint
from ...config import Options, Scope
from ...nn import PostEncoding, Sizes, Trunk
from ...ops import GraphOps
from ...pipelines import Batch, Example, GraphReader, PostPipeline, Unwanted
from ...pipelines.inventory import concept_positions
from ...pipelines.paths import Weighing
from ...pipelines.post_weights import Names
from ...pipelines.recurrent import tokeniser_of
from ...training import Run, Stage, positions, topic_vectors
from ...training.run import SUBSET
from ...vocabulary import Lexicon, Vocabulary
from ._choice_store import ChoiceStore
from .config import ConceptFlowConfig
from .distilled import VERSION, DistilledCut, Lesson, distil
from .model import ConceptFlow
from .selection import Selection, attention_of, choose_randomly
from .topical_cut import TOPICS, TopicalCut

_SELECTOR_SETTINGS = (
    *ConceptFlowConfig.flags(Scope.FIXED),
    *ConceptFlowConfig.CHOOSING,
    "selector_data",
    "selector_scale",
)
# The distilled selector learns from a batch of posts for each step that the selector took.
_LESSON_BATCH, _MOST_LESSON_BATCHES = 32, 128


class ConceptFlowPipeline(PostPipeline[ConceptFlowConfig]):
    """Replies by following concepts of the post through a knowledge graph."""

    NAME = "conceptflow"
    CONFIG = ConceptFlowConfig
    NETWORK = ConceptFlow
    EXPLANATION = "concept_paths"

    selection: Selection | None = None
    distilled_cut: DistilledCut | None = None
    topical_cut: TopicalCut | None = None

    @classmethod
    def make_network(cls, config: ConceptFlowConfig, sizes: Sizes, ops: GraphOps) -> Trunk:
        return cls.NETWORK(sizes, ops, dropout=config.dropout, graph_dropout=config.graph_dropout)

    @classmethod
    def prepare(
        cls, config: ConceptFlowConfig, run: Run, parent: Checkpoint | None
    ) -> dict[str, Any]:
        """The selector is a smaller model of the same kind, trained on a part of the data."""
        tokeniser = tokeniser_of(Vocabulary, parent)
        share = config.selector_data if config.selects else None
        with cls.surveyed(config, run, parent, share) as (graph, survey):
            if not graph and config.selects:
                config, share = replace(config, two_hop="frequency"), None
            first, start = cls.first_checkpoint(config, run, parent, graph, survey)
            first["selector"] = None
            if config.two_hop == "topical":
                texts = (conversation.turns for conversation in run.corpus.conversations())
                topics = topic_vectors(texts, start.names.words, tokeniser.split, TOPICS)
                first["topics"] = torch.from_numpy(topics).half()
            if share is not None:
                old = parent["selector"] if parent else None
                sizes = _selector_sizes(config, first, old)
                untrained = first | start.weights(sizes, old, parent)
                # The selector learns to attend over all candidates.
                changes: Options = {
                    "two_hop": "frequency",
                    "two_hop_size": config.two_hop_candidates,
                }
                budget = config.selector_budget
                stage = Stage("selector", cls.NAME, share, budget, changes, survey.folder)
                flags = config.flag_values(*_SELECTOR_SETTINGS)
                stamp = run.stamp_with(parent, flags, graph=first["inventory"]["fingerprint"])
                trained = run.stage(stage, stamp, lambda: untrained)
                sizes = _selector_sizes(config, first, trained)
                first["selector"] = start.weights(sizes, trained, trained)
                if config.selector_distilled:
                    teacher = cls(replace(config, **changes), Checkpoint(first | first["selector"]))
                    batches = min(trained["number_training_updates"], _MOST_LESSON_BATCHES)
                    lessons = teacher._lessons(Shelf(survey.folder, SUBSET), max(1, batches))
                    first["distilled"] = distil(lessons, first["selector"]["model"])
        return first

    def _lessons(self, episodes: Sequence[Any], batches: int) -> Iterator[Lesson]:
        """What this model attends to, for random training posts and without their responses."""

        def heard() -> Iterator[Example]:
            for number in np.random.default_rng(0).permutation(len(episodes)).tolist():
                history = self.history()
                for text, labels, *facts in episodes[number]:
                    history.learn(tuple(tuple(fact) for own in facts for fact in own))
                    history.hear(text)
                    yield self.featurise(history)
                    if labels and self.config.use_reply != "none":
                        history.say(labels[0])

        self.leave_training()
        examples = heard()
        for _ in progress(range(batches), "Asking the selector", "batches"):
            if some := [e for e in islice(examples, _LESSON_BATCH) if len(e.subgraph.two_hop) > 1]:
                found = attention_of(self.network, some, self.pack(some))
                yield from map(Lesson, map(self.index_of, some), (e.subgraph for e in some), found)

    def build(self) -> Trunk:
        config, saved, network = self.config, self.checkpoint, super().build()
        if isinstance(network, ConceptFlow):
            network.screening = config.screen_output
        on_gpu = self.device.type == "cuda"
        if on_gpu and config.cuda_graphs and network.ops.is_native(self.device, self.training_type):
            network.capture_loop()
        if config.selects and (self.graph or saved["selector"]):
            if saved["selector"] is None:
                cause = "was trained without a selector; use --two-hop frequency"
                raise InputError(cause, saved.path)
            if config.selector_distilled and config.two_hop == "selector":
                self.distilled_cut = self._distilled_cut()
            else:
                self.selection = self._selection(network.ops)
        return network

    def _distilled_cut(self) -> DistilledCut:
        if not (distilled := (saved := self.checkpoint).get("distilled")):
            cause = "was trained without a distilled selector; use --selector-distilled false"
            raise InputError(cause, saved.path)
        with saved.damage_reported():
            if distilled["version"] != VERSION:
                cause = "its distilled selector needs a newer parlai-concepts"
                raise InputError(f"{cause}; or use --selector-distilled false", saved.path)
            return DistilledCut(distilled, saved["selector"]["model"], self.config.two_hop_size)

    def _selection(self, ops: GraphOps) -> Selection:
        config, saved = self.config, self.checkpoint
        with saved.damage_reported():
            selector = self.make_network(config, Sizes(**saved["selector"]["sizes"]), ops)
            selector.load_state_dict(saved["selector"]["model"])
        store = ChoiceStore(f"{config.model_file}.choices", config.two_hop_candidates)
        fingerprint = self.graph and self.graph.fingerprint
        context = repr([fingerprint, config.two_hop_size, config.two_hop_candidates])
        selection = Selection(selector, config.two_hop_size, store, context)
        selector.to(self.device)
        return selection

    def use_graph(self, graph: Graph | None) -> None:
        super().use_graph(graph)
        if graph and self.config.two_hop == "topical":
            if "topics" not in self.checkpoint:
                raise InputError("was not trained with --two-hop topical", self.checkpoint.path)
            topics, words = self.checkpoint["topics"].numpy(), self.index.word_ids
            self.topical_cut = TopicalCut(topics, words, self.config.topical_size)

    def cut(self, subgraph: Subgraph, reader: GraphReader, leaked: list[int]) -> Subgraph:
        if self.distilled_cut:
            return self.distilled_cut(subgraph, self.index)
        if self.topical_cut:
            return self.topical_cut(subgraph, reader.prior)
        if (how := self.config.two_hop) in ("random", "distract"):
            return choose_randomly(subgraph, self.config.two_hop_size, leaked * (how == "distract"))
        return subgraph

    def collate(self, examples: Sequence[Example], training: bool = False) -> Batch:
        """The paper's selector cuts a whole batch at once."""
        if self.selection:
            examples = self.selection.choose(
                examples, self._followed(examples), training, self.pack
            )
        return super().collate(examples, training)

    def collate_ahead(self, examples: Sequence[Example]) -> Batch | None:
        if not self.selection:
            return super().collate_ahead(examples)
        cut = self.selection.recall(examples, self._followed(examples))
        return super().collate(cut, training=True) if cut else None

    def _weighing(self, encoded: PostEncoding, examples: list[int], batch: Batch) -> Weighing:
        if not isinstance(network := self.network, ConceptFlow):
            return super()._weighing(encoded, examples, batch)
        again = network.encode_again(encoded, np.array(examples), *self.inputs(batch))
        return again, network.screened_head(again)

    def _followed(self, examples: Sequence[Example]) -> list[list[int]] | None:
        """The replies that the selector must follow: the gold ones, in the leak study alone."""
        if self.config.two_hop != "forced" or all(e.response is None for e in examples):
            return None
        return [self.reply_ids(e.response, Lexicon(self.vocabulary)) for e in examples]

    @classmethod
    def prune(
        cls, config: ConceptFlowConfig, checkpoint: Checkpoint, unwanted: Unwanted, folder: Path
    ) -> dict[str, Any]:
        new, selector = super().prune(config, checkpoint, unwanted, folder), checkpoint["selector"]
        new["selector"] = selector and cls.pruned_weights(config, selector, checkpoint, new)
        if distilled := checkpoint.get("distilled"):
            rows = concept_positions(Names.of(new).concepts, Names.of(checkpoint).concepts)
            biases = distilled["biases"][torch.from_numpy(np.append(0, rows + 1))]
            new["distilled"] = distilled | {"biases": biases}
        if "topics" in checkpoint:
            rows = positions(list(new["words"]), list(checkpoint["words"]))
            new["topics"] = checkpoint["topics"][torch.from_numpy(rows)]
        return new


def _selector_sizes(config: ConceptFlowConfig, model: Options, old: Options | None) -> Sizes:
    """With the tables of `model`, and the widths of an `old` selector if there is one."""
    if old:
        return Sizes(**old["sizes"] | Names.of(model).counts)
    widths = ("embedding_size", "hidden_size", "concept_size")
    scaled = {key: max(1, round(config.selector_scale * model["sizes"][key])) for key in widths}
    return Sizes(**model["sizes"] | scaled)
