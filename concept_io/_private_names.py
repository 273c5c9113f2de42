"""People's names where English puts them: in greetings, addresses, introductions and signatures."""

import re
from collections.abc import Iterator

from ._lexicon import LATIN, UPPER, is_ordinary, tag_of
from ._placeholders import HANDLE

_WORD = rf"[{LATIN}]{{1,25}}(?:['’-][{UPPER}][{LATIN}]{{1,25}}){{0,2}}(?![{LATIN}0-9_])"
_CAPITAL = rf"(?=[{UPPER}]){_WORD}"
_NAME = rf"(?P<name>{_CAPITAL}(?: {_CAPITAL}){{0,2}})"
_END = r"(?= ?(?:[,!?:;\n…\u2013\u2014\u2600-\U0001faff]|\.(?![a-z])|- |[\^*]|\(?\d/\d|$))"
_HELLO = (
    r"hi|hello|hey|hiya|heya|howdy|dear|greetings|(?:good |^)(?:morning|afternoon|evening)"
    r"|hola|bonjour|bonsoir|hallo|ciao|olá|hej|hoi"
)
_THANKS = (
    r"thanks|thank you|thx|cheers|sorry|apologies|welcome|congrats|congratulations|bye|goodbye"
    r"|no problem|no worries|regards|sincerely|best wishes|gracias|merci|danke"
)
_GREETED = re.compile(
    rf"\b(?i:(?P<hello>{_HELLO})|{_THANKS})(?i: there| again| back| so much| very much)?"
    rf"(?P<gap>[,!.]? {{1,2}}|,\s{{0,3}}|\n)(?:{HANDLE},? )?"
    rf"(?=(?P<name>{_WORD}(?: {_CAPITAL}){{0,2}}))"
)
_TITLED = re.compile(
    rf"(?:\b(?:Mr|Mrs|Ms|Miss|Dr|Prof|MR|MRS)\.?"
    rf"|\b(?i:my name(?: is|['’]s)|(?:sur)?name ?:)) ?{_NAME}"
)
_INTRODUCED = re.compile(
    rf"\b(?i:i am|i['’]m|this is|it['’]s|speaking (?:with|to)|chatting (?:with|to)) {_NAME}"
    rf"(?:{_END}|(?= (?:from|with|at|here|and)\b))|(?i:my name is) (?P<small>[a-z]{{2,25}})\b"
)
_ADDRESSED = re.compile(rf"(?<=[{LATIN}0-9_)%]), ?{_NAME}{_END}(?!, [{UPPER}][a-z]| ?, and [A-Z])")
_LEADING = re.compile(rf"(?:^|[.!?] |{HANDLE} )(?P<name>{_CAPITAL})(?=, (?:[a-z]|I\b|We\b))", re.M)
_TRAILING = re.compile(rf"\b(?P<before>[a-z]{{2,20}}) (?P<name>{_CAPITAL})(?=[.!?,]|$)")
_COURTESY = re.compile(r"(?i)\b(?:sorry|thanks?|apolog\w+|welcome|glad|pleased|hope)\b[^.!?]*$")
_AFTER_NAME = re.compile(rf"[\w,] [{UPPER}][a-z]+$")
_TO_YOU = re.compile(r"(?i)\b(?:you|your|sorry|thanks)\b[^.!?,]*$")
_SIGNED = re.compile(
    rf"(?:(?<![\w*^])\*(?=[A-Z]{{2,3}}\b(?!\*))|\^ ?"
    rf"|(?<=[.!?)\n]) {{0,2}}[-~/\u2013\u2014]{{1,2}} ?){_NAME}"
    r"(?=\.? ?(?:$|\n|\(?\d/\d|https?:|[\u2600-\U0001faff]))"
)
_NOT_NAMES = re.compile(
    r"(?i)there|all|every(one|body)|team|guys|folks|friends?|sirs?|madam|ma|mate|man|dude|buddy|y"
    r"|people|world|again|support|customers?|you|i|ok(ay)?|yes|no|yea?[hp]?|yup|nope|yay+|yikes|lol"
    r"|wo+w|wh?o+a?h?|o+h+|a+h+|a+w+|u+g?h+|h+m+|u+m+|o+ps|(ha)+h?|omg|btw|fyi|pl[sz]|thx|god|lord"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|july|august|(sept|nov|dec)ember"
    rf"|october|christmas|thanksgiving|please|mrs?|ms|dr|to|or|and|{_HELLO}|{_THANKS}"
)


def find_names(text: str) -> Iterator[tuple[int, int]]:
    for match in _GREETED.finditer(text):
        if _is_greeted(match):
            yield _span(match)
    for pattern in (_TITLED, _SIGNED):
        for match in pattern.finditer(text):
            first = match["name"].split()[0]
            if "^" in match[0] or "*" in match[0] or _may_be_name(first) or first.isupper():
                yield match.span("name")
    for match in _INTRODUCED.finditer(text):
        if match["small"] and (
            not is_ordinary(match["small"]) or _may_be_name(match["small"].title())
        ):
            yield match.span("small")
        elif match["name"] and _is_only_name(match["name"].split()[0]):
            yield _span(match)
    for match in _ADDRESSED.finditer(text):
        words = match["name"].split()
        # After another name, as in `Dallas, Texas`, a comma addresses nobody.
        listing = bool(_AFTER_NAME.search(text, max(0, match.start() - 25), match.start()))
        if listing and len(words) == 1:
            listing = not _TO_YOU.search(text, max(0, match.start() - 150), match.start())
        if (
            len(words) < 3
            and not listing
            and _may_be_name(words[0])
            and _span(match)[1] == match.end()
        ):
            yield _span(match)
    for match in _LEADING.finditer(text):
        if _is_only_name(match["name"]) or (not match.start() and _is_noun_name(match["name"])):
            yield match.span("name")
    for match in _TRAILING.finditer(text):
        if (
            _is_only_name(match["name"])
            and (
                match["before"] in ("this", "that")
                or tag_of(match["before"]) not in ("IN", "TO", "DT", "CC", "PRP$", "VBG")
            )
            and _COURTESY.search(text, max(0, match.start() - 100), match.end())
        ):
            yield match.span("name")


def _may_be_name(word: str) -> bool:
    """`Mark` and `Will` may be, but not `Unfortunately`."""
    if _NOT_NAMES.fullmatch(word) or word.isupper():
        return False
    if tag_of(word) in ("NNP", "NNPS") or word in ("Will", "May"):
        return True
    return tag_of(word) in ("", "NN") and not is_ordinary(word)


def _is_only_name(word: str) -> bool:
    return _may_be_name(word) and not is_ordinary(word)


def _is_noun_name(word: str) -> bool:
    """`Bill` but not `Great`."""
    return _may_be_name(word) and not tag_of(word.lower()).startswith("JJ")


def _ends_phrase(match: re.Match[str]) -> bool:
    """`Hi Bill can you`, but not `Hi Flight 295` or `Hi Account locked`."""
    after = re.compile(r" (\w+)").match(match.string, _span(match)[1])
    return not after or not (after[1][0].isdecimal() or tag_of(after[1])[:2] in ("NN", "VB"))


def _is_greeted(match: re.Match[str]) -> bool:
    word, gap = match["name"].split()[0], match["gap"]
    closed = re.compile(_END).match(match.string, _span(match)[1])
    direct = bool(match["hello"]) and gap[0] == " "
    if _NOT_NAMES.fullmatch(word):
        return False
    if word.islower():  # `hi john,` but not `hi quick question`
        proper = tag_of(word.title()) == "NNP"
        if direct and closed:
            return proper or not is_ordinary(word)
        return proper and not is_ordinary(word) and bool(match["hello"] or closed)
    if direct and closed:
        return tag_of(word.lower()) not in ("RB", "UH", "PRP")
    if word.isupper():
        return bool(closed and match["hello"]) and not is_ordinary(word)
    if closed and gap[0] not in ".!":
        return _may_be_name(word) or (bool(match["hello"]) and tag_of(word.lower()) == "NN")
    if gap[0] in ".!":  # a new sentence, which may be a signature
        return match.end("name") == len(match.string) and _is_only_name(word)
    return _is_only_name(word) or (direct and _is_noun_name(word) and _ends_phrase(match))


def _span(match: re.Match[str]) -> tuple[int, int]:
    """The first word of the name, with those after it that may be a surname."""
    first, *others = match["name"].split(" ")
    length = len(first)
    for word in others:
        if not (_may_be_name(word) or (len(word) == 1 and word not in "IA")):
            break
        length += 1 + len(word)
    return match.start("name"), match.start("name") + length
