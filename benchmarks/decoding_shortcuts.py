"""What ConceptFlow's two shortcuts cost a trained model, on validation pairs.

They are the distilled selector, if the model has one, and the screened output layer.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from _common import argument_parser, pairs

from concept_io import progress
from parlai_concepts.loading import load_model
from parlai_concepts.nn import has_fast_int8
from parlai_concepts.pipelines import Batch

BATCH = 32
SELECTORS: dict[str, dict[str, Any]] = {
    "The paper's selector": {"selector_distilled": False},
    "The distilled selector": {},
    "`--two-hop frequency`": {"two_hop": "frequency"},
}
SEARCHES: dict[str, dict[str, Any]] = {
    "Greedy": {"inference": "greedy", "beam_size": 1},
    "Beam 5": {"inference": "beam", "beam_size": 5},
}

Pairs = Sequence[tuple[str, ...]]


def batches(pipeline: Any, scored: Pairs) -> Iterator[Batch]:
    for start in progress(range(0, len(scored), BATCH), "Reading", "batches"):
        some = scored[start : start + BATCH]
        yield pipeline.collate([pipeline.featurise(pipeline.history([p]), r) for p, r in some])


def compare_selectors(model: str, scored: Pairs) -> None:
    print("| Two-hop concepts | Shared with the paper's choice | Coverage | Perplexity |")
    print("|---|---|---|---|")
    papers: list[set[int]] = []
    for name, flags in SELECTORS.items():
        pipeline, chosen, totals = load_model(model, **flags)[0], [], np.zeros((2, 2))
        for batch in batches(pipeline, scored):
            figures = pipeline.loss(batch).figures
            totals += [np.array(figures[key][:2]).sum(1) for key in ("coverage", "ppl")]
            chosen += [set(example.subgraph.two_hop.tolist()) for example in batch.examples]
        papers, (coverage, loss) = papers or chosen, totals[:, 0] / totals[:, 1]
        shared = sum(map(len, map(set.intersection, chosen, papers))) / sum(map(len, papers))
        print(f"| {name} | {shared:.1%} | {coverage:.1%} | {np.exp(loss):.2f} |", flush=True)


def compare_outputs(model: str, scored: Pairs) -> None:
    """Screening is forced, even if the output layer is too small to get it by itself."""
    print("| Search | Same reply | Largest change in its score | Lifts | Same lift |")
    print("|---|---|---|---|---|")
    for name, search in SEARCHES.items():
        found = []
        for screened in (False, True):
            pipeline, decoding = load_model(model, screen_output=screened, **search)
            with patch("parlai_concepts.nn.frozen._FEWEST_SCREENED", 0):
                replies = (pipeline.generate(one, decoding) for one in batches(pipeline, scored))
                found.append([one for some in replies for one in some])
        same = [(a, b) for a, b in zip(*found, strict=True) if a.reply.text == b.reply.text]
        change = max(
            abs(a.fields["beam_texts"][0][1] - b.fields["beam_texts"][0][1]) for a, b in same
        )
        concepts = (zip(a.reply.concepts, b.reply.concepts, strict=True) for a, b in same)
        lifts = [a["lift"] == b["lift"] for own in concepts for a, b in own]
        cells = f"{len(same)} of {len(scored)} | {change:.4f} | {len(lifts)} | {np.mean(lifts):.1%}"
        print(f"| {name} | {cells} |", flush=True)


@torch.no_grad()
def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("model", nargs="?", default="zoo:conceptflow/reddit/model")
    parser.add_argument("--pairs", type=int, default=1000, help="For the selectors.")
    parser.add_argument("--replies", type=int, default=256, help="For the output layer.")
    args = parser.parse_args()
    valid = pairs(args, "valid")
    if args.pairs and load_model(args.model)[0].checkpoint.get("distilled"):
        compare_selectors(args.model, valid[: args.pairs])
        print()
    if args.replies and has_fast_int8(torch.device("cpu")):
        compare_outputs(args.model, valid[: args.replies])


if __name__ == "__main__":
    main()
