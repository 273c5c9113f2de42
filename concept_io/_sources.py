"""Which files of a folder hold conversations, and for which split."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ._errors import InputError, StrPath, listed
from ._files import data_suffix, foreign_format
from ._workbooks import WORKBOOK_SUFFIXES, is_workbook

_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson")
_NOT_DATA = re.compile(r"[.~_]|(readme|licen[cs]e)\b", re.IGNORECASE)
_SPLIT_NAMES = {
    "train": re.compile(r"(?<![a-z])train(ing|set)?(?![a-z0-9]*bs)(?![a-z])"),
    "valid": re.compile(r"(?<![a-z])(val|valid|validation|validset|dev)(?![a-z])"),
    "test": re.compile(r"(?<![a-z])test(ing|set)?(?![a-z0-9]*bs)(?![a-z])"),
}


def split_named_by(name: str) -> str | None:
    """The split that a file's name or relative path mentions."""
    return next(
        (split for split, named in _SPLIT_NAMES.items() if named.search(name.lower())), None
    )


def data_files(folder: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    """The files under `folder` in these formats, less hidden ones, READMEs and licences."""
    for file in sorted(folder.rglob("*")):
        hidden = any(_NOT_DATA.match(part) for part in file.relative_to(folder).parts)
        if data_suffix(file) in suffixes and not hidden and file.is_file():
            yield file


def corpus_files(source: StrPath, besides: Path | None = None) -> dict[str, list[Path]]:
    """A source's files by split. Those whose names say nothing of it count as `train`.

    Beside a file that is named for training, such files are left out, with a warning: the
    published folders also hold graphs and vectors.

    :param besides: a file that may lie in the folder and holds something else.
    """
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError("no such file or folder", source)
    if not path.is_dir():
        return {"train": [path]}
    found: dict[str | None, list[Path]] = {}
    for file in data_files(path, _SUFFIXES + WORKBOOK_SUFFIXES):
        if not (besides and file.samefile(besides)):
            found.setdefault(split_named_by(str(file.relative_to(path))), []).append(file)
    if not found:
        raise InputError(_without_data(path), source)
    unnamed = found.pop(None, [])
    if unnamed and "train" in found:
        names = listed(file.name for file in unnamed)
        warnings.warn(f"{path}: not named train, valid or test, so not read: {names}", stacklevel=1)
    elif unnamed:
        found["train"] = unnamed
    return {split: _one_copy(files) for split, files in found.items() if split}


def _one_copy(files: list[Path]) -> list[Path]:
    """A workbook beside files of text is usually what they were saved from."""
    books = list(filter(is_workbook, files))
    if len(books) in (0, len(files)):
        return files
    cause = f"workbooks beside files of text are not read: {listed(book.name for book in books)}"
    warnings.warn(f"{books[0].parent}: {cause}", stacklevel=1)
    return [file for file in files if not is_workbook(file)]


def _without_data(folder: Path) -> str:
    cause = f"the folder holds no file ending in {', '.join(_SUFFIXES + WORKBOOK_SUFFIXES)}"
    for file in islice(filter(Path.is_file, folder.rglob("[!.]*")), 20):
        with suppress(OSError), file.open("rb") as content:
            if foreign := foreign_format(content.read(100)):
                return f"{cause}; {file.name} {foreign}"
    return cause
