"""Loading any ParlAI model for one of our commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parlai.core.agents import add_datapath_and_model_args, create_agent
from parlai.core.build_data import modelzoo_path
from parlai.core.opt import Opt

from concept_io import InputError


def load_for_evaluation(opt: Mapping[str, Any], **fixed: Any) -> Any:
    if not opt.get("model_file"):
        raise InputError("name a trained model with --model-file")
    if not Path(opt["model_file"]).is_file():
        raise InputError("no such model file", opt["model_file"])
    return create_agent(_with(opt, {"datatype": "valid", **fixed}), requireModelExists=True)


def load_for_chat(given: Mapping[str, Any]) -> Any:
    """A model that was saved with `--skip-generation true` replies all the same."""
    fixed, opt = {"interactive_mode": True, "skip_generation": False}, Opt(given)
    if opt.get("model") and not opt.get("model_file"):
        return create_agent(_with(opt, fixed))
    if "datapath" not in opt:  # from Python, not from a parser
        add_datapath_and_model_args(defaults := Opt())
        opt["model_file"] = modelzoo_path(defaults["datapath"], opt["model_file"])
        add_datapath_and_model_args(opt)
    return load_for_evaluation(opt, **fixed)


def _with(opt: Mapping[str, Any], fixed: Mapping[str, Any]) -> Opt:
    return Opt({**opt, **fixed, "override": {**opt["override"], **fixed}})
