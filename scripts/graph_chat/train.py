"""Trains the weights of zoo:graph_chat/base/model on the model-written sources beside this file."""

import argparse
import time
from itertools import islice
from pathlib import Path
from random import Random

import torch
from domains import read_domains
from questions import lessons

from parlai_concepts.models.graph_chat.learning import Lesson, lesson_losses
from parlai_concepts.nn.encoder import DEFAULT_ENCODER
from parlai_concepts.walking.model import PathModel

BATCH, POOL = 32, 8  # a pool of batches is sorted by length, to spare padding
FAST = torch.cpu._is_avx512_bf16_supported()


def accuracy(model: PathModel, held_out: list[Lesson]) -> str:
    model.eval()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=FAST):
        parts = [lesson_losses(model, held_out[n : n + 50]) for n in range(0, len(held_out), 50)]
    model.train()
    losses, right = map(torch.cat, zip(*parts, strict=True))
    lengths = torch.tensor([len(next(iter(lesson.right))) for lesson in held_out])
    by_length = ", ".join(f"{n} hops {right[lengths == n].float().mean():.1%}" for n in range(4))
    return f"held-out domains: loss {losses.mean():.3f}, {right.float().mean():.1%} ({by_length})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="The file to write. A run that stopped resumes.")
    parser.add_argument("--steps", type=int, default=1800, help="How many batches to learn from.")
    parser.add_argument("--seed", type=int, default=0, help="The seed of weights and questions.")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    domains, properties = read_domains()
    taught = [domain for domain in domains if not domain.held_out]
    unseen = [domain for domain in domains if domain.held_out]
    held_out = list(islice(lessons(unseen, properties, Random(0)), 400))
    held_out.sort(key=lambda lesson: len(lesson.question))

    model = PathModel(DEFAULT_ENCODER)
    model.engine = "plain"
    adapters = list(model.encoder.parameters())
    head = [weight for name, weight in model.named_parameters() if not name.startswith("encoder")]
    rates = [1e-3, 2e-3]
    groups = [{"params": adapters}, {"params": head}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, betas=(0.9, 0.98), fused=True)
    first = 0
    if options.out.exists():
        state = torch.load(options.out)
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        first = state["step"]
    if FAST:
        model.encoder.narrow_frozen()
    for pool in range(first, options.steps, POOL):
        random = Random(f"{options.seed} {pool}")
        torch.manual_seed(random.getrandbits(32))
        drawn = list(islice(lessons(taught, properties, random), BATCH * POOL))
        drawn.sort(key=lambda lesson: len(lesson.question.split()))
        for step, part in enumerate(random.sample(range(POOL), POOL), pool + 1):
            share = min(step / 40, 1.4 * max(1 - step / options.steps, 0.01), 1)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * share
            with torch.autocast("cpu", torch.bfloat16, enabled=FAST):
                losses, _ = lesson_losses(model, drawn[part * BATCH : (part + 1) * BATCH])
            optimiser.zero_grad()
            losses.mean().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
        if step % 200 == 0 or step >= options.steps:
            state = {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "step": step}
            torch.save(state, partial := options.out.with_suffix(".partial"))
            partial.replace(options.out)
            print(
                f"step {step}, {time.process_time():.0f} s, {accuracy(model, held_out)}", flush=True
            )


if __name__ == "__main__":
    main()
