"""How often `concept_lm`'s walk finds OpenDialKG's annotated path, beside ranking by frequency.

All rankings order the same routes. No language model is needed, since the walk does not use it.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from parlai.core.params import ParlaiParser

from concept_io import progress
from parlai_agents.training.corpus import conversations, ordered_teachers
from parlai_concepts.loading import in_our_zoo
from parlai_concepts.metrics import Example, Grounds, PathRecall
from parlai_concepts.metrics.bootstrap import interval
from parlai_concepts.models.concept_lm.config import ConceptLmConfig
from parlai_concepts.models.concept_lm.reading import Walks
from parlai_concepts.models.concept_lm.teaching import SCORER, first_lessons, fresh_chooser
from parlai_concepts.pipelines.inventory import Inventory
from tasks._opendialkg_files import OpenDialKG
from tasks._record import Record


def annotated(records: Iterator[Record]) -> Iterator[tuple[int, list[str], Grounds]]:
    """Each response that has a path: its conversation, its context and its annotation."""
    for number, record in enumerate(records):
        for turn, note in zip(record.responses, record.annotations, strict=True):
            if note:
                yield number, list(record.turns[:turn]), Grounds(**note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opendialkg-source", required=True)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--turns", type=int, default=1500, help="The first annotated ones.")
    args = parser.parse_args()
    torch.manual_seed(0)
    flags = ["-t", "opendialkg", "--opendialkg-source", args.opendialkg_source]
    opt, config = ParlaiParser().parse_args(flags), ConceptLmConfig.of({})
    chooser = fresh_chooser(config.encoder, str(in_our_zoo(SCORER)))
    walks = Walks(config, chooser, OpenDialKG(args.opendialkg_source).graph(), Inventory.empty())
    walk = walks(())
    assert walk

    lessons = first_lessons(walks, conversations(opt))
    chooser.fit(lessons)
    counts = Counter(
        route.steps
        for options, taken in lessons
        for route, is_taken in zip(options.routes, taken.tolist(), strict=True)
        if is_taken
    )

    (teacher,) = ordered_teachers(opt, args.split)
    turns = list(islice(annotated(map(Record.of, teacher.data.shelf)), args.turns))
    sums: dict[str, dict[int, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for conversation, context, grounds in progress(turns, "Walking", "turns"):
        options = walk.options(context)
        named = list(map(walk.named, context[::-1]))
        ages = [next(a for a, own in enumerate(named) if r.nodes[0] in own) for r in options.routes]
        common = [counts[route.steps] for route in options.routes]
        rankings: dict[str, list[tuple[float, ...]]] = {
            "Relations by frequency": [(-count,) for count in common],
            "The same, from the latest name first": [
                (age, -count) for age, count in zip(ages, common, strict=True)
            ],
            "The walk, untrained": [(-prior,) for prior in options.priors.tolist()],
            "The walk": [(-logit,) for logit in chooser(options).tolist()],
        }
        for name, keys in rankings.items():
            best = sorted(range(len(keys)), key=keys.__getitem__)[:25]
            walked = [walk.triples(options.routes[number]) for number in best]
            example = Example("", "", tuple(context), grounds=grounds._replace(walked=walked))
            sums[name][conversation].append(PathRecall().observe(example))

    print(f"{len(lessons):,} responses taught; {len(turns):,} of {args.split} are scored\n")
    print(
        "| Ranking | Path at 1 | Path at 5 | Its end at 1 | Its end at 5 |\n|---|---|---|---|---|"
    )
    for name, own in sums.items():
        table = np.array([np.sum(rows, 0) for rows in own.values()])
        draws = np.random.default_rng(0).integers(len(table), size=(1000, len(table)))
        drawn = [PathRecall.scores(total) for total in (table.sum(0), *table[draws].sum(1))]
        columns = 100 * np.array([list(scores.values()) for scores in drawn]).T
        cells = ("{:.1f} ({:.1f} to {:.1f})".format(c[0], *interval(c)) for c in columns)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
