"""Readers of the layouts in which the Ubuntu Dialogue Corpus is published."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path, PurePath

from concept_io import (
    Dialogue,
    InputError,
    archive_members,
    check_messages,
    column_key,
    damage_named,
    data_suffix,
    excerpt,
    from_messages,
    group_messages,
    holds_json,
    read_dialogues,
    read_lines,
    read_table,
)

from ._record import Record

Named = tuple[str, Record]  # with `FOLDER/N.tsv`, in the layouts that have such names
Reader = Callable[[Path], Iterator[Named]]

_RANKING = {"context": {"context"}, "truth": {"groundtruthutterance"}}
_DISTRACTORS = {f"distractor{i}": {f"distractor{i}"} for i in range(100)}
_LABELLED = {"context": {"context"}, "utterance": {"utterance"}, "label": {"label"}}
_KAGGLE = {"conversation": {"dialogueid"}, "speaker": {"from"}, "text": {"text"}}
_LABELS = {"1": True, "1.0": True, "1,0": True, "true": True,
           "0": False, "0.0": False, "0,0": False, "false": False}  # fmt: skip
_LOGGED = re.compile(r"\d{4}-\d\d-\d\d[T ][^\t]*\t[^\t]*\t[^\t]*\t")
_HEAD_LINES = 50


def reader_of(path: Path) -> Reader:
    """The reader of a file, going by how it starts."""
    if data_suffix(path) in (".tar", ".tgz"):
        return read_archive
    filled = (entry for entry in read_lines(path) if entry[1].strip())
    if not (head := list(islice(filled, _HEAD_LINES))):
        raise InputError("the file is empty", path)
    if _LOGGED.match(head[0][1]):
        return read_log
    if holds_json(path):
        return read_json_lines
    for _, line in head:
        if "__eou__" in line:
            break
        headers = set(map(column_key, re.split("[\t,;|]", line)))
        if "dialogueid" in headers:
            return read_kaggle
        if headers & {"context", "utterance", "groundtruthutterance"}:
            return read_ranking
    if data_suffix(path) not in (".csv", ".tsv"):
        if all(line.rstrip().endswith("__eot__") for _, line in head) and _partner(path):
            return read_pairs
        if any("__eot__" in line for _, line in head):
            return read_text
    expected = "a v2 CSV file, the Kaggle table, a dialogue's TSV file, Serban's text or JSON Lines"
    cause = f"unknown layout: expected {expected}; found {excerpt(head[0][1])}"
    raise InputError(cause, path, head[0][0])


def _turn(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, text.replace("__eot__", "").split("__eou__"))))


def _turns(text: str) -> list[str]:
    return list(filter(None, map(_turn, text.split("__eot__"))))


def _pair(context: str, response: str, distractors: Iterable[str] = ()) -> Named:
    turns = [*_turns(context), _turn(response)]
    responses = [len(turns) - 1] if turns[-1] and len(turns) > 1 else []
    return "", Record(turns, responses, list(filter(None, map(_turn, distractors))))


def _whole(dialogue: Dialogue) -> Named:
    responses = range(1, len(dialogue.turns) if all(dialogue.turns) else 0)
    return dialogue.name, Record(dialogue.turns, responses)


def read_ranking(path: Path) -> Iterator[Named]:
    """The v2 CSV files. A row with label 0 holds a random turn from elsewhere."""
    for line, row in read_table(path, _RANKING, _LABELLED, optional=_DISTRACTORS):
        if "truth" in row:
            distractors = (text for column, text in row.items() if column in _DISTRACTORS)
            yield _pair(row["context"], row["truth"], distractors)
        elif (true := _LABELS.get(row["label"].lower())) is None:
            raise InputError(
                f"expected the label 0 or 1, found {excerpt(row['label'])}", path, line
            )
        elif true:
            yield _pair(row["context"], row["utterance"])


def read_kaggle(path: Path) -> Iterator[Named]:
    rows = read_table(path, _KAGGLE, optional={"folder": {"folder"}, "time": {"date"}})
    # A dialogue's number is unique only within its folder. Some messages lack their sender.
    named = (
        (line, row | {"conversation": f"{row.get('folder', '')}/{row['conversation']}"})
        for line, row in rows
        if row["speaker"]
    )
    return map(_whole, group_messages(path, named))


def read_log(path: Path) -> Iterator[Named]:
    yield _log(path, read_lines(path))


def read_archive(path: Path) -> Iterator[Named]:
    """`ubuntu_dialogs.tgz`, without unpacking its two million files."""
    for name, member in archive_members(path):
        if name.endswith(".tsv") and not PurePath(name).name.startswith("."):
            with damage_named(path):
                lines = member.read().decode("utf-8-sig", "replace").split("\n")
            yield _log(path / name, enumerate(lines, 1))


def _log(path: Path, lines: Iterable[tuple[int, str]]) -> Named:
    messages = []
    for number, line in lines:
        if line.strip():
            if len(cells := line.split("\t", 3)) < 4:
                cause = "expected time, sender, recipient and text, separated by tabs"
                raise InputError(f"{cause}; found {excerpt(line)}", path, number)
            messages.append((cells[1], cells[3]))
            check_messages(len(messages), path, number)
    return _whole(from_messages(messages, f"{path.parent.name}/{path.name}"))


def read_json_lines(path: Path) -> Iterator[Named]:
    return map(_whole, read_dialogues([path], roles=False))


def read_text(path: Path) -> Iterator[Named]:
    """A dialogue on each line, as in Serban's `raw_training_text.txt`."""
    return (_whole(Dialogue(tuple(_turns(line)))) for _, line in read_lines(path) if line.strip())


def partner_of(path: Path) -> Path:
    """Where the responses to Serban's contexts are."""
    return path.with_name(path.name.replace("contexts", "responses"))


def _partner(path: Path) -> bool:
    if "contexts" in path.name and not partner_of(path).exists():
        raise InputError(f"holds contexts, but {partner_of(path).name} is not beside it", path)
    return "contexts" in path.name


def read_pairs(path: Path) -> Iterator[Named]:
    """Serban's `raw_testing_contexts.txt`, with the responses beside it."""
    partner = partner_of(path)
    for context, response in zip_longest(read_lines(path), read_lines(partner)):
        if context and response:
            yield _pair(context[1], response[1])
        elif (spare := context or response)[1].strip():
            longer, shorter = (path, partner) if context else (partner, path)
            raise InputError(f"{shorter.name} ends before this line", longer, spare[0])
