"""The distilled selector: what it can learn, and how it is stored."""

import numpy as np
import pytest
import torch
from helpers import THINGS, write_triples
from models import STORED, concepts, opened

from concept_io import InputError
from kg import TARGET, Limits, Retriever, open_graph
from parlai_concepts.checkpoint import Checkpoint, read_checkpoint
from parlai_concepts.models.conceptflow.distilled import DistilledCut, Lesson, distil
from parlai_concepts.nn import GraphIndex
from parlai_concepts.pipelines import Unwanted
from parlai_concepts.pipelines.post_weights import Names

CONCEPTS, WORDS, KEPT = 120, 60, 10


@pytest.fixture
def world(tmp_path):
    """Every concept has a vector, and every second one is a word."""
    rng, ids = np.random.default_rng(0), np.arange(CONCEPTS)
    ends = rng.integers(CONCEPTS, size=(700, 2))
    graph = open_graph(
        write_triples(tmp_path / "g.tsv", [(f"c{a}", "R", f"c{b}") for a, b in ends])
    )
    index = GraphIndex(graph, ids, np.zeros(1, int), np.where(ids % 2, -1, ids // 2), WORDS, 1)
    sizes = {"concepts.weight": (CONCEPTS, 4), "words.weight": (WORDS, 3)}
    selector = {name: torch.tensor(rng.normal(size=size)) for name, size in sizes.items()}
    retriever = Retriever(graph, Limits(neighbours=6))
    return index, selector, [retriever.expand(rng.choice(ids, 2).tolist()) for _ in range(1100)]


@pytest.mark.parametrize("cue", ["concept", "ways", "post"])
def test_it_learns_each_cue_that_a_selector_follows(world, cue):
    index, selector, subgraphs = world
    vectors = torch.nn.functional.normalize(selector["concepts.weight"]).numpy()

    def attention(subgraph):
        ways = np.bincount(subgraph.outer_edges[:, TARGET])[subgraph.num_central :]
        scores = {
            "concept": subgraph.two_hop * 37 % CONCEPTS / 20,
            "ways": 2.0 * np.log(ways),
            "post": 2 * vectors[subgraph.two_hop] @ vectors[subgraph.zero_hop].sum(0),
        }
        return np.exp(scores[cue]).astype(np.float32)

    def share_of_the_best(saved):
        """Of the attention that the best choice holds, on posts that it has not seen."""
        cut, shares = DistilledCut(saved, selector, KEPT), []
        for whole in subgraphs[1000:]:
            kept, own = np.isin(whole.two_hop, cut(whole, index).two_hop), attention(whole)
            assert kept.sum() == KEPT
            shares.append(own[kept].sum() / np.sort(own)[-KEPT:].sum())
        return np.mean(shares)

    lessons = (Lesson(index, subgraph, attention(subgraph)) for subgraph in subgraphs[:1000])
    assert share_of_the_best(distil(lessons, selector)) > 0.95
    assert share_of_the_best(distil([], selector)) < 0.7


def test_without_lessons_it_keeps_the_commonest(world):
    index, selector, (whole, *_) = world
    cut = DistilledCut(distil([], selector), selector, KEPT)(whole, index)
    assert cut.two_hop.tolist() == whole.two_hop[:KEPT].tolist()


def test_training_packs_a_batch_ahead_and_runs_no_selector(toy_model):
    pipeline, _ = opened(toy_model, two_hop_size=1)
    example = pipeline.featurise(pipeline.history(["left"]), "far", training=True)
    assert pipeline.selection is None
    assert pipeline.collate_ahead([example]).figures["two_hop"].sums == [1]


def test_a_released_checkpoint_keeps_the_papers_selector():
    assert opened(STORED["conceptflow"][0])[0].selection
    with pytest.raises(InputError, match="without a distilled selector; use --selector-distilled"):
        opened(STORED["conceptflow"][0], selector_distilled=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "needs a newer"), ({"biases": torch.zeros(2)}, "checkpoint is damaged")],
)
def test_a_newer_or_damaged_one_is_refused(toy_model, change, message):
    pipeline, saved = opened(toy_model)[0], read_checkpoint(toy_model)
    with pytest.raises(InputError, match=message):
        type(pipeline)(
            pipeline.config, Checkpoint(saved | {"distilled": saved["distilled"] | change})
        )


def test_packing_keeps_each_concepts_bias(toy_model, packed, tmp_path):
    def biases(checkpoint):
        values = checkpoint["distilled"]["biases"].tolist()
        return dict(zip(["", *Names.of(checkpoint).concepts], values, strict=True))

    pipeline, saved = opened(toy_model)[0], read_checkpoint(toy_model)
    saved["distilled"]["biases"] = torch.arange(len(saved["distilled"]["biases"])).float()
    pruned = pipeline.prune(pipeline.config, saved, Unwanted([THINGS[1]]), tmp_path)
    assert biases(pruned) == {
        name: bias for name, bias in biases(saved).items() if name != THINGS[1]
    }
    before, after = (opened(model, two_hop_size=1)[0] for model in (toy_model, packed / "model"))
    assert concepts(after, "left") == concepts(before, "left")
