"""A terminal client for the chat server."""

import argparse
import json
import os
import sys
from contextlib import closing, suppress
from queue import SimpleQueue
from threading import Thread
from urllib.parse import unquote, urlsplit, urlunsplit

import websocket

from concept_io import TOKEN

from ..explanations import causes, describe
from .terminal import messages, remarks, show


def receive(socket: websocket.WebSocket, frames: SimpleQueue[str]) -> None:
    """On a thread, because reading is what answers the server's pings while the user thinks."""
    with suppress(OSError, websocket.WebSocketException):
        while frame := socket.recv():
            frames.put(str(frame))
    frames.put("")


def chat(socket: websocket.WebSocket) -> None:
    frames: SimpleQueue[str] = SimpleQueue()
    Thread(target=receive, args=(socket, frames), daemon=True).start()
    for text in messages():
        socket.send(json.dumps({"text": text}))
        if not (received := frames.get()):
            raise ConnectionError("the server closed the connection")
        frame = json.loads(received)
        speaker = "Error" if "error" in frame else "Model"
        shown = map(describe, causes(frame.get("concepts", ())))
        show(frame["text"], [*shown, *remarks(frame)], speaker)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m parlai_agents.chat", description=__doc__)
    parser.add_argument(
        "url",
        nargs="?",
        default="http://127.0.0.1:35496/",
        help="Connect to this address, as the server printed it.",
    )
    given = parser.parse_args().url
    token = os.environ.get(TOKEN)
    try:
        url = urlsplit(given if "://" in given else f"http://{given}")
        path = url.path.removesuffix("/websocket").rstrip("/") + "/websocket"
        if url.query.startswith("token="):  # all the rest is the token, be it escaped or as typed
            token, url = unquote(given.partition("?token=")[2]), url._replace(query="")
        address = urlunsplit((url.scheme.replace("http", "ws"), url.netloc, path, url.query, ""))
        header = [f"Authorization: Bearer {token}"] if token else []
        with closing(websocket.create_connection(address, 10, header=header)) as socket:
            socket.settimeout(None)
            with suppress(KeyboardInterrupt):
                chat(socket)
    except websocket.WebSocketBadStatusException as error:
        sys.exit(f"error: {given}: status {error.status_code} {(error.resp_body or b'').decode()}")
    except (OSError, ValueError, websocket.WebSocketException) as error:
        sys.exit(f"error: {given}: {error}")
