"""From text to the concepts that it mentions (the paper's zero-hop concepts)."""

import weakref
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache, partial

from concept_io import TOKENIZER_VERSION, token_spans, tokenize

from ._english import FUNCTION_WORDS, base_forms
from ._store import Graph

_LONGEST_INFLECTED = 40  # characters
_LONGEST_PREFIX = 8  # words; longer beginnings are not stored, which would take quadratic memory


class Linker:
    """Finds concepts in text, whatever their case or inflection, longest name first.

    :param exact: match single tokens as they stand, as the paper does.
    :param version: of the tokeniser, for a model that was trained with an earlier one.
    """

    def __init__(
        self, graph: Graph, *, exact: bool = False, version: int = TOKENIZER_VERSION
    ) -> None:
        self._exact, self._tokenize = exact, partial(tokenize, version=version)
        self._ids: dict[str, int] = {}
        self._prefixes: set[str] = set()  # the proper beginnings of names of several words
        self._long: list[str] = []  # in order
        first = 0
        if graph._base:  # only a request's own names are read again for each request
            if (key := f"linker {exact} {version}") not in graph._base._indexes:
                graph._base._indexes[key] = Linker(graph._base, exact=exact, version=version)
            known, first = graph._base._indexes[key], graph._base.num_concepts
            self._ids, self._prefixes = dict(known._ids), set(known._prefixes)
            self._long = list(known._long)
        for concept, name in enumerate(graph.concepts[first:], first):
            plain = name.isascii() and name.isalnum()
            words = [name.lower()] if plain else self._tokenize(name)
            if not exact:
                words = _without_hyphens(words)
            self._ids.setdefault(key := " ".join(words), concept)
            if key.count(" ") > _LONGEST_PREFIX:
                self._long.append(key)
            ends = range(1, min(len(words), _LONGEST_PREFIX + 1))
            self._prefixes.update(" ".join(words[:end]) for end in ends)
        self._long.sort()
        self._forms = lru_cache(maxsize=200_000)(_forms)
        # Facts bring a linker for each conversation. Without cycles, it is freed at once.
        self._alone = lru_cache(maxsize=200_000)(partial(Linker._read_alone, weakref.proxy(self)))

    def link(self, text: str) -> list[int]:
        """The distinct concepts in `text`, in order of appearance."""
        return self._link_tokens(self._tokenize(text))

    def _link_tokens(self, tokens: Sequence[str]) -> list[int]:
        if self._exact:
            return list(dict.fromkeys(self._ids[t] for t in tokens if t in self._ids))
        return list(dict.fromkeys(found[2] for found in self._matches(_without_hyphens(tokens))))

    def spans(self, text: str) -> list[tuple[int, int, int]]:
        """The first character, the end and the concept of each mention."""
        tokens = self._tokenize(text)
        if self._exact:
            found = [(i, i + 1, self._ids[t]) for i, t in enumerate(tokens) if t in self._ids]
        else:
            found = self._matches(tokens := _without_hyphens(tokens))
        places = token_spans(text, tokens) if found else []
        return [(places[start][0], places[end - 1][1], concept) for start, end, concept in found]

    def _matches(self, tokens: Sequence[str]) -> list[tuple[int, int, int]]:
        """The same, counted in tokens."""
        found = []
        start = 0
        while start < len(tokens):
            (concept, may_go_on), end = self._alone(tokens[start]), start + 1
            if may_go_on:
                concept, end = self._longest_match(tokens, start, concept)
            if concept is not None:
                found.append((start, end, concept))
            start = end
        return found

    def _read_alone(self, token: str) -> tuple[int | None, bool]:
        """The concept that a token is by itself, and whether a longer name begins with it."""
        forms = self._forms(token)
        names = (form for form in forms if form in self._ids and form not in FUNCTION_WORDS)
        name = next(names, None) if token not in FUNCTION_WORDS and token[0].isalnum() else None
        return None if name is None else self._ids[name], not self._prefixes.isdisjoint(forms)

    def _longest_match(
        self, tokens: Sequence[str], start: int, concept: int | None
    ) -> tuple[int | None, int]:
        """A longer name that begins at `start`, or else `concept`, and where to go on."""
        phrases, end = self._forms(tokens[start]), start + 1
        for position in range(start + 1, len(tokens)):
            if not (phrases := list(filter(self._goes_on, phrases))):
                break
            forms = self._forms(tokens[position])
            phrases = [f"{p} {form}" for p in phrases for form in forms]
            if phrase := next((p for p in phrases if p in self._ids), None):
                concept, end = self._ids[phrase], position + 1
        return concept, end

    def _goes_on(self, phrase: str) -> bool:
        """Whether a longer name begins with these words."""
        if phrase in self._prefixes or not self._long:
            return phrase in self._prefixes
        place = bisect_left(self._long, f"{phrase} ")
        return any(name.startswith(f"{phrase} ") for name in self._long[place : place + 1])


def _forms(token: str) -> list[str]:
    if token in FUNCTION_WORDS or len(token) > _LONGEST_INFLECTED:
        return [token]
    return list(dict.fromkeys([token, token.replace("_", " "), *base_forms(token)]))


def _without_hyphens(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if token != "-"]
