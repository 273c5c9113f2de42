"""Argument types for the command lines."""

import argparse
from collections.abc import Callable

TOKEN = "PARLAI_CONCEPTS_TOKEN"  # in the environment, where `ps` does not show it


def at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}, not {text}")
        return int(text)

    return integer


def amount(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be a number from 0 up, not {text}")
    return float(text)


def add_server_flags(add: Callable[..., object], port: int, per_minute: int) -> None:
    add("--host", default="127.0.0.1", help=f"Beyond loopback, clients need {TOKEN}.")
    add("--port", type=at_least(0), default=port, help="0 takes a free one.")
    add("--max-per-minute", type=at_least(1), default=per_minute, help="Requests of one client.")


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, not {text}")
    return float(text)
