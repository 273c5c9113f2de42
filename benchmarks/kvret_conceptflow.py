"""ConceptFlow on KVRET's facts, and Seq2Seq with the same budget, both from scratch.

Other flags go to `train_model`. Finished steps are not repeated. Choose on `--split valid`.
"""

import argparse
import resource
from pathlib import Path

from _common import NO_EVALUATION, parlai, train
from parlai.core.params import ParlaiParser

from concept_io import atomic_file
from parlai_concepts.metrics import GROUNDING, Scorer, Settings, read_examples
from parlai_concepts.metrics.bootstrap import Samples, interval, resample
from tasks.kvret import KvretTeacher

SHARED = (
    *("-hs", 128, "-esz", 64, "--dropout", 0.2, "--dict-minfreq", 2, "--precision", "fp32"),
    *("--text-truncate", 96, "--label-truncate", 48, "--lr-scheduler", "linear"),
    *("--dynamic-batching", "batchsort"),
)
ARMS = {
    "seq2seq": ("-m", "baselines/seq2seq"),
    "conceptflow": (
        "-m",
        "conceptflow",
        "--kg",
        "none",
        "--kg-turns",
        12,
        "--two-hop",
        "frequency",
    ),
}
COLUMNS = (
    *("entity_f1_navigate", "entity_f1_schedule", "entity_f1_weather"),
    *("unsupported_entities", "bleu_4"),
)


def task(args: argparse.Namespace) -> list[str]:
    return ["-t", "kvret", "--kvret-source", args.kvret_source]


def trained(args: argparse.Namespace, arm: str, flags: list[str]) -> float:
    """The minutes of processor time that the command took."""
    if not (minutes := args.out / arm / "minutes").exists():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        train(
            args.out / arm / "model",
            *(*ARMS[arm], *SHARED, *task(args), "--seed", args.seed, "-tstep", args.steps),
            *("-veps", -1, "-vstep", -1, *NO_EVALUATION, *flags),
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        with atomic_file(minutes) as draft:
            draft.write_text(f"{seconds / 60:.1f}\n")
    return float(minutes.read_text())


def evaluated(args: argparse.Namespace, arm: str) -> Path:
    """The world log of greedy replies. Its report lies beside it."""
    log = Path(args.out, arm, f"{args.split}.jsonl")
    if not log.with_suffix(".json").exists():
        parlai(
            log.with_suffix(".log"),
            *("eval_model", "-mf", args.out / arm / "model", *task(args), "-dt", args.split),
            *("-bs", 32, "--dynamic-batching", "none", "--skip-generation", "false"),
            *("--inference", "greedy"),
            *("--world-logs", log, "--report-filename", log.with_suffix(".json")),
        )
    return log


def drawn(args: argparse.Namespace, log: Path) -> Samples:
    """Each figure, and then its value on samples of the dialogues, which are paired across logs."""
    opt = ParlaiParser(True, False).parse_args([*task(args), "-dt", args.split])
    data = (teacher := KvretTeacher(opt)).data
    episodes = map(data.episode, range(data.num_episodes))
    grounds = {message["example_id"]: own for episode in episodes for message, own in episode}
    examples = sorted(read_examples(log, None), key=lambda example: example.name or "")
    scorer = Scorer(Settings(usual=["overlap", GROUNDING]), print, grounding=teacher.grounding())
    parts = scorer.observe([one._replace(grounds=grounds[one.name]) for one in examples])
    return resample(parts, [example.conversation for example in examples], 1000, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kvret-source", required=True)
    parser.add_argument("--out", type=Path, default=Path("run/kvret"))
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=ARMS, help="Train one arm, so that several run at once.")
    args, train_flags = parser.parse_known_args()
    minutes = {arm: trained(args, arm, train_flags) for arm in ([args.only] if args.only else ARMS)}
    if args.only:
        return
    found = {arm: drawn(args, evaluated(args, arm)) for arm in ARMS}
    print(f"| Model | `entity_f1` | Over Seq2Seq | `{'` | `'.join(COLUMNS)}` | Minutes |")
    print("|---" * (len(COLUMNS) + 4) + "|")
    for arm, own in found.items():
        f1, times = 100 * own["entity_f1"], own["entity_f1"] / found["seq2seq"]["entity_f1"]
        cells = [
            "{:.1f} ({:.1f} to {:.1f})".format(f1[0], *interval(f1)),
            ""
            if arm == "seq2seq"
            else "{:.2f} ({:.2f} to {:.2f})".format(times[0], *interval(times)),
            *(f"{100 * own[name][0]:.1f}" for name in COLUMNS),
        ]
        print(f"| {arm} | {' | '.join(cells)} | {minutes[arm]} |")


if __name__ == "__main__":
    main()
