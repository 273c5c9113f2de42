"""The words of a question that compare numbers: "cheapest", "lighter than", "under $500".

English has few such forms, so rules find them. Which relation each is about is left to the
scorer, which reads the operator's `clause`.
"""

import re
from dataclasses import dataclass, replace

from kg import Number, find_numbers

from ...walking.scoring import FILLERS, OTHER, SUBJECT

NAME = OTHER  # what hides each character of a name from these rules

_LOW = """cheap light small short low slow thin slim narrow shallow weak quiet cold cool dim mild
    early near close few tiny young poor easy soft"""
_HIGH = """dear pricy pricey costly heavy big large tall high long fast quick thick wide broad deep
    strong loud noisy hot warm bright sharp late new old far great rich hard sweet spicy roomy dense
    steep busy"""
_LOW_WITH_MOST = {"affordable", "inexpensive", "economical", "compact", "portable", "lightweight"}


def _graded(adjectives: str, ending: str) -> dict[str, str]:
    def spell(word: str) -> str:
        word = re.sub(r"^(big|hot|thin|slim|dim)$", lambda m: m[0] + m[0][-1], word)
        return re.sub(r"e?y$", "i", word).removesuffix("e") + ending

    return {spell(word): word for word in adjectives.split()}


_SUPERLATIVES = _graded(f"{_LOW} {_HIGH}", "est") | {
    "most": "much",
    "least": "few",
    "best": "good",
    "worst": "poor",
    "top": "good",
    "farthest": "far",
    "furthest": "far",
    "eldest": "old",
}
_COMPARATIVES = _graded(f"{_LOW} {_HIGH}", "er") | {
    "more": "much",
    "less": "few",
    "better": "good",
    "worse": "poor",
    "farther": "far",
    "further": "far",
}
_SIGNS = {
    "<=": "at most|up to|no more than|not more than|within|max|maximum of|no later than|<=",
    ">=": "at least|no less than|not less than|no fewer than|since|min|minimum of|>=",
    "<": "under|below|before|<",
    ">": "over|above|after|exceeding|exceeds|>",
}
_BEFORE_NUMBER = re.compile(
    "(?<!\\w)(?:" + "|".join(f"({words})" for words in _SIGNS.values()) + r")\s*$"
)
_AFTER_NUMBER = re.compile(
    r"\s*(?:or|and) (?:(less|under|below|fewer|younger|earlier|lower|cheaper|lighter)"
    r"|more|over|above|up|older|later|higher|better)\b"
)
_GRADED = re.compile(rf"(?<![\w-])({'|'.join([*_SUPERLATIVES, *_COMPARATIVES])})(?!\w)")
_ENDS_CLAUSE = {"and", "or", "but", "that", "which", "who", "what", "with", "whose", "than", ","}
_ENDS_NOUN = {"is", "are", "was", "do", "does", "did", "you", "we", "from", "by", "in", "among"}


@dataclass(frozen=True)
class Operator:
    """:param adjective: the plain form of the word that compares, if there is one.
    :param most: whether it asks for more of what the adjective says, or else for a larger number.
    :param than: where the name or number that it compares with begins.
    :param verb: the word before "the most", which in "sleeps the most people" names the measure.
    """

    start: int
    end: int
    clause: str
    most: bool
    adjective: str = ""
    superlative: bool = False
    than: int | None = None
    number: Number | None = None
    spelt: str = ""  # the number
    inclusive: bool = False
    verb: str = ""

    @property
    def names_measure(self) -> bool:
        """Whether a noun after it may say what is measured, as one does after "highest"."""
        return self.adjective in ("much", "few", "high", "low", "long", "short", "big", "large")

    def wants_larger(self, *, is_date: bool, is_time: bool, is_price: bool) -> bool:
        """The oldest has the largest age but the smallest date; the fastest, the least time."""
        flipped = (
            (self.adjective in ("old", "long", "short", "young") and is_date)
            or (self.adjective in ("new", "recent") and is_time and not is_date)
            or (self.adjective in ("fast", "quick", "slow") and is_time)
            or (self.adjective in ("good", "poor") and is_price)
        )
        return self.most != flipped


def find_operators(text: str, relations: frozenset[str] = frozenset()) -> list[Operator]:
    """:param text: a question in lower case, with its names hidden by `NAME`.
    :param relations: in plain words. In "top speed" or "latest version" nothing is compared.
    """
    numbers = {start: (end, number) for start, end, number in find_numbers(text)}
    found = _bounds(text, numbers)
    for match in _GRADED.finditer(text):
        following = re.match(r"[\s-]*(\w*)", text[match.end() :])
        next_word = following[1] if following else ""
        if (
            any(other.start <= match.start() < other.end for other in found)
            or (next_word and any(f"{match[0]} {next_word}" in name for name in relations))
            or (match[0] == "top" and next_word != "rated")
            or re.search(r"\b(at|tell me|know|say) $", text[: match.start()])
        ):
            continue
        adjective = _SUPERLATIVES.get(match[0]) or _COMPARATIVES[match[0]]
        most = adjective not in _LOW.split()
        if match[0] in ("most", "least", "more", "less"):
            most ^= next_word in _LOW_WITH_MOST or next_word in _LOW.split()
            adjective = next_word if next_word in ("recent", "old") else adjective
        than = re.match(rf"[^{NAME},?]{{0,40}}?\bthan\s+(?:the |an? )?", text[match.end() :])
        at = match.end() + than.end() if than and match[0] in _COMPARATIVES else None
        end, number = numbers.get(-1 if at is None else at, (match.end(), None))
        found.append(
            Operator(
                *(match.start(), end, "", most, adjective, match[0] in _SUPERLATIVES),
                *(at, number, text[at:end] if number else ""),
            )
        )
    found.sort(key=lambda operator: operator.start)
    return [_with_clause(operator, found, text) for operator in found]


def _bounds(text: str, numbers: dict[int, tuple[int, Number]]) -> list[Operator]:
    found = []

    def add(start: int, end: int, sign: str, at: int) -> None:
        stop, number = numbers[at]
        most, inclusive = sign[0] == ">", sign[-1] == "="
        found.append(
            Operator(start, end, "", most, "", False, at, number, text[at:stop], inclusive)
        )

    for at, (end, _) in numbers.items():
        opening, joint = re.search(r"\bbetween\s+$", text[:at]), re.match(r"\s+and\s+", text[end:])
        if opening and joint and (second := end + joint.end()) in numbers:
            add(opening.start(), numbers[second][0], ">=", at)
            add(opening.start(), numbers[second][0], "<=", second)
        elif before := _BEFORE_NUMBER.search(text[:at]):
            add(before.start(), end, list(_SIGNS)[(before.lastindex or 1) - 1], at)
        elif after := _AFTER_NUMBER.match(text, end):
            add(at, after.end(), "<=" if after[1] else ">=", at)
    return found


def _with_clause(operator: Operator, others: list[Operator], text: str) -> Operator:
    """The clause is the operator with the words around it that may say what is measured."""
    start = max((other.end for other in others if other.end <= operator.start), default=0)
    end = min((other.start for other in others if other.start >= operator.end), default=len(text))

    def until(words: list[str], stops: set[str]) -> list[str]:
        ends = [n for n, word in enumerate(words) if word in stops or NAME in word]
        return words[: min([*ends, 4])]

    split = re.compile(rf"{NAME}+|[\w']+|,").findall
    following = split(text[operator.end : end])
    after = until(following, _ENDS_CLAUSE | _ENDS_NOUN)
    before = until(split(text[start : operator.start])[::-1], _ENDS_CLAUSE)[::-1]
    describes = following and following[0] not in FILLERS | _ENDS_CLAUSE
    verb = " ".join(before[-2:-1] if operator.adjective in ("much", "few") else [])
    if describes and operator.superlative:
        before = []  # in "how heavy is the cheapest laptop", weight is not what is compared
    words = [SUBJECT, *before, text[operator.start : operator.end], *after]
    return replace(operator, clause=" ".join(words), verb=verb)
