"""What the graph gives `concept_lm` through its gate alone, also a graph that it never saw.

Three models get the same examples: with the graph, without one, and with its names shuffled.
Other flags go to `train_model`. Finished steps are not repeated. `products.tsv` and the posts
about it are model-written.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

from _common import argument_parser, pairs, parlai, perplexities, task_flags, train
from graph_worth import ARMS, write_shuffled_graph

from concept_io import atomic_file
from kg import open_graph
from parlai_concepts import Chatbot
from parlai_concepts.metrics import Settings, read_examples, score_systems
from parlai_concepts.metrics.bootstrap import interval

STRENGTHS = (1, 2, 3, 4)
PRODUCTS = Path(__file__).with_name("products.tsv")
THINGS = ("espresso machine", "robot vacuum", "air purifier", "electric bike", "headphones",
          "router", "tent", "printer")  # fmt: skip
POSTS = ("My {} stopped working. What should I check?", "What should I buy for my {}?",
         "I just got the new {}, and I love it.", "What is the best thing about your {}?",
         "Any tips for looking after my {}?")  # fmt: skip


def evaluated(args: argparse.Namespace, arm: str, split: str, strength: float) -> Path:
    """The world log of a seeded part of a split. Its report lies beside it."""
    size = args.examples if split == "test" else args.valid_examples
    part = Path(args.out, f"{split}-{size}.jsonl")
    log = Path(args.out, arm, f"{split}-{size}-{strength}.jsonl")
    if not part.exists():
        whole = pairs(args, split)
        drawn = random.Random(args.seed).sample(whole, min(size, len(whole)))
        with atomic_file(part) as draft:
            draft.write_text(
                "".join(json.dumps({"post": p, "response": r}) + "\n" for p, r in drawn)
            )
    if not log.with_suffix(".json").exists():
        parlai(
            log.with_suffix(".log"),
            *("eval_model", "-mf", args.out / arm / "model", "--graph-strength", strength),
            *("-t", "dialog_file", "--dialog-source", part, "--dialog-split", "none", "-bs", 32),
            *("--metrics-kg", "conceptnet", "--reply-metrics", "concepts"),
            *("--world-logs", log, "--report-filename", log.with_suffix(".json")),
        )
    return log


def report(log: Path) -> dict[str, Any]:
    return dict(json.loads(log.with_suffix(".json").read_text())["report"])


def choose_strength(args: argparse.Namespace) -> float:
    """The best concept F1 on validation, among those with a lower ppl than both other models'."""
    bound = min(report(evaluated(args, arm, "valid", 1))["ppl"] for arm in ("none", "shuffled"))
    found = {
        strength: report(evaluated(args, "graph", "valid", strength)) for strength in STRENGTHS
    }
    for strength, figures in found.items():
        print(
            f"Strength {strength}: ppl {figures['ppl']:.2f}, concept F1 {figures['concept_f1']:.4f}"
        )
    within = [strength for strength in STRENGTHS if found[strength]["ppl"] < bound]
    return max(within, key=lambda strength: found[strength]["concept_f1"], default=1)


def compare(args: argparse.Namespace, strength: float) -> None:
    logs = {arm: evaluated(args, arm, "test", strength if arm == "graph" else 1) for arm in ARMS}
    drawn = {arm: perplexities(log, 1000) for arm, log in logs.items()}
    examples = {arm: read_examples(log, None) for arm, log in logs.items()}
    scored = score_systems(examples, Settings(usual=["concepts"], kg="conceptnet"), 1000)
    print("\n| Concepts | `ppl` | The graph's change against it | `word_ppl` | `concept_f1` |")
    print("|---" * 5 + "|")
    for arm, ppl in drawn.items():
        low, high = interval(changes := drawn["graph"] / ppl - 1)
        change = "" if arm == "graph" else f"{changes[0]:+.1%} ({low:+.1%} to {high:+.1%})"
        low, high = scored["intervals"][arm]["concept_f1"]
        f1 = f"{scored['systems'][arm]['concept_f1']:.4f} ({low:.4f} to {high:.4f})"
        print(f"| {arm} | {ppl[0]:.1f} | {change} | {report(logs[arm])['word_ppl']:.1f} | {f1} |")


def swap_graphs(model_file: Path, strength: float) -> None:
    graph = open_graph(PRODUCTS)
    triples = set(map(graph.triple, range(graph.num_triples)))
    posts = [[post.format(thing)] for thing in THINGS for post in POSTS]
    for tried in dict.fromkeys((0, 1, strength)):
        replies = Chatbot.load(model_file, kg=str(PRODUCTS), graph_strength=tried).replies(posts)
        using = sum(any(c["source"] == "one_hop" for c in reply.concepts) for reply in replies)
        shown = [tuple(t) for reply in replies for c in reply.concepts for t in c["path"]]
        print(
            f"Product graph at strength {tried}: {using} of {len(posts)} replies use a neighbour. "
            f"{sum(triple in triples for triple in shown)} of {len(shown)} triples are in it."
        )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.set_defaults(out=Path("run/lm_results"))
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--examples", type=int, default=1000, help="To test on.")
    parser.add_argument("--valid-examples", type=int, default=375, help="To choose a strength on.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=ARMS, help="Train one arm, so that several run at once.")
    args, train_flags = parser.parse_known_args()
    graphs = {"graph": "conceptnet", "none": "none", "shuffled": args.out / "shuffled.tsv"}
    for arm in [args.only] if args.only else ARMS:
        if (args.out / arm / "model").exists():
            continue
        if arm == "shuffled":
            write_shuffled_graph(args, args.out / "shuffled.tsv")
        train(
            args.out / arm / "model",
            *("-m", "concept_lm", "--lm-tuning", "lora", "--lm-detokenize", "true"),
            *("--lm-graph", "gate"),
            *("--kg", graphs[arm], *task_flags(args), "--seed", args.seed),
            *("-tstep", args.steps, "--lr-scheduler", "linear", "-veps", -1, "-vstep", -1),
            *("--skip-generation", "true", "-vme", 16, "--short-final-eval", "true", *train_flags),
        )
    if not args.only:
        compare(args, strength := choose_strength(args))
        swap_graphs(args.out / "graph/model", strength)


if __name__ == "__main__":
    main()
