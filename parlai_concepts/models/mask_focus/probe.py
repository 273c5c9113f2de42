"""Mask: measures what responses lose when each word is deleted from their contexts."""

import hashlib
import json
import logging
import math
import time
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from concept_io import atomic_file, progress

from ...history import Context, Turn
from ...nn import mixed_precision, padded
from ...pipelines import HierarchicalPipeline
from ...training.processes import dealt
from .model import pmi
from .statistics import Estimate, Probe

log = logging.getLogger(__name__)

_PRIOR = 10  # pairs without any effect that each word is given, so that few pairs count for less
_ROWS = 128
_SAVE_SECONDS = 10


class Scorer(Protocol):
    stamp: str  # changes with the model, so that a saved probe is not resumed with another
    known: Container[str] | None  # the only words that the model can tell apart, if there are such

    def __call__(self, probes: Sequence[Probe]) -> Sequence[float]:
        """For each probe, log p(response) given the context and then given each masked one."""


def stamp_of(state: Mapping[str, torch.Tensor], precision: object = None) -> str:
    digest = hashlib.sha256(str(precision).encode())
    for weights in state.values():
        digest.update(weights.float().cpu().numpy().tobytes())
    return digest.hexdigest()


class HredScorer:
    """Encodes a turn once for all the maskings that leave it as it is."""

    def __init__(self, hred: HierarchicalPipeline[Any]) -> None:
        self.hred, self.stamp = (
            hred,
            stamp_of(hred.network.eval().state_dict(), hred.config.precision),
        )
        self.known: Container[str] | None = hred.vocabulary.ids

    @torch.no_grad()
    def __call__(self, probes: Sequence[Probe]) -> Sequence[float]:
        hred, contexts, replies = self.hred, [], []
        for probe in probes:
            turns = self._read(probe.context)
            maskings = [self._read(context) for context in probe.masked] or [
                [Turn("", tuple(t for t in turn.tokens if t != word)) for turn in turns]
                for word in probe.words
            ]
            contexts += [Context(masked, 0, len(masked)) for masked in (turns, *maskings)]
            replies += [hred.reply_ids(probe.response, hred.lexicon)] * (1 + len(maskings))
        narrow = hred.training_type != torch.float32
        with mixed_precision(hred.device) if narrow else nullcontext():
            log_probs = hred.network.unaided(hred.pack(contexts), padded(replies, hred.device))
        totals: list[float] = log_probs.sum(1).tolist()
        return totals

    def _read(self, context: Sequence[str]) -> list[Turn]:
        turns = (Turn("", tuple(self.hred.vocabulary.split(text))) for text in context)
        return [Turn("", self.hred.tokens(turn)) for turn in turns]


def probe_words(probes: Sequence[Probe], scorer: Scorer, saved: Path) -> dict[str, Estimate]:
    """Each word's mean PMI with the response, shrunk towards 0.

    :param saved: keeps the work done so far, for a rerun with the same probes and model.
    """
    key = hashlib.sha256(json.dumps([scorer.stamp, probes]).encode()).digest()
    log_probs = _saved_scores(saved, key)
    if log_probs:
        log.info(f"Resuming the probe after {len(log_probs):,} contexts.")
    last_save = time.monotonic()

    def save() -> None:
        with atomic_file(saved) as draft:
            draft.write_bytes(key + np.array(log_probs, "<f8").tobytes())

    save()  # a folder that cannot be written fails now
    try:
        batches = list(_batches(probes, len(log_probs)))
        for found in progress(dealt(scorer, batches), "Probing", "batches", len(batches)):
            log_probs += found
            if time.monotonic() - last_save > _SAVE_SECONDS:
                save()
                last_save = time.monotonic()
    finally:
        save()

    pmis, scores = defaultdict(list), iter(log_probs)
    for probe in probes:
        whole = next(scores)
        for word in probe.words:
            if math.isfinite(lost := pmi(whole, next(scores))):
                pmis[word].append(lost)
    return {word: _shrunk_mean(np.array(values)) for word, values in pmis.items()}


def _saved_scores(path: Path, key: bytes) -> list[float]:
    content = path.read_bytes() if path.is_file() else b""
    whole = content.startswith(key) and len(content) % 8 == 0
    return list(np.frombuffer(content[len(key) :], "<f8")) if whole else []


def _batches(probes: Sequence[Probe], done: int) -> Iterator[list[Probe]]:
    batch, rows = [], 0
    for probe in probes:
        if (done := done - 1 - len(probe.words)) < 0:
            batch.append(probe)
            if (rows := rows + 1 + len(probe.words)) >= _ROWS:
                yield batch
                batch, rows = [], 0
    yield from [batch] * bool(batch)


def _shrunk_mean(values: NDArray[np.float64]) -> Estimate:
    count = len(values)
    spread = values.std(ddof=1) if count > 1 else abs(values[0])
    return Estimate(
        float(values.sum()) / (count + _PRIOR), float(spread) * count**0.5 / (count + _PRIOR)
    )
