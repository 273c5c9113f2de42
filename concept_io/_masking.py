"""Masks what is plainly an address or a long number, by its shape alone.

Under `--redact` a conversation is split by its masked opening. So these patterns must never change,
or conversations would move between splits. What is served goes through `redact`, which may improve.
"""

import re

from ._placeholders import EMAIL, ID, PHONE

# Each is anchored at the start of a run of characters, so a search takes linear time.
_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]+@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}")
_DIGIT_GROUPS = re.compile(
    r"(?<![\w+])(?<!\d[./-])\+?\(?\d+\)?(?:[ .\-/]?\(\d+\)|[ .\-/]\d+|(?<=\))\d+)*"
)
_CODE = re.compile(r"(?<![\w-])[^\W_]+(?:-[^\W_]+)*")
_NOT_PHONES = re.compile(
    r"\d{4}([./-])\d\d?\1\d\d?(?: \d\d?)?|\d\d?([./-])\d\d?\2\d{2,4}(?: \d\d?)?"  # dates
    r"|\d{1,3}(?:\.\d{1,3}){3}(?:/\d\d?)?"  # network addresses
    r"|\d\d?\.\d\d?(?:\.\d+)?(?:-[\d.]+)?(?: \d\d?\.\d\d)*"  # versions
    r"|(?:19|20)\d\d[ /-](?:19|20)\d\d|\d{1,3}(?: 000)+"  # years and round sums
)


def masked(text: str) -> str:
    text = _EMAIL.sub(EMAIL, text) if "@" in text else text
    return _DIGIT_GROUPS.sub(_phone, _CODE.sub(_code, text))


def _digits(text: str) -> int:
    return sum(map(str.isdecimal, text))


def _code(match: re.Match[str]) -> str:
    """Mixed letters and digits, such as an order number. `libssl1` and `x86-64` are too plain."""
    code = match[0]
    digits = _digits(code)
    if not digits or not any(map(str.isalpha, code)):
        return code
    changes = len(re.findall(r"\d[^\W\d]|[^\W\d]\d", code))
    booking = len(code) >= 6 and code.isupper() and changes >= 2
    longest_run = max(map(len, re.findall(r"\d+", code)))
    phone = re.fullmatch(r"[\d-]{7,}(x|ext)\d+", code)
    long = longest_run >= 5 or (digits >= 6 and changes >= 3)
    return PHONE if phone else ID if booking or long else code


def _phone(match: re.Match[str]) -> str:
    number = match[0]
    digits = _digits(number)
    if (run := number.strip("()")).isdigit():
        kind = run if digits < 6 else PHONE if digits in (10, 11) else ID
        return number.replace(run, kind)
    if digits < 7 or _NOT_PHONES.fullmatch(number):
        return number
    closing = ")" * (number.count(")") > number.count("("))
    opening = "(" * (number.count("(") > number.count(")"))
    return opening + (PHONE if digits <= 15 else ID) + closing
