"""`pack_model` makes a small, movable model, without the words that it is told to drop."""

import json
import shlex
import shutil
from types import SimpleNamespace

import pytest
import torch
from helpers import (
    BRIEF,
    COLOURS,
    MOODS,
    ROOT,
    THINGS,
    evaluate,
    load,
    pack,
    replies,
    train,
    write_pairs,
)
from parlai.scripts.train_model import TrainModel
from posts import ASK_COLOUR, ASK_MOOD, THING
from support import answers

from concept_io import InputError
from kg import Retriever, open_graph
from parlai_concepts import Chatbot
from parlai_concepts.packing.card import revised
from parlai_concepts.packing.samples import Script, played, read_scripts


def test_a_packed_model_is_small_movable_and_true_to_its_card(packed, toy_model, toy, tmp_path):
    """It holds no path of its author's, and answers with the default flags."""
    moved = shutil.copytree(packed, tmp_path / "moved")
    assert (moved / "model").stat().st_size < toy_model.stat().st_size / 3
    assert "/" not in (moved / "model.opt").read_text()
    for path in moved.rglob("*.*"):
        assert str(tmp_path.parent).encode() not in path.read_bytes()
    assert str(tmp_path.parent) not in str(torch.load(moved / "model")["settings"])
    chatbot, card = Chatbot.load(moved / "model"), (moved / "README.md").read_text()
    assert (chatbot.agent.opt["kg"], chatbot.agent.beam_block_ngram) == (str(moved / "graph"), 3)
    assert f"| {ASK_MOOD} | {chatbot.reply(ASK_MOOD).text} |" in card and MOODS[-2] in card
    assert r"| \<b\>\| |" in card and "Licence: MIT" in card

    before, after = (
        evaluate("-mf", m, *toy.task, "-dt", "test") for m in (toy_model, moved / "model")
    )
    assert float(after["loss"]) == pytest.approx(float(before["loss"]), rel=0.02)
    assert f"| 30 | {float(after['ppl']):.4g} |" in card
    command = next(line for line in card.splitlines() if line.startswith("parlai train_model"))
    flags = TrainModel.setup_args().parse_args(shlex.split(command)[2:])
    assert [flags[key] for key in ("max_train_steps", "dialog_source", "seed")] == [150, "data", 1]


def test_a_card_holds_whole_conversations_and_a_count(packed, toy_model, toy, tmp_path):
    plain = (packed / "README.md").read_text()
    assert "## Conversations" not in plain and "## Offensive replies\n\nNot counted." in plain
    script = {"turns": [ASK_MOOD, ASK_COLOUR], "facts": [[THING, "Owner", "ann|bo"]]}
    (tmp_path / "chats.jsonl").write_text(json.dumps(script))
    flags = ("--sample-conversations", tmp_path / "chats.jsonl", "--task-conversations", 2)
    flags += ("--offensive-replies", "2 of 50.", "-ne", 1)
    pack("-mf", toy_model, "--out", tmp_path / "out", *toy.task, *flags)
    card, chatbot = (tmp_path / "out/README.md").read_text(), Chatbot.load(tmp_path / "out/model")
    first = chatbot.reply(ASK_MOOD, facts=script["facts"]).text
    second = chatbot.reply(ASK_COLOUR, [ASK_MOOD, first], facts=script["facts"]).text
    assert f"|---|---|\n| {ASK_MOOD} | {first} |\n| {ASK_COLOUR} | {second} |\n\n" in card
    assert card.count("| User | Model |") == 3 and rf"| {THING} | Owner | ann\|bo |" in card
    assert "## Offensive replies\n\n2 of 50.\n\n## Limits" in card
    ours, released = (
        json.loads((folder / "catalogue.json").read_text())["models"][0]
        for folder in (tmp_path / "out", ROOT / "tests/fixtures/packed_v1")
    )
    assert ours.keys() == released.keys()


def test_a_script_is_played_with_the_models_own_replies_and_its_facts():
    def reply(text, history, facts):
        return SimpleNamespace(text=f"{text}{len(facts)}({' '.join(history)})")

    script = Script(["a", "b"], (("x", "y", "z"),))
    assert played(SimpleNamespace(reply=reply), script) == ["a1()", "b1(a a1())"]


@pytest.mark.parametrize(
    "text", ["\ufeff\r\na\r\n b\r\n \r\n\r\nc", '{"Turns": ["a", "b"]}\n["c"]', '[["a","b"],["c"]]']
)
def test_scripts_are_read_from_text_and_from_json(text, tmp_path):
    (tmp_path / "chats").write_bytes(text.encode())
    assert read_scripts(tmp_path / "chats") == [Script(["a", "b"]), Script(["c"])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "chats: holds no conversation"),
        ('["a"]\n{"turns": "b"}', "chats:2: `turns` must list"),
        ('{"turns": ["a"], "facts": [["b"]]}', r"chats:1: `facts\[0\]` must be three"),
    ],
)
def test_a_bad_script_is_named(text, message, tmp_path):
    (tmp_path / "chats").write_text(text)
    with pytest.raises(InputError, match=message):
        read_scripts(tmp_path / "chats")


def test_a_cards_sections_are_replaced_or_added():
    card = "# m\n\n## A\n\nold\n\n## Limits\n\nmine\n"
    expected = "# m\n\n## A\n\nnew\n\n## B\n\nmore\n\n## Limits\n\nmine\n"
    assert revised(card, ["## B\n\nmore\n", "## A\n", "new\n"]) == expected


def test_private_words_stop_it_until_told(tmp_path):
    private = ["ann@example.org", "0207946000", "qx7z2k"]
    pairs = [(f"mail {word} now", f"sent to {word} the model") for word in [*private, "bob"]] * 4
    task = ("-t", "dialog_file", "--dialog-source", write_pairs(tmp_path / "pairs.jsonl", pairs))
    (tmp_path / "bank.tsv").write_text("\n".join(["concept", "bob", *private]))
    flags = ("-m", "mask_focus", "--preset", "tiny", "--concept-bank", tmp_path / "bank.tsv")
    train(*flags, *task, "--dialog-split", "none", "-mf", tmp_path / "run/m", "-tstep", 2)
    source = ("-mf", tmp_path / "run/m", "--out", tmp_path / "out")
    with pytest.raises(InputError, match=r"3 of its words look like .*ann@example.org"):
        pack(*source)
    assert not (tmp_path / "out").exists()
    for choice, kept in (("keep", True), ("drop", False)):
        pack(*source, "--private-words", choice)
        everything = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir())
        assert [word.encode() in everything for word in [*private, "bob"]] == [kept] * 3 + [True]


def test_mask_and_focus_packs_and_fine_tunes(focus_model, support, tmp_path):
    (tmp_path / "drop.txt").write_text("Cups\n")
    pack("-mf", focus_model, "--out", tmp_path / "out", "--drop-words", tmp_path / "drop.txt")
    contexts = [["oh my wifi broke"], ["oh my printer broke"]]
    wifi, printer = answers(load(tmp_path / "out/model"), contexts, eval_labels=["try iwconfig"])
    assert wifi["text"] == "try iwconfig" and "cups" not in printer["text"]
    assert float(wifi["metrics"]["elbo_ppl"]) < 3
    tuning = ("-m", "mask_focus", "--init-model", tmp_path / "out/model", *support, "-tstep", 2)
    tuning += BRIEF
    assert train(*tuning, "--concept-bank", tmp_path / "out/model.bank.tsv", "-mf", tmp_path / "t")


def test_dropped_words_cannot_be_copied_from_any_graph(toy, toy_model, tmp_path):
    (tmp_path / "drop.txt").write_text(f"{COLOURS[-2]}\nthink\nmusic\n")
    flags = ("-mf", toy_model, "--drop-words", tmp_path / "drop.txt")
    pack(*flags, "--out", tmp_path / "own")
    assert COLOURS[-2].encode() not in (tmp_path / "own/model").read_bytes()
    dropped, other = replies(
        load(tmp_path / "own/model"), [ASK_MOOD, f"what colour is {THINGS[-3]} ?"]
    )
    assert MOODS[-2] not in dropped["text"]
    assert other["text"].startswith(f"it is {COLOURS[-3]}") and "think" not in other["text"]

    pack(*flags, "--out", tmp_path / "named", "--kg", "wordnet")
    whole = Retriever(graph := open_graph("wordnet")).retrieve("music and songs")._named(graph)
    found = Chatbot.load(tmp_path / "named/model").subgraph("music and songs")
    assert "'music'" in str(whole) and "'music'" not in str(found) and found["one_hop"]
