"""What ParlAI's tree search needs in order to respect an example's own words."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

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
    """Give a search its own block list, and keep its reply from being empty."""
    search.min_length = max(1, search.min_length)
    return search.set_block_list(blocked)
