"""An agent that is made from a checkpoint and nothing else."""

import copy
import json
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from unittest import mock

import numpy as np
import torch
from parlai.core.params import ParlaiParser
from parlai.core.torch_generator_agent import TorchGeneratorAgent
from parlai.utils.misc import warn_once

from concept_io import InputError, atomic_file

from ..layers import has_fast_bf16, has_fast_int8
from ..training import StagedAgent, install_training_hook
from ._checkpoint import damage_reported, read_checkpoint, write_checkpoint
from ._dictionary import TOKENIZER, Dictionary, write_dictionary
from ._history import TurnHistory
from ._options import Presets, add_presets, device_of, record_overrides

# These belong to one command. They are never saved, and never taken from a saved file.
_PER_COMMAND = {
    "allow_gold_leak": False,
    "skip_generation": False,
    "graph_ops": "auto",
    "cuda_graphs": True,
    "precision": "auto",
    "int8_output": False,
    "num_workers": 0,
    "gpu": -1,
    "init_model": None,
    "load_from_checkpoint": False,
}
_UNSAVED = ("override", "batchindex", "download_path", "datapath", "parlai_home", "verbose",
            "interactive_mode", "rank", "ddp_backend", "serving")  # fmt: skip
_UNSUPPORTED = ("model_parallel", "data_parallel", "special_tok_lst", "gpu_beam_blocking",
                "compute_tokenized_bleu")  # fmt: skip
_TRAINING_STATE = ("model", "optimizer", "optimizer_type", "number_training_updates",
                   "lr_scheduler", "lr_scheduler_type", "warmup_scheduler")  # fmt: skip


class StoredAgent(TorchGeneratorAgent, StagedAgent):
    """Words, sizes and settings come from the checkpoint, never from `.dict` or `.opt`.

    `train_model` writes a first checkpoint with `prepare` before it makes the agent.
    """

    PRESETS: ClassVar[Presets]
    ARCHITECTURE: ClassVar[tuple[str, ...]]  # options that are fixed with the weights
    SETTINGS: ClassVar[tuple[str, ...]]  # options that are stored, and that flags may change
    FORMERLY: ClassVar[Mapping[str, Any]] = {}  # the value of each that older checkpoints lack
    CHAT_FIELD: ClassVar[str] = ""  # what `interactive` shows beside a reply

    @classmethod
    @abstractmethod
    def add_flags(cls, parser: Any) -> None:
        """Add the model's own flags."""

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        install_training_hook()
        record_overrides(parser)
        super().add_cmdline_args(parser, partial_opt=partial_opt)
        cls.add_flags(parser)
        add = parser.add_argument_group("Words").add_argument
        add("--embedding-file", help="Word vectors to start from, in GloVe's text format.")
        add("--dict-new-words", type=int, default=1000, help="Most words that --init-model gains.")
        add = parser.add_argument_group("Speed").add_argument
        add(
            "--precision",
            choices=["auto", "fp32", "bf16"],
            default="auto",
            help="Of training's products. auto: bf16 where the hardware has it.",
        )
        add("--int8-output", type="bool", default=False, help="Decode with an int8 output layer.")
        for flag in ("--model-parallel", "--data-parallel"):  # so that a refusal can name them
            add(flag, type="bool", default=False, hidden=True, help="Not supported.")
        parser.set_defaults(dict_tokenizer=TOKENIZER, dict_lower=True)
        if (
            partial_opt
            and partial_opt.get("interactive_mode")
            and "display_add_fields" in partial_opt
        ):
            parser.set_defaults(display_add_fields=cls.CHAT_FIELD)
        add_presets(parser, cls.PRESETS, partial_opt or {})
        return parser

    @staticmethod
    def dictionary_class() -> type[Dictionary]:
        return Dictionary

    @classmethod
    def history_class(cls) -> type[TurnHistory]:
        return TurnHistory

    @classmethod
    def optim_opts(cls) -> dict[str, Callable[..., torch.optim.Optimizer]]:
        # The fused step makes one pass over the weights; decay is on only if a flag asks for it.
        return {
            **super().optim_opts(),
            "adamw": partial(torch.optim.AdamW, fused=True, weight_decay=0),
        }

    @classmethod
    def check_options(cls, opt: Any) -> None:
        for key in _UNSUPPORTED:
            if opt.get(key):
                raise InputError(f"{cls.NAME} does not support {_flag(key)}")
        if opt.get("ddp_backend") in ("zero2", "zero3"):
            raise InputError(f"{cls.NAME} does not support --ddp-backend {opt['ddp_backend']}")
        device = device_of(opt)
        if opt["precision"] == "bf16" and device.type == "cuda" and not has_fast_bf16(device):
            raise InputError("--precision bf16 needs a GPU of compute capability 8.0 or more")
        if opt["int8_output"] and not has_fast_int8(device):
            raise InputError("--int8-output runs only on a CPU with AVX-512 VNNI; drop the flag")
        if opt["dict_tokenizer"] != TOKENIZER:
            raise InputError(f"{cls.NAME} copies whole words, so it needs its own --dict-tokenizer")
        if opt["inference"] == "delayednucleusbeam":
            raise InputError("--inference delayednucleusbeam crashes in ParlAI 1.7.2; try nucleus")
        if opt["inference"] == "greedy" and opt["beam_size"] != 1:
            raise InputError(f"--beam-size {opt['beam_size']} needs --inference beam")

    @classmethod
    def inherit(cls, opt: Any, checkpoint: dict[str, Any], path: str) -> None:
        given = opt.get("override", {})
        with damage_reported(path):
            for key in ("preset", *cls.ARCHITECTURE, *cls.SETTINGS):
                stored = {**cls.FORMERLY, **checkpoint["settings"]}[key]
                if key not in given:
                    opt[key] = stored
                elif key not in cls.SETTINGS and given[key] != stored:
                    cause = (
                        f"was trained with {_flag(key)} {stored}, which cannot become {given[key]}"
                    )
                    raise InputError(f"{cause}; drop the flag or train a new model", path)

    def __init__(self, opt: Any, shared: dict[str, Any] | None = None) -> None:
        if shared:
            self.opt = shared["opt"]
        else:
            opt = self._adopt_checkpoint(copy.deepcopy(opt))
        super().__init__(opt, shared)

    def _adopt_checkpoint(self, opt: Any) -> Any:
        model_file, init_model = opt.get("model_file"), opt.get("init_model")
        resuming = init_model and init_model == f"{model_file}.checkpoint"
        trained = model_file and Path(model_file).exists()
        path = model_file if trained and not resuming else init_model or model_file
        if not path:
            raise InputError(f"{self.NAME} needs --model-file; make one with `parlai train_model`")
        self.checkpoint_path = path
        self.checkpoint = read_checkpoint(path, self.NAME)
        # A packed model's options are few, and an older one's lack the newer flags.
        parser = self.add_cmdline_args(ParlaiParser(True, False), {"preset": opt.get("preset")})
        opt.update({k: v for k, v in vars(parser.parse_known_args([])[0]).items() if k not in opt})
        if opt.get("fp16"):
            warn_once(f"{self.NAME} ignores --fp16; see --precision.")
        opt.update(fp16=False, force_fp16_tokens=False, ddp_backend=None)
        opt.update({k: v for k, v in _PER_COMMAND.items() if k not in opt.get("override", {})})
        self.inherit(opt, self.checkpoint, path)
        self.check_options(opt)
        return opt

    def _get_init_model(self, opt: Any, shared: Any) -> tuple[str | None, bool]:
        return None if shared else self.checkpoint_path, False

    def build_dictionary(self) -> Dictionary:
        with damage_reported(self.checkpoint_path):
            return self.dictionary_class().from_words(self.checkpoint["words"])

    def load(self, path: str) -> dict[str, Any]:
        """Load the weights, and return the state of training, which is not kept."""
        if path != self.checkpoint_path or "model" not in self.checkpoint:
            other = read_checkpoint(path, self.NAME)
            if list(other["words"]) != list(self.checkpoint["words"]):
                raise InputError("has other words than this agent; use --init-model", path)
            self.checkpoint = other
        states = {
            key: self.checkpoint.pop(key) for key in _TRAINING_STATE if key in self.checkpoint
        }
        with damage_reported(path):
            self.model.load_state_dict(states["model"])
        self.model.train()  # drops what was derived from the old weights
        return states

    def settings(self, path: Path) -> dict[str, Any]:
        """The options that a checkpoint at `path` stores."""
        return {key: self.opt[key] for key in ("preset", *self.ARCHITECTURE, *self.SETTINGS)}

    def save(self, path: str | None = None) -> None:
        if not (path := path or self.opt.get("model_file")):
            return
        settings = self.settings(Path(path))
        options = {key: value for key, value in self.opt.items() if key not in _UNSAVED}
        options |= {**_PER_COMMAND, "dict_file": None, "dict_class": None}
        write_dictionary(self.checkpoint["words"], f"{path}.dict")
        with atomic_file(f"{path}.opt") as draft:
            draft.write_text(json.dumps(options, indent=4, default=str) + "\n", "utf-8")
        content = {**self.checkpoint, **_plain(self.state_dict()), "settings": settings}
        write_checkpoint(content, self.NAME, path)

    def build_lr_scheduler(self, states: Any = None, hard_reset: bool = False) -> None:
        def plateau(*args: Any, verbose: bool, **kwargs: Any) -> Any:
            return stock(*args, **kwargs)  # torch has dropped the `verbose` that ParlAI passes

        stock = torch.optim.lr_scheduler.ReduceLROnPlateau
        self.opt["warmup_updates"] = max(0, self.opt["warmup_updates"])
        with mock.patch.object(torch.optim.lr_scheduler, "ReduceLROnPlateau", plateau):
            super().build_lr_scheduler(states, hard_reset)
        self._number_training_updates = (states or {}).get("number_training_updates", 0)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _plain(state: Any) -> Any:
    """`state` without the NumPy numbers of ParlAI's schedules, which safe loading refuses."""
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    if isinstance(state, list):
        return [_plain(value) for value in state]
    return state.item() if isinstance(state, np.generic) else state
