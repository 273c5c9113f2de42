"""Puts concepts and triples into findings, and makes the findings that need no walk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kg import Ids

from ...walking.layout import Layout, Steps
from .finding import Finding, Kind, Step, Triple, Walk
from .reading import Asked, Thing

MOST_ANSWERS = 20
_MOST_CHOICES, _MOST_KNOWN, _DESCRIBED = 8, 12, 6


@dataclass(frozen=True)
class Answer:
    """A finding, with the concepts that a later turn may refer to.

    Until the walker has seen it, the finding has no `question`, and its `confidence` is only a
    share of probability.

    :param place: for `Kind.WHICH`, the thing of `asked` that is unclear. `found` are its choices.
    """

    finding: Finding
    asked: Asked
    found: tuple[int, ...] = ()
    place: int = 0


def joined(asked: Asked, answers: Sequence[Answer]) -> Answer:
    """The answers to several questions in one."""
    parts = tuple(answer.finding for answer in answers)
    names = tuple(name for part in parts for name in part.answers)
    evidence = tuple(dict.fromkeys(triple for part in parts for triple in part.evidence))
    walks = tuple(walk for part in parts for walk in part.walks)
    least = min(part.confidence for part in parts)
    finding = Finding(Kind.EACH, "", walks, names, len(names), evidence, least, parts=parts)
    return Answer(finding, asked, tuple(concept for answer in answers for concept in answer.found))


class Teller:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.graph, self.hops = layout, layout.graph, layout.hops

    def names(self, concepts: Iterable[int] | Ids) -> tuple[str, ...]:
        return tuple(self.graph.concepts[concept] for concept in concepts)

    def triples(self, triples: Iterable[int]) -> tuple[Triple, ...]:
        return tuple(map(self.graph.triple, dict.fromkeys(triples)))

    def walk(self, thing: Thing, steps: Steps = ()) -> Walk:
        *others, name = dict.fromkeys(self.names(thing.concepts[:4]))
        if others:
            name = f"{', '.join(others)} or {name}" if len(thing.concepts) < 4 else thing.text
        return Walk(name, tuple(map(self.layout.step, steps)))

    def description(self, asked: Asked) -> Answer:
        (thing,) = asked.things
        steps = self._in_order(thing.concepts)
        if len(steps) > _DESCRIBED:  # a workbook's rows all have their sheet's name as `type`
            steps = [s for s in steps if self.layout.names[s // 2] != "type"][:_DESCRIBED]
        edges = [self.hops.follow(thing.concepts, s, _DESCRIBED // len(steps)) for s in steps]
        ends = self.names(end for found in edges for end in found.targets)
        evidence = self.triples(triple for found in edges for triple in found.triples.tolist())
        walks = (self.walk(thing),)
        return Answer(Finding(Kind.DESCRIPTION, "", walks, ends, len(ends), evidence, 1.0), asked)

    def _in_order(self, concepts: Sequence[int]) -> list[int]:
        layout = self.layout
        return sorted(layout.steps_of(concepts), key=lambda s: (s % 2, layout.prominence(s)))

    def missing(self, asked: Asked, thing: Thing, steps: Steps = (), share: float = 1) -> Answer:
        walks, known = (self.walk(thing, steps),), self._known(thing)
        return Answer(Finding(Kind.MISSING, "", walks, confidence=share, known=known), asked)

    def unsure(self, asked: Asked, instead: Finding | None = None) -> Answer:
        """:param instead: a finding that is under the threshold."""
        walks = instead.walks if instead else tuple(map(self.walk, asked.things))
        subjects = [t for t in asked.things if len(walks) == 1 and self.walk(t)[0] == walks[0][0]]
        known = self._known(subjects[0]) if subjects else ()
        confidence = instead.confidence if instead else 0.0
        return Answer(Finding(Kind.UNSURE, "", walks, confidence=confidence, known=known), asked)

    def _known(self, thing: Thing) -> tuple[Step, ...]:
        return tuple(map(self.layout.step, self._in_order(thing.concepts)[:_MOST_KNOWN]))

    def is_unclear(self, thing: Thing) -> bool:
        """Values are not: `blue` means `Blue` and `navy blue` alike."""
        are_values = self.graph.is_value[list(thing.concepts)].all()
        return len(thing.concepts) > 1 and not thing.together and not are_values

    def first_unclear(self, asked: Asked) -> Answer | None:
        for place, thing in enumerate(asked.things):
            if self.is_unclear(thing):
                return self.which(asked, place, thing.concepts)
        return None

    def which(self, asked: Asked, place: int, concepts: Sequence[int]) -> Answer:
        """Namesakes are told apart by a fact, as in "Paris (country: France)"."""
        shown = sorted(concepts[:_MOST_CHOICES])
        names, facts = self.names(shown), list(map(self._facts, shown))
        labels = []
        for number, (name, own) in enumerate(zip(names, facts, strict=True)):
            twins = [facts[n] for n, other in enumerate(names) if other == name and n != number]
            telling = [fact for fact in own if not any(fact in other for other in twins)] or own
            labels.append(f"{name} ({telling[0]})" if twins and telling else name)
        mention, choices = asked.things[place].text, tuple(labels)
        finding = Finding(Kind.WHICH, "", total=len(concepts), mention=mention, choices=choices)
        return Answer(finding, asked, tuple(shown), place)

    def _facts(self, concept: int) -> list[str]:
        facts = []
        for step in self._in_order([concept])[:_MOST_KNOWN]:
            (end,) = self.names(self.hops.follow(concept, step, 1).targets)
            name = self.layout.names[step // 2]
            facts += [f"{name} of {end}" if step % 2 else f"{name}: {end}"] * (len(end) <= 40)
        return facts
