"""`--lm-graph read`: a few walked paths go into the prompt, where the base reads them."""

import logging
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, cast

import numpy as np
import torch

from kg import Graph, Joined, Triple

from ...decoding import Hypothesis
from ...pipelines import Batch, Example, Figure
from ...pipelines.inventory import Inventory
from ...replies import Facts, Span, Steering
from ...walking.scoring import plain_words
from .chooser import Chooser, spelled_out
from .config import ConceptLmConfig
from .grounding import Grounding, Path, Prompted, Said, copied_at
from .pointer import Names
from .spelling import offered, spell
from .subwords import Subwords
from .walk import Walk

log = logging.getLogger(__name__)

_FEWEST, _LIKELY = 2, -3.6  # paths that are always read, and the logit from which others are
_WALKED = 25  # paths that a reply lists
_SOURCES = ("zero_hop", "one_hop", "two_hop")


class Walks:
    """The walk of a model's graph, and those of the latest conversations that had facts."""

    def __init__(
        self, config: ConceptLmConfig, chooser: Chooser, graph: Graph | None, inventory: Inventory
    ) -> None:
        barred = frozenset(np.flatnonzero(inventory.match(graph)[0] < 0).tolist())
        hops = 2 if config.two_hop != "none" and config.two_hop_size else 1

        def walk(facts: Facts) -> Walk | None:
            whole = Joined(graph, facts) if facts else graph
            if not (whole and whole.num_triples):
                return None
            own = whole.num_concepts - (graph.num_concepts if graph else 0)
            return Walk(whole, chooser.scorer, own, barred, hops)

        self._plain, self._joined = cache(walk), lru_cache(maxsize=4 if graph else 64)(walk)

    def __call__(self, facts: Facts) -> Walk | None:
        return (self._joined if facts else self._plain)(facts)


class PathReading(Grounding):
    def __init__(
        self,
        config: ConceptLmConfig,
        subwords: Subwords,
        longest: int,
        walks: Walks,
        chooser: Chooser,
    ) -> None:
        self._subwords, self._longest, self._chooser = subwords, longest, chooser
        self._most, self._silent, self._walks = config.lm_paths, not config.graph_strength, walks
        self._warn, self._empty = cache(log.warning), len(subwords.prompt([""], longest))

    def _walk(self, example: Example) -> Walk | None:
        """A conversation keeps its own, so that many can take turns."""
        if not example.facts:
            return self._walks(())
        facts, walk = example.memo.get(self._walks, ((), None))
        if facts != example.facts:
            example.memo[self._walks] = example.facts, (walk := self._walks(example.facts))
        return cast(Walk | None, walk)

    def ground(self, example: Prompted, training: bool) -> None:
        walk, turns, chosen = self._walk(example), example.turns or [""], []
        if walk and (training or not self._silent):
            options, names = walk.options(turns), walk.graph.concepts
            logits = self._chooser(options).tolist()
            order = sorted(range(len(logits)), key=lambda number: -logits[number])

            def paths(numbers: Iterable[int]) -> Iterator[Path]:
                for route, logit in ((options.routes[n], logits[n]) for n in numbers):
                    yield Path(tuple(names[c] for c in route.nodes), walk.triples(route), logit)

            example.walked = list(paths(order[:_WALKED]))
            chosen = self._chosen(paths(order), example.facts)
            if training and example.response:
                taken = spelled_out(walk, options, turns, example.response)
                needed = paths(number for number in order if taken[number])
                chosen = _taught(chosen, list(needed), example.response)
        self._show(example, chosen)
        if example.facts_cut:
            self._warn(
                "Some facts have no room in the prompt, so those that the walk ranks last are "
                "left out, and `facts_cut` counts them. --text-truncate gives more room."
            )

    def _chosen(self, ranked: Iterable[Path], facts: Facts) -> list[Path]:
        """Each adds a triple to those before it."""
        chosen: list[Path] = []
        shown: set[Triple] = set()
        for path in ranked:
            unlikely = path.logit < _LIKELY and len(chosen) >= _FEWEST
            if self._most >= 0 and (unlikely or len(chosen) == self._most):
                return chosen
            if not shown.issuperset(path.triples):
                chosen.append(path)
                shown.update(path.triples)
        rest = [fact for fact in facts if self._most < 0 and fact not in shown]
        return chosen + [Path(fact[::2], (fact,), -10.0) for fact in rest]

    def _show(self, example: Prompted, paths: Sequence[Path]) -> None:
        """Facts come before earlier turns, and leave the last turn up to half of the room."""
        subwords, longest, last = self._subwords, self._longest, example.turns[-1:] or [""]
        own = len(subwords.prompt(last, longest)) - self._empty if paths else 0
        room = longest - min(own, longest // 2)

        def too_many(count: int) -> bool:
            return not subwords.fitting([""], room, _written(paths[:count], example.facts))[0]

        kept = len(paths)
        if paths and too_many(kept):
            kept = bisect_left(range(1, kept), True, key=too_many)
        example.paths, example.facts_text = paths[:kept], _written(paths[:kept], example.facts)
        example.facts_cut = len(triples_of(paths)) - len(triples_of(example.paths))
        example.ids = subwords.prompt(example.turns, longest, example.facts_text)

    def names(self, example: Prompted) -> list[str]:
        return list(_reached(example.paths))

    def offer(self, batch: Batch, steerings: Sequence[Steering], training: bool) -> Names:
        examples = cast(Sequence[Prompted], batch.examples)
        reached = [_reached(example.paths) for example in examples]
        cues = torch.zeros(len(examples), max(map(len, reached)), 2)
        for row, own, example in zip(cues, reached, examples, strict=True):
            ends = {path.names[-1] for path in example.paths}
            found = [
                (min(max(best.logit / 3, -2), 2), name not in ends) if best.triples else (0, 1)
                for name, (best, *_) in own.items()
            ]
            row[: len(own)] = torch.tensor(found).view(-1, 2)
        for name, hops in (("central", (0, 1)), ("two_hop", (2,))):
            counts = [sum(len(p[0].triples) in hops for p in own.values()) for own in reached]
            batch.figures[name] = Figure(counts)
        batch.figures["facts_read"] = Figure([len(triples_of(e.paths)) for e in examples])
        batch.figures["facts_cut"] = Figure([example.facts_cut for example in examples])
        sources = [[(list(own), spell(self._subwords, list(own)))] for own in reached]
        return Names(offered(self._subwords, sources, steerings), cues)

    def said(
        self, example: Prompted, offer: Names, row: int, text: str, reply: Hypothesis
    ) -> Iterator[Said]:
        if not (example.paths and (walk := self._walk(example))):
            return
        reached, names = _reached(example.paths), walk.graph.concepts
        spans: dict[str, Span] = {}
        for start, end, concept, _ in walk.mentions(text):
            if (name := names[concept]) in reached:
                spans.setdefault(name, Span(start, end, name))
        for name, span in spans.items():
            # Of two places that are 5 miles away, the reply means the one that it names.
            path = min(reached[name], key=lambda p: sum(n not in spans for n in p.names[1:]))
            column = list(reached).index(name)
            concept_of = {
                "concept": name,
                "source": _SOURCES[len(path.triples)],
                "path": list(map(list, path.triples)),
                "copied": round(copied_at(offer.spellings[row, column], reply, column)[1], 3),
            }
            chance = round(float(torch.tensor(path.logit).sigmoid()), 4)
            yield Said((concept_of, [chance] * len(path.names)), span, self._without(example, path))

    def _without(self, example: Prompted, path: Path) -> Prompted | None:
        """Without the last triple alone, so that a path gets no credit for its beginning.

        What the conversation names stays in the prompt whatever the graph has.
        """
        if not path.triples:
            return None
        left = []
        for other in example.paths:
            end = [*other.triples, path.triples[-1]].index(path.triples[-1])
            left += [_beginning(other, end)] * bool(end)
        self._show(without := replace(example), left)
        return without

    def coverage(self, batch: Batch) -> Figure:
        covered, wanted = [], []
        for example in cast(Sequence[Prompted], batch.examples):
            walk = self._walk(example)
            own = walk.named(example.response or "") if walk else ()
            gold = {walk.graph.concepts[concept] for concept in own} if walk else set()
            covered.append(len(gold.intersection(self.names(example))))
            wanted.append(len(gold))
        return Figure(covered, wanted)

    def linked(self, example: Prompted) -> list[Span]:
        if not (walk := self._walk(example)):
            return []
        starts, names = {path.names[0] for path in example.paths}, walk.graph.concepts
        found = {a: Span(a, b, names[c]) for a, b, c, _ in walk.mentions(example.turns[-1])[::-1]}
        return sorted(span for span in found.values() if span.concept in starts)

    def subgraph(self, example: Prompted) -> dict[str, list[Any]]:
        named: dict[str, list[Any]] = {source: [] for source in _SOURCES}
        for name, paths in _reached(example.paths).items():
            named[_SOURCES[len(paths[0].triples)]].append(name)
        return named | {"triples": triples_of(example.paths)}

    def examples(self) -> list[str]:
        if not (walk := self._walks(())):
            return []
        return [f"Tell me about {walk.graph.concepts[c]}." for c in walk.layout.examples(1)]


def triples_of(paths: Iterable[Path]) -> list[Triple]:
    return list(dict.fromkeys(triple for path in paths for triple in path.triples))


def _written(paths: Sequence[Path], facts: Facts) -> str:
    """A line for each head, such as `Aero 13 - price: $899; brand: Norvik`, the likeliest first.

    Within a line, a conversation's `facts` keep their order.
    """
    triples, places = triples_of(paths), {fact: place for place, fact in enumerate(facts)}
    lines: dict[str, list[str]] = {head: [] for head, _, _ in triples}
    for head, relation, tail in sorted(triples, key=lambda triple: places.get(triple, -1)):
        lines[head].append(f"{plain_words(relation)}: {' '.join(tail.split())}")
    return "\n".join(f"{head} - {'; '.join(facts)}" for head, facts in lines.items())


def _beginning(path: Path, hops: int) -> Path:
    return Path(path.names[: hops + 1], path.triples[:hops], path.logit)


def _reached(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The ways to each name, the shortest first, and then the likeliest."""
    found: dict[str, list[Path]] = {}
    for hops in range(len(_SOURCES)):
        for path in paths:
            if hops < len(path.names):
                found.setdefault(path.names[hops], []).append(_beginning(path, hops))
    return found


def _taught(chosen: list[Path], taken: Sequence[Path], response: str) -> list[Path]:
    """Training shows every fact that the response states, or the base would learn to invent it.

    Such a path stands in for another, and at any place, so that nothing else gives it away.
    """
    for path in taken:
        if path.names[-1] not in _reached(chosen):
            spare = [place for place, other in enumerate(chosen) if other not in taken]
            logit = chosen.pop(spare[-1]).logit if spare else _LIKELY
            place = zlib.crc32(response.encode(errors="replace")) % (len(chosen) + 1)
            chosen.insert(place, path._replace(logit=logit))
            taken = [*taken, chosen[place]]
    return chosen
