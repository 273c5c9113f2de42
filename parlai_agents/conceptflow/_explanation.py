"""Which concepts a reply holds, and how the post leads to each."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kg import Subgraph

from ..core._search_loop import Trail
from ._packed_graph import GraphIndex
from ._trunk import Notes


def explain(
    index: GraphIndex, subgraph: Subgraph, reply: Sequence[int], trail: Trail
) -> list[dict[str, Any]]:
    """The `concepts` of a reply. Of several paths, the attention picks one."""
    if index.graph is None:
        return []
    ids, concepts = index.extended_ids(subgraph), []
    for position, notes in _written(index, subgraph, reply, trail):
        word, path = ids[position], subgraph.path(position, notes.central_scores.numpy())
        columns = np.flatnonzero(ids == word)
        columns[columns >= subgraph.num_central] += len(notes.central_scores) - subgraph.num_central
        odds = notes.copies[columns].logsumexp(0) - notes.as_words[columns[0]]
        concepts.append(
            {
                "concept": index.graph.concepts[subgraph.concepts[position]],
                "source": ("zero_hop", "one_hop", "two_hop")[len(path)],
                "path": [list(index.graph.triple(triple)) for triple in path],
                "copied": round(float(odds.sigmoid()), 3) if word < index.num_words else 1.0,
            }
        )
    return concepts


def _written(
    index: GraphIndex, subgraph: Subgraph, reply: Sequence[int], trail: Trail
) -> Iterator[tuple[int, Notes]]:
    """The position of each of the subgraph's concepts in the reply, and its first step's notes."""
    unlisted = {word: place for place, word in enumerate(index.extended_ids(subgraph).tolist())}
    for step, word in enumerate(reply):
        if (position := unlisted.pop(word, None)) is not None:
            yield position, trail.after(reply[:step])


def attention_on_paths(
    index: GraphIndex, subgraph: Subgraph, reply: Sequence[int], trail: Trail
) -> list[list[float]]:
    """For each of `explain`'s concepts, the attention on each one of its path, from the post."""
    found = []
    for position, notes in _written(index, subgraph, reply, trail):
        shares = attention(subgraph, notes)
        places, _ = subgraph._walk(position, notes.central_scores.numpy())
        found.append([round(float(shares[place]), 4) for place in places])
    return found


def attention(subgraph: Subgraph, notes: Notes) -> Tensor:
    """The central concepts' shares of their copying, and then the two-hop concepts' of theirs."""
    central = notes.copies[: subgraph.num_central]
    two_hop = notes.copies[len(notes.central_scores) :][: len(subgraph.two_hop)]
    return torch.cat([central.softmax(0), two_hop.softmax(0)])
