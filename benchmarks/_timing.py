"""How speeds are compared: the contenders take turns, and each round gives one ratio."""

import json
import statistics
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from concept_io import atomic_file

K = TypeVar("K", bound=Hashable)


class Ratio(NamedTuple):
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, above: Sequence[float], below: Sequence[float]) -> Self:
        """Round by round. For a speed-up, the baseline's seconds are `above`."""
        ratios = [a / b for a, b in zip(above, below, strict=True)]
        return cls(statistics.median(ratios), min(ratios), max(ratios))

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.least:.2f} to {self.most:.2f})"


def interleaved(work: Mapping[K, Callable[[], object]], rounds: int) -> dict[K, list[float]]:
    """Each one's seconds in each round, after a round that warms up. The order alternates."""
    seconds: dict[K, list[float]] = {name: [] for name in work}
    for number in range(rounds + 1):
        for name in list(work)[:: 1 if number % 2 else -1]:
            start = time.perf_counter()
            work[name]()
            seconds[name] += [time.perf_counter() - start] * bool(number)
    return seconds


def record(out: Path, name: str, title: str, ratios: Mapping[str, Ratio]) -> None:
    """Keep a benchmark's ratios for `plot.py`."""
    with atomic_file(out / f"{name}.json") as draft:
        draft.write_text(json.dumps({"title": title, "ratios": ratios}))
