"""How often a corpus mentions each concept, which gives retrieval its prior."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from parlai.utils import logging

from kg import Graph, Linker

from ..training import Survey
from ._inventory import Inventory

_FEW_LINKED = 0.1  # the share of posts with a concept below which the graph is of little use


class Mentions:
    """Counts the training posts and responses that mention each concept."""

    def __init__(self, graph: Graph | None, exact: bool) -> None:
        self.key = f"mentions {graph and graph.fingerprint} {exact}"
        self.linker = Linker(graph, exact=exact) if graph else None
        self.in_posts: Counter[int] = Counter()
        self.in_responses: Counter[int] = Counter()
        self.linked_posts = 0

    def __call__(self, post: Sequence[str], response: Sequence[str]) -> None:
        if self.linker:
            concepts = self.linker._link_tokens(post)
            self.linked_posts += bool(concepts)
            self.in_posts.update(concepts)
            self.in_responses.update(self.linker._link_tokens(response))

    def counts(self) -> dict[str, Any]:
        return {
            "linked_posts": self.linked_posts,
            "in_posts": list(self.in_posts.items()),
            "in_responses": list(self.in_responses.items()),
        }


def report_linking(survey: Survey, kg: str) -> None:
    linked = survey.observed["linked_posts"] / survey.num_examples
    logging.info(f"{linked:.1%} of the training posts mention a concept of {kg}.")
    if linked < _FEW_LINKED:
        logging.warning(
            f"The graph {kg} matches almost none of the corpus, so it will hardly help. "
            "Check its language and spelling with `python -m kg coverage`."
        )


def prior_of(
    graph: Graph, mentions: dict[str, Any], parent: dict[str, Any] | None
) -> NDArray[np.float32]:
    """How many responses mention each concept. `--init-model`'s counts break the ties."""
    prior = np.zeros(graph.num_concepts, np.float32)
    for concept, count in mentions["in_responses"]:
        prior[concept] = count
    if parent:
        old = Inventory.from_saved(parent["inventory"]).match(graph)[0]
        prior += old / (old.max(initial=0) + 1)
    return prior
