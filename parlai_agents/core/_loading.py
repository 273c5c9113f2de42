"""Loading any ParlAI model for one of our commands."""

from pathlib import Path
from typing import Any

from parlai.core.agents import create_agent
from parlai.core.opt import Opt

from concept_io import InputError


def load_for_evaluation(opt: Any) -> Any:
    if not opt.get("model_file"):
        raise InputError("name a trained model with --model-file")
    if not Path(opt["model_file"]).is_file():
        raise InputError("no such model file", opt["model_file"])
    evaluating = Opt(opt, datatype="valid", override={**opt["override"], "datatype": "valid"})
    return create_agent(evaluating, requireModelExists=True)
