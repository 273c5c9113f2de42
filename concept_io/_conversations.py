"""Conversations from tables and JSON, for the teachers and for `kg coverage`."""

import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ._errors import InputError, StrPath, excerpt
from ._files import data_suffix
from ._limits import check_messages
from ._messages import Dialogue, group_messages, message_layouts
from ._progress import progress
from ._records import holds_json, read_records
from ._tables import Columns, column_key, match_columns, read_table

Conversation = tuple[str, ...]  # the turns of two speakers, alternating

# The second set of each holds names that often mean something else, and yield to the first.
_POST = (
    {"post", "question", "prompt", "input", "src", "query", "request"},
    {"source", "context", "text", "message", "user", "customer", "human", "instruction", "q"},
)
_RESPONSE = (
    {"response", "answer", "reply", "output", "trg", "tgt", "completion"},
    {"target", "label", "labels", "assistant", "agent", "bot", "a"},
)
_PAIRS = [{"post": post, "response": response} for post in _POST for response in _RESPONSE]
_LAYOUTS: dict[str, Sequence[Columns]] = {
    "record": [*_PAIRS, {"messages": {"messages", "conversations", "dialog", "dialogue", "turns"}}],
    "content": [{"content": {"content", "text", "value", "message", "utterance"}}],
    "speaker": [{"role": {"role", "speaker", "from", "sender", "author"}}],
}
_NOT_SPOKEN = ("system", "developer", "tool", "function")
_ANSWERING = ("assistant", "agent", "bot", "gpt")

_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson")
_NOT_DATA = re.compile(r"[.~_]|(readme|licen[cs]e)\b", re.IGNORECASE)
_SPLIT_NAMES = {
    "train": re.compile(r"(?<![a-z])train(ing|set)?(?![a-z0-9]*bs)(?![a-z])"),
    "valid": re.compile(r"(?<![a-z])(val|valid|validation|validset|dev)(?![a-z])"),
    "test": re.compile(r"(?<![a-z])test(ing|set)?(?![a-z0-9]*bs)(?![a-z])"),
}


def split_named_by(name: str) -> str | None:
    """The split that a file's name or relative path mentions."""
    return next(
        (split for split, named in _SPLIT_NAMES.items() if named.search(name.lower())), None
    )


def data_files(folder: Path, suffixes: Sequence[str]) -> Iterator[Path]:
    """The files under `folder` in these formats, less hidden ones, READMEs and licences."""
    for file in sorted(folder.rglob("*")):
        hidden = any(_NOT_DATA.match(part) for part in file.relative_to(folder).parts)
        if data_suffix(file) in suffixes and not hidden and file.is_file():
            yield file


def corpus_files(source: StrPath) -> dict[str, list[Path]]:
    """A source's files by split. Those whose names say nothing of it count as `train`.

    Beside a file that is named for training, such files are left out, with a warning: the
    published folders also hold graphs and vectors.
    """
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError("no such file or folder", source)
    if not path.is_dir():
        return {"train": [path]}
    files: dict[str, list[Path]] = {}
    unnamed = []
    for file in data_files(path, _SUFFIXES):
        if split := split_named_by(str(file.relative_to(path))):
            files.setdefault(split, []).append(file)
        else:
            unnamed.append(file)
    if unnamed and "train" in files:
        names = ", ".join(file.name for file in unnamed)
        warnings.warn(f"{path}: not named train, valid or test, so not read: {names}", stacklevel=1)
    elif unnamed:
        files["train"] = unnamed
    if not files:
        raise InputError(f"the folder holds no file ending in {', '.join(_SUFFIXES)}", source)
    return files


def read_conversations(paths: Sequence[Path]) -> Iterator[Conversation]:
    """Conversations with their text as written. Those without an exchange are left out."""
    return (dialogue.turns for dialogue in with_exchanges(read_dialogues(paths), paths[0]))


def with_exchanges(dialogues: Iterable[Dialogue], path: StrPath) -> Iterator[Dialogue]:
    skipped = kept = 0
    for dialogue in dialogues:
        if len(dialogue.turns) >= 2 and all(dialogue.turns):
            kept += 1
            yield dialogue
        else:
            skipped += 1
    if not kept:
        raise InputError("holds no post with a response", path)
    if skipped:
        warnings.warn(f"{path}: left out {skipped:,} without a post or a response", stacklevel=1)


def read_dialogues(
    paths: Sequence[Path], columns: Mapping[str, str] | None = None, *, roles: bool = True
) -> Iterator[Dialogue]:
    """Every record of these files, even one without an exchange.

    :param columns: the headers that flags give to the columns of a log.
    :param roles: speakers called `system`, `agent` and the like are those roles, not nicknames.
    """
    dialogues = (dialogue for path in paths for dialogue in _dialogues(path, columns or {}, roles))
    return progress(dialogues, "Reading conversations", "records")


def _dialogues(path: Path, columns: Mapping[str, str], roles: bool) -> Iterator[Dialogue]:
    logs, optional = message_layouts(columns)
    records: Iterator[tuple[int, Any]]
    if is_json := holds_json(path):
        if columns:
            raise InputError("is JSON, but the column flags are for tables", path)
        records = read_records(path)
    else:
        first, *others = _LAYOUTS["record"]
        layouts = logs if columns else [first, *logs, *others]
        records = read_table(path, *layouts, optional=optional)
    if (head := next(records, None)) is None:
        raise InputError("holds no conversation", path)
    records = chain([head], records)
    if not is_json and "speaker" in head[1]:
        spoken = (entry for entry in records if entry[1]["speaker"].lower() != "system")
        yield from group_messages(path, progress(spoken, "Reading messages", "rows"))
        return
    for line, record in records:
        try:
            yield _dialogue(record, roles)
        except InputError as error:
            raise InputError(error.cause, path, line) from None


def _dialogue(record: Any, roles: bool) -> Dialogue:
    if isinstance(record, list):
        return _turns(record, roles)
    if not isinstance(record, dict):
        raise InputError(f"expected an object or a list, found {_shown(record)}")
    if not (pair := _fields(record, "record")):
        raise InputError(f"expected post and response, or messages; found {', '.join(record)}")
    if "messages" in pair:
        return _turns(pair["messages"], roles)
    turns = (_text(pair["post"]), _text(pair["response"]))
    published = isinstance(pair["post"], list) or ("trg" in record and "".join(turns).islower())
    return Dialogue(turns, published=published)


def _shown(value: Any) -> str:
    """The start of its JSON, however deep or large it is."""
    return excerpt("".join(islice(json.JSONEncoder().iterencode(value), 81)))


def _fields(record: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """The record's values under the names of the first layout that it fits, if any."""
    return {name: record[key] for name, key in _matched_keys(tuple(record), kind).items()}


@lru_cache(maxsize=256)
def _matched_keys(keys: tuple[str, ...], kind: str) -> dict[str, str]:
    spelled = {column_key(key) for key in keys}
    for layout in _LAYOUTS[kind]:
        if not any(spelled.isdisjoint(names) for names in layout.values()):
            return {name: keys[i] for name, i in match_columns(keys, layout).items()}
    return {}


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(token, str) for token in value):
        value = " ".join(value)
    if value is None or type(value) in (str, int, float):
        # JSON can spell half a character, which could not be written out again.
        return "" if value is None else str(value).strip().encode(errors="replace").decode()
    raise InputError(f"expected text, found {_shown(value)}")


def _turns(messages: Any, roles: bool) -> Dialogue:
    """One speaker's consecutive messages are one turn. An assistant's opening answers nothing."""
    if isinstance(messages, str):  # a cell of a table
        try:
            messages = json.loads(messages or "[]")
        except (ValueError, RecursionError):
            raise InputError(f"messages must be a JSON list, not {excerpt(messages)}") from None
    if not isinstance(messages, list):
        raise InputError(f"messages must be a list, not {_shown(messages)}")
    check_messages(len(messages))
    turns: list[list[str]] = []
    speakers: list[str | None] = []
    for message in messages:
        speaker = None
        if isinstance(message, dict):
            if not (content := _fields(message, "content")):
                raise InputError(f"a message needs content or text; found {', '.join(message)}")
            if named := _fields(message, "speaker"):
                speaker = str(named["role"]).lower()
            message = content["content"]
        if roles and (speaker in _NOT_SPOKEN or (not turns and speaker in _ANSWERING)):
            continue
        if not (text := _text(message)):
            if speaker is None:
                break  # without speakers, the turns after a gap could not be told apart
        elif speaker is not None and [speaker] == speakers[-1:]:
            turns[-1].append(text)
        else:
            turns.append([text])
            speakers.append(speaker)
    named_all = tuple(filter(None, speakers)) if all(speakers) else ()
    return Dialogue(tuple("\n".join(parts) for parts in turns), named_all)
