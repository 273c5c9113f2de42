"""The paper's Table 5: how many of a response's concepts lie within some hops of its post."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from concept_io import Conversation, progress

from ._linker import Linker
from ._retrieval import Retriever
from ._store import Graph

HOPS = ("zero_hop", "one_hop", "two_hop", "three_hop")


def response_prior(
    graph: Graph, conversations: Iterable[Conversation], exact: bool
) -> NDArray[np.float64]:
    """How many responses mention each concept."""
    linker, prior = Linker(graph, exact=exact), np.zeros(graph.num_concepts)
    for turns in conversations:
        for response in turns[1:]:
            prior[linker.link(response)] += 1
    return prior


def coverage(retriever: Retriever, conversations: Sequence[Conversation]) -> dict[str, Any]:
    """The uncut graph hop by hop, and the subgraph within `retriever`'s limits.

    `amount` is the mean number of concepts, `number` that of the response's concepts among them,
    and `ratio` the share of all responses' concepts.
    """
    graph = retriever.graph
    graph._load(np.arange(graph.num_concepts))
    pairs = [pair for turns in conversations for pair in pairwise(turns)]
    sums = np.zeros((len(HOPS) + 1, 2))
    golden = linked = 0
    for post, response in progress(pairs, "Measuring coverage", "pairs"):
        zero_hop, wanted = retriever.linker.link(post), retriever.linker.link(response)
        golden += len(wanted)
        linked += bool(zero_hop)
        reached = np.zeros(graph.num_concepts, bool)
        reached[zero_hop] = True
        expanded = np.zeros_like(reached)
        for hop in range(len(HOPS)):
            if hop:
                frontier, expanded = (reached & ~expanded).nonzero()[0], reached.copy()
                reached[graph._neighbours[graph._edge_places(frontier)[0]]] = True
            sums[hop] += np.count_nonzero(reached), reached[wanted].sum()
        concepts = retriever.expand(zero_hop).concepts
        sums[-1] += len(concepts), np.isin(wanted, concepts).sum()
    rows = {
        name: {
            "amount": amount / len(pairs),
            "ratio": hits / max(1, golden),
            "number": hits / len(pairs),
        }
        for name, (amount, hits) in zip((*HOPS, "subgraph"), sums.tolist(), strict=True)
    }
    totals = {
        "pairs": len(pairs),
        "linked_posts": linked / len(pairs),
        "response_concepts": golden / len(pairs),
    }
    return {**totals, **rows}
