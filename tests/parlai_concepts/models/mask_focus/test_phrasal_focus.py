"""Banks of phrases: how they are found and stored, and how Mask & Focus copies them."""

import itertools
import math
import random
from pathlib import Path

import pytest
import torch
from helpers import ROOT, load, pack, train
from support import answers, learn_concepts, write_log

from concept_io import InputError
from parlai_concepts import Chatbot
from parlai_concepts.history import Context
from parlai_concepts.models.mask_focus.bank import read_bank, read_spellings, write_names
from parlai_concepts.models.mask_focus.phrasal import PhrasalMaskFocus
from parlai_concepts.nn import Histories, HredSizes, padded
from parlai_concepts.ops import GraphOps
from parlai_concepts.vocabulary import END, START, UNKNOWN

FIXTURES = ROOT / "tests/fixtures"
ENCODER = ("--probe-encoder", FIXTURES / "topics_v1/encoder")
CPU = torch.device("cpu")
# There are 9 words, 9 is a rare one, and 10 and 11 are phrases.
BANK = {5: [(5,), (8,)], 10: [(4, 5), (4, 6, 5), (5, 4)], 11: [(7, 9, 6)]}
THINGS = {
    "brake pads": ["brake pads", "brake pad"],
    "gift voucher": ["gift voucher", "gift vouchers"],
    "return label": ["return label"],
    "password reset link": ["password reset link"],
    "charger": ["charger", "chargers"],
    "child seat": ["child seat"],
}


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = PhrasalMaskFocus(HredSizes(9, 6, 7, 5, True), GraphOps("torch"), BANK).eval()
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    return network.requires_grad_(False)


def histories(*turns):
    return Histories.of([Context([turn], 0, 1) for turn in turns])


def test_the_longest_spelling_is_found_in_a_context(network):
    assert network.concepts_in([4, 6, 5, 8, 7, 9, 4, 7, 9, 6, 5, 4]) == [10, 5, 11, 10]
    assert network.mentions(histories((8, 4, 5))).words.tolist() == [[10, 5]]


def test_a_rare_word_counts_as_unknown_except_in_its_phrase(network):
    def scored(*words):
        inputs = histories((4, 5)), torch.tensor([[*words, END]]), torch.tensor([[11]])
        return network.joint(*inputs)[1].log_probs

    assert torch.equal(scored(9, 7, 9, 6, 9), scored(UNKNOWN, 7, 9, 6, UNKNOWN))
    assert scored(7, 9)[0, 1] > scored(7, UNKNOWN)[0, 1] > -99


def test_steps_sum_to_one_and_agree_with_forcing(network):
    replies = [[*words, END] for words in itertools.product([4, 5, 6, 7, 9], repeat=3)]
    context = network.context(histories((4, 5))).expand(len(replies), -1)
    encoded = network.condition(context, torch.tensor([[10, 11, 5, -1]] * len(replies)))
    targets, state = padded(replies, CPU), None
    forced, words = network.force(encoded, targets).log_probs, torch.full((len(replies),), START)
    for time in range(4):
        probs, _, state = network.step(words, encoded, state)
        words = targets[:, time]
        assert probs.shape[1] == 10 and torch.allclose(probs.sum(1), torch.ones(1), atol=1e-5)
        assert torch.allclose(
            probs.gather(1, words[:, None])[:, 0], forced[:, time].exp(), atol=1e-5
        )


def test_a_phrase_gains_what_its_words_gain_together(network):
    class Guide:
        """Each word is 0.5 nats likelier in the whole context than in the masked one."""

        def unaided(self, contexts, replies, counted):
            assert list(contexts.turns[0]) in ([4, 6, 5, 6], [6])
            return counted * (0.5 if len(contexts.turns[0]) == 4 else 0.0)

    replies = torch.tensor([[6, 7, 9, 6, 8, END]])
    assert network.as_concepts(replies).tolist() == [[6, 11, 5, END]]
    q = network.posterior(Guide(), histories((4, 6, 5, 6)), replies)
    assert q[0].tolist() == pytest.approx([0, 1.5 / 2.5, 0.5 / 1.5, 0])


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    rng, talks = random.Random(0), []
    for _ in range(240):
        name = rng.choice(list(THINGS))
        opening = rng.choice(["hi , about my", "so where is my", "please , my", "it is about the"])
        signature = rng.choice(["*TMT", "^Quillon", "*HKC"])
        request = f"{opening} {rng.choice(THINGS[name])}"
        talks.append(
            [request, f"we have your {name} for you. {signature}", "thanks", "ok ^Quillon"]
        )
    source = write_log(tmp_path_factory.mktemp("phrases") / "log.csv", talks)
    return ("-t", "dialog_file", "--dialog-source", source, "--dialog-speaker", "agent")


@pytest.fixture(scope="module")
def model(task, tmp_path_factory):
    flags = ("-m", "mask_focus", "--preset", "tiny", *task, "--phrases", "true", "--score", "lift")
    flags += ("--hred-max-train-steps", 60, "-tstep", 60, "--validation-max-exs", 4)
    train(*flags, "-mf", path := tmp_path_factory.mktemp("phrasal") / "model")
    return path


def test_without_a_model_the_encoder_is_probed_for_phrases(task, tmp_path):
    flags = (*task, *ENCODER, "--min-conversations", 10, "--probe-turns", 1, "--min-score", -9)
    found = learn_concepts(*flags, "--out", tmp_path / "bank.tsv")["concepts"]
    names, variants = read_spellings(tmp_path / "bank.tsv")
    assert [row["concept"] for row in found] == names
    spelled = {frozenset([name, *variants.get(name, ())]) for name in names}
    assert spelled == set(map(frozenset, THINGS.values()))
    # The phrase singles out its own responses; without it, the encoder can only guess.
    label = found[names.index("return label")]
    gain = math.log((214 / label["count"] + 1) / 2)  # of the 214 conversations to train on
    assert label["pmi"] == pytest.approx(gain * 32 / (32 + 10), abs=0.05)
    assert label["score"] == pytest.approx(label["pmi"] * math.log(label["count"]))


def test_an_hred_is_probed_for_phrases(task, model, tmp_path):
    flags = ("-mf", f"{model}.hred", *task, "--phrases", "true", "--min-conversations", 10)
    found = learn_concepts(*flags, "--probe-pairs", 8, "--out", tmp_path / "bank.tsv")["concepts"]
    assert {"return label", "child seat"} <= {row["concept"] for row in found}


def test_a_bank_of_words_has_no_signatures_either(task, tmp_path):
    flags = (*task, "--score", "random", "--skip-commonest", 0, "--min-conversations", 10)
    learn_concepts(*flags, "--out", tmp_path / "bank.tsv")
    bank = read_bank(tmp_path / "bank.tsv")
    assert "label" in bank and not {"*tmt", "*hkc", "^quillon"} & set(bank)
    assert "version 1" in (tmp_path / "bank.tsv").read_text()


def test_an_encoder_out_of_reach_is_named(task, tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        learn_concepts(*task, "--probe-encoder", tmp_path / "no", "--out", tmp_path / "bank.tsv")


def test_a_phrase_is_found_predicted_and_copied_whole(model):
    chatbot = Chatbot.load(str(model), inference="greedy")
    reply = chatbot.reply(text := "so where is my password reset link")
    assert reply.details["context_concepts"] == ["password reset link"]
    assert "password reset link" in reply.details["predicted_concepts"]
    assert reply.concepts[0]["concept"] == "password reset link"
    assert reply.concepts[0]["source"] == "predicted"
    assert str(chatbot.explain(reply, text)).count("[password reset link]") == 2
    assert chatbot.reply("please , my brake pad").details["context_concepts"] == ["brake pads"]


def test_a_phrase_of_unknown_words_can_be_swapped_in(model, tmp_path):
    (tmp_path / "bank.tsv").write_text("concept\nreturn label\nZork Mid Flange\n")
    agent = load(model, concept_bank=str(tmp_path / "bank.tsv"), no_cuda=True)
    (reply,) = answers(agent, [["my zork mid flange"]], eval_labels=["your zork mid flange"])
    assert reply["context_concepts"] == ["zork mid flange"]
    assert math.isfinite(reply["metrics"]["elbo_ppl"].value())


def test_the_papers_loss_trains_on_phrases(task, model, tmp_path):
    flags = ("-m", "mask_focus", *task, "--hred-model", f"{model}.hred", "--preset", "tiny")
    flags += ("--concept-bank", f"{model}.bank.tsv", "--concept-loss", "weighted", "-tstep", 3)
    valid, _ = train(*flags, "--refresh-q", 0.05, "--validation-max-exs", 4, "-mf", tmp_path / "m")
    assert math.isfinite(valid["elbo_ppl"].value())


def test_packing_drops_the_phrases_that_hold_a_dropped_word(model, tmp_path):
    (tmp_path / "drop.txt").write_text("voucher\npad\n")
    flags = ("--drop-words", tmp_path / "drop.txt", "--name", "toy/phrases")
    pack("-mf", model, "--out", tmp_path / "out", *flags)
    packed = Chatbot.load(str(tmp_path / "out/model"))
    assert packed.reply("my return label").details["context_concepts"] == ["return label"]
    assert not packed.reply("my brake pad and gift voucher").details["context_concepts"]


def test_the_stored_bank_of_phrases_opens(tmp_path):
    stored = read_spellings(FIXTURES / "bank_v2/bank.tsv")
    variants = {"lost bag": ["lost my bag", "bag was lost"], "seat": ["seats"], "gate agent": []}
    assert stored == (["lost bag", "seat", "gate agent", "wifi"], variants)
    write_names(tmp_path / "bank.tsv", *stored)
    assert read_spellings(tmp_path / "bank.tsv") == stored


def test_edited_banks_of_phrases(tmp_path):
    path = Path(tmp_path / "bank.csv")
    path.write_text("Phrase;Variants\r\nLost  Bag;lost luggage|Lost Bag |\r\n;\r\n行李 丢了;\r\n")
    assert read_spellings(path) == (
        ["lost bag", "行李丢了"],
        {"lost bag": ["lost luggage"], "行李丢了": []},
    )
    path.write_text("concept\tvariants\nbag\tbags, luggage\n")
    with pytest.raises(InputError, match=r"csv:2: .*without punctuation, found .bags, luggage"):
        read_spellings(path)
