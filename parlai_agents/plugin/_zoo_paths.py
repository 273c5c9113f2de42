"""Makes ParlAI's `zoo:NAME/model` look in our catalogues first."""

import functools
from pathlib import Path
from typing import Any

from . import require_own
from ._saved_options import AGENTS

_verified: dict[str, Path] = {}  # ParlAI resolves a name several times as it starts


def add_our_zoo(build_data: Any) -> None:
    stock = build_data.modelzoo_path

    @functools.wraps(stock)
    def modelzoo_path(datapath: Any, path: Any) -> Any:
        if not isinstance(path, str) or not path.startswith(("zoo:", "models:")):
            return stock(datapath, path)
        from concept_io import InputError

        try:
            require_own("zoo")
        except InputError as hidden:  # which is no reason to fail for one of ParlAI's own
            try:
                return stock(datapath, path)
            except ImportError:
                raise hidden from None
        import zoo

        known, wanted = zoo.entries(), path.partition(":")[2].rstrip("/")
        name, _, file = (wanted, "", zoo.MODEL) if wanted in known else wanted.rpartition("/")
        if entry := known.get(name):
            if (key := repr(entry)) not in _verified or not _verified[key].is_dir():
                _verified[key] = zoo.locate(entry, functools.partial(_check, entry.agent))
            return str(_verified[key] / file)
        try:
            return stock(datapath, path)
        except ImportError as error:
            raise _unknown(path, known, error) from None

    build_data.modelzoo_path = modelzoo_path


def _check(agent: str, folder: Path) -> None:
    """ParlAI would unpickle any model file but ours, and its options too."""
    from parlai.core.opt import Opt

    from concept_io import InputError

    from ..core._checkpoint import read_checkpoint
    from ..core._format import is_checkpoint

    read_checkpoint(model := folder / "model", agent)
    if (
        not is_checkpoint(str(model))
        or agent not in AGENTS
        or Opt.load(f"{model}.opt")["model"] != agent
    ):
        raise InputError(f"is not a model of {agent} that `parlai pack_model` wrote", model)


def _unknown(path: str, known: dict[str, Any], error: ImportError) -> Exception:
    from concept_io import InputError

    class UnknownModel(InputError, ImportError):  # type: ignore[misc]
        """Programs that caught ParlAI's error still do."""

    names = ", ".join(f"zoo:{name}/model" for name in known) or "none"
    missing = getattr(error.__cause__, "name", None) or "parlai.zoo"
    if not missing.startswith("parlai.zoo"):  # one of ParlAI's own, which lacks a package
        return error
    return UnknownModel(f"no zoo has {path}. Beside ParlAI's own, the known models are: {names}")
