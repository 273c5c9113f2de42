"""Conversations from tables, JSON and plain lines, for the teachers and for `kg coverage`."""

import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from ._dialogues import Dialogue, Reading, Stated, Transcript
from ._errors import InputError, StrPath, listed
from ._files import data_suffix, read_lines
from ._formats import FORMATS, IDS, JSON_FORMATS, KNOWN_HEADERS, Format, Matcher, flagged_formats
from ._limits import MAX_MESSAGES, check_messages
from ._logs import Log, further_columns
from ._messages import (
    is_message,
    list_transcript,
    marked_turns,
    name_of,
    pair_transcripts,
    shown,
    spoken,
)
from ._progress import progress
from ._records import holds_json, read_records
from ._sources import split_named_by
from ._tables import Table, column_key, open_tables, warn_of_sheets

Conversation = tuple[str, ...]  # the turns of two speakers, alternating

_LOGS = ("a log", "reply chains")
_SAMPLE = 50  # records of a JSON log that tell its columns
_DEEPEST = 3  # levels of objects around the conversations
_EXPECTED = "post and response, or messages, or conversation, speaker, text"
_LABEL = re.compile(r"\w+( \w+)?")
_NOT_READ = {  # by how the file starts
    r"text:.*\t\w*labels:": "is in ParlAI's own format; read it with -t fromfile:parlaiformat",
    r"1 .*\t.*\n[12] |1 your persona:": "is in Facebook's format; use -t fromfile:fbformat",
    r"<[?!\w]": "is XML or a web page; export the conversations as CSV or JSON Lines",
    r"\[?\d\d?[./]\d\d?[./]\d+,? \d\d?:\d\d[^\t;,]{0,40}: ": (
        "is a messenger's transcript; make it a table of conversation, speaker, text and time"
    ),
}


class _Entry(NamedTuple):
    line: int
    record: Any
    keys: tuple[str, ...] = ()  # that lead to it in the file's one object
    split: str | None = None


def read_conversations(
    paths: Sequence[Path], encoding: str | None = None
) -> Iterator[Conversation]:
    """Conversations with their text as written. A line on standard error tells how it went."""
    reading, count = Reading(encoding=encoding), 0
    for dialogue in with_exchanges(read_dialogues(paths, reading=reading), paths[0], reading):
        count += 1
        yield dialogue.turns
    reading.responding.clear()  # all turns are given
    print(reading.account(paths[0] if len(paths) == 1 else paths[0].parent, count), file=sys.stderr)


def with_exchanges(
    dialogues: Iterable[Dialogue], path: StrPath, reading: Reading | None = None
) -> Iterator[Dialogue]:
    skipped = kept = 0
    for dialogue in dialogues:
        if len(dialogue.turns) >= 2 and all(dialogue.turns):
            kept += 1
            yield dialogue
        else:
            skipped += 1
    if not kept:
        lost = " and ".join(+reading.left_out) if reading else ""
        raise InputError("holds no post with a response" + f"; left out: {lost}" * bool(lost), path)
    if reading:
        reading.left_out["conversations without a post or a response"] += skipped
    elif skipped:
        warnings.warn(f"{path}: left out {skipped:,} without a post or a response", stacklevel=1)


def read_dialogues(
    paths: Sequence[Path],
    columns: Mapping[str, str] | None = None,
    *,
    roles: bool = True,
    reading: Reading | None = None,
) -> Iterator[Dialogue]:
    """Every record of these files, even one without an exchange.

    :param reading: the settings, in place of `columns` and `roles`. It also keeps the account.
    """
    reading = reading or Reading(columns or {}, roles=roles)
    dialogues = (d for path in paths for d in reading.dialogues(_transcripts(path, reading), path))
    return progress(dialogues, "Reading conversations", "records")


def _transcripts(path: Path, reading: Reading) -> Iterator[Transcript]:
    named = {c: header for c, header in reading.columns.items() if (c, header) != ("time", "none")}
    flagged = flagged_formats(named) if named else None
    if holds_json(path, reading.encoding):
        found = _from_json(path, Matcher(flagged or JSON_FORMATS), reading)
    else:
        found = _from_tables(path, flagged or FORMATS, reading)
    if (first := next(found, None)) is None:
        raise InputError("holds no conversation", path)
    return chain([first], found)


def _note_format(reading: Reading, name: str, columns: Mapping[str, str]) -> None:
    reading.note(f"{name} with " + ", ".join(f"{c} {listed([h])}" for c, h in columns.items()))


@contextmanager
def _placed(path: Path, entry: _Entry) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        under = f"under {listed(entry.keys)}: " * bool(entry.keys)
        raise InputError(under + error.cause, path, entry.line) from None


def _record(fields: Mapping[str, Any], entry: _Entry, reading: Reading) -> list[Transcript]:
    if "messages" in fields:
        found = [list_transcript(fields["messages"], reading)]
    else:
        found = list(pair_transcripts(fields, entry.record, reading))
    if "facts" not in fields and not reading.ids:
        return found
    name = name_of(fields.get("name")) or "".join(entry.keys[-1:])
    facts = [Stated(fields["facts"], entry.line)] if "facts" in fields else []
    return [transcript._replace(name=name, facts=facts) for transcript in found]


def _fact_columns(headers: Iterable[str], used: Iterable[str], reading: Reading) -> dict[str, str]:
    """The headers of a record's facts, and of the id by which a file of facts may name it."""
    spare = {column_key(header): header for header in headers if header not in used}
    wanted = {
        "facts": [column_key(reading.facts)] if reading.facts else [],
        "name": IDS * reading.ids,
    }
    found = {c: [spare[key] for key in keys if key in spare] for c, keys in wanted.items()}
    return {column: headers[0] for column, headers in found.items() if headers}


def _from_tables(path: Path, formats: Sequence[Format], reading: Reading) -> Iterator[Transcript]:
    tables = open_tables(path, reading.encoding)
    if not tables[0].sheet and "__eou__" in tables[0].filled[0][1]:
        reading.note("a conversation on each line, cut at __eou__")
        for number, line in read_lines(path, reading.encoding):
            if turns := marked_turns(line):
                check_messages(len(turns), path, number)
                yield Transcript([("", turn) for turn in turns], "list")
        return
    layouts = [known.columns for known in formats]
    found = [table for table in tables if table.find_header(layouts, {})]
    if not found and reading.columns:
        raise tables[0].no_header(layouts[:1])
    found = found or [_headless_pairs(tables[0])]
    warn_of_sheets(path, [table for table in tables if table not in found])
    for table in found:
        name = next((n for n, columns in formats if columns is table.layout), "")
        if name:
            headers = [header.strip() for header in table.header]
            columns = {column: headers[i] for column, i in table.positions.items()}
            _note_format(reading, name, columns)
            further = _fact_columns(headers, columns.values(), reading)
            table.positions |= {column: headers.index(header) for column, header in further.items()}
        else:
            reading.note("pairs without a header, the post first")
        if name in _LOGS:
            first = [dict(zip(headers, row, strict=False)) for row in table.first_rows()]
            more = further_columns(path, columns, first, reading)
            table.positions |= {column: headers.index(header) for column, header in more.items()}
            rows = progress(table.records(), "Reading messages", "rows")
            yield from Log(path, reading).transcripts(rows)
            continue
        for number, row in table.records():
            with _placed(path, entry := _Entry(number, row)):
                transcripts = _record(row, entry, reading)
            yield from transcripts


def _headless_pairs(table: Table) -> Table:
    """Two columns of text. Whatever else has no known header is refused."""
    start = "".join(line[:1000].rstrip("\n") + "\n" for _, line in table.filled[:2])
    for pattern, cause in _NOT_READ.items():
        if re.match(pattern, start):
            raise InputError(cause, table.path)
    if table.find_headless({"post": (), "response": ()}):
        rows = table.first_rows()
        first = list(filter(None, rows[0]))
        is_table = (
            table.sheet or table.separator == "\t" or data_suffix(table.path) in (".csv", ".tsv")
        )
        numbers = sum(any(map(str.isdecimal, row)) for row in rows)
        named = any(len(key) > 1 and key in KNOWN_HEADERS for key in map(column_key, first))
        labels = all(map(_LABEL.fullmatch, first))
        if is_table and len(first) == 2 and 2 * numbers <= len(rows) and not (named and labels):
            if labels:
                cause = (
                    f"{listed(first)} is read as a pair; if it is a header, make it post, response"
                )
                warnings.warn(f"{table.path}: {cause}", stacklevel=1)
            return table
    advice = "; rename the columns, or name a log's with --dialog-text-column and the like"
    raise table.refusal(f"expected a header with {_EXPECTED}", advice)


def _from_json(path: Path, match: Matcher, reading: Reading) -> Iterator[Transcript]:
    entries = (_Entry(*found) for found in read_records(path, reading.encoding))
    if not (head := list(islice(entries, _SAMPLE))):
        return
    first = head[0].record
    with _placed(path, head[0]):
        if len(head) == 1 and isinstance(first, dict):
            head = list(_unwrapped(head[0], match, reading)) or head
        one_chat = isinstance(first, dict) and len(first) == 2 and is_message(first)
        one_chat = one_chat and match(first)[0] != "pairs"
        if len(head) > 1 and isinstance(first, dict) and not match(first)[0]:
            # The first message of a chain may lack the key of its link.
            others = (entry.record for entry in head if isinstance(entry.record, dict))
            filled = {key: None for record in others for key in record} | first
            if match(filled)[0] in _LOGS:
                head[0] = head[0]._replace(record=filled)
    if one_chat:  # the file's array is a list of messages
        rest = islice(entries, MAX_MESSAGES)
        head = [_Entry(head[0].line, [entry.record for entry in chain(head, rest)])]
    for split, group in groupby(chain(head, entries), lambda entry: entry.split):
        for transcript in _from_entries(path, group, match, reading):
            yield transcript._replace(split=split) if split else transcript


def _unwrapped(entry: _Entry, match: Matcher, reading: Reading) -> Iterator[_Entry]:
    """The records in a file's one object, whose keys may be ids, splits, or a name like `data`."""
    line, value, keys, split = entry
    if isinstance(value, list):
        if _is_record(value[0], match):
            yield from (entry._replace(record=record) for record in value)
        else:
            yield entry
        return
    name, columns = match(value)
    inner = value.get(columns.get("messages"))
    if name and not (isinstance(inner, dict) or _is_record(_first(inner), match)):
        yield entry
        return
    if "columns" in value:  # a table as pandas writes it, whose rows are no lists of turns
        return
    only_texts = all(isinstance(_first(part), str) or part == [] for part in value.values())
    for key, part in value.items() if len(keys) < _DEEPEST else ():
        # A list of strings among other things is more likely to be tags than turns.
        if isinstance(part, dict) or (
            _first(part) and (only_texts or not isinstance(part[0], str))
        ):
            # An id such as `test_12` names no split.
            named = split_named_by(key) if key.replace("_", "").isalpha() else None
            found = _unwrapped(_Entry(line, part, (*keys, key), split or named), match, reading)
            if (first := next(found, None)) is None:
                reading.left_out["entries without a conversation"] += not keys
            else:
                yield from chain([first], found)


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else None


def _is_record(value: Any, match: Matcher) -> bool:
    """Whether an item of a list is a conversation or a log's row, and not a conversation's part."""
    if not isinstance(value, dict):
        return isinstance(value, list) and not is_message(value)
    name, columns = match(value)
    if name == "message lists":
        listing = isinstance(value[key := columns["messages"]], list)
        return listing and not (column_key(key) == "content" and is_message(value))
    return name in _LOGS or bool(name and not is_message(value))


def _is_plain(value: Any) -> bool:
    """A key such as `content` or `conversation` may hold a text or an id, and no messages."""
    return isinstance(value, str) and value[:1] not in ("", "[") and "__eou__" not in value


def _from_entries(
    path: Path, entries: Iterator[_Entry], match: Matcher, reading: Reading
) -> Iterator[Transcript]:
    noted = None
    for entry in entries:
        with _placed(path, entry):
            record, transcripts = entry.record, None
            if not isinstance(record, list | dict):
                raise InputError(f"expected an object or a list, found {shown(record)}")
            name, columns = match(record) if isinstance(record, dict) else ("", {})
            if isinstance(record, list):
                reading.note("message lists")
                transcripts = _record({"messages": record}, entry, reading)
            elif not name or _is_plain(record.get(columns.get("messages"))):
                wanted = listed(reading.columns.values()) or _EXPECTED
                raise InputError(f"expected {wanted}; found {listed(record)}")
            elif columns is not noted:
                _note_format(reading, name, noted := columns)
            if isinstance(record, dict) and name not in _LOGS:
                keys = columns | _fact_columns(record, columns.values(), reading)
                transcripts = _record({c: record[key] for c, key in keys.items()}, entry, reading)
        if transcripts is None:
            rows = _log_rows(path, chain([entry], entries), columns, reading)
            yield from Log(path, reading).transcripts(progress(rows, "Reading messages", "rows"))
        else:
            yield from transcripts


def _log_rows(
    path: Path, entries: Iterator[_Entry], columns: Mapping[str, str], reading: Reading
) -> Iterator[tuple[int, dict[str, str]]]:
    head = list(islice(entries, _SAMPLE))
    first = [
        {key: "" if value is None else str(value) for key, value in entry.record.items()}
        for entry in head
        if isinstance(entry.record, dict)
    ]
    columns = {**columns, **further_columns(path, columns, first, reading)}
    for entry in chain(head, entries):
        with _placed(path, entry):
            if not isinstance(record := entry.record, dict):
                raise InputError(f"expected a message of the log, found {shown(record)}")
            row = {c: name_of(record.get(key)) for c, key in columns.items() if c != "text"}
            row["text"] = spoken(record.get(columns["text"]), reading)
            if given := record.get(_fact_columns(record, columns.values(), reading).get("facts")):
                row["facts"] = given if isinstance(given, str) else json.dumps(given)
        yield entry.line, row
