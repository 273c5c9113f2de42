"""Makes a model from a log, and adds conversations to one or removes them."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from concept_io import InputError, listed, redact_conversation

from ...checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from ...config import Options
from ...engine import Engine
from ...support.cleaning import clean_log
from ...training import Conversation
from ...training.stamps import exclusive
from ...vocabulary import SPECIAL_WORDS
from .archive import Archive, Past
from .config import SuggestConfig
from .logs import digest, read_log
from .reader import Reader
from .suggester import FEWEST, Suggester, extended, past_of, relearnt, stored_in
from .tuning import tune

NAME = "suggest"
Named = tuple[str, Conversation]


def reader_of(checkpoint: Checkpoint, encoder: str, engine: Engine = "auto") -> Reader:
    """With fresh adapters, for the checkpoint's to be loaded into."""
    with checkpoint.damage_reported():
        reader = Reader(encoder, checkpoint["tuned"], engine)
        if reader.encoder.fingerprint != checkpoint["encoder"]:
            cause = "was built with another encoder; name that one with --encoder"
            raise InputError(cause, checkpoint.path)
    return reader


def with_ids(conversations: Iterable[Conversation], given: Options) -> Iterator[Named]:
    """A teacher does not pass on a log's ids, so they are looked up in its file."""
    ids: dict[Any, list[str]] = defaultdict(list)
    for name, (turns, replies) in (
        read_log(given["dialog_source"], given) if given.get("dialog_source") else ()
    ):
        served = redact_conversation(turns) if given.get("redact") else turns
        ids[digest(served[: replies[-1] + 1])].insert(0, name)
    for conversation in conversations:
        key = digest(conversation.turns)
        yield (ids[key].pop() if ids.get(key) else "") or key, conversation


def build(
    reader: Reader, named: Sequence[Named], config: SuggestConfig, source: str
) -> dict[str, Any]:
    """The content of a checkpoint, but for its settings."""
    cleaner, cleaned = clean_log(conversation for _, conversation in named)
    log = _kept(named, cleaned)
    if not log:
        cause = "holds no reply of an agent; name your agents with --dialog-speaker"
        raise InputError(cause, source)
    if len(log) < FEWEST:
        cause = f"has {len(log)} conversations to learn from, and suggest needs {FEWEST} or more"
        raise InputError(f"{cause}; export a longer period, best with thousands", source)
    if config.tunes:
        tune(reader, log, config)
    suggester = Suggester.learn(cleaner, extended(Archive.empty(reader.encoder.dim), log, reader))
    return {
        "words": SPECIAL_WORDS,
        "model": reader.state_dict(),
        "encoder": reader.encoder.fingerprint,
        "tuned": reader.tuned,
        "past": suggester.saved(),
    }


def _kept(named: Sequence[Named], cleaned: Sequence[Sequence[str]]) -> list[Past]:
    found = (
        past_of(name, turns, conversation.responses)
        for (name, conversation), turns in zip(named, cleaned, strict=True)
    )
    return [past for past in found if past]


class Update(NamedTuple):
    added: int
    replaced: int  # by a version with the same id and the same opening
    removed: int
    conversations: int  # that the model now holds
    tuned: bool


def update(
    model_file: str,
    new: Sequence[Named],
    gone: Collection[str],
    encoder: str = "",
    redact: bool = False,
) -> Update:
    """Only the `new` conversations are encoded. The file changes whole or not at all."""
    if not Path(model_file).is_file():
        raise InputError("no such model file", model_file)
    with exclusive(model_file):
        checkpoint = read_checkpoint(model_file, NAME)
        if checkpoint.get("packed"):
            cause = "is packed; update the model that it was packed from, and pack that again"
            raise InputError(cause, model_file)
        cleaner, archive = stored_in(checkpoint)
        names, gone = list(archive.names), set(gone)
        if unknown := sorted(gone - {*names, *(name for name, _ in new)}):
            cause = f"holds no conversation {listed(unknown)}, so nothing was changed"
            raise InputError(f"{cause}; ids are as in a suggestion's source", model_file)
        new = [(name or digest(one.turns[: one.responses[-1] + 1]), one) for name, one in new]
        new = [(name, one) for name, one in new if name not in gone]
        shown = (
            one._replace(turns=redact_conversation(one.turns)) if redact else one for _, one in new
        )
        log = _kept(new, [cleaner.clean(*conversation) for conversation in shown])
        fresh = {(past.name, past.turns[0]) for past in log}
        openings = (archive.turns[start] for start in archive.starts[:-1])
        outdated = np.array([pair in fresh for pair in zip(names, openings, strict=True)])
        removed = np.array([name in gone for name in names])
        archive = archive.only(~(outdated | removed))
        if log:
            reader = reader_of(checkpoint, encoder or checkpoint["settings"]["encoder"])
            reader.load_state_dict(checkpoint["model"])
            archive = extended(archive, log, reader)
        checkpoint["past"] = relearnt(cleaner, archive, model_file).saved()
        write_checkpoint(checkpoint, NAME, model_file)
        _delete_copies(Path(model_file))
    replaced = int(outdated.sum())
    added = max(0, len(log) - replaced)
    return Update(added, replaced, int(removed.sum()), len(archive.names), checkpoint["tuned"])


def _delete_copies(model_file: Path) -> None:
    """A build or an update that was killed can leave the conversations in a file beside it."""
    name = glob.escape(model_file.name)
    for pattern in (f"{name}.init", f".{name}.init.*.partial", f".{name}.????????.*.partial"):
        for path in model_file.parent.glob(pattern):
            path.unlink(missing_ok=True)
