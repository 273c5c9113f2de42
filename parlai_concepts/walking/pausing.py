"""Lets a server answer short questions between the steps of a long walk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watch = Callable[[str], bool] | None  # as in `Example`

# It is no argument of the steps, because their results are cached across requests.
_watch: ContextVar[Watch] = ContextVar("watch", default=None)


@contextmanager
def watched_by(watch: Watch) -> Iterator[None]:
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)


def pause() -> None:
    if watch := _watch.get():
        with watched_by(None):  # what it answers meanwhile is not this walk
            watch("")
