"""Tells what sort of question a whole question is, and answers it in the way that fits."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...walking.layout import Layout, shares
from ...walking.scoring import CLASSIFIES, SUBJECT, Scorer, stem, stems_of
from .finding import Finding, Kind, Step
from .following import Follower
from .guesses import LIMIT, Guess, Guesser
from .measures import Measure, choose_measure
from .operators import NAME
from .reach import Reach
from .reading import Asked, Thing
from .telling import MOST_ANSWERS, Answer, Teller, joined

_JOINS = re.compile(r"\s*(,|,? ?(and|or|&|vs\.?|versus|with|to))\s*(the |an? |of |for |in )*")
_ASKS_FOR_ALL = frozenset(
    """available offer sell stock carry exist different distinct kinds types sorts total graph
    catalogue catalog data listed got""".split()  # noqa: SIM905
)


class Solver:
    def __init__(self, layout: Layout, scorer: Scorer) -> None:
        self.layout, self.scorer, self.hops = layout, scorer, layout.hops
        self.guesser, self.tell = Guesser(layout, scorer), Teller(layout)
        self.follow = Follower(layout, scorer).follow

    def solve(self, asked: Asked) -> Answer:
        asked = self._without_labels(asked)
        group, tell = self._listed(asked), self.tell
        if asked.things and asked.describes and len(group) == len(asked.things) and not asked.sorts:
            return tell.first_unclear(asked) or self._each(asked, group, self._describe)
        if asked.is_beyond_us:
            return tell.unsure(asked)
        if not asked.things:
            return self._over_all(asked)
        if compared := self._compare(asked, group) or self._about_winner(asked):
            return compared
        if len(group) < 2:
            return self._twofold(asked) or self._walk(asked)
        joint = asked.gaps[group[1]]
        if asked.is_yes_or_no and group[0] > 0 and "or" in joint:  # "is it red or blue?"
            return self._walk(asked.spelt_out(group))
        if joint.strip() == "and" and (both := self._walk(asked)).found:
            starts_at_values = all(walk.steps[0].backwards for walk in both.finding.walks)
            if "both" in asked.content or (starts_at_values and len(both.finding.walks) > 1):
                return both
        return tell.first_unclear(asked) or self._each(asked, group, self._walk)

    def _without_labels(self, asked: Asked) -> Asked:
        """In "which office is larger, Lisbon or Berlin?", the class of the two adds nothing."""
        labels = []
        for place, thing in enumerate(asked.things if len(asked.things) > 1 else ()):
            step = self.layout.members(thing.concepts)
            others = [other.concepts for other in asked.things if other is not thing]
            if step is not None and not asked.claims_class(place):
                held = (self.hops.between(thing.concepts, step, other).targets for other in others)
                is_rival = " than " in asked.text
                labels += [place] * (all(map(len, held)) and not (is_rival and len(others) == 1))
        return asked.spelt_out(labels)

    def _listed(self, asked: Asked) -> list[int]:
        """The first run of things of one kind, as in "the Aero, the Bolt or the Comet"."""
        gaps, things = asked.gaps, asked.things
        kinds = [set(self.layout.steps_of(thing.concepts)) for thing in things if len(things) > 1]
        run = [0] if things else []
        for place in range(1, len(things)):
            if _JOINS.fullmatch(gaps[place]) and kinds[place] & kinds[place - 1]:
                run.append(place)
            elif len(run) == 1:
                run = [place]
            else:
                break
        return run

    @staticmethod
    def _each(asked: Asked, group: list[int], solve: Callable[[Asked], Answer]) -> Answer:
        start, end = asked.position(group[0]), asked.position(group[-1]) + 1
        parts = [solve(asked.rewritten(start, end, NAME, asked.things[place])) for place in group]
        return parts[0] if len(parts) == 1 else joined(asked, parts)

    def _describe(self, asked: Asked) -> Answer:
        (thing,) = asked.things
        first, *others = thing.steps or self.layout.steps_of(thing.concepts)
        if first % 2 and not others:  # a category: say what is in it
            return self.follow(Guess(1, asked, ((thing, (first,)),)), 1.0)
        return self.tell.description(asked)

    def _twofold(self, asked: Asked) -> Answer | None:
        """Two questions about one thing: "what are the price and the weight of the Aero?"."""
        joint = re.search(r",? and |\? ", asked.core)
        if len(asked.things) != 1 or not joint or asked.operators:
            return None
        words = asked.core[: joint.start()].split()[-1:] + asked.core[joint.end() :].split()[:1]
        if any(" and ".join(words) in name for name in asked.relations):
            return None
        answers = []
        for half in (asked.core[: joint.start()], asked.core[joint.end() :]):
            if NAME not in half:
                half = re.sub(r"\b(it|they|he|she)\b", NAME, half, count=1)
            if NAME not in half:
                half = re.sub(r"\b(its|their|his|her)\b|[?.]", "", half) + f" of {NAME}"
            if (part := replace(asked, text=half)).describes:
                return None
            answers.append(self._walk(part))
        if answers[0].finding.kind == Kind.WHICH:
            return replace(answers[0], asked=asked)
        different = answers[0].finding.walks != answers[1].finding.walks
        return joined(asked, answers) if different and any(a.found for a in answers) else None

    def _about_winner(self, asked: Asked) -> Answer | None:
        """For "who makes the cheapest moped?", finds that moped, and then asks who makes it."""
        operator = next((one for one in asked.operators if one.superlative), None)
        if not operator or not re.match(rf"( \w+)? {NAME}", asked.text[operator.end :]):
            return None
        start, end = operator.start, asked.text.rindex(NAME) + 1
        outer = asked.rewritten(start, end, NAME, Thing("", ()))
        if NAME in asked.text[:start] or outer.describes or len(asked.operators) > 1:
            return None
        if re.search(
            r"\b(with|ha(s|ve)) (the|your) $", asked.text[:start]
        ) or _ASKS_FOR_ALL.issuperset(outer.content or "?"):
            return None
        inner = self._walk(replace(asked, text=f"which is the {asked.text[start:end]}"))
        if inner.finding.kind != Kind.EXTREME or len(inner.found) > 1:
            return None
        answer = self._walk(outer.with_thing(0, Thing(inner.finding.answers[0], inner.found)))
        first, then = inner.finding, answer.finding
        if then.kind != Kind.FACT:
            asks_more = re.match(r"who|where|when|how", outer.core)  # not "recommend the cheapest"
            return answer if asks_more or (then.kind == Kind.MISSING and then.walks[0][1]) else None
        if then.walks[0].steps == (Step(first.measure),):
            return replace(inner, asked=asked)
        finding = replace(
            then,
            evidence=tuple(dict.fromkeys(first.evidence + then.evidence)),
            confidence=first.confidence * then.confidence,
        )
        return replace(answer, finding=finding)

    def _compare(self, asked: Asked, group: list[int]) -> Answer | None:
        """Numbers of the very things that are named: "is the Aero lighter than the Bolt?"."""
        if len(operators := asked.operators) != 1:
            return None
        layout, tell, operator = self.layout, self.tell, operators[0]
        things = list(asked.things)
        if operator.number is not None:
            compares = len(things) == 1 and asked.is_yes_or_no and not things[0].together
        elif operator.than is not None or " than " in asked.text:
            compares = len(things) == 2
        else:
            compares = len(group) == len(things) and (len(things) > 1 or things[0].together)
        steps = [layout.steps_of(thing.concepts) for thing in things]
        if not compares or not all(any(map(layout.is_measure, own)) for own in steps):
            return None
        if unclear := tell.first_unclear(asked):
            return unclear
        offered = layout.with_peers(step for own in steps for step in own)
        if not (measure := choose_measure(layout, self.scorer, operator, offered)):
            return tell.unsure(asked)
        for thing in things:
            if not len(measure.edges(np.array(thing.concepts)).sources):
                return tell.missing(asked, thing, (measure.step,), measure.share)
        return self._compared(asked, measure)

    def _compared(self, asked: Asked, measure: Measure) -> Answer:
        tell, things = self.tell, asked.things
        edges = measure.edges(np.array([concept for thing in things for concept in thing.concepts]))
        winners = tuple(dict.fromkeys(measure.passing(edges).sources.tolist()))
        numbers = self.hops.numbers[edges.targets]
        order = np.argsort(-numbers if measure.larger else numbers, kind="stable")[:MOST_ANSWERS]
        sources, targets = tell.names(edges.sources[order]), tell.names(edges.targets[order])
        finding = Finding(
            Kind.COMPARISON,
            "",
            walks=tuple(map(tell.walk, things)),
            answers=tell.names(winners),
            total=len(winners),
            evidence=tell.triples(edges.triples[order].tolist()),
            confidence=measure.share,
            measure=measure.relation,
            most=measure.larger,
            values=tuple(zip(sources, targets, strict=True)),
        )
        if not (asked.is_yes_or_no and measure.operator.than is not None):
            return Answer(finding, asked, winners)
        holds = bool(winners) and set(winners) <= set(things[0].concepts)
        finding = replace(finding, kind=Kind.YES_NO, answers=("yes" if holds else "no",), total=1)
        if measure.is_bound:
            finding = replace(finding, bounds=(measure.bound,), measure="", values=())
        return Answer(finding, asked)

    def _over_all(self, asked: Asked, rival: Thing | None = None) -> Answer:
        """A question that names nothing: "what is the cheapest?", "which brands are there?"."""
        hops, layout, operators = self.hops, self.layout, asked.operators
        nothing = Answer(Finding(Kind.NO_SUBJECT, ""), asked)
        if asked.strange:
            return nothing
        if asked.sorts:
            start = Reach.at(hops, asked.sorts[0].concepts)
        elif operators and not (operators[0].superlative or operators[0].than is not None):
            return self.tell.unsure(asked)  # "which is lighter?" is not about the whole graph
        elif operators:
            forwards = range(0, 2 * len(layout.names), 2)
            if not (first := choose_measure(layout, self.scorer, operators[0], forwards)):
                return self.tell.unsure(asked)
            triples = hops.numbered(first.step // 2)
            if len(operators) == 1 and operators[0].than is None:
                ends = hops.numbers[hops.ends(triples[[0, -1]])[:, 2]]
                near = triples[-LIMIT:] if first.larger else triples[:LIMIT]
                all_tie = (hops.numbers[hops.ends(near)[:, 2]] == ends[int(first.larger)]).all()
                triples = triples if all_tie else near
            start = Reach.at(hops, hops.ends(triples)[:, 0])
        else:
            return self._values_of(asked) or nothing
        paths = layout.rank(self.scorer.read(asked.text), start.nodes[:LIMIT].tolist(), 1)
        tail = next(iter(paths))
        if tail and (paths[tail] < 0.5 or not len(replace(start, limit=1).walk(tail))):
            tail = ()
        if not operators and not tail and len(set(asked.content) - _ASKS_FOR_ALL) > 1:
            return nothing
        return self.follow(Guess(1, asked, (), tail), paths[tail] if tail else 1.0, start, rival)

    def _values_of(self, asked: Asked) -> Answer | None:
        """For "which brands are there?", all that a relation leads to."""
        layout, words = self.layout, [word for word in asked.content if word not in _ASKS_FOR_ALL]
        sorted_by = [name for name in layout.names if CLASSIFIES.fullmatch(name)]
        if sorted_by and re.fullmatch(r"what (\w+ )?do you (sell|offer|have|stock)\W*", asked.core):
            is_general = set(words) <= {"products", "items", "things"}
            words = f"{min(sorted_by, key='type'.__eq__)}s".split() if is_general else words
        if not (0 < len(words) < 3 and words[-1].endswith("s")) or asked.core.startswith("do "):
            return None
        said, share = list(map(stem, words)), 1.0
        steps = [2 * n for n, name in enumerate(layout.names) if stems_of(name) == said]
        if not steps:
            paths = [(), *((step,) for step in range(0, 2 * len(layout.names[:LIMIT]), 2))]
            judge = self.scorer.read(f"what are the {' '.join(words)} of {SUBJECT}")
            logits = judge([tuple(map(layout.hop, path)) for path in paths])[0].tolist()
            best, share = next(iter(shares(dict(zip(paths, logits, strict=True))).items()))
            if not (steps := list(best)) or share < 0.9:
                return None
        heads = self.hops.ends(self.hops.triples_of(steps[0] // 2))[:, 0]
        answer = self.follow(Guess(1, asked, (), (steps[0],)), share, Reach.at(self.hops, heads))
        return replace(answer, finding=replace(answer.finding, measure=layout.step(steps[0])[0]))

    def _walk(self, asked: Asked) -> Answer:
        rest, rival = asked, None
        for at in (operator.than for operator in asked.operators):
            if at is not None and asked.text[at : at + 1] == NAME and not rival:
                rival = asked.things[place := asked.text.count(NAME, 0, at)]
                if self.tell.is_unclear(rival):
                    return self.tell.which(asked, place, rival.concepts)
                rest = asked.rewritten(at, at + 1, "that")
        if (
            not rest.things and asked.is_yes_or_no
        ):  # "is it lighter than ...?", with no earlier turn
            return Answer(Finding(Kind.NO_SUBJECT, ""), asked)
        if not rest.things:
            return replace(self._over_all(rest, rival), asked=asked)
        guess, share = self.guesser.best(rest)
        if isinstance(settled := self._settled(guess), Answer):
            return settled
        answer = self.follow(settled, share, None, rival)
        return replace(answer, asked=asked) if rival else answer

    def _settled(self, guess: Guess) -> Guess | Answer:
        """Settles a name that fits several things by what is asked of it, or else asks which."""
        for number, (thing, steps) in enumerate(guess.conditions):
            if not self.tell.is_unclear(thing):
                continue
            meanings = {concept: guess.meaning(number, concept) for concept in thing.concepts}
            fitting = [c for c, one in meanings.items() if steps and len(one.reach(self.layout))]
            if len(guess.conditions) == 1:  # another of the same kind may merely lack the fact
                own = {concept: set(self.layout.steps_of([concept])) for concept in meanings}
                kind = {step for concept in fitting for step in own[concept]}
                fitting = [c for c in meanings if 2 * len(own[c] & kind) > len(own[c])]
            if len(fitting) != 1:
                place = guess.asked.things.index(thing)
                return self.tell.which(guess.asked, place, fitting or thing.concepts)
            guess = meanings[fitting[0]]
        if guess.claim and not guess.claim.exact and self.tell.is_unclear(guess.claim):
            return self.tell.which(guess.asked, 1, guess.claim.concepts)
        return guess
