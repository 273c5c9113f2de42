"""How replies are searched for. But for `rerank`, the names and meanings are ParlAI's."""

from dataclasses import dataclass
from typing import Literal

from concept_io import InputError, amount, at_least, share

from ..config import Settings, setting

_MOST_SAMPLES, _LOWEST_FLOOR, _HEAVIEST = 256, 0.001, 100


@dataclass(frozen=True, kw_only=True)
class Decoding(Settings):
    inference: Literal[
        "greedy", "beam", "topk", "nucleus", "delayedbeam", "factual_nucleus", "rerank"
    ] = setting("greedy", "How to choose each word: by search, or by one kind of sampling.")
    beam_size: int = setting(
        1, "How many candidate replies the search keeps at each step.", type=at_least(1)
    )
    beam_min_length: int = setting(1, "The fewest tokens in a reply. Greedy search ignores it.")
    beam_block_ngram: int = setting(
        -1, "Never repeat a run of this many tokens within a reply. -1 allows any."
    )
    beam_context_block_ngram: int = setting(
        -1, "Never repeat a run of this many tokens of the context. -1 allows any."
    )
    beam_block_full_context: bool = setting(
        True, "Apply --beam-context-block-ngram also to the context that the model does not read."
    )
    beam_length_penalty: float = setting(0.65, "How much longer replies are favoured. 0 is none.")
    topk: int = setting(
        10, "With --inference topk, sample from this many likeliest tokens.", type=at_least(1)
    )
    topp: float = setting(
        0.9,
        "With --inference nucleus, sample from the tokens that hold this much probability.",
        type=share,
    )
    beam_delay: int = setting(
        30, "With --inference delayedbeam, sample this many tokens before the search begins."
    )
    lambda_decay: float = setting(
        0.9, "With --inference factual_nucleus, multiply --topp by this after each token."
    )
    omega_bound: float = setting(
        0.3, "With --inference factual_nucleus, never let --topp fall below this."
    )
    p_reset: bool = setting(
        True, "With --inference factual_nucleus, restore --topp after each sentence."
    )
    temperature: float = setting(
        1.0, "Divide the logits by this. Above 1 gives more varied samples, and below 1 less."
    )
    rerank_samples: int = setting(
        24, "With --inference rerank, draw this many replies and keep the best.", type=at_least(1)
    )
    rerank_floor: float = setting(
        0.1,
        "With --inference rerank, draw only tokens with this share of the likeliest's probability.",
        type=share,
    )
    rerank_mmi: float = setting(
        0.9,
        "With --inference rerank, how much a reply loses for being likely without the context.",
        type=amount,
    )
    rerank_echo: float = setting(
        2.0,
        "With --inference rerank, the penalty in nats for echoing the post.",
        type=amount,
    )
    rerank_repeat: float = setting(
        2.0,
        "With --inference rerank, the penalty in nats for repeating earlier turns, or itself.",
        type=amount,
    )

    blocked: tuple[str, ...] = ()  # phrases that no reply may hold, also with a plural s
    chat: bool = True  # write as a person would. If false, tokens are apart as in the references.
    token_details: bool = False  # give each token's log-probability and rank
    sampling_seed: int | None = None  # with it, each reply is drawn from a stream of its own

    def check(self) -> None:
        if self.inference in ("greedy", "rerank") and self.beam_size != 1:
            raise InputError(f"--beam-size {self.beam_size} needs --inference beam")
        if self.temperature <= 0 or self.beam_size < 1:
            raise InputError("--temperature and --beam-size must be above 0")
        if self.rerank_samples not in range(1, _MOST_SAMPLES + 1):
            raise InputError(f"--rerank-samples must be a whole number from 1 to {_MOST_SAMPLES}")
        if not _LOWEST_FLOOR <= self.rerank_floor <= 1:
            raise InputError(f"--rerank-floor must be from {_LOWEST_FLOOR} to 1")
        for flag, weight in self.flag_values("rerank_mmi", "rerank_echo", "rerank_repeat").items():
            if not 0 <= weight <= _HEAVIEST:
                raise InputError(f"{flag} must be from 0 to {_HEAVIEST}")
