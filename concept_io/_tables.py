"""The one reader of delimited tables.

It finds the separator and the header, so a table gives the same rows whichever way a
spreadsheet or a person saved it.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from ._errors import InputError, StrPath, excerpt
from ._files import read_lines
from ._limits import MAX_RECORD, check_length

Columns = Mapping[str, Collection[str]]
_Lines = Sequence[tuple[int, str]]

_SEPARATORS = "\t,;|"
_SAMPLE_LINES = 50
_MOST_LINES = 10_000  # that are searched for them, empty ones included
_LONGEST_HEADER = 100_000  # characters


@dataclass(frozen=True)
class _Shape:
    separator: str
    skipped_lines: int  # the titles and the header
    width: int
    positions: dict[str, int]


def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def read_table(
    path: StrPath,
    *layouts: Columns,
    optional: Columns | None = None,
    headless: bool = False,
    comments: bool = False,
    others: bool = False,
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the named cells of each row that is not empty.

    :param layouts: the sets of columns that the table may have, the preferred one first. Each
        maps a column's name to the headers, as `column_key` spells them, that mean it.
    :param optional: further columns, yielded where the header has them.
    :param headless: allow a table without a header, in the order of the first layout.
    :param comments: for a table that people edit. Lines that begin with `#` count as empty, and
        a row may lack its last cells.
    :param others: also yield the remaining columns, under their headers.
    """
    csv.field_size_limit(MAX_RECORD)
    lines = read_lines(path)
    if comments:  # a spreadsheet quotes those that hold its separator
        lines = ((n, "\n" if line.lstrip('" ').startswith("#") else line) for n, line in lines)
    sample: list[tuple[int, str]] = []
    filled = 0
    while filled < _SAMPLE_LINES and len(sample) < _MOST_LINES and (entry := next(lines, None)):
        sample.append(entry)
        filled += bool(entry[1].strip(_SEPARATORS + " \n"))
    if not filled:
        empty = f"its first {_MOST_LINES:,} lines are" if next(lines, None) else "the file is"
        raise InputError(f"{empty} empty", path)
    shape = _find_header(path, sample, layouts, optional or {})
    if shape is None and headless:
        shape = _find_headless(path, sample, layouts[0])
    if shape is None:
        raise _no_header(path, sample, layouts)

    header = sample[shape.skipped_lines - 1][1] if shape.skipped_lines else ""
    repeated_header = _split(header, shape.separator)
    for position, name in enumerate(map(str.strip, repeated_header if others else ())):
        if name and position not in shape.positions.values():
            if name in shape.positions:
                raise InputError(f"two columns are named {name!r}", path, shape.skipped_lines)
            shape.positions[name] = position
    needed = max(shape.positions.values()) + 1
    for number, cells in _rows(
        path, islice(chain(sample, lines), shape.skipped_lines, None), shape
    ):
        if not "".join(cells).strip() or cells == repeated_header:
            continue
        if comments and len(cells) < shape.width:  # typed in, without the last cells
            cells += [""] * (shape.width - len(cells))
        if len(cells) < needed or "".join(cells[shape.width :]).strip():
            cause = f"expected {shape.width} cells separated by {shape.separator!r}"
            found = excerpt(shape.separator.join(cells))
            raise InputError(f"{cause}, found {len(cells)}: {found}", path, number)
        yield number, {name: cells[i].strip() for name, i in shape.positions.items()}


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True), [])


def _filled_cells(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _find_header(
    path: StrPath, sample: _Lines, layouts: Sequence[Columns], optional: Columns
) -> _Shape | None:
    rows = [
        (number, separator, cells, [column_key(cell) for cell in cells])
        for number, line in sample
        # The separator that gives the most cells comes first: a lone column fits them all.
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True)
        for cells in [_split(line[:_LONGEST_HEADER], separator)]
    ]
    for layout in layouts:
        for number, separator, cells, keys in rows:
            if all(any(key in names for key in keys) for names in layout.values()):
                try:
                    positions = match_columns(cells, {**layout, **optional})
                except InputError as error:
                    raise InputError(error.cause, path, number) from None
                return _Shape(separator, number, len(cells), positions)
    return None


def match_columns(headers: Sequence[str], columns: Columns) -> dict[str, int]:
    """The position of each column that `headers` has. Its own name beats its synonyms."""
    keys = [column_key(header) for header in headers]
    positions = {}
    for column, names in columns.items():
        found = [i for i, key in enumerate(keys) if key in names]
        found = [i for i in found if keys[i] == column] or found
        if len(found) > 1:
            rivals = " and ".join(repr(headers[i]) for i in found)
            raise InputError(f"{rivals} could each be the {column}; rename one")
        if found:
            positions[column] = found[0]
    return positions


def _find_headless(path: StrPath, sample: _Lines, layout: Columns) -> _Shape | None:
    def fitting(separator: str) -> int:
        return sum(_filled_cells(_split(line, separator)) == len(layout) for _, line in sample)

    separator = max(_SEPARATORS, key=fitting)
    if not fitting(separator):
        return None
    rows = ((number, _split(line, separator)) for number, line in sample)
    # A row with a single filled cell is a title.
    number, cells = next(row for row in rows if _filled_cells(row[1]) > 1)
    keys = {column_key(cell) for cell in cells}
    if sum(not keys.isdisjoint(names) for names in layout.values()) >= 2:
        return None  # a header with a column that we do not know must not become a row
    return _Shape(separator, number - 1, len(layout), {name: i for i, name in enumerate(layout)})


def _no_header(path: StrPath, sample: _Lines, layouts: Sequence[Columns]) -> InputError:
    filled = [(number, line) for number, line in sample if line.strip(_SEPARATORS + " \n")]
    separator = Counter({s: sum(s in line for _, line in filled) for s in _SEPARATORS})
    commonest = separator.most_common(1)[0][0]
    number, line = next((entry for entry in filled if commonest in entry[1]), filled[0])
    wanted = " or ".join(
        dict.fromkeys(", ".join(map(_shown, layout.items())) for layout in layouts)
    )
    return InputError(f"expected a header with {wanted}; found {excerpt(line)}", path, number)


def _shown(column: tuple[str, Collection[str]]) -> str:
    name, headers = column
    return name if len(headers) > 1 else next(iter(headers))


def _rows(
    path: StrPath, lines: Iterable[tuple[int, str]], shape: _Shape
) -> Iterator[tuple[int, list[str]]]:
    first, size = (0, ""), 0  # the row's first line, and all its characters

    def feed() -> Iterator[str]:
        nonlocal first, size
        for entry in lines:
            first, size = first if size else entry, size + len(entry[1])
            check_length(size, "row, which may lack a closing quotation mark,", path, first[0])
            yield entry[1]

    reader = csv.reader(feed(), delimiter=shape.separator, strict=True, skipinitialspace=True)
    while True:
        size = 0
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # Programs write tab-separated text without quoting, so a cell may start with a quote.
            cells = first[1].rstrip("\n").split("\t")
            if shape.separator != "\t" or size > len(first[1]) or len(cells) != shape.width:
                cause = f"a quotation mark is misplaced or never closed ({error})"
                raise InputError(cause, path, first[0]) from None
        yield first[0], cells
