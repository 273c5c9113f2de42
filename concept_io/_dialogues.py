"""From messages to turns: who speaks, who responds, and an account of what was left out."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ._errors import InputError, StrPath, excerpt, listed
from ._flags import LOG_COLUMNS
from ._tables import column_key

Message = tuple[str, str]  # its speaker, if the file names one, and its text

ASKING = {"user", "human", "customer", "client", "usr", "prompter", "visitor", "enduser"}
ANSWERING = {"assistant", "agent", "bot", "gpt", "chatgpt", "chatbot", "model", "ai"}
TOOLS = {
    kind + end
    for kind in ("tool", "function", "api", "plugin")
    for end in (
        "",
        "s",
        "call",
        "calls",
        "use",
        "result",
        "results",
        "response",
        "output",
        "return",
    )
} | {"functioncalloutput", "observation", "ipython", "environment", "action"}

_SAMPLE = 1000  # conversations that tell whether `system` is the agent
_MOST_SPEAKERS = 1000  # that are counted


class Stated(NamedTuple):
    """A conversation's facts as its file has them, not yet checked."""

    value: Any
    line: int


@dataclass(frozen=True)
class Dialogue:
    """A turn is all that one speaker says in a row, with a line for each message."""

    turns: tuple[str, ...]
    speakers: tuple[str, ...] = ()  # of each turn, in lower case, if the file names them
    name: str = ""  # a log's own id for it
    published: bool = False  # in one of the published, tokenised formats of Reddit pairs
    responses: tuple[int, ...] = ()  # the turns to learn
    split: str | None = None  # that the file itself assigns
    day: date | None = None  # of its first message, in UTC, if a log's times leave no doubt
    facts: Sequence[Stated] = ()  # if the reading asks for them
    path: Path | None = field(default=None, compare=False)


class Transcript(NamedTuple):
    """A conversation as its file has it, with the messages in order."""

    messages: Sequence[Message]
    kind: Literal["pair", "list", "log"]
    name: str = ""
    known: int = 0  # its first messages, which are only context or belong to an earlier branch
    published: bool = False
    split: str | None = None
    day: date | None = None
    facts: Sequence[Stated] = ()


@dataclass
class Reading:
    """How to read a source and, afterwards, how it was read."""

    columns: Mapping[str, str] = field(default_factory=dict)  # the headers that flags name
    speakers: Collection[str] = ()  # who responds, in lower case, if a flag says so
    encoding: str | None = None
    roles: bool = True  # speakers called `system` and the like are those roles, not nicknames
    facts: str | None = None  # the key or column that holds them, if they are to be read
    ids: bool = False  # name every record by its id, as a log's conversations are

    notes: dict[str, None] = field(default_factory=dict)  # on formats and order, each once
    left_out: Counter[str] = field(default_factory=Counter)
    responding: Counter[str] = field(default_factory=Counter)
    heard: Counter[str] = field(default_factory=Counter)  # the speakers after the first turn
    _posting: set[str] = field(default_factory=set)  # who has a turn that goes by its place alone
    _placed: set[str] = field(default_factory=set)  # who has a response that does

    @classmethod
    def of(cls, opt: Mapping[str, Any]) -> "Reading":
        """As the flags of `add_log_flags` ask."""
        columns = {c: header for c in LOG_COLUMNS if (header := opt.get(f"dialog_{c}_column"))}
        names = (opt.get("dialog_speaker") or "").split(",")
        speakers = sorted({name.strip().casefold() for name in names} - {""})
        return cls(columns, speakers, opt.get("encoding") or "utf-8")

    def note(self, text: str) -> None:
        self.notes[text] = None

    def account(self, source: StrPath, conversations: int) -> str:
        """One line on the columns, the order, who responds and what was left out."""
        who = listed((name for name, _ in self.responding.most_common() if name), 4)
        who = who and f"responses by {who}"
        if len(self.responding) > 1 and not self.speakers:
            who += " (choose with --dialog-speaker)"
        lost = ", ".join(f"{what} ({count:,})" for what, count in (+self.left_out).items())
        parts = [*islice(self.notes, 6), who, f"left out: {lost or 'nothing'}"]
        counted = f"{conversations:,} conversation{'s' * (conversations != 1)}"
        return (
            f"Read {counted} from {Path(source).name or source}: {'; '.join(filter(None, parts))}."
        )

    def check_speakers(self, source: StrPath) -> None:
        """Once everything has been read."""
        if missing := [name for name in self.speakers if name not in self.responding]:
            found = listed(name for name, _ in self.heard.most_common() if name) or "no speakers"
            cause = f"--dialog-speaker {excerpt(missing[0])} answers nobody; found {found}"
            raise InputError(cause, source)
        if self._posting & self._placed - {""}:
            cause = "every second turn is a response, so responses come from both sides"
            advice = "name the side that answers with --dialog-speaker"
            warnings.warn(
                f"{source}: {cause} ({listed(sorted(self._placed))}); {advice}", stacklevel=1
            )

    def dialogues(self, transcripts: Iterator[Transcript], path: Path) -> Iterator[Dialogue]:
        """Those of one file, even the ones without an exchange."""
        sample = list(islice(transcripts, _SAMPLE))
        system_answers = "system" in self.speakers or _system_answers(sample)
        for transcript in chain(sample, transcripts):
            yield self._dialogue(transcript, system_answers, path)

    def _dialogue(self, transcript: Transcript, system_answers: bool, path: Path) -> Dialogue:
        messages, kind, name, known, published, split, day, facts = transcript
        if self.roles and not published:  # the Ubuntu and Reddit corpora stay as they are
            messages = [(speaker, text.replace("\xa0", " ")) for speaker, text in messages]
        if kind == "pair":
            turns = tuple(text for _, text in messages)
            responses = () if self.speakers else tuple(range(max(known, 1), len(turns), 2))
            return Dialogue(turns, (), name, published, responses, split, facts=facts, path=path)
        spoken: list[Message] = []
        first = 1  # the earliest turn that may be a response
        for place, (speaker, text) in enumerate(messages):
            opening = kind == "list" and not spoken
            if not (reason := self._unspoken(speaker, kind, opening, system_answers)) and text:
                spoken.append((speaker, text))
            elif place >= known:
                self.left_out[reason or "messages without text"] += 1
            if place == known > 0:
                first = max(1, len(from_messages(spoken).turns) - 1)
        joined = from_messages(spoken)
        responses = tuple(i for i in self._responses(joined, kind) if i >= first)
        if speakers := joined.speakers:
            for counter, places in (
                (self.responding, responses),
                (self.heard, range(1, len(speakers))),
            ):
                room = len(counter) < _MOST_SPEAKERS
                for who in (speakers[i] for i in places):
                    if room or who in counter or who in self.speakers:
                        counter[who] += 1
        return Dialogue(joined.turns, speakers, name, published, responses, split, day, facts, path)

    def _unspoken(self, speaker: str, kind: str, opening: bool, system_answers: bool) -> str | None:
        """Why a message is no part of the conversation."""
        if not (self.roles and speaker):
            return None
        role = role_of(speaker)
        if role in TOOLS and speaker.casefold() not in self.speakers:
            return "tool calls and results"
        if (role == "system" and not system_answers) or (role, kind) == ("developer", "list"):
            return None if speaker.casefold() in self.speakers else "system messages"
        if opening and (role in ANSWERING or role == "system"):
            return "openings by the assistant"
        return None

    def _responses(self, dialogue: Dialogue, kind: str) -> Iterable[int]:
        speakers, later = dialogue.speakers, range(1, len(dialogue.turns))
        if self.speakers:
            return [i for i in later if speakers and speakers[i] in self.speakers]
        if kind == "log":  # it does not say who is the assistant, so both sides are learnt
            return later
        roles = [role_of(speaker) for speaker in speakers]
        if not (ASKING.isdisjoint(roles) and ANSWERING.isdisjoint(roles)):
            asker = next((role for role in roles if role in ASKING), roles[0])
            return [i for i in later if roles[i] != asker]
        if len(self._posting) < _MOST_SPEAKERS and len(later):
            self._posting.update(speakers[::2])
            self._placed.update(speakers[1::2])
        return later[::2]


@lru_cache(maxsize=10_000)
def role_of(speaker: str) -> str:
    return column_key(speaker)


def _system_answers(transcripts: Sequence[Transcript]) -> bool:
    """Task-oriented corpora call the agent `system`. Then nobody else answers the user."""
    casts = ({role_of(speaker) for speaker, _ in found.messages} for found in transcripts)
    return all(len(cast - TOOLS - {"system"}) < 2 for cast in casts)


def from_messages(messages: Iterable[Message], name: str = "") -> Dialogue:
    """Join (speaker, text) pairs into turns. Empty messages are left out."""
    spoken = ((speaker.casefold(), text.strip()) for speaker, text in messages if text.strip())
    turns, speakers = [], []
    for speaker, run in groupby(spoken, lambda message: message[0]):
        texts = [text for _, text in run]
        joined = ["\n".join(texts)] if speaker else texts
        turns += joined
        speakers += [speaker] * len(joined)
    return Dialogue(tuple(turns), tuple(speakers) if all(speakers) else (), name)
