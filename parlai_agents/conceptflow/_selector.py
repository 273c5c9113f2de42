"""Concept selection: equation 21 (appendix C)."""

import torch
from torch import Tensor

from ..layers import END, NULL, START, UNKNOWN
from ._model import ConceptFlow
from ._packed_graph import PackedGraph

MAX_STEPS = 20


@torch.no_grad()
def two_hop_attention(
    selector: ConceptFlow, posts: Tensor, graph: PackedGraph, gold: Tensor | None = None
) -> Tensor:
    """The attention on each two-hop concept, summed over a reply. [batch, longest]

    The selector writes that reply itself, greedily, unless the leak study gives it the `gold` one.
    """
    encoded = selector.encoder(posts, graph)
    total = torch.zeros(graph.two_hop_ids.shape, device=posts.device)
    live = torch.arange(len(posts), device=posts.device)
    words, state = torch.full_like(live, START), None
    going = torch.ones_like(live, dtype=torch.bool)
    for step in range(MAX_STEPS if gold is None else gold.shape[1]):
        probs, notes, state = selector.step(words, encoded, state)
        attention = notes.copies[:, graph.central.longest :][:, : total.shape[1]].softmax(1)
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
