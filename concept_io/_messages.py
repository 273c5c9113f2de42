"""Logs with a row for each message, in any order."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby, islice

from ._errors import InputError, StrPath
from ._limits import MAX_MESSAGES, check_messages
from ._tables import Columns, column_key
from ._times import Clock

_CONVERSATION = ("conversation", "conv", "convo", "dialog", "dialogue", "thread", "ticket", "chat",
                 "session", "case")  # fmt: skip
_CONVERSATIONS = {name + end for name in _CONVERSATION for end in ("", "id", "no", "number")}
_SPEAKERS = (
    {"speaker", "role"},
    {"from", "sender", "author", "speakerid", "senderid", "authorid", "user", "username", "party"},
)
_TEXTS = {"text", "message", "utterance", "content", "body", "messagetext"}
_TIMES = {"time", "timestamp", "datetime", "createdat", "created", "sentat", "sent"}


@dataclass(frozen=True)
class Dialogue:
    """A turn is all that one speaker says in a row, with a line for each message."""

    turns: tuple[str, ...]
    speakers: tuple[str, ...] = ()  # of each turn, in lower case, if the file names them
    name: str = ""  # a log's own id for it
    published: bool = False  # in one of the published, tokenised formats of Reddit pairs


def from_messages(messages: Iterable[tuple[str, str]], name: str = "") -> Dialogue:
    """Join (speaker, text) pairs into turns. Empty messages are left out."""
    spoken = ((speaker.casefold(), text.strip()) for speaker, text in messages if text.strip())
    turns = [
        (speaker, [text for _, text in run]) for speaker, run in groupby(spoken, lambda m: m[0])
    ]
    return Dialogue(tuple("\n".join(t) for _, t in turns), tuple(s for s, _ in turns), name)


def message_layouts(named: Mapping[str, str]) -> tuple[list[Columns], Columns]:
    """The layouts of a log and its optional columns, given the headers that flags have `named`."""
    given = {column: {column_key(header)} for column, header in named.items()}
    layouts: list[Columns] = [
        {"conversation": _CONVERSATIONS, "speaker": speakers, "text": _TEXTS, **given}
        for speakers in _SPEAKERS
    ]
    return layouts, {} if "time" in given else {"time": _TIMES, "date": {"date"}}


def group_messages(
    path: StrPath, rows: Iterable[tuple[int, Mapping[str, str]]]
) -> Iterator[Dialogue]:
    """The conversations of a log's rows. They are sorted on disk, so a log may have any size.

    Messages keep the file's order unless all those of their conversation have a time.
    """
    clock = Clock(path)

    def checked() -> Iterator[tuple[object, ...]]:
        for line, row in rows:
            if row["text"]:
                for column in ("conversation", "speaker"):
                    if not row[column]:
                        raise InputError(f"the message has no {column}", path, line)
                date, time = row.get("date", ""), row.get("time", "")
                when = time if len(time) > len("12:00:00.000 AM") else f"{date} {time}".strip()
                times = clock.read(when, line) if when else (None, None)
                yield row["conversation"], line, row["speaker"], row["text"], *times

    try:
        with closing(sqlite3.connect("")) as store:
            store.execute("CREATE TABLE log (name, line, speaker, text, month_first, day_first)")
            store.executemany("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?)", checked())
            ordered = store.execute("SELECT * FROM log ORDER BY name, line")
            for name, group in groupby(ordered, lambda row: row[0]):
                found = list(islice(group, MAX_MESSAGES + 1))
                check_messages(len(found), path, found[0][1])
                if all(row[4] is not None for row in found):
                    found = [found[i] for i in clock.order([row[4:] for row in found], found[0][1])]
                yield from_messages((row[2:4] for row in found), name)
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot be sorted in the temporary folder: {error}", path) from None
