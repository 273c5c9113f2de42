"""`suggest` beside its baselines, all on the same cleaned replies.

Each text is encoded once, and its vector is kept in `--out`. The cleaned log is written there too,
for training a generator on. Flags that are not listed here go to the task.
"""

import argparse
import hashlib
import json
import random
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from _suggest_baselines import Consensus, Nearest, System, Turns, bm25, tf_idf
from parlai.core.params import ParlaiParser
from torch import Tensor

from concept_io import progress
from parlai_agents.training.corpus import conversations
from parlai_concepts import Chatbot
from parlai_concepts.engine import Engine
from parlai_concepts.metrics import compare
from parlai_concepts.models.suggest.archive import Archive, Past
from parlai_concepts.models.suggest.building import with_ids
from parlai_concepts.models.suggest.calibration import ALIKE
from parlai_concepts.models.suggest.config import SuggestConfig
from parlai_concepts.models.suggest.reader import Reader, unit
from parlai_concepts.models.suggest.suggester import Suggester, Suggestion, extended, past_of
from parlai_concepts.models.suggest.tuning import tune
from parlai_concepts.support.cleaning import Cleaner, clean_log
from parlai_concepts.support.slots import SLOT

CANDIDATES = 100


class Case(NamedTuple):
    name: str  # of its conversation
    raw: Turns
    context: Turns  # cleaned
    reply: str


class KeepingReader(Reader):
    def __init__(self, path: Path, engine: Engine = "auto") -> None:
        super().__init__("", tuned=False, engine=engine)
        self.path, self.kept = path, dict[str, Any]()
        if path.exists():
            with np.load(path) as saved:
                self.kept = dict(zip(saved["keys"].tolist(), saved["vectors"], strict=True))

    def read(self, texts: Sequence[str]) -> Tensor:
        keys = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]
        if new := {
            key: text for key, text in zip(keys, texts, strict=True) if key not in self.kept
        }:
            self.kept.update(zip(new, super().read(list(new.values())).numpy(), strict=True))
            if len(new) > CANDIDATES:
                np.savez(self.path, keys=list(self.kept), vectors=list(self.kept.values()))
        return torch.from_numpy(np.stack([self.kept[key] for key in keys]))


class Ours:
    """It is given the raw turns, as in use, and its slots are emptied again for the scores."""

    def __init__(self, cleaner: Cleaner, log: Sequence[Past], reader: Reader) -> None:
        archive = extended(Archive.empty(reader.encoder.dim), log, reader)
        self.suggester, self.reader = Suggester.learn(cleaner, archive), reader
        self.hear = cache(lambda raw: self.suggester.hear(raw, self.reader))
        self.details = cache(self._details)

    def _details(self, raw: Turns) -> list[Suggestion]:
        heard = self.hear(raw)
        if heard.closeness < SuggestConfig.closeness:
            return []
        return self.suggester.suggest(heard._replace(values={}), self.reader, 3, 0)

    def suggest(self, context: Turns) -> list[str]:
        return [one["text"] for one in self.details(context)]

    def score(self, context: Turns, candidates: Sequence[str]) -> Any:
        heard = self.hear(context)
        return self.suggester.score(heard, candidates, self.reader.read(candidates)).numpy()


class Generator:
    def __init__(self, model_file: str) -> None:
        self.chatbot = Chatbot.load(model_file, beam_block_ngram=3)

    def suggest(self, context: Turns) -> list[str]:
        text = self.chatbot.reply(context[-1], context[:-1]).text
        return [text.replace("[ ", "[").replace(" ]", "]")]

    def score(self, context: Turns, candidates: Sequence[str]) -> Any:
        return np.array(self.chatbot.score(context[-1], candidates, context[:-1]))


def read_task(flags: Sequence[str], fold: str, out: Path) -> tuple[Cleaner, list[Past], list[Case]]:
    """The cleaner is learnt from the training split alone. The cases are shuffled."""
    opt = ParlaiParser(True, False).parse_args(list(flags))
    named = list(with_ids(conversations(opt), opt))
    cleaner, cleaned = clean_log(one for _, one in named)
    found = (past_of(n, c, one.responses) for (n, one), c in zip(named, cleaned, strict=True))
    log, held, cases = [past for past in found if past], [], []
    for name, (raw, replies) in with_ids(conversations(opt, fold), opt):
        if past := past_of(name, turns := cleaner.clean(raw, replies), replies):
            held.append(past)
            cases += [Case(name, tuple(raw[:n]), turns[:n], turns[n]) for n in past.replies]
    random.Random(0).shuffle(cases)
    (out / "cleaned").mkdir(parents=True, exist_ok=True)
    for split, pasts in (("train", log), (fold, held)):
        lines = (json.dumps({"turns": past.turns}) + "\n" for past in pasts if all(past.turns))
        (out / f"cleaned/{split}.jsonl").write_text("".join(lines))
    return cleaner, log, cases


def reciprocal_ranks(system: System, cases: Sequence[Case], count: int) -> Any:
    """Among the true reply and 99 different ones of the same split. Ties are broken by lot."""
    replies, ranks = sorted({case.reply for case in cases}), []
    for number, case in enumerate(progress(cases[:count], "Ranking", "cases")):
        rng = random.Random(number)
        others = [text for text in rng.sample(replies, CANDIDATES) if text != case.reply]
        scores = system.score(_input(system, case), [case.reply, *others[: CANDIDATES - 1]])
        ranks.append((scores > scores[0]).sum() + rng.randint(1, (scores == scores[0]).sum()))
    return 1 / np.array(ranks)


def _input(system: System, case: Case) -> Turns:
    return case.raw if isinstance(system, Ours) else case.context


def print_table(results: Mapping[str, Any], cases: Sequence[Case], count: int) -> None:
    """Slots are left out of the overlap, so that `[name]` earns nothing."""
    shown = {name: one for name, one in results.items() if len(one["ranks"]) >= count}
    texts = {
        name: [SLOT.sub("", (three or [""])[0]) for three in one["suggestions"][:count]]
        for name, one in shown.items()
    }
    references = [SLOT.sub("", case.reply) for case in cases[:count]]
    scores = compare(texts, references, metrics=["overlap", "rouge"], bootstrap=300)
    print(f"\n{count:,} cases\n| System | First of 100 | MRR | ROUGE-L | BLEU-4 | Distinct |")
    for name, one in shown.items():
        ranks, (low, high) = np.array(one["ranks"][:count]), scores[name].intervals["rouge_l"]
        first = (ranks == 1).mean()
        cells = [
            f"{first:.1%} ± {196 * (first * (1 - first) / count) ** 0.5:.1f}",
            f"{ranks.mean():.3f}",
            f"{scores[name]['rouge_l']:.3f} ± {(high - low) / 2:.3f}",
            f"{scores[name]['bleu_4']:.3f}",
            f"{len(set(texts[name])) / count:.0%}",
        ]
        print(f"| {name} | {' | '.join(cells)} |")


def print_calibration(ours: Ours, cases: Sequence[Case], out: Path) -> None:
    found = [ours.details(case.raw) for case in cases]
    print(f"\nSilent on {sum(not three for three in found) / len(cases):.1%} of the cases.")
    pairs = [(one, case) for three, case in zip(found, cases, strict=True) for one in three]
    texts = [one["text"] for one, _ in pairs], [case.reply for _, case in pairs]
    suggested, sent = (unit(ours.reader.read(side)) for side in texts)
    alike = ((suggested * sent).sum(1) >= ALIKE).numpy()
    scores = np.array([one["score"] for one, _ in pairs])
    for part in np.array_split(scores.argsort(), 5):
        print(f"Mean score {scores[part].mean():.2f}: {alike[part].mean():.2f} are alike.")
    rows = (
        {"conversation": case.name, "context": case.raw, "suggestions": three}
        for case, three in zip(cases, found, strict=True)
    )
    out.write_text("".join(json.dumps(row) + "\n" for row in rows))


def main(args: argparse.Namespace, task: Sequence[str]) -> None:
    cleaner, log, cases = read_task(task, args.fold, args.out)
    pairs = [(past.turns[:n], past.turns[n]) for past in log for n in past.replies]
    print(f"{len(log):,} conversations with {len(pairs):,} replies; {len(cases):,} held out.")
    cases, reader = cases[: args.cases], KeepingReader(args.out / "vectors.npz")
    turns = [text for case in cases for text in (*case.context[-3:], case.reply)]

    def encoder(texts: list[str]) -> Any:
        return unit(reader.read(texts)).numpy()

    def ours(own: Reader) -> Ours:
        own.read(turns)
        return Ours(cleaner, log, own)

    def tuned() -> Ours:
        torch.manual_seed(0)
        own = KeepingReader(args.out / f"vectors-{args.tune}.npz")
        weights, own.tuned = args.out / f"adapters-{args.tune}.pt", True
        if not weights.exists():
            tune(own, log, SuggestConfig(max_train_steps=args.tune, seed=0))
            torch.save(own.state_dict(), weights)
        own.load_state_dict(torch.load(weights))
        return ours(own)

    def mixed(stored: Engine, asking: Engine) -> Ours:
        system = ours(KeepingReader(args.out / f"vectors-{stored}.npz", stored))
        system.reader = KeepingReader(args.out / f"vectors-{asking}.npz", asking)
        system.reader.read(turns)
        return system

    makers: dict[str, Any] = {
        "suggest": lambda: ours(reader),
        "TF-IDF": lambda: tf_idf(pairs, 3),
        "BM25": lambda: bm25(pairs, 3),
        "Untuned encoder": lambda: Nearest(pairs, encoder, encoder, 1),
        "Consensus": lambda: Consensus(tf_idf(pairs, args.turns)),
    }
    makers |= {"suggest, tuned": tuned} if args.tune else {}
    makers |= {"Generator": lambda: Generator(args.generator)} if args.generator else {}
    if args.engines:
        engines: tuple[Engine, ...] = ("plain", "int8")
        both = product(engines, engines)
        makers = {f"{a} archive, {b} messages": partial(mixed, a, b) for a, b in both}
    results = {}
    for name, make in makers.items():
        if not (kept := args.out / f"{args.fold}.{name}.json").exists():
            system, size = make(), args.generated if name == "Generator" else len(cases)
            suggestions = [system.suggest(_input(system, case)) for case in cases[:size]]
            ranks = reciprocal_ranks(system, cases, size).tolist()
            if name == "suggest":
                print_calibration(system, cases[:size], args.out / f"{args.fold}.jsonl")
            kept.write_text(json.dumps({"suggestions": suggestions, "ranks": ranks}))
        results[name] = json.loads(kept.read_text())
    for size in sorted({len(one["ranks"]) for one in results.values()}, reverse=True):
        print_table(results, cases, size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--fold", choices=["valid", "test"], default="valid")
    parser.add_argument("--cases", type=int, default=5000, help="The most replies to test on.")
    parser.add_argument("--turns", type=int, default=1, help="That the consensus baseline reads.")
    parser.add_argument(
        "--tune", type=int, default=0, help="Also tune the encoder, for so many steps."
    )
    parser.add_argument(
        "--engines", action="store_true", help="Compare int8 with plain, and no baselines."
    )
    parser.add_argument("--generator", help="A model that was trained on OUT/cleaned.")
    parser.add_argument("--generated", type=int, default=200, help="The cases for the generator.")
    main(*parser.parse_known_args())
