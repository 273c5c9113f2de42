"""What ParlAI's tree search needs in order to respect an example's own words."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from parlai.core.torch_generator_agent import BeamSearch, _PathSelection
from torch import Tensor

from concept_io import read_list

from ..layers import NULL, START, UNKNOWN
from ._lexicon import Lexicon

Phrase = tuple[str, ...]
BlockList = dict[int, list[list[int]]]  # n-grams of ids by their length


def read_block_list(path: str | None, split: Callable[[str], list[str]]) -> list[Phrase]:
    """The phrases in a file, each also with a plural s, as ParlAI blocks them."""
    lines = read_list(path) if path else []
    return [tuple(split(line + ending)) for line in lines for ending in ("", "s")]


def block_list(phrases: Sequence[Phrase], lexicon: Lexicon) -> BlockList:
    """What one example's reply must not hold: the phrases, and tokens that are not words."""
    blocked: BlockList = defaultdict(list, {1: [[NULL], [START], [UNKNOWN]]})
    for phrase in phrases:
        for whole_names in (False, True):
            ids = lexicon.encode(phrase, whole_names=whole_names)
            if UNKNOWN not in ids and ids not in blocked[len(ids)]:
                blocked[len(ids)].append(ids)
    if listed := set(phrases):
        for name, name_id in lexicon.phrases.items():
            parts = (name[start : end + 1] for end in range(len(name)) for start in range(end + 1))
            if not listed.isdisjoint(parts):
                blocked[1].append([name_id])
    return blocked


def restrict(search: Any, blocked: BlockList) -> Any:
    """Give a search its own block list and order of ties, and keep its reply from being empty."""
    search.min_length = max(1, search.min_length)
    if type(search) is BeamSearch:
        search.select_paths = partial(_best_paths, search.beam_size, search.verbose)
    return search.set_block_list(blocked)


def _best_paths(
    count: int, verbose: bool, logprobs: Tensor, prior_scores: Tensor, current_length: int
) -> _PathSelection:
    """ParlAI's beam step, with ties going to the lowest id.

    Concepts without a vector of their own can tie exactly. `topk` orders ties by the width of the
    scores, which depends on the other examples of the batch.
    """
    scores = (logprobs[: len(prior_scores)] + prior_scores[:, None]).flatten()
    leading = (~(scores < scores.topk(count).values[-1])).nonzero()[:, 0]
    best = leading[scores[leading].argsort(descending=True, stable=True)[:count]]
    beams, tokens = best // logprobs.shape[1], best % logprobs.shape[1]
    details = None
    if verbose:
        details = [
            {"token_logprob": row[token].item(), "token_rank": int((row > row[token]).sum())}
            for row, token in zip(logprobs[beams].log_softmax(1), tokens, strict=True)
        ]
    return _PathSelection(beams, tokens, scores[best], details)
