"""The queue before the model, and the threads that take turns with it.

A language model on the engine is batched continuously: each request has a thread, joins the others
at their next step, and leaves when it ends. For any other model, the messages that arrive while it
is busy form its next batch. Long requests wait apart from short ones, and between two steps of a
long batch comes a whole short one, so that these hardly wait.
"""

import asyncio
import logging
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TypeVar

from concept_io import Unavailable
from concept_io.web import Refusal

from ..chatbot import Chatbot, Reply, Request
from ..rota import PATIENCE, Rota, give_way

MOST_WAITING = 1000
_SHORT_MESSAGE, _SHORT_CONVERSATION = 400, 4000  # characters
_LONG_BATCH = 20_000  # characters, after which a batch of long requests is full
_log = logging.getLogger(__name__)

T = TypeVar("T")
_Answer = asyncio.Future[Reply]  # cancelled when nobody waits for it any more
_Batch = dict[_Answer, Request]  # oldest first


class _Lane:
    """:param patience: the seconds after which a batch lets the others have a turn."""

    def __init__(self, threads: int, patience: float) -> None:
        self.waiting: _Batch = {}
        self.threads, self.patience = ThreadPoolExecutor(threads), patience


class Batcher:
    def __init__(self, chatbot: Chatbot, size: int) -> None:
        self._chatbot, self._lock, self._rota = chatbot, threading.Lock(), Rota()
        if chatbot.steps_together:
            self._size, self._short, self._long = 1, _Lane(size, PATIENCE), _Lane(size, PATIENCE)
        else:
            self._size, self._short, self._long = size, _Lane(1, math.inf), _Lane(1, 0)

    @property
    def waiting(self) -> int:
        return len(self._short.waiting) + len(self._long.waiting)

    def submit(self, requests: Sequence[Request]) -> "asyncio.Future[list[Reply]]":
        """Cancel the result to drop the requests, also in the middle of a reply."""
        if self.waiting + len(requests) > MOST_WAITING:
            raise Refusal(503, "The model is too busy. Please try again.")
        answers = [asyncio.get_running_loop().create_future() for _ in requests]
        is_short = (
            sum(len(text) for one in requests for text in _asked(one)) <= _SHORT_MESSAGE
            and sum(map(_length, requests)) <= _SHORT_CONVERSATION
            and not any(one.facts for one in requests)
        )
        lane = self._short if is_short else self._long
        with self._lock:
            for answer, request in zip(answers, requests, strict=True):
                watch = partial(self._watch, lane, answer, request)
                lane.waiting[answer] = request._replace(watch=watch)
                answer.add_done_callback(partial(self._forget, lane))
                lane.threads.submit(self._in_turn, partial(self._work, lane))
        together = asyncio.gather(*answers)
        # Unless its exception is read, asyncio logs a result that was dropped.
        together.add_done_callback(lambda _: together.cancelled() or together.exception())
        return together

    async def call(self, function: Callable[[], T]) -> T:
        """Run something else that needs the model, between two of its steps."""
        return await asyncio.wrap_future(self._short.threads.submit(self._in_turn, function))

    def _forget(self, lane: _Lane, answer: _Answer) -> None:
        with self._lock:
            lane.waiting.pop(answer, None)

    # The rest runs on the lanes' threads.

    def _in_turn(self, function: Callable[[], T]) -> T:
        with self._rota.joined():
            return function()

    def _work(self, lane: _Lane) -> None:
        """Each request asks for one round, so there are always enough of them."""
        self._answer(self._take(lane))

    def _take(self, lane: _Lane) -> _Batch:
        with self._lock:
            batch: _Batch = {}
            length = 0
            for answer, request in list(islice(lane.waiting.items(), self._size)):
                length += _length(request)
                if batch and lane is self._long and length > _LONG_BATCH:
                    break
                batch[answer] = lane.waiting.pop(answer)
            return batch

    def _watch(self, lane: _Lane, answer: _Answer, request: Request, text: str) -> bool:
        give_way(lane.patience)
        return not answer.done() and (not request.watch or request.watch(text))

    def _answer(self, batch: _Batch) -> None:
        """A message that breaks the model fails alone."""
        batch = {answer: request for answer, request in batch.items() if not answer.done()}
        results: Sequence[Reply | Refusal]
        try:
            results = self._chatbot.answer(list(batch.values()))
        except Unavailable as error:
            _log.error(str(error))
            results = [Refusal(503, "The model's graph is out of reach.") for _ in batch]
        except Exception as error:
            if len(batch) > 1:
                for answer, request in batch.items():
                    self._answer({answer: request})
                return
            _log.error(f"The model failed on a message: {error!r}")
            results = [Refusal(500, "The model failed on this message.")]
        for row, answer in enumerate(batch):
            on_loop(answer.get_loop(), partial(_settle, answer, results[row]))
        for request, result in zip(batch.values(), results, strict=True):
            if isinstance(result, Reply):
                self._chatbot.read_ahead(request.turns, result, lambda: len(self._rota) == 1)


def on_loop(loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
    """From another thread."""
    with suppress(RuntimeError):  # the server has stopped
        loop.call_soon_threadsafe(call)


def _settle(answer: _Answer, result: Reply | Refusal) -> None:
    if answer.done():
        return
    if isinstance(result, Refusal):
        answer.set_exception(result)
    else:
        answer.set_result(result)


def _asked(request: Request) -> list[str]:
    return [request.turns[-1], *request.steering.favour, *request.steering.avoid]


def _length(request: Request) -> int:
    return sum(map(len, request.turns))
