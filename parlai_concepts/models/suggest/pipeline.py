"""`suggest` from text to reply."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from concept_io import InputError, tokenize

from ...checkpoint import Checkpoint
from ...decoding import Decoding
from ...pipelines import Batch, Example, Figure, Generated, Loss, Pipeline, Unwanted
from ...replies import Reading, Reply, Span, spans_of
from ...training import Run
from . import building
from .archive import EARLIER, Archive, Texts
from .config import SuggestConfig
from .reader import MOST_WORDS, Reader
from .suggester import Heard, Suggester, relearnt, stored_in

log = logging.getLogger(__name__)

_LEAST_PACKED = 3  # messages that must hold a word of the customers', for it to be packed


class SuggestPipeline(Pipeline[SuggestConfig]):
    """Suggests the replies that agents gave to similar messages."""

    NAME = building.NAME
    CONFIG = SuggestConfig
    EXPLANATION = "suggested"
    DETAILS = ("suggestions",)
    TAKES_STEPS = False
    HOLDS = (
        "This model holds your agents' past replies word for word, and a vector and the common "
        "words of each customer's message. Names and codes were replaced automatically, which can "
        "miss some. Share it only with people who may read the log."
    )

    @classmethod
    def prepare(cls, config: SuggestConfig, run: Run, parent: Checkpoint | None) -> dict[str, Any]:
        """From a `parent` it takes the tuned encoder, and none of the conversations."""
        if parent:
            reader = building.reader_of(parent, config.encoder, config.engine)
            reader.load_state_dict(parent["model"])
        else:
            reader = Reader(config.encoder, tuned=False, engine=config.engine)
        named = list(building.with_ids(run.corpus.conversations(), run.given))
        source = run.given.get("dialog_source") or run.corpus.source
        content = building.build(reader.to(config.device), named, config, source)
        log.info(f"Indexed the replies of {len(named):,} conversations.")
        return content | {"settings": config.stored(run.model_file)}

    @classmethod
    def check_resuming(cls, config: SuggestConfig, checkpoint: Checkpoint) -> None:
        advice = "change it with `parlai-concepts update_replies`, or name a new --model-file"
        raise InputError(f"is already built; {advice}", checkpoint.path)

    def build(self) -> Reader:
        self.reader = building.reader_of(self.checkpoint, self.config.encoder, self.config.engine)
        self.suggester = Suggester.from_checkpoint(self.checkpoint)
        self._candidate_vector = lru_cache(maxsize=50_000)(self._read_one)
        return self.reader

    def collate(self, examples: Sequence[Example], training: bool = False) -> Batch:
        if not training:
            self.leave_training()
        return Batch(examples, [example.response for example in examples])

    def _turns(self, example: Example) -> list[str]:
        turns = [turn.text for turn in example.context.window] or [""]
        if self.config.use_reply == "none":  # then the history has only the customer's turns
            return [turn for text in turns for turn in ("", text)][1:]
        return turns

    def _heard(self, example: Example) -> Heard:
        turns = self._turns(example)
        if example.memo.get(self.NAME, [None])[0] != turns:
            example.memo[self.NAME] = turns, self.suggester.hear(turns, self.reader)
        heard: Heard = example.memo[self.NAME][1]
        return heard

    def _answers(self, example: Example) -> bool:
        return self._heard(example).closeness >= self.config.closeness

    def loss(self, batch: Batch, step: int = 0) -> Loss:
        """It has none. Evaluation reports the share of messages that get suggestions."""
        answered = Figure([float(self._answers(example)) for example in batch.examples])
        return Loss(torch.zeros(()), torch.ones(()), {"answered": answered})

    def _read_one(self, text: str) -> Tensor:
        return self.reader.read([text])

    def score(self, batch: Batch, candidates: Sequence[Sequence[str]]) -> list[list[float]]:
        """Candidates are cleaned as past replies are, so a name or a signature does not count."""
        scores = []
        for example, own in zip(batch.examples, candidates, strict=True):
            cleaned = [self.suggester.cleaner.clean(["", text], [1])[1] for text in own]
            vectors = [self._candidate_vector(text) for text in cleaned]
            found = own and self.suggester.score(self._heard(example), cleaned, torch.cat(vectors))
            scores.append(found.tolist() if torch.is_tensor(found) else [])
        return scores

    def generate(self, batch: Batch, decoding: Decoding) -> list[Generated]:
        with self.reader.at_work():
            return [Generated(self._reply(example, decoding), {}) for example in batch.examples]

    def _reply(self, example: Example, decoding: Decoding) -> Reply:
        count, deciding = self.config.suggestions, self.config.deciding_words
        heard, reader = self._heard(example), self.reader
        found = (
            self.suggester.suggest(heard, reader, count, deciding, decoding.blocked)
            if self._answers(example)
            else []
        )
        return Reply(found[0]["text"] if found else "", [], {"suggestions": found})

    def describe(self, reply: Reply, heard: str) -> list[str]:
        lines = []
        for number, one in enumerate(reply.details["suggestions"], 1):
            decided = f", decided by: {', '.join(one['words'])}" * bool(one["words"])
            lines += [f"{number}. {one['text']}"]
            lines += [f"   score {one['score']:.2f}, from conversation {one['source']}{decided}"]
        return lines or ["No past conversation is close to this one."]

    def linked(self, example: Example, reply: Reply) -> list[Span]:
        """The words that decided the first suggestion."""
        words = [word for one in reply.details["suggestions"][:1] for word in one["words"]]
        return spans_of(self._turns(example)[-1], words)

    def reading(self, example: Example) -> Reading:
        """What the encoder reads. The search by words takes these turns whole."""
        turns = self._turns(example)
        words = islice(re.finditer(r"\S+", turns[-1]), MOST_WORDS - 1, MOST_WORDS + 1)
        ends = [word.end() for word in words]
        return Reading(min(len(turns), 1 + len(EARLIER)), 0, ends[0] if len(ends) > 1 else None)

    def examples(self) -> list[str]:
        """Short openings of past conversations, in which nothing had to be replaced by a slot."""
        archive = self.suggester.archive
        firsts = (turn for turn in archive.starts[:-1][:1000] if not archive.is_reply[turn])
        texts = (archive.turns[turn] for turn in firsts)
        return [t for t in texts if 10 < len(t) < 90 and not re.search(r"[\[@]|://", t)][:6]

    @classmethod
    def own_words(cls, config: SuggestConfig, checkpoint: Checkpoint) -> list[str]:
        archive = _for_others(stored_in(checkpoint)[1])
        replies = dict.fromkeys(archive.turns[turn] for turn in archive.replies)
        return [*archive.words, *(word for reply in replies for word in _pieces(reply))]

    @classmethod
    def prune(
        cls, config: SuggestConfig, checkpoint: Checkpoint, unwanted: Unwanted, folder: Path
    ) -> Mapping[str, Any]:
        """A conversation goes if one of its replies holds an unwanted word."""
        cleaner, archive = stored_in(checkpoint)
        barred = lru_cache(maxsize=None)(unwanted)
        listed = [" ".join(["", *tokenize(line), ""]) for line in unwanted.listed]
        kept = np.ones(len(archive.names), bool)
        for turn in archive.replies:
            tokens = " ".join(["", *tokenize(archive.turns[turn]), ""]) if listed else ""
            held = [phrase.strip() for phrase in listed if phrase in tokens]
            if [word for word in (*_pieces(archive.turns[turn]), *held) if barred(word)]:
                kept[archive.owners[turn]] = False
        archive = _for_others(archive.only(kept))
        words = np.array([not barred(word) for word in archive.words], bool)
        archive = replace(archive, words=archive.words.only(words), bags=archive.bags[:, words])
        past = relearnt(cleaner, archive, checkpoint.path).saved()
        return {key: checkpoint[key] for key in ("words", "model", "encoder", "tuned")} | {
            "past": past
        }


def _pieces(reply: str) -> list[str]:
    """As typed, so that a phone number or an address is whole, and as tokens."""
    typed = (piece.strip(".,;:!?()\"'") for piece in reply.lower().split())
    return [*filter(None, typed), *tokenize(reply)]


def _for_others(archive: Archive) -> Archive:
    """Without the customers' texts and their rare words, and with numbers for the ids."""
    marks = zip(archive.turns, archive.is_reply, strict=True)
    bags = archive.bags
    used = np.bincount(bags.indices, minlength=bags.shape[1]) >= _LEAST_PACKED
    used[bags[archive.replies].indices] = True
    return replace(
        archive,
        names=Texts.of(str(number + 1) for number in range(len(archive.names))),
        turns=Texts.of(text if is_reply else "" for text, is_reply in marks),
        words=archive.words.only(used),
        bags=bags[:, used],
    )
