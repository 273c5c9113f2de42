"""Trains the weights of zoo:judge/base to tell real replies from the faults of `faults.py`."""

import argparse
import gc
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import faults
import torch
from corpora import Exchange, corpora
from faults import Babbler
from torch import Tensor
from torch.nn import functional as F

from parlai_concepts.metrics.judging.network import KINDS, JudgeNetwork
from parlai_concepts.metrics.judging.reading import Heard, Words, surface
from parlai_concepts.nn.encoder import DEFAULT_ENCODER
from parlai_concepts.nn.precision import has_fast_bf16

BATCH = 40  # contexts, all of one corpus, so that style does not give a random reply away
SHARES = {"daily": 0.3, "chitchat": 0.3, "opendialkg": 0.12, "reddit": 0.2, "ubuntu": 0.08}
SUPPORT_SHARE = 0.18  # beside those, if there is a support log
TEMPERATURE = 0.06
FAST = has_fast_bf16(torch.device("cpu"))

Case = tuple[int, Words, str]  # a context of the batch, a reply, and its kind


def cases(batch: Sequence[Exchange], babbler: Babbler, random: Random) -> Iterator[Case]:
    """The real replies come first. A reply that is used again costs no second encoding."""
    replies = [faults.restyled(exchange.reply, random) for exchange in batch]
    yield from ((row, reply, "real") for row, reply in enumerate(replies))
    stock = [faults.generic(random) for _ in range(len(batch) // 5)]
    for row, (heard, reply, on_topic) in enumerate(batch):
        if batch[row - 1].heard != heard:
            yield row, replies[row - 1], "random"
        if random.random() < 0.35:
            yield row, random.choice(stock), "generic"
        if random.random() < 0.15:
            yield row, heard.turns[-1], "echo"
        made = []
        if on_topic and random.random() < 0.25:
            made.append((random.choice(on_topic), "on topic"))
        if random.random() < 0.08:
            made.append((faults.grafted(batch[row - 2].reply, heard, random), "on topic"))
        if random.random() < 0.35 and len(babble := babbler.say(random)) > 6:
            made.append((faults.grafted(babble, heard, random), "garbled"))
        if random.random() < 0.1:
            made.append((faults.echo(heard, random), "echo"))
        if random.random() < 0.08:
            made.append((faults.loop(reply, random), "loop"))
        if len(reply) > 5 and random.random() < 0.12:
            made.append((faults.garbled(reply, replies, random), "garbled"))
        yield from ((row, faults.restyled(w, random), kind) for w, kind in made if w != reply)


def read(network: JudgeNetwork, heard: Sequence[Heard], found: Sequence[Case]) -> list[Tensor]:
    """What the network takes for each case. The first are the real replies, in their order."""
    texts = [h.post for h in heard] + [h.earlier for h in heard] + [case[1] for case in found]
    with torch.autocast("cpu", torch.bfloat16, enabled=FAST):
        post, earlier, reply = network.encode(texts).split([len(heard), len(heard), len(found)])
    rows = [case[0] for case in found]
    counted = torch.tensor([surface(heard[row], words) for row, words, _ in found])
    return [post[rows], earlier[rows], reply, counted]


def loss(network: JudgeNetwork, batch: Sequence[Exchange], found: Sequence[Case]) -> Tensor:
    """Naming each case's kind, and finding each context's reply among those of the batch."""
    post, earlier, reply, counted = read(network, [exchange.heard for exchange in batch], found)
    logits, offered = network(post, earlier, reply, counted), network.offered(reply)
    expected = network.expected(post[: len(batch)], earlier[: len(batch)])
    kinds = torch.tensor([KINDS.index(kind) for _, _, kind in found])
    rivals = [kind in ("real", "on topic") for _, _, kind in found]
    fits, own = expected @ offered[rivals].T / TEMPERATURE, torch.arange(len(batch))
    finding = F.cross_entropy(fits, own) + F.cross_entropy(fits[:, : len(batch)].T, own)
    return F.cross_entropy(logits, kinds, label_smoothing=0.02) + finding / 4


@torch.no_grad()
def validate(network: JudgeNetwork, held_out: Sequence[Exchange]) -> str:
    """How often the real reply scores above each kind of fault in the same context."""
    random = Random(0)
    batch = random.sample(held_out, 300)
    found = list(cases(batch, Babbler(exchange.reply for exchange in held_out), random))
    scores = network.eval().score(*read(network, [exchange.heard for exchange in batch], found))
    network.train()
    wins = {kind: list[bool]() for kind in KINDS[1:]}
    for (row, _, kind), score in zip(found[len(batch) :], scores[len(batch) :], strict=True):
        wins[kind].append(bool(scores[row] > score))
    return ", ".join(f"{kind} {sum(won) / len(won):.0%}" for kind, won in wins.items() if won)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder of the corpora.")
    parser.add_argument("out", type=Path, help="The file to write. A run that stopped resumes.")
    parser.add_argument("--steps", type=int, default=2500, help="How many batches to learn from.")
    parser.add_argument("--seed", type=int, default=0, help="The seed of weights and batches.")
    parser.add_argument("--support-source", type=Path, help="Also learn from this support log.")
    options = parser.parse_args()
    training, validation = corpora(options.data, options.support_source)
    shares = SHARES | ({"support": SUPPORT_SHARE} if options.support_source else {})
    print({name: len(found) for name, found in training.items()}, flush=True)
    babblers = {name: Babbler(e.reply for e in found[:50_000]) for name, found in training.items()}
    torch.manual_seed(options.seed)
    network = JudgeNetwork(DEFAULT_ENCODER)
    network.encoder.engine = "plain"
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, betas=(0.9, 0.98))
    first = 0
    if options.out.exists():
        state = torch.load(options.out)
        network.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        first = state["step"]
    if FAST:
        network.encoder.narrow_frozen()
    for step in range(first + 1, options.steps + 1):
        random = Random(f"{options.seed} {step}")
        torch.manual_seed(random.getrandbits(32))
        (name,) = random.choices(list(shares), list(shares.values()))
        share = min(step / 40, 1.4 * max(1 - step / options.steps, 0.01), 1)
        optimiser.param_groups[0]["lr"] = 1e-3 * share
        optimiser.zero_grad()
        batch = random.sample(training[name], BATCH)
        loss(network, batch, list(cases(batch, babblers[name], random))).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        gc.freeze()  # or each collection would walk through the corpora
        if step in (50, options.steps) or step % 250 == 0:
            state = {"model": network.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save(state | {"step": step}, partial := options.out.with_suffix(".partial"))
            partial.replace(options.out)
            for name, held_out in validation.items():
                figures = validate(network, held_out)
                print(f"step {step}, {time.process_time():.0f} s, {name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
