"""What ParlAI's tree search needs in order to respect an example's own words."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from parlai.core.torch_generator_agent import BeamSearch, _PathSelection
from parlai.utils.torch import NEAR_INF
from torch import Tensor

from concept_io import read_list

from ..layers import NULL, START, UNKNOWN
from ._lexicon import Lexicon

Phrase = tuple[str, ...]
BlockList = Mapping[tuple[int, ...], tuple[int, ...]]  # the ids that may not follow each run of ids


def read_block_list(path: str | None, split: Callable[[str], list[str]]) -> list[Phrase]:
    """The phrases in a file, each also with a plural s, as ParlAI blocks them."""
    lines = read_list(path) if path else []
    return [tuple(split(line + ending)) for line in lines for ending in ("", "s")]


def unwanted(phrases: Sequence[Phrase], lexicon: Lexicon) -> list[list[int]]:
    """What one example's reply must not hold: the phrases, and tokens that are not words."""
    spelled = (lexicon.encode(p, whole_names=whole) for p in phrases for whole in (False, True))
    spellings = [ids for ids in spelled if ids and UNKNOWN not in ids]
    if listed := set(phrases):
        for name, name_id in lexicon.phrases.items():
            parts = (name[start : end + 1] for end in range(len(name)) for start in range(end + 1))
            if not listed.isdisjoint(parts):
                spellings.append([name_id])
    return [[NULL], [START], [UNKNOWN], *spellings]


def also_blocking(blocked: BlockList, spellings: Iterable[Sequence[int]]) -> BlockList:
    more = dict(blocked)
    for *beginning, last in spellings:
        more[tuple(beginning)] = (*more.get(tuple(beginning), ()), last)
    return more


def block(scores: Tensor, hypotheses: Tensor, blocked: BlockList) -> None:
    """As ParlAI blocks, but by lookup: its search walks the whole list for every token."""
    for row, hypothesis in zip(scores, hypotheses.tolist(), strict=True):
        endings = (tuple(hypothesis[start:]) for start in range(len(hypothesis) + 1))
        row[[token for ending in endings for token in blocked.get(ending, ())]] = -NEAR_INF


def restrict(search: Any, blocked: BlockList) -> Any:
    """Give a search its own block list and order of ties, and keep its reply from being empty."""
    search.min_length, search.blocked = max(1, search.min_length), blocked
    if type(search) is BeamSearch:
        search.select_paths = partial(_best_paths, search.beam_size, search.verbose)
    return search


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
