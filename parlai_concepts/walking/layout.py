"""A graph's relations as the scorer sees them, and the search among their paths.

All that is known of a relation comes from a sample of its triples, so nothing here grows with
the graph. A *step* is a relation in one direction, numbered as in `kg.Hops`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kg import Graph, Hops, Ids, Number, read_number, unit_in

from .pausing import pause
from .scoring import CLASSIFIES, Hop, Judge, plain_words, stems_of

Steps = tuple[int, ...]

TRUE, FALSE = frozenset({"yes", "true", "y"}), frozenset({"no", "false", "n"})
_SAMPLE, _SHOWN = 200, 5  # triples of a relation that are looked at, and names that the scorer sees
_MOST_LACKED = 60  # steps that compete although the subject lacks them
_BEAM = (8, 6)  # paths of one hop, and of two, that are extended
_HOPELESS = -5.0  # the logit below which a path is not extended
_MOST_PATHS = 400  # of one length
_ROLE_OF = re.compile(r"(?:is )?(?:an? |the )?(?!part|member|instance|subclass|kind|type)(\w+) of")
_MUTUAL = re.compile(
    r"(is |has )?(spouse|sibling|friends?|partner|synonym|antonym|borders|married|related|similar"
    r"|compatible|works with)( to| with| of)?"
)
_PROMINENT = (
    "type|category|kind|class|is a$|title|role|occupation|profession",
    "description|summary|brand|maker|manufacturer",
    "price|cost",
)


class Step(NamedTuple):
    """One hop along a relation, named as the graph spells it."""

    relation: str
    backwards: bool = False  # from a triple's tail to its head


class Layout:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.hops = graph, Hops(graph)
        self.names = [plain_words(name) for name in graph.relations]
        self.stems = frozenset(stem for name in self.names for stem in stems_of(name))
        self.hop, self.after, self.unit = cache(self._hop), cache(self._after), cache(self._unit)
        self._mutual = {n for n, name in enumerate(self.names) if _MUTUAL.fullmatch(name)}
        self._ends = cache(self._read_ends)
        self._steps = lru_cache(maxsize=64)(self._read_steps)  # one question asks many times

    def step(self, step: int) -> Step:
        return Step(self.graph.relations[step // 2], bool(step % 2))

    def steps_of(self, concepts: Sequence[int] | Ids) -> list[int]:
        return list(self._steps(np.asarray(concepts[:_SAMPLE], np.int64).tobytes()))

    def _read_steps(self, concepts: bytes) -> list[int]:
        return list(self.hops.steps(np.frombuffer(concepts, np.int64))[0].tolist())

    def _read_ends(self, step: int) -> Ids:
        return self.hops.ends(self.hops.sample(step // 2, _SAMPLE))[:, 2 - 2 * (step % 2)]

    def examples(self, step: int) -> list[int]:
        """A few of the concepts that the step leads to."""
        ends = list(dict.fromkeys(self._ends(step).tolist()))
        return ends[:: max(len(ends) // _SHOWN, 1)][:_SHOWN]

    def _hop(self, step: int) -> Hop:
        starts, ends = (
            tuple(self.graph.concepts[concept][:80] for concept in self.examples(side))
            for side in (step ^ 1, step)
        )
        name, backwards = self.names[step // 2], bool(step % 2)
        if (role := _ROLE_OF.fullmatch(name)) and not role[1].endswith(("ed", "s", "made")):
            name, backwards = role[1], not backwards  # `mother of` is `mother`, the other way
        return Hop(name, backwards, starts, ends)

    def _after(self, step: int) -> list[int]:
        """The steps that can follow it. A number that two relations share joins nothing."""
        if self.is_measure(step) or step in self.flags:
            return [step ^ 1]
        return self.steps_of(self._ends(step))

    def prominence(self, step: int) -> int:
        """A description says first what the thing is, whose, and its price. Codes are last."""
        name = self.names[step // 2]
        if re.search(r"\b(id|sku|ean|url|uri|code|image|isbn|gtin)\b", name):
            return len(_PROMINENT) + 1
        ranks = (rank for rank, words in enumerate(_PROMINENT) if re.search(rf"\b({words})", name))
        return next(ranks, len(_PROMINENT))

    def members(self, concepts: Sequence[int]) -> int | None:
        """If these are classes, such as `Laptop`, the step from them to what they hold."""
        steps = (step for step in self.steps_of(concepts) if step % 2)
        return next((step for step in steps if CLASSIFIES.fullmatch(self.names[step // 2])), None)

    def is_measure(self, step: int) -> bool:
        return step % 2 == 0 and self.hops.relation(step // 2).numbers >= 0.5

    def _unit(self, step: int) -> str:
        """The base unit of a measure's values, or else of its name; `date` for dates and years."""
        ends = self._ends(step)
        numbers = [n for c in ends[::8].tolist() if (n := read_number(self.graph.concepts[c]))]
        units = Counter("date" if number.is_date else number.unit for number in numbers)
        if unit := max(units, key=units.__getitem__, default=""):
            return unit
        if named := self.named_unit(step):
            return named.unit
        words = set(self.names[step // 2].split())
        are_years = all(1000 <= n.value <= 2100 and n.value % 1 == 0 for n in numbers)
        return "date" if are_years and not words & {"price", "cost", "weight", "salary"} else ""

    def named_unit(self, step: int) -> Number | None:
        """For `Weight (kg)`, what 1 stands for: 1000 g."""
        return unit_in(self.graph.relations[step // 2]) or unit_in(self.names[step // 2])

    @cached_property
    def flags(self) -> dict[int, list[int]]:
        """The steps that lead to yes or no, with the concepts that they lead to."""
        found = {}
        for relation in range(len(self.names)):
            if self.hops.relation(relation).tails <= 6:
                ends = self.examples(2 * relation)
                if all(self.graph.concepts[end].lower() in TRUE | FALSE for end in ends):
                    found[2 * relation] = ends
        return found

    def with_peers(self, steps: Iterable[int]) -> list[int]:
        """These steps, and those of things that have one of them too."""
        own = list(steps)
        peers = Counter(other for step in own[:_MOST_LACKED] for other in self.after(step ^ 1))
        return [*own, *[step for step, _ in peers.most_common() if step not in own][:_MOST_LACKED]]

    def rank(self, judge: Judge, start: Sequence[int], most_hops: int = 3) -> dict[Steps, float]:
        """Each path's probability, the likeliest first. The graph need not have a path for `start`.

        The empty path stands for a relation that the graph does not have at all.
        """
        paths: list[Steps] = [(), *((step,) for step in self.with_peers(self.steps_of(start)))]
        logits: dict[Steps, float] = {}
        for width in (*_BEAM[: most_hops - 1], 0):
            pause()
            whole, beginning = judge([tuple(map(self.hop, path)) for path in paths])
            logits.update(zip(paths, whole.tolist(), strict=True))
            order = np.argsort(-beginning, kind="stable")
            best = [paths[n] for n in order if paths[n] and beginning[n] > _HOPELESS][:width]
            paths = [(*path, step) for path in best for step in self._onward(start, path)]
            if not (paths := paths[:_MOST_PATHS]):
                break
        best_way: dict[Steps, float] = {}
        for path, logit in logits.items():
            best_way[self._undirected(path)] = max(
                logit, best_way.get(self._undirected(path), logit)
            )
        return shares({path: best_way[self._undirected(path)] for path in logits})

    def _undirected(self, path: Steps) -> Steps:
        """A graph may store a marriage either way round."""
        return tuple(step & ~1 if step // 2 in self._mutual else step for step in path)

    def _onward(self, start: Sequence[int], path: Steps) -> list[int]:
        usual = self.after(path[-1])
        if self.is_measure(path[-1]) or path[-1] in self.flags:
            return usual
        if self.hops.relation(path[-1] // 2).count <= _SAMPLE:
            return usual  # the sample was all of it
        reached = np.asarray(start)
        for step in path:
            reached = self.hops.follow(reached, step, _SAMPLE // 4).targets
        return list(dict.fromkeys([*self.steps_of(reached), *usual]))


def shares(logits: dict[Steps, float]) -> dict[Steps, float]:
    values = np.array(list(logits.values()))
    weights = np.exp(values - values.max())
    pairs = zip(logits, (weights / weights.sum()).tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))
