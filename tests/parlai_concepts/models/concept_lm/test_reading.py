"""What the base of a `concept_lm` reads, how it spells names, and what explains its replies."""

import logging
import math

import pytest
import torch
from helpers import COLOURS, MOODS, THINGS, evaluate, load, write_triples
from language_models import make_base
from models import STORED, batch_of, opened
from parlai.core.message import Message

from concept_io import InputError
from kg import Joined
from parlai_concepts import Chatbot
from parlai_concepts.models.concept_lm.chooser import Chooser, Lesson, taken_by
from parlai_concepts.models.concept_lm.exact import Exact
from parlai_concepts.models.concept_lm.loading import load_subwords
from parlai_concepts.models.concept_lm.spelling import spell
from parlai_concepts.models.concept_lm.walk import Walk

UNTRAINED = "zoo:concept_lm/instruct/model"
SHOP = [
    ("Volt Pro", "range", "130 km"),
    ("Volt Pro", "battery", "PowerCell 750"),
    ("PowerCell 750", "weight", "4 kg"),
    ("Glide", "range", "60 km"),
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    make_base(folder := tmp_path_factory.mktemp("instruct"), "Llama", window=512, spread=0.3)
    return str(folder)


def untrained(base, **flags):
    flags = {"encoder": "none", "lm_instruction": "Be brief.", "label_truncate": 8, **flags}
    return opened(UNTRAINED, lm=base, **flags)[0]


def example_of(pipeline, turns, facts=SHOP, response=None, training=False):
    (history := pipeline.history(turns)).learn(tuple(facts))
    return pipeline.featurise(history, response, training=training)


def test_an_untrained_base_reads_the_walked_paths_before_the_last_turn(base):
    pipeline = untrained(base, lm_paths=1)
    example = example_of(pipeline, ["Hi", "Hello", "What is the weight of Volt Pro's battery?"])
    assert pipeline.subwords.text(example.ids) == (
        "<|start|>system\nBe brief.<|endoftext|>\n<|start|>user\nHi<|endoftext|>\n"
        "<|start|>assistant\nHello<|endoftext|>\n<|start|>user\n"
        "Facts:\nVolt Pro - battery: PowerCell 750\nPowerCell 750 - weight: 4 kg\n\n"
        "What is the weight of Volt Pro's battery?<|endoftext|>\n<|start|>assistant"
    )
    follow_up = example_of(pipeline, ["I like the Glide.", "Good.", "What is its range?"])
    assert follow_up.facts_text == "Glide - range: 60 km"


def test_parlai_runs_it_untrained_where_no_model_file_is_named(base, toy):
    flags = ("-m", "concept_lm", "--lm", base, "--encoder", "none", "--label-truncate", 4)
    report = evaluate(*flags, "--kg", toy.kg, *toy.task, "-ne", 3, "--reply-metrics", "none")
    assert report["facts_read"] >= 1


def test_facts_without_room_go_by_rank_and_are_counted(base, caplog):
    facts = [("Volt Pro", f"part {n}", f"piece {n}") for n in range(30)] + SHOP
    flags = {"lm": base, "encoder": "none", "lm_instruction": "", "label_truncate": 4}
    chatbot = Chatbot.load(UNTRAINED, **flags, lm_paths=-1, text_truncate=160)
    with caplog.at_level(logging.WARNING):
        reply = chatbot.reply("What is the range of Volt Pro?", facts=facts)
    read, cut = reply.details["facts_read"], reply.details["facts_cut"]
    assert read[0] == list(SHOP[0]) and cut > 0 and len(read) + cut == len(facts)
    assert "no room in the prompt" in caplog.text
    assert f"facts with no room in the prompt: {cut}" in chatbot.explain(reply)
    pipeline = chatbot._speaker.pipeline
    long = example_of(pipeline, ["word " * 300 + "Volt Pro"], facts)
    assert len(long.ids) <= 160 and "Volt Pro<|end" in pipeline.subwords.text(long.ids)


@pytest.mark.parametrize("way", ["read", "gate"])
def test_one_conversations_facts_never_reach_another(way, lm_model):
    model_file, flags = (lm_model, {}) if way == "read" else STORED["concept_lm"]
    agent, post = load(model_file, **flags), "what colour is kettle ?"
    own = [[["kettle", "HasColour", "teal"]], None, [["kettle", "Needs", "soap"]]]

    def heard(clone, facts):
        message = {"text": post, "eval_labels": ["it is teal"], "episode_done": True}
        return clone.observe(Message(message | ({"facts": facts} if facts else {})))

    clones = [agent.clone() for _ in own]
    observations = [heard(clone, facts) for clone, facts in zip(clones, own, strict=True)]
    names = [agent.pipeline.grounding.names(one["example"]) for one in observations]
    assert names == [["kettle", "teal"], [], ["kettle", "soap"]]
    together = agent.batch_act(observations)
    for facts, act in zip(own, together, strict=True):
        agent.reset()
        heard(agent, facts)
        alone = agent.act()
        assert alone["text"] == act["text"]
        assert alone["metrics"]["loss"].value() == pytest.approx(
            act["metrics"]["loss"].value(), 1e-3
        )


def test_only_training_lets_the_response_into_the_prompt(base):
    pipeline, turns = untrained(base, lm_paths=1), ["What is the range of Volt Pro?"]
    plain = example_of(pipeline, turns)
    scored = example_of(pipeline, turns, response="It has a PowerCell 750.")
    taught = example_of(pipeline, turns, response="It has a PowerCell 750.", training=True)
    assert scored.ids == plain.ids and plain.facts_text == "Volt Pro - range: 130 km"
    assert taught.facts_text == "Volt Pro - battery: PowerCell 750"


def test_the_walk_learns_to_take_the_nearest_place_and_prefers_an_annotation():
    def lesson(number):
        miles = [(number * 5 + place * 3) % 7 + 1 for place in range(3)]
        names = [THINGS[3 * number + place] for place in range(3)]
        facts = [(name, "type", "cafe") for name in names]
        facts += [(name, "distance", f"{m} miles") for name, m in zip(names, miles, strict=True)]
        walk, nearest = Walk(Joined(None, facts), None, 0, frozenset(), 2), miles.index(min(miles))
        options = walk.options(turns := ["find me a cafe"])
        return walk, names[nearest], Lesson(options, taken_by(walk, options, turns, names[nearest]))

    torch.manual_seed(0)
    (chooser := Chooser(None)).fit([lesson(number)[2] for number in range(20)])
    for walk, nearest, (options, _) in map(lesson, range(20, 27)):
        best = options.routes[int(chooser(options).argmax())]
        assert walk.graph.concepts[best.nodes[-1]] == nearest
    taken = taken_by(walk, options, [], nearest, [[(THINGS[79].upper(), "Type", "cafe")]])
    assert [walk.triples(options.routes[n]) for n in taken.nonzero()[:, 0]] == [
        ((THINGS[79], "type", "cafe"),)
    ]


@pytest.mark.parametrize(
    ("written", "wanted", "instead", "heard"),
    [
        ("It goes 130 ", "K", "k", ""),
        ("Take a PowerCell ", "5", "7", ""),
        ("Take a PowerCell 75", " ", "0", ""),
        ("Take a PowerCell 750", "0", None, ""),
        ("I lack a PowerCell ", "5", "5", "Have you a PowerCell 500?"),
        ("The ", "r", "r", ""),
        ("It has 13", "5", "5", ""),
    ],
)
def test_a_name_that_the_base_begins_goes_on_as_the_graph_has_it(
    base, written, wanted, instead, heard
):
    subwords = load_subwords(base, True, False, {})

    def token(piece):
        return subwords.by_lower_case[piece.lower()][piece]

    probs = torch.full([subwords.size], 0.1 / (subwords.size - 1))
    probs[token(wanted)] = 0.9
    exact = Exact(subwords, ["130 km", "PowerCell 750", "The Road"], [heard])
    exact.mend(probs, subwords.bare([written])[0])
    assert probs.sum() == pytest.approx(1)
    assert probs[token(instead)] > 0.85 if instead else probs[token(wanted)] == 0


def test_a_name_with_a_digit_or_a_capital_is_copied_in_one_case(base):
    subwords = load_subwords(base, True, False, {})
    found = spell(subwords, ["130 km", "iPhone", "ice cream"]).tolist()
    assert [{subwords.text(form) for form in forms if any(form)} for forms in found] == [
        {"130 km"},
        {"iPhone"},
        {"ice cream", "Ice cream", "Ice Cream"},
    ]


def test_a_lift_is_what_deleting_the_fact_costs(lm_model, tmp_path):
    fact, post = (THINGS[-2], "HasColour", COLOURS[-2]), f"what colour is {THINGS[-2]} ?"
    rest = [(THINGS[-2], "Near", MOODS[-9])]

    def on(triples, **flags):
        return {"kg": str(write_triples(tmp_path / f"{len(triples)}.tsv", triples)), **flags}

    chatbot = Chatbot.load(lm_model, **on([fact, *rest], graph_strength=1e-3))
    reply = Chatbot.load(lm_model, **on([fact, *rest])).reply(post)
    (concept,) = (one for one in reply.concepts if one["path"])
    assert concept["path"] == [list(fact)]

    def log_prob(triples):
        pipeline, _ = opened(lm_model, **on(triples))
        before = reply.text[: reply.text.lower().index(COLOURS[-2])]
        texts = before.rstrip(), reply.text[: len(before) + len(COLOURS[-2])]
        start, end = (len(pipeline.subwords.reply(text)) for text in texts)
        return pipeline.loss(batch_of(pipeline, [post], reply.text)).log_probs[0, start:end].sum()

    fall = (log_prob([fact, *rest]) - log_prob(rest)).item()
    assert concept["lift"] == pytest.approx(min(1000, math.exp(fall)), rel=0.1)
    assert "times as likely" in chatbot.explain(reply)[0]
    unmeasured = Chatbot.load(lm_model, **on([fact, *rest], explain=False)).reply(post)
    assert unmeasured.text == reply.text and not any(c["cause"] for c in unmeasured.concepts)


def test_a_reranked_reply_is_explained_too(lm_model):
    chatbot = Chatbot.load(lm_model, inference="rerank", rerank_samples=3, rerank_floor=0.9)
    reply = chatbot.reply(f"what colour is {THINGS[-2]} ?")
    assert [c["concept"] for c in reply.concepts if c["cause"]] == [COLOURS[-2]]


def test_a_base_in_bfloat16_scores_nearly_alike(base):
    def loss(precision):
        pipeline = untrained(base, lm_precision=precision)
        example = example_of(pipeline, ["What is the range of Glide?"], response="60 km")
        return pipeline.network.base.lm.dtype, pipeline.loss(pipeline.collate([example])).total

    (wide, exact), (narrow, rough) = map(loss, ("fp32", "bf16"))
    assert (wide, narrow) == (torch.float32, torch.bfloat16)
    assert rough.item() == pytest.approx(exact.item(), rel=0.02)


def test_an_untrained_model_refuses_a_base_that_is_not_causal(tmp_path):
    make_base(tmp_path, "Bert", spread=0.3)
    with pytest.raises(InputError, match="it is not causal"):
        untrained(str(tmp_path))


@pytest.mark.slow
def test_an_instruct_model_answers_from_a_graph_that_it_never_saw(hub, tmp_path):
    graph = str(write_triples(tmp_path / "shop.tsv", SHOP))
    chatbot = Chatbot.load(UNTRAINED, lm="HuggingFaceTB/SmolLM2-135M-Instruct", kg=graph)
    reply = chatbot.reply("What is the range of the Volt Pro?")
    assert "130 km" in reply.text
    assert [[list(SHOP[0])]] == [c["path"] for c in reply.concepts if c["cause"]][:1]
