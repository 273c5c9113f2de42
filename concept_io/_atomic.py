"""Writes that happen whole or not at all, and the cache that is built from them."""

import ctypes
import glob
import os
import platform
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._errors import InputError, StrPath

_RENAME_EXCHANGE = 2


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """A name beside `path`. It tells the machine and the process, in case that is killed."""
    stem = f".{path.name}.{zlib.crc32(platform.node().encode()):08x}"
    draft = path.with_name(f"{stem}.{os.getpid()}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for other in path.parent.glob(f"{glob.escape(stem)}.*.*.partial"):
            if _has_ended(other.name.split(".")[-3]):
                _remove(other)
        yield draft
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror or error}", path) from None
    finally:
        _remove(draft)


def _has_ended(process: str) -> bool:
    if os.name == "posix" and process.isdecimal():  # elsewhere, signal 0 is no mere question
        try:
            os.kill(int(process), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def _remove(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        draft.unlink()


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Give a path to write to, which replaces `path` if the block succeeds."""
    with _draft(Path(path).absolute()) as draft:
        yield draft
        _flush(draft)
        draft.replace(path)


@contextmanager
def atomic_folder(path: StrPath, marker: str | None = None) -> Iterator[Path]:
    """Give a folder to fill, which replaces `path` if the block succeeds.

    :param marker: a file that such folders hold. A folder without it is somebody else's and
        is refused, as is one with files that the new folder lacks.
    """
    path = Path(path).resolve()
    if path.exists() and not path.is_dir():
        raise InputError("is a file; name a folder", path)
    if path.exists() and any(path.iterdir()) and not (marker and (path / marker).exists()):
        raise InputError("the folder holds other files; name a new or empty one", path)
    with _draft(path) as draft, _draft(path) as previous:
        draft.mkdir()
        yield draft
        if path.exists() and (foreign := sorted(set(os.listdir(path)) - set(os.listdir(draft)))):
            raise InputError(f"replacing the folder would lose {foreign[0]}; move it", path)
        for file in filter(Path.is_file, draft.rglob("*")):
            _flush(file)
        if path.exists() and _exchange(draft, path):
            return
        try:
            if path.exists():
                path.rename(previous)
            draft.rename(path)
        finally:
            if previous.exists() and not path.exists():
                previous.rename(path)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, in which a full disk is named."""
    try:
        with tempfile.TemporaryDirectory() as name:
            yield Path(name)
    except OSError as error:
        cause = f"the temporary folder cannot be written ({error.strerror}); set TMPDIR"
        raise InputError(cause) from None


def _flush(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _exchange(one: Path, other: Path) -> bool:
    """Swap two absolute paths in one step, if the system can. Python has no call for it."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and not rename(0, bytes(one), 0, bytes(other), _RENAME_EXCHANGE)


def cache_folder() -> Path:
    """Where downloads and what is derived from them are kept."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("PARLAI_CONCEPTS_CACHE") or user_cache_path("parlai-concepts"))


def cached_folder(name: str, build: Callable[[Path], object]) -> Path:
    """The cache's folder `name`. If it is missing, one process at a time has `build` fill it."""
    from filelock import FileLock

    path = cache_folder() / name
    if not path.is_dir():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if not path.is_dir():
                    with atomic_folder(path) as draft:
                        build(draft)
        except OSError as error:
            cause = f"cannot be written ({error.strerror}); set PARLAI_CONCEPTS_CACHE"
            raise InputError(cause, path) from None
    return path
