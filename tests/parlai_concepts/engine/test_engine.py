"""Language models in int8 beside their plain twins, and the conversion into the cache."""

import logging
import random
import signal
import subprocess
import sys

import pytest
import torch
import transformers
from language_models import make_base

from concept_io import InputError, cache_entries
from parlai_concepts.engine import Decoder, Graph, Session, choice, prefixes, session
from parlai_concepts.instructed import InstructedModel

SIZES = {"num_key_value_heads": 1, "head_dim": 16}
KINDS = {
    "GPT2": {},
    "Llama": SIZES,
    "Mistral": SIZES | {"sliding_window": None},
    "Qwen2": {"num_key_value_heads": 1},
    "Qwen3": SIZES | {"head_dim": 32},
}


@pytest.fixture(autouse=True)
def fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path / "cache"))
    choice._warn.cache_clear()
    with torch.no_grad():
        yield


def model_of(folder, kind="Llama", **sizes):
    """Its norms and biases are random too, so that leaving one out would show."""
    lm, tokenizer = make_base(folder, kind, window=600, **KINDS.get(kind, {}) | sizes)
    for weights in lm.parameters():
        weights += 0.3 * torch.randn_like(weights) * (weights.ndim == 1)
    return lm, tokenizer


def decoder_of(folder, kind="Llama"):
    lm, tokenizer = model_of(folder, kind)
    return lm, Decoder.of(kind, lm, tokenizer, "int8")


def text_of(length, seed=0):
    return random.Random(seed).choices(range(300), k=length)


def engines():
    return [entry.path for entry in cache_entries() if entry.kind == "engines"]


def test_a_huge_column_costs_the_others_few_bits_and_no_row_depends_on_another(tmp_path):
    torch.manual_seed(0)
    rows, weight, bias = torch.randn(9, 128), torch.randn(300, 128), torch.randn(300)
    rows[:, 5], weight[:, 5], rows[8] = 100, 0, 0
    graph = Graph(path := tmp_path / "linear.onnx")
    ways = [graph.linear("x", weight, bias, rotated) for rotated in (True, False)]
    graph.save({"x": ("float32", ["rows", 128])}, ways)
    rotated, straight = (run := Session(path))(x=rows)
    errors = [
        (own - (rows @ weight.T + bias)).square().mean().sqrt() for own in (rotated, straight)
    ]
    # Rounding to steps of 100/127 errs by 100/127/sqrt(12) in each of 128 terms, or 2.6 in all.
    assert errors[1] == pytest.approx(2.6, rel=0.15) and errors[0] < errors[1] / 3
    assert torch.equal(rotated[8], bias) and torch.equal(run(x=rows[3:4])[0][0], rotated[3])


@pytest.mark.parametrize("kind", KINDS)
def test_it_predicts_what_transformers_does(kind, tmp_path):
    (lm, decoder), ids = decoder_of(tmp_path, kind), text_of(150)
    text, states = decoder.read(ids[:140], 140)
    logits = [decoder.logits(states), *(decoder.step([([text], [i])])[0][2] for i in ids[140:])]
    ours, theirs = (
        torch.cat(logits).log_softmax(1),
        lm(torch.tensor([ids])).logits[0].log_softmax(1),
    )
    assert (ours - theirs).abs().mean(1).max() < 0.04 * theirs.std()


@pytest.mark.parametrize(("kind", "threads"), [("GPT2", 1), ("Llama", 6)])
def test_texts_that_join_fork_and_leave_get_the_bits_that_they_get_alone(
    kind, threads, tmp_path, monkeypatch
):
    monkeypatch.setattr(session, "_threads", lambda: threads)
    _, decoder = decoder_of(tmp_path, kind)
    draws, live, seen = random.Random(0), [], []
    for _ in range(40):
        if not live or draws.random() < 0.3:
            prompt = text_of(draws.choice([1, 2, 9, 17, 129, 137, 530]), seed=draws.randrange(2))
            live.append((decoder.read(prompt)[0], prompt, []))
        going = draws.choices(live, k=draws.randint(1, 6))
        paused = [one for one in live if one not in going and draws.random() < 0.5]
        live, tokens = [], text_of(len(going), seed=draws.random())
        ((texts, states, _),) = decoder.step([([text for text, *_ in going], tokens)])
        for text, (_, prompt, written), token, state in zip(
            texts, going, tokens, states, strict=True
        ):
            live.append((text, prompt, [*written, token]))
            seen.append((prompt, [*written, token], state))
        live += paused
    del live, going, paused, texts, text
    for prompt, written, state in seen[::4]:
        decoder.prefixes.clear()
        alone = decoder.read(prompt)[0]
        assert torch.equal([decoder.step([([alone], [i])]) for i in written][-1][0][1][0], state)


def test_only_the_new_part_of_a_prompt_is_read_and_the_oldest_is_forgotten(tmp_path, monkeypatch):
    def tokens_read(ids):
        read.clear()
        decoder.read(ids)
        return sum(read)

    _, decoder = decoder_of(tmp_path)
    read, run = [], decoder._run
    monkeypatch.setattr(decoder, "_run", lambda *a: read.append(a[1].size) or run(*a))
    monkeypatch.setattr(prefixes, "_MOST_BYTES", 96 * 4 * 16 * 4)  # 96 tokens
    assert [tokens_read(text_of(n)) for n in (40, 64, 64)] == [40, 24, 8]
    assert tokens_read(text_of(64, seed=1)) == 64
    assert tokens_read(text_of(64)) == 32


def test_it_converts_once_and_again_when_two_weights_swap(tmp_path, caplog):
    lm, tokenizer = model_of(tmp_path)
    with caplog.at_level(logging.INFO):
        assert all(Decoder.of("base", lm, tokenizer, "int8") for _ in range(2))
    assert caplog.text.count("Converting base") == len(engines()) == 1
    row = lm.model.layers[1].mlp.up_proj.weight[7]
    row[:2] = row[:2].flip(0)
    assert Decoder.of("base", lm, tokenizer, "int8") and len(engines()) == 2


@pytest.mark.parametrize(
    ("kind", "sizes", "cause"),
    [
        ("GPTNeoX", {}, "its type is gpt_neox"),
        ("Mistral", {"sliding_window": 16}, "sliding window"),
        ("Llama", {"hidden_act": "sigmoid"}, "its predictions change too much"),
    ],
)
def test_a_model_that_cannot_be_converted_gets_one_warning(kind, sizes, cause, tmp_path, caplog):
    lm, tokenizer = model_of(tmp_path, kind, **sizes)
    with caplog.at_level(logging.INFO):
        assert not any(Decoder.of("base", lm, tokenizer, "int8") for _ in range(2))
    _converting, warning = (one.message for one in caplog.records if one.name == choice.__name__)
    assert "base cannot run in int8" in warning and cause in warning
    assert [path.name for path in engines()[0].iterdir()] == ["refusal.txt"]


def test_a_damaged_conversion_and_a_missing_engine_leave_the_plain_path(
    tmp_path, caplog, monkeypatch
):
    def write(engine):
        return InstructedModel(str(tmp_path), engine).write(conversations, 6)

    make_base(tmp_path, "Llama", spread=0.3)
    conversations = [[{"role": "user", "content": text}] for text in ("Hi", "Do you like tea?")]
    plain = write("plain")
    assert not engines() and all(text for text, _ in plain)
    assert write("int8") == plain and "cannot" not in caplog.text
    (engines()[0] / "body.onnx").write_bytes(b"\1\2")
    assert write("int8") == plain and "cannot run in int8" in caplog.text
    monkeypatch.setattr(choice, "find_spec", lambda name: None)
    assert write("int8") == write("int8") == plain
    assert caplog.text.count("parlai-concepts[fast]") == 1


def test_the_variable_says_what_auto_means(tmp_path, monkeypatch):
    lm, tokenizer = model_of(tmp_path)
    assert not Decoder.of("base", lm, tokenizer, "auto")  # it is tiny
    monkeypatch.setattr(choice, "_FEWEST", 1000)
    assert Decoder.of("base", lm, tokenizer, "auto")
    monkeypatch.setenv(choice.VARIABLE, "Plain")
    assert not Decoder.of("base", lm, tokenizer, "auto") and Decoder.of(
        "base", lm, tokenizer, "int8"
    )
    monkeypatch.setenv(choice.VARIABLE, "fast")
    with pytest.raises(InputError, match="must be auto, int8 or plain, not fast"):
        Decoder.of("base", lm, tokenizer, "auto")


def test_float32_keeps_auto_on_the_plain_path():
    given = [{}, {"precision": "fp32"}, {"precision": "fp32", "engine": "int8"}]
    assert [choice.EngineConfig.of(one).engine for one in given] == ["auto", "plain", "int8"]


_KILLED = """
import os, sys
from parlai_concepts.engine import Graph
from parlai_concepts.instructed import InstructedModel

save = Graph.save
Graph.save = lambda *given: save(*given) or os.kill(os.getpid(), 9)
InstructedModel(sys.argv[1], "int8").write([[{"role": "user", "content": "Hi"}]], 2)
"""


@pytest.mark.slow
def test_a_killed_conversion_is_never_opened_and_the_next_clears_it_away(tmp_path):
    make_base(tmp_path, "Llama")
    assert subprocess.run([sys.executable, "-c", _KILLED, tmp_path]).returncode == -signal.SIGKILL
    assert [path.suffix for path in engines()] == [".partial"]
    lm = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert Decoder.of("base", lm, transformers.AutoTokenizer.from_pretrained(tmp_path), "int8")
    (whole,) = engines()
    assert {path.name for path in whole.glob("*.onnx")} == {"body.onnx", "head.onnx"}
