"""One pass over the training data of any task, before training starts."""

import hashlib
import json
import shutil
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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
)

from ..history import merged
from ..replies import Facts
from ..vocabulary import Vocabulary
from .processes import primary_first, wait_for_all
from .run import SUBSET, Episode, Run

_COUNTS = "counts.json"
_SMALLEST_SUBSET = 32  # episodes
_RECIPE = 2  # part of the cache's key: raise it when tokenising, linking or counting changes


class Observer(Protocol):
    """Counts more than words."""

    key: str  # all that its counts depend on, beside the corpus

    def __call__(self, post: Sequence[str], responses: Sequence[Sequence[str]]) -> None: ...

    def counts(self) -> Any:
        """Its result, in JSON's types."""


@dataclass(frozen=True)
class Survey:
    folder: Path  # holds the shelf `SUBSET`, of episodes
    num_examples: int
    words: Counter[str]
    response_words: Counter[str]
    observed: Any
    facts: Facts  # those of all episodes, each once
    told: Counter[str]  # for each head and tail of them, the episodes whose facts have it


@contextmanager
def surveyed(
    run: Run,
    tokeniser: Vocabulary,
    observer: Observer | None = None,
    subset_share: float | None = None,
) -> Iterator[Survey]:
    """Count words, gather facts, show each example's tokens to `observer`, and draw a fixed subset.

    The result is cached if the data has a fingerprint.

    :param subset_share: the share of episodes in the subset, by a hash of their text.
    """
    scratch = Path(f"{run.model_file}.survey")
    with primary_first() as primary, run.corpus.opened() as (fingerprint, episodes):

        def fill(folder: Path) -> None:
            _survey(episodes, run.corpus.source, observer, subset_share, tokeniser, folder)

        if fingerprint:
            settings = [observer and observer.key, subset_share, type(tokeniser).__qualname__]
            key = json.dumps([_RECIPE, fingerprint, tokeniser.version, settings]).encode()
            name = f"surveys/v{SHELF_VERSION}-{hashlib.sha256(key).hexdigest()[:24]}"
            folder = cached_folder(name, fill)
        else:
            folder = scratch
            if primary:
                with atomic_folder(scratch, _COUNTS) as draft:
                    fill(draft)
    try:
        examples, *words, observed, facts, told = json.loads((folder / _COUNTS).read_bytes())
        all_words, response_words = map(Counter[str], words)
        facts = tuple(map(tuple, facts))
        yield Survey(folder, examples, all_words, response_words, observed, facts, Counter(told))
        wait_for_all()
    finally:
        if primary and folder == scratch:
            shutil.rmtree(scratch, ignore_errors=True)


def _survey(
    episodes: Iterable[Episode],
    source: str,
    observer: Observer | None,
    subset_share: float | None,
    tokeniser: Vocabulary,
    folder: Path,
) -> None:
    examples, draws = 0, array("d")
    words: Counter[str] = Counter()
    response_words: Counter[str] = Counter()
    facts: dict[Any, None] = {}
    told: Counter[str] = Counter()
    lowest = [1.0] * _SMALLEST_SUBSET  # these draws count too, should the subset be tiny
    with ShelfWriter(folder) as writer:
        for episode in (e if isinstance(e, Episode) else Episode(e) for e in episodes):
            for text, labels in episode:
                post = tokeniser.split(text)
                responses = list(map(tokeniser.split, labels))
                examples += bool(labels)
                words.update(post)
                response_words.update(token for response in responses for token in response)
                if observer:
                    observer(post, responses)
            facts |= dict.fromkeys(own := merged(*episode.facts.values()))
            told.update(dict.fromkeys((name for fact in own for name in fact[::2]), 1))
            if subset_share is not None:
                draw = zlib.crc32(json.dumps(episode).encode()) / 2**32
                if draw < max(subset_share, lowest[-1]):
                    lowest = sorted([*lowest, draw])[:-1]
                    writer.append(episode.record, examples=len(episode))
                    draws.append(draw)
        drawn = np.asarray(draws)
        writer.shelve(SUBSET, np.flatnonzero((drawn < (subset_share or 0)) | (drawn <= lowest[-1])))
    if not examples:
        raise InputError("holds no training example with a label", source)
    words.update(response_words)
    response_words["__end__"] = examples
    observed = observer.counts() if observer else None
    counts = [examples, words, response_words, observed, list(facts), told]
    (folder / _COUNTS).write_text(json.dumps(counts))
