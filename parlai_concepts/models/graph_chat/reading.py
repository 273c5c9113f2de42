"""A question with the things that it names, and what form it has."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from ...walking.layout import Steps
from ...walking.scoring import FILLERS, OTHER, SELECTS, SUBJECT, words_of
from .operators import NAME, Operator, find_operators

_POLITE = re.compile(
    r"^(\W*\b(hi|hello|hey|ok|okay|so|and|also|well|thanks|thank you|please|sorry|great|cool)\b"
    r"|\W*(can|could|would|will) (you|u)( please)? (tell|show|give|remind|let) me( know)?"
    r"|\W*(do you know|i wonder|i was wondering|i(.d| would) like to know|i want to know))*\W*"
)
_YES_OR_NO = re.compile(
    r"(is|are|was|were|does|do|did|has|have|can|will)\b"
    r"(?! (there|any|you|u)\b| (i|we) (see|have)\b)"
)
_COUNTS = re.compile(r"\bhow many\b|^(what(.s| is) )?(the )?(total )?(number|count) of\b|^count\b")
_BEYOND_US = re.compile(
    r"\b(not|without|except|excluding|besides|other than|never|non|average|sum of)\b|n['’]t\b"
    r"|\b(second|third|2nd|3rd)(?= (\w+est|most|least)\b)"
)
_DESCRIBING = frozenset(
    """describe description detail details info information fact facts spec specs specification
    specifications overview summary summarise summarize more everything explain compare comparison
    difference differences between vs versus interested learn hear bit little""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Thing:
    """Something that a question names.

    :param concepts: all that the name fits equally well.
    :param doubt: the chance that the words are no name here.
    :param together: it means all the concepts at once, as "them" does, and not one of them.
    :param steps: the only path that can lead from it.
    :param others: concepts that the name fits less well.
    """

    text: str
    concepts: tuple[int, ...]
    exact: bool = True
    doubt: float = 0.0
    together: bool = False
    steps: Steps | None = None
    others: tuple[int, ...] = ()


@dataclass(frozen=True)
class Asked:
    """A question whose `text` is in lower case, with one `NAME` for each of its `things`.

    :param sorts: words such as "kettles" that are part of several names, and mean them all.
    :param strange: words that look like names, and are not in the graph.
    """

    text: str
    things: tuple[Thing, ...] = ()
    sorts: tuple[Thing, ...] = ()
    strange: tuple[str, ...] = ()
    relations: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @property
    def core(self) -> str:
        """Without "hi, could you tell me"."""
        return self.text[self._opening :]

    @property
    def _opening(self) -> int:
        polite = _POLITE.match(self.text)
        return polite.end() if polite else 0

    @property
    def is_yes_or_no(self) -> bool:
        return bool(_YES_OR_NO.match(self.core) or re.match(r"(if|whether)\b", self.core))

    @property
    def selects(self) -> bool:
        """Whether it asks for things, and not for a fact about one."""
        return SELECTS.search(self.core) is not None

    @property
    def counts(self) -> bool:
        return _COUNTS.search(self.core) is not None

    @property
    def is_beyond_us(self) -> bool:
        """Whether it has a word that changes the answer, and that no walk takes into account."""
        text = re.sub(r"or not\b|not (more|less) than|^i (do not|don.t)", "", self.core)
        found = (match[0] for match in _BEYOND_US.finditer(text))
        return any(not any(word in name.split() for name in self.relations) for word in found)

    @property
    def content(self) -> list[str]:
        return [word for word in words_of(self.core) if word not in FILLERS and word != NAME]

    @property
    def describes(self) -> bool:
        """Whether it asks for nothing in particular."""
        asks = re.search(r"\b(where|when|how(?! about)|whose)\b|\bdo\W*$|\bfor\W*$", self.core)
        asks = asks or re.search(
            rf"\b(is|are|'s) (from|in|(on )?at|on|by|with) (the )?{NAME}", self.core
        )
        return not asks and _DESCRIBING.issuperset(self.content)

    @property
    def operators(self) -> list[Operator]:
        return find_operators(self.text, self.relations)

    @property
    def gaps(self) -> list[str]:
        """The text before, between and after the things."""
        return self.text.split(NAME)

    def claims_class(self, place: int) -> bool:
        """Whether the thing is the class in "is Pip a penguin?"."""
        return self.is_yes_or_no and bool(
            re.search(
                rf"^(is|are|was)\b.*{NAME} (an? )?$",
                self.core[: self.position(place) - self._opening],
            )
        )

    def masked(self, subject: int) -> str:
        """What the scorer reads for the walk from one of the things."""
        gaps = self.gaps
        return f"{OTHER.join(gaps[: subject + 1])}{SUBJECT}{OTHER.join(gaps[subject + 1 :])}"

    def with_thing(self, place: int, thing: Thing) -> Self:
        return replace(self, things=(*self.things[:place], thing, *self.things[place + 1 :]))

    def rewritten(self, start: int, end: int, text: str, *things: Thing) -> Self:
        """With a span of its text replaced. `things` are those of the new `text`."""
        first, last = self.text.count(NAME, 0, start), self.text.count(NAME, 0, end)
        all_things = (*self.things[:first], *things, *self.things[last:])
        return replace(self, text=self.text[:start] + text + self.text[end:], things=all_things)

    def position(self, place: int) -> int:
        return len(NAME.join(self.gaps[: place + 1]))

    def spelt_out(self, places: Iterable[int]) -> Self:
        """With these things as mere words."""
        asked = self
        for place in sorted(places, reverse=True):
            at = asked.position(place)
            asked = asked.rewritten(at, at + 1, lowered(asked.things[place].text))
        return asked


def lowered(text: str) -> str:
    """Keeps every character's position."""
    return "".join(c.lower()[0] for c in text).replace(NAME, " ").replace(SUBJECT, " ")
