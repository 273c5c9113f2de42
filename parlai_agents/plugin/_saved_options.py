"""Keeps the `.opt` file beside one of our checkpoints from running code.

ParlAI unpickles such a file if it is not UTF-8, and calls whatever its `model` names. Both
happen while arguments are parsed, before any agent could object.
"""

import os
import sys
from typing import Any

from ..core._format import is_checkpoint

_BASELINES = (
    "seq2seq",
    "memnet",
    "copynet",
    "ccm",
    "gpt2",
    "hred",
    "hred_attend",
    "vhred",
    "mrrnn",
)
AGENTS = ("conceptflow", "mask_focus", "concept_lm", *(f"baselines/{name}" for name in _BASELINES))


def guard(opt_class: Any) -> None:
    stock_load = opt_class.load.__func__

    def load(cls: Any, optfile: str) -> Any:
        path = os.fspath(optfile)
        if not (path.endswith(".opt") and is_checkpoint(path.removesuffix(".opt"))):
            return stock_load(cls, optfile)
        from concept_io import InputError, read_json

        options = read_json(path)
        if not isinstance(options, dict):
            raise InputError("expected a JSON object of options", path, 1)
        if not _is_trusted(model := options.get("model")):
            raise InputError(f"names the model {model!r}, which runs only if -m names it too", path)
        for key in (*sys.modules[cls.__module__].__AUTOCLEAN_KEYS__, "dict_class", "init_model"):
            options.pop(key, None)
        return cls(options)

    opt_class.load = classmethod(load)


def _is_trusted(model: object) -> bool:
    """Our agents are, and so are their subclasses if the user's program has imported them."""
    if model in AGENTS:
        return True
    from parlai.core.loader import AGENT_REGISTRY

    from ..core._stored_agent import StoredAgent

    module, _, name = str(model).partition(":")
    found = AGENT_REGISTRY.get(str(model)) or getattr(sys.modules.get(module), name, None)
    return isinstance(found, type) and issubclass(found, StoredAgent)
