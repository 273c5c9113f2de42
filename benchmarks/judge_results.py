"""The judge against people's ratings and against faulty replies, on examples that it never saw."""

import argparse
import gzip
import json
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np
from parlai.core.params import ParlaiParser
from scipy.stats import spearmanr
from tabulate import tabulate

from parlai_agents.training.corpus import conversations
from parlai_concepts.metrics import Example, Scorer, Settings, judge
from parlai_concepts.metrics.judging import trained

GRADE = {"convai2": "ConvAI2", "dailydialog": "DailyDialog", "empatheticdialogues": "Empathetic"}
USR = {"pc": "USR Persona", "tc": "USR Topical"}
METRICS = ("judge", "bleu_2", "bleu_4", "rouge_l", "reply_words")
CONSTANTS = (  # the comparison's two longer ones, and the commonest reply of small models
    "i do n't know what you 're talking about .",
    "we're sorry to hear that. please dm us your confirmation number.",
    "i don't know .",
)
CONTEXTS = 500  # of each corpus, at most


class Rated(NamedTuple):
    example: Example
    rating: float


def grade(data: Path) -> Iterator[tuple[str, list[Rated]]]:
    with tarfile.open(data / "judgements/grade/eval_data_and_scores.tar.gz") as archive:
        files = {
            tuple(member.name.split("/")[-3:]): file.read().decode().splitlines()
            for member in archive
            if (file := archive.extractfile(member))
        }
    parts = [f"human_{part}.txt" for part in ("hyp", "ref", "ctx", "score")]
    for corpus, title in GRADE.items():
        models = sorted({key[1] for key in files if key[0] == corpus})
        rows = [r for m in models for r in zip(*(files[corpus, m, p] for p in parts), strict=True)]
        yield title, [Rated(Example(a, b, tuple(c.split("|||"))), float(s)) for a, b, c, s in rows]


def usr(data: Path) -> Iterator[tuple[str, list[Rated]]]:
    """Without the reference itself, which would get a perfect BLEU."""
    for corpus, title in USR.items():
        found, path = [], data / f"judgements/usr/{corpus}_usr_data.json.gz"
        for item in json.loads(gzip.decompress(path.read_bytes())):
            turns = tuple(filter(str.strip, item["context"].split("\n")))
            replies = {reply["model"]: reply for reply in item["responses"]}
            gold = replies.pop("Original Ground Truth")["response"].strip()
            found += [
                Rated(Example(reply["response"].strip(), gold, turns), fmean(reply["Overall"]))
                for reply in replies.values()
            ]
        yield title, found


def correlations(sets: dict[str, list[Rated]]) -> None:
    scorer, rng = Scorer(Settings(["judge", "overlap", "rouge", "variety"]), print), Random(0)
    rows, drawn = {metric: list[float]() for metric in METRICS}, np.zeros(1000)
    for rated in sets.values():
        parts, people = scorer.observe([r.example for r in rated]), [r.rating for r in rated]
        scores = {key: values for part in parts for key, values in part.each().items()}
        for metric, row in rows.items():
            row.append(spearmanr(scores[metric], people).statistic)
        places: dict[object, list[int]] = {}
        for place, (example, _) in enumerate(rated):
            places.setdefault(example.context, []).append(place)
        both, groups = np.array([scores["judge"], people]), list(places.values())
        for sample in range(len(drawn)):
            chosen = [place for group in rng.choices(groups, k=len(groups)) for place in group]
            drawn[sample] += spearmanr(*both[:, chosen]).statistic / len(sets)
    table = [[f"`{metric}`", *row, fmean(row)] for metric, row in rows.items()]
    print(tabulate(table, ["Spearman", *sets, "Mean"], "github", floatfmt=".3f"))
    print("Replies:", [len(rated) for rated in sets.values()])
    print("The judge's mean, at 95%:", np.quantile(drawn, [0.025, 0.975]).round(3))
    print(scorer.signature, end="\n\n")


def engines(sets: dict[str, list[Rated]]) -> None:
    model, rows, every = trained.load(None), [], []
    for engine in ("plain", "int8"):
        model.network.encoder.engine, model.vectors = engine, {}
        scores = [
            judge([one.context or () for one, _ in rated], [one.reply for one, _ in rated])
            for rated in sets.values()
        ]
        pairs = zip(scores, sets.values(), strict=True)
        row = [spearmanr(own, [one.rating for one in rated]).statistic for own, rated in pairs]
        every.append(np.concatenate(scores))
        rows.append([engine, *row, fmean(row), every[-1].mean()])
    print(tabulate(rows, ["Spearman", *sets, "Mean", "Mean score"], "github", floatfmt=".3f"))
    gaps = abs(every[0] - every[1])
    print(f"A reply's two scores differ by {gaps.mean():.3f}, and by {gaps.max():.3f} at most.")


def looping(reply: str, rng: Random) -> str:
    """It starts as the person's reply does, and then says its last few words three times more."""
    words = reply.split()[: rng.randint(3, 8)]
    return " ".join(words + words[-rng.randint(1, 4) :] * 3)


def wins(examples: Sequence[Example]) -> list[float]:
    """How often the person's reply is above an echo, a constant, a loop and a random reply."""
    rng = Random(0)
    chosen = rng.sample(examples, min(CONTEXTS, len(examples)))
    contexts, golds = [e.context or () for e in chosen], [e.reference for e in chosen]
    real = np.array(judge(contexts, golds))
    rivals = [
        [[context[-1] for context in contexts]],
        [[constant] * len(chosen) for constant in CONSTANTS],
        [[looping(gold, rng) for gold in golds]],
        [golds[shift:] + golds[:shift] for shift in (1, 2, 3)],
    ]
    return [
        len(chosen),
        *(fmean((real > judge(contexts, r)).mean() for r in own) for own in rivals),
    ]


def exchanges(chats: Sequence[Sequence[str]]) -> list[Example]:
    return [Example("", t[i], tuple(t[:i])) for t in chats for i in range(1, len(t), 2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder of the corpora.")
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--support-source", help="The airline log.")
    task.add_argument("--engines", action="store_true", help="Only compare int8 with float32.")
    args = parser.parse_args()
    sets = dict([*grade(args.data), *usr(args.data)])
    if args.engines:
        return engines(sets)
    correlations(sets)
    corpora = {
        title: list(dict.fromkeys(example._replace(reply="") for example, _ in rated))
        for title, rated in sets.items()
        if title != "DailyDialog"  # it trained on other conversations of that corpus
    }
    kvret = (args.data / "grounded/kvret/kvret_test_public.json.gz").read_bytes()
    chats = [chat["dialogue"] for chat in json.loads(gzip.decompress(kvret))]
    corpora["KVRET"] = exchanges([[turn["data"]["utterance"] for turn in c] for c in chats])
    flags = ["-t", "dialog_file", "--dialog-source", args.support_source, "--redact", "true"]
    opt = ParlaiParser(True, False).parse_args([*flags, "--dialog-speaker", "agent"])
    corpora["Airline support (it trained on this log)"] = [
        Example("", turns[i], tuple(turns[:i]))
        for turns, responses in conversations(opt, "test")
        for i in responses
    ]
    table = [[title, *wins(examples)] for title, examples in corpora.items()]
    titles = ["Corpus", "Contexts", "Echo", "Constant", "Loop", "Random"]
    print(tabulate(table, titles, "github", floatfmt=".1%"))


if __name__ == "__main__":
    main()
