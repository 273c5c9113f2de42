"""Booking codes, order numbers and other ids that have letters."""

import re
from collections.abc import Iterator

from ._lexicon import LATIN, is_ordinary, strangeness, tag_of
from ._placeholders import ID

_LONG = re.compile(rf"(?<![{LATIN}0-9-])[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*")
_SHORT = re.compile(
    rf"(?<![{LATIN}0-9_/\\$=])(?<!\w\.)[A-Za-z0-9]{{5,8}}(?![{LATIN}0-9_/=]|\.\w\w?\w?\b)"
)
_TOPIC = (
    r"\b(?:conf(?:irm?\w*)?|pnrs?|locators?|ref(?:erence)?s?|bookings?|res(?:erv\w*)?"
    r"|itin(?:erar\w+)?|orders?|tickets?|vouchers?|tracking|case)\b"
)
_ON_TOPIC = re.compile(_TOPIC, re.IGNORECASE)
_ANNOUNCED = re.compile(
    rf"(?:{_TOPIC}|\brecord\b)(?:\W{{0,4}}(?:num\w*|nos?|nr|code|id|is|was|are|s)\b){{0,3}}\W{{1,5}}$",
    re.IGNORECASE,
)
_FLIGHT = re.compile(r"[A-Z]{1,3}\d{2,5}S?|[A-Z]\d{2,5}")  # or a model, such as CRJ200
_MEASURE = re.compile(
    r"\d+(?:[AP]M|[KMGT]I?B(?:IT|PS)?|[MG]HZ|HRS?|MINS?|ST|ND|RD|TH|[KMGPSWV]|K[GM]|FT|MAX|LBS|USD|GBP|EUR)"
    r"|\d+X\d+|\d+HR?S?\d+M?|\d*(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)\d*"
)
_REACH = 60  # characters before a code that may announce it


def replace_long_ids(text: str) -> str:
    return _LONG.sub(_long_id, text) if re.search(r"\d", text) else text


def _long_id(match: re.Match[str]) -> str:
    """Mixed letters and digits, such as an order number. `libssl1` and `x86-64` are too plain."""
    code = match[0]
    if code.isalpha() or not any(map(str.isalpha, code)) or _MEASURE.fullmatch(code.upper()):
        return code
    runs = list(map(len, re.findall(r"\d+", code)))
    long = max(runs, default=0) >= 5 or (sum(runs) >= 6 and _changes(code) >= 3)
    return ID if long or (len(code) > 6 and code.isupper() and _changes(code) >= 2) else code


def _changes(code: str) -> int:
    return len(re.findall(r"(?=\d[A-Za-z]|[A-Za-z]\d)", code))


def find_codes(text: str, before: str) -> Iterator[tuple[int, int]]:
    """Short codes, such as the six characters of a booking.

    :param before: the previous turn, which may have asked for one.
    """
    on_topic = bool(_ON_TOPIC.search(text) or _ON_TOPIC.search(before))
    for match in _SHORT.finditer(text):
        code, start = match[0], match.start()
        if code.isdecimal() or is_ordinary(code) or _MEASURE.fullmatch(code.upper()):
            continue
        announced = on_topic and bool(_ANNOUNCED.search(text, max(0, start - _REACH), start))
        alone = len(text) < 12 and text.strip(" .!#") == code
        if announced or (len(code) == 6 and alone and on_topic and not code.istitle()):
            found = _is_code(code, announced=True, on_topic=True)
        else:
            found = len(code) == 6 and _is_code(code, False, on_topic, alone)
        if found:
            yield match.span()


def _is_code(code: str, announced: bool, on_topic: bool, alone: bool = False) -> bool:
    """The less its surroundings say, the less it must look like a word."""
    if code.isalpha():
        if tag_of(code.title()):
            return False
        if code.isupper():
            return strangeness(code) >= (0 if announced else 1 if on_topic or alone else 2)
        return on_topic and len(code) == 6 and strangeness(code) >= (1 if announced else 3)
    words = re.findall("[A-Za-z]{4,}", code)
    plain, flight = any(map(is_ordinary, words)), _FLIGHT.fullmatch(code.upper())
    if announced and not (code.islower() and plain):
        return len(code) >= 6 or not flight
    if flight or plain:
        return False
    mixed = _changes(code) >= 2
    return (
        code.isupper()
        or (mixed and alone)
        or (on_topic and (mixed or any(map(strangeness, words))))
    )
