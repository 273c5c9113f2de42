"""Repairs to ParlAI's training loop, mixed into it for our agents only."""

import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from parlai.core.agents import create_agent
from parlai.utils import logging
from parlai.utils.distributed import get_rank, is_primary_worker, num_workers, sync_object

from concept_io import Unavailable, atomic_file

from ..core._options import device_of
from ._allocator import keep_freed_memory

if TYPE_CHECKING:
    from parlai.scripts.train_model import TrainLoop as _Stock
else:
    _Stock = object

_NEEDS_NO_TEXT = ("ppl", "loss", "token_acc", "token_em")
_MOST_WORKERS = 12


def seed_everything(opt: Any, steps: int) -> None:
    """Apply `--seed`. A resumed run must not replay the batches that it began with."""
    if opt.get("seed") is not None:
        seed = opt["seed"] + steps + 1_000_003 * get_rank()
        random.seed(seed)
        torch.manual_seed(seed)


def plan_serving(opt: Any, progress: dict[str, Any] | None) -> None:
    """Tell our teachers which episodes are this process's, and give a GPU background workers."""
    opt["serving"] = {
        "seed": sync_object(random.getrandbits(32)) if opt["seed"] is None else opt["seed"],
        "epochs": progress["total_epochs"] if progress else 0,
        "rank": get_rank(),
        "world": num_workers(),
    }
    shuffled = opt["datatype"] == "train" and opt["batchsize"] > 1
    local = "://" not in opt.get("kg", "")
    if (
        device_of(opt).type == "cuda"
        and shuffled
        and local
        and "num_workers" not in opt["override"]
    ):
        processes = min(num_workers(), torch.cuda.device_count())
        opt["num_workers"] = max(0, min(_MOST_WORKERS, (os.cpu_count() or 1) // processes - 2))


class ResumableLoop(_Stock):
    """Loses neither the best model on resuming nor the steps after the last validation."""

    agent: Any

    def repair(self) -> None:
        """Finish what the stock constructor began."""
        from parlai.scripts.train_model import load_eval_worlds

        opt = self.opt
        # The agent that is made after training must read the best model, not the checkpoint.
        opt["init_model"] = None
        if opt["validation_metric"] == "loss" and "validation_cutoff" not in opt["override"]:
            opt["validation_cutoff"] = 0.0
        if progress := self.agent.checkpoint.get("progress"):
            self.parleys, self._preempted_epochs = progress["parleys"], progress["total_epochs"]
            self._train_steps = self.parleys // self.update_freq
            self.train_time.total = progress["train_time"]
        self._last_valid_steps = self._train_steps
        self._total_epochs = self._preempted_epochs
        self.saved = Path(opt["model_file"]).exists()
        self.best_valid = self._best_saved() if self.saved else None
        self.valid_worlds = load_eval_worlds(self.agent, opt, "valid")  # fails now, not in an hour

    def _best_saved(self) -> float | None:
        """The best model's own score: after a kill, the checkpoint's record may be older."""
        stats = Path(f"{self.opt['model_file']}.trainstats")
        best: float | None = json.loads(stats.read_text())["best_valid"] if stats.exists() else None
        return best

    def train_steps(self) -> Iterator[Any]:
        out_of_patience = 0 < self.opt["validation_patience"] <= self.impatience
        finished = out_of_patience or self._budget_spent(self.train_time.time())
        if sync_object(self.saved and finished):
            logging.info("This run has already finished. Raise its limits to train on.")
            self.world.shutdown()
            self.agent = create_agent(self.opt)
            return
        seed_everything(self.opt, self._train_steps)
        keep_freed_memory()
        try:
            yield from super().train_steps()
        except Unavailable as error:
            self.save_model(".checkpoint")
            cause = f"{error.cause}. Step {self._train_steps:,} is saved; the same command resumes"
            raise Unavailable(cause, error.path) from None

    def _budget_spent(self, train_time: float) -> bool:
        return bool(
            self._total_epochs >= self.max_num_epochs
            or train_time > self.max_train_time
            or self._train_steps >= self.max_train_steps
        )

    def _get_time(self, world: Any) -> tuple[float, float, float, float]:
        """The stock loop calls this after each step, just before it tests its limits."""
        times: tuple[float, float, float, float] = super()._get_time(world)
        self.agent.note_epochs(self._total_epochs)
        if self._budget_spent(times[0]):
            self._total_exs = round(self._total_epochs * world.num_examples())
            self.log()
            world.reset_metrics()
            self.validate()
            if not self.opt["save_after_valid"]:
                self.save_model(".checkpoint")
        return times

    def log(self) -> Any:
        return super().log() if self._last_log_steps else {}

    def validate(self) -> bool:
        """Validate without writing replies, unless the metric or a flag asks for them."""
        skipping = self.agent.skip_generation
        if "skip_generation" not in self.opt["override"]:
            self.agent.skip_generation = self.opt["validation_metric"] in _NEEDS_NO_TEXT
        try:
            return bool(super().validate())
        finally:
            self.agent.skip_generation = skipping

    def save_model(self, suffix: str | None = None) -> None:
        """The counters go with the weights, since a kill can leave `.trainstats` a save behind."""
        self.agent.checkpoint["progress"] = {
            "parleys": self.parleys,
            "total_epochs": float(self._total_epochs),
            "train_time": self.train_time.time(),
        }
        super().save_model(suffix)

    def _save_train_stats(self, suffix: str | None = None) -> None:
        if not is_primary_worker():
            return
        stem = self.opt["model_file"] + (suffix or "")
        with atomic_file(f"{stem}.trainstats") as draft:
            super()._save_train_stats(f"{suffix or ''}.partial")
            Path(f"{stem}.partial.trainstats").replace(draft)
