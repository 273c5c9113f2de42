"""What trained HRED and Mask & Focus agents say, on the conversations of `support`."""

import json
import math

import pytest
import torch
from helpers import evaluate, load
from models import opened, said
from posts import MODES
from support import BROKEN, CONTEXTS, DECIDING, FIXES, WANTING, answers

from parlai_concepts.models.mask_focus.bank import read_bank


@pytest.fixture(params=["", ".hred"], ids=["mask_focus", "hred"])
def either(request, focus_model):
    return f"{focus_model}{request.param}"


def test_one_command_finds_the_concepts_and_learns_the_task(focus_model, either, support):
    assert set(read_bank(f"{focus_model}.bank.tsv")) == DECIDING
    report = evaluate("-mf", either, *support, "-dt", "test")
    assert (report["exs"], report["accuracy"]) == (24, 1)


def test_replies_carry_their_concepts(focus_model):
    (reply,) = answers(load(focus_model, min_concepts=1), [WANTING])
    assert reply["text"] == "install /etc/fstab | less"
    assert reply["context_concepts"] == ["disk", "/etc/fstab"]
    assert reply["predicted_concepts"] == reply["copied_concepts"] == ["/etc/fstab"]
    (concept,) = reply["concepts"]
    assert 0 < concept.pop("copied") <= 1
    assert concept.pop("cause") == (concept.pop("lift") >= 3)
    assert concept == {"concept": "/etc/fstab", "source": "predicted", "path": []}


@pytest.mark.parametrize("mode", MODES, ids=lambda mode: mode["inference"])
def test_every_decoding_mode(either, mode):
    torch.manual_seed(0)
    found = said(opened(either, temperature=0.5, **mode), [BROKEN, WANTING])
    assert found == ["try fsck", "install /etc/fstab | less"]


@pytest.mark.parametrize("mode", MODES[:2], ids=lambda mode: mode["inference"])
def test_replies_depend_on_neither_batch_companions_nor_the_gold_response(either, mode):
    agent = load(either, **mode)
    together = answers(agent, CONTEXTS, eval_labels=["install gtk | less"])
    for context, expected in zip(CONTEXTS, together, strict=True):
        for fields in ({}, {"eval_labels": ["qt5 wifi"]}, {"eval_labels": ["install gtk | less"]}):
            (alone,) = answers(agent, [context], **fields)
            for key in ("text", "predicted_concepts", "context_concepts"):
                assert alone.get(key) == expected.get(key)
            assert alone["beam_texts"][0][1] == pytest.approx(
                expected["beam_texts"][0][1], abs=1e-4
            )
        for key in {"ppl", "elbo_ppl"} & set(expected["metrics"]):
            found, wanted = (float(reply["metrics"][key]) for reply in (alone, expected))
            assert found == pytest.approx(wanted, rel=1e-3)


def test_ppl_is_a_distribution_over_responses(focus_model):
    """Concepts taken from the response would give each word more than its share."""
    agent = load(focus_model, skip_generation=True, label_truncate=2)
    words = [word for word in agent.dict.tok2ind if not word.startswith("__")]
    scores = [answers(agent, [["it wants"]], eval_labels=[f"install {w}"])[0] for w in words]
    total = sum(reply["metrics"]["ppl"].value() ** -2 for reply in scores)
    agent = load(focus_model, skip_generation=True, label_truncate=1)
    (first,) = answers(agent, [["it wants"]], eval_labels=["install"])
    assert total == pytest.approx(1 / first["metrics"]["ppl"].value(), rel=0.05)


@pytest.mark.parametrize(
    "context", [[""], ["", ""], ["nothing known here"], ["🙂"], ["x " * 5000], WANTING[:2] * 250]
)
def test_any_context_gets_a_reply(either, context):
    (reply,) = answers(load(either), [context], eval_labels=[""])
    assert reply["text"] and math.isfinite(reply["beam_texts"][0][1])


def test_candidates_are_ranked(either):
    candidates = [f"try {fix}" for fix in FIXES.values()]
    (reply,) = answers(load(either, rank_candidates=True), [BROKEN], label_candidates=candidates)
    assert reply["text_candidates"][0] == "try fsck"


def test_an_edited_bank_takes_effect_without_training(focus_model, tmp_path):
    (tmp_path / "bank.tsv").write_text("concept\nzsh\ngtk\n")
    agent = load(focus_model, concept_bank=str(tmp_path / "bank.tsv"))
    (reply,) = answers(agent, [[*WANTING[:2], "ugh ok it wants ZSH"]])
    assert reply["context_concepts"] == ["zsh"]
    assert set(reply["predicted_concepts"]) <= {"zsh", "gtk"} and reply["predicted_concepts"]


def test_world_logs_hold_the_concepts(focus_model, support, tmp_path):
    evaluate("-mf", focus_model, *support, "--world-logs", tmp_path / "log.jsonl")
    for line in (tmp_path / "log.jsonl").read_text().splitlines():
        message, reply = json.loads(line)["dialog"][1]
        assert reply["copied_concepts"] == [message["text"].split()[-1]]
