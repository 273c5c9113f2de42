"""From a question's things to the walks that it may mean, each with its probability."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product
from math import prod

import numpy as np

from ...walking.cues import judge_of
from ...walking.layout import Layout, Steps
from ...walking.scoring import Scorer, stems_of
from .reach import Reach
from .reading import Asked, Thing

LIMIT = 500  # edges a step, while guesses are compared
_WORTH_ALL = 0.05  # the least weight for which a guess is followed through all of a hub's edges
_TRIED = 20  # paths that are followed from one thing
_TRIED_TOGETHER = (0, 0, 10, 5, 3, 2, 2)  # from each of so many things
# What a path counts for if the graph does not have it for this subject, against one that it has.
_LACKED = 0.2
_UNKNOWN = 0.4  # the same, for a relation that the graph does not have at all
_UNKNOWN_OF_VALUE = 0.05
_PRESUMED = 0.02  # and for a path that breaks off early: "its maker's address" presumes a maker
_OTHER_CLASS = 0.05  # and for a path that never meets the class that the question names
_UNEXPLAINED = 0.02  # the weight of the readings of several things that were not tried


@dataclass(frozen=True)
class Guess:
    """Walks from each thing that meet, and go on together along `tail`.

    :param claim: the thing that a question of yes or no asks whether the walk reaches.
    """

    weight: float
    asked: Asked
    conditions: tuple[tuple[Thing, Steps], ...]
    tail: Steps = ()
    claim: Thing | None = None

    def meaning(self, number: int, concept: int) -> "Guess":
        """With one of its conditions' things taken to be this concept."""
        thing, steps = self.conditions[number]
        meant = replace(thing, concepts=(concept,))
        conditions = (*self.conditions[:number], (meant, steps), *self.conditions[number + 1 :])
        asked = self.asked.with_thing(self.asked.things.index(thing), meant)
        return replace(self, asked=asked, conditions=conditions)

    def meeting(self, layout: Layout, limit: int | None) -> Reach:
        """Starts from the thing with the fewest edges, so that a hub is only looked up."""
        hops = layout.hops

        def size(condition: tuple[Thing, Steps]) -> int:
            thing, steps = condition
            return hops.count(thing.concepts, steps[0]) if steps else len(thing.concepts)

        (first, steps), *others = sorted(self.conditions, key=size)
        reach = Reach.at(hops, first.concepts, limit).walk(steps)
        for thing, steps in others:
            reach = reach.meet(Reach.at(hops, thing.concepts, limit), steps)
        return reach

    def reach(self, layout: Layout, limit: int | None = LIMIT) -> Reach:
        """If the limit leaves nothing, a likely guess is followed again without one."""
        reach = self.meeting(layout, limit).walk(self.tail)
        is_settled = len(reach) or reach.whole or self.weight < _WORTH_ALL
        return reach if is_settled else self.reach(layout, None)


class Guesser:
    def __init__(self, layout: Layout, scorer: Scorer) -> None:
        self.layout, self.scorer = layout, scorer

    def best(self, asked: Asked) -> tuple[Guess, float]:
        """The likeliest guess, and the share of all guesses that come to the same answers."""
        groups: dict[Hashable, list[Guess]] = defaultdict(list)
        total = 0.0
        for prior, reading in self._readings(asked):
            reading, classes = self._classes_apart(reading)
            found, untried = self._guesses(reading)
            for thing, step in classes:
                found = [self._within(outcome, guess, thing, step) for outcome, guess in found]
            total += prior * (untried + sum(guess.weight for _, guess in found))
            for outcome, guess in found:
                groups[outcome].append(replace(guess, weight=prior * guess.weight))
        if not groups:
            return Guess(0, asked, tuple((thing, ()) for thing in asked.things)), 0.0
        group = max(groups.values(), key=lambda guesses: sum(guess.weight for guess in guesses))
        best, weight = max(group, key=lambda g: g.weight), sum(guess.weight for guess in group)
        if group is groups.get(None) and len(best.conditions) == 1 and best.weight < weight / 3:
            best = replace(
                best, conditions=((best.conditions[0][0], ()),)
            )  # no one relation is meant
        return best, weight / total

    def _classes_apart(self, asked: Asked) -> tuple[Asked, list[tuple[Thing, int]]]:
        """In "which team owns the Ledger?", `Team` stays a word, and only checks the answer."""
        steps = {n: self.layout.members(thing.concepts) for n, thing in enumerate(asked.things)}
        found = {
            n: step for n, step in steps.items() if step is not None and not asked.claims_class(n)
        }
        if all(n in found or thing.steps for n, thing in enumerate(asked.things)):
            found = dict(list(found.items())[:-1])
        classes: list[tuple[Thing, int]] = []
        for place, step in found.items():
            thing = replace(asked.things[place], together=True)
            if place - 1 in found and asked.gaps[place].strip() in ("and", "or", ","):
                thing = replace(thing, concepts=classes.pop()[0].concepts + thing.concepts)
            classes.append((thing, step))
        return asked.spelt_out(found), classes

    def _within(
        self, outcome: Hashable, guess: Guess, kind: Thing, step: int
    ) -> tuple[Hashable, Guess]:
        """The guess with the class as a further condition, at the first place where it can hold."""
        if not outcome or guess.claim:
            return outcome, guess
        (thing, steps), *others = guess.conditions
        members = self.layout.hops.follow(kind.concepts, step, LIMIT).targets
        usual, empty = self.layout.steps_of(members), None
        for cut in [len(steps)] if others else range(1, len(steps) + 1):
            conditions = ((thing, steps[:cut]), *others, (kind, (step,)))
            narrowed = replace(guess, conditions=conditions, tail=steps[cut:] + guess.tail)
            if found := self._outcome(narrowed):
                return found, narrowed
            if steps[cut - 1] ^ 1 in usual:
                empty = empty or replace(narrowed, weight=guess.weight * _LACKED)
        if empty:
            return None, empty
        said = self.layout.stems.issuperset(stems_of(kind.text))  # then it may name a relation
        return outcome, replace(guess, weight=guess.weight * (1 if said else _OTHER_CLASS))

    @staticmethod
    def _readings(asked: Asked) -> Iterator[tuple[float, Asked]]:
        """The question with and without each thing that may be a mere word."""
        things = asked.things
        doubtful = [place for place, thing in enumerate(things) if thing.doubt > 0.1][:2]
        for size in range(min(len(doubtful), len(things) - 1) + 1):
            for dropped in combinations(doubtful, size):
                chances = (
                    things[n].doubt if n in dropped else 1 - things[n].doubt for n in doubtful
                )
                yield prod(chances), asked.spelt_out(dropped)

    def paths(self, asked: Asked, place: int) -> dict[Steps, float]:
        thing = asked.things[place]
        if thing.steps is not None and len(asked.things) > 1:
            return {thing.steps: 1.0}
        judge = judge_of(self.scorer, asked.masked(place), self.layout.names)
        return self.layout.rank(judge, thing.concepts)

    def _guesses(self, asked: Asked) -> tuple[list[tuple[Hashable, Guess]], float]:
        """Guesses by what they come to, and the weight that is left over."""
        if len(asked.things) == 1 and asked.things[0].steps is not None:
            only = Guess(1, asked, ((asked.things[0], asked.things[0].steps),))
            return [(self._outcome(only), only)], 0
        if len(asked.things) == 2 and asked.claims_class(1):
            step = self.layout.members(asked.things[1].concepts)
            if step is not None and step ^ 1 in self.layout.steps_of(asked.things[0].concepts):
                return list(self._claims(asked, {(step ^ 1,): 1.0})), _UNEXPLAINED
        first = self.paths(asked, 0)
        if len(asked.things) == 1:
            return self._single(asked, first)
        ranked = [first, *(self.paths(asked, place) for place in range(1, len(asked.things)))]
        found = self._joined(asked, ranked)
        if asked.is_yes_or_no and len(asked.things) == 2:
            found = [(key, replace(guess, weight=guess.weight / 4)) for key, guess in found]
            found += self._claims(asked, first)
        nothing = Guess(_LACKED * prod(paths[()] for paths in ranked if () in paths), asked, ())
        if all(() in paths for paths in ranked):
            found.append((None, replace(nothing, conditions=((asked.things[0], ()),))))
        return found, _UNEXPLAINED

    def _outcome(self, guess: Guess) -> Hashable:
        return guess.reach(self.layout).nodes.astype(np.int64).tobytes() or None

    def _single(
        self, asked: Asked, paths: dict[Steps, float]
    ) -> tuple[list[tuple[Hashable, Guess]], float]:
        found: list[tuple[Hashable, Guess]] = []
        (thing,) = asked.things
        start = Reach.at(self.layout.hops, thing.concepts, LIMIT)
        # There is little to ask of a value or a class but what has it.
        steps_out = self.layout.steps_of(thing.concepts)
        is_class = asked.operators and self.layout.members(thing.concepts) is not None
        selects = is_class or (asked.selects and all(step % 2 for step in steps_out))
        unknown = _UNKNOWN_OF_VALUE if selects else _UNKNOWN
        tried = [path for path in islice(paths.items(), _TRIED) if path[1] > 0.001]
        for steps, share in tried:
            guess = Guess(share, asked, ((thing, steps),))
            if not steps:
                found.append((None, replace(guess, weight=share * unknown)))
            elif outcome := self._outcome(guess):
                # There and back again, to nothing but the subject, is seldom what is asked.
                is_idle = outcome == start.nodes.tobytes() and steps[0] == steps[-1] ^ 1
                found.append((outcome, replace(guess, weight=share * (_LACKED if is_idle else 1))))
            else:
                weight = _LACKED if len(start.walk(steps[:-1])) else _PRESUMED
                found.append((None, replace(guess, weight=share * weight)))
        return found, (1 - sum(share for _, share in tried)) * _PRESUMED

    def _claims(self, asked: Asked, paths: dict[Steps, float]) -> Iterator[tuple[Hashable, Guess]]:
        subject, claim = asked.things
        kinds = self.layout.with_peers(self.layout.steps_of(claim.concepts))
        own = self.layout.steps_of(claim.concepts)
        likely = dict(islice(paths.items(), _TRIED))
        if len(own) == 1 and own[0] % 2 and own[0] ^ 1 in self.layout.steps_of(subject.concepts):
            only = (own[0] ^ 1,)  # `Red` is nothing but a colour, so that is what is claimed
            likely[only] = likely.get(only, 0) + 0.3
        for steps, share in likely.items():
            if steps and steps[-1] ^ 1 in kinds:
                guess = Guess(share, asked, ((subject, steps),), claim=claim)
                start = Reach.at(self.layout.hops, subject.concepts, LIMIT)
                if len(Reach.at(self.layout.hops, claim.concepts).meet(start, steps)):
                    yield "yes", guess
                elif self._outcome(guess):
                    yield (
                        "no",
                        replace(guess, weight=share * (1 if steps[-1] ^ 1 in own else 0.5)),
                    )
                else:
                    yield None, replace(guess, weight=share * _LACKED)

    def _joined(
        self, asked: Asked, ranked: list[dict[Steps, float]]
    ) -> list[tuple[Hashable, Guess]]:
        layout, options = self.layout, []
        for thing, paths in zip(asked.things, ranked, strict=True):
            start = Reach.at(layout.hops, thing.concepts, 20)
            likely = [(steps, share) for steps, share in paths.items() if steps and share > 1e-4]
            had = [path for path in likely[:_TRIED] if len(start.walk(path[0][:1]))]
            options.append(had[: _TRIED_TOGETHER[len(ranked)]])
        guesses = []
        for choice in product(*options):
            paths_chosen = [steps for steps, _ in choice]
            shared = 0
            while all(
                len(p) > shared + 1 and p[~shared] == paths_chosen[0][~shared] for p in paths_chosen
            ):
                shared += 1
            heads = [steps[: len(steps) - shared] for steps in paths_chosen]
            if all(self._can_meet(heads[0], steps) for steps in heads[1:]):
                conditions = tuple(zip(asked.things, heads, strict=True))
                tail = paths_chosen[0][len(heads[0]) :]
                guesses.append(Guess(prod(share for _, share in choice), asked, conditions, tail))
        found = []
        for guess in sorted(guesses, key=lambda guess: -guess.weight)[:_TRIED]:
            outcome = self._outcome(guess)
            found.append(
                (outcome, guess if outcome else replace(guess, weight=guess.weight * _LACKED))
            )
        return found

    def _can_meet(self, one: Steps, other: Steps) -> bool:
        """Whether they end at things of one kind, and not just at a value that they share."""
        if one[-1] == other[-1] and len(one) != len(other):
            return False
        after = self.layout.after
        return other[-1] ^ 1 in after(one[-1]) or one[-1] ^ 1 in after(other[-1])
