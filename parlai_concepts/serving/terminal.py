"""A chat in a terminal, or through a pipe with one message on each line."""

import io
import json
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from . import CLEARED, REMEMBERED_TURNS, RESET

if TYPE_CHECKING:
    from ..chatbot import Chatbot

PROMPT = "You:   "


def messages() -> Iterator[str]:
    """What the user says until they leave. Only a person at a terminal is prompted."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    if person := sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 (gives `input` arrow keys and earlier lines)
        print(f"{RESET} clears the history, and [DONE] leaves.", file=sys.stderr)
    prompt, leaving = (PROMPT, KeyboardInterrupt) if person else ("", EOFError)
    while True:
        try:
            with redirect_stdout(sys.stdout if sys.stdout.isatty() else sys.stderr):
                text = input(prompt).lstrip("\ufeff").strip()  # a saved chat holds no prompts
        except (EOFError, leaving):
            print("\n" * person, end="", file=sys.stderr)
            return
        if text.upper() in ("[DONE]", "[EXIT]"):
            return
        if text:
            yield RESET if text.upper() == RESET else text


def harmless(line: str) -> str:
    """Control characters could steer the terminal, and some others reorder the text near them."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", line)


def show(text: str, explanation: Iterable[str] = (), speaker: str = "Model") -> None:
    """A reply, and below it the lines that explain it."""
    lines = [line for part in (text, *explanation) for line in part.splitlines() or [""]]
    print(f"{speaker}: " + f"\n{' ' * len(PROMPT)}".join(map(harmless, lines)), flush=True)


def remarks(notes: Mapping[str, Any]) -> Iterator[str]:
    """What the model left unread of the message, and how its steering came out."""
    for start, end in notes.get("unread", {}).get("spans", ()):
        yield f"(the model did not read characters {start + 1:,} to {end:,})"
    for kind, wishes in notes.get("steering", {}).items():
        yield from (f"({kind} {w['name']}: {'met' if w['met'] else 'not met'})" for w in wishes)


def chat(chatbot: "Chatbot", as_json: bool = False) -> None:
    """:param as_json: print each reply as one line of JSON, and nothing else."""
    turns: deque[str] = deque(maxlen=REMEMBERED_TURNS)
    for text in messages():
        if text == RESET:
            turns.clear()
            print(CLEARED, file=sys.stderr)
            continue
        reply = chatbot.reply(text, list(turns))
        turns += [text, reply.text]
        if as_json:
            print(json.dumps(asdict(reply)), flush=True)
        else:
            show(reply.text, [*chatbot.explain(reply, text), *remarks(reply.notes)])
        if sys.stdin.isatty():
            chatbot.read_ahead(list(turns)[:-1], reply)
