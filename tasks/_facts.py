"""The facts of a user's conversations: in their own records, or in a table beside them."""

import json
import warnings
from collections import defaultdict
from pathlib import Path

from concept_io import Dialogue, InputError, Stated, excerpt, listed, read_table
from parlai_concepts.replies import MOST_FACTS, Facts, facts_of

_COLUMNS = {
    "conversation": {"conversation", "conversationid", "dialogueid", "ticket", "ticketid", "id"},
    "head": {"head", "subject"},
    "relation": {"relation", "predicate"},
    "tail": {"tail", "object", "value"},
}


class FactSource:
    """:param table: has a row for each fact, with the id of its conversation."""

    def __init__(self, table: Path | None, encoding: str | None) -> None:
        self._table, self.any_stated = table, False
        self._listed: dict[str, list[Stated]] = defaultdict(list)
        self._homes: dict[str, Path] = {}  # of the listed conversations that were found
        for line, row in read_table(table, _COLUMNS, encoding=encoding) if table else ():
            if not row["conversation"]:
                raise InputError("the fact has no conversation", table, line)
            if missing := [column for column in _COLUMNS if not row[column]]:
                raise InputError(f"the fact has no {missing[0]}", table, line)
            fact = [row["head"], row["relation"], row["tail"]]
            self._listed[_plain(row["conversation"])].append(Stated([fact], line))

    def of(self, dialogue: Dialogue) -> Facts:
        path = dialogue.path
        assert path
        given = [(path, stated) for stated in dialogue.facts]
        self.any_stated |= bool(given)
        if self._table and (name := _plain(dialogue.name)) in self._listed:
            if (home := self._homes.setdefault(name, path)) != path:
                cause = f"{home.name} and {path.name} both have a conversation {excerpt(name)}"
                line = self._listed[name][0].line
                raise InputError(f"{cause}; give each its own id", self._table, line)
            given += [(self._table, stated) for stated in self._listed[name]]
        facts: dict[tuple[str, str, str], None] = {}
        for file, (value, line) in given:
            try:
                facts |= dict.fromkeys(facts_of(_parsed(value)))
            except InputError as error:
                advice = "; --dialog-facts-column none leaves them unread" * (file == path)
                raise InputError(error.cause + advice, file, line) from None
            if len(facts) > MOST_FACTS:
                raise InputError(f"the conversation has over {MOST_FACTS:,} facts", file, line)
        return tuple(facts)

    def check_used(self) -> None:
        """Once every conversation has been read."""
        unused = [name for name in self._listed if name not in self._homes]
        if self._table and not self._homes:
            found = f"; its ids are {listed(unused, 4)}" * bool(unused)
            raise InputError(f"names no conversation of the source{found}", self._table)
        if unused:
            cause = f"no conversation was read for the facts of {listed(unused)}"
            warnings.warn(f"{self._table}: {cause}", stacklevel=1)


def _plain(name: str) -> str:
    """pandas may save the id 7 as 7.0."""
    return whole if (whole := name.removesuffix(".0")).isdecimal() else name


def _parsed(value: object) -> object:
    """A table's cell holds JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError):
        expected = 'JSON such as [["head", "relation", "tail"]]'
        raise InputError(f"`facts` must be {expected}; found {excerpt(value)}") from None
