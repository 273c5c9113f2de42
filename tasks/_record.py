"""A conversation as a shelf keeps it, and the ParlAI episodes that it is served as."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from concept_io import ShelfWriter
from parlai_concepts.metrics import Grounds, Triples

from ._splits import draw


class Record(NamedTuple):
    turns: Sequence[str]
    responses: Sequence[int]  # the turns that are labels, ascending, and never the first
    distractors: Sequence[str] = ()  # of the last response
    facts: Triples = ()
    annotations: Sequence[Mapping[str, Any]] = ()  # of each response: fields of `Grounds`

    @classmethod
    def of(cls, stored: Any) -> "Record":
        """A plain list of turns has every second one as a response."""
        return cls(**stored) if isinstance(stored, dict) else cls(stored, range(1, len(stored), 2))

    def write(self, writer: ShelfWriter) -> None:
        """Empty facts and annotations are left out, since ids and fingerprints digest this."""
        fields = self._asdict() | {"responses": list(self.responses)}
        stored = {k: v for k, v in fields.items() if v or k not in ("facts", "annotations")}
        plain = fields["responses"] == list(range(1, len(self.turns), 2)) and not any(self[2:])
        writer.append(self.turns if plain else stored, len(self.responses), len(self._sides()))

    def _sides(self) -> list[list[int]]:
        """In an episode, a label cannot follow a label. So each side is an episode of its own."""
        first: list[int] = []
        second: list[int] = []
        for response in self.responses:
            (second if first[-1:] == [response - 1] else first).append(response)
        return [first, second] if second else [first]

    def grounds(self, side: int) -> list[Grounds]:
        """What is known of each response of an episode. Its messages hold none of it."""
        notes = dict(zip(self.responses, self.annotations, strict=False))
        return [Grounds(self.facts, **notes.get(response, {})) for response in self._sides()[side]]

    def messages(self, side: int, name: str) -> list[dict[str, Any]]:
        sides, start = self._sides(), 0
        messages: list[dict[str, Any]] = []
        for response in sides[side]:
            heard, label = list(self.turns[start:response]), self.turns[response]
            message: dict[str, Any] = {
                "text": "\n".join(heard),
                "labels": [label],
                "example_id": f"{name}-{response // 2}{'' if response % 2 else 'b'}",
                "episode_done": response == sides[side][-1],
            }
            if len(heard) > 1:
                message["turns"] = heard
            messages.append(message)
            start = response + 1
        if self.distractors and response == self.responses[-1]:
            candidates = dict.fromkeys([label, *self.distractors])
            message["label_candidates"] = sorted(candidates, key=lambda text: draw(name + text, 0))
        if side + 1 < len(sides):
            message["other_side_follows"] = True
        return messages
