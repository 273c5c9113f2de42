"""Choosing two-hop concepts: at random, or by a trained selector (section 5.2 and appendix C)."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kg import Ids, Subgraph

from ...nn import PackedGraph, Trunk, padded
from ...pipelines import Example
from ...vocabulary import END, NULL, START, UNKNOWN
from ._choice_store import ChoiceStore
from .model import ConceptFlow

MAX_STEPS = 20
_ROUNDING = 1e-5  # as a share of a concept's attention

Replies = Sequence[Sequence[int]] | None  # for the selector to follow, in place of its own
Pack = Callable[[Sequence[Example]], PackedGraph]


def choose_randomly(subgraph: Subgraph, kept: int, gold: Sequence[int] = ()) -> Subgraph:
    """Rand, or with `gold` concepts Distract. The draw depends on the post's concepts alone."""
    order = np.random.default_rng(subgraph.zero_hop).permutation(len(subgraph.two_hop))
    is_other = ~np.isin(subgraph.two_hop[order], gold)
    return subgraph.keep_two_hop(order[is_other.argsort(kind="stable")][:kept])


@torch.no_grad()
def summed_attention(
    selector: Trunk, posts: Tensor, graph: PackedGraph, gold: Tensor | None = None
) -> Tensor:
    """Equation 21: the attention on each two-hop concept, summed over a reply. [batch, longest]

    The selector writes that reply itself, greedily, unless the leak study gives it the `gold` one.
    """
    encoded = selector.encoder(posts, graph)
    total = torch.zeros(graph.two_hop_ids.shape, device=posts.device)
    live = torch.arange(len(posts), device=posts.device)
    words, state = torch.full_like(live, START), None
    going = torch.ones_like(live, dtype=torch.bool)
    for step in range(MAX_STEPS if gold is None else gold.shape[1]):
        probs, notes, state = selector.step(words, encoded, state)
        attention = ConceptFlow.two_hop_attention(notes, graph)
        total.index_add_(0, live, (attention * going[:, None]).float())
        for special in (NULL, START, UNKNOWN):
            probs[:, special] = 0
        # NumPy's argmax is vectorised, and torch's is not.
        words = torch.from_numpy(probs.numpy().argmax(1)) if probs.is_cpu else probs.argmax(1)
        words = words if gold is None else gold[live, step]
        going &= words != END
        if posts.is_cpu and not going.all():  # a GPU would have to wait for this
            if not len(kept := going.nonzero()[:, 0]):
                break
            live, words, going = live[kept], words[kept], going[kept]
            state, encoded = state.select(kept), selector.select(encoded, kept.numpy())
    return total


def attention_of(
    selector: Trunk, examples: Sequence[Example], graph: PackedGraph, gold: Replies = None
) -> list[NDArray[np.float32]]:
    """The summed attention on each example's own two-hop concepts."""
    device = selector.words.weight.device
    posts = padded([e.ids for e in examples], device)
    followed = padded(gold, device) if gold else None
    attention = summed_attention(selector, posts, graph.to(device), followed).cpu().numpy()
    return [row[: len(e.subgraph.two_hop)] for e, row in zip(examples, attention, strict=True)]


class Selection:
    """Full: a trained selector's choice. Training repeats its posts, so it stores the choices.

    :param context: all that decides a choice, beside the example and the weights.
    """

    def __init__(self, selector: Trunk, kept: int, store: ChoiceStore, context: str) -> None:
        self.selector = selector.eval().requires_grad_(False)
        self.kept, self.store = kept, store
        self._hash = hashlib.sha256(context.encode())
        for weights in selector.parameters():
            self._hash.update(weights.numpy().data)

    def choose(
        self, examples: Sequence[Example], gold: Replies, training: bool, pack: Pack
    ) -> list[Example]:
        """The examples, with their subgraphs cut."""
        keys = self._keys(examples, gold)
        chosen = self.store.read(list(keys.values())) if training else {}
        if rows := [row for row, key in keys.items() if key not in chosen]:
            some = [examples[row] for row in rows]
            fresh = self._run(some, pack(some), gold and [gold[row] for row in rows])
            chosen |= (new := dict(zip((keys[row] for row in rows), fresh, strict=True)))
            if training:
                self.store.write(new)
        return _cut(examples, {row: chosen[key] for row, key in keys.items()})

    def recall(self, examples: Sequence[Example], gold: Replies) -> list[Example] | None:
        """The same without running the selector. None unless all choices are stored."""
        keys = self._keys(examples, gold)
        chosen = self.store.read(list(keys.values()))
        if not chosen.keys() >= set(keys.values()):
            return None
        return _cut(examples, {row: chosen[key] for row, key in keys.items()})

    def _run(self, examples: Sequence[Example], graph: PackedGraph, gold: Replies) -> list[Ids]:
        found = attention_of(self.selector, examples, graph, gold)
        return [_ranked(totals)[: self.kept] for totals in found]

    def _keys(self, examples: Sequence[Example], gold: Replies) -> dict[int, bytes]:
        """For each example that has more two-hop concepts than are kept."""
        keys = {}
        for row, example in enumerate(examples):
            if len(example.subgraph.two_hop) > self.kept:
                ids = np.array(example.ids + [-i for i in (gold[row] if gold else ())], np.int64)
                digest = self._hash.copy()
                digest.update(ids.tobytes() + b"|" + example.subgraph.concepts.tobytes())
                digest.update(repr(example.facts).encode() if example.facts else b"")
                keys[row] = digest.digest()[:16]
        return keys


def _ranked(attention: NDArray[np.float32]) -> Ids:
    """Concepts that share a vector tie, but for rounding, which depends on the batch."""
    order = np.argsort(-attention)
    falls = attention[order[1:]] < (1 - _ROUNDING) * attention[order[:-1]]
    return order[np.lexsort((order, np.append(0, falls.cumsum())))]


def _cut(examples: Sequence[Example], kept: Mapping[int, Ids]) -> list[Example]:
    return [
        replace(one, subgraph=one.subgraph.keep_two_hop(kept[row])) if row in kept else one
        for row, one in enumerate(examples)
    ]
