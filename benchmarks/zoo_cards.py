"""Renew the figures, replies and conversations on a zoo model's card, after its decoding changed.

The weights and the sample posts stay. The conversations are the first two of `zoo_posts`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from _zoo import MODELS, POSTS, revise, task_of

import zoo
from parlai_concepts import Chatbot
from parlai_concepts.checkpoint import read_options
from parlai_concepts.packing.card import conversation_lines, figure_lines, reply_lines
from parlai_concepts.packing.samples import played, read_scripts


def renew(entry: zoo.Entry, data: Path, examples: int) -> None:
    chatbot = Chatbot.load(model := entry.home / zoo.MODEL, precision="fp32")
    samples = [[post, chatbot.reply(post).text] for post, _ in entry.samples]
    scripts = read_scripts(POSTS / MODELS[entry.name].conversations)[:2]
    lines = [
        *reply_lines(samples, read_options(model)["inference"]),
        *conversation_lines([(script, played(chatbot, script)) for script in scripts]),
    ]
    if examples:
        from parlai.scripts.eval_model import EvalModel

        flags = ["-mf", str(model), "-dt", "test", "-bs", "25", "-ne", str(examples)]
        report = EvalModel.main(*flags, *task_of(entry.name, data))
        lines += figure_lines({name: float(value) for name, value in report.items()}, "test")
    revise(replace(entry, samples=samples), lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with the Reddit and Ubuntu data.")
    parser.add_argument("names", nargs="+", choices=MODELS)
    parser.add_argument("--examples", type=int, default=250, help="0 keeps the figures.")
    args = parser.parse_args()
    for name in args.names:
        renew(zoo.entries()[name], args.data, args.examples)


if __name__ == "__main__":
    main()
