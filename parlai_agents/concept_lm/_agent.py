"""`-m concept_lm`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from parlai.core.torch_generator_agent import PPLMetric
from parlai.utils import logging

from concept_io import InputError, tokenize
from kg import Retriever, Subgraph

from ..chat._steering import concept_names
from ..conceptflow._graph_agent import GraphAgent
from ..conceptflow._graph_options import make_retriever, open_kg
from ..conceptflow._inventory import Inventory
from ..core._checkpoint import damage_reported
from ..core._dictionary import SPECIAL_WORDS, Dictionary
from ..core._lexicon import Lexicon
from ..core._search import BlockList, also_blocking, unwanted
from ..core._search_loop import Trail
from ..layers import END, NULL, SPECIAL
from . import _options
from ._explanation import explain
from ._loading import check_installed, check_same, load_base, load_subwords, locate
from ._model import ConceptLm
from ._preparation import build, longest_prompt, longest_reply, prepare
from ._spelling import Speller, Steering, spell
from ._subwords import Subwords


class BaseDictionary(Dictionary):
    """The base's tokens, after our special ones."""

    subwords: Subwords

    @classmethod
    def of(cls, subwords: Subwords) -> "BaseDictionary":
        tokens = subwords.tokenizer.convert_ids_to_tokens(list(range(subwords.size - SPECIAL)))
        words = dict(SPECIAL_WORDS)
        for token in tokens:
            words[f"__{len(words)}__" if token is None or token in words else token] = 0
        dictionary = cls.from_words(words)
        dictionary.subwords = subwords
        return dictionary

    def split(self, text: str) -> list[str]:  # type: ignore[override]
        return [self.ind2tok[token] for token in self.subwords.spaced([text.strip()])[0]]

    def join(self, tokens: Iterable[str], chatting: bool) -> str:  # type: ignore[override]
        """Evaluation on a tokenised corpus gets its tokens back, as the references have them."""
        text = self.subwords.text(map(self.word_id, tokens))
        return " ".join(tokenize(text)) if self.subwords.detokenized and not chatting else text


@dataclass(frozen=True)
class _Knowledge:
    retriever: Retriever | None
    speller: Speller
    longest_prompt: int
    dropped: BlockList  # what `pack_model` was told to drop


class ConceptLmAgent(GraphAgent):
    """A pretrained language model that copies concepts from a graph."""

    NAME = "concept_lm"
    PRESETS = _options.PRESETS
    ARCHITECTURE = _options.ARCHITECTURE
    SETTINGS = _options.SETTINGS
    STEERS = True

    knowledge: _Knowledge

    @classmethod
    def add_flags(cls, parser: Any) -> None:
        _options.add_flags(parser)

    @classmethod
    def check_options(cls, opt: Any) -> None:
        super().check_options(opt)
        check_installed(opt)
        if opt["int8_output"] or opt.get("embedding_file") or opt["embedding_type"] != "random":
            raise InputError(f"{cls.NAME} uses its base's own word vectors and output layer")
        for flag in ("favour", "avoid"):
            concept_names(opt[flag], f"--{flag}")

    @classmethod
    def inherit(cls, opt: Any, checkpoint: dict[str, Any], path: str) -> None:
        super().inherit(opt, checkpoint, path)
        if not opt["lm"] or (Path(opt["lm"]).is_absolute() and not Path(opt["lm"]).is_dir()):
            name = checkpoint["base"]["name"]
            raise InputError(f"needs its base, {name}; pass that folder as --lm", path)

    @classmethod
    def prepare(cls, opt: Any, parent: dict[str, Any] | None) -> dict[str, Any]:
        return prepare(opt, parent)

    def __init__(self, opt: Any, shared: dict[str, Any] | None = None) -> None:
        super().__init__(opt, shared)
        self.label_truncate = longest_reply(self.opt, self.model.base.window)

    def build_dictionary(self) -> Dictionary:
        subwords = load_subwords(self.opt)
        self._check_same("tokenizer", subwords.fingerprint)
        return BaseDictionary.of(subwords)

    def _check_same(self, part: str, fingerprint: str) -> None:
        with damage_reported(self.checkpoint_path):
            check_same(part, fingerprint, self.opt["lm"], self.checkpoint, self.checkpoint_path)

    def build_model(self) -> ConceptLm:
        opt, subwords, graph = self.opt, self.dict.subwords, open_kg(self.opt)
        base = load_base(opt["lm"], subwords)
        self._check_same("model", base.fingerprint)
        base.narrow = self.training_type != torch.float32
        with damage_reported(self.checkpoint_path):
            inventory = Inventory.from_saved(self.checkpoint["inventory"])
            dropped = self._spellings(self.checkpoint["dropped"])
        model, retriever, prior = build(opt, base, subwords), None, np.zeros(0, np.float32)
        if graph:
            prior, _, new = inventory.match(graph)
            if graph.fingerprint != inventory.fingerprint:
                logging.info(f"{new:.1%} of the concepts of {opt['kg']} are new to this model.")
            counts = graph.num_concepts, len(inventory.concepts)
            model.head.swapped = (1 - new) * graph.num_concepts < max(counts) / 2  # not just edited
            retriever = make_retriever({**opt, "two_hop_candidates": 0}, graph, prior)
        speller, longest = Speller(subwords, graph, prior), longest_prompt(opt, base.window)
        self.knowledge = _Knowledge(retriever, speller, longest, also_blocking({}, dropped))
        return model

    def init_optim(self, params: Any, *args: Any, **kwargs: Any) -> Any:
        rate = self.opt["lm_learningrate"]
        tuned = [weights for weights in self.model.base.parameters() if weights.requires_grad]
        groups: list[dict[str, Any]] = [{"params": list(self.model.head.parameters())}]
        if tuned:
            usual = _options.LM_RATES[self.opt["lm_tuning"]]
            groups.append({"params": tuned, "lr": usual if rate is None else rate})
        return super().init_optim(groups, *args, **kwargs)

    def settings(self, path: Path) -> dict[str, Any]:
        return {**super().settings(path), "lm": locate(self.opt["lm"])}

    def retrieve(self, retriever: Retriever, turns: list[str], obs: Any) -> Subgraph:
        return retriever.expand([c for turn in turns for c in retriever.linker.link(turn)])

    def _set_text_vec(self, obs: Any, history: Any, truncate: int | None) -> Any:
        obs = super()._set_text_vec(obs, history, truncate)
        if self.is_valid(obs):
            turns, longest = history.history_raw_strings, self.knowledge.longest_prompt
            obs.force_set("text_vec", torch.tensor(self.dict.subwords.prompt(turns, longest)))
        return obs

    def _encode(self, text: str | None, lexicon: Lexicon, whole_names: bool) -> list[int]:
        return [] if text is None else [*self.dict.subwords.reply(text), END][: self.label_truncate]

    def gather(self, batch: Any, observations: Sequence[Any]) -> None:
        super().gather(batch, observations)
        batch.prompts = [obs["text_vec"].tolist() for obs in observations]
        batch.steerings = [
            Steering() if batch.is_training else self._steering(obs) for obs in observations
        ]

    def _steering(self, obs: Any) -> Steering:
        """The flags' concepts, and then the request's."""
        return Steering(
            *(
                concept_names(self.opt[key], key) + concept_names(obs.get(key), key)
                for key in Steering._fields
            )
        )

    def ground(self, batch: Any, device: torch.device | None) -> list[Lexicon]:
        batch.offer = self.knowledge.speller.offer(batch.subgraphs, batch.steerings)
        self.count_concepts(batch)
        if batch.label_vec is not None:
            self._count_labels(batch)
        return [Lexicon(self.dict, [])] * int(batch.batchsize)

    def _count_labels(self, batch: Any) -> None:
        """The lengths of the responses as they are scored. ParlAI counts them as they came."""
        lengths = [len(self.dict.subwords.reply(label or "")) + 1 for label in batch.labels]
        cuts = [max(0, length - self.label_truncate) for length in lengths]
        batch.counts |= {"llen": lengths, "ltrunc": [cut > 0 for cut in cuts], "ltrunclen": cuts}

    def _model_input(self, batch: Any) -> tuple[Any, ...]:
        self.model.head.strength = 1.0 if self.model.training else self.opt["graph_strength"]
        return batch.prompts, batch.offer.to(self.device)

    def compute_loss(self, batch: Any, return_output: bool = False) -> Any:
        scores = self.model(*self._model_input(batch), batch.label_vec)
        real = batch.label_vec != NULL
        losses, counts = (-scores.log_probs.sum(1)).tolist(), real.sum(1).tolist()
        self._record("loss", losses, counts)
        self._record("ppl", losses, counts, PPLMetric)
        self.record_word_ppl(batch, scores.log_probs)
        self.record_coverage(batch)
        loss = -scores.log_probs.sum() / self.tokens_of_step(real.sum())
        return (loss, scores) if return_output else loss

    def _spellings(self, names: Sequence[str]) -> list[list[int]]:
        """Every form of these names, also in lower case and with a plural s."""
        cases = (case for name in names for case in (name, name.lower()))
        table = spell(self.dict.subwords, [case + end for case in cases for end in ("", "s")])
        # A bare form also ends longer words, so the spaced ones serve unless a reply starts bare.
        forms = table if self.dict.subwords.opens_at_start else table[:, ::2]
        spelled = {tuple(filter(None, form)) for row in forms.tolist() for form in row}
        return [list(form) for form in sorted(spelled) if form]

    def blocked(self, batch: Any, row: int) -> BlockList:
        spellings = unwanted(self.beam_block_list, batch.lexicons[row])
        if avoided := batch.steerings[row].avoid:
            spellings += self._spellings(avoided)
        return also_blocking(self.knowledge.dropped, spellings)

    def explain(
        self, batch: Any, replies: Sequence[Sequence[int]], trails: Sequence[Trail]
    ) -> dict[str, list[Any]]:
        found = [
            list(
                explain(
                    self.knowledge.retriever,
                    batch.subgraphs[row],
                    batch.offer.spellings[row],
                    batch.offer.graph.central.longest,
                    batch.steerings[row].favour,
                    self.dict.subwords.text(reply),
                    reply,
                    trails[row],
                )
            )
            for row, reply in enumerate(replies)
        ]
        fields = self.concept_fields([[concept for concept, _ in row] for row in found])
        if self.chatting:
            fields["attention"] = [[attention for _, attention in row] for row in found]
        return fields
