"""`python -m parlai_agents.chat`: a terminal client for `parlai serve_chat`."""

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import websocket

from concept_io import TOKEN

from ._paths import describe


def lines_of(frame: Mapping[str, Any]) -> Iterator[str]:
    yield f"{'Error' if 'error' in frame else 'Model'}: {frame['text']}"
    for concept in frame.get("concepts", ()):
        yield f"       {describe(concept)}"


def receive(socket: websocket.WebSocket, frames: SimpleQueue[str]) -> None:
    """On a thread, because reading is what answers the server's pings while the user thinks."""
    with suppress(OSError, websocket.WebSocketException):
        while frame := socket.recv():
            frames.put(str(frame))
    frames.put("")


def chat(socket: websocket.WebSocket) -> None:
    frames: SimpleQueue[str] = SimpleQueue()
    Thread(target=receive, args=(socket, frames), daemon=True).start()
    print("[RESET] clears the history, and [DONE] leaves.")
    while "[DONE]" not in (text := input("You:   ")):
        if text.strip():
            socket.send(json.dumps({"text": text}))
            if not (frame := frames.get()):
                raise ConnectionError("the server closed the connection")
            print(
                re.sub(
                    r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", "\n".join(lines_of(json.loads(frame)))
                )
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m parlai_agents.chat", description=__doc__)
    parser.add_argument(
        "url", nargs="?", default="http://127.0.0.1:35496/", help="As the server printed it."
    )
    given = parser.parse_args().url
    token = os.environ.get(TOKEN)
    try:
        url = urlsplit(given if "://" in given else f"http://{given}")
        path = url.path.removesuffix("/websocket").rstrip("/") + "/websocket"
        address = url._replace(scheme=url.scheme.replace("http", "ws"), path=path).geturl()
        header = [f"Authorization: Bearer {token}"] if token else []
        with closing(websocket.create_connection(address, 10, header=header)) as socket:
            socket.settimeout(None)
            with suppress(EOFError, KeyboardInterrupt):
                chat(socket)
    except websocket.WebSocketBadStatusException as error:
        sys.exit(f"error: {given}: status {error.status_code} {(error.resp_body or b'').decode()}")
    except (OSError, ValueError, websocket.WebSocketException) as error:
        sys.exit(f"error: {given}: {error}")


if __name__ == "__main__":
    main()
