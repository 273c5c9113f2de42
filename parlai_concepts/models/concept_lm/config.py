"""The settings and presets of `concept_lm`."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Literal

from concept_io import InputError, amount, at_least

from ...checkpoint import Checkpoint
from ...config import Options, Scope, setting
from ...engine import EngineConfig
from ...nn.encoder import DEFAULT_ENCODER
from ...pipelines.graphs import RetrievalConfig
from ...pipelines.recurrent import SpeedConfig
from ...replies import Steering
from ...training import WordsConfig
from .loading import is_folder, locate

_SMALL = {
    "learningrate": 2e-3,
    "batchsize": 16,
    "text_truncate": 256,
    "label_truncate": 96,
    "beam_block_ngram": 4,
    "log_every_n_secs": 60,  # a step can take seconds on a CPU
}


@dataclass(frozen=True, kw_only=True)
class ConceptLmConfig(RetrievalConfig, EngineConfig, SpeedConfig, WordsConfig):
    PRESETS: ClassVar[dict[str, Options]] = {
        "small": _SMALL,
        "paper": _SMALL | {"hidden_size": 512, "concept_size": 100, "graph_layers": 3},
        "tiny": _SMALL | {"hidden_size": 32, "concept_size": 16, "graph_layers": 1, "kg": "wordnet",
                          "encoder": "none", "learningrate": 1e-2, "text_truncate": 128,
                          "label_truncate": 48, "validation_every_n_steps": 200},
    }  # fmt: skip

    OF_THE_DATA = ("lm_detokenize",)

    lm: str = setting(
        "distilbert/distilgpt2",
        "The pretrained language model to build on: the name or folder of any causal model that "
        "transformers loads.",
        scope=Scope.STORED,
        metavar="NAME_OR_FOLDER",
    )
    lm_tuning: Literal["frozen", "lora", "full"] = setting(
        "frozen",
        "How much of the language model is trained: nothing, adapters, or all.",
        scope=Scope.FIXED,
    )
    lora_rank: int = setting(
        8, "The rank of the adapters of --lm-tuning lora.", scope=Scope.FIXED, type=at_least(1)
    )
    lora_layers: int = setting(
        -1,
        "How many of the language model's last blocks get adapters. -1 is all, and half of them "
        "train about a third faster.",
        scope=Scope.FIXED,
        formerly=-1,
    )
    lora_scale: float = setting(
        1.0,
        "Multiply what the adapters add by this. Below 1, a trained model moves back to its base.",
        scope=Scope.STORED,
        formerly=1.0,
        type=amount,
    )
    lm_precision: Literal["fp32", "bf16"] = setting(
        "fp32",
        "The number type that the language model is held in. bf16 takes half the memory.",
        scope=Scope.COMMAND,
    )
    lm_learningrate: float | None = setting(
        None, "The language model's own learning rate: by default 1e-3 for lora and 5e-5 for full."
    )
    lm_template: bool = setting(
        True,
        "Write prompts with the language model's chat template, if it has one.",
        scope=Scope.FIXED,
    )
    lm_detokenize: bool = setting(
        False,
        "Join the tokens of data such as Reddit's before the language model reads them.",
        scope=Scope.STORED,
    )
    lm_instruction: str = setting(
        "", "Begin every prompt with this text, as the system's.", scope=Scope.STORED, formerly=""
    )
    lm_graph: Literal["read", "gate"] = setting(
        "read",
        "How the graph reaches a reply: the language model reads a few walked paths, or the "
        "post's subgraph feeds ConceptFlow's gate.",
        scope=Scope.FIXED,
        formerly="gate",
    )
    lm_paths: int = setting(
        16,
        "The most paths that the language model reads. -1 reads all that are walked, and all of a "
        "conversation's own facts.",
        scope=Scope.STORED,
        formerly=16,
        type=at_least(-1),
    )
    encoder: str = setting(
        DEFAULT_ENCODER,
        "The walk's sentence encoder: its name on the hub, or a folder that holds a copy of it. "
        "none matches turns to relations by their words alone.",
        scope=Scope.STORED,
        formerly="none",
    )
    explain: bool = setting(
        True,
        "Measure how much each path did for a reply, which reads the prompt once more for each.",
        scope=Scope.COMMAND,
    )
    two_hop: Literal["frequency", "none"] = setting(
        "frequency", "Keep the commonest two-hop concepts, or none.", scope=Scope.STORED
    )
    two_hop_size: int = setting(
        100, "How many two-hop concepts are kept.", scope=Scope.STORED, type=at_least(0)
    )
    graph_layers: int = setting(
        2, "The number of layers in the central graph network.", scope=Scope.FIXED, type=at_least(1)
    )
    hidden_size: int = setting(
        256,
        "The width of the state that attends to the graph.",
        "-hs",
        scope=Scope.FIXED,
        type=at_least(1),
    )
    graph_strength: float = setting(
        1.0,
        "Multiply the odds of copying a concept by this. 0 gives the language model alone. "
        "Training ignores it.",
        scope=Scope.STORED,
        type=amount,
    )
    favour: str = setting("", "Concepts to work into replies, separated by commas.", "--favor")
    avoid: str = setting("", "Concepts that no reply may hold, separated by commas.")

    @property
    def steering(self) -> Steering:
        return Steering.of(vars(self), "--{}")

    @property
    def base_rate(self) -> float:
        usual = 1e-3 if self.lm_tuning == "lora" else 5e-5
        return usual if self.lm_learningrate is None else self.lm_learningrate

    def check(self) -> None:
        super().check()
        for name in ("transformers", *["peft"] * (self.lm_tuning == "lora")):
            if not find_spec(name):
                raise InputError(f"concept_lm needs {name}: pip install 'parlai-concepts[lm]'")
        if self.int8_output or self.embedding_file or self.embedding_type != "random":
            raise InputError("concept_lm uses its base's own word vectors and output layer")
        if self.lm_graph == "read" and self.num_workers and self.device.type == "cuda":
            raise InputError("a worker cannot run the walk on a GPU; leave out --num-workers")
        if self.lm_precision == "bf16" and self.lm_tuning == "full":
            raise InputError("--lm-tuning full needs --lm-precision fp32")
        Steering.of(vars(self), "--{}")

    def window_for_reply(self, window: int | None) -> int:
        """:param window: how many tokens the base can read."""
        wanted = self.label_truncate if self.label_truncate and self.label_truncate > 0 else 256
        return min(wanted, window // 2) if window else wanted

    def window_for_prompt(self, window: int | None) -> int:
        limits = (self.text_truncate, window and window - self.window_for_reply(window))
        return min((limit for limit in limits if limit and limit > 0), default=4096)

    def stored(self, model_file: Path | None) -> dict[str, Any]:
        packed_folder = model_file is None and is_folder(self.lm)
        encoder = (
            DEFAULT_ENCODER if model_file is None and is_folder(self.encoder) else self.encoder
        )
        places = {"lm": "" if packed_folder else locate(self.lm), "encoder": locate(encoder)}
        return super().stored(model_file) | places

    @classmethod
    def restore(cls, checkpoint: Checkpoint, given: Options) -> dict[str, Any]:
        settings = super().restore(checkpoint, given)
        if not (lm := settings["lm"]) or (Path(lm).is_absolute() and not Path(lm).is_dir()):
            name = checkpoint["base"].get("name", lm)
            raise InputError(f"needs its base, {name}; pass that folder as --lm", checkpoint.path)
        return settings
