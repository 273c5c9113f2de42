"""KVRET's files: the authors', ConvLab's archive, and DF-Net's gold entities."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from concept_io import (
    InputError,
    StrPath,
    archive_members,
    data_suffix,
    read_lines,
    read_records,
    split_named_by,
)
from parlai_concepts.replies import Facts, facts_of

from ._published import files_in, shaped, stem
from ._record import Record
from ._splits import SPLITS

_RELATIONS = {
    "poi": {"poi_type": "type", "distance": "distance", "traffic_info": "traffic", "address": None},
    "event": dict.fromkeys(["time", "date", "room", "agenda", "party"]),
    "location": dict.fromkeys(
        ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
    ),
}
_FORECAST = re.compile(r"(.+), low of (.+), high of (.+)")
_ORDINALS = dict(enumerate(["", "second ", "third ", "fourth ", "fifth ", "sixth "], 1))
_DIALOGUE = "a dialogue of KVRET"


class Source(NamedTuple):
    dialogues: dict[str, Path]  # by split, as is `gold`
    gold: dict[str, Path]
    entities: Path | None

    @classmethod
    def at(cls, source: StrPath) -> "Source":
        named = {stem(path): path for path in files_in(source, ".json", ".txt")}
        folder = Path(source).expanduser()
        archives = [folder] if folder.is_file() else sorted(folder.rglob("*data.zip"))
        dialogues = dict.fromkeys(SPLITS, archives[0]) if archives and _zipped(archives[0]) else {}
        gold = {}
        for name, path in named.items():
            if re.fullmatch("kvret_(train|dev|test)_public", name):
                dialogues[str(split_named_by(name))] = path
            elif re.fullmatch("(dfnet_)?(dev|test)", name) and data_suffix(path) == ".txt":
                gold[str(split_named_by(name))] = path
        if not dialogues:
            expected = "kvret_train_public.json and its like, or ConvLab's data.zip"
            raise InputError(f"expected {expected}", source)
        return cls(dialogues, gold, named.get("kvret_entities"))

    def records(self, split: str) -> Iterator[Record]:
        path = self.dialogues[split]
        records = _from_archive(path, split) if _zipped(path) else _from_authors(path)
        return _with_gold(list(records), self.gold[split]) if split in self.gold else records


def _zipped(path: Path) -> bool:
    return path.name.lower().endswith("data.zip")


def _from_authors(path: Path) -> Iterator[Record]:
    for line, dialogue in read_records(path):
        with shaped(_DIALOGUE, path, line):
            scenario = dialogue["scenario"]
            turns = [turn["data"]["utterance"] for turn in dialogue["dialogue"]]
            record = _record(turns, scenario["kb"]["items"] or [], scenario["task"]["intent"])
        yield record


def _from_archive(path: Path, split: str) -> Iterator[Record]:
    texts = [file.read() for name, file in archive_members(path) if name.endswith("dialogues.json")]
    with shaped("ConvLab's archive of KVRET, with data/dialogues.json", path, None):
        for dialogue in json.loads(texts[0]):
            if split_named_by(dialogue["data_split"]) == split:
                turns, domain = dialogue["turns"], dialogue["domains"][0]
                table: list[Any] = turns[1]["db_results"].get(domain, []) if turns[1:] else []
                yield _record([turn["utterance"] for turn in turns], table, domain)


def _record(utterances: Sequence[str], table: Sequence[Mapping[str, str]], domain: str) -> Record:
    """As in the published evaluation, turns pair by their places, and a pair needs both texts."""
    texts = [" ".join(text.split()) for text in utterances]
    pairs = filter(all, zip(texts[::2], texts[1::2], strict=False))
    turns = [text for pair in pairs for text in pair]
    responses = range(1, len(turns), 2)
    notes = [{"domain": domain} for _ in responses]
    return Record(turns, responses, facts=table_facts(table), annotations=notes)


def table_facts(table: Sequence[Mapping[str, str]]) -> Facts:
    """The second row of one name has relations such as `second time`, so that rows stay apart."""
    facts: list[tuple[str, str, str]] = []
    seen: Counter[str] = Counter()
    for row in table:
        key = next((key for key in _RELATIONS if key in row), "poi")
        seen[name := row[key]] += 1
        nth = _ORDINALS.get(seen[name], f"row {seen[name]} ")
        if "today" in row:
            facts.append(("today", "is", row["today"]))
        for column, renamed in _RELATIONS[key].items():
            relation, value = nth + (renamed or column), row.get(column, "-")
            if forecast := _FORECAST.fullmatch(value):
                ends = zip(["", " low", " high"], forecast.groups(), strict=True)
                facts += [(name, relation + end, part) for end, part in ends]
            elif value.strip() not in ("", "-"):
                facts.append((name, relation, value))
    return facts_of(list(dict.fromkeys(facts)))


def read_gold(path: Path) -> list[list[tuple[str, list[str]]]]:
    """Each dialogue's responses in DF-Net's form, with their entities."""
    dialogues: list[list[tuple[str, list[str]]]] = []
    for number, line in read_lines(path):
        if line.startswith("#"):
            dialogues.append([])
        elif line.strip() and not line.startswith("0 "):
            with shaped("a turn, a response and its entities, with tabs between", path, number):
                _, response, entities = line.strip().split("\t")
                dialogues[-1].append((response, sorted(set(re.findall("'([^']+)'", entities)))))
    return dialogues


def _with_gold(records: Sequence[Record], path: Path) -> Iterator[Record]:
    gold = read_gold(path)
    if list(map(len, gold)) != [len(record.responses) for record in records]:
        raise InputError("does not have the dialogues and turns of the split that it names", path)
    for record, turns in zip(records, gold, strict=True):
        notes = zip(record.annotations, turns, strict=True)
        yield record._replace(annotations=[{**n, "entities": found} for n, (_, found) in notes])
