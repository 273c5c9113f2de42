"""How much likelier the plan, or a mention in the context, made each concept of a reply."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from ...history import Context
from ...nn import Histories, padded
from ...support.phrases import Finder
from .model import MaskFocus


class Said(NamedTuple):
    """Where a reply first has a concept."""

    start: int
    end: int
    concept: int


@torch.no_grad()
def with_and_without(
    network: MaskFocus,
    finder: Finder[int, int],
    context: Sequence[Sequence[int]],
    plan: Sequence[int],
    reply: Sequence[int],
    said: Sequence[Said],
) -> list[tuple[float, float]]:
    """Each concept's log-probability at its place, and the same without its source.

    A predicted concept leaves the plan. Any other leaves the context, and the model plans again.
    """
    contexts = [list(map(tuple, context))]
    for *_, concept in said:
        own = [turn if concept in plan else _lacking(turn, concept, finder) for turn in context]
        contexts.append(list(map(tuple, own)))
    histories = Histories.of([Context(turns, 0, len(turns)) for turns in contexts])
    vectors = network.context(histories)
    plans = [plan, *([other for other in plan if other != one.concept] for one in said)]
    if anew := [row for row, one in enumerate(said, 1) if one.concept not in plan]:
        predicted = network.encoder(histories.select(anew)).offered.tolist()
        for row, concepts in zip(anew, predicted, strict=True):
            plans[row] = concepts
    encoded = network.condition(vectors, padded(plans, network.device, fill=-1))
    ends = [max(one.end for one in said), *(one.end for one in said)]
    ids = padded([reply[:end] for end in ends], network.device)
    real, *rest = network.force(encoded, ids).log_probs.tolist()
    return [(sum(real[a:b]), sum(own[a:b])) for (a, b, _), own in zip(said, rest, strict=True)]


def _lacking(turn: Sequence[int], concept: int, finder: Finder[int, int]) -> list[int]:
    gone = {
        place for a, b, found in finder.apart(turn) if found == concept for place in range(a, b)
    }
    return [word for place, word in enumerate(turn) if place not in gone]
