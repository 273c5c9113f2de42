"""The judge's rate in int8 and in float32, and that of one pass of its bare encoder."""

import argparse
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import torch
from _common import machine
from _timing import Ratio, interleaved, record
from parlai.core.params import ParlaiParser
from transformers import AutoModel, AutoTokenizer

from parlai_agents.training.corpus import conversations
from parlai_concepts.engine import Engine
from parlai_concepts.metrics import judge
from parlai_concepts.metrics.judging import reading, trained
from parlai_concepts.nn.encoder import DEFAULT_ENCODER

BATCH, ROUNDS = 32, 5
BARE = "One pass of the bare encoder, in transformers"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=500, help="Of concept_demo's test set.")
    parser.add_argument("--out", type=Path, default=Path("run/benchmarks"))
    args = parser.parse_args()
    chats = conversations(ParlaiParser(True, False).parse_args(["-t", "concept_demo"]), "test")
    # Far apart, so that no two examples share a text whose vector the judge could keep.
    spread = ((turns[i - 4 : i], turns[i]) for turns, _ in chats for i in range(4, len(turns), 5))
    contexts, replies = zip(*islice(spread, args.examples), strict=True)
    read = [
        " ".join((*heard.earlier, *heard.post, *reading.words_of(reply)[: reading.LONGEST]))
        for heard, reply in zip(map(reading.Heard.of, contexts), replies, strict=True)
    ]
    tokenizer: Any = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
    encoder, texts = AutoModel.from_pretrained(DEFAULT_ENCODER).eval(), sorted(read, key=len)

    @torch.inference_mode()
    def one_pass() -> None:
        for start in range(0, len(texts), BATCH):
            encoder(**tokenizer(texts[start : start + BATCH], padding=True, return_tensors="pt"))

    def judged(engine: Engine) -> None:
        model = trained.load(None)
        model.network.encoder.engine, model.vectors = engine, {}
        reading.words_of.cache_clear()
        judge(contexts, replies)

    work = {"plain": partial(judged, "plain"), "int8": partial(judged, "int8")}
    seconds = interleaved({BARE: one_pass, **work}, ROUNDS)
    print(f"| {len(replies)} replies, on {machine()} | Replies a second | Times the plain judge |")
    print("|---|---|---|")
    ratios = {name: Ratio.of(seconds["plain"], own) for name, own in seconds.items()}
    for name, own in seconds.items():
        ratio = "" if name == "plain" else ratios[name]
        print(f"| {name} | {len(replies) / median(own):.0f} | {ratio} |")
    record(args.out, "judge", "The judge in int8, against float32", {"replies": ratios["int8"]})


if __name__ == "__main__":
    main()
