"""How long a user of `concept_lm` waits: late in a conversation, and behind a long reply."""

import argparse
import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from _common import machine
from _timing import Ratio, record
from _zoo import POSTS

from parlai_concepts.chatbot import Chatbot, Request
from parlai_concepts.serving.batcher import Batcher

TURNS = 10
LONG = "Write a long story about a lighthouse keeper."


def first_token(chatbot: Chatbot, turns: list[str]) -> tuple[float, Any]:
    """The seconds until the first step has been searched, and the reply."""
    pipeline: Any = chatbot._speaker.pipeline
    step, times = pipeline.network.step, list[float]()

    def noted(*given: Any) -> Any:
        found = step(*given)
        times.append(time.perf_counter())
        return found

    pipeline.network.step, start = noted, time.perf_counter()
    (reply,) = chatbot.answer([Request(turns)])
    del pipeline.network.step
    return times[0] - start, reply


def first_and_tenth(chatbot: Chatbot, said: list[str]) -> dict[str, float]:
    """Both turns have one message. The instruction is cached for both, as in a running server."""
    pipeline: Any = chatbot._speaker.pipeline
    prefixes, turns = pipeline.network.base.decoder.prefixes, list[str]()
    for text in said[:-1]:
        reply = chatbot.reply(text, turns)
        turns += [text, reply.text]

    def after(*earlier: Callable[[], object]) -> float:
        prefixes.clear()
        for work in earlier:
            work()
        return first_token(chatbot, [*turns, said[-1]])[0]

    def begun(turns: list[str]) -> Callable[[], object]:
        return lambda: chatbot.answer([Request(turns, watch=lambda _: False)])

    ninth = begun(turns[:-1])
    found = {
        "Read ahead": after(ninth, lambda: chatbot.read_ahead(turns[:-1], reply)),
        "At once": after(ninth),
        "Nothing cached": after(),
    }
    prefixes.clear()
    begun(["Hi"])()
    return found | {"first": first_token(chatbot, said[-1:])[0]}


async def short_reply(batcher: Batcher, text: str, beside: int) -> float:
    """The seconds for a reply of 20 characters, which is asked for while long ones are written."""
    begun = set[int]()

    def long(number: int) -> Request:
        def watch(text: str) -> bool:
            begun.update([number] * bool(text))
            return True

        return Request([LONG], watch=watch)

    others = batcher.submit(list(map(long, range(beside))))
    while len(begun) < beside:
        await asyncio.sleep(0.002)
    start = time.perf_counter()
    await batcher.submit([Request([text], watch=lambda text: len(text) < 20)])
    seconds = time.perf_counter() - start
    others.cancel()
    while len(batcher._rota):
        await asyncio.sleep(0.002)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("run/benchmarks"))
    args = parser.parse_args()
    lines = [line for line in (POSTS / "chat.txt").read_text("utf-8").splitlines() if line]
    ways, ratios = ("Read ahead", "At once", "Nothing cached"), {}
    print(f"{machine()}; the tenth turn's time to its first token, over the first turn's\n")
    print("| Model | First turn, ms |", " | ".join(ways), "|\n|---|---|---|---|---|")
    for model in ("chat", "instruct"):
        chatbot = Chatbot.load(f"zoo:concept_lm/{model}/model", engine="int8", no_cuda=True)
        chatbot.reply("Hi")
        rounds = [first_and_tenth(chatbot, lines[n * TURNS :][:TURNS]) for n in range(args.rounds)]
        first, *tenth = ([one[way] for one in rounds] for way in ("first", *ways))
        cells = " | ".join(str(Ratio.of(own, first)) for own in tenth)
        print(f"| {model} | {1000 * median(first):.0f} | {cells} |", flush=True)
        ratios[model] = Ratio.of(tenth[2], tenth[0])
    record(args.out, "lm_turns", "The tenth turn's first token, against no cache", ratios)

    batcher, seconds = Batcher(chatbot, 16), {beside: list[float]() for beside in (0, 1, 4)}
    for text in lines[: 2 * args.rounds + 1]:
        for beside, own in seconds.items():
            chatbot._speaker.pipeline.network.base.decoder.prefixes.clear()  # type: ignore[union-attr]
            chatbot.answer([Request(["Hi"], watch=lambda _: False)])
            own.append(asyncio.run(short_reply(batcher, text, beside)))
    print("\n| Long replies under way | A short reply, ms | Over its time alone |\n|---|---|---|")
    for beside, own in seconds.items():
        print(f"| {beside} | {1000 * median(own):.0f} | {Ratio.of(own, seconds[0])} |")


if __name__ == "__main__":
    main()
