"""Listing and clearing the cache."""

import json
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

from ._atomic import cache_folder
from ._errors import InputError

CACHE_KINDS = {
    "corpora": "conversations, with their text",
    "surveys": "the words and examples that training counted",
    "digests": "checksums of training data",
    "published": "subgraphs of published pairs",
    "graphs": "graphs built from files",
    "indexes": "indexes of graphs",
    "transe": "vectors of graphs",
    "downloads": "downloaded files",
    "reddit": "the unpacked Reddit corpus",
    "ubuntu": "the unpacked Ubuntu corpus",
    "zoo": "downloaded models",
    "engines": "models converted to int8",
    "kernels": "CUDA kernels compiled for a GPU",
}
TEXT_KINDS = ("corpora", "surveys")  # they hold what users' conversations say

# The cache may have been put into a folder that holds other things, so only our names count.
_OURS = re.compile(r"[0-9a-f]{16}|^\.?(ccm|v\d+|english-\d+)(\.|$)")
_LABEL = "sources.json"


class CacheEntry(NamedTuple):
    kind: str
    path: Path
    size: int  # in bytes
    made: date
    sources: list[str]  # the files that it was made from, where that is known


def label_cached(folder: Path, sources: Iterable[Path]) -> None:
    """Record what a folder of the cache is made from, for the listing."""
    (folder / _LABEL).write_text(json.dumps([str(path.resolve()) for path in sources]))


def cache_entries() -> list[CacheEntry]:
    """All of them, with the drafts that a killed process may have left."""
    entries = []
    for kind in CACHE_KINDS:
        for path in sorted((cache_folder() / kind).glob("*")):
            with suppress(FileNotFoundError):  # another process has just finished its draft
                if _OURS.search(path.name) and path.is_dir() and not path.is_symlink():
                    size = sum(file.lstat().st_size for file in path.rglob("*") if file.is_file())
                    made = date.fromtimestamp(path.stat().st_mtime)
                    entries.append(CacheEntry(kind, path, size, made, _sources(path)))
    return entries


def _sources(folder: Path) -> list[str]:
    try:
        return list(json.loads((folder / _LABEL).read_text()))
    except (OSError, ValueError, TypeError):
        return []


def clear_cache(entries: Iterable[CacheEntry]) -> None:
    """Each is renamed first, so that no command finds half of one."""
    for entry in entries:
        try:
            doomed = entry.path.rename(entry.path.with_name(f".{entry.path.name.lstrip('.')}.gone"))
            shutil.rmtree(doomed)
        except FileNotFoundError:
            pass
        except OSError as error:
            raise InputError(f"cannot be deleted: {error.strerror}", entry.path) from None
