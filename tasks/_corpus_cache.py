"""A corpus is read and split once, and served from the cache until its files change."""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from concept_io import SHELF_VERSION, ShelfWriter, cached_folder, label_cached, read_json

from ._splits import Numbers

Files = Mapping[str, Sequence[Path]]  # by the split that they belong to

_RECIPE = 2  # part of the cache's key: raise it when reading, cleaning or splitting changes
_MOST_WARNINGS = 10


def cached_corpus(
    task: str,
    files: Files,
    settings: Sequence[object],
    build: Callable[[ShelfWriter], Mapping[str, Numbers]],
) -> Path:
    """The folder with a shelf for each split that `build` returns.

    What reading warned of is said again whenever the corpus is served.
    """

    def fill(folder: Path) -> None:
        with ShelfWriter(folder) as writer, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            for split, numbers in build(writer).items():
                writer.shelve(split, numbers)
        said = [str(warning.message) for warning in caught if warning.category is UserWarning]
        said[_MOST_WARNINGS:] = [f"{len(said) - _MOST_WARNINGS:,} more warnings are not shown"] * (
            len(said) > _MOST_WARNINGS
        )
        (folder / "warnings.json").write_text(json.dumps(said))
        label_cached(folder, [path for paths in files.values() for path in paths])

    folder = cached_folder(f"corpora/{task}-v{SHELF_VERSION}-{cache_key(files, settings)}", fill)
    for message in read_json(folder / "warnings.json"):
        warnings.warn(message, stacklevel=1)
    return folder


def cache_key(files: Files, settings: Sequence[object]) -> str:
    stamps = [[split, *map(_stamp, paths)] for split, paths in sorted(files.items())]
    return hashlib.sha256(json.dumps([_RECIPE, stamps, settings]).encode()).hexdigest()[:24]


def _stamp(path: Path) -> tuple[object, ...]:
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
