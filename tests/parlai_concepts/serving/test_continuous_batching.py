"""Requests join a language model's batch at any step, and leave it when they end."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from chats import wait_until
from language_models import make_base

from parlai_concepts import Chatbot
from parlai_concepts.chatbot import Request, Sampling
from parlai_concepts.rota import Rota, give_way, together
from parlai_concepts.serving.batcher import Batcher

FACTS = (("Glide", "range", "60 km"), ("Glide", "weight", "4 kg"))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    make_base(folder := tmp_path_factory.mktemp("base"), "Llama", window=512, spread=0.3)
    return str(folder)


def loaded(base, monkeypatch, **flags):
    """The chatbot, and the shape of each of its engine's calls."""
    flags |= {"lm": base, "encoder": "none", "lm_instruction": "Be brief.", "engine": "int8"}
    chatbot, shapes = Chatbot.load("zoo:concept_lm/instruct/model", **flags), []
    assert chatbot.steps_together
    run = (decoder := chatbot._speaker.pipeline.network.base.decoder)._run
    monkeypatch.setattr(decoder, "_run", lambda *a: shapes.append(a[1].shape) or run(*a))
    return chatbot, shapes


def test_one_thread_runs_at_a_time_and_one_call_answers_all_or_fails_all():
    def doubled(numbers):
        calls.append(sorted(numbers))
        return [2 * (6 // number) for number in numbers]

    def member(number):
        with rota.joined():
            first = together(doubled, number)
            give_way(0)
            with pytest.raises(ZeroDivisionError):
                together(doubled, number - 1)
            return first

    rota, calls = Rota(), []
    with ThreadPoolExecutor(3) as pool, rota.joined():
        results = pool.map(member, [1, 2, 3])
        wait_until(lambda: len(rota) == 4)
        assert not calls
        for _ in range(5):
            give_way(0)
    assert list(results) == [12, 6, 4] and calls[0] == [1, 2, 3]
    assert together(doubled, 6) == 2  # outside a rota


def test_a_late_short_reply_shares_a_long_ones_steps_and_ends_first(base, monkeypatch):
    def long_watch(text):
        if len(text) > 5 and not begun.is_set():
            begun.set()
            wait_until(lambda: len(batcher._rota) == 3)
        return True

    chatbot, shapes = loaded(base, monkeypatch, label_truncate=60)
    requests = [
        Request(["Tell me all."], watch=long_watch),
        Request(["What is the range of Glide?"], facts=FACTS, watch=lambda text: len(text) < 9),
        Request(["Hi"], sampling=Sampling(1.0, seed=3), watch=lambda text: len(text) < 9),
    ]
    batcher, begun = Batcher(chatbot, 4), threading.Event()

    async def serve():
        long = batcher.submit(requests[:1])
        await asyncio.to_thread(begun.wait)
        ended, futures = [], [long, *(batcher.submit([one]) for one in requests[1:])]
        for future in futures:
            future.add_done_callback(ended.append)
        replies = [(await future)[0] for future in futures]
        assert ended[-1] is long
        return replies

    replies = asyncio.run(serve())
    assert (3, 1) in shapes
    wait_until(lambda: not len(batcher._rota))
    assert replies == [chatbot.answer([one])[0] for one in requests]


@pytest.mark.parametrize("window", [400, 130], ids=["all turns fit", "the oldest go"])
def test_after_reading_ahead_a_turn_reads_little_more_than_itself(base, window, monkeypatch):
    chatbot, shapes = loaded(base, monkeypatch, label_truncate=6, text_truncate=window)
    cold, _ = loaded(base, monkeypatch, label_truncate=6, text_truncate=window)
    turns, read = [], []
    for number in range(6):
        shapes.clear()
        reply = chatbot.reply(text := f"what is {number}?", turns)
        read.append(shapes[0][1])
        turns += [text, reply.text]
        chatbot.read_ahead(turns[:-1], reply)
    assert max(read[1:]) < read[0]
    assert cold.reply(turns[-2], turns[:-2]) == reply
