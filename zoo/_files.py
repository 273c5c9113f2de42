"""Where an entry's files are: beside its catalogue, or downloaded into the cache."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from concept_io import (
    Download,
    InputError,
    archive_members,
    cache_folder,
    cached_folder,
    damage_named,
    fetch,
    sha256_of,
)

from ._catalogue import MODEL, Entry

_HUB = re.compile(
    r"(?:hf://|https://huggingface\.co/)([\w.-]+/[\w.-]+)(?:(?:@|/tree/)([\w.-]+))?/?"
)


def is_at_hand(entry: Entry) -> bool:
    return (entry.home / MODEL).is_file() or (cache_folder() / _cache_name(entry)).is_dir()


def locate(entry: Entry, check: Callable[[Path], object]) -> Path:
    """The folder of the verified files.

    :param check: raises if the folder's model must not be used. A download then leaves nothing.
    """
    if not entry.url or (entry.home / MODEL).is_file():
        _verify(entry, entry.home)
        check(entry.home)
        return entry.home

    def fill(folder: Path) -> None:
        fetched = _unpack(entry, folder) if entry.archive else _gather(entry, folder)
        try:
            _verify(entry, folder)
            check(folder)
        except InputError as error:
            raise InputError(f"{Path(error.path or '').name}: {error.cause}", entry.url) from None
        finally:
            for path in fetched:
                _discard(path)

    folder = cached_folder(_cache_name(entry), fill)
    _verify(entry, folder, advice=f"; delete {folder} to fetch it again")
    return folder


def _cache_name(entry: Entry) -> str:
    key = hashlib.sha256(json.dumps(entry.files, sort_keys=True).encode()).hexdigest()
    return f"zoo/{key[:16]}/{entry.name}"


def _verify(entry: Entry, folder: Path, advice: str = "") -> None:
    for name, listed in entry.files.items():
        if not (path := folder / name).is_file():
            raise InputError(f"is missing from the model {entry.name}{advice}", path)
        if sha256_of(path) != listed["sha256"]:
            raise InputError(f"does not have the checksum that its catalogue lists{advice}", path)


def _discard(path: Path) -> None:
    if path.is_relative_to(cache_folder() / "downloads"):  # and not the user's mirror
        path.unlink(missing_ok=True)


def _gather(entry: Entry, folder: Path) -> list[Path]:
    base, fetched = str(entry.url).rstrip("/"), []
    if hub := _HUB.fullmatch(base):
        endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        base = f"{endpoint}/{hub[1]}/resolve/{hub[2] or 'main'}"
    for name, listed in entry.files.items():
        flat = f"{entry.name}/{name}".replace("/", "-")
        fetched.append(fetch(Download(flat, f"{base}/{name}", listed["sha256"], listed["size"])))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(fetched[-1], folder / name)
    return fetched


def _unpack(entry: Entry, folder: Path) -> list[Path]:
    """Only listed files are written, and no more than their listed bytes."""
    url, listed = str(entry.url), entry.archive or {}
    archive = fetch(
        Download(url.rpartition("/")[2].partition("?")[0], url, listed["sha256"], listed["size"])
    )
    try:
        for name, member in archive_members(archive):
            if (path := PureWindowsPath(name)).anchor or ".." in path.parts:
                raise InputError(f"the archive has a path outside its folder: {name!r}", url)
            if (name := path.as_posix()) in entry.files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with damage_named(archive):
                    (folder / name).write_bytes(member.read(entry.files[name]["size"] + 1))
    finally:
        _discard(archive)
    return []
