"""Text from plain or compressed files."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from ._errors import InputError, StrPath
from ._limits import MAX_RECORD, check_expansion, check_length

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_CHUNK = 1_000_000  # characters


def _open_zip(file: IO[bytes]) -> Any:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise InputError(f"holds {len(names)} files; unpack it and name what to read", file.name)
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or an unknown method
        raise InputError(f"cannot be unpacked ({error}); unpack it first", file.name) from None


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


class _Unpacking(io.RawIOBase):
    """The content of a compressed file, for as long as it expands as text does."""

    def __init__(self, content: io.BufferedIOBase, packed: IO[bytes]) -> None:
        self._content, self._packed, self._size = content, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._content.readinto1(buffer)
        self._size += size
        check_expansion(self._size, self._packed.tell(), self._packed.name)
        return size


def data_suffix(path: StrPath) -> str:
    """The suffix that names the format: `.csv` for `Pairs.CSV.gz`."""
    name = Path(Path(path).name.lower())
    return name.with_suffix("").suffix if name.suffix in _DECOMPRESSORS else name.suffix


def read_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line of a UTF-8 file, with its line end."""
    for number, line in _read(path, lambda text: text.readline(MAX_RECORD + 1)):
        check_length(len(line), "line", path, number)
        yield number, line


def read_list(path: StrPath) -> list[str]:
    """The lines that are not empty, without the space around them."""
    return [line.strip() for _, line in read_lines(path) if line.strip()]


def read_chunks(path: StrPath) -> Iterator[str]:
    """Yield a UTF-8 file in pieces of one size, however long its lines are."""
    return (chunk for _, chunk in _read(path, lambda text: text.read(_CHUNK)))


def read_text(path: StrPath) -> str:
    chunks, size = [], 0
    for chunk in read_chunks(path):
        check_length(size := size + len(chunk), "file", path, 1)
        chunks.append(chunk)
    return "".join(chunks)


def _read(path: StrPath, take: Callable[[IO[str]], str]) -> Iterator[tuple[int, str]]:
    """The pieces that `take` cuts off, each with the line on which it starts."""
    path, line = Path(path), 1
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if decompress := _DECOMPRESSORS.get(path.suffix.lower()):
                file = io.BufferedReader(_Unpacking(stack.enter_context(decompress(file)), file))
            text = stack.enter_context(io.TextIOWrapper(file, "utf-8-sig", "surrogateescape"))
            while piece := take(text):
                if ("\0" in piece or not piece.isascii()) and (bad := _NOT_TEXT.search(piece)):
                    cause = "holds a NUL character" if bad[0] == "\0" else "not UTF-8 text"
                    line += piece.count("\n", 0, bad.start())
                    raise InputError(f"{cause}; save the file as UTF-8", path, line)
                yield line, piece
                line += piece.count("\n")
    except FileNotFoundError:
        raise InputError("no such file", path) from None
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"the file is truncated or damaged ({error})", path, line) from None
