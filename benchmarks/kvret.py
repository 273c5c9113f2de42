"""Our models on KVRET, each beside what it would be without the dialogue's facts.

Other flags go to `train_model`. Finished steps are not repeated. Choose on `--split valid`.
"""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from _common import NO_EVALUATION, parlai, train
from parlai.core.params import ParlaiParser

from parlai_concepts.metrics import GROUNDING, Scorer, Settings, read_examples
from parlai_concepts.metrics.bootstrap import Samples, interval, resample
from tasks.kvret import KvretTeacher

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECURRENT = (
    *("-hs", 128, "-esz", 64, "--dropout", 0.2, "--dict-minfreq", 2, "--precision", "fp32"),
    *("--text-truncate", 96, "--label-truncate", 48, "--dynamic-batching", "batchsort"),
    *("-tstep", 2000),
)
FLOW = ("-m", "conceptflow", "--kg", "none", "--kg-turns", 12, "--two-hop", "frequency")
TUNED = (
    *("-m", "concept_lm", "--kg", "none", "--lm", BASE, "--lm-template", "false"),
    *("--lm-tuning", "lora", "--lm-precision", "bf16", "--warmup-updates", 20),
    *("--beam-block-ngram", -1, "-tstep", 400),
)
UNTRAINED = (
    *("-mf", "zoo:concept_lm/instruct/model", "--lm", BASE, "--lm-precision", "bf16"),
    *("--label-truncate", 48, "--explain", "false"),
)
NO_FACTS = ("--dialog-facts", "false")
COLUMNS = (
    *("entity_f1_micro", "entity_f1_navigate", "entity_f1_schedule", "entity_f1_weather"),
    *("unsupported_entities", "bleu_4"),
)


class Arm(NamedTuple):
    training: tuple[object, ...]  # none for a model that is not trained
    evaluation: tuple[object, ...] = ()


ARMS = {
    "seq2seq": Arm(("-m", "baselines/seq2seq", *RECURRENT)),
    "conceptflow": Arm((*FLOW, *RECURRENT)),
    "facts": Arm(TUNED, ("--explain", "false", "--graph-strength", 6)),
    "no-facts": Arm((*TUNED, *NO_FACTS), NO_FACTS),
    "untrained-all": Arm((), (*UNTRAINED, "--lm-paths", -1, "--text-truncate", 2048)),
    "untrained-walk": Arm((), UNTRAINED),
}


def task(args: argparse.Namespace) -> list[str]:
    return ["-t", "kvret", "--kvret-source", args.kvret_source]


def evaluated(args: argparse.Namespace, name: str, flags: list[str]) -> Path:
    """The world log of greedy replies. Its report lies beside it."""
    arm, log = ARMS[name], Path(args.out, name, f"{args.split}.jsonl")
    model = log.with_name("model")
    if arm.training and not model.exists():
        schedule = ("--lr-scheduler", "linear", "--seed", args.seed, "-veps", -1, "-vstep", -1)
        train(model, *arm.training, *task(args), *schedule, *NO_EVALUATION, *flags)
    if not log.with_suffix(".json").exists():
        parlai(
            log.with_suffix(".log"),
            *("eval_model", *(("-mf", model) if arm.training else ("-ne", args.untrained_turns))),
            *(*arm.evaluation, *task(args), "-dt", args.split, "-bs", 32 if arm.training else 8),
            *("--dynamic-batching", "none", "--skip-generation", "false", "--inference", "greedy"),
            *("--world-logs", log, "--report-filename", log.with_suffix(".json")),
        )
    return log


def drawn(args: argparse.Namespace, log: Path, among: Collection[str | None]) -> Samples:
    """Each figure, and then its value on samples of the dialogues, which are paired across logs."""
    opt = ParlaiParser(True, False).parse_args([*task(args), "-dt", args.split])
    data = (teacher := KvretTeacher(opt)).data
    episodes = map(data.episode, range(data.num_episodes))
    grounds = {message["example_id"]: own for episode in episodes for message, own in episode}
    examples = [example for example in read_examples(log, None) if example.name in among]
    examples.sort(key=lambda example: example.name or "")
    scorer = Scorer(Settings(usual=["overlap", GROUNDING]), print, grounding=teacher.grounding())
    parts = scorer.observe([one._replace(grounds=grounds[one.name]) for one in examples])
    return resample(parts, [example.conversation for example in examples], 1000, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kvret-source", required=True)
    parser.add_argument("--out", type=Path, default=Path("run/kvret"))
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--untrained-turns", type=int, default=240, help="They are slow.")
    parser.add_argument(
        "--arms",
        nargs="+",
        choices=ARMS,
        default=list(ARMS)[:4],
        help="They are compared with the first, on the turns that all have answered.",
    )
    args, train_flags = parser.parse_known_args()
    logs = {name: evaluated(args, name, train_flags) for name in args.arms}
    among = set.intersection(*({e.name for e in read_examples(log, None)} for log in logs.values()))
    found = {name: drawn(args, log, among) for name, log in logs.items()}
    print(f"{len(among)} turns\n\n| Model | `entity_f1` | Ratio | `{'` | `'.join(COLUMNS)}` |")
    print("|---" * (len(COLUMNS) + 3) + "|")
    for name, own in found.items():
        f1, times = 100 * own["entity_f1"], own["entity_f1"] / found[args.arms[0]]["entity_f1"]
        cells = [
            "{:.1f} ({:.1f} to {:.1f})".format(f1[0], *interval(f1)),
            "{:.2f} ({:.2f} to {:.2f})".format(times[0], *interval(times)),
            *(f"{100 * own[column][0]:.1f}" for column in COLUMNS),
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
