"""The settings of `graph_chat`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from concept_io import InputError

from ...config import Options, Scope, setting
from ...engine import EngineConfig
from ...nn.encoder import DEFAULT_ENCODER
from ...pipelines.graphs import GraphConfig
from .walker import THRESHOLD


@dataclass(frozen=True, kw_only=True)
class GraphChatConfig(GraphConfig, EngineConfig):
    PRESETS: ClassVar[Mapping[str, Options]] = {
        "small": {"learningrate": 2e-4, "batchsize": 8, "validation_metric": "loss"}
    }

    kg: str = setting(
        "none",
        "The graph to answer from: a file or folder in any format that kg imports, or a URL.",
        scope=Scope.STORED,
    )
    encoder: str = setting(
        DEFAULT_ENCODER,
        "The sentence encoder's name on the hub, or a folder that holds a copy of it. "
        "none matches questions to relations by their words alone.",
        scope=Scope.STORED,
    )
    threshold: float = setting(
        THRESHOLD,
        "The least confidence, from 0 to 1, at which an answer is given. "
        "Below it, the reply says that it is not sure.",
        scope=Scope.STORED,
    )
    writer: str = setting(
        "plain",
        "How to word a reply: plain needs no language model; or give an instruct model's name or "
        "folder, or the address of an OpenAI-compatible server.",
        scope=Scope.COMMAND,
    )
    writer_model: str = setting(
        "",
        "The model to ask for on the server that --writer names. "
        "It is needed only if the server has several.",
        scope=Scope.COMMAND,
    )
    writer_timeout: float = setting(
        20.0,
        "How many seconds a language model may take before the plain sentence is used instead.",
        scope=Scope.COMMAND,
    )

    def __post_init__(self) -> None:
        for name in ("kg", "encoder"):  # from Python, these may be paths
            object.__setattr__(self, name, str(getattr(self, name)))

    def check(self) -> None:
        super().check()
        if not 0 <= self.threshold <= 1:
            raise InputError(f"--threshold must be from 0 to 1, not {self.threshold}")

    def stored(self, model_file: Path | None) -> dict[str, Any]:
        """A packed model names no folder of this machine, and so takes the default encoder."""
        settings = super().stored(model_file)
        if (folder := Path(self.encoder).expanduser()).is_dir():
            settings["encoder"] = str(folder.absolute()) if model_file else ""
        return settings
