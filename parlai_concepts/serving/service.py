"""What all routes of the chat server share: the model, its queue, and the watch on its graph."""

import asyncio
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from concept_io import InputError
from concept_io.web import Guarded, Refusal, check_text
from kg import stamp_of

from ..chatbot import Chatbot, Request, Sampling
from ..explanations import causes
from ..replies import Reply
from . import LONGEST_TEXT, REMEMBERED_CHARACTERS, REMEMBERED_TURNS
from .batcher import Batcher

WATCH_SECONDS = 1.0  # between two looks at the graph's files
_TRIED, _OFFERED = 6, 3  # examples
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """Named like the flags of `serve_chat`."""

    max_per_minute: int  # requests of one client
    max_batch: int  # replies that are made at once
    max_visitors: int  # open websockets
    allow_origin: Sequence[str] = ()
    served_name: str = ""


class Service:
    def __init__(self, chatbot: Chatbot, settings: Settings) -> None:
        self.chatbot, self.settings = chatbot, settings
        self.names = [*[settings.served_name] * bool(settings.served_name), *chatbot.names]
        self.batcher = Batcher(chatbot, settings.max_batch)
        self.visitors: set[object] = set()
        self.graph_is_stale = False  # its files have changed, and cannot be read
        self._examples: list[str] | None = None

    def request(
        self, turns: Sequence[str], body: Mapping[str, Any], sampling: Sampling | None = None
    ) -> Request:
        """For the last of `turns`, with as many of the earlier ones as are remembered."""
        earlier = turns[-REMEMBERED_TURNS - 1 : -1]
        kept = sum(n <= REMEMBERED_CHARACTERS for n in accumulate(map(len, earlier[::-1])))
        with refusing():
            return self.chatbot.request(turns[-kept - 1 :], body, sampling)

    async def reply(self, turns: Sequence[str], body: Mapping[str, Any]) -> dict[str, Any]:
        request = self.request(turns, body)
        (reply,) = await self.batcher.submit([request])
        return {"text": reply.text, **fields_of(reply, len(turns) - len(request.turns))}

    async def examples(self) -> list[str]:
        """Messages whose replies have something to show, as the model has just proved."""
        if self._examples is None:
            texts = list(dict.fromkeys(await self.batcher.call(self.chatbot.examples)))[:_TRIED]
            replies = await self.batcher.submit([Request([text]) for text in texts])
            worth = {text: _worth(reply) for text, reply in zip(texts, replies, strict=True)}
            self._examples = sorted(filter(worth.get, texts), key=lambda t: -worth[t])[:_OFFERED]
        return self._examples

    async def watch_graph(self) -> None:
        """Open the graph again once its files have changed, and then been left alone."""
        source, opened, seen = self.chatbot.graph_source, None, None
        while source and (stamp := await asyncio.to_thread(stamp_of, source)) is not None:
            if stamp == seen != opened:
                opened = stamp
                await self._reopen(source)
            seen = stamp
            await asyncio.sleep(WATCH_SECONDS)

    async def _reopen(self, source: str) -> None:
        try:
            if await asyncio.to_thread(self.chatbot.reopen_graph):
                self._examples = None
                _log.warning(f"{source} has changed, and replies now come from the new graph.")
            self.graph_is_stale = False
        except Exception as error:  # whatever the file holds, the server goes on
            self.graph_is_stale = True
            _log.error(f"Replies still come from the old graph. {error}")


class Route(Guarded):
    @property
    def service(self) -> Service:
        service: Service = self.settings["service"]
        return service


@contextmanager
def refusing() -> Iterator[None]:
    """The library's complaints about a request, whose first name in backticks is the field."""
    try:
        yield
    except InputError as error:
        named = re.search(r"`([^`]+)`", error.cause)
        raise Refusal(400, f"{error.cause}.", named[1] if named else None) from None


def check_message(text: object) -> str:
    if not (message := check_text(text, LONGEST_TEXT)).strip():
        raise Refusal(400, "The message is empty.")
    return message


def fields_of(reply: Reply, forgotten: int = 0) -> dict[str, Any]:
    """All but its text.

    :param forgotten: how many of the request's turns the model was not given.
    """
    fields = {"concepts": reply.concepts, **reply.details, **reply.notes}
    if forgotten:
        unread = fields.get("unread", {"spans": [], "turns": 0})
        fields["unread"] = unread | {"turns": unread["turns"] + forgotten}
    return fields


def _worth(reply: Reply) -> int:
    """Paths, evidence and suggestions show more than concepts that are only repeated."""
    shown, others = causes(reply.concepts), map(reply.details.get, ("evidence", "suggestions"))
    rich = any(c["path"] or c["source"] == "predicted" for c in shown) or any(others)
    return 2 if rich else bool(reply.concepts)
