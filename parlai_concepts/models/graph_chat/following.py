"""Follows the chosen walk in full, and says what it comes to: a fact, a count, a yes or a no."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from ...walking.layout import TRUE, Layout, Steps
from ...walking.scoring import Scorer, stems_of
from .finding import Finding, Kind
from .guesses import LIMIT, Guess
from .measures import Measure, choose_measure
from .reach import Reach
from .reading import Asked, Thing
from .telling import MOST_ANSWERS, Answer, Teller

MOST_COUNTED = 500  # things whose triples are given as the evidence of a count
_MOST_REMEMBERED = 10_000  # answers that "them" can refer to
_ONLY_OTHERS = re.compile(r"\b(same|else|(which|what|any|many) other|others|also|shares?|too)\b")


class Follower:
    def __init__(self, layout: Layout, scorer: Scorer) -> None:
        self.layout, self.scorer, self.hops = layout, scorer, layout.hops
        self.tell = Teller(layout)

    def follow(
        self, guess: Guess, share: float, start: Reach | None = None, rival: Thing | None = None
    ) -> Answer:
        """:param start: for a guess without conditions.
        :param rival: the thing in "lighter than the Aero".
        """
        asked, things = guess.asked, [thing for thing, _ in guess.conditions]
        if any(not steps for _, steps in guess.conditions):
            return (
                self.tell.missing(asked, things[0], (), share) if share else self.tell.unsure(asked)
            )
        if guess.claim:
            return self._claimed(guess, guess.claim, share)
        ahead, total = guess.tail, 0
        if len(things) == 1:
            ahead, concepts = guess.conditions[0][1] + ahead, things[0].concepts
            if len(ahead) == len(concepts) == 1 and not (asked.operators or asked.sorts):
                total = self.hops.count(concepts, ahead[0])  # a hub's edges need not be followed
            start = Reach.at(self.hops, concepts, MOST_COUNTED if total else None)
        elif start is None:
            start = guess.meeting(self.layout, None)
        if (measures := self._measures(asked, start, ahead, rival)) is None:
            return self.tell.unsure(asked)
        reach, measured = self._filtered(asked, start, ahead, measures)
        named = [concept for thing in things for concept in thing.concepts]
        if _ONLY_OTHERS.search(asked.text) and len(ahead) > 1:
            reach = reach.only(named, invert=True)

        walks = tuple(
            self.tell.walk(thing, steps + guess.tail) for thing, steps in guess.conditions
        )
        if len(walks) > 1 and len(reach):  # that all of them are `Products` need not be said
            walks = tuple(w for w in walks if w.steps[0] != ("type", True)) or walks
        share *= prod(measure.share for measure in measures)
        bounds = tuple(measure.bound for measure in measures if measure.is_bound)
        finding = Finding(Kind.NO_MATCH, "", walks, confidence=share, bounds=bounds)
        chooses = (
            walks and walks[0].steps[0].backwards and (len(reach) > 1 or measures or len(ahead) < 2)
        )
        if asked.strange and chooses:  # that word may be a condition, and we cannot meet it
            return self.tell.unsure(asked)
        if len(reach):
            shown = sorted(reach.ranked(MOST_ANSWERS).tolist(), key=named.__contains__)
            finding = replace(finding, kind=Kind.FACT, total=total or len(reach))
            return self._worded(asked, finding, shown, ahead, reach, measured, measures)
        if len(things) == 1 and not len(guess.reach(self.layout)):
            return self.tell.missing(asked, things[0], ahead, share)
        return Answer(finding, asked)

    def _worded(
        self,
        asked: Asked,
        finding: Finding,
        shown: list[int],
        ahead: Steps,
        reach: Reach,
        measured: Reach,
        measures: Sequence[Measure],
    ) -> Answer:
        """The kind of finding that the question's form asks for."""
        tell, layout = self.tell, self.layout
        rivals = [int(measure.rival.triples[0]) for measure in measures if measure.rival]
        evidence = tell.triples(reach.evidence(shown) + rivals)
        finding = replace(finding, answers=tell.names(shown), evidence=evidence)
        whole = finding.total == len(reach) <= _MOST_REMEMBERED
        found = tuple(reach.nodes.tolist()) if whole else ()
        if measures:
            last, best = measures[-1], measured.nodes[:MOST_ANSWERS]
            edges = last.passing(last.edges(best))
            values = tuple(zip(tell.names(edges.sources), tell.names(edges.targets), strict=True))
            if not last.is_bound:
                finding = replace(finding, measure=last.relation, most=last.larger, values=values)
                if reach is measured:
                    finding = replace(finding, kind=Kind.EXTREME)
                return Answer(finding, asked, tuple(best.tolist()))
            finding = replace(finding, values=values if reach is measured else ())

        step = ahead[-1] if ahead and finding.total == 1 else None
        is_amount = step is not None and step % 2 == 0 and layout.graph.is_value[shown[0]]
        if asked.counts and not (is_amount and re.search(r"(?i)\d|unlimited", finding.answers[0])):
            evidence = tell.triples(reach.evidence(reach.nodes[:MOST_COUNTED]) + rivals)
            number, members = (str(finding.total),), finding.answers
            finding = replace(finding, kind=Kind.COUNT, answers=number, members=members)
            return Answer(replace(finding, evidence=evidence), asked, found)
        if asked.is_yes_or_no and step is not None and step in layout.flags:
            says, said = (stems_of(text) for text in (layout.names[step // 2], asked.core))
            # To "is it sold out?", a yes for `in stock` would be the wrong word.
            if says and {stem[:4] for stem in says} <= {stem[:4] for stem in said}:
                truth, members = (
                    "yes" if finding.answers[0].lower() in TRUE else "no",
                    finding.answers,
                )
                return Answer(
                    replace(finding, kind=Kind.YES_NO, answers=(truth,), members=members), asked
                )
        return Answer(finding, asked, found)

    def _measures(
        self, asked: Asked, start: Reach, ahead: Steps, rival: Thing | None
    ) -> list[Measure] | None:
        """Bounds first, and then the superlative. None if one that matters fits no relation."""
        if not (operators := asked.operators):
            return []
        reach, several = replace(start, limit=50), len(start) > 1 or not ahead
        offered = self.layout.steps_of(start.nodes)
        for step in ahead:
            reach = reach.walk([step])
            offered += self.layout.steps_of(reach.nodes)
            several |= len(reach) > 1 or step % 2 == 1
        measures = []
        for operator in operators:
            if not several and operator.than is None:
                continue  # "your best price for the Aero" is its price
            if not (measure := choose_measure(self.layout, self.scorer, operator, offered)):
                return None
            if operator.than is not None and operator.number is None:
                edges = measure.edges(np.array(rival.concepts if rival else [], np.int64))
                if not len(edges.sources):
                    return None
                measure = replace(measure, rival=edges)
            measures.append(measure)
        return sorted(measures, key=lambda measure: not measure.is_bound)

    def _filtered(
        self, asked: Asked, reach: Reach, ahead: Steps, measures: list[Measure]
    ) -> tuple[Reach, Reach]:
        """Walks on, and applies each sort and measure where it first fits.

        Returns the end, and where the last measure was applied.
        """
        sorts, waiting, measured = list(asked.sorts), list(measures), reach
        for place in range(len(ahead) + 1):
            if place:
                reach = reach.walk(ahead[place - 1 : place])
            elif (
                len(reach) == 1
                and ahead
                and not reach.edges
                and not any(m.step == ahead[0] for m in waiting)
            ):
                continue  # it is the subject itself
            steps = set(self.layout.steps_of(reach.nodes)) if sorts or waiting else set()
            for sort in [s for s in sorts if steps.intersection(self.layout.steps_of(s.concepts))]:
                reach = reach.only(sort.concepts)
                sorts.remove(sort)
            while waiting and waiting[0].step in steps:
                reach = measured = waiting.pop(0).apply(reach)
                if not waiting and ahead[place:] == (measures[-1].step,):
                    return reach, measured  # "how much is the cheapest" is answered with both
        return (reach.only([]) if waiting else reach), measured

    def _claimed(self, guess: Guess, claim: Thing, share: float) -> Answer:
        ((subject, steps),), tell = guess.conditions, self.tell
        start, end = (Reach.at(self.hops, thing.concepts) for thing in (subject, claim))
        reach = met = end.meet(start, steps)
        if not len(met):  # say what either of the two has instead, whichever is less
            reach, other = guess.reach(self.layout), replace(end, limit=LIMIT).walk([steps[0] ^ 1])
            if not len(reach):
                return tell.missing(guess.asked, subject, steps, share)
            if len(steps) == 1 and 0 < len(other) < len(reach):
                subject, claim, steps, reach = claim, subject, (steps[0] ^ 1,), other
        shown = reach.ranked(MOST_ANSWERS)
        finding = Finding(
            Kind.YES_NO,
            "",
            walks=(tell.walk(subject, steps),),
            answers=("yes" if len(met) else "no",),
            total=1,
            evidence=tell.triples(reach.evidence(shown)),
            confidence=share,
            members=tell.names(shown),
            claim=tell.names(met.nodes[:1] if len(met) else claim.concepts[:1])[0],
        )
        return Answer(finding, guess.asked)
