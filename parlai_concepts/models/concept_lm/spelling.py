"""A batch's concepts as the base's tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kg import Graph, Ids, Subgraph

from ...nn import GraphIndex, PackedGraph
from ...pipelines.steering import holds_any
from ...replies import Steering
from .subwords import Subwords

FORMS = 6  # as the graph has it, to begin a sentence, and as a title; each spaced and then bare
LONGEST = 16  # tokens. A longer name is not copied.
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")

Spellings = NDArray[np.int32]  # [names, FORMS, LONGEST], padded with 0
Source = tuple[Sequence[str], Spellings]


def spell(subwords: Subwords, names: Sequence[str]) -> Spellings:
    cases = list(map(_cases, names))
    texts = [text for found in cases for text in found]
    both = zip(subwords.spaced(texts), subwords.bare(texts), strict=True)
    table = np.zeros((len(names), FORMS, LONGEST), np.int32)
    for row, found in zip(table, cases, strict=True):
        forms = (ids for _ in found for ids in next(both))
        for form, ids in zip(row, forms, strict=False):
            if len(ids) <= LONGEST:
                form[: len(ids)] = ids
    return table


def _cases(name: str) -> list[str]:
    """`130 km` and `iPhone` have no other spelling."""
    if name != name.lower() or any(map(str.isdigit, name)):
        return [name]
    return list(dict.fromkeys([name, name[:1].upper() + name[1:], _title(name)]))


def _title(name: str) -> str:
    return " ".join(word[:1].upper() + word[1:] for word in name.split(" "))


def offered(
    subwords: Subwords, sources: Sequence[Sequence[Source]], steerings: Sequence[Steering]
) -> Tensor:
    """Each example's sources, and then what it favours, without what it avoids.

    :return: [batch, concepts, forms, tokens]; each source is padded to its longest.
    """
    favoured = (_cased(subwords, steering.favour) for steering in steerings)
    rows = [[*own, (f, spell(subwords, f))] for own, f in zip(sources, favoured, strict=True)]
    widths = [max(len(names) for names, _ in column) for column in zip(*rows, strict=True)]
    spellings = np.zeros((len(rows), sum(widths), FORMS, LONGEST), np.int32)
    for row, own, (_, avoid) in zip(spellings, rows, steerings, strict=True):
        for start, (names, table) in zip(accumulate(widths, initial=0), own, strict=False):
            row[start:][: len(names)] = table
            if avoid:
                row[[start + n for n, name in enumerate(names) if holds_any(name, avoid)]] = 0
    used = spellings.max((0, 1), initial=0).nonzero()
    forms, tokens = (int(places.max(initial=0)) + 1 for places in used)
    return torch.from_numpy(spellings[:, :, :forms, :tokens].copy())


def _cased(subwords: Subwords, names: Sequence[str]) -> list[str]:
    """In lower case, unless a name has capitals that `spell` would not give it again."""
    lower = subwords.detokenized  # then the model writes no capitals at all
    return [name.lower() if lower or name in _cases(name.lower()) else name for name in names]


class Speller:
    """Spells each of a graph's concepts when it first comes up."""

    def __init__(self, subwords: Subwords, graph: Graph | None) -> None:
        self.subwords = subwords
        self._names, relations = (graph.concepts, graph.relations) if graph else ([], ["none"])
        count = len(self._names)
        self._table = np.zeros((count, FORMS, LONGEST), np.int32)  # untouched pages cost nothing
        self._spelled = np.zeros(count, bool)
        words = [_WORD_BREAK.sub(" ", name).strip().lower() or name for name in relations]
        self.relations = spell(subwords, words)[:, 0]
        ids = (np.arange(count), np.arange(len(relations)), np.zeros(count, np.int64))
        self.index = GraphIndex(graph, *ids, 1, len(relations))

    def source(self, concepts: Ids) -> Source:
        if len(new := concepts[~self._spelled[concepts]]):
            self._table[new] = spell(self.subwords, [self._names[concept] for concept in new])
            self._spelled[new] = True
        return [self._names[concept] for concept in concepts.tolist()], self._table[concepts]


@dataclass(frozen=True)
class Offer:
    """An example's `concepts` are its central ones, its two-hop ones and its favoured ones."""

    graph: PackedGraph
    names: Tensor  # [nodes and then two-hop concepts, tokens]
    priors: Tensor  # of the same
    relations: Tensor  # [relations, tokens]
    spellings: Tensor  # [batch, concepts, forms, tokens]

    @classmethod
    def of(
        cls,
        spellers: Sequence[Speller],
        subgraphs: Sequence[Subgraph],
        steerings: Sequence[Steering],
        priors: Sequence[NDArray[np.float32]],
    ) -> "Offer":
        """:param priors: for each example, that of every concept of its graph."""
        distinct = list(dict.fromkeys(spellers))
        relations = np.concatenate([speller.relations for speller in distinct])
        firsts = accumulate((len(speller.relations) for speller in distinct), initial=0)
        indexes = {
            s: replace(
                s.index,
                relation_rows=s.index.relation_rows + first,
                num_relation_rows=len(relations),
            )
            for s, first in zip(distinct, firsts, strict=False)
        }
        graph = indexes[spellers[0]].pack(subgraphs, [indexes[speller] for speller in spellers])
        hops = [np.split(subgraph.concepts, [subgraph.num_central]) for subgraph in subgraphs]
        sources = [list(map(s.source, own)) for s, own in zip(spellers, hops, strict=True)]
        names = np.concatenate([own[hop][1][:, 0] for hop in (0, 1) for own in sources])
        by_hop = [p[own[hop]] for hop in (0, 1) for p, own in zip(priors, hops, strict=True)]
        parts = [torch.from_numpy(part) for part in (names, np.concatenate(by_hop), relations)]
        return cls(graph, *parts, offered(spellers[0].subwords, sources, steerings))  # type: ignore[call-arg]

    def to(self, device: torch.device) -> "Offer":
        return Offer(*(part.to(device) for part in vars(self).values()))
