"""Tokens a second of the zoo's `concept_lm` models, beside the fastest engine on the bare base.

All decode greedily, and every reply is made 20 tokens long. Our time runs from the text to the
reply with its explanation. The engines get the tokens of our prompt, facts included.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from statistics import median
from typing import Any
from unittest.mock import patch

import torch
from _common import argument_parser, machine, pairs
from _timing import Ratio, record
from engines import TOKENS, Base, rates
from parlai.core.params import ParlaiParser

from concept_io import scratch_folder
from parlai_concepts.chatbot import Chatbot, Request
from parlai_concepts.decoding import also_blocking
from parlai_concepts.nn import SPECIAL
from parlai_concepts.vocabulary import END
from tasks.kvret import KvretTeacher

MODELS = ("reddit", "kvret", "chat")
RIVALS = ("CTranslate2", "llama.cpp", "ONNX Runtime")


def exchanges(args: argparse.Namespace, model: str) -> Iterator[tuple[Request, str]]:
    """The first of each test conversation, with the reference."""
    if model != "kvret":
        yield from ((Request([post]), reply) for post, reply in pairs(args, "test"))
        return
    flags = ["-t", "kvret", "--kvret-source", args.kvret_source, "-dt", "test"]
    teacher = KvretTeacher(ParlaiParser(True, False).parse_args(flags))
    for first in (teacher.get(number, 0) for number in count()):
        facts = tuple(map(tuple, first.get("facts") or ()))
        yield Request([first["text"]], facts=facts), first["labels"][0]


def load(model: str, engine: str) -> tuple[Chatbot, Any]:
    name = f"zoo:concept_lm/{model}/model"
    chatbot = Chatbot.load(name, inference="greedy", engine=engine, no_cuda=True)
    return chatbot, chatbot._speaker.pipeline


def timed(chatbot: Chatbot, requests: Sequence[Request]) -> tuple[float, list[list[int]]]:
    """The seconds, and the prompts that the base read."""
    pipeline: Any = chatbot._speaker.pipeline
    blocked, kind = pipeline.blocked, type(pipeline)
    with (
        patch.object(pipeline, "blocked", lambda *a: also_blocking(blocked(*a), [[END]])),
        patch.object(kind, "longest_reply", TOKENS),
        patch.object(pipeline, "search", wraps=pipeline.search) as search,
    ):
        began = time.perf_counter()
        chatbot.answer(requests)
        seconds = time.perf_counter() - began
    return seconds, [[i - SPECIAL for i in one.ids] for one in search.call_args.args[0].examples]


def perplexity_ratio(model: str, ours: Any, data: Sequence[tuple[Request, str]]) -> float:
    """Of the references, in int8 over float32."""
    losses = []
    for pipeline in (ours, load(model, "plain")[1]):
        examples = []
        for request, reference in data:
            (history := pipeline.history(request.turns)).learn(request.facts)
            examples.append(replace(pipeline.featurise(history), response=reference))
        loss = pipeline.loss(pipeline.collate(examples))
        losses.append(loss.total / loss.tokens)
    return float((losses[0] - losses[1]).exp())


@torch.no_grad()
def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--kvret-source", help="Without it, that model is left out.")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--references", type=int, default=64, help="For the perplexity.")
    args = parser.parse_args()
    print(f"{machine()}; tokens a second\n")
    columns = "Model", "Batch", "Ours", *RIVALS, "Share of the fastest", "Perplexity over float32's"
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    ratios = {}
    for model in (model for model in args.models if model != "kvret" or args.kvret_source):
        (chatbot, pipeline), data = load(model, "int8"), exchanges(args, model)
        change = f"{perplexity_ratio(model, pipeline, list(islice(data, args.references))):.3f}"
        with scratch_folder() as folder:
            engines = Base(pipeline.config.lm, folder).engines(RIVALS)
            for batch, rounds in ((1, 9), (16, 3)):
                seconds = {name: list[float]() for name in ("ours", *engines)}
                for number in range(-(batch == 1), rounds):  # one warms up
                    own, prompts = timed(chatbot, [one for one, _ in islice(data, batch)])
                    theirs = [engine.seconds(prompts) for engine in engines.values()]
                    for name, taken in zip(seconds, (own, *theirs), strict=True):
                        seconds[name] += [taken] * (number >= 0)
                fastest = min(engines, key=lambda name: median(seconds[name]))
                ratio = ratios[f"{model}, batch {batch}"] = Ratio.of(
                    seconds[fastest], seconds["ours"]
                )
                found = {name: f"{rate:.0f}" for name, rate in rates(seconds, batch).items()}
                cells = (found.get(name, "") for name in ("ours", *RIVALS))
                print(
                    "|",
                    " | ".join(map(str, (model, batch, *cells, ratio, change))),
                    "|",
                    flush=True,
                )
    record(args.out, "lm_decoding", "concept_lm, against the fastest engine on its base", ratios)


if __name__ == "__main__":
    main()
