"""Whether a network runs in int8, and its one conversion into the cache."""

import hashlib
import logging
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, Self, TypeVar, get_args

import torch
from torch import nn

from concept_io import InputError, cached_folder

from ..config import Config, Options, Scope, setting

log = logging.getLogger(__name__)

Engine = Literal["auto", "int8", "plain"]
T = TypeVar("T")

VARIABLE = "PARLAI_CONCEPTS_ENGINE"
_VERSION = 1  # of the converted files
_REFUSAL = "refusal.txt"
_FEWEST = 2_000_000  # weights. Below that, `auto` has too little to gain.
_warn = cache(log.warning)


@dataclass(frozen=True, kw_only=True)
class EngineConfig(Config):
    engine: Literal["auto", "int8", "plain"] = setting(
        "auto",
        "What runs pretrained models outside training: ONNX Runtime in int8, or plain PyTorch. "
        f"auto takes int8 on a CPU, unless --precision fp32 or {VARIABLE} says otherwise.",
        scope=Scope.COMMAND,
    )

    @classmethod
    def of(cls, options: Options) -> Self:
        exact = options.get("precision") == "fp32" and options.get("engine", "auto") == "auto"
        return super().of({**options, "engine": "plain"} if exact else options)


def converted(
    name: str,
    network: nn.Module,
    engine: Engine,
    write: Callable[[Path], object],
    read: Callable[[Path], T],
    settings: object = "",
) -> T | None:
    """What `read` makes of the cached conversion, or None if the plain path is to run.

    :param name: of the model, for messages.
    :param write: fills a folder with the conversion, or raises `ValueError` if the model has none.
    :param settings: as text, all that the conversion depends on besides the network's weights.
    """
    asked = (os.environ.get(VARIABLE) or engine).lower() if engine == "auto" else engine
    if asked not in get_args(Engine):
        raise InputError(f"{VARIABLE} must be auto, int8 or plain, not {asked}")
    tensors = [*network.parameters(), *network.buffers()]
    small = asked == "auto" and sum(map(torch.numel, tensors)) < _FEWEST
    if asked == "plain" or small or not all(tensor.is_cpu for tensor in tensors):
        return None
    silence = f"{VARIABLE}=plain silences this"
    if not (find_spec("onnxruntime") and find_spec("onnx")):
        advice = "for the int8 engine: pip install 'parlai-concepts[fast]'"
        _warn(f"Pretrained models run in plain PyTorch, which is slower; {advice} ({silence})")
        return None

    def build(folder: Path) -> None:
        log.info(f"Converting {name} for the int8 engine. The cache keeps the result.")
        try:
            with torch.no_grad():
                write(folder)
        except ValueError as refusal:  # it is kept, since finding it out can take minutes
            for file in folder.iterdir():
                file.unlink()
            (folder / _REFUSAL).write_text(str(refusal), "utf-8")

    try:
        folder = cached_folder(f"engines/{_digest(tensors, settings)}-v{_VERSION}", build)
        if (folder / _REFUSAL).exists():
            raise ValueError((folder / _REFUSAL).read_text("utf-8"))
        return read(folder)
    except Exception as error:  # the runtime, the disk and each architecture fail in their own ways
        cause = str(error).strip().partition("\n")[0][:300]
        again = "`parlai-concepts cache --clear engines` has it converted again"
        _warn(f"{name} cannot run in int8, so plain PyTorch runs it: {cause} ({again}; {silence})")
        return None


def _digest(tensors: list[torch.Tensor], settings: object) -> str:
    """A checksum reads a gigabyte of weights faster than a hash does."""
    sums = [zlib.crc32(tensor.detach().float().contiguous().numpy().data) for tensor in tensors]
    return hashlib.sha256(str([settings, sums]).encode()).hexdigest()[:16]
