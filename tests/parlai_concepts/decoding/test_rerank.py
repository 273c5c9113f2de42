"""`--inference rerank`: its draws, its penalties, its scores, and what it lets a watcher see."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from helpers import load, replies
from models import STORED, batch_of, generated, opened, said

from concept_io import InputError, tokenize
from parlai_concepts import Chatbot
from parlai_concepts.chatbot import Request, Sampling
from parlai_concepts.decoding import Blocks, Decoding, Drawing, Network, Penalties, Step, search
from parlai_concepts.packing.samples import Script, played
from parlai_concepts.vocabulary import END, START

CHITCHAT, UBUNTU = "zoo:conceptflow/chitchat/model", "zoo:mask_focus/ubuntu/model"
RERANK = {"inference": "rerank", "rerank_samples": 8}
FREE = {"rerank_mmi": 0, "rerank_echo": 0, "rerank_repeat": 0}
CHATS = [["my wifi card is broken"], ["hi", "hello", "do you play music ?"], ["what is a kernel ?"]]
THE, CAT, CATS, DOG, SAT = range(4, 9)
FORMS = {CAT: {"cat"}, CATS: {"cats", "cat"}, DOG: {"dog"}, SAT: {"sat"}}


class Nothing(NamedTuple):
    def select(self, rows):
        return self


class Chain(Network):
    """It draws one word from `first`, says `sat`, and ends."""

    def __init__(self, first):
        super().__init__()
        probs = torch.zeros(9, 9)
        probs[START, list(first)] = torch.tensor(list(first.values()))
        probs[THE:SAT, SAT] = probs[SAT, END] = 1
        self.probs = torch.nn.Parameter(probs, requires_grad=False)

    def select(self, encoded, rows):
        return encoded

    def step(self, words, encoded, state):
        return Step(self.probs[words], None, Nothing())

    encoder = force = None


def penalties(decoding, post=(), earlier=(), own=()):
    return Penalties(decoding, post, earlier, own, lambda token: FORMS.get(token, set()))


def drawn(first, seed="", priors=None, own=(), **flags):
    decoding = Decoding.of(RERANK | FREE | flags)
    costs = penalties(decoding, own=own)
    drawing = Drawing(costs, seed, lambda found: [math.log(priors[ids[0]]) for ids in found])
    return search(Chain(first), None, decoding, [Blocks({}, 0)], 9, drawings=[drawing])[0]


def test_draws_follow_the_penalised_probabilities_above_the_floor():
    """The penalty takes `cat` to 0.05. `dog` is then the best, and `the` under a tenth of it."""
    first = {CAT: 0.5, DOG: 0.3, CATS: 0.18, THE: 0.02}
    flags = {"rerank_samples": 1, "rerank_repeat": math.log(10), "own": [[CAT]]}
    counts = Counter(drawn(first, str(seed), **flags)[0].ids[0] for seed in range(700))
    assert counts.keys() == {DOG, CAT}
    assert counts[CAT] == pytest.approx(100, abs=25)


def test_a_reply_that_is_likely_anyway_loses():
    first, priors = {CAT: 0.6, DOG: 0.4}, {CAT: 0.5, DOG: 0.01}
    flags = {"rerank_samples": 50, "beam_length_penalty": 0, "priors": priors}
    assert [h.ids for h in drawn(first, **flags)] == [(CAT, SAT, END), (DOG, SAT, END)]
    found = drawn(first, rerank_mmi=0.5, **flags)
    assert [h.ids[0] for h in found] == [DOG, CAT]
    assert [h.score for h in found] == pytest.approx(np.log([0.4 / 0.1, 0.6 / 0.5**0.5]), abs=1e-5)


def test_there_is_a_reply_even_if_every_token_is_blocked():
    decoding, blocks = Decoding(**RERANK | FREE), [Blocks({(): tuple(range(9))}, 0)]
    drawings = [Drawing(penalties(decoding), "", None)]
    (ranked,) = search(Chain({CAT: 1.0}), None, decoding, blocks, 200, drawings=drawings)
    assert ranked[0].ids[-1] == END


@pytest.mark.parametrize(
    ("ids", "token", "cost"),
    [
        ((), CAT, 0),  # the post's subject
        ((THE,), CAT, 1),  # a pair of the post
        ((CATS,), END, 2),  # nothing but the post's words
        ((CAT, DOG), END, 0),
        ((THE,), END, 0),
        ((), DOG, 80),  # two of its own turns had it
        ((), SAT, 0),  # only the other side's had
        ((SAT, THE), THE, 10),  # a run of an earlier turn
        ((CAT, THE), CATS, 40),  # twice in one reply
    ],
)
def test_penalties(ids, token, cost):
    own = [[DOG, THE, DOG], [DOG]]
    found = penalties(Decoding(rerank_echo=1, rerank_repeat=10), [THE, CAT], [[SAT, THE, THE]], own)
    assert found.after(ids)(token) == cost


@pytest.mark.parametrize("name", [name for name in STORED if "mrrnn" not in name])
def test_one_draw_of_the_likeliest_is_greedy_search(name):
    path, needed = STORED[name]
    (pipeline, greedy), posts = opened(path, **needed, inference="greedy"), ["my dog is sad", "hi"]
    one = replace(greedy, inference="rerank", rerank_floor=1, **FREE)
    torch.manual_seed(0)  # for VHRED
    expected = said((pipeline, greedy), posts)
    torch.manual_seed(0)
    assert said((pipeline, one), posts) == expected
    many = generated((pipeline, replace(greedy, **RERANK, temperature=3)), posts)
    assert len(many[1].fields["beam_texts"]) > 1


@pytest.fixture(scope="module", params=[CHITCHAT, UBUNTU])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def chatbot(name):
    return Chatbot.load(name, **RERANK)


def test_scores_are_the_mutual_information_that_forcing_gives(chatbot):
    pipeline = chatbot._speaker.pipeline
    decoding = Decoding(**RERANK | FREE | {"rerank_mmi": 0.7}, beam_length_penalty=0)
    (ranked,) = pipeline.search(batch_of(pipeline, CHATS[:1]), decoding)[1]
    assert len(ranked) > 2
    for one in ranked:
        given, unprompted = (
            pipeline.network(*pipeline.inputs(batch_of(pipeline, [post])), torch.tensor([one.ids]))
            for post in (CHATS[0], "")
        )
        expected = given.log_probs.sum() - 0.7 * unprompted.log_probs.sum()
        assert one.score == pytest.approx(expected.item(), abs=0.01)


def test_a_reply_depends_on_its_conversation_and_seed_alone(chatbot, name):
    together = [reply.text for reply in chatbot.replies(CHATS)]
    assert [chatbot.replies([turns])[0].text for turns in CHATS] == together
    assert [reply.text for reply in chatbot.replies(CHATS[::-1])] == together[::-1]
    seeded = chatbot.answer([Request(turns, sampling=Sampling(seed=1)) for turns in CHATS])
    assert [reply.text for reply in seeded] != together
    (act,) = replies(load(name, **RERANK), CHATS[0])
    assert tokenize(act["text"]) == tokenize(together[0])


def test_temperature_0_is_still_greedy_search(chatbot, name):
    cold = chatbot.answer([Request(turns, sampling=Sampling(0)) for turns in CHATS])
    assert cold == Chatbot.load(name, inference="greedy").replies(CHATS) != chatbot.replies(CHATS)


@pytest.mark.parametrize("samples", [1, 3, 8])
def test_a_watcher_sees_only_text_that_stays(chatbot, samples):
    speaker, seen = chatbot._speaker, [[] for _ in CHATS]
    speaker = type(speaker)(speaker.pipeline, replace(speaker.decoding, rerank_samples=samples))
    watchers = [lambda text, own=own: own.append(text) or True for own in seen]
    found = speaker.answer(
        [Request(turns, watch=w) for turns, w in zip(CHATS, watchers, strict=True)]
    )
    for reply, own in zip(found, seen, strict=True):
        assert own and all(map(reply.text.startswith, own))
    assert samples > 1 or any(map(any, seen))
    assert speaker.answer([Request(CHATS[0], watch=lambda _: False)])


def test_its_own_earlier_words_are_avoided_beyond_the_history_that_it_reads():
    def words(history, penalty):
        flags = {"history_size": 1, "rerank_floor": 1, "rerank_repeat": penalty}
        chatbot = Chatbot.load(CHITCHAT, **RERANK | FREE | flags)
        return [tokenize(chatbot.reply("Do you play the guitar?", h).text) for h in history]

    own, heard = ["hi", "guitar"], ["guitar", "hi"]
    assert ["guitar" in one for one in words([own, heard], 50)] == [False, True]
    assert "guitar" in words([own], 0)[0]


def test_a_model_sticks_on_no_pronoun():
    turns = ["We got a puppy!", "She is small.", "What should we call her?", "Chocolate or lemon?"]
    found = played(Chatbot.load(CHITCHAT, **RERANK), Script([*turns, "Do you like it?", "Hm."]))
    assert 1 <= sum(tokenize(reply).count("she") for reply in found) <= 3


@pytest.mark.parametrize(
    "flags",
    [
        {"rerank_samples": 0},
        {"rerank_samples": 10**6},
        {"rerank_floor": 0},
        {"rerank_echo": math.nan},
    ],
    ids=str,
)
def test_settings_out_of_range_are_refused(flags):
    with pytest.raises(InputError, match=r"--rerank-\w+ must be"):
        Decoding.of(flags)
