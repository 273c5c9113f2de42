"""Logs with a row for each message. They are sorted on disk, so they may have any size."""

import re
import sqlite3
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

from ._dialogues import Dialogue, Reading, Stated, Transcript, from_messages
from ._errors import InputError, StrPath, excerpt
from ._formats import LINKS
from ._limits import MAX_MESSAGES, check_messages
from ._tables import column_key
from ._times import Clock, Readings, past_midnight, time_columns

Rows = Iterable[tuple[int, Mapping[str, str]]]

_POSITIONS = re.compile(r"(turn|utterance|message|msg)(idx|index|no|number)|turn(id)?|seq(uence)?")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_ZEROED = re.compile(r"\d{15}00+")
_LINK_DRESS = re.compile(r"^t[13]_|\.0$")  # Reddit's kinds, and a whole number that pandas saved
_REMEMBERED = 100_000  # conversations whose latest time is kept while reading
_FIND_ROOTS = """
    CREATE INDEX children ON log (parent);
    CREATE TABLE tree (id PRIMARY KEY, root);
    INSERT INTO tree WITH RECURSIVE found(id, root) AS (
        SELECT id, id FROM log WHERE parent = id OR parent NOT IN (SELECT id FROM log)
        UNION SELECT log.id, root FROM found JOIN log ON log.parent = found.id
    ) SELECT * FROM found;
    UPDATE log SET name = (SELECT root FROM tree WHERE tree.id = log.id);
"""


class _Row(NamedTuple):
    name: str
    line: int
    speaker: str
    text: str
    id: str
    parent: str
    position: int | None
    facts: str
    month_first: float | None
    day_first: float | None


def further_columns(
    path: StrPath, found: Mapping[str, str], rows: Sequence[Mapping[str, str]], reading: Reading
) -> dict[str, str]:
    """The headers of the columns that order a log, going by its first rows and those `found`."""
    needed = {header for column, header in found.items() if column != "time"}
    threads = [row.get(found.get("conversation", ""), "") for row in rows]
    spare = [{h: cell for h, cell in row.items() if h not in needed} for row in rows]
    keys = {header: column_key(header) for row in spare for header in row}
    links = {c: h for c, names in LINKS.items() for h, key in keys.items() if key in names}
    columns = links if len(links) == len(LINKS) else {}
    if "parent" in found:
        order = "following its reply links"
    elif reading.columns.get("time") == "none":
        order = "in the file's order"
    else:
        if numbering := [header for header, key in keys.items() if _POSITIONS.fullmatch(key)]:
            columns["position"] = numbering[0]
        columns |= time_columns(path, spare, threads, found.get("time"))
        used = [columns[c] for c in ("date", "time", "zone", "position", "parent") if c in columns]
        order = "ordered by " + " and ".join(map(excerpt, used))
        order = order if used else "in the file's order, as no column has times"
    reading.note(order)
    return columns


def group_messages(path: StrPath, rows: Rows) -> Iterator[Dialogue]:
    """The conversations of rows with a `conversation`, `speaker`, `text` and perhaps `time`."""
    transcripts = Log(path, Reading()).transcripts(rows)
    return (from_messages(found.messages, found.name) for found in transcripts)


class Log:
    def __init__(self, path: StrPath, reading: Reading) -> None:
        self._path, self._reading, self._clock = path, reading, Clock(path)
        # How often time rises (1) and falls (-1), by reading: in a conversation, and in the file.
        self._within: Counter[tuple[int, int]] = Counter()
        self._across: Counter[tuple[int, int]] = Counter()
        self._doubts: dict[str, int] = {}  # each with the line of its first conversation
        self._chained = False  # no column tells the conversation

    def transcripts(self, rows: Rows) -> Iterator[Transcript]:
        try:
            with closing(sqlite3.connect("")) as store:
                store.execute(f"CREATE TABLE log ({', '.join(_Row._fields)})")
                marks = ", ".join("?" * len(_Row._fields))
                store.executemany(f"INSERT INTO log VALUES ({marks})", self._checked(rows))
                if self._chained:
                    self._find_roots(store)
                direction = self._direction()
                ordered = map(_Row._make, store.execute("SELECT * FROM log ORDER BY name, rowid"))
                for name, group in groupby(ordered, lambda row: row.name):
                    found = list(islice(group, MAX_MESSAGES + 1))
                    check_messages(len(found), self._path, found[0].line)
                    branches = _branches(found)
                    for branch, known in branches or [(self._sorted(found, direction), 0)]:
                        day = self._clock.first_day([row[-2:] for row in branch])
                        said = [row[2:4] for row in branch]
                        own = branch if branches else found  # a row may have facts and no text
                        facts = [Stated(row.facts, row.line) for row in own if row.facts]
                        yield Transcript(said, "log", name, known, day=day, facts=facts)
        except sqlite3.OperationalError as error:
            cause = f"cannot be sorted in the temporary folder: {error}"
            raise InputError(cause, self._path) from None
        places = [(f"{self._path}:{line}", doubt) for doubt, line in self._doubts.items()]
        for place, doubt in [*places, (str(self._path), self._clock.doubt())]:
            if doubt:
                warnings.warn(f"{place}: the order is in doubt: {doubt}", stacklevel=1)

    def _checked(self, rows: Rows) -> Iterator[tuple[Any, ...]]:
        latest: dict[str | None, Readings] = {}  # by conversation, and under None of all
        zeroed = None
        for line, row in rows:
            self._chained = "conversation" not in row
            key = "id" if self._chained else "conversation"
            own, parent = (_LINK_DRESS.sub("", row[c]) if c in row else "" for c in LINKS)
            if not (row["text"] or own or row.get("facts")):
                self._reading.left_out["messages without text"] += 1
                continue
            for column in (key, "speaker") if row["text"] else [key] * bool(row.get("facts")):
                if not row[column]:
                    raise InputError(f"the message has no {column}", self._path, line)
            for name in (row[key], parent * self._chained):
                if "+" in name and _ROUNDED.fullmatch(name):
                    cause = f"a spreadsheet has rounded the id {excerpt(name)}, so ids may coincide"
                    advice = "export the log again, and import that column as text"
                    raise InputError(f"{cause}; {advice}", self._path, line)
            zeroed = zeroed is not False and bool(_ZEROED.fullmatch(row[key]))
            if times := self._clock.read(row, line):
                for thread, steps in (row[key], self._within), (None, self._across):
                    if (last := latest.get(thread, times)) != times:
                        for way in (0, 1):
                            steps[way, (times[way] > last[way]) - (times[way] < last[way])] += 1
                    latest[thread] = times
                if len(latest) > _REMEMBERED:
                    latest.clear()
            place = row.get("position", "")
            position = int(place) if place.isdecimal() and len(place) < 18 else None
            # EmpatheticDialogues, which numbers its utterances, spells out its commas.
            text = row["text"].replace("_comma_", ",") if place else row["text"]
            yield (
                row[key],
                line,
                row["speaker"],
                text,
                own,
                parent,
                position,
                row.get("facts", ""),
                *(times or (None, None)),
            )
        if zeroed:
            cause = "every id ends in zeros after 15 digits, as if a spreadsheet had rounded it"
            warnings.warn(f"{self._path}: {cause}; conversations may have merged", stacklevel=1)

    def _find_roots(self, store: sqlite3.Connection) -> None:
        """Name each message's conversation after the message that its chain starts from."""
        firsts = "SELECT min(rowid) FROM log GROUP BY id, parent, text"
        repeats = store.execute(f"DELETE FROM log WHERE rowid NOT IN ({firsts})").rowcount
        self._reading.left_out["repeated rows"] += repeats
        twice = "SELECT id, max(line) FROM log GROUP BY id HAVING count(*) > 1"
        if found := store.execute(twice).fetchone():
            raise InputError(f"two messages have the id {excerpt(found[0])}", self._path, found[1])
        store.executescript(_FIND_ROOTS)
        if found := store.execute("SELECT line FROM log WHERE name IS NULL").fetchone():
            raise InputError("the reply links from here on run in a circle", self._path, found[0])

    def _direction(self) -> int:
        """1 if the file lists messages oldest first, -1 if newest first, and 0 if it is unclear."""
        within, across = (
            {_trend(steps[way, 1], steps[way, -1]) for way in self._clock.ways}
            for steps in (self._within, self._across)
        )
        if within == {-1}:
            self._reading.note("the file runs newest first")
            return -1
        # Falling times between conversations do not tell the order inside one.
        return int((within if self._within else across) == {1})

    def _sorted(self, rows: list[_Row], direction: int) -> list[_Row]:
        """By time, then by the messages' own numbers, and then as the file runs."""
        line, rows = rows[0].line, [row for row in rows[:: direction or 1] if row.text]
        if numbered := len({row.position for row in rows} - {None}) == len(rows):
            rows.sort(key=lambda row: row.position or 0)
        if not (timed := sum(row.day_first is not None for row in rows)):
            return rows
        if timed < len(rows):
            if not numbered:
                self._doubts.setdefault("a message has no time, so the file's order is kept", line)
            return rows
        readings = [past_midnight([row[way - 2] for row in rows]) for way in self._clock.ways]  # type: ignore[misc]
        order, *others = (sorted(range(len(rows)), key=times.__getitem__) for times in readings)
        if others and others[0] != order:
            cause = "this conversation's order depends on whether its dates begin with the day"
            raise InputError(f"{cause} or the month; write them as 2020-12-31", self._path, line)
        rows = [rows[i] for i in order]
        if not (direction or numbered) and any(
            a.day_first == b.day_first and a.speaker != b.speaker for a, b in pairwise(rows)
        ):
            self._doubts.setdefault("messages with equal times are kept in the file's order", line)
        return rows


def _trend(rises: int, falls: int) -> int:
    return (rises > 4 * falls) - (falls > 4 * rises)


def _branches(rows: Sequence[_Row]) -> list[tuple[list[_Row], int]]:
    """If reply links make one tree of the rows: each path, and how much of it came before."""
    ids = {row.id for row in rows}
    if "" in ids or len(ids) < len(rows):
        return []
    replies = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.id, reverse=True):
        replies[row.parent if row.parent in ids and row.parent != row.id else None].append(row)
    if len(replies[None]) != 1:
        return []
    branches, known, reached = [], 0, 0
    path: list[_Row] = []
    waiting = [(0, replies[None][0])]
    while waiting:
        depth, row = waiting.pop()
        path[depth:], known, reached = [row], min(known, depth), reached + 1
        waiting += [(depth + 1, reply) for reply in replies[row.id]]
        if not replies[row.id]:
            branches.append((path.copy(), known))
            known = len(path)
    return branches if reached == len(rows) else []
