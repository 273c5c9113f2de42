"""Mask & Focus from text to reply, and its stages: HRED, the probe, and the model itself."""

import logging
import random
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from concept_io import UTTERANCE_END, InputError, bare, split_technical, token_spans

from ...checkpoint import Checkpoint, read_checkpoint
from ...config import Options, Scope
from ...decoding import Decoding, Hypothesis
from ...explanations import causes, describe
from ...nn import Histories, Hred, HredSizes
from ...ops import GraphOps
from ...ops.transfers import sent
from ...pipelines import Batch, Example, Figure, Generated, HierarchicalPipeline, Loss, Unwanted
from ...pipelines.base import listed
from ...pipelines.causes import weighed
from ...pipelines.hierarchical import HierarchicalConfig, carry_over, draw_weights, word_rows
from ...pipelines.recurrent import words_without
from ...replies import Reply, Span
from ...training import Run, Stage, WordsConfig
from ...training.processes import all_gather, helping
from ...training.stamps import claim
from ...vocabulary import NULL, Lexicon
from .bank import BankConfig, Variants, read_spellings, write_names
from .concept_decoder import SPECIAL
from .config import MaskFocusConfig
from .discovery import discover
from .lifts import Said, with_and_without
from .model import MaskFocus, draw_concepts
from .phrasal import PhrasalMaskFocus, finder_of
from .probe import HredScorer, stamp_of

log = logging.getLogger(__name__)

_HRED = "baselines/hred"
_HRED_SETTINGS = (*HierarchicalConfig.flags(Scope.FIXED), *WordsConfig.CHOOSING)
_CONCEPT_TABLES = ("concept_decoder.head.words.weight", "concept_decoder.head.words.bias")


class MaskFocusPipeline(HierarchicalPipeline[MaskFocusConfig]):
    """Picks out what a conversation is about, and builds its reply on those concepts."""

    NAME = "mask_focus"
    CONFIG = MaskFocusConfig
    EXPLANATION = "focus"
    DETAILS = ("context_concepts", "predicted_concepts")

    network: MaskFocus
    _guide: Hred | None = None

    @classmethod
    def make_network(cls, config: MaskFocusConfig, checkpoint: Options, ops: GraphOps) -> Hred:
        limits = config.min_concepts, config.max_concepts
        sizes, bank = HredSizes(**checkpoint["sizes"]), _Ids(checkpoint)
        settings: dict[str, Any] = {
            "dropout": config.dropout,
            "urge": config.concept_urge,
            "concept_range": (0, 0) if config.concept_loss == "none" else limits,
        }
        if checkpoint.get("variants"):
            return PhrasalMaskFocus(sizes, ops, bank.spellings, **settings)
        return MaskFocus(sizes, ops, list(bank.names), **settings)

    @classmethod
    def prepare(
        cls, config: MaskFocusConfig, run: Run, parent: Checkpoint | None
    ) -> dict[str, Any]:
        given_bank = read_spellings(config.concept_bank) if config.concept_bank else None
        if not config.hred_model:
            stage = Stage("hred", _HRED, config.hred_share, config.hred_budget)
            stamp = run.stamp_with(parent, config.flag_values(*_HRED_SETTINGS))
            hred = run.stage(
                stage, stamp, lambda: HierarchicalPipeline.prepare(config, run, parent)
            )
        elif parent:
            raise InputError("--hred-model and --init-model both give the first weights; drop one")
        else:
            hred = read_checkpoint(run.locate(config.hred_model), _HRED)
            given = {**run.given, "preset": hred["settings"]["preset"]}
            config = replace(
                replace(config, **HierarchicalConfig.restore(hred, given)), preset=config.preset
            )
        bank, variants = given_bank or _probed(config, run, hred)
        if parent and not given_bank:
            bank = list(dict.fromkeys([*parent["bank"], *bank]))
            variants = parent.get("variants", {}) | variants
        known = sum(all(word in hred["words"] for word in concept.split()) for concept in bank)
        log.info(f"The bank has {len(bank):,} concepts, {known:,} of them in the dictionary.")
        start = {
            "settings": config.stored(run.model_file),
            "sizes": hred["sizes"],
            "bank": bank,
            "variants": variants,
            "guide": {"model": hred["model"], "bank": None, "epochs": 0.0},
            **cls.VOCABULARY.from_saved(hred).to_saved(),
        }
        return start | {"model": cls._adapted(config, parent or hred, start, config.init_std)}

    @classmethod
    def _adapted(
        cls, config: MaskFocusConfig, old: Options, new: Options, init_std: float = 0.0
    ) -> dict[str, Any]:
        """Weights for the words and the bank of `new`, from an HRED's or an earlier model's."""
        network = cls.make_network(config, new, GraphOps("torch"))
        draw_weights(network, init_std)
        special = list(new["words"])[: len(SPECIAL)]
        banks = [*special, *new["bank"]], [*special, *old.get("bank", ())]
        names = word_rows(new["words"], old["words"]) | dict.fromkeys(_CONCEPT_TABLES, banks)
        carry_over(old["model"], network, names)
        return network.state_dict()

    @classmethod
    def check_resuming(cls, config: MaskFocusConfig, checkpoint: Checkpoint) -> None:
        if (path := config.concept_bank) and not _holds(checkpoint, *read_spellings(path)):
            cause = f"is not the bank that {config.model_file} began training with"
            raise InputError(f"{cause}; fine-tune with --init-model and a new --model-file", path)

    def build(self) -> Hred:
        saved, path = self.checkpoint, self.config.concept_bank
        with saved.damage_reported():
            if path and not _holds(saved, *(given := read_spellings(path))):
                bank, own = set(given[0]), set(saved["bank"])
                new, gone = len(bank - own), len(own - bank)
                log.warning(f"{path} adds {new:,} untrained concepts and drops {gone:,}.")
                swapped = {"bank": given[0], "variants": given[1]}
                saved["model"] = self._adapted(self.config, saved, saved | swapped)
                if saved["guide"]["bank"] is not None:
                    saved["guide"] = {"variants": saved.get("variants", {}), **saved["guide"]}
                saved.update(swapped)
            self.ids = _Ids(saved)
        network, self.lexicon = super().build(), Lexicon(self.vocabulary, self.ids.rare)
        return network

    @property
    def guide(self) -> Hred:
        """The frozen model that q comes from: the HRED, or a snapshot of the model in training.

        It is built when q is first needed, so that chatting does not pay for it.
        """
        if self._guide is None:
            saved, ops = self.checkpoint["guide"], GraphOps(self.config.graph_ops)
            kind = HierarchicalPipeline if saved["bank"] is None else type(self)
            with torch.random.fork_rng(devices=[]):
                guide = kind.make_network(self.config, self.checkpoint | saved, ops)
            guide.load_state_dict(saved["model"], assign=True)
            self._guide = guide.to(self.device, torch.float32).requires_grad_(False).eval()
        return self._guide

    def note_epochs(self, epochs: float) -> None:
        saved = self.checkpoint
        if 0 < self.config.refresh_q <= epochs - saved["guide"]["epochs"]:
            log.info("Taking q from the model as it is now.")
            frozen = {k: w.to("cpu", copy=True) for k, w in self.network.state_dict().items()}
            saved["guide"] = {"model": frozen, "bank": saved["bank"], "epochs": float(epochs)}
            self._guide = None

    def loss(self, batch: Batch, step: int = 0) -> Loss:
        """Evaluation conditions on predicted concepts. Only training and the bound see q."""
        network, config = self.network, self.config
        if config.concept_loss == "none" or not (network.training or config.elbo):
            return super().loss(batch)
        (histories,), replies = batch.inputs, self.targets(batch)
        if not network.training:

            def uniform(row: int, word: int) -> float:  # a draw depends on its example alone
                seed = f"{histories.context(row)[-1]}{batch.responses[row]}{word}"
                return random.Random(seed).random()

            bound = network.bound(self.guide, histories, replies, uniform)
            return self.loss_with_latent(batch, *bound)
        weighted = config.concept_loss == "weighted"
        with self.precision():
            q = network.posterior(self.guide, histories, replies, end=weighted)
        drawn, _ = draw_concepts(
            q, network.as_concepts(replies), network.bank, lambda *_: random.random()
        )
        offered = self._partly_predicted(histories, drawn)
        with self.precision():
            prior, scores = network.joint(
                histories, replies, drawn, offered=offered, q=q if weighted else None
            )
        loss = self.loss_with_latent(batch, -prior, scores)
        loss.figures["concept_loss"] = Figure(listed(-prior), listed((replies != NULL).sum(1)))
        loss.figures["drawn"] = Figure(listed((drawn >= 0).sum(1)))
        return loss

    @torch.no_grad()
    def _partly_predicted(self, histories: Histories, drawn: Tensor) -> Tensor:
        """Drawn concepts are always in the response. Predicted ones teach the decoder to doubt."""
        rows = [row for row in range(len(drawn)) if random.random() < self.config.predicted_share]
        if not rows:
            return drawn
        predicted = self.network.eval().encoder(histories.select(rows)).offered
        self.network.train()
        width = max(drawn.shape[1], predicted.shape[1])
        offered = F.pad(drawn, (0, width - drawn.shape[1]), value=-1)
        predicted = F.pad(predicted, (0, width - predicted.shape[1]), value=-1)
        return offered.index_copy(0, sent(torch.tensor(rows), self.device), predicted)

    def explain(
        self, batch: Batch, row: int, encoded: Any, best: Hypothesis, chat: bool
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        network, names, context = self.network, self.ids.names, batch.inputs[0].context(row)
        predicted = [concept for concept in encoded.offered[row].tolist() if concept >= 0]
        mentioned = dict.fromkeys(c for turn in context for c in network.concepts_in(turn))
        said: dict[int, Said] = {}  # a predicted `bag` is said by `lost bag` too
        apart = set(self.ids.finder.apart(best.ids))
        for start, end, concept in self.ids.finder.everywhere(best.ids):
            if concept in predicted or (start, end, concept) in apart:
                said.setdefault(concept, Said(start, end, concept))
        pairs = {}  # a concept that comes from the bank alone has no source to take away
        if sourced := [said[c] for c in said if c in predicted or c in mentioned]:
            found = with_and_without(
                network, self.ids.finder, context, predicted, best.ids, sourced
            )
            pairs = {one.concept: pair for one, pair in zip(sourced, found, strict=True)}
        concepts = []
        for start, _, concept in said.values():
            source, copied = "context" if concept in mentioned else "bank", 0.0
            if concept in predicted:
                notes, source = best.notes(start), "predicted"
                column = network.copy_column(predicted.index(concept), concept, best.ids[start])
                odds = notes.copies[column] - notes.as_words[column]
                known = best.ids[start] < len(self.vocabulary)
                copied = round(float(odds.sigmoid()), 3) if known else 1.0
            entry = {"concept": names[concept], "source": source, "path": [], "copied": copied}
            concepts.append(entry | weighed(*pairs.get(concept, (0.0, 0.0))))
        return concepts, {
            "context_concepts": [names[concept] for concept in mentioned],
            "predicted_concepts": [names[concept] for concept in predicted],
        }

    def generate(self, batch: Batch, decoding: Decoding) -> list[Generated]:
        generated = super().generate(batch, decoding)
        for reply, fields, _ in generated:
            fields["copied_concepts"] = _copied(reply)
        return generated

    def linked(self, example: Example, reply: Reply) -> list[Span]:
        spans = self._spans(example.context.window[-1].text, reply.details["context_concepts"])
        first = self.reading(example).start
        return [span for span in spans if span.start >= first]

    def said(self, reply: Reply) -> list[Span]:
        return self._spans(reply.text, [concept["concept"] for concept in reply.concepts])

    def _spans(self, text: str, concepts: Collection[str]) -> list[Span]:
        tokens = [token for token in self.vocabulary.read(text) if token != UTTERANCE_END]
        places = list(token_spans(text, map(bare, tokens)))
        spans = (
            Span(places[a][0], places[b - 1][1], n) for a, b, n in self._runs(tokens, concepts)
        )
        return [span for span in spans if span.start < span.end]

    def _runs(self, tokens: Sequence[str], concepts: Collection[str]) -> list[tuple[int, int, str]]:
        """The start, the end and the name of each of these concepts, without overlaps."""
        runs, reached = [], 0
        for start, end, concept in self.ids.finder.everywhere(self.lexicon.encode(tokens)):
            if start >= reached and (name := self.ids.names[concept]) in concepts:
                runs.append((start, reached := end, name))
        return runs

    def examples(self) -> list[str]:
        return [f"I have a problem with {concept}." for concept in self.checkpoint["bank"][:6]]

    def describe(self, reply: Reply, heard: str) -> list[str]:
        """What the model did, with the concepts in brackets, and then what made a difference."""
        mentioned, tokens = reply.details["context_concepts"], self.vocabulary.read(heard)
        now = {name for _, _, name in self._runs(tokens, mentioned)}
        earlier = [concept for concept in mentioned if concept not in now]
        return [
            f"heard:     {self._marked(tokens, mentioned)}",
            *[f"earlier:   {', '.join(earlier[-10:])}"] * bool(earlier),
            f"predicted: {', '.join(reply.details['predicted_concepts']) or 'none'}",
            f"copied:    {self._marked(self.vocabulary.split(reply.text), _copied(reply))}",
            *(f"cause:     {describe(concept)}" for concept in causes(reply.concepts)),
        ]

    def _marked(self, tokens: Sequence[str], concepts: Collection[str]) -> str:
        marked = list(tokens)
        for start, end, _ in self._runs(tokens, concepts):
            marked[start] = f"[{marked[start]}"
            marked[end - 1] += "]"
        return self.vocabulary.join((t for t in marked if t != UTTERANCE_END), chat=True)

    @classmethod
    def own_words(cls, config: MaskFocusConfig, checkpoint: Checkpoint) -> list[str]:
        return [*checkpoint["words"], *_Ids(checkpoint).rare]

    @classmethod
    def prune(
        cls, config: MaskFocusConfig, checkpoint: Checkpoint, unwanted: Unwanted, folder: Path
    ) -> dict[str, Any]:
        """Its own weights stand in for the HRED that q came from, which would double its size."""
        new = words_without(checkpoint, unwanted)
        variants = checkpoint.get("variants", {})

        def kept(names: Sequence[str]) -> list[str]:
            return [name for name in names if not any(map(unwanted, {name, *name.split()}))]

        new["bank"] = kept(checkpoint["bank"])
        new["variants"] = {name: kept(variants[name]) for name in new["bank"] if name in variants}
        new["sizes"] = checkpoint["sizes"] | {"num_words": len(new["words"])}
        weights = cls._adapted(config, checkpoint, new)
        write_names(folder / "model.bank.tsv", new["bank"], new["variants"])
        guide = {"model": weights, "bank": new["bank"], "epochs": 0.0}
        return new | {"model": weights, "guide": guide}


class _Ids:
    """A checkpoint's bank in ids. After the vocabulary's come rare words, and then phrases."""

    def __init__(self, checkpoint: Options) -> None:
        variants = checkpoint.get("variants", {})
        split = partial(split_technical, version=checkpoint.get("tokenizer_version", 1))
        spelled = {
            name: [split(s) for s in (name, *variants[name])] if name in variants else [[name]]
            for name in checkpoint["bank"]
        }
        ids = {word: number for number, word in enumerate(checkpoint["words"])}
        words = dict.fromkeys(word for own in spelled.values() for s in own for word in s)
        self.rare = [word for word in words if word not in ids]
        for name in [*self.rare, *spelled]:
            ids.setdefault(name, len(ids))
        self.names = {ids[name]: name for name in spelled}
        self.spellings = {
            ids[name]: [tuple(ids[word] for word in s) for s in own]
            for name, own in spelled.items()
        }
        self.finder = finder_of(self.spellings)


def _holds(checkpoint: Options, bank: Sequence[str], variants: Variants) -> bool:
    return set(bank) == set(checkpoint["bank"]) and variants == checkpoint.get("variants", {})


def _copied(reply: Reply) -> list[str]:
    return [one["concept"] for one in reply.concepts if one["source"] == "predicted"]


def _probed(
    config: MaskFocusConfig, run: Run, hred: Checkpoint
) -> tuple[list[str], dict[str, list[str]]]:
    path = Path(f"{run.model_file}.bank.tsv")
    digests = {"HRED": stamp_of(hred["model"])}
    claim(path, run.stamp.and_also(digests, config.flag_values(*BankConfig.flags())))
    if all_gather(path.exists())[0]:
        log.info(f"The concept bank is already made: {path}")
        return read_spellings(path)
    scorer = HredScorer(HierarchicalPipeline(config, Checkpoint(hred, hred.path)))
    with helping(scorer) as primary:
        if primary:
            entries, _ = discover(config, run.corpus.conversations(), scorer, path)
            log.info(f"Wrote {path}, which begins: {', '.join(e.concept for e in entries[:20])}")
    return read_spellings(path)
