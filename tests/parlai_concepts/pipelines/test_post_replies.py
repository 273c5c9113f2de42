"""What a trained ConceptFlow says, on the toy task of `helpers`."""

import json
import math

import pytest
import torch
from helpers import TOY_TRIPLES, evaluate, load, replies, toy_pairs, train
from models import batch_of, generated, opened, said
from posts import ASK_COLOUR, ASK_MOOD, ASK_REPEAT, COLOUR, MODES, MOOD, POSTS, THING

from concept_io import InputError
from parlai_concepts.explanations import describe
from parlai_concepts.vocabulary import END


def test_unseen_concepts_are_copied_as_text_and_explained(toy_model):
    agent = load(toy_model)
    assert not any(name in agent.dict for name in (THING, COLOUR, MOOD))
    found = replies(agent, [ASK_REPEAT, ASK_COLOUR, ASK_MOOD])
    assert [reply["text"] for reply in found] == [
        f"{THING} !",
        f"it is {COLOUR} , i think",
        f"rather {MOOD} today",
    ]
    path = [[THING, "HasColour", COLOUR], [MOOD, "MoodOf", COLOUR]]
    only_copied = {"copied": 1, "lift": 1000, "cause": True}
    assert [reply["concepts"] for reply in found] == [
        [{"concept": THING, "source": "zero_hop", "path": [], **only_copied}],
        [{"concept": COLOUR, "source": "one_hop", "path": path[:1], **only_copied}],
        [{"concept": MOOD, "source": "two_hop", "path": path, **only_copied}],
    ]
    walked = f"{THING} -HasColour-> {COLOUR} <-MoodOf- {MOOD}"
    assert describe(found[2]["concepts"][0]) == f"{walked} (over 1,000 times as likely)"


def test_a_name_of_several_words_is_copied_whole(toy_model):
    assert said(opened(toy_model), ["what colour is Cones ?"]) == ["it is Pale Green , i think"]


def test_a_name_that_is_copied_whole_gets_its_due_in_perplexity_and_ranking(toy_model):
    agent = load(toy_model, rank_candidates=True, verbose=True)
    right, wrong = "it is pale green , i think", "it is , i think"
    fields = {"eval_labels": [right], "label_candidates": [wrong, right]}
    cones, other = replies(agent, ["what colour is Cones ?", ASK_COLOUR], **fields)
    written = sum(step["token_logprob"] for _, step in cones["text_token_info"])
    per_word = -written / len([*right.split(), "end"])
    assert cones["metrics"]["loss"].value() == pytest.approx(per_word, abs=1e-4)
    assert cones["metrics"]["ppl"].value() < 1.1 < other["metrics"]["ppl"].value()
    assert cones["text_candidates"] == [right, wrong]


@pytest.mark.parametrize("mode", MODES[:2], ids=str)
@pytest.mark.parametrize("two_hop", ["distilled", "selector", "frequency", "random", "none"])
def test_a_reply_depends_on_neither_its_batch_nor_the_gold_response(toy_model, mode, two_hop):
    """With batch and beam both above one, and subgraphs of unequal sizes."""
    cut = {} if two_hop == "distilled" else {"two_hop": two_hop, "selector_distilled": False}
    agent = load(toy_model, two_hop_size=1, **cut, **mode)
    alone = [replies(agent, [post])[0] for post in POSTS]
    for fields in ({}, {"eval_labels": ["right"]}, {"eval_labels": [f"far {MOOD} up high " * 9]}):
        for reply, expected in zip(replies(agent, POSTS, **fields), alone, strict=True):
            assert reply["text"] == expected["text"]
            for own, other in zip(reply["concepts"], expected["concepts"], strict=True):
                assert own["path"] == other["path"]
                assert own["lift"] == pytest.approx(other["lift"], rel=0.01)
            assert reply["beam_texts"][0][1] == pytest.approx(
                expected["beam_texts"][0][1], abs=1e-4
            )


def test_beam_scores_are_teacher_forced_log_probabilities(toy_model):
    """A copy model gives probabilities, which a search must not take for logits."""
    agent = load(toy_model, inference="beam", beam_size=4, beam_length_penalty=0)
    beams = replies(agent, [ASK_MOOD])[0]["beam_texts"]
    assert len(beams) >= 4
    for text, score in beams:
        loss = replies(agent, [ASK_MOOD], eval_labels=[text])[0]["metrics"]["loss"].value()
        assert -loss * (len(text.split()) + 1) == pytest.approx(score, abs=1e-3)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_any_input_gets_words_even_from_a_model_that_prefers_silence(toy_model, mode):
    torch.manual_seed(0)
    agent = load(toy_model, **mode)
    agent.model.head.words.bias.data[:4] += 30
    posts = [
        "",
        " \n",
        "😀😀",
        "no concept here",
        "__null__ __end__",
        "x" * 100_000,
        f"{THING} " * 20_000,
    ]
    for reply in replies(agent, posts):
        assert reply["text"].strip()
        assert "__" not in reply["text"]
        assert math.isfinite(reply["beam_texts"][0][1])


@pytest.mark.parametrize("mode", MODES[:4], ids=str)
def test_blocking_reaches_copied_concepts(toy_model, tmp_path, mode):
    torch.manual_seed(0)
    (listed := tmp_path / "blocked.txt").write_text(f"{COLOUR.upper()}\nrather {MOOD}\ngreen\n")
    model = opened(toy_model, beam_block_list_filename=str(listed), **mode)
    found = said(model, [ASK_COLOUR, ASK_MOOD, "what colour is cone ?", ASK_REPEAT])
    assert COLOUR not in found[0]
    assert f"rather {MOOD}" not in found[1]
    assert "Green" not in found[2]
    assert THING in found[3]
    assert THING not in said(opened(toy_model, beam_context_block_ngram=1, **mode), POSTS)[4]


def test_repeats_are_blocked(toy_model):
    options = {"inference": "beam", "beam_size": 2, "beam_min_length": 12}
    (free,), (blocked,) = (
        said(opened(toy_model, beam_block_ngram=n, **options), [ASK_REPEAT]) for n in (-1, 1)
    )
    assert len(set(free.split())) < len(free.split())
    assert len(set(blocked.split())) == len(blocked.split()) >= 12


def test_candidates_outside_the_vocabulary_are_told_apart(toy_model):
    candidates = [f"rather {name} today" for name in (COLOUR, "unheard", MOOD, THING)]
    (reply,) = replies(
        load(toy_model, rank_candidates=True), [ASK_MOOD], label_candidates=candidates
    )
    assert reply["text_candidates"][0] == candidates[2]
    assert all(map(math.isfinite, reply["cand_scores"]))


def test_perplexity_folds_concepts_into_the_unknown_word(toy_model):
    agent = load(toy_model, skip_generation=True, verbose=True)
    wrong, right = (
        replies(agent, [ASK_MOOD], eval_labels=[f"rather {name}"])[0] for name in (COLOUR, MOOD)
    )
    assert wrong["metrics"]["ppl"].value() == pytest.approx(right["metrics"]["ppl"].value())
    assert wrong["metrics"]["loss"].value() > right["metrics"]["loss"].value() + 0.5
    assert right["metrics"]["unk_rate"].value() == pytest.approx(1 / 3)
    assert [word for word, _ in right["token_losses"]] == ["rather", MOOD, "__end__"]


@pytest.mark.parametrize("distilled", [False, True])
def test_training_evaluation_and_chat_build_the_same_subgraph(toy_model, distilled):
    found = []
    for options, fields in [
        ({"datatype": "train"}, {"labels": ["far"]}),
        ({"datatype": "test"}, {"eval_labels": ["up high"]}),
        ({"interactive_mode": True}, {}),
    ]:
        agent = load(toy_model, two_hop_size=1, selector_distilled=distilled, **options)
        observed = agent.observe({"text": "LEFT!", "episode_done": True, **fields})
        assert len(observed["example"].subgraph.two_hop) == (1 if distilled else 3)
        graph = agent._collated(agent.batchify([observed])).inputs[1].to("cpu")
        assert len(graph.two_hop) == 1
        edges = [*vars(graph.central_edges).values(), *vars(graph.outer_edges).values()]
        parts = [graph.central_ids, graph.two_hop_ids, *(segments.index for segments in edges)]
        parts += [graph.central_rows, graph.two_hop_rows]
        found.append([part.tolist() for part in parts])
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(("turns", "linked"), [(1, 1), (3, 2)])
def test_the_last_turn_is_linked_unless_a_flag_adds_more(toy_model, turns, linked):
    agent = load(toy_model, kg_turns=turns)
    agent.observe({"text": "hub", "eval_labels": ["it is"], "episode_done": False})
    agent.act()
    observed = agent.observe({"text": THING, "episode_done": True})
    assert len(observed["example"].subgraph.zero_hop) == linked
    assert observed["text_vec"].tolist().count(END) == 2  # the boundaries of three turns


def test_reading_the_gold_response_needs_permission_and_marks_the_report(toy_model):
    with pytest.raises(InputError, match="needs --allow-gold-leak"):
        load(toy_model, two_hop="distract")
    agent = load(toy_model, two_hop="distract", two_hop_size=1, allow_gold_leak=True)
    for gold in ("right", "far"):
        observed = agent.clone().observe(
            {"text": "left", "eval_labels": [gold], "episode_done": True}
        )
        assert agent.pipeline.subgraph(observed["example"])["two_hop"] == [gold]
        assert agent.batch_act([observed])[0]["metrics"]["gold_leak"] == 1


@pytest.mark.parametrize(
    "flags", [(), ("-bs", 1), ("--graph-ops", "torch"), ("-dynb", "full", "-bs", 4)]
)
def test_world_logs_carry_real_paths(toy, toy_model, tmp_path, flags):
    report = evaluate(
        "-mf", toy_model, *toy.task, "-dt", "test", "--world-logs", tmp_path / "log.jsonl", *flags
    )
    assert (report["exs"], report["accuracy"]) == (30, 1)
    logged = [
        json.loads(line)["dialog"][0][1]
        for line in (tmp_path / "log.jsonl").read_text().splitlines()
    ]
    triples = [tuple(triple) for reply in logged for c in reply["concepts"] for triple in c["path"]]
    assert len(triples) == 30
    assert set(triples) <= set(TOY_TRIPLES)


def test_the_copied_share_is_that_of_the_winning_beam(toy, tmp_path):
    """A concept that is also a word can be written or copied."""
    flags = (*toy.model, *toy.task, "--two-hop", "frequency", "--skip-generation", "true")
    plain = ("--copy-boost", "false", "--salience", "false")
    train(*flags, *plain, "-mf", tmp_path / "m", "-tstep", 3)
    search = {"inference": "beam", "beam_size": 3, "beam_min_length": 6, "beam_block_ngram": 1}
    pipeline, _ = model = opened(tmp_path / "m", **search)
    pipeline.network.head.gate.weight.data.zero_()
    pipeline.network.head.gate.bias.data = torch.tensor([3.0, 0, 0])
    posts = [post for post, _ in toy_pairs([0, 1])]
    checked = 0
    for post, (reply, *_) in zip(posts, generated(model, posts), strict=True):
        encoded, state, previous = pipeline.start(batch_of(pipeline, [post])), None, 1
        shares = {concept["concept"]: concept["copied"] for concept in reply.concepts}
        ids = torch.cat([encoded.graph.central_ids, encoded.graph.two_hop_ids], 1)
        for word in reply.text.split():
            probs, notes, state = pipeline.network.step(torch.tensor([previous]), encoded, state)
            (previous,) = pipeline.vocabulary.encode([word])
            if word in shares:
                share = notes.copies[ids == previous].exp().sum() / probs[0, previous]
                assert shares.pop(word) == pytest.approx(share.item(), abs=1e-3)
                checked += share < 0.999
    assert checked
