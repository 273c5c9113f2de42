"""How much the largest requests and abandoned ones slow the light requests of `serve_chat`.

Requests arrive at random, on average one in the time of three light replies. In mixed rounds, a
tenth of them have the largest size, and a tenth are of that size and abandoned. Plain rounds have
the same light requests at the same times, and no others. The two kinds of round take turns.
"""

import argparse
import asyncio
import json
import random
import time
from urllib.parse import urlsplit

import numpy as np
from _common import listening
from serving import BUNDLED, GREEDY, posts

from parlai_concepts.serving import LONGEST_TEXT, REMEMBERED_TURNS

Schedule = list[tuple[float, str, bytes]]  # when each request is sent, its kind and its body


def body_of(kind: str, number: int, question: str) -> bytes:
    text = question or posts(number)[0]
    turns = [text]
    if kind != "light":
        long = (f"{text} {number} . " * LONGEST_TEXT)[:LONGEST_TEXT]
        turns = [f"{turn} {long}"[:LONGEST_TEXT] for turn in range(REMEMBERED_TURNS)] + [long]
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": turn} for n, turn in enumerate(turns)]
    return json.dumps({"messages": messages}).encode()


async def call(url: str, route: str, body: bytes = b"", patience: float | None = None) -> float:
    """Seconds until the answer. With `patience`, the client leaves after so many."""
    start, method = time.perf_counter(), "POST" if body else "GET"
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
    head = f"{method} {route} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    if patience:
        await asyncio.sleep(patience)
    elif b" 200 " not in (answer := await reader.read())[:20]:
        raise SystemExit(answer.decode())
    writer.close()
    return time.perf_counter() - start


async def play(url: str, schedule: Schedule, pace: float) -> tuple[list[float], list[float]]:
    """The times of the light requests, and of `/health`."""

    async def send(when: float, kind: str, body: bytes) -> float:
        await asyncio.sleep(when)
        return await call(url, "/v1/chat/completions", body, pace if kind == "abandoned" else None)

    times, health = asyncio.gather(*(send(*request) for request in schedule)), []
    while not times.done():
        health.append(await call(url, "/health"))
        await asyncio.sleep(0.1)
    pairs = zip(times.result(), schedule, strict=True)
    return [seconds for seconds, (_, kind, _) in pairs if kind == "light"], health


async def measure(url: str, rounds: int, question: str) -> None:
    bodies = [body_of("light", number, question) for number in range(12)]
    pace = float(np.median([await call(url, "/v1/chat/completions", body) for body in bodies]))
    largest = await call(url, "/v1/chat/completions", body_of("largest", 0, question))
    print(f"Alone, a light request takes {1000 * pace:.0f} ms, the largest {1000 * largest:.0f}.")
    light: dict[str, list[float]] = {"plain": [], "mixed": []}
    health, draw = [], random.Random(0)
    for _ in range(rounds):
        kinds = draw.sample(["light"] * 32 + ["largest", "abandoned"] * 4, 40)
        starts = np.cumsum([draw.expovariate(1 / (3 * pace)) for _ in kinds]).tolist()
        sent = [body_of(kind, draw.randrange(144), question) for kind in kinds]
        mixed: Schedule = list(zip(starts, kinds, sent, strict=True))
        for name, schedule in ("plain", [r for r in mixed if r[1] == "light"]), ("mixed", mixed):
            times, checks = await play(url, schedule, pace)
            light[name] += times
            health += checks
    p95 = {name: 1000 * np.percentile(times, 95) for name, times in light.items()}
    print(f"95th percentile of {len(light['plain'])} light requests:", end=" ")
    print(f"{p95['plain']:.0f} ms in plain rounds, and {p95['mixed']:.0f} ms in mixed ones.")
    print(f"Ratio: {p95['mixed'] / p95['plain']:.2f}.")
    print(f"/health answered all {len(health)} calls, the slowest in {1000 * max(health):.0f} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_file", nargs="?", default=BUNDLED)
    parser.add_argument("--rounds", type=int, default=10, help="Of each kind, with 40 requests.")
    parser.add_argument("--question", default="", help="Send this text, and no small talk.")
    args, flags = parser.parse_known_args()
    command = ("parlai_agents.commands", "serve_chat", "-mf", args.model_file, *flags)
    with listening(*command, *GREEDY, "--max-per-minute", 10**6) as (_, url):
        asyncio.run(measure(url, args.rounds, args.question))


if __name__ == "__main__":
    main()
