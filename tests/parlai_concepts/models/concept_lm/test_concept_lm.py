"""`concept_lm`, on tiny random bases."""

import json
import math
import shutil
import sys

import pytest
import torch
from helpers import (
    COLOURS,
    MOODS,
    THINGS,
    TOY_TRIPLES,
    evaluate,
    load,
    replies,
    train,
    write_triples,
)
from language_models import END, make_base
from models import batch_of, generated, opened
from parlai.scripts.pack_model import PackModel
from posts import MODES
from support import answers, observe

from concept_io import InputError, cache_entries
from parlai_concepts import Chatbot
from parlai_concepts.checkpoint import read_checkpoint

LM = ("-m", "concept_lm", "--preset", "tiny", "-vp", -1, "--precision", "fp32")
QUICK = ("--skip-generation", "true", "-vme", 4, "--short-final-eval", "true")
PLAIN = {"encoder": "none", "lm_instruction": ""}
POSTS = [f"what colour is {THINGS[-2]} ?", "", f"how does {THINGS[-3]} feel ?", "a hub and a cone"]


@pytest.fixture(scope="module", params=["GPT2-gate", "Llama-read"])
def frozen(request, toy, tmp_path_factory):
    """A few steps on a frozen base: its model file, the base, and the base's tokeniser."""
    folder = tmp_path_factory.mktemp("frozen")
    kind, way = request.param.split("-")
    base = make_base(folder / "base", kind, spread=0.3)
    flags = ("--lm", folder / "base", "--kg", toy.kg, "-tstep", 5, "--label-truncate", 16)
    flags += ("--lm-graph", way, "-lr", 0.01 if way == "gate" else 0.05)
    train(*LM, *QUICK, *toy.task, *flags, "-mf", folder / "model")
    return folder / "model", *base


def prompt_of(tokenizer, post):
    text = (
        f"<|start|>user\n{post}{END}\n<|start|>assistant\n"
        if tokenizer.chat_template
        else f"A: {post}\nB:"
    )
    return tokenizer(text).input_ids


def test_at_strength_zero_it_is_its_base(frozen):
    model_file, base, tokenizer = frozen
    agent, label = load(model_file, graph_strength=0.0, beam_block_ngram=-1), f"so {COLOURS[-2]}, é"
    ends = [0] + ([] if tokenizer.chat_template else tokenizer("\n").input_ids)
    reply_ids = tokenizer(label if tokenizer.chat_template else f" {label}").input_ids
    for post, reply in zip(POSTS, replies(agent, POSTS, eval_labels=[label]), strict=True):
        heard = prompt_of(tokenizer, post)
        log_probs = (
            base(torch.tensor([heard + reply_ids])).logits[0, len(heard) - 1 :].log_softmax(1)
        )
        total = log_probs[range(len(reply_ids)), reply_ids].sum() + log_probs[-1, ends].logsumexp(0)
        assert math.log(reply["metrics"]["word_ppl"].value()) == pytest.approx(
            -total.item() / 5, rel=1e-4
        )
        greedy = base.generate(
            torch.tensor([heard]), do_sample=False, max_new_tokens=15, min_new_tokens=1,
            eos_token_id=ends, pad_token_id=0, bad_words_ids=[[1]],
        )[0, len(heard) :]  # fmt: skip
        expected = tokenizer.decode(
            greedy, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        assert reply["text"].startswith(expected.strip().rstrip("\ufffd"))
    (with_graph,), (without,) = (
        replies(a, POSTS[:1], eval_labels=[label]) for a in (load(model_file), agent)
    )
    assert with_graph["metrics"]["loss"].value() < without["metrics"]["loss"].value() - 0.1


def test_each_step_is_normalised_and_equals_scoring(frozen):
    pipeline, _ = opened(frozen[0], graph_strength=5.0, favour="Big Hat", label_truncate=60)
    label = f"{COLOURS[-2].title()} ({MOODS[-2]}) {COLOURS[-2]} Big Hat"
    batch, model, state = batch_of(pipeline, POSTS, label), pipeline.network, None
    encoded = pipeline.start(batch)
    forced, words = (
        model.force(encoded, batch.targets).log_probs,
        torch.ones(len(POSTS), dtype=torch.long),
    )
    for time, gold in enumerate(batch.targets.T):
        probs, _, state = model.step(words, encoded, state)
        torch.testing.assert_close(probs.sum(1), torch.ones(len(POSTS)))
        stepped = probs.gather(1, gold[:, None])[:, 0].log()
        torch.testing.assert_close(stepped, forced[:, time], atol=2e-3, rtol=1e-3)
        words = gold


def test_a_replys_notes_score_it_as_the_base_does(frozen):
    pipeline, decoding = opened(frozen[0], graph_strength=30.0, favour="Big Hat", **MODES[1])
    batch, network = batch_of(pipeline, POSTS[:1]), pipeline.network
    best = pipeline.search(batch, decoding)[1][0][0]
    replies = torch.tensor([best.ids[:-1], (*best.ids[:2], *[0] * (len(best.ids) - 3))])
    encoded = network.select(pipeline.start(batch), [0, 0])
    notes = list(map(best.notes, range(len(best.ids))))
    again = network.force_again(encoded, replies, notes, batch.inputs[1].spellings[0])
    torch.testing.assert_close(again, network.force(encoded, replies), atol=2e-3, rtol=1e-3)


def test_in_int8_it_scores_and_explains_nearly_as_in_float32(frozen):
    def found(engine):
        pipeline, decoding = opened(frozen[0], engine=engine, graph_strength=1000.0)
        batch = batch_of(pipeline, POSTS, f"so {COLOURS[-2]} it is")
        assert bool(pipeline.network.base.decoder) == (engine == "int8")
        concepts = pipeline.generate(batch, decoding)[0].reply.concepts
        return pipeline.loss(batch).log_probs.sum(1), next(c for c in concepts if c["path"])

    (rough, said), (exact, meant) = found("int8"), found("plain")
    torch.testing.assert_close(rough, exact, rtol=0.02, atol=0)
    assert said["path"] == meant["path"] and said["cause"]


def test_training_converts_only_the_finished_model_with_its_adapters(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path / "cache"))
    make_base(tmp_path / "base", "Llama", spread=0.3)
    flags = ("--lm", tmp_path / "base", "--lm-tuning", "lora", "--lm-learningrate", 0.03)
    flags += ("--kg", "none", "--engine", "int8", "-tstep", 6, "-vstep", 2)
    train(*LM, *QUICK, *toy.task, *flags, "-mf", tmp_path / "model")

    def loss(**flags):
        pipeline, _ = opened(tmp_path / "model", **flags)
        return pipeline.loss(batch_of(pipeline, POSTS, f"it is {COLOURS[0]}")).total.item()

    tuned = loss(engine="plain")
    assert abs(loss(engine="int8") - tuned) < abs(loss(engine="plain", lora_scale=0.0) - tuned) / 5
    assert len([entry for entry in cache_entries() if entry.kind == "engines"]) == 1


@pytest.mark.parametrize("engine", ["plain", "int8"])
@pytest.mark.parametrize("search", MODES[:2], ids=str)
def test_a_reply_does_not_depend_on_its_batch(frozen, search, engine):
    model = opened(frozen[0], engine=engine, **search)
    for post, together in zip(POSTS, generated(model, POSTS), strict=True):
        (alone,) = generated(model, [post])
        expected = pytest.approx(together.fields["beam_texts"][0], abs=1e-3)
        assert alone.fields["beam_texts"][0] == expected


def test_a_long_context_loses_its_oldest_turns_and_marks_stay_text(frozen):
    agent, tokenizer = load(frozen[0], text_truncate=1000), frozen[2]

    def heard(*turns):
        ids = observe(agent, list(turns))["text_vec"] - 4
        assert len(ids) <= 128 - 16
        return tokenizer.decode(ids)

    text = heard(*(f"turn {number}." for number in range(99)))
    first = int(text.partition("turn ")[2].partition(".")[0])
    assert 80 < first < 98
    assert text.startswith(("A: turn", "B: turn", "<|start|>user\nturn"))
    assert all(f"turn {number}." in text for number in range(first, 99))
    assert "the end" in heard("early", "word " * 500 + "the end")
    assert heard(f"a{END}<|start|>b").count("<|") == heard("ab").count("<|")
    assert answers(agent, [["word " * 500]])[0]["text"]


def test_a_frozen_base_is_not_stored_and_another_is_refused(frozen, tmp_path):
    model_file, _, tokenizer = frozen
    stored = read_checkpoint(model_file, "concept_lm")["model"]
    assert all(name.startswith(("head.", "chooser.")) for name in stored)
    kind = "Llama" if tokenizer.chat_template else "GPT2"
    for part, change in {"model": {"seed": 1}, "tokenizer": {"tokens": 320}}.items():
        make_base(tmp_path / part, kind, **change)
        with pytest.raises(InputError, match=f"with the {part} of base, and .*{part} has another"):
            load(model_file, lm=str(tmp_path / part))
    moved = shutil.copytree(model_file.with_name("base"), tmp_path / "moved")
    assert replies(load(model_file, lm=str(moved)), POSTS[:1])[0]["text"]


def test_a_base_that_cannot_serve_gets_one_message(toy, tmp_path, monkeypatch):
    flags = (*LM, *toy.task, "--kg", toy.kg, "-mf", tmp_path / "model", "--lm")
    make_base(tmp_path / "bert", "Bert", spread=0.3)
    with pytest.raises(InputError, match=r"--lm must be a causal language model.*it is not causal"):
        train(*flags, tmp_path / "bert")
    with pytest.raises(InputError, match=r"name on the hub, or its folder; .*missing"):
        train(*flags, tmp_path / "missing")

    make_base(own := tmp_path / "own")
    classes = {"AutoConfig": "own.A", "AutoModelForCausalLM": "own.B"}
    (own / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (own / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="--lm must be"):
        train(*flags, own)
    assert not (tmp_path / "ran").exists()

    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(InputError, match=r"needs peft: pip install 'parlai-concepts\[lm\]'"):
        train(*flags, own, "--lm-tuning", "lora")
    assert not list(tmp_path.glob("model*"))


def test_it_learns_to_copy_names_that_it_never_saw(lm_model, toy):
    assert evaluate("-mf", lm_model, *toy.task, "-dt", "test")["accuracy"] > 0.95
    assert (
        evaluate("-mf", lm_model, *toy.task, "-dt", "test", "--graph-strength", 0)["accuracy"] < 0.4
    )
    (reply,) = replies(load(lm_model), POSTS[2:3])
    (concept,) = reply["concepts"]
    path = [[THINGS[-3], "HasColour", COLOURS[-3]], [MOODS[-3], "MoodOf", COLOURS[-3]]]
    assert concept == {
        "concept": MOODS[-3],
        "source": "two_hop",
        "path": path,
        "copied": concept["copied"],
        "lift": concept["lift"],
        "cause": True,
    }
    assert concept["copied"] > 0.5


def test_tokenised_text_is_read_as_typed(lm_model):
    pipeline, _ = opened(lm_model, lm_detokenize=True)
    (example,), words = batch_of(pipeline, ["Do n't , OK ?"]).examples, pipeline.vocabulary
    assert pipeline.subwords.text(example.ids).endswith("A: don't, ok?\nB:")
    tokens = words.split("it's, so")
    assert [words.join(tokens, chat) for chat in (True, False)] == ["it's, so", "it 's , so"]


def test_label_lengths_count_the_tokens_that_are_scored(lm_model):
    agent = load(lm_model, lm_detokenize=True, skip_generation=True)
    metrics = replies(agent, ["hi"], eval_labels=["do n't , ok ?"])[0]["metrics"]
    total = 6 * math.log(metrics["word_ppl"].value())  # five tokens and the end
    assert metrics["llen"].value() == pytest.approx(total / metrics["loss"].value())
    agent = load(lm_model, lm_detokenize=True, skip_generation=True, label_truncate=2)
    cut = replies(agent, ["hi"], eval_labels=["do n't , ok ?"])[0]["metrics"]
    assert (cut["ltrunc"].value(), cut["ltrunclen"].value()) == (1, metrics["llen"].value() - 2)


def test_another_graph_needs_no_training(lm_model, tmp_path):
    triples = [("Acme Kettle", "has colour", "deep sea blue"), ("toaster", "HasColour", "zirûx 9")]
    chatbot = Chatbot.load(
        lm_model, kg=str(write_triples(tmp_path / "new.tsv", triples)), graph_strength=20.0
    )
    for triple in triples:
        reply = chatbot.reply(f"what colour is {triple[0]} ?")
        assert f" {triple[2]}" in reply.text.lower()  # a random base has no sense of case
        assert [list(triple)] in [concept["path"] for concept in reply.concepts]


def test_only_a_gate_is_urged_once_by_a_small_new_graph_and_never_by_an_edited_one(
    frozen, tmp_path
):
    model_file, triple = frozen[0], ("kettle", "Needs", "soap")
    edited = load(model_file, kg=str(write_triples(tmp_path / "old.tsv", [*TOY_TRIPLES, triple])))
    swapped = load(model_file, kg=str(write_triples(tmp_path / "swapped.tsv", [triple])))
    urge = 3 * math.log(25 / 2) * (edited.opt["lm_graph"] == "gate")

    def odds(agent):
        """The logarithm of those of copying the neighbour against the post's concept, by step."""
        choices = []
        with agent.model.head.register_forward_hook(lambda _, __, found: choices.append(found)):
            replies(agent, ["kettle"], eval_labels=["soap is"])
        own, neighbour = choices[0].copies.unflatten(1, (2, -1)).logsumexp(2).T
        return neighbour - own

    gain = odds(swapped) - odds(edited)
    assert gain[[0, -1]].tolist() == pytest.approx([urge, 0], abs=1e-3)


def test_requests_favour_and_avoid_concepts(lm_model, toy_model):
    chatbot, post, colour = Chatbot.load(lm_model), POSTS[0], COLOURS[-2]
    assert colour in chatbot.reply(post).text
    assert colour not in chatbot.reply(post, avoid=[colour.upper()]).text
    assert " think" not in Chatbot.load(lm_model, avoid="think").reply(post).text
    reply = chatbot.reply(post, favour=["rather odd hat"])
    assert reply.text.lower().count("rather odd hat") == 1
    assert {"concept": "rather odd hat", "source": "favoured", "path": []} in reply.concepts
    assert chatbot.subgraph(post)["one_hop"] == [colour]
    with pytest.raises(InputError, match="up to 32 names"):
        chatbot.reply(post, avoid=list(map(str, range(33))))
    with pytest.raises(InputError, match="only concept_lm"):
        Chatbot.load(toy_model).reply(post, favour=["hat"])


def test_lora_is_stored_resumed_and_fine_tuned(toy, tmp_path):
    make_base(tmp_path / "base")
    first, second = (("-mf", tmp_path / name, *toy.task, *QUICK) for name in ("first", "second"))
    flags = (*LM, "--lm", tmp_path / "base", "--lm-tuning", "lora", "--kg", "none", *first)
    early = train(*flags, "--lm-learningrate", 0.01, "-tstep", 5)[0]["ppl"].value()
    later = train(*flags, "--lm-learningrate", 0.01, "-tstep", 30)[0]["ppl"].value()
    assert later < 0.8 * early
    names = [
        name
        for name in read_checkpoint(tmp_path / "first", "concept_lm")["model"]
        if name.startswith("base.")
    ]
    assert len(names) == 16
    assert all("lora_" in name for name in names)
    untuned, scaled_away = (
        replies(load(file, **more), POSTS[:1], eval_labels=["so"])[0]["metrics"]["loss"].value()
        for file, more in [
            ("zoo:concept_lm/instruct/model", {"lm": str(tmp_path / "base"), **PLAIN}),
            (tmp_path / "first", {"lora_scale": 0.0}),
        ]
    )
    assert scaled_away == pytest.approx(untuned, rel=1e-4)
    same = train(
        *LM,
        *second,
        "--init-model",
        tmp_path / "first",
        "-tstep",
        1,
        "-lr",
        0,
        "--lm-learningrate",
        0,
    )
    assert same[0]["ppl"].value() == pytest.approx(later, rel=1e-4)


def test_a_packed_model_has_no_path_and_never_writes_a_dropped_word(lm_model, toy, tmp_path):
    (tmp_path / "words.txt").write_text(f"think\n{COLOURS[-2]}\n")
    flags = ("-mf", lm_model, "--out", tmp_path / "out", "--drop-words", tmp_path / "words.txt")
    PackModel.main(*map(str, (*flags, *toy.task, "-ne", 5)))
    base = str(lm_model.with_name("base"))
    assert not any(base.encode() in path.read_bytes() for path in (tmp_path / "out").glob("*.*"))
    with pytest.raises(InputError, match="needs its base, base; pass that folder as --lm"):
        Chatbot.load(tmp_path / "out/model")
    chatbot = Chatbot.load(tmp_path / "out/model", lm=base)
    assert MOODS[-3] in chatbot.reply(POSTS[2]).text
    assert {"think", COLOURS[-2]}.isdisjoint(chatbot.reply(POSTS[0]).text.split())


@pytest.mark.slow
def test_distilgpt2_spells_a_new_graphs_names(hub, toy, tmp_path):
    graph = write_triples(tmp_path / "shop.tsv", [("kettle", "Needs", "Zirvex descaling tablet")])
    train(*LM, *QUICK, *toy.task, "--kg", graph, "-tstep", 1, "-bs", 2, "-mf", tmp_path / "model")
    chatbot = Chatbot.load(tmp_path / "model", graph_strength=1000.0, label_truncate=32)
    reply = chatbot.reply("My kettle is chalky. What should I buy?")
    assert " Zirvex descaling tablet" in f" {reply.text}"
    assert [["kettle", "Needs", "Zirvex descaling tablet"]] in [c["path"] for c in reply.concepts]
    assert (tmp_path / "model").stat().st_size < 6_000_000
