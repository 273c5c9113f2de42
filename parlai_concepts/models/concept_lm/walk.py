"""The paths that lead on from what a conversation names, and what there is to know of each.

`graph_chat`'s scorer judges a path's relations against the last turn. The other cues place the
path in the conversation: who named its concepts and when, and how its value compares.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kg import Graph, Names, Triple

from ...walking.cues import judge_of
from ...walking.layout import Layout, Steps
from ...walking.model import PathModel
from ...walking.scoring import SUBJECT, WordScorer, stem, stems_of, words_of

TURNS = 6  # of both sides, that a walk can start from
_CHARACTERS = 600  # of each
_STARTS, _LIKE = 8, 3  # named ones, and the conversation's own concepts that are like a turn
_FIRST_STEPS, _WIDTH = 6, 6  # that a second hop follows; concepts that a first hop reaches
_ONWARD, _FAR = 3, 90  # concepts that a second hop reaches; such routes from one start
_MOST_STEPS, _MOST_EDGES = 40, 300  # that are looked at, of one concept and of one step
_NEVER = TURNS + 2  # the age of what nobody has named
CUES, HASHED = 40, 256


class Route(NamedTuple):
    nodes: tuple[int, ...]
    steps: Steps
    triples: tuple[int, ...]


class _Start(NamedTuple):
    question: str  # the last turn, as the scorer reads it for this subject
    sureness: float


@dataclass(frozen=True)
class Options:
    """The routes of one turn."""

    routes: list[Route]
    priors: Tensor  # [routes], the logit of an untrained walk
    cues: Tensor  # [routes, CUES]
    turns: Tensor  # [2 * dim], the last turn and the two before it
    relations: Tensor  # [relations, dim]
    steps: Tensor  # [routes, 2], the first and the last, as twice the relation's row plus 1 if back


class Walk:
    """Through one graph. It keeps nothing of a conversation.

    :param own: how many of the graph's last concepts came with the conversation's facts.
    :param barred: concepts that no route touches.
    """

    def __init__(
        self, graph: Graph, scorer: PathModel | None, own: int, barred: frozenset[int], hops: int
    ) -> None:
        self.graph, self.layout, self.names = graph, Layout(graph), Names(graph)
        self._scorer, self._barred, self._most_hops = scorer, barred, hops
        self._own = range(graph.num_concepts - own, graph.num_concepts) if scorer else range(0)
        self._leaving = lru_cache(maxsize=5000)(self._edges_of)
        self.mentions = lru_cache(maxsize=2 * TURNS)(self._mentions)

    def triples(self, route: Route) -> tuple[Triple, ...]:
        return tuple(map(self.graph.triple, route.triples))

    def named(self, text: str) -> set[int]:
        return {concept for *_, concept, _ in self.mentions(text)}

    def _mentions(self, text: str) -> list[tuple[int, int, int, float]]:
        """The first character, the end, the concept and the sureness of each."""
        return [
            (mention.start, mention.end, concept, score)
            for mention in self.names.best(text[:_CHARACTERS])
            for concept, score, _ in mention.candidates[:4]
            if score >= mention.score - 0.01 and concept not in self._barred
        ]

    def options(self, turns: Sequence[str]) -> Options:
        newest = [turn[:_CHARACTERS] for turn in reversed(turns[-TURNS:])]
        ages: dict[int, list[int]] = defaultdict(list)
        starts: dict[int, _Start] = {}
        elsewhere = f"{newest[0].rstrip('?.! ')} of {SUBJECT}"
        for age, turn in enumerate(newest):
            by_worth = sorted(self.mentions(turn), key=lambda m: m[3] * (m[0] - m[1]))
            for start, end, concept, score in by_worth:
                ages[concept].append(age)
                question = elsewhere if age else f"{turn[:start]}{SUBJECT}{turn[end:]}"
                if len(starts) < _STARTS:
                    starts.setdefault(concept, _Start(question, score))
        read = self._vectors([newest[0], " ".join(newest[1:3][::-1]), " ".join(newest[::2][::-1])])
        own = self._vectors([self.graph.concepts[concept] for concept in self._own], kept=True)
        likeness = dict(zip(self._own, (own @ read[::2].T).tolist(), strict=True))
        for concept in sorted(likeness, key=lambda c: -max(likeness[c]))[:_LIKE]:
            starts.setdefault(concept, _Start(elsewhere, 0.0))

        asking: dict[str, list[int]] = defaultdict(list)
        for concept, (question, _) in starts.items():
            asking[question].append(concept)
        fits = {
            route: fit
            for question, concepts in asking.items()
            for route, fit in self._routes(question, concepts, frozenset(ages))
        }
        routes = list(fits)
        cues = self._cues(fits, starts, dict(ages), likeness, newest)
        relations = sorted({step // 2 for route in routes for step in route.steps})
        rows = {relation: 2 * row for row, relation in enumerate(relations)}
        steps = [[rows[s // 2] + s % 2 for s in (r.steps[0], r.steps[-1])] for r in routes]
        return Options(
            routes,
            torch.from_numpy(cues[:, 0]),
            torch.from_numpy(cues[:, 1:]),
            read[:2].flatten(),
            self._vectors([self.layout.names[relation] for relation in relations], kept=True),
            torch.tensor(steps, dtype=torch.long).view(-1, 2),
        )

    def _vectors(self, texts: Sequence[str], kept: bool = False) -> Tensor:
        """Of length 1. Without an encoder, each word has a place by its hash. [texts, dim]"""
        if self._scorer:
            return self._scorer.vectors(texts, kept).cpu()
        counts = torch.zeros(len(texts), HASHED)
        for row, text in zip(counts, texts, strict=True):
            row[[zlib.crc32(stem(word).encode()) % HASHED for word in words_of(text)]] = 1
        return torch.nn.functional.normalize(counts)

    def _edges_of(self, concept: int) -> dict[int, list[tuple[int, int]]]:
        """For each step, its targets and their triples. The best connected come first."""
        hops, found = self.layout.hops, {}
        for step in self.layout.steps_of([concept])[:_MOST_STEPS]:
            _, targets, triples = hops.follow(concept, step, _MOST_EDGES)
            order = np.argsort(-hops.degrees(targets), kind="stable") if len(targets) > 1 else [0]
            edges = zip(targets[order].tolist(), triples[order].tolist(), strict=True)
            found[step] = [edge for edge in edges if edge[0] not in self._barred]
        return found

    def _onward(self, route: Route, width: int, named: frozenset[int]) -> Iterator[Route]:
        nodes, steps, triples = route
        for step, edges in self._leaving(nodes[-1]).items():
            new = [edge for edge in edges if edge[0] not in nodes]
            for target, triple in sorted(new, key=lambda edge: edge[0] not in named)[:width]:
                yield Route((*nodes, target), (*steps, step), (*triples, triple))

    def _routes(
        self, question: str, starts: Sequence[int], named: frozenset[int]
    ) -> Iterator[tuple[Route, float]]:
        """Each with the logarithm of its relations' share among those from its start."""
        judge = judge_of(self._scorer or WordScorer(), question, self.layout.names)
        whole: dict[Steps, float] = {}
        beginning: dict[Steps, float] = {}

        def weigh(routes: Sequence[Route]) -> None:
            if paths := list(dict.fromkeys(route.steps for route in routes)):
                scores = judge([tuple(map(self.layout.hop, path)) for path in paths])
                for table, own in zip((whole, beginning), scores, strict=True):
                    table.update(zip(paths, own.tolist(), strict=True))

        found = {s: list(self._onward(Route((s,), (), ()), _WIDTH, named)) for s in starts}
        weigh([route for near in found.values() for route in near])
        far: list[Route] = []
        for near in found.values() if self._most_hops > 1 else ():
            steps = dict.fromkeys(r.steps for r in near if not self.layout.is_measure(r.steps[0]))
            best = sorted(steps, key=lambda path: -beginning[path])[:_FIRST_STEPS]
            going = (route for path in best for route in near if route.steps == path)
            far += islice((on for r in going for on in self._onward(r, _ONWARD, named)), _FAR)
        weigh(far)
        for route in far:
            found[route.nodes[0]].append(route)
        for routes in filter(None, found.values()):
            total = np.logaddexp.reduce([whole[path] for path in {r.steps for r in routes}])
            yield from ((route, whole[route.steps] - total) for route in routes)

    def _cues(
        self,
        fits: dict[Route, float],
        starts: dict[int, _Start],
        ages: dict[int, list[int]],
        likeness: dict[int, list[float]],
        newest: Sequence[str],
    ) -> NDArray[np.float32]:
        """Each route's prior, and then its cues. [routes, 1 + CUES]"""
        hops = self.layout.hops
        words = [set(stems_of(" ".join(part))) for part in (newest[:1], newest[2::2], newest[1::2])]

        @cache
        def of_concept(concept: int) -> list[float]:
            own = ages.get(concept, ())
            sides = [0 in own, 1 in own, 2 in own or 4 in own, 3 in own or 5 in own]
            like = likeness.get(concept, (0.0, 0.0))
            return [*sides, 3 * like[0], 3 * like[1], math.log(hops.degrees(concept)) / 3]

        @cache
        def of_step(step: int) -> list[float]:
            stems = stems_of(self.layout.names[step // 2]) or [""]
            return [*(2 * sum(s in said for s in stems) / len(stems) for said in words), step % 2]

        numbers = {route: float(hops.numbers[route.nodes[-1]]) for route in fits}
        rivals: dict[tuple[object, ...], list[float]] = defaultdict(list)
        for route, number in numbers.items():
            if not math.isnan(number):
                rivals[route.nodes[0], route.steps].append(number)
                rivals[route.nodes[0], len(route.steps)].append(number)

        def extremes(route: Route, among: object) -> list[bool]:
            others = rivals.get((route.nodes[0], among), ())
            return [len(others) > 1 and numbers[route] == best(others) for best in (min, max)]

        # The nearest of several places is also the one whose address is wanted.
        least, most = (
            {r.nodes[:2] for r in fits if len(r.steps) > 1 and extremes(r, r.steps)[side]}
            for side in (0, 1)
        )
        rows = []
        for route, fit in fits.items():
            (first, via, *_), end, fit = route.nodes, route.nodes[-1], max(fit, -10.0)
            age, sureness = min(ages.get(first, [_NEVER])), starts[first].sureness
            prior = 0.6 * (fit - min(age, 3)) - 2 * (1 - sureness) - 2 * (end in ages)
            prior += max(of_step(route.steps[-1])[:2]) / 2
            sizes = (len(self._leaving(n)[s]) for n, s in zip(*route[:2], strict=False))
            rows.append(
                [
                    *(prior, fit / 3, sureness, len(newest) / 3, len(route.steps) - 1),
                    math.log(math.prod(sizes)) / 2,
                    *(*of_concept(first), *of_concept(via), *of_concept(end)),
                    *(*of_step(route.steps[0]), *of_step(route.steps[-1])),
                    *(*extremes(route, route.steps), *extremes(route, len(route.steps))),
                    *(route.nodes[:2] in least, route.nodes[:2] in most),
                ]
            )
        return np.array(rows, np.float32).reshape(-1, 1 + CUES)
