"""`parlai serve_chat` under many visitors, and its start beside that of ParlAI's `seq2seq`."""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from _common import SEQ2SEQ, listening, train
from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import websocket_connect

BUNDLED = "zoo:mask_focus/ubuntu/model"
GREEDY = ("--inference", "greedy")
TURNS = 4
TOPICS = "music football pizza school movies dogs coffee work rain books trains chess".split()  # noqa: SIM905


def posts(visitor: int) -> list[str]:
    return [
        f"i like {TOPICS[(visitor + turn) % 12]} and {TOPICS[(visitor // 12 + 5 * turn) % 12]}"
        for turn in range(TURNS)
    ]


async def converse(url: str, visitor: int) -> list[str]:
    socket, turns = await websocket_connect(f"ws{url[4:]}websocket"), []
    for post in posts(visitor):
        await socket.write_message(json.dumps({"text": post}))
        frame = json.loads(await socket.read_message() or "")
        if "error" in frame:
            sys.exit(frame["error"])
        turns += [post, frame["text"]]
    socket.close()
    return turns


async def throughput(url: str, visitors: int) -> tuple[float, float, int]:
    """Replies a second, one visitor after another and all at once, and how many chats differ."""
    await converse(url, visitors)
    start = time.perf_counter()
    alone = [await converse(url, visitor) for visitor in range(visitors)]
    middle = time.perf_counter()
    together = await asyncio.gather(*(converse(url, visitor) for visitor in range(visitors)))
    replies, differing = visitors * TURNS, sum(map(list.__ne__, alone, together))
    return replies / (middle - start), replies / (time.perf_counter() - middle), differing


async def drop(url: str, count: int) -> None:
    """Every twentieth leaves while its reply is being made. None says goodbye."""
    for number in range(count):
        socket: Any = await websocket_connect(f"ws{url[4:]}websocket")
        await socket.write_message(json.dumps({"text": "[RESET]" if number % 20 else "hello"}))
        socket.protocol.stream.close()
    await AsyncHTTPClient().fetch(f"{url}chat", method="POST", body='{"text": "hello"}')


def megabytes(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def first_reply(model_file: object) -> float:
    command = [sys.executable, "-m", "parlai", "interactive", "-mf", str(model_file)]
    start = time.perf_counter()
    subprocess.run(command, input=b"hello there\n[EXIT]\n", capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_file", nargs="?", default=BUNDLED)
    parser.add_argument("--out", type=Path, default=Path("run/benchmarks"))
    args = parser.parse_args()
    command: tuple[object, ...]
    command = ("parlai", "serve_chat", "-mf", args.model_file, "--max-per-minute", 10**6)
    command += GREEDY
    with listening(*command) as (process, url):
        one, many, differing = asyncio.run(throughput(url, 32))
        print(f"Replies a second: {one:.1f} for one visitor and {many:.1f} for 32.")
        print(f"Ratio: {many / one:.1f}. Conversations that differ: {differing}.")
        for done in range(0, 2001, 500):
            asyncio.run(drop(url, 500 * bool(done)))
            print(f"After {done:,} dropped connections: {megabytes(process.pid):.1f} MB")
    sizes = ("-hs", 256, "-esz", 128, "-nl", 1, "--dict-maxtokens", 12_000, "-tstep", 1, "-vme", 1)
    task = ("-t", "concept_demo", "--short-final-eval", "true")
    train(stock := args.out / "stock/model", *SEQ2SEQ, *sizes, *task)
    ours, theirs = (min(first_reply(model) for _ in range(2)) for model in (args.model_file, stock))
    print(f"First reply: {ours:.1f} s, and {theirs:.1f} s for seq2seq.")
    print(f"Ratio: {ours / theirs:.2f}.")


if __name__ == "__main__":
    main()
