"""`--two-hop topical`: a cut of both hops by frequency and by topic. It is not in the paper."""

import numpy as np
from numpy.typing import NDArray

from kg import SOURCE, TARGET, Ids, Subgraph

TOPICS = 64
# Beside the log of the prior. A logistic regression on Reddit's training pairs gave them.
_CLOSENESS, _ONE_HOP = 4.7, 1.3


class TopicalCut:
    """Keeps the `size` concepts that are likeliest in the response, each with a path to it.

    :param topics: a vector for each word of the dictionary.
    :param word_ids: each concept's word, or -1.
    """

    def __init__(self, topics: NDArray[np.floating], word_ids: Ids, size: int) -> None:
        self._topics, self._word_ids, self._size = topics, word_ids, size

    def scores(self, subgraph: Subgraph, prior: NDArray[np.float32]) -> NDArray[np.float32]:
        words = self._word_ids[subgraph.concepts]
        vectors = self._topics[words].astype(np.float32) / TOPICS**0.5 * (words >= 0)[:, None]
        post = vectors[: subgraph.num_zero_hop].sum(0)
        closeness = vectors @ post / (np.linalg.norm(post) or 1)
        log_prior = np.log(prior[subgraph.concepts].clip(0) + 0.5)
        scores: NDArray[np.float32] = log_prior + _CLOSENESS * closeness
        scores[: subgraph.num_central] += _ONE_HOP
        return scores

    def __call__(self, subgraph: Subgraph, prior: NDArray[np.float32]) -> Subgraph:
        if len(subgraph.concepts) <= self._size:
            return subgraph
        scores, edges = self.scores(subgraph, prior), subgraph.outer_edges
        # A two-hop concept brings along the best of the concepts that lead to it.
        best_first = edges[np.argsort(-scores[edges[:, SOURCE]], kind="stable")]
        targets, firsts = np.unique(best_first[:, TARGET], return_index=True)
        bridges = np.arange(len(scores))
        bridges[targets] = best_first[firsts, SOURCE]
        order = np.argsort(-scores, kind="stable")[: self._size]
        wanted = [*range(subgraph.num_zero_hop), *np.c_[bridges[order], order].ravel().tolist()]
        kept = list(dict.fromkeys(wanted))[: max(self._size, subgraph.num_zero_hop)]
        return subgraph._keep(np.array(kept, np.intp))
