"""The checkpoint file. It holds only tensors and plain data, and loading it runs no code."""

import io
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from concept_io import InputError, StrPath, atomic_file

from ._format import FORMAT, VERSION


def write_checkpoint(content: Mapping[str, Any], agent: str, path: StrPath) -> None:
    header = {"format": FORMAT, "version": VERSION, "agent": agent}
    with atomic_file(path) as draft, draft.open("wb") as file:
        try:
            torch.save({**header, **content}, file)
        except RuntimeError as error:  # torch wraps the error of a full disk
            raise error.__context__ or error from None


def write_compact(content: Mapping[str, Any], agent: str, path: Path) -> None:
    """With weights of 16 bits, and compressed."""
    halves: dict[int, torch.Tensor] = {}  # by address, so that tied weights are stored once

    def halved(part: Any, is_weights: bool) -> Any:
        if isinstance(part, Mapping):
            return {key: halved(value, is_weights or key == "model") for key, value in part.items()}
        if is_weights and torch.is_tensor(part) and part.is_floating_point() and part.numel():
            return halves.setdefault(part.data_ptr(), part.half())
        return part

    write_checkpoint(halved(content, False), agent, path)
    with (
        zipfile.ZipFile(io.BytesIO(path.read_bytes())) as plain,
        zipfile.ZipFile(path, "w") as small,
    ):
        for member in plain.infolist():
            # The first member stays as it is, because `is_checkpoint` reads its first bytes.
            method = (
                zipfile.ZIP_STORED if member.filename.endswith(".pkl") else zipfile.ZIP_DEFLATED
            )
            small.writestr(zipfile.ZipInfo(member.filename), plain.read(member), method)


def read_checkpoint(path: StrPath, agent: str) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError("no such model file", path)
    try:
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():  # torch itself ignores the checksums
                raise InputError(f"the checkpoint is damaged: {member} fails its checksum", path)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except pickle.UnpicklingError:
        raise InputError(
            "holds more than tensors and plain data; it was not loaded", path
        ) from None
    except Exception as error:  # a damaged archive can fail in any way
        raise InputError(f"truncated, damaged or not a checkpoint ({error})", path) from None
    if not isinstance(checkpoint, dict) or checkpoint.get("format") != FORMAT:
        raise InputError("not a checkpoint of parlai-concepts", path)
    if (version := checkpoint.get("version")) != VERSION:
        cause = f"checkpoint version {version} needs a newer parlai-concepts; this reads {VERSION}"
        raise InputError(cause, path)
    if checkpoint.get("agent") != agent:
        raise InputError(f"a checkpoint of {checkpoint.get('agent')}, not of {agent}", path)
    return checkpoint


@contextmanager
def damage_reported(path: StrPath) -> Iterator[None]:
    """Around code that takes a checkpoint apart."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        detail = " ".join(str(error).split())[:200]
        raise InputError(
            f"the checkpoint is damaged: {type(error).__name__}: {detail}", path
        ) from None
