"""What a `Trunk` starts from: its concepts, and random, pretrained or inherited weights."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from concept_io import InputError, progress
from kg import Graph, Limits, Retriever, TransE, Vectors, cached_transe, concept_key, read_transe

from ..checkpoint import Checkpoint
from ..nn import Sizes, Trunk
from ..training import Survey, place_vectors, positions
from .graphs import counted, tie_breaker
from .inventory import Inventory, concept_positions

if TYPE_CHECKING:
    from .posts import PostConfig

log = logging.getLogger(__name__)

_MAX_RELATIONS = 255

Saved = Mapping[str, Any]


@dataclass(frozen=True)
class Names:
    """The name of each row of a network's tables, less the shared row 0 of the last two."""

    words: Sequence[str]
    concepts: Sequence[str]
    relations: Sequence[str]

    @classmethod
    def of(cls, checkpoint: Saved) -> "Names":
        inventory = Inventory.from_saved(checkpoint["inventory"])
        return cls(list(checkpoint["words"]), inventory.row_names, inventory.relations)

    @property
    def counts(self) -> dict[str, Any]:
        """As `Sizes` has them."""
        return {
            "num_words": len(self.words),
            "num_concepts": len(self.concepts) + 1,
            "num_relations": len(self.relations) + 1,
        }


@dataclass(frozen=True)
class Start:
    names: Names
    make_network: Callable[[Sizes], Trunk]
    word_log_probs: Tensor
    words: Vectors
    graph: TransE | None

    @torch.no_grad()
    def weights(self, sizes: Sizes, old: Saved | None, owner: Saved | None) -> dict[str, Any]:
        """A checkpoint's `sizes` and `model`, with all that fits of the `old` ones of `owner`."""
        network, names, keep_scale = self.make_network(sizes), self.names, not sizes.tie_output
        network.head.words.bias.copy_(self.word_log_probs)
        place_vectors(self.words, [(network.words.weight, names.words)], keep_scale)
        if self.graph:
            # One projection for both tables, so that head + relation stays near tail.
            vectors = {f"concept {name}": v for name, v in self.graph.concepts.items()}
            vectors |= {f"relation {name}": v for name, v in self.graph.relations.items()}
            tables = [
                (network.concepts.weight[1:], [f"concept {name}" for name in names.concepts]),
                (network.relations.weight[1:], [f"relation {name}" for name in names.relations]),
            ]
            place_vectors(vectors, tables, keep_scale, key=concept_key)
        weights = network.state_dict()
        if old and owner:
            carry_over(old["model"], Names.of(owner), weights, names)
        return {"sizes": asdict(sizes), "model": weights}


@torch.no_grad()
def carry_over(old: Saved, old_names: Names, new: Saved, names: Names) -> None:
    """Copy the `old` weights into the `new`, matching the rows of their tables by name."""
    # A concept or relation that the old model knew no vector for starts from the shared row.
    concepts = np.append(0, concept_positions(names.concepts, old_names.concepts) + 1)
    relations = np.append(0, concept_positions(names.relations, old_names.relations) + 1)
    tables = {"concepts.weight": concepts, "relations.weight": relations}
    words = positions(names.words, old_names.words)
    tables |= dict.fromkeys(["words.weight", "head.words.weight", "head.words.bias"], words)
    for key, weights in new.items():
        if key in tables:
            rows = torch.from_numpy(tables[key])
            weights[rows >= 0] = old[key][rows[rows >= 0]].to(weights.dtype)
        else:
            weights.copy_(old[key])


def take_inventory(
    config: "PostConfig", graph: Graph, survey: Survey, parent: Checkpoint | None
) -> Inventory:
    """Rank concepts by their frequency in responses, and give rows to those that training sees.

    :param graph: joined with all facts of the training conversations, if they have any.
    """
    inventory, base = counted(graph, survey, parent), graph._base or graph
    prior, seen = inventory.prior, inventory.folds.sum(0).astype(float)
    retriever = Retriever(graph, Limits(neighbours=config.kg_neighbours, two_hop=0), prior=prior)
    for concept, count in progress(survey.observed["in_posts"], "Counting concepts", "concepts"):
        seen[retriever.expand([concept]).concepts] += count
    # Facts' names count once for each conversation. Those that few have share the row that a new
    # conversation's names will get, and so train it.
    seen[base.num_concepts :], places = 0, concept_positions(list(survey.told), graph.concepts)
    np.add.at(seen, places[places >= 0], np.array(list(survey.told.values()))[places >= 0])
    commonest = np.argsort(-graph._relation_counts(), kind="stable")
    inventory = replace(
        inventory,
        fingerprint=base.fingerprint,
        relations=[graph.relations[relation] for relation in commonest],
        num_told=graph.num_concepts - base.num_concepts,
        told_relations=graph.relations[len(base.relations) :],
    )
    if parent:
        old = Inventory.from_saved(parent["inventory"])
        _, old_rows, new_share = old.match(graph)
        inventory = inventory.and_told(replace(old, prior=tie_breaker(old.prior)))
        had_row = np.append(old_rows, inventory.rows[len(seen) :]) > 0
        seen = np.pad(seen, (0, len(had_row) - len(seen)))
        seen += had_row * (config.min_concept_count + 0.5)
        new_relations = (concept_positions(graph.relations, old.relations) < 0).sum()
        new_relations /= len(graph.relations) or 1
        log.info(
            f"{new_share:.1%} of the graph's concepts and {new_relations:.1%} of its relations "
            "are new to --init-model."
        )
    own = np.argsort(-seen, kind="stable")[: config.max_concepts]
    own = own[seen[own] >= config.min_concept_count]
    rows = np.zeros(len(seen), np.int32)
    rows[own] = 1 + np.arange(len(own))
    relations = inventory.relations[:_MAX_RELATIONS]
    told = [relation for relation in inventory.told_relations if relation in relations]
    inventory = replace(inventory, rows=rows, relations=relations, told_relations=told)
    return inventory.keeping(((rows > 0) | (inventory.prior > 0))[base.num_concepts :])


def concept_vectors(config: "PostConfig", graph: Graph) -> TransE | None:
    if (choice := config.concept_embeddings) == "random":
        return None
    if choice == "transe":
        return cached_transe(graph, config.concept_size) if graph.num_triples else None
    vectors = read_transe(Path(choice))
    found = (concept_positions(graph.concepts, list(vectors.concepts)) >= 0).mean()
    if not found:
        raise InputError(f"holds a vector for no concept of {config.kg}", choice)
    log.info(f"{choice} has vectors for {found:.1%} of the graph's concepts.")
    return vectors
