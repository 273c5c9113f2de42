"""Tables with a head, a relation and a tail in each row."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from concept_io import InputError, read_table

from .._store import Triple

_COLUMNS = {
    "head": {"head", "subject", "source", "start", "from", "h", "s", "node1", "entity1", "src",
             "concept1", "headentity", "subj"},
    "relation": {"relation", "predicate", "rel", "relationship", "edge", "r", "p", "label",
                 "relationtype", "property", "type", "pred"},
    "tail": {"tail", "object", "target", "end", "to", "t", "o", "node2", "entity2", "dst",
             "concept2", "tailentity", "obj"},
}  # fmt: skip
_WEIGHT = {"weight": {"weight", "score", "confidence"}}
_ROWS_TO_JUDGE_ORDER = 5000


def read_triple_table(path: Path, min_weight: float) -> Iterator[Triple]:
    """Without a header, the columns are head, relation, tail."""
    distinct: dict[str, set[str]] = {column: set() for column in _COLUMNS}
    optional = _WEIGHT if min_weight > 0 else None
    rows = read_table(path, _COLUMNS, optional=optional, headless=True)
    first_line = 0
    for count, (line, row) in enumerate(rows):
        first_line = first_line or line
        for column, seen in distinct.items():
            if not row[column]:
                raise InputError(f"the {column} is empty", path, line)
            if count < _ROWS_TO_JUDGE_ORDER:
                seen.add(row[column])
        if min_weight <= 0 or _weight(row, path, line) >= min_weight:
            yield row["head"], row["relation"], row["tail"]
    # Some published tables have no header and put the relation first or last.
    fewest = min(len(distinct["head"]), len(distinct["tail"]))
    if first_line == 1 and len(distinct["relation"]) > max(20, 4 * fewest):
        cause = "the second column looks like concepts; add a header of head, relation and tail"
        raise InputError(f"{cause} in the order that the file has", path, 1)


def _weight(row: dict[str, str], path: Path, line: int) -> float:
    if "weight" not in row:
        raise InputError("--min-weight needs a header with a weight column", path, line)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", row["weight"]):
        cause = f"the comma in the weight {row['weight']!r} may mark thousands or decimals"
        raise InputError(f"{cause}; write 1234 or 1.234", path, line)
    try:
        weight = float(row["weight"].replace(",", "."))
    except ValueError:
        weight = math.nan
    if math.isnan(weight):
        raise InputError(f"the weight {row['weight']!r} is not a number such as 1.5", path, line)
    return weight
