"""Which concepts the reply of a `Trunk` holds, the path to each, and how much that path did."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kg import SOURCE, TARGET, TRIPLE, Graph, Subgraph

from ..decoding import Hypothesis
from ..nn import GraphIndex, PostEncoding, PostNotes, TimeMajor, Trunk, padded, previous_words
from ..nn.frozen import ScreenedHead
from ..ops import MASKED
from ..vocabulary import UNKNOWN, Lexicon
from .base import Batch
from .causes import weighed

if TYPE_CHECKING:
    from .posts import PostPipeline

Explained = tuple[dict[str, Any], list[float]]  # and the attention on each concept of its path
Weighing = tuple[PostEncoding, ScreenedHead | None]  # and a faster head than the network's own

_UNREACHED = 3  # hops
_MOST_CASES = 128  # that are scored at once


class _Mention(NamedTuple):
    """Where a reply first has a concept."""

    time: int
    concept: int
    triples: list[int]  # of its path
    log_prob: float | None  # of its word there, if the step's notes tell it
    explained: Explained


class _Case(NamedTuple):
    """The beginning of an example's reply, whose last word is to be scored on some subgraph."""

    row: int
    subgraph: Subgraph
    ids: Sequence[int]


@torch.no_grad()
def explained(
    pipeline: "PostPipeline[Any]", batch: Batch, encoded: Any, replies: Mapping[int, Hypothesis]
) -> list[list[Explained]]:
    """The concepts of the replies of these rows, each weighed against a graph without its path."""
    found, cases = [], list[_Case]()
    for row, reply in replies.items():
        own, subgraph = pipeline.knowing(example := batch.examples[row]), example.subgraph
        found.append(mentions := list(_mentions(own.index, subgraph, reply)))
        for mention, lacking in zip(mentions, _lacking(own, subgraph, mentions), strict=False):
            subgraphs = [lacking] + [subgraph] * (mention.log_prob is None)
            cases += (_Case(row, one, reply.ids[: mention.time + 1]) for one in subgraphs)
    parts = (cases[start : start + _MOST_CASES] for start in range(0, len(cases), _MOST_CASES))
    scores = (score for part in parts for score in _scored(pipeline, batch, encoded, part))
    for mention in (mention for mentions in found for mention in mentions):
        without, with_it = next(scores), mention.log_prob
        mention.explained[0].update(weighed(next(scores) if with_it is None else with_it, without))
    return [[mention.explained for mention in mentions] for mentions in found]


def _mentions(index: GraphIndex, subgraph: Subgraph, reply: Hypothesis) -> Iterator[_Mention]:
    """Each of the subgraph's concepts in a reply, as of the step that first wrote it."""
    ids = index.extended_ids(subgraph)
    unlisted = {word: place for place, word in enumerate(ids.tolist())}
    for time, word in enumerate(reply.ids):
        if index.graph and (place := unlisted.pop(word, None)) is not None:
            notes, columns = reply.notes(time), np.flatnonzero(ids == word)
            padding = len(notes.central_scores) - subgraph.num_central
            columns[columns >= subgraph.num_central] += padding
            as_copy = float(np.logaddexp.reduce(notes.copies.numpy()[columns]))
            as_word = float(notes.as_words[columns[0]]) if word < index.num_words else -math.inf
            total = float(np.logaddexp(as_copy, as_word))
            scores, shares = notes.central_scores, attention(subgraph, notes)
            yield _Mention(
                time,
                int(subgraph.concepts[place]),
                subgraph.path(place, scores.numpy()),
                total if as_copy > MASKED / 2 else None,  # CCM offers only some of its concepts
                traced(index.graph, subgraph, place, scores, shares, math.exp(as_copy - total)),
            )


def _lacking(
    pipeline: "PostPipeline[Any]", subgraph: Subgraph, mentions: Sequence[_Mention]
) -> Iterator[Subgraph]:
    """Each is cut anew, since another path may bring the concept in."""
    reader = pipeline.reader
    assert reader
    if not pipeline.config.leaks:  # the leak study's cannot be retrieved without its response
        subgraph = reader.expand(subgraph.zero_hop.tolist())
    hops = 1 if pipeline.config.two_hop_limit == 0 else 2
    for _, concept, triples, *_ in mentions:
        yield pipeline.cut(without_path(subgraph, concept, triples, hops), reader, [])


def _scored(
    pipeline: "PostPipeline[Any]", batch: Batch, encoded: PostEncoding, cases: Sequence[_Case]
) -> list[float]:
    """The log-probability of each one's last word."""
    examples = [replace(batch.examples[c.row], response=None, subgraph=c.subgraph) for c in cases]
    others, replies, firsts = pipeline.collate(examples), [], []
    for (row, _, words), lexicon in zip(cases, others.lexicons, strict=True):
        spellings = [_respelled(word, batch.lexicons[row], lexicon) for word in words]
        replies.append([i for spelling in spellings for i in spelling])
        firsts.append(len(replies[-1]) - len(spellings[-1]))
    weighing = pipeline._weighing(encoded, [case.row for case in cases], others)
    return _endings(pipeline.network, *weighing, padded(replies, pipeline.device), firsts)


def _endings(
    network: Trunk,
    encoded: PostEncoding,
    screened: ScreenedHead | None,
    replies: Tensor,
    firsts: Sequence[int],
) -> list[float]:
    """Each reply's log-probability from its token `first` on. Only those need the output layer."""
    replies = network.as_scored(encoded, replies)
    layout = TimeMajor(replies)
    rows, owners = network.select(encoded, layout.order).rows, layout.token_rows
    words = network.project(layout.pack(previous_words(replies)), network.select(encoded, owners))
    states = encoded.run.unroll(words, layout.step_sizes, encoded.start.select(rows.index), rows)
    wanted = np.flatnonzero(layout.steps >= np.array(firsts)[owners])
    tops, contexts, queries, ids = (part[wanted] for part in (*states, layout.pack(replies)))
    sources = network.candidates(network.select(encoded, owners[wanted]), tops, queries)
    if screened:
        probs = screened.distribution(contexts, sources, encoded.graph.width, ids[:, None])[0]
        log_probs = probs.gather(1, ids[:, None])[:, 0].log()
    else:
        log_probs = network.head(contexts, sources, ids).log_probs
    writable = log_probs.masked_fill(ids == UNKNOWN, -math.inf).cpu().numpy()
    return list(np.bincount(owners[wanted], writable, len(firsts)).tolist())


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
    hops = np.where(np.arange(len(subgraph.concepts)) < subgraph.num_zero_hop, 0, _UNREACHED)
    sources, targets = edges[:, SOURCE].astype(np.intp), edges[:, TARGET].astype(np.intp)
    if triples:
        kept = (edges[:, TRIPLE] != np.array(triples, edges.dtype)[:, None]).all(0)
    else:
        gone = subgraph.concepts == concept
        hops[gone], kept = _UNREACHED, ~gone[targets]
    for hop in range(most_hops):
        reached = targets[kept & (hops == hop)[sources]]
        hops[reached] = np.minimum(hops[reached], hop + 1)
    order, near, far = hops.argsort(kind="stable"), hops[sources], hops[targets]
    places = np.empty(len(order), edges.dtype)
    places[order] = np.arange(len(order))
    edges[:, SOURCE], edges[:, TARGET] = places[sources], places[targets]
    parts = (near < 2) & (far < 2), (near == 1) & (far == 2)
    tables = (edges.compress(kept & part, 0) for part in parts)
    central, outer = (table.take(table[:, SOURCE].argsort(kind="stable"), 0) for table in tables)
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
