"""The settings of `suggest`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from concept_io import at_least, share

from ...config import Options, Scope, setting
from ...engine import EngineConfig


@dataclass(frozen=True, kw_only=True)
class SuggestConfig(EngineConfig):
    PRESETS: ClassVar[Mapping[str, Options]] = {
        "small": {"learningrate": 2e-3, "validation_max_exs": 100, "short_final_eval": True}
    }
    WITHOUT = ("text_truncate", "label_truncate")

    encoder: str = setting(
        "",
        "The name or the folder of the sentence encoder. The default is all-MiniLM-L6-v2. "
        "A model needs the one that it was built with.",
        scope=Scope.STORED,
    )
    suggestions: int = setting(
        3, "How many distinct past replies to suggest.", scope=Scope.STORED, type=at_least(1)
    )
    closeness: float = setting(
        0.45,
        "Suggest nothing unless some past message has at least this cosine with the customer's.",
        scope=Scope.STORED,
        type=share,
    )
    deciding_words: int = setting(
        3,
        "How many of the customer's words to name as deciding each suggestion. "
        "0 names none, and is several times faster.",
        scope=Scope.STORED,
        type=at_least(0),
    )

    # The encoder is tuned if one of these three limits is given.
    max_train_steps: int = -1
    max_train_time: float = -1
    num_epochs: float = -1
    batchsize: int = 32
    learningrate: float = 2e-3

    def stored(self, model_file: Path | None) -> dict[str, Any]:
        settings, folder = super().stored(model_file), Path(self.encoder).expanduser()
        if self.encoder and folder.is_dir():
            settings["encoder"] = str(folder.resolve()) if model_file else ""
        return settings

    @property
    def tunes(self) -> bool:
        return max(self.max_train_steps, self.max_train_time, self.num_epochs) > 0
