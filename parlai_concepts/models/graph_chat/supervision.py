"""Makes lessons of a user's questions and answers, by searching for the paths between them."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from ...walking.cues import judge_of
from ...walking.layout import Steps
from ...walking.scoring import SUBJECT, stems_of
from .finding import NOT_IN_GRAPH
from .learning import Lesson
from .reach import Reach
from .reading import Asked, Thing
from .walker import Walker

_RIVALS = 30  # the likeliest paths, that the right ones have to beat
_EDGES, _PATHS = 2000, 3000  # the most that the search follows in a step, and tries for a length
# Everyday questions, on which the model rehearses what it knew before it was tuned.
_EVERYDAY = """how much is @|how heavy is @|how big is @|how tall is @|how old is @|how fast is @
|how long does @ last|how long does @ take|what colour is @|what is @ made of|who makes @
|where is @|where is @ from|when did @ come out|what kind of thing is @|is @ in stock|who owns @
|what is the warranty on @|how do i contact @|who does @ work for|who is the boss of @
|what does @ do|when is @ open|what is the rating of @|does @ have bluetooth|who wrote @
|how many does @ hold|what does @ work with|when was @ born|what is the size of @
|@ cheapest|@ lightest|@ largest|@ newest|@ under $100|@ more expensive|@ weighs less"""
_SURE = 0.7  # the least probability of an answer that is worth keeping
_KINDS = 8  # of subjects that it rehearses on


class Supervisor:
    def __init__(self, walker: Walker) -> None:
        self.walker, self.layout = walker, walker.layout
        self.right_paths = lru_cache(maxsize=100_000)(self._right_paths)
        self._rehearsed: dict[frozenset[int], list[Lesson]] = {}
        self._taught: set[str] = set()

    def rehearsal(self, questions: Sequence[Asked]) -> list[Lesson]:
        """A lesson for each question, that keeps the model's answer to some other question.

        Without these, a few steps on a few wordings make it give their relations for anything.
        """
        chosen = []
        self._taught.update(stem for asked in questions for stem in stems_of(asked.text))
        for asked in filter(lambda asked: asked.things, questions):
            steps = self.layout.with_peers(self.layout.steps_of(asked.things[0].concepts))
            if (kind := frozenset(steps)) not in self._rehearsed and len(self._rehearsed) < _KINDS:
                self._rehearsed[kind] = list(self._known(steps[:_RIVALS]))
            known = self._rehearsed.get(kind) or random.choice(list(self._rehearsed.values()))
            for lesson in random.sample(known, min(len(known), 2)):
                # The user may be teaching that the graph does have this.
                if () not in lesson.right or self._taught.isdisjoint(stems_of(lesson.question)):
                    chosen.append(lesson)
        return chosen

    def _known(self, steps: list[int]) -> Iterator[Lesson]:
        paths = ((), *((self.layout.hop(step),) for step in steps))
        named = [f"what is the {path[0].name} of @" for path in paths[1:] if not path[0].backwards]
        for text in [*_EVERYDAY.split("|"), *named]:
            question = text.strip().replace("@", SUBJECT)
            logits = judge_of(self.walker.scorer, question, self.layout.names)(paths)[0]
            if np.exp(logits - logits.max()).sum() < 1 / _SURE:
                yield Lesson(question, paths, frozenset({paths[int(logits.argmax())]}))

    def lessons(self, asked: Asked, labels: Sequence[str]) -> Iterator[Lesson]:
        """One for each thing that the question names, if a path leads from it to the answers."""
        layout = self.layout
        for place, right in enumerate(self.right_paths(asked, tuple(labels))):
            if not right:
                continue
            question, start = asked.masked(place), asked.things[place].concepts
            rivals = list(layout.rank(self.walker.scorer.read(question), start))[:_RIVALS]
            if right == [()]:  # any path that this subject lacks says so as well
                origin = Reach.at(layout.hops, start, _EDGES)
                right = [(), *(steps for steps in rivals if not len(origin.walk(steps)))]
            paths = {steps: tuple(map(layout.hop, steps)) for steps in [(), *right, *rivals]}
            yield Lesson(question, tuple(paths.values()), frozenset(map(paths.__getitem__, right)))

    def _right_paths(self, asked: Asked, labels: tuple[str, ...]) -> list[list[Steps]]:
        """For each thing. Comparisons and questions of yes or no teach nothing."""
        if labels == (NOT_IN_GRAPH,):
            return [[()]] if len(asked.things) == 1 else []
        if asked.operators or (asked.is_yes_or_no and len(asked.things) > 1):
            return []
        named = {concept for thing in asked.things for concept in thing.concepts}
        answers = [concepts for label in labels for concepts in self._meant(label, named)]
        count = int(labels[0]) if asked.counts and labels[0].isdecimal() else None
        alone = len(asked.things) == 1
        return [self._search(thing, answers, count, alone) for thing in asked.things]

    def _meant(self, label: str, named: set[int]) -> list[list[int]]:
        """The concepts of each answer in a label, which may also be a whole sentence."""
        mentions = [m for m in self.walker.reader.names.best(label) if m.score >= 0.9]
        meant = [[c.concept for c in m.candidates if c.score == m.score] for m in mentions]
        return meant if len(meant) == 1 else [ids for ids in meant if named.isdisjoint(ids)]

    def _search(
        self, thing: Thing, answers: list[list[int]], count: int | None, alone: bool
    ) -> list[Steps]:
        """The paths that fit the answers best. Three hops are tried only if two do not do.

        :param alone: no other condition narrows the path's end, so it should reach nothing else.
        """
        fits: dict[Steps, float] = {}
        level: dict[Steps, Reach] = {(): Reach.at(self.layout.hops, thing.concepts, _EDGES)}
        for length in (1, 2, 3):
            if length == 3 and max(fits.values(), default=0) >= 0.5:
                break
            longer = [
                (*path, step) for path in level for step in self.layout.steps_of(level[path].nodes)
            ]
            level = {path: level[path[:-1]].walk(path[-1:]) for path in longer[:_PATHS]}
            for path, reach in level.items():
                found = sum(bool(np.isin(ids, reach.nodes).any()) for ids in answers)
                recall, precision = found / max(len(answers), 1), found / len(reach)
                fits[path] = recall * (0.5 + precision / 2 if alone else 1)
                if alone and len(reach) == count and not self.layout.is_measure(path[-1]):
                    fits[path] = max(fits[path], 0.9)
        best = max(fits.values(), default=0)
        return [path for path, fit in fits.items() if fit >= 0.95 * best > 0][:_RIVALS]
