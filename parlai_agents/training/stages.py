"""Runs a model's earlier stages, each as one of ParlAI's loops."""

import copy
import math
from functools import cached_property
from pathlib import Path
from typing import Any

from parlai.core.build_data import modelzoo_path
from parlai.core.loader import load_agent_module
from parlai.core.message import Message
from parlai.core.teachers import FixedDialogTeacher
from parlai.utils import logging

from concept_io import Shelf, training_order
from parlai_concepts.training import Budget, Run, Stage
from parlai_concepts.training.run import SUBSET, Start
from parlai_concepts.training.stamps import Stamp

from .corpus import TaskCorpus

_MAX_VALIDATION = 1000  # examples
_LIMITS = ("max_train_steps", "max_train_time", "num_epochs")  # as in `Budget`


class SubsetTeacher(FixedDialogTeacher):
    """Serves a survey's subset, for training."""

    def __init__(self, opt: Any, shared: Any = None) -> None:
        self.id = "subset"
        super().__init__(opt, shared)
        if shared:
            self.shelf, self.order = shared["subset"]
        else:
            self.shelf = Shelf(Path(opt["survey_folder"]), SUBSET)
            self.order = training_order(len(self.shelf), opt)
        self.reset()

    def share(self) -> dict[str, Any]:
        return {**super().share(), "subset": (self.shelf, self.order)}

    def num_episodes(self) -> int:
        return len(self.shelf)

    def num_examples(self) -> int:
        return int(self.shelf.num_examples)

    def next_episode_idx(self, num_eps: int | None = None, loop: bool | None = None) -> int:
        return int(next(self.order))

    def get(self, episode_idx: int, entry_idx: int = 0) -> Message:
        episode = self.shelf[episode_idx]
        text, labels, *facts = episode[entry_idx]
        message = Message(text=text, episode_done=entry_idx == len(episode) - 1)
        message = Message(message, facts=facts[0]) if facts else message
        return Message(message, labels=labels) if labels else message


class ParlaiRun(Run):
    corpus: TaskCorpus

    def __init__(self, opt: Any) -> None:
        self._opt, self.model_file = opt, Path(opt["model_file"])
        self.corpus, self.given = TaskCorpus(opt), opt["override"]

    @cached_property
    def stamp(self) -> Stamp:
        return self.corpus.stamp()

    def locate(self, model_file: str) -> str:
        return str(modelzoo_path(self._opt["datapath"], model_file))

    def train(self, stage: Stage, model_file: str, start: Start) -> None:
        from parlai.scripts.train_model import TrainLoop

        opt = copy.deepcopy(self._opt)
        changes = {**self._changes(stage), **stage.changes, "model_file": model_file}
        opt.update(changes)
        opt["override"].update(changes)
        for _ in TrainLoop(opt, start).train_steps():
            pass

    def _changes(self, stage: Stage) -> dict[str, Any]:
        opt, asked = self._opt, self._opt["validation_max_exs"]
        limits = stage.limits(Budget(*(opt[key] if opt[key] > 0 else None for key in _LIMITS)))
        changes = {
            **{key: limit or -1 for key, limit in zip(_LIMITS, limits, strict=True)},
            "warmup_updates": math.floor(stage.share * max(0, opt["warmup_updates"])),
            "init_model": None,
            "validation_metric": "ppl",
            "validation_max_exs": asked if 0 < asked < _MAX_VALIDATION else _MAX_VALIDATION,
            "rank_candidates": False,
            "wandb_log": False,
            "clearml_log": False,
            "tensorboard_logdir": None,
        }
        if stage.model != load_agent_module(opt["model"]).NAME:  # else a subclass stays itself
            changes["model"] = stage.model
        if not limits.steps and opt["lr_scheduler"] in ("linear", "cosine"):
            changes["lr_scheduler"] = "none"  # these need to know the number of steps
        if stage.subset:
            logging.info(f"The subset has {len(Shelf(stage.subset, SUBSET)):,} episodes.")
            changes |= {
                "task": f"{__name__}:{SubsetTeacher.__name__}",
                "survey_folder": str(stage.subset),
                "evaltask": opt.get("evaltask") or opt["task"],
                "datatype": "train",
                "multitask_weights": [1],
                "mutators": None,
            }
        return changes
