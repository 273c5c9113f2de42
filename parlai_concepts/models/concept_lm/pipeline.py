"""`concept_lm` from text to reply."""

import logging
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from concept_io import longest_ending
from kg import Graph, concept_key, inflections

from ...checkpoint import Checkpoint
from ...decoding import BlockList, Decoding, Hypothesis, also_blocking, unwanted
from ...engine import beside_engine
from ...history import History
from ...nn import padded
from ...ops import GraphOps
from ...pipelines import Batch, Example, Figure, Generated, Generator, Loss, Unwanted
from ...pipelines.base import NO_STEERING
from ...pipelines.causes import weighed
from ...pipelines.generator import CPU
from ...pipelines.graphs import Mentions, counted, report_linking
from ...pipelines.inventory import Inventory
from ...pipelines.paths import gathered
from ...pipelines.steering import holds_any
from ...replies import Reading, Reply, Span, Steering, spans_of
from ...training import Run, surveyed
from ...vocabulary import END, NULL, SPECIAL_WORDS, Lexicon, Vocabulary
from .base import Base
from .chooser import Chooser
from .config import ConceptLmConfig
from .exact import Exact
from .gating import Gating
from .grounding import Grounding, Prompted, Said
from .head import GraphHead
from .loading import (
    check_causal,
    check_same,
    explained,
    is_folder,
    load_base,
    load_subwords,
    locate,
)
from .model import ConceptLm
from .pointer import Pointer
from .reading import PathReading, Walks, triples_of
from .spelling import spell
from .subwords import BaseVocabulary, Subwords
from .teaching import saved_chooser, starting_chooser, teach

log = logging.getLogger(__name__)

_CUT = 16  # the last letters of an avoided name, between which it may be cut
_CALIBRATION = 64  # conversations


def _subwords_of(config: ConceptLmConfig, trained: Mapping[str, Any]) -> Subwords:
    reading = config.lm_template, config.lm_detokenize
    return load_subwords(config.lm, *reading, trained, config.lm_instruction)


class ConceptLmPipeline(Generator[ConceptLmConfig]):
    """A pretrained language model that reads paths of a graph, and copies their names."""

    NAME = "concept_lm"
    CONFIG = ConceptLmConfig
    EXPLANATION = "concept_paths"
    DETAILS = ("attention", "facts_read", "facts_cut")
    STEERS = READS_FACTS = True
    UNTRAINED = "zoo:concept_lm/instruct/model"

    network: ConceptLm

    @classmethod
    def make_network(
        cls, config: ConceptLmConfig, base: Base, subwords: Subwords, chooser: Chooser | None
    ) -> ConceptLm:
        with explained(config.lm):
            base.tune(config.lm_tuning, config.lora_rank, config.lora_layers, config.lora_scale)
        ops, size, strength = GraphOps(config.graph_ops), base.hidden_size, config.graph_strength
        if chooser:
            return ConceptLm(base, Pointer(ops, lm_size=size, strength=strength), subwords, chooser)
        head = GraphHead(
            ops,
            lm_size=size,
            name_size=base.embedding_size,
            hidden_size=config.hidden_size,
            dim=config.concept_size,
            layers=config.graph_layers,
            strength=strength,
        )
        return ConceptLm(base, head, subwords, None)

    @classmethod
    def prepare(
        cls, config: ConceptLmConfig, run: Run, parent: Checkpoint | None
    ) -> dict[str, Any]:
        """The base's identity, fresh weights, and the taught walk or the concepts' prior."""
        if parent and parent["base"]:
            start = {key: parent[key] for key in ("base", "model", "dropped")}
        else:
            start = cls._fresh(config, run)
        inventory, graph = Inventory.empty(), config.open_graph()
        if config.lm_graph == "read":
            chooser = starting_chooser(config, run, parent)
            config = config if chooser.scorer else replace(config, encoder="none")
            teach(chooser, Walks(config, chooser, graph, inventory), run.corpus.conversations())
            start["model"] = start["model"] | chooser.state_dict(prefix="chooser.")
            start["encoder"] = chooser.scorer.encoder.fingerprint if chooser.scorer else ""
        elif graph:
            with surveyed(run, Vocabulary(), Mentions(graph, config.kg_exact)) as survey:
                report_linking(survey, config.kg)
                inventory = counted(graph, survey, parent)
        start |= {"settings": config.stored(run.model_file), "words": SPECIAL_WORDS}
        return start | {"inventory": inventory.to_saved()}

    @classmethod
    @torch.no_grad()
    def _fresh(cls, config: ConceptLmConfig, run: Run) -> dict[str, Any]:
        """Without the walk."""
        subwords = _subwords_of(config, {})
        check_causal(name := config.lm, base := load_base(name, subwords), subwords)
        chooser = Chooser(None) if config.lm_graph == "read" else None
        network, prompts, replies = cls.make_network(config, base, subwords, chooser), [], []
        longest = min(16, config.window_for_reply(base.window))
        for turns, (first, *_) in islice(run.corpus.conversations(), _CALIBRATION):
            prompts.append(subwords.prompt(turns[:first], config.window_for_prompt(base.window)))
            replies.append([*subwords.reply(turns[first]), END][:longest])
        if prompts:
            network.head.calibrate(base.read(prompts, padded(replies, CPU))[0])
        identity = {"name": Path(locate(name)).name if is_folder(name) else name}
        identity |= {"model": base.fingerprint, "tokenizer": subwords.fingerprint}
        if template := subwords.template:
            identity |= {"template": template.source, "date": template.day}
        identity.setdefault("template", "")
        return {"base": identity, "model": network.state_dict(), "dropped": []}

    def read_vocabulary(self) -> Vocabulary:
        self.subwords = _subwords_of(self.config, self.checkpoint.get("base", {}))
        check_same("tokenizer", self.subwords.fingerprint, self.config.lm, self.checkpoint)
        return BaseVocabulary(self.subwords)

    def build(self) -> ConceptLm:
        config, graph = self.config, self.config.open_graph()
        dtype = torch.bfloat16 if config.lm_precision == "bf16" else torch.float32
        base = load_base(config.lm, self.subwords, dtype)
        check_same("model", base.fingerprint, config.lm, self.checkpoint)
        if not self.checkpoint["base"] and dtype == torch.float32:
            check_causal(config.lm, base, self.subwords)
        base.use_engine(config.engine)
        base.narrow = self.training_type != torch.float32
        with self.checkpoint.damage_reported():
            inventory = self.inventory = Inventory.from_saved(self.checkpoint["inventory"])
            self._dropped = also_blocking({}, self._spellings(self.checkpoint["dropped"]))
        self._avoided = lru_cache(maxsize=1000)(self._all_spellings)
        chooser = saved_chooser(config, self.checkpoint) if config.lm_graph == "read" else None
        self.network = network = self.make_network(config, base, self.subwords, chooser)
        if graph and isinstance(network.head, GraphHead):
            new = inventory.match(graph)[2]
            if graph.fingerprint != inventory.fingerprint:
                log.info(f"{new:.1%} of the concepts of {config.kg} are new to this model.")
            larger = max(graph.num_concepts, len(inventory.concepts))
            network.head.swapped = (1 - new) * graph.num_concepts < larger / 2  # not just edited
        self.use_graph(graph)
        return network

    def use_graph(self, graph: Graph | None) -> None:
        super().use_graph(graph)
        shared = self.config, self.subwords, self._longest_prompt
        if chooser := self.network.chooser:
            walks = Walks(self.config, chooser, graph, self.inventory)
            self.grounding: Grounding = PathReading(*shared, walks, chooser)
        else:
            self.grounding = Gating(*shared, graph, self.inventory)

    @property
    def _longest_prompt(self) -> int:
        return self.config.window_for_prompt(self.network.base.window)

    def parameter_groups(self) -> list[dict[str, Any]]:
        tuned = [weights for weights in self.network.base.parameters() if weights.requires_grad]
        head = {"params": list(self.network.head.parameters())}
        return [head, {"params": tuned, "lr": self.config.base_rate}] if tuned else [head]

    @property
    def longest_reply(self) -> int:
        return max(2, self.config.window_for_reply(self.network.base.window))

    def featurise(
        self,
        history: History,
        response: str | None = None,
        steering: Steering = NO_STEERING,
        training: bool = False,
    ) -> Example:
        """The flags' concepts steer, and then the request's."""
        both = (a + b for a, b in zip(self.config.steering, steering, strict=True))
        example = Prompted(**vars(super().featurise(history, response, Steering(*both))))
        self.grounding.ground(example, training)
        return example

    def reply_ids(self, text: str | None, lexicon: Lexicon, whole_names: bool = False) -> list[int]:
        return [] if text is None else [*self.subwords.reply(text), END][: self.longest_reply]

    def fill(self, batch: Batch, training: bool) -> None:
        examples, grounding = cast(Sequence[Prompted], batch.examples), self.grounding
        steerings = [NO_STEERING if training else example.steering for example in examples]
        exact = [
            Exact(self.subwords, grounding.names(e), e.turns) for e in examples if not training
        ]
        batch.inputs = [e.ids for e in examples], grounding.offer(batch, steerings, training), exact
        if any(response is not None for response in batch.responses):
            # The lengths of the responses as they are scored. ParlAI counts them as they came.
            lengths = [len(self.subwords.reply(response or "")) + 1 for response in batch.responses]
            cuts = [max(0, length - self.longest_reply) for length in lengths]
            counts = {"llen": lengths, "ltrunc": [min(cut, 1) for cut in cuts], "ltrunclen": cuts}
            batch.figures |= {name: Figure(values) for name, values in counts.items()}

    def loss(self, batch: Batch, step: int = 0) -> Loss:
        targets = self.targets(batch)
        log_probs, real = self.network(*self.inputs(batch), targets).log_probs, targets != NULL
        losses, counts = (-log_probs.sum(1)).tolist(), real.sum(1).tolist()
        figures = {"loss": Figure(losses, counts), "ppl": Figure(losses, counts, perplexity=True)}
        figures |= self.word_ppl(batch, log_probs)
        if not self.network.training and (self.graph or any(e.facts for e in batch.examples)):
            figures["coverage"] = self.grounding.coverage(batch)
        return Loss(-log_probs.sum(), real.sum(), figures, log_probs)

    def _spellings(self, names: Sequence[str]) -> list[list[int]]:
        """Every form of these names, also in lower case and with a plural s."""
        cases = (case for name in names for case in (name, name.lower()))
        table = spell(self.subwords, [case + end for case in cases for end in ("", "s")])
        # A bare form also ends longer words, so the spaced ones serve unless a reply starts bare.
        forms = table if self.subwords.opens_at_start else table[:, ::2]
        spelled = {tuple(filter(None, form)) for row in forms.tolist() for form in row}
        return [list(form) for form in sorted(spelled) if form]

    def _all_spellings(self, name: str) -> list[list[int]]:
        """Every inflection, also cut in two, which is how a base gets around a blocked token."""
        forms, subwords = inflections(name), self.subwords
        cut = [
            (case[:place], case[place:])
            for form in forms
            for case in (form, form.capitalize())
            for place in range(len(case) - len(case.split()[-1][-_CUT:]) + 1, len(case))
        ]
        firsts, lasts = ([pair[side] for pair in cut] for side in (0, 1))
        starts = [subwords.spaced(firsts), *[subwords.bare(firsts)] * subwords.opens_at_start]
        ends = subwords.bare(lasts)
        halves = [a + b for own in starts for a, b in zip(own, ends, strict=True) if a and b]
        return self._spellings([name, name.upper(), *forms]) + halves

    def blocked(self, batch: Batch, row: int, decoding: Decoding) -> BlockList:
        spellings = unwanted(decoding.blocked, batch.lexicons[row])
        if avoided := batch.examples[row].steering.avoid:
            spellings += [ids for name in avoided for ids in self._avoided(name)]
        return also_blocking(self._dropped, spellings)

    def explain(
        self, batch: Batch, row: int, encoded: Any, best: Hypothesis, chat: bool
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        example, text = cast(Prompted, batch.examples[row]), self.subwords.text(best.ids)
        said = list(self.grounding.said(example, batch.inputs[1], row, text, best))
        for (concept, _), *_ in said:
            concept["cause"] = False
        if self.config.explain and (measured := [one for one in said if one.without]):
            pairs = self._with_and_without(measured, best, batch.inputs[1].spellings[row])
            for one, pair in zip(measured, pairs, strict=True):
                one.explained[0].update(weighed(*pair))
        found, listed = [one.explained for one in said], {concept_key(s.span.concept) for s in said}
        for name in example.steering.favour:
            if concept_key(name) not in listed and holds_any(text, [name]):
                found.append(({"concept": name, "source": "favoured", "path": []}, [0.0]))
        concepts, details = gathered(found, chat)
        if self.network.chooser:
            details["facts_read"] = list(map(list, triples_of(example.paths)))
            details["facts_cut"] = example.facts_cut
        return concepts, details

    @torch.no_grad()
    def _with_and_without(
        self, said: Sequence[Said], reply: Hypothesis, offered: Tensor
    ) -> list[tuple[float, float]]:
        """The log-probability of each concept's tokens, and the same without its path."""
        ends = [len(self.subwords.text(reply.ids[: time + 1])) for time in range(len(reply.ids))]
        places = [
            range(bisect_right(ends, one.span.start), bisect_left(ends, one.span.end) + 1)
            for one in said
        ]
        others = [replace(cast(Prompted, one.without), response=None) for one in said]
        beginnings = padded([reply.ids[: place.stop] for place in places], self.device)
        encoded = self.start(self.collate(others))
        notes = list(map(reply.notes, range(beginnings.shape[1] + 1)))
        if self.network.chooser:
            lacking = self.network.force(encoded, beginnings).log_probs
        else:  # the base never saw the paths
            lacking = self.network.force_again(encoded, beginnings, notes, offered).log_probs
        return [
            (
                sum(math.log(notes[time + 1].previous) for time in place),
                float(own[place.start : place.stop].sum()),
            )
            for place, own in zip(places, lacking, strict=True)
        ]

    def generate(self, batch: Batch, decoding: Decoding) -> list[Generated]:
        with ExitStack() as stack:
            if self.network.base.decoder:  # then the time goes into many small calls of torch
                stack.enter_context(beside_engine())
                stack.enter_context(torch.inference_mode())
            generated = super().generate(batch, decoding)
        for example, (_, fields, _) in zip(batch.examples, generated, strict=True):
            if walked := cast(Prompted, example).walked:
                fields["walked"] = [list(map(list, path.triples)) for path in walked]
        return generated

    @property
    def steps_together(self) -> bool:
        self.leave_training()
        return bool(self.network.base.decoder)

    def read_ahead(self, turns: Sequence[str], reply: Reply) -> Iterator[None]:
        """How many old turns will fit depends on the next one, for which it tries three lengths."""
        if not self.steps_together:  # only the engine keeps what it has read
            return
        window = self.history([*turns, reply.text, ""]).context.window
        earlier, facts = [turn.text for turn in window[:-1]], reply.details.get("facts_read", ())
        like = "\n".join([turns[-1], *map(" ".join, facts)])
        guesses = ([*earlier, text] for text in (like, "", f"{like} {turns[-1]}"))
        counts = (self.subwords.fitting(guess, self._longest_prompt)[0] for guess in guesses)
        for count in dict.fromkeys(counts):
            if count > 1:
                prompt = self.subwords.prompt([*earlier[1 - count :], ""], self._longest_prompt)
                self.network.base.begin([prompt])
                yield

    def describe(self, reply: Reply, heard: str) -> list[str]:
        cut = reply.details.get("facts_cut", 0)
        return super().describe(reply, heard) + [f"facts with no room in the prompt: {cut}"] * bool(
            cut
        )

    def linked(self, example: Example, reply: Reply) -> list[Span]:
        return self.grounding.linked(cast(Prompted, example))

    def said(self, reply: Reply) -> list[Span]:
        """The base may have inflected a concept."""
        names = {form: c["concept"] for c in reply.concepts for form in inflections(c["concept"])}
        return [span._replace(concept=names[span.concept]) for span in spans_of(reply.text, names)]

    def reading(self, example: Example) -> Reading:
        assert isinstance(example, Prompted)

        def fitting(turns: Sequence[str]) -> int:
            return self.subwords.fitting(turns, self._longest_prompt, example.facts_text)[0]

        start = longest_ending(example.turns[-1], lambda end: fitting([end]) > 0)
        return Reading(1 if start else fitting(example.turns), start)

    def examples(self) -> list[str]:
        return self.grounding.examples()

    def subgraph(self, example: Example) -> dict[str, list[Any]]:
        if not (self.graph or example.facts):
            return super().subgraph(example)
        return self.grounding.subgraph(cast(Prompted, example))

    @classmethod
    def own_words(cls, config: ConceptLmConfig, checkpoint: Checkpoint) -> list[str]:
        return graph.concepts if (graph := config.own_graph()) else []

    @classmethod
    def prune(
        cls, config: ConceptLmConfig, checkpoint: Checkpoint, unwanted: Unwanted, folder: Path
    ) -> dict[str, Any]:
        """Its base can spell anything, so the listed words are kept in order to be blocked."""
        inventory = Inventory.from_saved(checkpoint["inventory"])
        inventory = inventory.barring(config.packed_graph(unwanted, folder), unwanted)
        dropped = sorted({*checkpoint["dropped"], *unwanted.listed})
        kept = {
            key: checkpoint[key]
            for key in ("words", "base", "model", "encoder")
            if key in checkpoint
        }
        return kept | {"inventory": inventory.to_saved(), "dropped": dropped}
