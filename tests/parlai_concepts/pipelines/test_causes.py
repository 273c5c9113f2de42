"""A concept's lift, against a model that really lacks what the explanation shows."""

import json
import math
import random
from importlib import import_module

import pytest
import torch
from helpers import ROOT
from models import STORED, batch_of, generated, opened

from kg import Limits, Retriever, open_graph
from parlai_concepts import Chatbot
from parlai_concepts.explanations import causes, describe
from parlai_concepts.pipelines.causes import weighed
from parlai_concepts.pipelines.paths import without_path
from parlai_concepts.vocabulary import START, UNKNOWN

FLOW, FOCUS = STORED["conceptflow"][0], STORED["mask_focus"][0]
LINES = (FLOW.parents[1] / "triples.tsv").read_text().splitlines()
TRIPLES = [line.split("\t") for line in LINES]
POSTS = ["my piano is old", "my violin is old", "my dog is sad", "i like soup", "i like the guitar"]


def written(folder, triples):
    path = folder / f"{len(list(folder.iterdir()))}.tsv"
    path.write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return open_graph(str(path))


@torch.no_grad()
def probability(pipeline, context, reply, concept, planning=True):
    """Of a concept where `reply` first has it, one step of decoding at a time."""
    batch, state, total = batch_of(pipeline, [context]), None, 1.0
    encoded, lexicon = pipeline.start(batch), batch.lexicons[0]
    if not planning:
        encoded.offered[encoded.offered == lexicon.encode([concept])[0]] = -1
    before = lexicon.encode(f" {reply} ".partition(f" {concept} ")[0].split(), whole_names=True)
    ids = [START, *before, *lexicon.encode(concept.split(), whole_names=True)]
    for time, word in enumerate(ids[1:]):
        probs, _, state = pipeline.network.step(torch.tensor([ids[time]]), encoded, state)
        if time >= len(before):
            total *= float(probs[0, word]) * (word != UNKNOWN)
    return total


def assert_lift(concept, with_it, without):
    expected = min(with_it / without, 1000) if without else 1000
    assert concept["lift"] == pytest.approx(expected, abs=0.051 if expected < 10 else 0.6)
    assert concept["cause"] == (concept["lift"] >= 3)


@pytest.mark.parametrize(
    ("with_it", "without", "lift", "cause", "line"),
    [
        (0.34, 0.1, 3.4, True, "a -IsA-> b (3.4 times as likely)"),
        (0.5, 0.004, 125, True, "a -IsA-> b (125 times as likely)"),
        (0.5, 0, 1000, True, "a -IsA-> b (over 1,000 times as likely)"),
        (0.29, 0.1, 2.9, False, "b (no clear lift)"),
        (0, 0, 0, False, "b (no clear lift)"),
    ],
)
def test_a_lift_is_finite_and_only_a_clear_one_shows_its_path(with_it, without, lift, cause, line):
    found = weighed(*(math.log(p) if p else -math.inf for p in (with_it, without)))
    assert json.loads(json.dumps(found, allow_nan=False)) == {"lift": lift, "cause": cause}
    concept = {"concept": "b", "source": "one_hop", "path": [["a", "IsA", "b"]], **found}
    assert (describe(concept), causes([concept])) == (line, [concept] * cause)


@pytest.mark.parametrize("name", ["conceptflow", "baselines/copynet", "baselines/ccm"])
def test_a_lift_is_what_a_graph_without_the_path_would_cost(name, tmp_path):
    """Sampling chooses words that are not the likeliest."""
    search = {"inference": "topk", "topk": 4, "temperature": 3.0, "sampling_seed": 1}
    (pipeline, _) = model = opened(STORED[name][0], **search)
    lifts = []
    for post, (reply, *_) in zip(POSTS, generated(model, POSTS), strict=True):
        for concept in reply.concepts[:3]:
            word, path = concept["concept"], concept["path"]
            kept = [t for t in TRIPLES if (t not in path if path else word not in t)]
            lacking = pipeline.on_graph(written(tmp_path, kept))
            assert_lift(
                concept, *(probability(p, post, reply.text, word) for p in (pipeline, lacking))
            )
            lifts.append(concept["lift"])
    assert any(2 < lift < 1000 for lift in lifts)  # neither idle nor capped


def test_lifts_are_the_same_however_many_are_found_at_once(monkeypatch):
    search = {"inference": "topk", "topk": 4, "temperature": 3.0, "sampling_seed": 1}
    together = [one.reply.concepts for one in generated(opened(FLOW, **search), POSTS)]
    monkeypatch.setattr("parlai_concepts.pipelines.paths._MOST_CASES", 1)
    pipeline, decoding = opened(FLOW, **search)
    encoded, found = pipeline.search(batch := batch_of(pipeline, POSTS), decoding)
    singly = (pipeline.explain(batch, row, encoded, own[0], False) for row, own in enumerate(found))
    assert [concepts for concepts, _ in singly] == together and sum(map(len, together)) > 5


def test_a_path_with_a_stand_in_is_no_cause():
    chatbot, post = Chatbot.load(FLOW), "my dog is sad"
    alone, backed = chatbot.reply(post), chatbot.reply(post, facts=[["dog", "HasA", "bone"]])
    assert alone.text == backed.text == "give the dog a bone"
    assert (alone.concepts[-1]["cause"], backed.concepts[-1]["cause"]) == (True, False)
    assert "dog -Desires-> bone (" in str(chatbot.explain(alone))
    assert "-> bone" not in str(chatbot.explain(backed))


@pytest.mark.parametrize("hops", [1, 2])
def test_taking_a_path_out_of_a_subgraph_equals_retrieving_without_it(hops, tmp_path):
    def retrieved(graph, text):
        return Retriever(graph, Limits(None, None, None if hops == 2 else 0)).retrieve(text)

    def named(graph, subgraph):
        names = [graph.concepts[concept] for concept in subgraph.concepts]
        tables = subgraph.central_edges, subgraph.outer_edges
        assert all(table[:, 0].tolist() == sorted(table[:, 0]) for table in tables)
        edges = [{(names[a], names[b], graph.triple(t)) for a, b, t in rows} for rows in tables]
        return (
            set(names[: subgraph.num_zero_hop]),
            set(names[: subgraph.num_central]),
            set(names),
            edges,
        )

    rng, post = random.Random(0), "node0 node1"
    ends = (rng.sample([f"node{n}" for n in range(12)], 2) for _ in range(24))
    triples = sorted({(head, rng.choice(["IsA", "HasA"]), tail) for head, tail in ends})
    triples += [("node0", "Has", "leaf0"), ("node1", "Has", "leaf1")]  # so that neither is lost
    whole = retrieved(graph := written(tmp_path, triples), post)
    assert (whole.num_zero_hop, bool(len(whole.two_hop))) == (2, hops == 2)
    for place, concept in enumerate(whole.concepts.tolist()):
        path, name = whole.path(place), graph.concepts[concept]
        gone = set(map(graph.triple, path)) or {triple for triple in triples if name in triple}
        lacking = written(tmp_path, [triple for triple in triples if triple not in gone])
        found = without_path(whole, concept, path, hops)
        assert named(graph, found) == named(lacking, retrieved(lacking, post))


def test_mask_and_focus_weighs_a_concept_against_its_plan_or_else_its_context():
    pipeline, decoding = opened("zoo:mask_focus/ubuntu/model", inference="greedy")
    post = "vlc mplayer totem xine and rhythmbox crash"
    batch, opening = batch_of(pipeline, [post]), "try rhythmbox or xine or totem or vlc or grub"
    batch.openings = [pipeline.vocabulary.encode(opening.split())]
    ((reply, *_),) = pipeline.generate(batch, decoding)
    assert {concept["source"] for concept in reply.concepts} == {"predicted", "context", "bank"}
    for concept in reply.concepts:
        name, source = concept["concept"], concept["source"]
        context = post.replace(name, "") if source == "context" else post
        without = probability(pipeline, context, reply.text, name, source != "predicted")
        assert_lift(concept, probability(pipeline, post, reply.text, name), without)
        line = f"cause:     {name} ({source}, "
        assert (line in "\n".join(pipeline.describe(reply, post))) == concept["cause"]


@pytest.mark.parametrize("facts", [(), (("Zorb", "HasA", "Quux"),)])
def test_the_benchmark_deletes_a_path_from_the_graph_or_the_facts(facts, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    check, (pipeline, decoding) = import_module("explanations"), opened(FLOW)
    post = check.Post((f"my {'zorb' if facts else 'piano'} is old",), facts)
    (reply,) = check.replies(pipeline, decoding, [post])
    concept, span = reply.concepts[-1], pipeline.said(reply)[-1]
    assert concept["path"] == [list(facts[0]) if facts else ["piano", "HasA", "key"]]
    lacking = check.without_path(pipeline, post, concept["path"])
    scores = (check.log_prob(*case, reply.text, span) for case in ((pipeline, post), lacking))
    assert_lift(concept, *map(math.exp, scores))
    assert concept["cause"]
