"""Seconds to score the test pairs, from the command's start to its end, beside sacreBLEU's command.

Other pairs' posts stand in for replies.
"""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from _common import argument_parser, pairs
from _timing import Ratio, interleaved, record

OURS, BOTH = "`overlap,rouge,variety`", "sacreBLEU, BLEU and chrF"


def commands() -> dict[str, list[str]]:
    ours = ["parlai_agents.commands", "score_responses", "--hyp", "hyp", "--ref", "ref"]
    more = [*ours, "--post", "post", "--metrics-kg", "conceptnet", "--reply-metrics"]
    theirs = ["sacrebleu", "ref", "--input", "hyp", "--force", "--metrics", "bleu"]
    return {
        BOTH: [*theirs, "chrf"],
        "sacreBLEU, BLEU alone": theirs,
        OURS: [*ours, "--reply-metrics", "overlap,rouge,variety"],
        "The same with `novelty,concepts`": [*more, "overlap,rouge,variety,novelty,concepts"],
        "`ubuntu`": [*ours, "--reply-metrics", "ubuntu"],
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    posts, references = zip(*pairs(args, "test"), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in (("hyp", (*posts[1:], posts[0])), ("ref", references), ("post", posts)):
            Path(folder, name).write_text("\n".join(lines) + "\n", "utf-8")
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        work = {name: partial(run, [sys.executable, "-m", *c]) for name, c in commands().items()}
        seconds = interleaved(work, args.rounds)
    print(f"{len(posts):,} replies\n\n| Metrics | Seconds | Times as fast as the first row |")
    print("|---|---|---|")
    ratios = {name: Ratio.of(seconds[BOTH], own) for name, own in seconds.items()}
    for name, own in seconds.items():
        print(f"| {name} | {statistics.median(own):.2f} | {ratios[name] if name != BOTH else ''} |")
    record(args.out, "scoring", "Scoring, against sacreBLEU", {OURS.strip("`"): ratios[OURS]})


if __name__ == "__main__":
    main()
