"""graph_chat as a chatbot and a ParlAI agent: loading, the encoder, tuning and packing."""

import json

import pytest
import torch
from helpers import evaluate, load, train
from walks import PRODUCTS, make_encoder, write_catalogue

from concept_io import InputError
from parlai_concepts import Chatbot
from parlai_concepts.checkpoint import read_checkpoint, write_checkpoint
from parlai_concepts.nn.encoder import Encoder
from parlai_concepts.packing import Packing, pack
from parlai_concepts.walking.model import PathModel

BASE = "zoo:graph_chat/base/model"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a graph, a tiny encoder, and an untrained model for it."""
    folder = tmp_path_factory.mktemp("graph_chat")
    write_catalogue(folder)
    make_encoder(folder / "encoder")
    model, base = PathModel(str(folder / "encoder")), Chatbot.load(BASE, **by_words(folder))
    start = read_checkpoint(base._source[0]) | {"model": model.state_dict()}
    start["encoder"], start["settings"]["encoder"] = (
        model.encoder.fingerprint,
        str(folder / "encoder"),
    )
    write_checkpoint(start, "graph_chat", folder / "start")
    return folder


def by_words(folder):
    return {"kg": folder / "catalogue.tsv", "encoder": "none"}


def write_questions(path, questions):
    lines = (json.dumps({"question": text, "answers": answers}) for text, answers in questions)
    path.write_text("\n".join(lines))
    return path


def fine_tune(folder, tmp_path, questions, *limits):
    task = (
        "-t",
        "graph_questions",
        "--questions",
        write_questions(tmp_path / "q.jsonl", questions),
    )
    model = ("-m", "graph_chat", "--init-model", folder / "start", "--kg", folder / "catalogue.tsv")
    train(*model, *task, *limits, "-mf", tmp_path / "model")


def test_the_encoder_agrees_with_transformers_whatever_its_batch(tmp_path):
    reference, encoder = make_encoder(tmp_path), Encoder(str(tmp_path), rank=2)
    texts = [["what", "is", "the", "price", "of", "zip"], ["volt"], ["colour", "of", "s1"]]
    words, means = encoder(texts, adapted=True)
    for row, text in enumerate(texts):
        pieces = encoder.tokenizer.encode(" ".join(text))
        states = reference(torch.tensor([pieces.ids])).last_hidden_state[0]
        last = [word == len(text) - 1 for word in pieces.word_ids]
        torch.testing.assert_close(means[row], states.mean(0), atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(
            words[row, len(text) - 1], states[last].mean(0), atol=1e-4, rtol=1e-4
        )


def test_a_reply_has_its_answers_its_evidence_and_a_path(folder):
    chatbot = Chatbot.load(BASE, **by_words(folder))
    reply = chatbot.reply("and its colour?", ["What is the price of Zip S1?", "$449."])
    fact = ["Zip S1", "colour", "Black"]
    assert "Black" in reply.text
    assert (reply.details["answers"], reply.details["evidence"]) == (["Black"], [fact])
    assert reply.concepts == [{"concept": "Black", "source": "one_hop", "path": [fact]}]
    assert chatbot.explain(reply)[0] == "Zip S1 -colour-> Black"
    right, wrong = chatbot.score("What is the price of Zip S1?", ["It is $449.", "It is $35."])
    assert right > wrong


def test_an_edited_graph_takes_effect_without_training(tmp_path):
    question = "What is the warranty of Zip S1?"
    for more, answers in (([], []), ([("Zip S1", "warranty", "1 year")], ["1 year"])):
        write_catalogue(tmp_path, more)
        assert (
            Chatbot.load(BASE, **by_words(tmp_path)).reply(question).details["answers"] == answers
        )


def test_with_the_hub_out_of_reach_it_says_so_and_matches_by_words(folder, monkeypatch):
    def refuse(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", refuse)
    with pytest.warns(UserWarning, match="by their words alone"):
        chatbot = Chatbot.load(BASE, kg=folder / "catalogue.tsv")
    assert chatbot.reply("What is the price of Zip S1?").details["answers"] == ["$449"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"kg": "none"}, "name one with --kg"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"encoder": "{}/nowhere"}, "no such folder"),
        ({"encoder": "{}"}, "lacks config.json"),
        ({"encoder": "{}/encoder"}, "tuned with another encoder"),
    ],
)
def test_a_flag_that_cannot_work_is_named(folder, flags, message):
    flags = {k: v.format(folder) if isinstance(v, str) else v for k, v in flags.items()}
    with pytest.raises(InputError, match=message):
        Chatbot.load(BASE, **{**by_words(folder), **flags})


def test_a_saved_file_cannot_name_a_writer(folder, tmp_path):
    (tmp_path / "model").write_bytes((folder / "start").read_bytes())
    saved = {"model": "graph_chat", "writer": "http://127.0.0.1:9/v1"}
    (tmp_path / "model.opt").write_text(json.dumps(saved))
    assert (
        Chatbot.load(tmp_path / "model", **by_words(folder))._speaker.pipeline.config.writer
        == "plain"
    )


def test_eval_model_reports_right_wrong_and_unanswered(folder, tmp_path):
    questions = [("price of Zip S1", ["449"]), ("warranty of Zip S1", [])]
    questions += [("colour of Zip S1", ["Pink"]), ("what is the damage for Zip S1", ["$449"])]
    task = (
        "-t",
        "graph_questions",
        "--questions",
        write_questions(tmp_path / "q.jsonl", questions),
    )
    flags = ("--kg", folder / "catalogue.tsv", "--encoder", "none", "--questions-held-out", 1)
    report = evaluate("-mf", BASE, *task, *flags)
    assert [report[name].value() for name in ("right", "wrong", "unanswered")] == [0.5, 0.25, 0.25]


@pytest.mark.slow
def test_tuning_on_answers_alone_teaches_new_words_and_survives_packing(folder, tmp_path):
    questions = [
        (f"what is the {word} of {name}", [row[column]])
        for name, row in PRODUCTS.items()
        for word, column in (("damage", 2), ("shade", 5))
        if name != "Zip S1"
    ]
    limits = ("-tstep", 40, "-bs", 4, "-lr", 3e-3, "-veps", 100, "--precision", "fp32")
    fine_tune(folder, tmp_path, questions, *limits)

    packing = Packing(model_file=str(tmp_path / "model"), out=str(tmp_path / "packed"))
    pack(packing, {}, "", lambda *_: {})
    chatbot = Chatbot.load(tmp_path / "packed/model", encoder=folder / "encoder")
    for word, answer in (("damage", "$449"), ("shade", "Black")):
        assert chatbot.reply(f"what is the {word} of Zip S1").details["answers"] == [answer]


def test_training_converts_only_the_model_that_it_ends_with(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path))
    questions = [(f"what is the damage of {name}", [row[2]]) for name, row in PRODUCTS.items()]
    limits = ("-tstep", 3, "-vstep", 1, "-bs", 2, "--precision", "fp32", "--engine", "int8")
    fine_tune(folder, tmp_path, questions, *limits)
    Chatbot.load(tmp_path / "model", engine="int8").reply("what is the damage of Zip S1")
    converted = sorted(path.stem for path in tmp_path.glob("engines/*/*.onnx"))
    assert converted == ["encoder", "encoder", "scorer"]  # with its adapters, and without


def test_questions_whose_answers_the_graph_lacks_are_refused_for_training(folder, tmp_path):
    questions = [(f"who designed {name}", ["Ann Lee"]) for name in PRODUCTS]
    with pytest.raises((InputError, SystemExit), match="no question has a path"):
        fine_tune(folder, tmp_path, questions)


def test_a_messages_facts_hold_for_its_conversation_alone(folder):
    agent = load(BASE, **{key: str(value) for key, value in by_words(folder).items()})

    def answers(text, done, **fields):
        agent.observe({"text": text, "episode_done": done, **fields})
        return agent.act()["answers"]

    question = "What is the status of order 7731?"
    assert answers("Hello", False, facts=[["Order 7731", "status", "shipped"]]) == []
    assert answers(question, True) == ["shipped"]
    assert answers(question, True) == []
