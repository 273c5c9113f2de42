"""Ordered passes over the data of any ParlAI task."""

import copy
import hashlib
import json
import random
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser
from parlai.core.teachers import create_task_agent_from_taskname
from parlai.tasks.tasks import ids_to_tasks
from parlai.utils.distributed import get_rank, num_workers

from concept_io import InputError, cached_folder, progress
from parlai_concepts.config import flag_of
from parlai_concepts.history import merged
from parlai_concepts.replies import Facts, facts_of
from parlai_concepts.training import Conversation
from parlai_concepts.training.processes import all_gather
from parlai_concepts.training.run import Episode
from parlai_concepts.training.stamps import Stamp

from ..text import turns_of


class TaskCorpus:
    """The data of `--task`, as the library reads a corpus."""

    def __init__(self, opt: Any) -> None:
        self._opt = opt
        self._sums: dict[str | None, int] = {}  # of the passes that have ended, by fingerprint

    @property
    def source(self) -> str:
        return source_of(self._opt)

    def conversations(self, fold: str = "train") -> Iterator[Conversation]:
        return conversations(self._opt, fold)

    @contextmanager
    def opened(self, fold: str = "train") -> Iterator[tuple[str | None, Iterator[Episode]]]:
        """There is a fingerprint if every teacher has one of what it serves."""
        task = self._opt.get("evaltask") if fold == "valid" else None
        teachers = list(ordered_teachers(Opt(self._opt, task=task or self._opt["task"]), fold))
        own = [None if t.opt.get("mutators") else getattr(t, "fingerprint", None) for t in teachers]
        fingerprint = json.dumps(own) if all(own) else None
        yield fingerprint, self._read(teachers, fingerprint)
        while teachers:
            teachers.pop().shutdown()

    def _read(self, teachers: list[Any], fingerprint: str | None) -> Iterator[Episode]:
        total = 0
        for messages in (episode for teacher in teachers for episode in episodes(teacher)):
            episode = Episode((m.get("text") or "", list(_labels(m))) for m in messages)
            brought = enumerate(message.get("facts") for message in messages)
            episode.facts = {place: facts_of(facts) for place, facts in brought if facts}
            paths = [(i, m["paths"]) for i, m in enumerate(messages) if m.get("paths")]
            content = json.dumps(episode.record + paths)
            total += int.from_bytes(hashlib.sha256(content.encode()).digest())
            yield episode
        self._sums[fingerprint] = total

    def stamp(self) -> Stamp:
        """By what the teachers serve, so that a file may be moved, and no change goes unnoticed."""
        opt, state = self._opt, random.getstate()
        random.seed(0)  # some of ParlAI's teachers draw as they serve
        digests = {"training data": self._digest("train"), "validation data": self._digest("valid")}
        random.setstate(state)
        (parser := ParlaiParser(False, False)).add_task_args(opt["task"], opt)
        names = ["task", "evaltask", *(action.dest for action in parser._actions)]
        return Stamp(digests, {}, {flag_of(name): opt[name] for name in names if name in opt})

    def _digest(self, fold: str) -> str:
        """A sum over the episodes, since several processes may each get a part of them, or all."""
        with self.opened(fold) as (fingerprint, unread):

            def summed() -> int:
                if not fingerprint or fingerprint not in self._sums:
                    deque(unread, maxlen=0)
                return self._sums[fingerprint]

            def keep(folder: Path) -> None:
                (folder / "sum").write_text(str(summed()))

            key = hashlib.sha256(repr([fingerprint, fold, get_rank(), num_workers()]).encode())
            kept = fingerprint and cached_folder(f"digests/v1-{key.hexdigest()[:24]}", keep)
            own = int((kept / "sum").read_text()) if kept else summed()
        return f"{sum(set(all_gather(own))):x}"


def _labels(message: Any) -> Any:
    return message.get("labels") or message.get("eval_labels") or ()


def facts_in(episode: list[Any]) -> Facts:
    return merged(*(facts_of(message.get("facts")) for message in episode))


def source_of(opt: Any) -> str:
    return str(opt.get("fromfile_datapath") or opt.get("jsonfile_datapath") or opt["task"])


def ordered_teachers(opt: Any, fold: str = "train") -> Iterator[Any]:
    if not opt.get("task"):
        raise InputError("name the data with --task (-t)")
    datatype = "train:ordered:stream" if fold == "train" else f"{fold}:stream"
    for task in ids_to_tasks(opt["task"]).split(","):
        ordered = copy.deepcopy(opt)
        ordered.update(task=task, datatype=datatype, batchsize=1, num_workers=0)
        ordered.update(image_mode="no_image_model", serving=None)
        try:
            yield from create_task_agent_from_taskname(ordered)
        except InputError:
            raise
        except (ValueError, RuntimeError, FileNotFoundError) as error:  # ParlAI's bad files
            raise InputError(" ".join(str(error).split()), source_of(ordered)) from None


def episodes(teacher: Any) -> Iterator[list[Any]]:
    """The messages of each episode."""
    episode = []
    for _ in progress(range(teacher.num_examples()), f"Reading {teacher.opt['task']}", "examples"):
        message = teacher.act()
        if not message.get("batch_padding"):
            episode.append(message)
        if episode and (message.get("episode_done") or teacher.epoch_done()):
            yield episode
            episode = []
        if teacher.epoch_done():
            break


def conversations(opt: Any, fold: str = "train") -> Iterator[Conversation]:
    """Where a teacher serves both sides of a conversation, they are joined again."""
    for teacher in ordered_teachers(opt, fold):
        earlier = Conversation([], [])
        for episode in episodes(teacher):
            turns: list[str] = []
            paths: dict[int, Sequence[Facts]] = {}
            responses, facts = [], facts_in(episode)
            for message in episode:
                turns += [turn or "" for turn in turns_of(message)]
                if labels := _labels(message):
                    if fold == "train" and message.get("paths"):
                        paths[len(turns)] = list(map(facts_of, message["paths"]))
                    responses.append(len(turns))
                    turns.append(labels[0])
            shorter, longer = sorted([earlier.turns, turns], key=len)
            if longer[: len(shorter)] == shorter:
                turns, responses = longer, sorted({*earlier.responses, *responses})
                facts, paths = merged(earlier.facts, facts), {**earlier.paths, **paths}
            elif earlier.responses:
                yield earlier
            earlier = Conversation(turns, responses, facts, paths)
            if not episode[-1].get("other_side_follows"):
                yield from [earlier] * bool(responses)
                earlier = Conversation([], [])
        teacher.shutdown()
