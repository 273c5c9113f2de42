"""The flags and presets of `concept_lm`."""

from typing import Any

from concept_io import amount, at_least

from ..conceptflow._options import add_retrieval_flags
from ..core._options import TRAINING_DEFAULTS, add_ops_flag

ARCHITECTURE = (
    "lm_tuning", "lora_rank", "lm_template", "hidden_size", "concept_size", "graph_layers",
)  # fmt: skip
SETTINGS = (
    "lm", "lm_detokenize", "graph_strength", "kg", "kg_exact", "kg_turns", "kg_post_concepts",
    "kg_neighbours", "two_hop", "two_hop_size",
)  # fmt: skip
LM_RATES = {"frozen": 0.0, "lora": 1e-3, "full": 5e-5}

_SMALL = {
    **TRAINING_DEFAULTS,
    "lm": "distilbert/distilgpt2",
    "hidden_size": 256,
    "concept_size": 64,
    "graph_layers": 2,
    "kg": "conceptnet",
    "learningrate": 2e-3,
    "gradient_clip": 1.0,
    "batchsize": 16,
    "text_truncate": 256,
    "label_truncate": 96,
    "beam_block_ngram": 4,
    "log_every_n_secs": 60,  # a step can take seconds on a CPU
}
PRESETS = {
    "small": _SMALL,
    "paper": {**_SMALL, "hidden_size": 512, "concept_size": 100, "graph_layers": 3},
    "tiny": {**_SMALL, "hidden_size": 32, "concept_size": 16, "graph_layers": 1, "kg": "wordnet",
             "learningrate": 1e-2, "text_truncate": 128, "label_truncate": 48,
             "validation_every_n_steps": 200},
}  # fmt: skip


def add_flags(parser: Any) -> None:
    add = parser.add_argument_group("Language Model").add_argument
    add("--lm", metavar="NAME_OR_FOLDER", help="A causal model that transformers loads.")
    add("--lm-tuning", choices=list(LM_RATES), default="frozen", help="What of it is trained.")
    add("--lora-rank", type=at_least(1), default=8, help="Of --lm-tuning lora.")
    add("--lm-learningrate", type=float, help="Default: 1e-3 for lora and 5e-5 for full.")
    add("--lm-template", type="bool", default=True, help="Use its chat template, if it has one.")
    add("--lm-detokenize", type="bool", default=False, help="For tokenised text such as Reddit's.")

    add = add_retrieval_flags(parser)
    add("--two-hop", choices=["frequency", "none"], default="frequency", help="How they are cut.")
    add("--two-hop-size", type=at_least(0), default=100, help="Two-hop concepts to keep.")
    add("--graph-layers", type=at_least(1), help="Layers of the central graph network.")
    add("-hs", "--hidden-size", type=at_least(1), help="Width of the state that attends to it.")
    add_ops_flag(add)
    parser.set_defaults(kg_exact=False, kg_turns=1, kg_post_concepts=32, kg_neighbours=25)

    add = parser.add_argument_group("Steering").add_argument
    add(
        "--graph-strength",
        type=amount,
        default=1.0,
        help="Multiplies the odds of copying a concept. 0: the base alone. Training ignores it.",
    )
    add("--favour", "--favor", default="", help="Concepts to work in, separated by commas.")
    add("--avoid", default="", help="Concepts never to write, separated by commas.")
