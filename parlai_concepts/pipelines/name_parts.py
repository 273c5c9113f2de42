"""Linking the names of a conversation's facts by one of their words, as people shorten them."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from concept_io import token_spans
from kg import FUNCTION_WORDS, Graph, Linker, base_forms

_SHORTEST = 3  # letters
_MOST_NAMES = 3  # a word that more names share, such as `miles`, tells none of them

Found = list[tuple[int, int, int]]  # the first character, the end and the concept


class NameParts:
    """Facts are few and were brought for a reason, so `tennis` may stand for `tennis lesson`.

    :param graph: one that facts have joined.
    """

    def __init__(self, graph: Graph, linker: Linker, split: Callable[[str], list[str]]) -> None:
        assert graph._base
        self._linker, self._split = linker, split
        self._own = set(np.unique(graph._triples[graph._base.num_triples :, ::2]).tolist())
        names: dict[str, dict[int, None]] = {}
        for concept in sorted(self._own):
            words = split(name) if not (name := graph.concepts[concept]).isalnum() else []
            for form in (form for word in words for form in _forms(word)):
                names.setdefault(form, {})[concept] = None
        self._names = {form: own for form, own in names.items() if len(own) <= _MOST_NAMES}

    def spans(self, text: str) -> Found:
        """The linker's, and the words outside a whole name of the facts that are part of one."""
        found, tokens = self._linker.spans(text), self._split(text)
        parts = [next(filter(None, map(self._names.get, _forms(t))), ()) for t in tokens]
        if not any(parts):
            return found
        taken = {i for start, end, c in found if c in self._own for i in range(start, end)}
        for (start, end), concepts in zip(token_spans(text, tokens), parts, strict=True):
            found += [(start, end, concept) for concept in concepts if start not in taken]
        return sorted(found)


@lru_cache(maxsize=10_000)
def _forms(word: str) -> tuple[str, ...]:
    telling = word.isalpha() and _SHORTEST <= len(word) <= 40 and word not in FUNCTION_WORDS
    return (word, *(f for f in base_forms(word) if len(f) >= _SHORTEST)) if telling else ()
