"""Finds the things that a question names, and tells them from words that only look like names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kg import Mention, Names, find_numbers

from ...walking.layout import FALSE, TRUE, Layout
from ...walking.pausing import pause
from ...walking.scoring import FILLERS, stem, stems_of, words_of
from .operators import NAME, find_operators
from .reading import Asked, Thing, lowered

MOST_CHARACTERS = 600  # of a question; the rest is not read
MOST_THINGS = 6
_MOST_OF_A_SORT = 19  # the name finder lists no more than 20, so with 20 some may be missing
_CHOOSES = re.compile(r"\b(which|what|many|any|\w+est|(most|least) \w+) $")
_QUALITY = re.compile(r"\b(?:any|which|what|an?|the|your|me|many|some|all|have) ([a-z]+) $")
_VAGUE = {"good", "nice", "other", "different", "current", "available", "various", "cheap", "new"}
_PHRASE = re.compile(r"(?=\b(not |non[- ]?|without )?(\w+(?:[ -]\w+){0,2}))")


class Reader:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.graph, self.names = layout, layout.graph, Names(layout.graph)
        self._relations = frozenset(layout.names)

    def read(self, text: str) -> Asked:
        text = " ".join(text[:MOST_CHARACTERS].split())
        pause()
        found = [m for m in self.names.find(text) if m.text.lower() not in TRUE | FALSE]
        chosen = self._chosen(text, [mention for mention in found if mention.score >= 0.5])
        weak = [m for m in found if m.score >= 0.4 and not any(_overlap(m, c) for c in chosen)]
        if not chosen:
            chosen = self._chosen(text, [m for m in weak if m.candidates[0].how != "part"])
        chosen += [
            m for m in self._chosen(text, weak) if m not in chosen and self._is_noun(m, text)
        ]

        asked, taken = Asked(lowered(text), relations=self._relations), []
        for mention in sorted(chosen, reverse=True):
            thing = self._thing(mention)
            if not self._means_all(mention, thing, text, alone=len(chosen) == 1):
                asked = asked.rewritten(mention.start, mention.end, NAME, thing)
            elif len(thing.concepts) <= _MOST_OF_A_SORT:
                asked = replace(asked, sorts=(*asked.sorts, thing))
            else:
                asked = replace(asked, strange=(mention.text,))
            taken.append((mention.start, mention.end))
        taken += [(start, end) for start, end, _ in find_numbers(text)]
        asked = self._merged(asked)
        strange = (*asked.strange, *self._strange(text, taken), *self._unknown_qualities(asked))
        return replace(asked, strange=strange)

    def _unknown_qualities(self, asked: Asked) -> Iterator[str]:
        """The `purple` of "any purple scooters", if nothing in the graph is purple."""
        for thing, before in zip(asked.things, asked.gaps, strict=False):
            quality = _QUALITY.search(before)
            if quality and self.layout.members(thing.concepts) is not None:
                word = quality[1]
                says_nothing = word in FILLERS or word in _VAGUE or self._says_relation(word)
                if not (says_nothing or find_operators(before)):
                    yield word

    def _chosen(self, text: str, found: list[Mention]) -> list[Mention]:
        """Longer and surer names win. The 30 of "over 30" is no name, even if the graph has one."""
        chosen: list[Mention] = []
        for mention in sorted(found, key=lambda m: -self._sureness(m) * (m.end - m.start) ** 2):
            if not any(_overlap(mention, other) for other in chosen):
                chosen.append(mention)
        if not chosen:
            return []
        numbers, hidden = find_numbers(text), lowered(text)
        for m in chosen:
            is_number = any(start <= m.start and m.end <= end for start, end, _ in numbers)
            if not is_number and m.score > 0.8 and len(m.text.split()) + m.text[0].isupper() > 1:
                hidden = hidden[: m.start] + NAME * (m.end - m.start) + hidden[m.end :]
        spans = [(op.start, op.end) for op in find_operators(hidden, self._relations)]
        chosen = [m for m in chosen if not any(a <= m.start and m.end <= b for a, b in spans)]
        return chosen[:MOST_THINGS]

    @staticmethod
    def _sureness(mention: Mention) -> float:
        """A whole name beats a part of another that is only a word longer."""
        return mention.score / (3 if mention.candidates[0].how == "part" else 1)

    def _is_noun(self, mention: Mention, text: str) -> bool:
        """Whether a common word ends the names that hold it, as "kettle" does but not "steel"."""
        words = stems_of(mention.text)
        names = [self.graph.concepts[c.concept] for c in mention.candidates]
        ends_them = any(stems_of(name)[-len(words) :] == words for name in names if words)
        following = re.match(r" (\w+)", text[mention.end :].lower())
        describes = following and _may_be_noun(following[1]) and not mention.text.endswith("s")
        first = mention.candidates[0].concept
        is_value = self.graph.is_value[first] and self.layout.members([first]) is None
        return bool(ends_them and not (describes or is_value or self._says_relation(mention.text)))

    def _means_all(self, mention: Mention, thing: Thing, text: str, alone: bool) -> bool:
        """In "the cheapest kettle", a word of several names means them all."""
        if (
            thing.together
            or mention.candidates[0].how != "part"
            or self.graph.is_value[thing.concepts[0]]
        ):
            return False
        word = thing.text.lower()
        names = [self.graph.concepts[concept].lower() for concept in thing.concepts]
        plural = word.endswith("s") and not any(word in name for name in names)
        chooses = plural or _CHOOSES.search(text[: mention.start].lower())
        return bool(chooses and len(names) > 1) or (mention.score < 0.5 and not alone)

    def _says_relation(self, text: str) -> bool:
        stems = stems_of(text)
        return bool(stems) and self.layout.stems.issuperset(stems)

    def _thing(self, mention: Mention) -> Thing:
        best = [c for c in mention.candidates if c.score >= mention.score - 0.01]
        exact = best[0].how not in ("part", "typo")
        if not exact:  # a description only mentions it
            best = [c for c in best if not self.graph.is_value[c.concept]] or best
        doubt = 0.01 if mention.score >= 0.7 else 0.4
        if self._says_relation(mention.text) or mention.text.lower() in FILLERS:
            doubt = 0.7
        others = tuple(c.concept for c in mention.candidates if c not in best and c.score >= 0.5)
        concepts = tuple(c.concept for c in best)
        classes = not exact and all(self.layout.members([c]) is not None for c in concepts)
        return Thing(mention.text, concepts, exact, doubt, classes and len(best) > 1, None, others)

    def _strange(self, text: str, taken: Sequence[tuple[int, int]]) -> tuple[str, ...]:
        if text.isupper() or text.istitle():
            return ()
        return tuple(
            match[0]
            for match in re.finditer(r"(?<=[\w,] )[A-Z]\w+|\b[A-Za-z]+-?\d\w*", text)
            if not any(start <= match.start() < end for start, end in taken)
            and stem(match[0].lower()) not in self.layout.stems
            and match[0].lower() not in FILLERS
        )

    def _merged(self, asked: Asked) -> Asked:
        """In "the Acme Aero laptop", the maker and the category only say which thing is meant."""
        hops, gaps = self.layout.hops, asked.gaps
        if asked.is_yes_or_no and len(asked.things) == 2 and not words_of(gaps[-1]):
            return asked  # "is the Aero red?"
        for place in range(len(asked.things) - 1):
            one, two = asked.things[place : place + 2]
            orders = {" ": [(one, two), (two, one)], "'s ": [(two, one)], " by ": [(one, two)]}
            for thing, other in orders.get(gaps[place + 1], []):
                steps = [step for step in self.layout.steps_of(thing.concepts) if step % 2 == 0]
                linked = [hops.between(thing.concepts, s, other.concepts).sources for s in steps]
                if fitting := sorted({concept for found in linked for concept in found.tolist()}):
                    merged = replace(thing, concepts=tuple(fitting), doubt=0.0)
                    start, end = asked.position(place), asked.position(place + 1) + 1
                    return self._merged(asked.rewritten(start, end, NAME, merged))
        return asked

    def with_flags(self, asked: Asked) -> Asked:
        """In "which speakers are waterproof", a column of yes and no is a condition."""
        layout = self.layout
        for step, ends in layout.flags.items():
            own = {s for t in asked.things if not t.together for s in layout.steps_of(t.concepts)}
            of_one_thing = any(s % 2 == 0 for s in own.intersection(layout.after(step ^ 1)))
            stems = [word[:4] for word in stems_of(layout.names[step // 2])]
            if of_one_thing or not stems or asked.is_yes_or_no:
                continue
            if not (
                asked.things or asked.sorts or re.match(r"wh|list|show|any|how many", asked.core)
            ):
                continue
            for match in _PHRASE.finditer(asked.text):
                words = re.findall(r"\w+", match[2])
                starts = (" ".join(words[:size]) for size in (1, 2, 3))
                said = next((s for s in starts if [w[:4] for w in stems_of(s)] == stems), None)
                if said is None or (words[0] in FILLERS and not match[1]):
                    continue
                wanted = FALSE if match[1] else TRUE
                if values := tuple(c for c in ends if self.graph.concepts[c].lower() in wanted):
                    thing = Thing(said, values, together=True, steps=(step ^ 1,))
                    asked = asked.rewritten(match.start(), match.start(2) + len(said), NAME, thing)
                break
        return asked


def _may_be_noun(word: str) -> bool:
    return word not in {*FILLERS, "under", "over"} and not word.endswith(("s", "ed", "er", "able"))


def _overlap(one: Mention, other: Mention) -> bool:
    return one.start < other.end and other.start < one.end
