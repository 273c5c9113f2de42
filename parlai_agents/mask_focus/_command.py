"""`parlai learn_concepts`."""

import math
from pathlib import Path
from typing import Any

from parlai.utils.data import DatatypeHelper

from concept_io import InputError

from ..core._loading import load_for_evaluation
from ._agent import MaskFocusAgent
from ._associations import associations
from ._bank import write_table
from ._discovery import MODEL_FREE, discover

_ASSOCIATED = 10


def learn_concepts(opt: Any) -> tuple[dict[str, Any], str]:
    """The result as JSON, and as a table."""
    if not opt["out"] and not opt["associations"]:
        raise InputError("name the bank's file with --out")
    agent, fold = None, DatatypeHelper.fold(opt["datatype"])
    if opt["associations"] or opt["bank_score"] not in MODEL_FREE:
        if not opt.get("model_file"):
            raise InputError("name a trained model with --model-file, or use --score lift")
        agent = load_for_evaluation(opt)
    if opt["associations"]:
        return _associate(opt, agent, fold)
    entries = discover(opt, agent, Path(opt["out"]), fold)
    top = entries[: opt["top"]]
    lines = [f"{e.concept:24} {e.score:8.3f} ± {e.uncertainty:5.3f} {e.count:9,}" for e in top]
    header = f"{'concept':24} {opt['bank_score']:>8} {'conversations':>17}"
    table = "\n".join([header, *lines, f"Wrote {len(entries):,} concepts to {opt['out']}."])
    rows = [e._asdict() | {"pmi": None if math.isnan(e.pmi) else e.pmi} for e in top]
    return {"out": opt["out"], "size": len(entries), "concepts": rows}, table


def _associate(opt: Any, agent: Any, fold: str) -> tuple[dict[str, Any], str]:
    if not isinstance(agent, MaskFocusAgent):
        raise InputError("--associations needs a trained mask_focus model", opt["model_file"])
    found = associations(opt, agent, fold, _ASSOCIATED)
    if opt["out"]:
        rows = [(a.concept, a.contexts, *response) for a in found for response in a.responses]
        header = ("context_concept", "contexts", "response_concept", "count")
        write_table(opt["out"], header, rows, [])
    top = found[: opt["top"]]
    table = "\n".join(f"{a.concept:20} {', '.join(name for name, _ in a.responses)}" for a in top)
    return {"associations": [a._asdict() | {"responses": dict(a.responses)} for a in top]}, table
