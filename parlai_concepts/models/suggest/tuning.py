"""Tunes the encoder's adapters, so that a customer's message lies near the reply that it got."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch.nn import functional

from concept_io import InputError, progress

from ...nn import has_fast_bf16
from .archive import Past
from .config import SuggestConfig
from .reader import Reader, as_read, unit

_SHARPNESS = 20.0


def tune(reader: Reader, log: Sequence[Past], config: SuggestConfig) -> None:
    """Each message must pick its own reply out of its batch (Henderson et al. 2017)."""
    pairs = [(past.turns[reply - 1], past.turns[reply]) for past in log for reply in past.replies]
    size = min(config.batchsize, len(pairs))
    if size < 2:
        raise InputError("tuning compares the replies of a batch; raise --batchsize to 2 or more")
    limits = (config.max_train_steps, math.ceil(config.num_epochs * len(pairs) / size))
    steps = min((limit for limit in limits if limit > 0), default=None)
    seconds = config.max_train_time if config.max_train_time > 0 else math.inf
    optimiser = torch.optim.AdamW(reader.parameters(), weight_decay=0)
    device = reader.anchor.device
    narrow = config.precision == "bf16" or (config.precision == "auto" and has_fast_bf16(device))
    reader.tuned, start = True, time.monotonic()
    batches = islice(_batches(pairs, size, random.Random(config.seed)), steps)
    for step, batch in enumerate(progress(batches, "Tuning the encoder", "steps", steps)):
        done = max(step / (steps or math.inf), (time.monotonic() - start) / seconds)
        if done >= 1:
            break
        optimiser.param_groups[0]["lr"] = config.learningrate * min((step + 1) / 10, 1 - done)
        with torch.autocast(device.type, torch.bfloat16, enabled=narrow):
            asked, answered = (
                unit(reader.encoder(list(map(as_read, side)), adapted=True)[1])
                for side in zip(*batch, strict=True)
            )
        logits, own = _SHARPNESS * asked @ answered.T, torch.arange(size, device=device)
        loss = functional.cross_entropy(logits, own) + functional.cross_entropy(logits.T, own)
        if not loss.isfinite():
            raise InputError(f"tuning diverged at step {step:,}; lower --learningrate")
        if not loss.requires_grad:
            raise InputError("this --encoder has too few layers to be tuned")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(reader.parameters(), 1.0)
        optimiser.step()
    reader.encoder.conversions.settle()


def _batches(
    pairs: list[tuple[str, str]], size: int, rng: random.Random
) -> Iterator[list[tuple[str, str]]]:
    while True:
        rng.shuffle(pairs)
        yield from (pairs[at : at + size] for at in range(0, len(pairs) - size + 1, size))
