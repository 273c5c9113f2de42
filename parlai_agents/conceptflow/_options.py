"""ConceptFlow's flags and presets."""

from typing import Any

from concept_io import at_least, share

from ..core._options import TRAINING_DEFAULTS, add_ops_flag
from ._two_hop import CHOICES

# A checkpoint stores these. The first kind is fixed with its weights; flags may change the second.
ARCHITECTURE = (
    "embedding_size", "hidden_size", "num_layers", "concept_size", "graph_layers", "tie_output",
    "copy_boost", "salience", "copy_post",
)  # fmt: skip
RETRIEVAL = (
    "kg", "kg_exact", "kg_turns", "kg_post_concepts", "kg_neighbours", "two_hop", "two_hop_size",
    "two_hop_candidates", "topical_size",
)  # fmt: skip
FORMERLY = {"salience": False, "copy_post": False, "topical_size": 200}

_SMALL = {
    **TRAINING_DEFAULTS,
    "embedding_size": 128,
    "hidden_size": 256,
    "num_layers": 1,
    "concept_size": 64,
    "graph_layers": 2,
    "tie_output": True,
    "corpus_vectors": True,
    "copy_boost": True,
    "salience": True,
    "copy_post": True,
    "dict_maxtokens": 12_000,
    "dict_minfreq": 1,
    "max_concepts": 12_000,
    "min_concept_count": 5,
    "concept_embeddings": "transe",
    "selector_scale": 0.375,
    "kg": "conceptnet",
    "kg_exact": False,
    "dropout": 0.1,
    "graph_dropout": 0.0,
    "learningrate": 4e-3,
    "gradient_clip": 1.0,
    "batchsize": 32,
}
PRESETS: dict[str, dict[str, Any]] = {
    "small": _SMALL,
    "paper": {
        **_SMALL,
        "embedding_size": 300,
        "hidden_size": 512,
        "num_layers": 2,
        "concept_size": 100,
        "graph_layers": 3,
        "tie_output": False,
        "corpus_vectors": False,
        "copy_boost": False,
        "salience": False,
        "copy_post": False,
        "dict_maxtokens": 30_000,
        "max_concepts": 100_000,
        "min_concept_count": 0,
        "selector_scale": 1.0,
        "kg_exact": True,
        "dropout": 0.0,
        "graph_dropout": 0.2,
        "learningrate": 1e-4,
        "gradient_clip": 5.0,
        "batchsize": 30,
        "lr_scheduler": "none",
        "num_epochs": 20,
        "validation_every_n_steps": 20_000,
    },
    "tiny": {
        **_SMALL,
        "embedding_size": 32,
        "hidden_size": 64,
        "concept_size": 16,
        "copy_post": False,
        "corpus_vectors": False,
        "graph_layers": 1,
        "dict_maxtokens": 4000,
        "max_concepts": 4000,
        "min_concept_count": 1,
        "concept_embeddings": "random",
        "selector_scale": 0.5,
        "kg": "wordnet",
        "dropout": 0.0,
        "learningrate": 1e-2,
        "validation_every_n_steps": 200,
    },
}


GRAPH_DEFAULTS = {
    "kg_turns": 1,
    "kg_post_concepts": 32,
    "kg_neighbours": 25,
    "one_hop": "frequency",
    "published_subgraphs": None,
    "allow_gold_leak": False,
}
ONE_HOP_ONLY = {
    **FORMERLY,
    "two_hop": "none",
    "two_hop_size": 0,
    "two_hop_candidates": 0,
    "cuda_graphs": False,
}


def add_size_flags(parser: Any) -> None:
    """Flags without a default, here and below, get theirs from the preset."""
    add = parser.add_argument_group("Sizes").add_argument
    add("-esz", "--embedding-size", type=at_least(1), help="Width of word vectors.")
    add("-hs", "--hidden-size", type=at_least(1), help="Width of the GRUs.")
    add("-nl", "--num-layers", type=at_least(1), help="Layers of each GRU.")
    add("--tie-output", type="bool", help="Use the word vectors as the output layer.")
    add("--corpus-vectors", type="bool", help="Start word vectors from the corpus's counts.")
    add("-dr", "--dropout", type=share, help="Dropout on word vectors and before the output.")
    add_ops_flag(add)


def add_retrieval_flags(parser: Any) -> Any:
    """Returns the function that adds to their group."""
    add = parser.add_argument_group("Graph").add_argument
    add("--kg", help="conceptnet, wordnet, none, a built store, a file to import, or a service.")
    add("--kg-exact", type="bool", help="Link single tokens as they stand, as the paper does.")
    add("--kg-turns", type=at_least(1), help="How many of the last turns are linked.")
    add("--kg-post-concepts", type=at_least(0), help="Most zero-hop concepts.")
    add("--kg-neighbours", type=at_least(0), help="Neighbours of each one of them.")
    add("--concept-size", type=at_least(1), help="Width of concept and relation vectors.")
    return add


def add_graph_flags(parser: Any) -> None:
    add = add_retrieval_flags(parser)
    add("--copy-boost", type="bool", help="Add a concept's word logit to its copy score.")
    add("--max-concepts", type=at_least(0), help="Most concepts with a vector of their own.")
    add("--min-concept-count", type=at_least(0), help="Sightings that earn a concept its vector.")
    add(
        "--concept-embeddings",
        help="transe (trained here), random, or a folder with CCM's TransE files.",
    )

    add = parser.add_argument_group("Leaks").add_argument
    add(
        "--allow-gold-leak",
        type="bool",
        nargs="?",
        const=True,
        help="Permit the choices of concepts that read the gold response. Marks the reports.",
    )
    add("--one-hop", choices=["frequency", "gold"], help="gold: keep the response's neighbours.")
    add("--published-subgraphs", metavar="FOLDER", help="Use the concepts of the authors' records.")
    parser.set_defaults(**GRAPH_DEFAULTS)


def add_flags(parser: Any) -> None:
    add_size_flags(parser)
    add_graph_flags(parser)
    add = parser.add_argument_group("ConceptFlow").add_argument
    add("--graph-layers", type=at_least(1), help="Layers of the central graph network.")
    add("--salience", type="bool", help="Lift copy scores by hop, rarity and topic.")
    add("--copy-post", type="bool", help="Also copy the post's words that are no concepts.")
    add("--graph-dropout", type=share, help="Dropout in the central graph network.")
    add("--two-hop", choices=CHOICES, default="selector", help="How two-hop concepts are chosen.")
    add("--two-hop-size", type=at_least(0), default=100, help="Two-hop concepts to keep.")
    add("--two-hop-candidates", type=at_least(0), default=800, help="How many of them are ranked.")
    add("--topical-size", type=at_least(1), default=200, help="Concepts that topical keeps in all.")
    add("--cuda-graphs", type="bool", default=True, help="Capture the decoder's training loop.")

    add = parser.add_argument_group("ConceptFlow Selector").add_argument
    add("--selector-data", type=share, default=0.1, help="Share of the episodes that it trains on.")
    add("--selector-scale", type=share, help="Its widths, as a share of the model's.")
    shared = "Default: --selector-data times the last stage's."
    add("--selector-max-train-steps", type=at_least(1), help=f"Its limit on steps. {shared}")
    add("--selector-max-train-time", type=float, help=f"Its limit on seconds. {shared}")
    add(
        "--selector-num-epochs", type=float, help="Its passes over its data. Default: --num-epochs."
    )
