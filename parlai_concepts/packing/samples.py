"""Whole conversations for a card: the user's turns are given, and the model's are its own."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from concept_io import InputError, StrPath, holds_json, read_lines, read_records

from ..chatbot import Chatbot
from ..replies import Facts, facts_of


class Script(NamedTuple):
    turns: Sequence[str]  # the user's
    facts: Facts = ()


def played(chatbot: Chatbot, script: Script) -> list[str]:
    """The replies. The model hears each as a turn of the conversation."""
    history: list[str] = []
    for turn in script.turns:
        history += turn, chatbot.reply(turn, history, facts=script.facts).text
    return history[1::2]


def read_scripts(path: StrPath) -> list[Script]:
    """A turn on each line, with empty lines between conversations; or JSON, which has facts."""
    if not (scripts := list(_records(path) if holds_json(path) else _paragraphs(path))):
        raise InputError("holds no conversation", path)
    return scripts


def _paragraphs(path: StrPath) -> Iterator[Script]:
    lines = (line.strip() for _, line in read_lines(path))
    return (Script(list(turns)) for filled, turns in groupby(lines, bool) if filled)


def _records(path: StrPath) -> Iterator[Script]:
    for line, record in read_records(path):
        fields = record.items() if isinstance(record, dict) else [("turns", record)]
        given = {key.strip().lower(): value for key, value in fields}
        turns = turns if isinstance(turns := given.get("turns"), list) else []
        if not turns or not all(isinstance(turn, str) and turn.strip() for turn in turns):
            raise InputError("`turns` must list the user's turns, each as a text", path, line)
        try:
            yield Script([turn.strip() for turn in turns], facts_of(given.get("facts")))
        except InputError as error:
            raise InputError(error.cause, path, line) from None
