"""Corpus-level metrics in ParlAI's reports, which otherwise hold only sums and means."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any

from parlai.core.metrics import Metric, SumMetric
from parlai.utils import logging
from parlai.utils.misc import warn_once

from concept_io import InputError
from parlai_concepts.metrics import BATCH, Example, Makers, Part, Scorer, Settings, tagger_name


class _Pool:
    """What the metrics of a family share, so that its facts are joined and scored only once."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self._joined: tuple[_Pool, _Pool] | None = None

    @cached_property
    def scores(self) -> dict[str, float]:
        try:
            return self.part.report()
        except InputError as error:  # later examples, or another process's, may mend it
            warn_once(f"Leaving out {self.part.group} so far: {error}")
            return {}

    def joined(self, other: "_Pool") -> "_Pool":
        if self._joined is None or self._joined[0] is not other:
            self._joined = (
                other,
                _Pool(self.part._replace(facts=self.part.facts + other.part.facts)),
            )
        return self._joined[1]


class CorpusMetric(Metric):
    """Adding two gives the figure of both their sets of examples. Tasks are averaged."""

    macro_average = True

    def __init__(self, name: str, pool: _Pool) -> None:
        self._name, self._pool = name, pool

    def __add__(self, other: "CorpusMetric | None") -> "CorpusMetric":
        return self if other is None else CorpusMetric(self._name, self._pool.joined(other._pool))

    def value(self) -> float:
        return self._pool.scores[self._name]


class CorpusMetrics:
    """All copies of a teacher share one. Graphs and programs are opened at the first reply."""

    def __init__(
        self, opt: Mapping[str, Any], usual: Collection[str], grounding: Callable[[], Makers] = dict
    ) -> None:
        self._grounding = grounding
        self._settings = Settings.of(opt, usual)  # a wrong name fails before training
        self._parts: list[Part] = []
        self._waiting: list[Example] = []  # the judge is faster on many
        self._doubted: set[str] = set()
        self._empty = 0

    @cached_property
    def _scorer(self) -> Scorer:
        scorer = Scorer(self._settings, logging.warning, grounding=self._grounding())
        if scorer.families:
            logging.info(f"Reply metrics: {scorer.signature}")
        return scorer

    def add(self, example: Example) -> None:
        self._parts = self._parts or self._scorer.begin()
        self._waiting.append(example)
        self._empty += not example.reply.strip()
        if len(self._waiting) >= BATCH:
            self._observe()

    def _observe(self) -> None:
        if waiting := self._waiting:
            self._waiting = []
            self._scorer.add(self._parts, waiting)
        for part in self._parts:
            if part.group not in self._doubted and (doubt := part.family.doubt(part.facts)):
                self._doubted.add(part.group)
                logging.warning(doubt)

    def clear(self) -> None:
        self._parts, self._waiting, self._empty = [], [], 0

    def report(self) -> dict[str, Metric]:
        self._observe()
        pools = [_Pool(part._replace(facts=part.facts.copy())) for part in self._parts]
        report = {name: CorpusMetric(name, pool) for pool in pools for name in pool.scores}
        if (scored := report.pop("scored", None)) is not None:
            report[f"tagged_by_{tagger_name()}"] = SumMetric(int(scored.value()))
        return {**report, "empty_replies": SumMetric(self._empty)} if pools else {}
