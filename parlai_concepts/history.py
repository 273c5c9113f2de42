"""A conversation so far. Its owner keeps it, so that a model keeps nothing of a request."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .config import Config
from .replies import Facts
from .vocabulary import END, Vocabulary


class Turn(NamedTuple):
    text: str
    tokens: tuple[str, ...]  # with `--person-tokens`, after its speaker's


class Context(NamedTuple):
    """`turns[start:end]`. A conversation's contexts share one list, so they take linear space."""

    turns: Sequence[Any]
    start: int
    end: int

    @property
    def window(self) -> Sequence[Any]:
        return self.turns[self.start : self.end]


def merged(*sets: Facts) -> Facts:
    """Each fact once, where it first stands."""
    return tuple(dict.fromkeys(fact for facts in sets for fact in facts))


class History:
    """Follows ParlAI's flags for histories, and tokenises each turn once."""

    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        self._config, self._vocabulary = config, vocabulary
        self._turns: list[Turn] = []
        self.postscript = ""  # ParlAI's `temp_history`, which is read after the last turn
        self.facts: Facts = ()  # the conversation's own, which join the model's graph
        self.memo: dict[Hashable, Any] = {}  # what a model need not compute again for each reply

    def hear(self, text: str) -> None:
        """Add a turn of the other side."""
        for line in text.split("\n") if self._config.split_lines else [text]:
            parts = line.rpartition("\n") if self._config.add_p1_after_newln else ("", "", line)
            self._add(line, f"{parts[0]}{parts[1]}__p1__ {parts[2]}")

    def say(self, text: str) -> None:
        """Add a turn of the model's own side."""
        self._add(text, f"__p2__ {text}")

    def learn(self, facts: Facts) -> None:
        """Add facts that hold from now on, in this conversation alone."""
        if facts:
            self.facts = merged(self.facts, facts)

    def _add(self, text: str, marked: str) -> None:
        tokens = self._vocabulary.read(marked if self._config.person_tokens else text)
        self._turns.append(Turn(text, tuple(tokens)))

    @property
    def context(self) -> Context:
        """The turns that `--history-size` keeps."""
        end, size = len(self._turns), self._config.history_size
        return Context(self._turns, max(0, end - size) if size > 0 else 0, end)

    def joined(self) -> list[int]:
        """The context as one row. Where the delimiter is white space, end tokens part its turns."""
        config, vocabulary = self._config, self._vocabulary
        between = vocabulary.encode(vocabulary.name_tokens(config.delimiter)) or [END]
        ids = [i for turn in self.context.window for i in between + vocabulary.encode(turn.tokens)]
        ids = ids[len(between) :]
        if self.postscript:
            ids += vocabulary.encode(vocabulary.split(self.postscript))
        return ids + [END] * (config.history_add_global_end_token is not None)
