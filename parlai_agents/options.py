"""Between ParlAI's options and a model's config: flags, presets, and what is saved."""

import argparse
from typing import TYPE_CHECKING, Any

from parlai.core.params import ParlaiParser
from parlai.utils.misc import warn_once

from concept_io import InputError
from parlai_concepts.checkpoint import Checkpoint
from parlai_concepts.config import Config, Options, add_flags, flag_of
from parlai_concepts.decoding import Decoding
from parlai_concepts.pipelines import Pipeline

from . import patches
from .text import TOKENIZER

if TYPE_CHECKING:
    from .adapter import PipelineAgent

# Like a config's `Scope.COMMAND`, these of ParlAI's are never taken from a saved file.
_PER_COMMAND = {
    "skip_generation": False,
    "num_workers": 0,
    "init_model": None,
    "load_from_checkpoint": False,
}
_UNSAVED = ("override", "batchindex", "download_path", "datapath", "parlai_home", "verbose",
            "interactive_mode", "rank", "ddp_backend", "serving")  # fmt: skip
_UNSUPPORTED = ("model_parallel", "data_parallel", "special_tok_lst", "gpu_beam_blocking",
                "compute_tokenized_bleu")  # fmt: skip
_LOOP_KEYS = ("num_epochs", "validation_", "save_")


def add_model_flags(parser: Any, model: type[Pipeline[Any]], partial_opt: Options) -> None:
    patches.prepare_for_our_agent(parser)
    add_flags(parser, model.CONFIG)
    add_flags(parser, Decoding)
    parser._option_string_actions["--inference"].choices |= {"rerank"}
    for flag in ("--model-parallel", "--data-parallel"):  # so that a refusal can name them
        parser.add_argument(flag, type="bool", default=False, hidden=True, help="Not supported.")
    parser.set_defaults(dict_tokenizer=TOKENIZER, dict_lower=True)
    if partial_opt.get("interactive_mode") and "display_add_fields" in partial_opt:
        parser.set_defaults(display_add_fields=model.EXPLANATION)
    _add_presets(parser, model.CONFIG, partial_opt)


def _add_presets(parser: Any, kind: type[Config], partial_opt: Options) -> None:
    """ParlAI parses repeatedly, so a preset's defaults are in place for the last pass."""
    training = "validation_metric" in partial_opt or not partial_opt
    # Chat and the display commands work only on single examples, and `-ne` counts in batches.
    whole_evaluation = "report_filename" in partial_opt and partial_opt.get("num_examples", 0) <= 0

    def apply(name: str) -> None:
        values = kind.preset_values(name)
        if not training:
            values = {key: v for key, v in values.items() if not key.startswith(_LOOP_KEYS)}
        if not partial_opt or not (training or whole_evaluation):
            del values["batchsize"]
        parser.set_defaults(**values)

    class Preset(argparse._StoreAction):
        def __call__(self, parser: Any, namespace: Any, name: Any, flag: str | None = None) -> None:
            apply(name)
            namespace.preset = name

    parser.add_argument_group("Preset").add_argument(
        "--preset",
        action=Preset,
        choices=list(kind.PRESETS),
        help="A set of sizes and training settings. Any single flag overrides its preset.",
    )
    chosen = partial_opt.get("preset", "")
    apply(chosen if chosen in kind.PRESETS else "small")


def adopt(agent: "type[PipelineAgent]", opt: Any, checkpoint: Checkpoint) -> Any:
    """Make `opt` that of a checkpoint, where no flag says otherwise."""
    kind, given = agent.pipeline_class().CONFIG, opt.get("override", {})
    # A packed model's options are few, and an older one's lack the newer flags.
    parser = agent.add_cmdline_args(ParlaiParser(True, False), {"preset": opt.get("preset")})
    opt.update({k: v for k, v in vars(parser.parse_known_args([])[0]).items() if k not in opt})
    if opt.get("fp16"):
        warn_once(f"{agent.NAME} ignores --fp16; see --precision.")
    opt.update(fp16=False, force_fp16_tokens=False, ddp_backend=None)
    unsaved = _PER_COMMAND | kind.command_defaults()
    opt.update({key: value for key, value in unsaved.items() if key not in given})
    opt.update(kind.restore(checkpoint, given))
    return opt


def checked(agent: "type[PipelineAgent]", opt: Any) -> Any:
    """The model's config, once the flags have passed."""
    for key in _UNSUPPORTED:
        if opt.get(key):
            raise InputError(f"{agent.NAME} does not support {flag_of(key)}")
    if opt.get("ddp_backend") in ("zero2", "zero3"):
        raise InputError(f"{agent.NAME} does not support --ddp-backend {opt['ddp_backend']}")
    if opt["dict_tokenizer"] != TOKENIZER:
        raise InputError(f"{agent.NAME} copies whole words, so it needs its own --dict-tokenizer")
    if opt["inference"] == "delayednucleusbeam":
        raise InputError("--inference delayednucleusbeam crashes in ParlAI 1.7.2; try nucleus")
    Decoding.of(opt)
    return agent.pipeline_class().CONFIG.of(opt)


def to_save(opt: Options, config: Config) -> dict[str, Any]:
    kept = {key: value for key, value in opt.items() if key not in _UNSAVED}
    return kept | _PER_COMMAND | config.command_defaults() | {"dict_file": None, "dict_class": None}
