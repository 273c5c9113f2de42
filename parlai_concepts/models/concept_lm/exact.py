"""Once the base has begun a name by itself, it goes on as the graph spells it.

After `130`, the probability of ` Km` goes to ` km`. After `PowerCell`, that of every number goes
to those that some name has there. Nothing here makes the base begin a name.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from torch import Tensor

from kg import FUNCTION_WORDS

from .subwords import Subwords

_LONGEST = 80  # characters of a name
_TELLING = re.compile(r"[A-Z\d]")
_PIECE = re.compile(r"\d+|[^\W\d]+")
_NUMBERED = re.compile(r"\b[A-Z]\w*[ -]?\d\w*")  # a user may ask for a model that the graph lacks
_TINY = 1e-20


class Exact:
    """The names of one example that have a capital or a digit."""

    def __init__(self, subwords: Subwords, names: Iterable[str], turns: Sequence[str]) -> None:
        self._subwords, self._turns = subwords, turns
        self._names = [name for name in filter(_TELLING.search, names) if len(name) <= _LONGEST]

    def __bool__(self) -> bool:
        return bool(self._names)

    @cached_property
    def _rests(self) -> dict[str, set[str]]:
        """For each beginning that tells a name, how it may go on."""
        rests: dict[str, set[str]] = {}
        heard = (name for turn in self._turns for name in _NUMBERED.findall(turn[-2000:]))
        for name in {*self._names, *heard}:
            telling = (m.end() for m in _PIECE.finditer(name) if m[0].lower() not in FUNCTION_WORDS)
            for end in range(next(telling, len(name)), len(name) + 1):
                rests.setdefault(name[:end], set()).add(name[end:])
        return rests

    def mend(self, probs: Tensor, written: Sequence[int]) -> None:
        """Change the base's `probs` [size] of the token after those `written`."""
        text = self._subwords.spelled(written)[-_LONGEST - 1 :]
        endings = (text[word.start() :] for word in re.finditer(r"(?<!\w)\S", text))
        if begun := next(filter(self._rests.__contains__, endings), None):
            self._mend_case(probs, self._rests[begun])
            if begun != begun.lower():
                self._mend_number(probs, begun, self._rests[begun])

    def _mend_case(self, probs: Tensor, rests: set[str]) -> None:
        tokens = self._subwords.by_lower_case
        right = sorted({rest[:end] for rest in rests for end in range(1, len(rest) + 1)})
        for text in right:
            wrong = [i for piece, i in tokens.get(text.lower(), {}).items() if piece not in right]
            starts = (text[:end] for end in range(len(text), 0, -1))
            found = (tokens.get(start.lower(), {}).get(start) for start in starts)
            if wrong and (exact := next(filter(None, found), None)):
                probs[exact] += probs[wrong].sum()
                probs[wrong] = 0

    def _mend_number(self, probs: Tensor, begun: str, rests: set[str]) -> None:
        within = begun[-1].isdigit()
        if not (within or any(re.match(r"[ -]?\d", rest) for rest in rests)):
            return
        numbers = [(p, i) for p, i in self._subwords.numbers if not (within and p[0] == " ")]
        right = [i for piece, i in numbers if any(rest.startswith(piece) for rest in rests)]
        unfinished = within and all(rest[:1].isdigit() for rest in rests)
        if right:
            wrong = slice(None) if unfinished else [i for _, i in numbers]
            shares, total = probs[right] + _TINY, probs[wrong].sum()
            probs[wrong] = 0
            probs[right] = total * shares / shares.sum()
        elif within:
            probs[[i for _, i in numbers]] = 0
            probs /= probs.sum().clamp_min(_TINY)
