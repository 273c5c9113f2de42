"""Threads that take turns with one model, and whose steps can be made as one.

Only one of them runs at a time, so a model needs no locks. Outside a rota, `give_way` does nothing
and `together` is a plain call.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

__all__: list[str] = []

A = TypeVar("A")
R = TypeVar("R")

PATIENCE = 0.05  # seconds
_own: ContextVar["Rota | None"] = ContextVar("rota", default=None)


class Rota:
    def __init__(self) -> None:
        self._lock, self._queue = threading.Lock(), deque[threading.Semaphore]()  # the first runs
        self._asked: dict[Callable[..., Any], list[tuple[Any, Future[Any]]]] = {}
        self._since = 0.0

    def __len__(self) -> int:
        return len(self._queue)

    @contextmanager
    def joined(self) -> Iterator[None]:
        with self._lock:
            self._queue.append(own := threading.Semaphore(not self._queue))
        own.acquire()
        token, self._since = _own.set(self), time.monotonic()
        try:
            yield
        finally:
            _own.reset(token)
            self._hand_over(stay=False)

    def _hand_over(self, stay: bool) -> None:
        with self._lock:
            own = self._queue.popleft()
            self._queue.extend([own] * stay)
            if self._queue:
                self._queue[0].release()
        if stay:
            own.acquire()
            self._since = time.monotonic()


def give_way(after: float = PATIENCE) -> None:
    """Let each of the others have a turn, if this one has lasted so many seconds."""
    if (rota := _own.get()) is not None and time.monotonic() - rota._since >= after:
        rota._hand_over(stay=True)


def together(function: Callable[[Sequence[A]], Sequence[R]], argument: A) -> R:
    """`function([argument])[0]`, in one call with the arguments that others bring in their turn."""
    if (rota := _own.get()) is None:
        return function([argument])[0]
    own: Future[R] = Future()
    rota._asked.setdefault(function, []).append((argument, own))
    give_way(0)
    if not own.done():
        arguments, futures = zip(*rota._asked.pop(function), strict=True)
        try:
            for future, result in zip(futures, function(arguments), strict=True):
                future.set_result(result)
        except Exception as error:
            for future in futures:
                future.set_exception(error)
        rota._since = time.monotonic()
    return own.result()
