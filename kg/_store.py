"""The graph store: a folder of arrays that is memory-mapped, so processes share its pages."""

import hashlib
import io
import json
import unicodedata
from array import array
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from concept_io import InputError, StrPath, read_json

Triple = tuple[str, str, str]
Ids = NDArray[np.signedinteger[Any]]

FORMAT = "parlai-concepts graph"
VERSION = 1
MANIFEST = "graph.json"
_NAMES = "concepts.txt"


class Graph:
    """An opened store. Get one from `open_graph` or `build_graph`.

    Concepts, relations and triples are numbered in the order of their names, so the numbers
    and the fingerprint do not depend on the order of the source's rows.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        manifest = self._read_manifest()
        self.fingerprint: str = manifest["fingerprint"]
        self.relations: list[str] = manifest["relations"]
        self.num_concepts: int = manifest["concepts"]
        self.num_triples: int = manifest["triples"]
        # Head, relation and tail of each triple.
        self._triples = self._map("triples", (self.num_triples, 3))
        # Each concept's edges, both ways: the concept at the other end, and the triple.
        self._offsets = self._map("offsets", (self.num_concepts + 1,))
        self._neighbours = self._map("neighbours", (2 * self.num_triples,))
        self._edges = self._map("edges", (2 * self.num_triples,))

    def __reduce__(self) -> tuple[type["Graph"], tuple[Path]]:
        return Graph, (self.path,)

    @cached_property
    def concepts(self) -> list[str]:
        """The name of each concept, by id."""
        path = self.path / _NAMES
        try:
            names = path.read_bytes().decode().split("\n")[:-1]
        except (OSError, UnicodeDecodeError):
            names = []
        if len(names) != self.num_concepts:
            raise InputError("missing or damaged; build the graph store again", path)
        return names

    def triple(self, triple_id: int) -> Triple:
        """The names in one triple."""
        head, relation, tail = self._triples[triple_id]
        return self.concepts[head], self.relations[relation], self.concepts[tail]

    def neighbours(self, concept: int) -> Ids:
        """The concept at the other end of each of a concept's triples."""
        return self._neighbours[self._offsets[concept] : self._offsets[concept + 1]]

    def _load(self, concepts: Ids) -> None:
        """Have these concepts' edges and their triples at hand. A store always has."""

    def _edge_places(self, concepts: Ids) -> tuple[Ids, Ids]:
        """Where these concepts' edges lie in the arrays, and whose each is."""
        sizes = self._offsets[concepts + 1] - self._offsets[concepts]
        shifts = (self._offsets[concepts + 1] - sizes.cumsum()).repeat(sizes)
        return np.arange(len(shifts)) + shifts, concepts.repeat(sizes)

    def _relation_counts(self) -> Ids:
        return np.bincount(self._triples[:, 1])

    def _read_manifest(self) -> dict[str, Any]:
        path = self.path / MANIFEST
        manifest = read_json(path)
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise InputError("not the manifest of a graph store", path)
        if manifest.get("version") != VERSION:
            found = manifest.get("version")
            cause = (
                f"graph store version {found} needs a newer parlai-concepts; this reads {VERSION}"
            )
            raise InputError(cause, path)
        kinds = {"fingerprint": str, "relations": list, "concepts": int, "triples": int}
        for key, kind in kinds.items():
            if not isinstance(manifest.get(key), kind):
                raise InputError(f"damaged: {key!r} is missing; build the store again", path)
        return manifest

    def _map(self, name: str, shape: tuple[int, ...]) -> Ids:
        path = self.path / f"{name}.npy"
        try:
            # A plain view, because slicing the memmap subclass is several times slower.
            mapped = np.asarray(np.load(path, mmap_mode="r"))
        except (OSError, ValueError, EOFError):
            mapped = None
        if mapped is None or mapped.shape != shape or mapped.dtype.kind != "i":
            raise InputError("missing or damaged; build the graph store again", path)
        return mapped


def concept_key(name: str) -> str:
    """What two spellings of one concept share: `Ice_Cream` and `ice cream` are the same."""
    return _concept_name(name).lower()


def _concept_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").split()) or name.strip()


class _Numbering(dict[str, int]):
    """Numbers names as they arrive. Spellings that differ in case share the first one's."""

    def __init__(self, of_concepts: bool) -> None:
        self.of_concepts = of_concepts
        self.names: list[str] = []

    def __missing__(self, spelling: str) -> int:
        name = _concept_name(spelling) if self.of_concepts else " ".join(spelling.split())
        number = self[spelling] = self.setdefault(name.lower(), len(self.names))
        if number == len(self.names):
            self.names.append(name)
        return number

    def sort(self, numbers: Ids) -> tuple[list[str], Ids]:
        """The names that `numbers` uses, in order, and `numbers` renumbered to match."""
        used = sorted(np.unique(numbers).tolist(), key=lambda i: self.names[i].lower())
        renumbered = np.zeros(len(self.names), np.int32)
        renumbered[used] = np.arange(len(used))
        return [self.names[i] for i in used], renumbered[numbers]


def write_store(triples: Iterable[Triple], folder: Path, source: StrPath) -> None:
    """Fill `folder` with a store of the distinct triples that join two different concepts."""
    concept_ids, relation_ids = _Numbering(of_concepts=True), _Numbering(of_concepts=False)
    flat = array("i")
    for head, relation, tail in triples:
        flat.extend((concept_ids[head], relation_ids[relation], concept_ids[tail]))
    table: Ids = np.array(flat, np.int32).reshape(-1, 3)
    table = table[table[:, 0] != table[:, 2]]
    if not len(table):
        raise InputError("holds no triple that joins two concepts", source)
    concepts, table[:, ::2] = concept_ids.sort(table[:, ::2])
    relations, table[:, 1] = relation_ids.sort(table[:, 1])
    table = table[np.lexsort(table.T[::-1])]
    table = table[np.append(True, (table[1:] != table[:-1]).any(axis=1))]

    near = np.concatenate([table[:, 0], table[:, 2]])
    far = np.concatenate([table[:, 2], table[:, 0]])
    order = np.lexsort((far, near))
    arrays = {
        "triples": table.astype("<i4"),
        "offsets": np.append(0, np.bincount(near).cumsum()).astype("<i8"),
        "neighbours": far[order].astype("<i4"),
        "edges": (order % len(table)).astype("<i4"),
    }
    for name, values in arrays.items():
        # Given a real file, NumPy overlooks a disk that fills up during the last block.
        np.save(content := io.BytesIO(), values)
        (folder / f"{name}.npy").write_bytes(content.getbuffer())
    names = "".join(f"{name}\n" for name in concepts).encode(errors="replace")
    (folder / _NAMES).write_bytes(names)
    content = names + json.dumps(relations).encode() + arrays["triples"].tobytes()
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "fingerprint": hashlib.sha256(content).hexdigest(),
        "concepts": len(concepts),
        "triples": len(table),
        "relations": relations,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
