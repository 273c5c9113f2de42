"""What a checkpoint knows of its graph. Everything in it is matched by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kg import Graph, Ids, concept_key

from ..nn import GraphIndex
from ..training import positions
from ..vocabulary import Vocabulary


def concept_positions(names: Sequence[str], among: Sequence[str]) -> Ids:
    """Where each of `names` stands `among` others, whatever its case; -1 if nowhere."""
    return positions(names, among, concept_key)


@dataclass(frozen=True)
class Inventory:
    fingerprint: str
    concepts: list[str]  # all of the graph's, and then `num_told` more
    prior: NDArray[np.float32]  # by concept: how many training responses mention it
    rows: Ids  # by concept: its row in the concept table, or the shared row 0
    relations: list[str]  # the names of rows 1 and up in the relation table
    # For training: the part of `prior` that comes from each fold of the responses.
    folds: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    # What the graph lacks, and the facts of training conversations have brought.
    num_told: int = 0
    told_relations: list[str] = field(default_factory=list)

    @classmethod
    def empty(cls) -> "Inventory":
        return cls("", [], np.zeros(0, np.float32), np.zeros(0, np.int32), [])

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "Inventory":
        concepts = saved["concepts"].split("\n")[:-1]
        prior, rows = saved["prior"].numpy(), saved["rows"].numpy()
        if not len(concepts) == len(prior) == len(rows):
            raise ValueError("its concepts, prior and rows differ in number")
        folds = saved.get("folds", torch.zeros(0)).numpy()
        told = saved.get("num_told", 0), saved.get("told_relations", [])
        return cls(saved["fingerprint"], concepts, prior, rows, saved["relations"], folds, *told)

    def to_saved(self) -> dict[str, Any]:
        return {
            "fingerprint": self.fingerprint,
            # One string, which loads many times faster than a list of them.
            "concepts": "".join(name.replace("\n", " ") + "\n" for name in self.concepts),
            "prior": torch.tensor(self.prior, dtype=torch.float32),
            "rows": torch.tensor(self.rows, dtype=torch.int32),
            "relations": self.relations,
            "folds": torch.tensor(self.folds),
            "num_told": self.num_told,
            "told_relations": self.told_relations,
        }

    def leaving_out(self, fold: int) -> "Inventory":
        """With the prior of the other folds, at the scale of the whole."""
        scale = len(self.folds) / (len(self.folds) - 1)
        other = replace(self, prior=(self.prior - self.folds[fold]) * np.float32(scale))
        vars(other)["_known"] = self._known
        return other

    @property
    def row_names(self) -> list[str]:
        """The names of rows 1 and up in the concept table."""
        own = self.rows.nonzero()[0]
        return [self.concepts[concept] for concept in own[self.rows[own].argsort()]]

    @property
    def told_names(self) -> list[str]:
        """The concepts and relations that only conversations' facts have brought."""
        return self.concepts[len(self.concepts) - self.num_told :] + self.told_relations

    @cached_property
    def _known(self) -> dict[Any, Any]:
        """What is the same for all facts that join one graph. `leaving_out` passes it on."""
        return {}

    def _find(self, names: Sequence[str], relations: bool = False) -> Ids:
        if names and relations not in self._known:
            among = self.relations if relations else self.concepts
            self._known[relations] = {concept_key(name): i for i, name in enumerate(among)}
        return np.array([self._known[relations].get(concept_key(n), -1) for n in names], np.int64)

    def _by_concept(self, graph: Graph, what: Any, make: Callable[[Graph, int], Ids]) -> Ids:
        """`make` gives a value for each concept from a first one on. Facts add only their own."""
        if base := graph._base:
            known = self._by_concept(base, what, make)
            return np.concatenate([known, make(graph, base.num_concepts)])
        digest, found = self._known.get(what, (None, None))
        if digest != graph._digest:
            self._known[what] = graph._digest, (found := make(graph, 0))
        return np.asarray(found)

    def _places(self, graph: Graph, first: int) -> Ids:
        if not first and graph.fingerprint == self.fingerprint:
            return np.arange(graph.num_concepts)
        return self._find(graph.concepts[first:])

    def match(self, graph: Graph | None) -> tuple[NDArray[np.float32], Ids, float]:
        """The prior and the row of each of `graph`'s concepts, and the share that is new."""
        if graph is None:
            return self.prior[:0], self.rows[:0], 0.0
        found = self._by_concept(graph, "places", self._places)
        prior = np.append(self.prior, np.float32(0))[found]  # -1 picks the zero
        return prior, np.append(self.rows, 0)[found], (found < 0).sum().item() / (len(found) or 1)

    def index(self, graph: Graph | None, rows: Ids, vocabulary: Vocabulary) -> GraphIndex:
        """`graph` as seen by a model with this inventory, these concept rows and these words."""
        words, split = vocabulary.ids, vocabulary.split

        def as_words(graph: Graph, first: int) -> Ids:
            names = graph.concepts[first:]
            spelled = (n if n.isascii() and n.isalnum() else " ".join(split(n)) for n in names)
            return np.array([words.get(name.lower(), -1) for name in spelled], np.int64)

        word_ids = self._by_concept(graph, vocabulary, as_words) if graph else self._find([])
        relation_rows = self._find(graph.relations if graph else [], relations=True) + 1
        return GraphIndex(graph, rows, relation_rows, word_ids, len(words), len(self.relations) + 1)

    def keeping(self, kept: NDArray[np.bool_]) -> "Inventory":
        """With just these of the concepts that facts have brought."""
        places = np.r_[np.ones(len(self.concepts) - self.num_told, bool), kept].nonzero()[0]
        return replace(
            self,
            concepts=[self.concepts[place] for place in places],
            prior=self.prior[places],
            rows=_renumbered(self.rows[places]),
            folds=self.folds[:, places] if len(self.folds) else self.folds,
            num_told=int(kept.sum()),
        )

    def and_told(self, other: "Inventory") -> "Inventory":
        """Also with what facts have brought to `other` and this lacks, as it is there."""
        first = len(other.concepts) - other.num_told
        places = first + np.flatnonzero(self._find(other.concepts[first:]) < 0)
        lacking = self._find(other.told_relations, relations=True) < 0
        relations = list(compress(other.told_relations, lacking))
        return replace(
            self,
            concepts=self.concepts + [other.concepts[place] for place in places],
            prior=np.append(self.prior, other.prior[places]),
            rows=_renumbered(np.append(self.rows, other.rows[places])),
            relations=self.relations + relations,
            folds=np.pad(self.folds, [(0, 0), (0, len(places))]) if len(self.folds) else self.folds,
            num_told=self.num_told + len(places),
            told_relations=self.told_relations + relations,
        )

    def barring(self, graph: Graph | None, unwanted: Callable[[str], bool]) -> "Inventory":
        """A published graph cannot be edited, so unwanted concepts get a prior that bars them.

        What is unwanted and came from facts is forgotten.
        """
        if not graph and not self.told_names:
            return self
        names, (prior, rows, _) = graph.concepts if graph else [], self.match(graph)
        barred = np.array(list(map(unwanted, names)), bool)
        prior = np.where(barred, np.float32("-inf"), prior)
        relations = [r for r in self.relations if not (r in self.told_relations and unwanted(r))]
        told = [relation for relation in self.told_relations if relation in relations]
        new = Inventory(graph.fingerprint if graph else "", names, prior, rows * ~barred, relations)
        new = replace(new, told_relations=told).and_told(replace(self, told_relations=told))
        return new.keeping(np.array([not unwanted(n) for n in new.concepts[len(names) :]], bool))


def _renumbered(rows: Ids) -> Ids:
    """Without gaps, in the same order."""
    return np.unique(np.append(0, rows), return_inverse=True)[1][1:]
