"""Finds the things that a question names, as people really type them.

`Linker` serves the models that were trained with it, and takes every concept of a post for sure.
Here each match has a score, and a name that fits several things keeps them all.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ._english import ASKING_WORDS, FUNCTION_WORDS, base_forms, is_ordinary, nouns_behind
from ._name_index import (
    LONGEST_NAME,
    NameIndex,
    is_unspaced,
    joined,
    key_of,
    number_key,
    pieces_of,
    spellings,
)
from ._question import Question, Span
from ._store import Graph, Ids

MOST_CANDIDATES = 20
_LONGEST_PART = 8  # pieces
_COMMONEST_PIECE = 2000  # names; a part needs one piece that is in no more than so many
_DOUBTFUL = 0.3
_DERIVED = 0.8  # `Brazilian` for Brazil


class Candidate(NamedTuple):
    concept: int
    score: float  # from 0 to 1; below 0.5 the words more likely mean something else
    how: str  # name, alias, inflection, typo or part


class Mention(NamedTuple):
    """Characters `start` to `end` of a text. Candidates of one score fit equally well."""

    start: int
    end: int
    text: str
    candidates: tuple[Candidate, ...]

    @property
    def score(self) -> float:
        return self.candidates[0].score


class _Reading(NamedTuple):
    """The text's pieces, with those at `changed` replaced by what they may stand for."""

    pieces: list[str]
    changed: tuple[int, ...] = ()
    how: str = "name"
    score: float = 1.0
    alone: bool = True  # whether the change is credible without more of the name beside it


_Match = tuple[Span, Candidate]


class Names:
    """The name finder of a graph. Its time for a question hardly depends on the graph's size."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._index = graph, NameIndex(graph)
        self._spellings = lru_cache(maxsize=10_000)(self._read_spellings)
        self._found = lru_cache(maxsize=32)(self._find)  # a reply asks about its question again
        self._variants = lru_cache(maxsize=10_000)(self._read_variants)
        names = (re.sub("(?<=[a-z])(?=[A-Z])", " ", name) for name in graph.relations)
        self._relation_keys = {key_of(pieces_of(name)) for name in graph.relations}
        self._relation_words = {
            form for name in names for word in pieces_of(name) for form in (word, *base_forms(word))
        }

    def find(self, text: str) -> list[Mention]:
        """Every span that may name something, best first. Spans may overlap."""
        return list(self._found(text))

    def _find(self, text: str) -> list[Mention]:
        cut = Question(text)
        readings = list(self._readings(cut))
        matches = [match for reading in readings for match in self._wholes(cut, reading)]
        matches += self._amounts(cut)
        sure = {span for span, candidate in matches if candidate.score >= 0.5}
        exact = {span for span, candidate in matches if candidate.score > 0.9}
        matches = [m for m in matches if m[0] in exact or not _is_inside(m[0], exact)]
        holders = self._index.holding(list({p for reading in readings for p in reading.pieces}))
        parts = [m for reading in readings for m in self._parts(cut, reading, holders, sure)]
        longer = {span for span, candidate in parts if candidate.score >= 0.5}
        explained = {i for span in sure | longer for i in range(*span)}
        for span, candidate in parts:
            if not _is_inside(span, longer):
                if self._is_of_another_name(cut, span, explained):
                    candidate = candidate._replace(score=_DOUBTFUL)
                matches.append((span, candidate))

        by_span: dict[Span, dict[int, Candidate]] = {}
        for span, candidate in sorted(matches, key=lambda match: -match[1].score):
            by_span.setdefault(span, {}).setdefault(candidate.concept, candidate)
        mentions = (self._mention(cut, span, found.values()) for span, found in by_span.items())
        return sorted(mentions, key=lambda m: (-m.score, m.start - m.end, m.start))

    def best(self, text: str) -> list[Mention]:
        """Mentions that do not overlap, in the text's order. Longer and surer ones win."""
        found = self.find(text)
        found = [m for m in found if m.score >= 0.5] or [m for m in found if m.score > _DOUBTFUL]
        chosen: list[Mention] = []
        for mention in sorted(found, key=lambda m: -m.score * (m.end - m.start) ** 2):
            if all(mention.end <= other.start or other.end <= mention.start for other in chosen):
                chosen.append(mention)
        return sorted(chosen)

    def _read_spellings(self, concept: int) -> list[tuple[str, list[str]]]:
        return [(name, pieces_of(name)) for name in spellings(self.graph, concept)]

    def _read_variants(self, word: str) -> list[tuple[str, str, float, bool]]:
        """What a word may stand for, each with the rest of a `_Reading`."""
        if not word.isalpha() or len(word) < 3 or word in FUNCTION_WORDS or is_unspaced(word):
            return []
        forms = dict.fromkeys(nouns_behind(word), _DERIVED)
        plural = re.sub("(?<=[^aeiou])y$", "ie", re.sub("(?<=[sxh])$", "e", word)) + "s"
        forms |= dict.fromkeys([*base_forms(word), word + "s", plural], 0.9)
        known = self._index.holding([word, *forms])
        variants = [
            (form, "inflection", score, True)
            for form, score in forms.items()
            if form in known and form != word and form not in FUNCTION_WORDS
        ]
        if corrections := [c for c in self._index.corrections(word) if c not in forms][:4]:
            alone = len(word) >= 4 and word not in known and not is_ordinary(word)
            alone &= not self._is_asking(word)
            variants += [(other, "typo", 0.85, alone) for other in corrections]
        return variants

    def _readings(self, text: Question) -> Iterator[_Reading]:
        yield _Reading(text.pieces)
        corrected: dict[int, str] = {}
        for i, word in enumerate(text.pieces):
            for form, how, score, alone in self._variants(word):
                yield _Reading(
                    [*text.pieces[:i], form, *text.pieces[i + 1 :]], (i,), how, score, alone
                )
                if how == "typo" and alone:
                    corrected.setdefault(i, form)
        if len(corrected) > 1:
            pieces = [corrected.get(i, word) for i, word in enumerate(text.pieces)]
            yield _Reading(pieces, tuple(corrected), "typo", 0.75)

    def _is_asking(self, word: str) -> bool:
        """Whether a word more likely says what is asked than what it is asked of."""
        forms = (word, *base_forms(word))
        return any(form in self._relation_words or form in ASKING_WORDS for form in forms)

    def _wholes(self, text: Question, reading: _Reading) -> Iterator[_Match]:
        """Spans that spell a whole name or alias."""
        spans, keys = [], []
        for start in _starts(text, reading, LONGEST_NAME):
            key = ""
            for end in range(start + 1, min(start + LONGEST_NAME, len(text.pieces)) + 1):
                if len(key := joined(key, reading.pieces[end - 1])) > self._index.longest:
                    break
                if text.breaks[end] and _has_change(reading, start, end):
                    spans.append((start, end))
                    keys.append(key)
        for position, concepts in self._index.named(keys):
            span = spans[position]
            # A code names its product first, and only then the value of the product's `code`.
            has_thing = not self.graph.is_value[concepts[: 2 * MOST_CANDIDATES]].all()
            for concept in concepts[: 2 * MOST_CANDIDATES].tolist():
                for place, (name, pieces) in enumerate(self._spellings(concept)):
                    if key_of(pieces) == keys[position]:
                        if score := self._whole_score(text, reading, span, name, pieces):
                            how = "alias" if place and not reading.changed else reading.how
                            score *= 0.96 if has_thing and self.graph.is_value[concept] else 1
                            yield span, Candidate(concept, score * (0.98 if place else 1), how)
                        break

    def _amounts(self, text: Question) -> Iterator[_Match]:
        """Values that are the same amount or date in another spelling."""
        spans = list(text.amounts)
        for position, concepts in self._index.named([*map(number_key, text.amounts.values())]):
            for concept in concepts[:MOST_CANDIDATES].tolist():
                yield spans[position], Candidate(concept, 0.95, "name")

    def _whole_score(
        self, text: Question, reading: _Reading, span: Span, name: str, pieces: list[str]
    ) -> float:
        places, words = range(*span), reading.pieces[slice(*span)]
        content = [i for i in places if reading.pieces[i] not in FUNCTION_WORDS]
        marked = any(map(text.is_marked, places))
        if len(words) > 1 and words != pieces:
            # `ice cream` is `icecream`, but `to go` is not `Togo`, nor `William's` `Williams`.
            loose = (i for i in places if i not in content and not text.written[i].isupper())
            if reading.changed or any(text.pieces[i] not in pieces for i in loose):
                return 0
        if not content:
            return 1 if marked else _DOUBTFUL
        if len(words) < len(pieces) and len(words) == 1 and not marked and is_ordinary(words[0]):
            return 0.45  # `notable` for `No Table`
        if (
            not reading.alone
            and sum(len(text.pieces[i]) for i in content if i not in reading.changed) < 4
        ):
            return 0
        if reading.how == "typo" and len(content) == 1:
            return 0.75 if len(words[0]) > 5 else 0.6
        if reading.changed and len(content) == 1 and not marked and self._is_asking(words[0]):
            return 0.4
        # `$10` and `10%` fit a bare `10` less well than `10` does.
        start, end = text.of(span)
        signs = set(re.findall("[$€£¥₹%]", name))
        return reading.score * (1 if signs <= set(text.text[max(start - 2, 0) : end + 2]) else 0.9)

    def _parts(
        self, text: Question, reading: _Reading, holders: dict[str, Ids], sure: set[Span]
    ) -> Iterator[_Match]:
        """Spans whose pieces all stand in one name, such as a surname."""
        if not reading.alone or reading.score == _DERIVED:
            return
        for start in _starts(text, reading, _LONGEST_PART):
            for end in range(start + 1, min(start + _LONGEST_PART, len(text.pieces)) + 1):
                words = reading.pieces[start:end]
                if words[-1] not in holders:
                    break
                if not text.breaks[end] or not _has_change(reading, start, end):
                    continue
                if _is_inside((start, end), sure):
                    continue
                if score := self._part_score(text, reading, (start, end)):
                    concepts = _shared([holders[word] for word in words])
                    yield from self._part_matches(text, reading, (start, end), concepts, score)

    def _part_score(self, text: Question, reading: _Reading, span: Span) -> float:
        """How much these words look like a name, whichever it is."""
        (start, end), words = span, reading.pieces[slice(*span)]
        for edge in (
            start,
            end - 1,
        ):  # `Model S` and `Plan A` end in what looks like a function word
            glued = not (text.breaks[edge] and text.breaks[edge + 1])
            if text.pieces[edge] in FUNCTION_WORDS and not (text.is_marked(edge) or glued):
                return 0
        if all(len(word) == 1 and not is_unspaced(word) for word in words) and len(words) == 1:
            return 0
        if is_unspaced(words[0]):
            return 0.6 * (len(words) > 1 and key_of(words) not in self._relation_keys)
        before = text.pieces[start - 1] if start else ""
        content = [word for word in words if word not in FUNCTION_WORDS]
        if all(word.isdigit() for word in words):
            return 0.55 if before == "the" and len(words[0]) > 1 else 0
        if any(map(text.is_marked, range(*span))) or not all(map(is_ordinary, content)):
            if len(words) == 1 and words[0] in self._relation_words:
                return 0.4
            return 0.85 if len(content) > 1 else 0.8
        if before == "how" or all(map(self._is_asking, content)):
            return 0
        if len(content) > 1:
            return 0.7
        return 0.55 if text.is_a_noun(start) else 0.45

    def _part_matches(
        self, text: Question, reading: _Reading, span: Span, concepts: list[int], score: float
    ) -> Iterator[_Match]:
        (start, end), words = span, reading.pieces[slice(*span)]
        if len(concepts) > MOST_CANDIDATES:
            score = min(score, 0.4)
        if reading.changed:
            score *= reading.score
        how = "typo" if reading.how == "typo" else "part"
        initial = text.initial_before(start)
        for concept in concepts:
            names = [pieces for _, pieces in self._spellings(concept) if pieces]
            if fit := max(_fit(words, pieces) for pieces in names):
                fit *= 0.9 if self.graph.is_value[concept] else 1
                yield span, Candidate(concept, score * fit, how)
                if any(name[0][0] == initial and name[0] != words[0] for name in names):
                    yield (start - 1, end), Candidate(concept, score * fit, how)

    def _is_of_another_name(self, text: Question, span: Span, explained: set[int]) -> bool:
        """`Wayne Smith` is not Wayne Rooney, and `XR-300` is not the XR-200."""

        def is_stray(other: int, gap: int) -> bool:
            if not 0 <= other < len(text.pieces) or text.gaps[gap] not in (" ", "-"):
                return False
            if (word := text.pieces[other]).isdigit():
                is_amount = any(first == other for first, _ in text.amounts)
                return other == gap and not (is_amount or text.pieces[other - 1].isdigit())
            if other in explained or word in FUNCTION_WORDS or self._is_asking(word):
                return False
            return text.is_marked(other)

        # A brand may come before a longer part.
        start, end = span
        # `Is Rooney Welsh?`
        describes = text.pieces[:start] in (["is"], ["was"]) and end + 1 == len(text.pieces)
        return (is_stray(end, end) and not describes) or (
            end - start == 1 and is_stray(start - 1, start)
        )

    def _mention(self, text: Question, span: Span, found: Iterable[Candidate]) -> Mention:
        offsets = self.graph._offsets
        rounded = (c._replace(score=round(c.score, 3)) for c in found)
        ranked = sorted(
            rounded, key=lambda c: (-c.score, offsets[c.concept] - offsets[c.concept + 1])
        )
        start, end = text.of(span)
        # The name's own marks belong to it: `$1,899`, `Yahoo!`, `Dune (film)`.
        name = self.graph.concepts[ranked[0].concept]
        if opening := re.match(r"[^\w\s]+", name):
            start -= len(opening[0]) * text.text[:start].endswith(opening[0])
        if closing := re.search(r"[^\w\s]{1,3}$", name[-3:]):
            end += len(closing[0]) * text.text.startswith(closing[0], end)
        return Mention(start, end, text.text[start:end], tuple(ranked[:MOST_CANDIDATES]))


def _starts(text: Question, reading: _Reading, longest: int) -> Iterator[int]:
    """Where a span may start that holds one of the reading's changes, if it has any."""
    first, last = (
        (reading.changed[0], reading.changed[-1]) if reading.changed else (0, len(text.pieces) - 1)
    )
    return filter(text.may_start, range(max(first - longest + 1, 0), last + 1))


def _has_change(reading: _Reading, start: int, end: int) -> bool:
    return not reading.changed or any(start <= i < end for i in reading.changed)


def _is_inside(span: Span, others: Iterable[Span]) -> bool:
    return any(other != span and other[0] <= span[0] and span[1] <= other[1] for other in others)


def _shared(lists: list[Ids]) -> list[int]:
    """The numbers that all these sorted arrays hold, found from the shortest."""
    shared, *others = sorted(lists, key=len)
    if len(shared) > _COMMONEST_PIECE:
        return []
    for other in others:
        shared = shared[other[np.minimum(other.searchsorted(shared), len(other) - 1)] == shared]
    return list(shared[: MOST_CANDIDATES + 1].tolist())


def _fit(words: list[str], name: Sequence[str]) -> float:
    """How well `words` are a part of a name: in a row, with gaps, or all in another order."""
    in_a_row = any(name[i : i + len(words)] == words for i in range(len(name)))
    if is_unspaced(words[0]):
        return float(in_a_row and 3 * len(words) >= len(name))
    if in_a_row or sorted(words) == sorted(name):
        return 1
    rest = iter(name)
    if words[0] == words[-1] or not all(word in rest for word in words):
        return 0
    return 0.95 if (words[0], words[-1]) == (name[0], name[-1]) else 0.9
