"""KdConv's files: `train`, `dev`, `test` and `kb_DOMAIN`, in a folder for each domain."""

from collections.abc import Iterator
from pathlib import Path

from concept_io import StrPath, read_json, read_records
from kg import Triple

from ._published import by_split, files_in, shaped, stem
from ._walks import DataSet, Said, Walk, triple_of


class KdConv(DataSet):
    NAME = "kdconv"
    EXPECTED = ("train.json, dev.json or test.json", "a file such as kb_travel.json")

    def __init__(self, source: StrPath) -> None:
        files = files_in(source, ".json")
        dialogues = by_split(files)
        super().__init__(source, dialogues, [p for p in files if stem(p).startswith("kb_")])

    def conversations(self, path: Path) -> Iterator[list[Said]]:
        """Each of a message's `attrs` is a path of one triple."""
        for line, dialogue in read_records(path):
            said = []
            with shaped("a dialogue of KdConv", path, line):
                for place, message in enumerate(dialogue["messages"]):
                    used = message.get("attrs") or ()
                    triples = [triple_of([a["name"], a["attrname"], a["attrvalue"]]) for a in used]
                    walks = [Walk([triple], triple[2]) for triple in triples]
                    said.append(Said(place, message["message"].strip(), walks))
            yield said

    def triples(self) -> Iterator[Triple]:
        for path in self.graph_files:
            with shaped("an object with a list of triples for each entity", path, None):
                triples = [triple_of(row) for rows in read_json(path).values() for row in rows]
            yield from triples
