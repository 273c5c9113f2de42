"""What a scorer of paths sees, and the scorer that only matches words.

A scorer never sees a node. It reads a question whose subject is `SUBJECT`, and paths made of
relations' names, so one model serves any graph, and a hub costs it nothing.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

SUBJECT, OTHER = "◆", "◇"  # stand for the name that the walk starts from, and for any other
MOST_WORDS = 48  # of a question; the rest is not read
FILLERS = frozenset(
    """a about all also am an and any anyone anything are as at be been being by can could did do
    does for from get give got had has have he hello her hers hey hi him his how i if in is it its
    just kindly know let like list look looking me mean much many my name need now of ok okay on one
    ones or our please really 's s she should show so some someone something tell than thank thanks
    that the their them then there these they this those to us want was we were what whats when
    where which who whom whose will with would you your""".split()  # noqa: SIM905
)
CLASSIFIES = re.compile(r"(\w+ )?(type|category|kind|class|species)|is an?|instance of")
SELECTS = re.compile(r"\b(which|who|list|show|find|name an?|many|any|what(?! is|'s))\b")
_WORD = re.compile(rf"[{SUBJECT}{OTHER}$€£¥%]|'s\b|[^\W_]+")

Scores = NDArray[np.floating]


class Hop(NamedTuple):
    """A relation in one direction."""

    name: str  # in plain words
    backwards: bool
    starts: tuple[str, ...]  # a few of the names that it leads from
    ends: tuple[str, ...]  # and to


Path = tuple[Hop, ...]  # the empty path means that no relation fits the question
# For each path: the logit that it is what was asked, and that it is the beginning of that.
Judge = Callable[[Sequence[Path]], tuple[Scores, Scores]]


class Scorer(Protocol):
    def read(self, question: str) -> Judge: ...

    def confidence(self, share: float) -> float:
        """The chance that an answer is right, given its share of all paths' probability."""


def calibrated(share: float, slope: float, offset: float) -> float:
    """Platt's scaling: a straight line between the logits of a share and of a confidence."""
    share = min(max(share, 1e-6), 1 - 1e-6)
    return 1 / (1 + math.exp(-slope * math.log(share / (1 - share)) - offset))


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("’", "'"))[:MOST_WORDS]


def plain_words(relation: str) -> str:
    """`schema:unitPrice`, `UNIT_PRICE` and `https://example.org/unit-price` are `unit price`."""
    if re.fullmatch(r"\w+://\S+|/\S+", relation):
        relation = re.split(r"[/#]", relation.rstrip("/#"))[-1]
    relation = re.sub(r"^[A-Za-z][\w-]*:(?=\w)", "", relation)
    relation = re.sub(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", relation)
    return " ".join(words_of(relation)) or relation


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """Cuts so much that `charge` meets `charging`, and `plays` meets `player`."""
    word = re.sub(r"ie[sd]$", "y", word)
    return re.sub(r"(?<=\w{3})(ing|ed|ers?|ors?|es|e|(?<!s)s)$", "", word)[:6]


def stems_of(text: str) -> list[str]:
    return [stem(word) for word in words_of(text) if word not in FILLERS and word.isalpha()]


# What a question says for a relation that it does not name.
_ALSO_SAID = {
    "price": "cost cheap cheaper cheapest expensive pay $ € £",
    "cost": "price cheap cheaper cheapest expensive pay $ € £",
    "weight": "weigh weighs heavy heavier heaviest light lighter lightest",
    "range": "far farther farthest further furthest",
    "speed": "fast faster fastest slow slower slowest",
    "height": "tall taller tallest high",
    "width": "wide wider widest",
    "length": "long longer longest",
    "age": "old older oldest young younger youngest",
    "mass": "weigh weighs weight heavy heavier heaviest light lighter lightest",
    "colour": "color",
    "color": "colour",
    "brand": "make made manufacturer",
    "manufacturer": "make made brand",
    "spouse": "wife husband married",
    "parent": "father mother",
    "child": "son daughter",
    "children": "son daughter child",
    "gender": "sex",
    "birth": "born",
    "death": "die died",
}
_MEANINGS = {stem(name): set(map(stem, said.split())) for name, said in _ALSO_SAID.items()}


def says(word: str, part: str) -> bool:
    """Whether a question's stem asks for a stem of a relation's name."""
    return word == part or word in _MEANINGS.get(part, ())


class WordScorer:
    """Prefers the shortest path whose relations' names account for most words of the question."""

    def read(self, question: str) -> Judge:
        if not re.match(r"\W*(is|are|was|does|do|did)\b", question):
            question = re.sub(rf"\w+ {OTHER}", "", question)  # that word is about the other name
        words = words_of(question)
        asked = [stem(word) for word in words if word not in {*FILLERS, SUBJECT, OTHER}]
        if "much" in words and not asked:
            asked = [stem("price")]

        selects = SELECTS.search(question)

        def judge(paths: Sequence[Path]) -> tuple[Scores, Scores]:
            scores = np.array(
                [self._score(asked, path, bool(selects)) for path in paths], np.float32
            )
            return scores, scores / 100  # in the same order, but none is hopeless

        return judge

    def confidence(self, share: float) -> float:
        return calibrated(share, 0.6, 0.4)

    @staticmethod
    def _score(asked: list[str], path: Path, selects: bool) -> float:
        left, score = list(asked), -2.5 * (selects and not path)
        for place, hop in enumerate(path):
            name = stems_of(hop.name)
            found = 0
            for part in name:
                said = next((w for w in left if says(w, part)), None)
                if said is not None:
                    left.remove(said)
                    found += 1
            score += (
                4 * found + 3 * found / max(len(name), 1) - (4 if found else 3) - hop.backwards / 2
            )
            if not found and place == 0 and hop.backwards:
                # "Which laptops are red?" says neither `category` nor `colour`.
                score += 4.5 if CLASSIFIES.fullmatch(hop.name) else 2
        if path and len(left) == len(asked) and not CLASSIFIES.fullmatch(path[0].name):
            score -= 2 * len(
                left[1:]
            )  # the question is about something that this path does not say
        return 1.5 * score
