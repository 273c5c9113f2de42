"""Phone numbers, card numbers and other long numbers, told from prices, dates and sizes."""

import re
from itertools import pairwise

from ._placeholders import ID, PHONE

_DASHES = r"\-\u2010-\u2015\u2212"
_GAP = rf"(?:[ \xa0\u202f]{{0,2}}[{_DASHES}][ \xa0\u202f]{{0,2}}|[ \xa0\u202f]{{1,2}}|[./])"
_KEPT = (
    r"\d{4}(?P<a>[./-])\d\d?(?P=a)\d\d?|\d\d?(?P<b>[./-])\d\d?(?P=b)(?:19|20)?\d\d"  # dates
    r"|\d{1,3}(?:\.\d{1,3}){3}(?:/\d\d?)?"  # network addresses
    r"|\d\d?\.\d\d?(?:\.\d+)?(?:-[\d.]+)?"  # versions
    r"|(?<=[$£€¥₹])\d+(?:[.,]\d+)*|\d+[.,]\d\d|\d{1,3}(?:[ ,.]000|,\d{3})+"  # sums
    r"|\d{1,9}(?= ?(?:[$£€¥₹元円%]|(?:usd|eur|gbp|miles|points|bytes|[kmgt]b|km)\b))"
    r"|\d\d?(?::\d\d)+"
)
_NUMBERS = re.compile(
    rf"(?<![\d+])(?<!\d[./-])(?:(?P<kept>{_KEPT})(?![./-]?\d)"
    rf"|\+?\(?\d+\)?(?:{_GAP}?\(\d+\)|\.\d+|{_GAP}\d+(?![\d:]|[.,]\d\d\b(?!\.\d))|(?<=\))\d+)*(?:(?:x|ext)\d+)?)",
    re.IGNORECASE,
)
_CALLING = re.compile(
    r"(?i)call|phone|\btel\b|mobile|\bcell|\bfax|whatsapp|\bring|dial|电话|手机|電話"
)
_AMERICAN = re.compile(r"(?:1\D+)?\(?\d{3}\D*\d{3}\D*\d{4}|1\d{10}|[2-9]\d\d[^\d/]+(?!\d\d00)\d{4}")
_REGIONS = (
    "US",
    "GB",
    "DE",
    "FR",
    "ES",
    "IT",
    "BR",
    "MX",
    "IN",
    "CN",
    "JP",
    "AU",
    "RU",
    "SG",
    "DK",
)
_REACH = 30  # characters before a number that may call it a phone's


def replace_numbers(text: str) -> str:
    return _NUMBERS.sub(_number, text)


def _number(match: re.Match[str]) -> str:
    whole, text, start = match[0], match.string, match.start()
    groups = re.findall(r"\d+", whole)
    if match["kept"] or sum(map(len, groups)) < 6:
        return whole
    opening = "(" * (whole.count("(") > whole.count(")"))
    closing = ")" * (whole.count(")") > whole.count("("))
    if len(groups) == 1 and whole.startswith("(") and whole.endswith(")"):
        opening, closing = "()"
    number = re.sub(r"(?i)(x|ext)\d+$", "", whole.removeprefix(opening).removesuffix(closing))
    around = text[max(0, start - 2) : start], text[match.end() : match.end() + 2]
    in_code = re.search("[A-Za-z]-?$", around[0]) or re.match("-?[A-Za-z]", around[1])
    calling = bool(_CALLING.search(text, max(0, start - _REACH), start))
    if (calling or not in_code or len(groups) > 2) and _is_phone(number, groups, calling):
        return f"{opening}{PHONE}{closing}"
    if in_code and max(map(len, groups)) >= 5:
        return whole  # the letters beside it go with it, as a long id
    return f"{opening}{ID}{closing}" if _is_id(number, groups) else whole


def _is_series(groups: list[str]) -> bool:
    """Sizes, years, or the ends of a range."""
    numbers = [int(group[:9]) for group in groups]
    rising = all(0 < a < b <= 2 * a for a, b in pairwise(numbers))
    return len(groups) > 1 and (rising or all(number % 50 == 0 for number in numbers))


def _is_phone(number: str, groups: list[str], calling: bool) -> bool:
    import phonenumbers

    if not 7 <= sum(map(len, groups)) <= 15 or re.fullmatch(r"[1-9]\d*/\d+", number):
        return False
    if _AMERICAN.fullmatch(number):
        return True
    dialled = calling or "+" in number or (groups[0][0] == "0" and len("".join(groups)) > 8)
    if not dialled and (len(groups) == 1 or _is_series(groups)):
        return False
    for region in _REGIONS:
        try:
            parsed = phonenumbers.parse(number, region)
        except phonenumbers.NumberParseException:
            continue
        if (calling or re.match(r"\+|00\d*\D", number)) and phonenumbers.is_possible_number(parsed):
            return True
        if phonenumbers.is_valid_number(parsed):
            usual = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
            if (dialled and len("".join(groups)) < 13) or re.findall(r"\d+", usual) == groups:
                return True
    return False


def _is_id(number: str, groups: list[str]) -> bool:
    if len(groups) == 1:
        return not number.endswith("0000") or len(number) > 9
    if re.fullmatch(r"\d+\.\d+", number) or (_is_series(groups) and len(groups[0]) < 6):
        return False
    digits = sum(map(len, groups))
    return max(map(len, groups)) >= 6 or (digits >= 9 and digits >= 3 * len(groups))
