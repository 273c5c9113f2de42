"""One pass over the training data of any ParlAI task, before training starts."""

import hashlib
import json
import shutil
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from concept_io import (
    SHELF_VERSION,
    InputError,
    ShelfWriter,
    atomic_folder,
    cached_folder,
    tokenize,
)

from ._corpus import episodes, ordered_teachers, source_of
from ._processes import primary_first, wait_for_all

SUBSET = "subset"
_COUNTS = "counts.json"
_SMALLEST_SUBSET = 32  # episodes
_RECIPE = 1  # part of the cache's key: raise it when tokenising, linking or counting changes


class Observer(Protocol):
    """Counts more than words."""

    key: str  # all that its counts depend on, beside the corpus

    def __call__(self, post: Sequence[str], response: Sequence[str]) -> None: ...

    def counts(self) -> Any:
        """Its result, in JSON's types."""


@dataclass(frozen=True)
class Survey:
    folder: Path  # holds the shelf `SUBSET`, of episodes
    num_examples: int
    words: Counter[str]
    response_words: Counter[str]
    observed: Any


@contextmanager
def surveyed(
    opt: Any,
    observer: Observer | None = None,
    subset_share: float | None = None,
    split: Callable[[str], list[str]] = tokenize,
) -> Iterator[Survey]:
    """Count words, show each example's tokens to `observer`, and draw a fixed subset.

    The result is cached if every teacher has a `fingerprint` of what it serves.

    :param subset_share: the share of episodes in the subset, by a hash of their text.
    """
    scratch = Path(f"{opt['model_file']}.survey")
    with primary_first() as primary:
        teachers = list(ordered_teachers(opt))

        def fill(folder: Path) -> None:
            _survey(teachers, observer, subset_share, split, folder)

        fingerprints = [None if t.opt.get("mutators") else _fingerprint(t) for t in teachers]
        if all(fingerprints):
            settings = [observer and observer.key, subset_share, split.__qualname__]
            key = json.dumps([_RECIPE, fingerprints, settings]).encode()
            name = f"surveys/v{SHELF_VERSION}-{hashlib.sha256(key).hexdigest()[:24]}"
            folder = cached_folder(name, fill)
        else:
            folder = scratch
            if primary:
                with atomic_folder(scratch, _COUNTS) as draft:
                    fill(draft)
        while teachers:
            teachers.pop().shutdown()
    try:
        examples, words, response_words, observed = json.loads((folder / _COUNTS).read_bytes())
        yield Survey(folder, examples, Counter(words), Counter(response_words), observed)
        wait_for_all()
    finally:
        if primary and folder == scratch:
            shutil.rmtree(scratch, ignore_errors=True)


def _fingerprint(teacher: Any) -> str | None:
    return getattr(teacher, "fingerprint", None)


def _survey(
    teachers: Sequence[Any],
    observer: Observer | None,
    subset_share: float | None,
    split: Callable[[str], list[str]],
    folder: Path,
) -> None:
    examples, draws = 0, array("d")
    words: Counter[str] = Counter()
    response_words: Counter[str] = Counter()
    lowest = [1.0] * _SMALLEST_SUBSET  # these draws count too, should the subset be tiny
    with ShelfWriter(folder) as writer:
        for messages in (episode for teacher in teachers for episode in episodes(teacher)):
            episode = [(m.get("text") or "", list(m.get("labels") or ())) for m in messages]
            for text, labels in episode:
                post = split(text)
                response = [token for label in labels for token in split(label)]
                examples += bool(labels)
                words.update(post)
                response_words.update(response)
                if observer:
                    observer(post, response)
            if subset_share is not None:
                draw = zlib.crc32(json.dumps(episode).encode()) / 2**32
                if draw < max(subset_share, lowest[-1]):
                    lowest = sorted([*lowest, draw])[:-1]
                    writer.append(episode, examples=len(episode))
                    draws.append(draw)
        drawn = np.asarray(draws)
        writer.shelve(SUBSET, np.flatnonzero((drawn < (subset_share or 0)) | (drawn <= lowest[-1])))
    if not examples:
        raise InputError("holds no training example with a label", source_of(teachers[0].opt))
    words.update(response_words)
    response_words["__end__"] = examples
    observed = observer.counts() if observer else None
    (folder / _COUNTS).write_text(json.dumps([examples, words, response_words, observed]))
