"""The times of a conversation's messages, however a spreadsheet spelled them."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from ._errors import InputError, StrPath, excerpt

_DAY = 86_400
_NUMBER = re.compile(r"\d+([.,]\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d./:-])(\d\d?)([./-])(\d\d?)\2\d{2,4}(?![\d:])")
_NO_DATE = datetime(1970, 1, 1)

Readings = tuple[float, float]  # in seconds, if months come first and if days do


class Clock:
    """Reads one file's times. Any date such as 25/12/2020 settles how all of them are meant."""

    def __init__(self, path: StrPath) -> None:
        self.path = path
        self._day_first: tuple[bool, str] | None = None

    def read(self, text: str, line: int) -> Readings:
        try:
            readings, day_first = _parse(text)
        except (ValueError, ArithmeticError):
            raise InputError(f"expected a time, found {excerpt(text)}", self.path, line) from None
        if day_first is not None:
            self._day_first = settled, example = self._day_first or (day_first, text)
            if settled != day_first:
                cause = f"{text!r} and {example!r} put day and month in different orders"
                raise InputError(cause, self.path, line)
        return readings

    def order(self, times: Sequence[Readings], line: int) -> list[int]:
        """The places of a conversation's messages, earliest first, once the file has been read."""
        month_first, day_first = (_order(seconds) for seconds in zip(*times, strict=True))
        if self._day_first is None and month_first != day_first:
            cause = "this conversation's order depends on whether its dates begin with the day"
            raise InputError(f"{cause} or the month; write them as 2020-12-31", self.path, line)
        return day_first if self._day_first and self._day_first[0] else month_first


def _order(seconds: Sequence[float]) -> list[int]:
    if 0 <= min(seconds) <= max(seconds) - _DAY / 2 < _DAY / 2:  # bare times, around midnight
        seconds = [second + _DAY * (second < _DAY / 2) for second in seconds]
    return sorted(range(len(seconds)), key=seconds.__getitem__)


@lru_cache(maxsize=10_000)
def _parse(text: str) -> tuple[Readings, bool | None]:
    """Both readings, and whether the day must come first, if only one of them is possible."""
    if _NUMBER.fullmatch(text):  # a Unix time, a spreadsheet's serial number, or a counter
        number = _DAY + float(text.replace(",", "."))
        return (number, number), None
    try:
        iso = _seconds(datetime.fromisoformat(text))
        return (iso, iso), None
    except ValueError:
        from dateutil import parser

    date = _DAY_AND_MONTH.search(text)
    with warnings.catch_warnings(action="ignore"):  # of time zones' names
        month_first = day_first = _seconds(parser.parse(text, default=_NO_DATE))
        if date:
            day_first = _seconds(parser.parse(text, default=_NO_DATE, dayfirst=True))
    settled = date and max(int(date[1]), int(date[3])) > 12
    return (month_first, day_first), int(date[1]) > 12 if date and settled else None


def _seconds(time: datetime) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
