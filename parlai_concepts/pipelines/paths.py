"""Which concepts the reply of a `Trunk` holds, and how the post leads to each."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from kg import Graph, Subgraph

from ..decoding import Hypothesis
from ..nn import GraphIndex, PostNotes
from .base import Batch

if TYPE_CHECKING:
    from .posts import PostPipeline

Explained = tuple[dict[str, Any], list[float]]  # and the attention on each concept of its path


def explained(
    pipeline: "PostPipeline[Any]", batch: Batch, row: int, best: Hypothesis, chat: bool
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    example = batch.examples[row]
    return gathered(explain(pipeline.index_of(example), example.subgraph, best), chat)


def explain(index: GraphIndex, subgraph: Subgraph, reply: Hypothesis) -> Iterator[Explained]:
    """Each of the subgraph's concepts in a reply, as of the step that first wrote it."""
    ids = index.extended_ids(subgraph)
    unlisted = {word: place for place, word in enumerate(ids.tolist())}
    for time, word in enumerate(reply.ids):
        if index.graph and (place := unlisted.pop(word, None)) is not None:
            notes, columns = reply.notes(time), np.flatnonzero(ids == word)
            padding = len(notes.central_scores) - subgraph.num_central
            columns[columns >= subgraph.num_central] += padding
            odds = notes.copies[columns].logsumexp(0) - notes.as_words[columns[0]]
            copied = float(odds.sigmoid()) if word < index.num_words else 1.0
            shares = attention(subgraph, notes)
            yield traced(index.graph, subgraph, place, notes.central_scores, shares, copied)


def traced(
    graph: Graph, subgraph: Subgraph, place: int, scores: Tensor, shares: Tensor, copied: float
) -> Explained:
    """Of several paths to the concept at `place`, the central concepts' `scores` pick one."""
    along, triples = subgraph._walk(place, scores.numpy())
    concept = {
        "concept": graph.concepts[subgraph.concepts[place]],
        "source": ("zero_hop", "one_hop", "two_hop")[len(triples)],
        "path": [list(graph.triple(triple)) for triple in triples],
        "copied": round(copied, 3),
    }
    return concept, [round(float(shares[step]), 4) for step in along]


def gathered(
    explained: Iterable[Explained], chat: bool
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """A reply's `concepts` and `details`. Only a chat's picture needs the attention."""
    found = list(explained)
    details = {"attention": [shares for _, shares in found]} if chat else {}
    return [concept for concept, _ in found], details


def attention(subgraph: Subgraph, notes: PostNotes) -> Tensor:
    """It sums to 1 over the central concepts, and to 1 over the two-hop concepts."""
    central = notes.copies[: subgraph.num_central]
    two_hop = notes.copies[len(notes.central_scores) :][: len(subgraph.two_hop)]
    return torch.cat([central.softmax(0), two_hop.softmax(0)])
