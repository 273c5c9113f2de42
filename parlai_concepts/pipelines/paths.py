"""Which concepts the reply of a `Trunk` holds, the path to each, and how much that path did."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kg import SOURCE, TARGET, TRIPLE, Graph, Subgraph

from ..decoding import Hypothesis
from ..nn import GraphIndex, PostNotes, padded
from ..vocabulary import UNKNOWN, Lexicon
from .base import Batch
from .causes import weighed

if TYPE_CHECKING:
    from .posts import PostPipeline

Explained = tuple[dict[str, Any], list[float]]  # and the attention on each concept of its path
_UNREACHED = 3  # hops


class _Mention(NamedTuple):
    """Where a reply first has a concept."""

    time: int
    concept: int
    triples: list[int]  # of its path


def explained(
    pipeline: "PostPipeline[Any]", batch: Batch, row: int, best: Hypothesis, chat: bool
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    example = batch.examples[row]
    found = list(_mentions(pipeline.index_of(example), example.subgraph, best))
    if found:
        pairs = _with_and_without(pipeline, batch, row, best.ids, [m for m, _ in found])
        for (_, (concept, _)), pair in zip(found, pairs, strict=True):
            concept |= weighed(*pair)
    return gathered((one for _, one in found), chat)


def _mentions(
    index: GraphIndex, subgraph: Subgraph, reply: Hypothesis
) -> Iterator[tuple[_Mention, Explained]]:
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
            scores, shares = notes.central_scores, attention(subgraph, notes)
            triples = subgraph.path(place, scores.numpy())
            mention = _Mention(time, int(subgraph.concepts[place]), triples)
            yield mention, traced(index.graph, subgraph, place, scores, shares, copied)


@torch.no_grad()
def _with_and_without(
    pipeline: "PostPipeline[Any]",
    batch: Batch,
    row: int,
    reply: Sequence[int],
    mentions: Sequence[_Mention],
) -> list[tuple[float, float]]:
    """Each concept's log-probability at its place, and the same if the graph lacked its path.

    The subgraph is cut anew, since another path may then bring the concept in.
    """
    example, own, network = batch.examples[row], batch.lexicons[row], pipeline.network
    reader = pipeline.reader
    assert reader
    whole = example.subgraph  # the leak study's cannot be retrieved without its response
    if not pipeline.config.leaks:
        whole = reader.expand(whole.zero_hop.tolist())
    hops = 1 if pipeline.config.two_hop_limit == 0 else 2
    lacking = (pipeline.cut(without_path(whole, *m[1:], hops), reader, []) for m in mentions)
    subgraphs = [example.subgraph, *lacking]
    others = pipeline.collate([replace(example, response=None, subgraph=s) for s in subgraphs])
    rows = [reply[: mentions[-1].time + 1]]
    for (time, *_), lexicon in zip(mentions, others.lexicons[1:], strict=True):
        rows.append([i for word in reply[: time + 1] for i in _respelled(word, own, lexicon)])
    encoded, ids = network.encoder(*pipeline.inputs(others)), padded(rows, pipeline.device)
    unwritable = network.as_scored(encoded, ids) == UNKNOWN
    real, *rest = network.force(encoded, ids).log_probs.masked_fill(unwritable, -math.inf).tolist()
    found = []
    for (time, *_), lexicon, row_ids, log_probs in zip(
        mentions, others.lexicons[1:], rows[1:], rest, strict=True
    ):
        start = len(row_ids) - len(_respelled(reply[time], own, lexicon))
        found.append((real[time], sum(log_probs[start : len(row_ids)])))
    return found


def _respelled(word: int, own: Lexicon, other: Lexicon) -> list[int]:
    """A name that can no longer be copied has to be written word by word."""
    if word < len(own.vocabulary):
        return [word]
    tokens = own.vocabulary.name_tokens(own.word(word))
    return other.encode(tokens, whole_names=True) or [UNKNOWN]


def without_path(
    subgraph: Subgraph, concept: int, triples: Sequence[int], most_hops: int
) -> Subgraph:
    """What the post still reaches without a path. A concept that it mentions has none, and goes."""
    edges = np.concatenate([subgraph.central_edges, subgraph.outer_edges])
    edges = edges[~np.isin(edges[:, TRIPLE], triples)]
    hops = np.where(np.arange(len(subgraph.concepts)) < subgraph.num_zero_hop, 0, _UNREACHED)
    if not triples:
        gone = subgraph.concepts == concept
        hops[gone], edges = _UNREACHED, edges[~gone[edges[:, TARGET]]]
    for hop in range(most_hops):
        reached = edges[hops[edges[:, SOURCE]] == hop, TARGET]
        hops[reached] = hops[reached].clip(max=hop + 1)
    order = hops.argsort(kind="stable")
    near, far = hops[edges[:, SOURCE]], hops[edges[:, TARGET]]
    edges[:, :TRIPLE] = order.argsort()[edges[:, :TRIPLE]]
    tables = edges[(near < 2) & (far < 2)], edges[(near == 1) & (far == 2)]
    central, outer = (table[table[:, SOURCE].argsort(kind="stable")] for table in tables)
    zero, one, two = np.bincount(hops, minlength=3)[:3].cumsum().tolist()
    return Subgraph(subgraph.concepts[order[:two]], zero, one, central, outer)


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
