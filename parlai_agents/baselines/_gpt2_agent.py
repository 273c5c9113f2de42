"""`-m baselines/gpt2`. A checkpoint holds the whole model and its tokeniser, so it needs no hub."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any

import torch

from concept_io import InputError

from ..core._checkpoint import damage_reported
from ..core._dictionary import SPECIAL_WORDS, Dictionary
from ..core._generator import CopyingAgent
from ..core._lexicon import Lexicon
from ..core._options import TRAINING_DEFAULTS
from ..layers import END, NULL, padded
from ..training import conversations, keep_freed_memory
from ._gpt2 import Gpt2, left_padded

_SMALL = {**TRAINING_DEFAULTS, "lm": "distilbert/distilgpt2", "learningrate": 1e-4,
          "gradient_clip": 1.0, "batchsize": 8}  # fmt: skip
_TINY_CONFIG = {"n_embd": 64, "n_layer": 2, "n_head": 2, "n_positions": 256,
                "resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}  # fmt: skip
_KEPT = (*_TINY_CONFIG, "n_inner", "activation_function", "layer_norm_epsilon",
         "scale_attn_weights", "scale_attn_by_inverse_layer_idx")  # fmt: skip
_TINY_TOKENS = 1000


class SubwordDictionary(Dictionary):
    tokenizer: Any

    def split(self, text: str) -> list[str]:  # type: ignore[override]
        """A turn begins with a space, so that its first word is like any other."""
        text = text.strip().encode(errors="replace").decode()
        return (
            list(self.tokenizer.encode(f" {text}", add_special_tokens=False).tokens) if text else []
        )

    def join(self, tokens: Iterable[str], chatting: bool) -> str:  # type: ignore[override]
        return str(self.tokenizer.decoder.decode(list(tokens))).strip()


class Gpt2Agent(CopyingAgent):
    """`ppl` is of subwords. `word_ppl` spreads the same loss over our other models' tokens."""

    NAME = "baselines/gpt2"
    PRESETS = {  # noqa: RUF012
        "small": _SMALL,
        "paper": {**_SMALL, "lm": "openai-community/gpt2", "learningrate": 5e-5, "batchsize": 32},
        "tiny": {**_SMALL, "lm": "none", "learningrate": 3e-3, "batchsize": 32},
    }
    ARCHITECTURE = ("lm",)
    SETTINGS = ("gpt2_mode",)

    @classmethod
    def add_flags(cls, parser: Any) -> None:
        add = parser.add_argument_group("GPT-2").add_argument
        add("--lm", help="A GPT-2 model's name or folder. none: a tiny one with random weights.")
        add(
            "--gpt2-mode",
            choices=["conv", "lang"],
            default="conv",
            help="conv: learn the responses. lang: learn posts and responses as running text.",
        )

    @classmethod
    def check_options(cls, opt: Any) -> None:
        super().check_options(opt)
        if not find_spec("transformers"):
            raise InputError(f"{cls.NAME} needs transformers: install the [lm] extra")
        if min(opt["text_truncate"] or -1, opt["label_truncate"] or -1) < 1:
            raise InputError(f"{cls.NAME} needs --text-truncate and --label-truncate")

    @classmethod
    def prepare(cls, opt: Any, parent: dict[str, Any] | None) -> dict[str, Any]:
        settings = {key: opt[key] for key in ("preset", *cls.ARCHITECTURE, *cls.SETTINGS)}
        if parent:
            kept = {key: parent[key] for key in ("words", "tokenizer", "config", "model")}
            return {"settings": settings, **kept}
        base = None if opt["lm"] == "none" else _pretrained(opt["lm"])
        tokenizer = base[1].backend_tokenizer if base else _trained_tokenizer(opt)
        config = {key: getattr(base[0].config, key) for key in _KEPT} if base else _TINY_CONFIG
        vocabulary = tokenizer.get_vocab()
        words = SPECIAL_WORDS | dict.fromkeys(sorted(vocabulary, key=vocabulary.get), 0)
        model = Gpt2(config, len(words))
        if base:
            model.adopt(base[0].state_dict(), base[1].eos_token_id)
        saved = {"words": words, "tokenizer": tokenizer.to_str(), "config": config}
        return {"settings": settings, **saved, "model": model.state_dict()}

    def build_dictionary(self) -> Dictionary:
        from tokenizers import Tokenizer

        with damage_reported(self.checkpoint_path):
            dictionary = SubwordDictionary.from_words(self.checkpoint["words"])
            dictionary.tokenizer = Tokenizer.from_str(self.checkpoint["tokenizer"])
        return dictionary

    def build_model(self) -> Gpt2:
        keep_freed_memory()  # each step of decoding copies the cache
        with damage_reported(self.checkpoint_path):
            window = self.checkpoint["config"]["n_positions"]
            model = Gpt2(self.checkpoint["config"], len(self.dict))
        if self.opt["text_truncate"] + max(2, self.opt["label_truncate"]) >= window:
            cause = f"--text-truncate and --label-truncate must add up to less than {window}"
            raise InputError(f"{cause}, the model's window")
        return model

    def gather(self, batch: Any, observations: Sequence[Any]) -> None:
        batch.posts = [torch.as_tensor(obs["text_vec"]).tolist() for obs in observations]

    def ground(self, batch: Any, device: torch.device | None) -> list[Lexicon]:
        return [Lexicon(self.dict, [])] * int(batch.batchsize)

    def _model_input(self, batch: Any) -> tuple[Any, ...]:
        return (left_padded(batch.posts, self.device),)

    def compute_loss(self, batch: Any, return_output: bool = False) -> Any:
        if self.model.training and self.opt["gpt2_mode"] == "lang":
            labels = ([word for word in row if word != NULL] for row in batch.label_vec.tolist())
            texts = [[*post, END, *label] for post, label in zip(batch.posts, labels, strict=True)]
            batch.posts, batch.label_vec = [[]] * len(texts), padded(texts, self.device)
        loss, scores = super().compute_loss(batch, return_output=True)
        self.record_word_ppl(batch, scores.log_probs)
        return (loss, scores) if return_output else loss


def _pretrained(name: str) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoTokenizer, GPT2Model

    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type != "gpt2":
            raise ValueError(f"it is a {config.model_type} model")
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        return GPT2Model.from_pretrained(name, use_safetensors=True), tokenizer
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"--lm must name a GPT-2 model or its folder; {name}: {cause}") from None


def _trained_tokenizer(opt: Any) -> Any:
    from tokenizers import ByteLevelBPETokenizer

    tokenizer, turns = ByteLevelBPETokenizer(), (t for c in conversations(opt) for t in c.turns)
    tokenizer.train_from_iterator((f" {turn}" for turn in turns), _TINY_TOKENS, show_progress=False)
    return tokenizer
