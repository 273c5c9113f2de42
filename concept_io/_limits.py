"""The limits on what is read. `docs/limits.md` states them."""

from ._errors import InputError, StrPath

MAX_RECORD = 64_000_000  # characters of a line, row or JSON value; CCM's resource.txt is one line
MAX_MESSAGES = 10_000  # of a conversation
MAX_EXPANSION = 300  # by compression, which shrinks text 3 to 20 times
FREE_BYTES = 16_000_000  # may be unpacked from a file of any size


def check_length(characters: int, what: str, path: StrPath, line: int) -> None:
    if characters > MAX_RECORD:
        raise InputError(f"the {what} has over {MAX_RECORD:,} characters", path, line)


def check_messages(count: int, path: StrPath | None = None, line: int | None = None) -> None:
    if count > MAX_MESSAGES:
        cause = f"the conversation has over {MAX_MESSAGES:,} messages; split it"
        raise InputError(cause, path, line)


def check_expansion(unpacked: int, packed: int, path: StrPath) -> None:
    if unpacked > max(FREE_BYTES, MAX_EXPANSION * packed):
        cause = f"unpacks to over {MAX_EXPANSION} times its size; if it is sound, unpack it first"
        raise InputError(cause, path)
