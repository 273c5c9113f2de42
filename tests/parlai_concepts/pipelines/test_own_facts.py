"""A conversation's own facts, in ConceptFlow and its baselines."""

import gc
import pickle
import sqlite3
import weakref

import numpy as np
import pytest
import torch
from helpers import (
    BRIEF,
    COLOURS,
    MOODS,
    THINGS,
    evaluate,
    load,
    pack,
    stats,
    train,
    write_jsonl,
    write_triples,
)
from models import STORED, opened

from concept_io import InputError
from kg import Joined, Retriever, open_graph
from parlai_concepts import Chatbot
from parlai_concepts.pipelines import base
from parlai_concepts.pipelines.inventory import Inventory
from parlai_concepts.pipelines.post_weights import Names
from parlai_concepts.training import Conversation

MAIL = "ann@example.com"
REX = (("Rex", "HasA", "key"), ("Rex", "Likes", "Tennis Ball"), ("key", "Opens", "Red Door"))
OTHER_REX = (("Rex", "Fears", "thunder"),)


def conversation(i):
    """Its names are its own. Only their relations tell the colour from the mood."""
    owner, thing, colour, mood = f"{THINGS[i]}o", THINGS[i], COLOURS[i].title(), MOODS[i]
    facts = [[owner, "has", thing], [thing, "colour", colour], [thing, "mood", mood]]
    asked = [(f"what colour has {owner} ?", f"it is {colour}"), ("and the mood ?", f"very {mood}")]
    turns = [turn for pair in asked for turn in pair]
    shared = [["shop", "mail", MAIL], ["shop", "opens", "Monday"]]
    return {"turns": turns, "facts": (facts[::-1] if i % 2 else facts) + shared}


def task(path, numbers, **changes):
    source = write_jsonl(path, (conversation(i) | changes for i in numbers))
    return (
        "-t",
        "dialog_file",
        "--dialog-source",
        source,
        "--dialog-split",
        "none",
        "--reply-metrics",
        "none",
    )


MODEL = ("-m", "conceptflow", "--preset", "tiny", "--kg-turns", 3, "--dict-minfreq", 9)


@pytest.fixture(scope="module")
def model(once):
    def make(folder):
        flags = (*MODEL, "--kg", "none", "--two-hop", "frequency", "--copy-relations", "true")
        flags += ("--min-concept-count", 5, "--concept-embeddings", "transe")
        flags += (*task(folder / "train.jsonl", range(64)), *BRIEF, "-bs", 8, "-tstep", 80)
        train(*flags, "-veps", -1, "-mf", folder / "model")

    return once("facts_model", make) / "model"


def answer(chatbot, i):
    turns, facts = conversation(i).values()
    return [chatbot.reply(turns[n], turns[:n], facts=facts).text for n in (0, 2)]


def test_facts_alone_are_a_graph_in_evaluation_and_in_chat(model, tmp_path):
    unseen = task(tmp_path / "test.jsonl", range(100, 110))
    report = evaluate("-mf", model, *unseen, "-bs", 4, "--skip-generation", "false")
    assert report["accuracy"] == report["coverage"] == 1
    assert answer(chatbot := Chatbot.load(model), 120) == conversation(120)["turns"][1::2]
    assert COLOURS[120] not in chatbot.reply(conversation(120)["turns"][0]).text.lower()


def test_a_word_of_the_dictionary_is_spelled_as_the_facts_spell_it(model):
    facts = [["Bob", "has", "bike"], ["bike", "colour", "Mood"], ["bike", "mood", "It"]]
    assert Chatbot.load(model).reply("what colour has bob ?", facts=facts).text == "it is Mood"


def test_facts_end_with_their_episode_and_are_joined_once(model, monkeypatch):
    joins = []
    monkeypatch.setattr(base, "Joined", lambda *given: joins.append(0) or Joined(*given))
    agent = load(model, interactive_mode=True, skip_generation=False)
    readers, chats = [agent.clone() for _ in range(20)], list(map(conversation, range(100, 120)))

    def said(messages):
        acts = agent.batch_act([one.observe(m) for one, m in zip(readers, messages, strict=True)])
        for reader, act in zip(readers, acts, strict=True):
            reader.self_observe(act)
        return [act["text"] for act in acts]

    first = said({"text": c["turns"][0], "facts": c["facts"], "episode_done": False} for c in chats)
    second = said({"text": c["turns"][2], "episode_done": True} for c in chats)
    assert [first, second] == [[chat["turns"][n] for chat in chats] for n in (1, 3)]
    assert len(joins) == 20
    later = said({"text": c["turns"][0], "episode_done": True} for c in chats)
    assert not {*" ".join(later).lower().split()} & {*COLOURS, *MOODS}


@pytest.mark.parametrize(
    "name", ["conceptflow", *(f"baselines/{n}net" for n in ("mem", "copy")), "baselines/ccm"]
)
def test_in_a_mixed_batch_each_example_reads_its_own_whole_graph(name, tmp_path):
    def scored(pipeline, decoding, sets):
        examples = []
        for facts in sets:
            (history := pipeline.history(["rex is sad"])).learn(facts)
            examples.append(pipeline.featurise(history, "a tennis ball"))
        batch = pipeline.collate(pickle.loads(pickle.dumps(examples)))  # as from a worker
        texts = [one.reply.text for one in pipeline.generate(batch, decoding)]
        return pipeline.loss(batch).figures["loss"].sums, texts

    ours, sets = opened(STORED[name][0]), [REX, (), OTHER_REX, REX]
    losses, texts = scored(*ours, sets)
    triples = list(map(ours[0].graph.triple, range(ours[0].graph.num_triples)))
    for row, facts in enumerate(sets[:3]):
        whole = write_triples(tmp_path / f"{row}.tsv", [*triples, *facts])
        loss, text = scored(*opened(STORED[name][0], kg=str(whole)), [()])
        assert (losses[row], texts[row]) == (pytest.approx(loss[0], abs=1e-4), text[0])
    assert len({round(loss, 4) for loss in losses}) == 3


def test_a_joined_graph_is_freed_without_the_garbage_collector(model):
    """A copy of a large graph for each conversation would otherwise pile up in training."""
    gc.disable()
    try:
        own = opened(model)[0].with_facts(REX)
        own.featurise(own.history(["my door"]), "red", training=True)
        parts = list(map(weakref.ref, [own.graph, own.reader.linker, own.reader.without("red")]))
        del own
        assert not any(part() for part in parts)
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["baselines/seq2seq", "mask_focus"])
def test_a_model_that_reads_no_graph_refuses_facts(name):
    with pytest.raises(InputError, match="`facts` is refused"):
        Chatbot.load(STORED[name][0]).reply("hello", facts=REX)


@pytest.mark.parametrize(
    ("post", "flags", "linked"),
    [
        ("My doors!", {}, [("doors", "Red Door")]),
        ("a red door", {}, [("red door", "Red Door")]),
        ("a red one", {}, [("red", "Red Door")]),
        ("how many miles", {}, []),
        ("my door", {"kg_name_parts": False}, []),
    ],
)
def test_a_word_of_a_facts_name_links_it(model, post, flags, linked):
    facts = [*REX, *(["Rex", "runs", f"{n} miles"] for n in range(4))]
    spans = Chatbot.load(model, **flags).reply(post, facts=facts).notes["linked"]
    assert [(post[span["start"] : span["end"]], span["concept"]) for span in spans] == linked


def test_ranks_do_not_depend_on_the_order_that_they_start_from(tmp_path):
    rng = np.random.default_rng(0)
    pairs = [(f"c{a}", "R", f"c{b}") for a, b in rng.integers(40, size=(120, 2)) if a != b]
    graph = Joined(open_graph(write_triples(tmp_path / "g.tsv", pairs[:20])), pairs[20:])
    prior = rng.choice([-np.inf, 0, 1, 2.5], graph.num_concepts)
    (retriever := Retriever(graph))._rank_by(prior, rng.permutation(graph._base.num_concepts))
    order = sorted(range(len(prior)), key=lambda c: (-prior[c], -len(graph.neighbours(c)), c))
    assert retriever._by_rank.tolist() == order


def vectors(model_file):
    content = torch.load(model_file)
    names, weights = Names.of(content), content["model"]
    tables = {"concepts.weight": names.concepts, "relations.weight": names.relations}
    return {n: weights[key][1 + i].float() for key in tables for i, n in enumerate(tables[key])}


def test_names_that_many_conversations_bring_get_vectors_and_survive_packing(model, tmp_path):
    before, inventory = vectors(model), Inventory.from_saved(torch.load(model)["inventory"])
    assert {*before} == {"shop", MAIL, "Monday", "has", "colour", "mood", "mail", "opens"}
    assert inventory.prior[inventory.concepts.index(MOODS[3])] == 1
    with pytest.raises(InputError, match=f"such as {MAIL}"):
        pack("-mf", model, "--out", tmp_path / "out")
    (tmp_path / "drop.txt").write_text(f"opens\n{MOODS[3]}\n")
    dropping = ("--private-words", "drop", "--drop-words", tmp_path / "drop.txt")
    pack("-mf", model, "--out", tmp_path / "out", *dropping)
    after = vectors(packed := tmp_path / "out/model")
    assert before.keys() - after.keys() == {MAIL, "opens"}
    assert all(torch.allclose(after[name], before[name], atol=0.02) for name in after)
    assert not {MAIL, MOODS[3]} & {*Inventory.from_saved(torch.load(packed)["inventory"]).concepts}
    assert answer(Chatbot.load(packed), 120) == conversation(120)["turns"][1::2]


@pytest.mark.parametrize("facts", [[], [["Shop", "sells", "tea"]]])
def test_fine_tuning_keeps_what_earlier_facts_taught(model, facts, tmp_path):
    flags = (*task(tmp_path / "new.jsonl", range(4), facts=facts), *BRIEF, "-lr", 0, "-tstep", 1)
    train("-m", "conceptflow", "--init-model", model, "-mf", tmp_path / "m", *flags)
    before, after = ({n.lower(): v for n, v in vectors(m).items()} for m in (model, tmp_path / "m"))
    assert all(torch.equal(after[name], before[name]) for name in before)
    assert ("sells" in after) == bool(facts)


@pytest.mark.parametrize("distilled", [False, True])
def test_the_selector_and_workers_read_facts_and_other_facts_are_other_data(distilled, tmp_path):
    graph = write_triples(tmp_path / "graph.tsv", [("shop", "IsA", "place")])
    flags = (*MODEL, "--kg", graph, "--two-hop-size", 1, *BRIEF, "-veps", -1, "-mf", tmp_path / "m")
    flags += ("--selector-max-train-steps", 1, "--num-workers", 1, "--dict-minfreq", 2)
    flags += ("--selector-distilled", distilled)
    train(*flags, *task(tmp_path / "data.jsonl", range(4)), "-tstep", 8)
    reports = (stats(tmp_path / name)["train_reports"][-1] for name in ("m.selector", "m"))
    assert [report["two_hop"] for report in reports] == [2, 1]
    if distilled:  # only the facts give it two-hop concepts to learn from
        assert torch.load(tmp_path / "m")["distilled"]["keys"].any()
        return
    # The four openings have the same words and the same shape, and only their facts differ.
    with sqlite3.connect(tmp_path / "m.choices") as database:
        assert database.execute("SELECT count(*) FROM choices_v1").fetchall() == [(4,)]
    with pytest.raises(InputError, match="training data differs"):
        train(*flags, *task(tmp_path / "data.jsonl", range(4), facts=REX), "-tstep", 9)


def test_a_conversation_is_still_a_pair():
    turns, responses = one = pickle.loads(pickle.dumps(Conversation(["a", "b"], [1], REX)))
    assert (turns, responses, one.facts, one.paths) == (["a", "b"], [1], REX, {})
