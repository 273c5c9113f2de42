"""A reply with all that it is scored against, and the conversation that it belongs to."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from unicodedata import normalize

from concept_io import UNSPACED, space_out

_OUR_ID = re.compile(r"([0-9a-f]{16}(?:\.\d+)?)-\d+b?")  # a conversation, and a place in it


Triples = Sequence[Sequence[str]]


class Grounds(NamedTuple):
    """What a teacher knows of a response beyond its words, and the paths that a model gave."""

    facts: Triples = ()  # the conversation's own
    paths: Sequence[Triples] = ()  # annotated
    ends: Sequence[str] = ()  # the entity that each of them leads to
    entities: Sequence[str] | None = None  # annotated
    domain: str = ""
    walked: Sequence[Triples] | None = None  # best first


class Example(NamedTuple):
    reply: str
    reference: str
    context: tuple[str, ...] | None = None  # its turns
    name: str | None = None  # a teacher's `example_id`
    conversation: str | None = None
    others: tuple[str, ...] = ()  # further references
    loss: tuple[float, int] | None = None  # the model's, in nats, and the tokens that it covers
    grounds: Grounds = Grounds()

    @property
    def references(self) -> tuple[str, ...]:
        return self.reference, *self.others

    @property
    def post(self) -> str | None:
        return self.context[-1] if self.context else None

    @property
    def is_unspaced(self) -> bool:
        """Whether the references are mainly in a script without spaces, such as Chinese."""
        text = " ".join(self.references)
        characters = 0 if text.isascii() else len(UNSPACED.findall(text))
        return characters > 0 and 2 * characters >= len(space_out(text).split())

    def against(self, references: Sequence[str]) -> "Example":
        """With these references. A blank one stands for none."""
        first, *others = [text for text in references if text.strip()] or [""]
        return self._replace(reference=first, others=tuple(others))

    def rewritten(self, change: Callable[[str], str]) -> "Example":
        reply, reference, *others = map(change, (self.reply, *self.references))
        return self._replace(reply=reply, reference=reference, others=tuple(others))

    def normalised(self) -> "Example":
        """Accents have one encoding."""
        return self.rewritten(lambda text: normalize("NFC", text))


def conversation_of(example_id: object) -> str | None:
    """Our teachers serve a conversation's two sides as two episodes, and only their ids tell."""
    return found[1] if (found := _OUR_ID.fullmatch(str(example_id))) else None


def conversations(examples: Sequence[Example]) -> list[str]:
    """Each example's. Where none is given, an example that goes on from the last one joins it."""
    found: list[str] = []
    for place, example in enumerate(examples):
        goes_on = place and _goes_on(examples[place - 1], example)
        found.append(example.conversation or (found[-1] if goes_on else f"from example {place}"))
    return found


def _goes_on(last: Example, example: Example) -> bool:
    before, now = last.context or (), example.context or ()
    extends = 0 < len(before) < len(now) and now[: len(before)] == before
    return extends or bool(last.reference and last.reference in now[-2:])
