"""OpenDialKG's files: the authors', or a split of their table with RHO's part of the graph."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from concept_io import StrPath, data_suffix, read_lines, read_list, read_table
from kg import Triple

from ._published import by_split, files_in, shaped, stem
from ._walks import DataSet, Said, Walk, triple_of

_Row = TypeVar("_Row")


class OpenDialKG(DataSet):
    NAME = "opendialkg"
    EXPECTED = (
        "opendialkg.csv, or its parts as train.csv, valid.csv and test.csv",
        "opendialkg_triples.txt, or entity2id.txt, relation2id.txt and files like test2id.txt",
    )

    def __init__(self, source: StrPath) -> None:
        files = files_in(source, ".csv", ".txt")
        tables = [path for path in files if data_suffix(path) == ".csv"]
        dialogues = by_split(tables)
        self._named = {stem(p).removeprefix("rho_"): p for p in files if p not in tables}
        self._numbered = [
            p for name, p in self._named.items() if re.fullmatch("(train|valid|test)2id", name)
        ]
        self._whole = self._named.get("opendialkg_triples")
        partial = self._numbered and {"entity2id", "relation2id"} <= self._named.keys()
        graph = [self._whole] if self._whole else list(self._named.values()) if partial else []
        super().__init__(source, dialogues or ({"train": tables} if tables else {}), graph)

    def conversations(self, path: Path) -> Iterator[list[Said]]:
        """A path belongs to the next message of whoever chose it."""
        for line, row in read_table(path, {"messages": {"messages"}}):
            said, chosen = [], defaultdict[str, list[Walk]](list)
            with shaped("a JSON list of OpenDialKG's messages", path, line):
                for event in json.loads(row["messages"]):
                    if event["type"] == "chat":
                        sender = event["sender"]
                        said.append(Said(sender, event["message"].strip(), chosen.pop(sender, [])))
                    elif steps := event.get("metadata", {}).get("path", [0, []])[1]:
                        walk = Walk(list(map(_stored, steps)), triple_of(steps[-1])[2])
                        chosen[event["sender"]].append(walk)
            yield said

    def triples(self) -> Iterator[Triple]:
        if self._whole:
            yield from _rows(self._whole, _stored)
        else:  # the paths come first, since the store keeps the first spelling of a name
            yield from self.annotated()
            yield from self.published()

    def annotated(self) -> Iterator[Triple]:
        for path in (path for _, paths in sorted(self.dialogues.items()) for path in paths):
            walks = (w for found in self.conversations(path) for said in found for w in said.walks)
            yield from (triple for walk in walks for triple in walk.triples)

    def published(self) -> Iterator[Triple]:
        """RHO's triples. Its names are in lower case, and the authors' list restores them."""
        listing = self._named.get("opendialkg_entities")
        cased = {name.lower(): name for name in (read_list(listing) if listing else ())}
        entities, relations = (
            dict(_rows(self._named[name], lambda cells: (cells[1], cells[0])))
            for name in ("entity2id", "relation2id")
        )

        def named(cells: list[str]) -> Triple:
            head, tail = (cased.get(entities[cell], entities[cell]) for cell in cells[:2])
            return _stored([head, relations[cells[2]], tail])

        for path in self._numbered:
            yield from _rows(path, named)


def _stored(step: Iterable[str]) -> Triple:
    """`~relation` is the inverse of `relation`."""
    head, relation, tail = triple_of(step)
    return (tail, relation[1:], head) if relation.startswith("~") else (head, relation, tail)


def _rows(path: Path, read: Callable[[list[str]], _Row]) -> Iterator[_Row]:
    """Split at tabs alone, since names hold quotation marks. The first line may be a count."""
    for number, line in read_lines(path):
        if line.strip() and not (number == 1 and line.strip().isdecimal()):
            with shaped("a row of OpenDialKG's graph, with tabs between its cells", path, number):
                row = read(line.rstrip("\r\n").split("\t"))
            yield row
