"""Gathers the messages that arrive while the model is busy into its next batch."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from parlai.utils import logging

from concept_io import Unavailable
from concept_io._web import Refusal

from ._chatbot import Chatbot, Reply

MOST_WAITING = 1000


class Batcher:
    def __init__(self, chatbot: Chatbot, size: int) -> None:
        self._chatbot, self._size = chatbot, size
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[Sequence[str], asyncio.Future[Reply | Refusal]]] = []
        self._task: asyncio.Task[None] | None = None

    async def reply(self, turns: Sequence[str]) -> Reply:
        if len(self._waiting) >= MOST_WAITING:
            raise Refusal(503, "The model is too busy. Please try again.")
        answer: asyncio.Future[Reply | Refusal] = asyncio.get_running_loop().create_future()
        self._waiting.append((turns, answer))
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._work())
        if isinstance(found := await answer, Refusal):
            raise found
        return found

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[: self._size], self._waiting[self._size :]
            loop, conversations = asyncio.get_running_loop(), [turns for turns, _ in batch]
            replies = await loop.run_in_executor(self._thread, self._answer, conversations)
            for (_, answer), reply in zip(batch, replies, strict=True):
                if not answer.done():
                    answer.set_result(reply)

    def _answer(self, conversations: Sequence[Sequence[str]]) -> Sequence[Reply | Refusal]:
        """A message that breaks the model fails alone."""
        try:
            return self._chatbot.replies(conversations)
        except Unavailable as error:
            logging.error(str(error))
            return [Refusal(503, "The model's graph is out of reach.") for _ in conversations]
        except Exception as error:
            if len(conversations) > 1:
                return [self._answer([turns])[0] for turns in conversations]
            logging.error(f"The model failed on a message: {error!r}")
            return [Refusal(500, "The model failed on this message.")]
