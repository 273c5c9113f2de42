"""Data sets with one graph, whose turns are annotated with paths through it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import ClassVar, NamedTuple

from concept_io import InputError, StrPath, cached_folder, label_cached
from kg import Graph, Triple, write_store
from parlai_concepts.replies import LONGEST_PART

from ._corpus_cache import cache_key
from ._record import Record


class Walk(NamedTuple):
    triples: list[Triple]  # in the order walked, each in the graph's direction
    end: str


class Said(NamedTuple):
    speaker: object
    text: str
    walks: Sequence[Walk]


class DataSet(ABC):
    """:param source: the folder of its files."""

    NAME: ClassVar[str]
    EXPECTED: ClassVar[tuple[str, str]]  # the files of the dialogues, and of the graph

    def __init__(
        self, source: StrPath, dialogues: dict[str, list[Path]], graph_files: list[Path]
    ) -> None:
        if not dialogues:
            raise InputError(f"expected {self.EXPECTED[0]}", source)
        if "train" not in dialogues and "valid" in dialogues:  # so both are carved from it
            dialogues["train"] = dialogues.pop("valid")
        self.source, self.dialogues, self.graph_files = source, dialogues, graph_files

    @abstractmethod
    def conversations(self, path: Path) -> Iterator[list[Said]]: ...

    @abstractmethod
    def triples(self) -> Iterator[Triple]: ...

    def records(self) -> Iterator[tuple[str, Record]]:
        """Both sides respond."""
        for home, paths in sorted(self.dialogues.items()):
            for conversation in (found for path in paths for found in self.conversations(path)):
                spoken = (said for said in conversation if said.text.strip())
                runs = [list(run) for _, run in groupby(spoken, lambda said: said.speaker)]
                turns = ["\n".join(said.text.strip() for said in run) for run in runs]
                notes = [_note(walk for said in run for walk in said.walks) for run in runs[1:]]
                yield home, Record(turns, range(1, len(turns)), annotations=notes)

    def write_graph(self, folder: Path) -> None:
        if not self.graph_files:
            raise InputError(f"has no graph; expected {self.EXPECTED[1]}", self.source)
        write_store(filter(all, self.triples()), folder, self.source)

    def graph(self) -> Graph:
        """Through the cache."""

        def build(folder: Path) -> None:
            self.write_graph(folder)
            label_cached(folder, self.graph_files)

        key = cache_key({**self.dialogues, "graph": self.graph_files}, [])
        return Graph(cached_folder(f"graphs/{self.NAME}-{key}", build))


def triple_of(parts: Iterable[str]) -> Triple:
    """Cut to the length that a fact may have, alike in the graph and in paths."""
    head, relation, tail = (" ".join(part.split())[:LONGEST_PART].strip() for part in parts)
    return head, relation, tail


def _note(walks: Iterable[Walk]) -> dict[str, object]:
    whole = {tuple(w.triples): w.end for w in walks if w.triples and all(map(all, w.triples))}
    return {"paths": list(whole), "ends": list(whole.values())} if whole else {}
