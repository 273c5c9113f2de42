"""Where a model's walk comes from: `graph_chat`'s scorer, and lessons from the corpus."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from concept_io import InputError, Unavailable, progress

from ...checkpoint import Checkpoint, read_checkpoint
from ...engine import Engine
from ...training import Conversation, Run
from ...walking.model import scorer_for
from .chooser import Chooser, Lesson, taken_by
from .config import ConceptLmConfig
from .reading import Walks

log = logging.getLogger(__name__)

SCORER = "zoo:graph_chat/base/model"
_MOST_LESSONS, _MOST_CONVERSATIONS = 4000, 20_000


def _part(weights: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def saved_chooser(config: ConceptLmConfig, checkpoint: Checkpoint) -> Chooser:
    """Of the checkpoint's shape, without its weights. One that was never trained can do without."""
    if not checkpoint.get("encoder") or (config.encoder == "none" and not checkpoint["base"]):
        return Chooser(None)
    if config.encoder == "none":
        raise InputError("was trained with an encoder; leave out --encoder none", checkpoint.path)
    return Chooser(scorer_for(checkpoint, config.encoder, config.engine))


def fresh_chooser(encoder: str, scorer_file: str, engine: Engine = "auto") -> Chooser:
    scorer = scorer_for(checkpoint := read_checkpoint(scorer_file, "graph_chat"), encoder, engine)
    scorer.load_state_dict(checkpoint["model"])
    return Chooser(scorer)


def starting_chooser(config: ConceptLmConfig, run: Run, parent: Checkpoint | None) -> Chooser:
    if parent and parent["base"]:
        chooser = saved_chooser(config, parent)
        chooser.load_state_dict(_part(parent["model"], "chooser."))
        return chooser
    try:
        if config.encoder != "none":
            return fresh_chooser(config.encoder, run.locate(SCORER), config.engine)
    except Unavailable as error:
        warnings.warn(
            f"{error.cause}, so this model will match turns to relations by their words alone. "
            "--encoder names a folder with a copy of it.",
            stacklevel=1,
        )
    return Chooser(None)


def lessons(walks: Walks, conversations: Iterable[Conversation]) -> Iterator[Lesson]:
    """Where a conversation has annotated paths, only those responses teach."""
    for conversation in conversations:
        turns, paths = conversation.turns, conversation.paths
        if walk := walks(conversation.facts):
            for turn in paths or conversation.responses:
                if (options := walk.options(turns[:turn])).routes:
                    said = turns[:turn], turns[turn], paths.get(turn, ())
                    yield Lesson(options, taken_by(walk, options, *said))


def first_lessons(walks: Walks, conversations: Iterable[Conversation]) -> list[Lesson]:
    first = islice(lessons(walks, islice(conversations, _MOST_CONVERSATIONS)), _MOST_LESSONS)
    return list(progress(first, "Walking the graph", "responses"))


def teach(chooser: Chooser, walks: Walks, conversations: Iterable[Conversation]) -> None:
    found = first_lessons(walks, conversations)
    if useful := sum(bool(taken.any()) for _, taken in found):
        log.info(f"The walk learns from {len(found):,} responses, of which {useful:,} take a path.")
        chooser.fit(found)
    elif walks(()):
        log.warning(
            "No response takes a path of the graph, so it will hardly help. "
            "Check its language and spelling with `python -m kg coverage`."
        )
