"""What the readers of published data sets share: finding their files, and naming a bad record."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from concept_io import InputError, StrPath, data_files, split_named_by


def files_in(source: StrPath, *suffixes: str) -> list[Path]:
    """The files of these formats, compressed or not, under a folder. A file stands for itself."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError("no such file or folder", source)
    return list(data_files(path, suffixes)) if path.is_dir() else [path]


def stem(path: Path) -> str:
    return path.name.lower().partition(".")[0]


def by_split(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Those whose own names tell a split."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        if split := split_named_by(stem(path)):
            found.setdefault(split, []).append(path)
    return found


@contextmanager
def shaped(what: str, path: Path, line: int | None) -> Iterator[None]:
    """Around code that takes a record apart. Its errors get the record's place."""
    try:
        yield
    except InputError as error:
        raise (error if error.path else InputError(error.cause, path, line)) from None
    except KeyError as error:
        raise InputError(f"expected {what}, but it has no {error}", path, line) from None
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(f"expected {what}", path, line) from None
