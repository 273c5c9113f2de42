"""ParlAI's training loop for our agents. Stopped at any point, it resumes as if it never had."""

import json
import math
import os
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from parlai.core.agents import create_agent
from parlai.utils import logging
from parlai.utils.distributed import get_rank, is_primary_worker, num_workers, sync_object

from concept_io import Unavailable, atomic_file, progress
from parlai_concepts.training import keep_freed_memory
from parlai_concepts.training.processes import check_shared
from parlai_concepts.training.run import Start
from parlai_concepts.training.stamps import exclusive
from parlai_concepts.training.update import check_finite

from .start import agent_to_train, join_processes, on_gpu, start_or_resume

if TYPE_CHECKING:
    from parlai.scripts.train_model import TrainLoop as _Stock
else:
    _Stock = object

_NEEDS_NO_TEXT = ("ppl", "loss", "token_acc", "token_em")
_MOST_WORKERS = 12
_SHAPE = (
    "batchsize",
    "datatype",
    "dynamic_batching",
    "multitask_weights",
)  # of the batches' stream


@cache
def resumable(loop: type) -> type:
    """ParlAI's loop, or a subclass of it, with our repairs."""
    if issubclass(loop, ResumableLoop):
        return loop
    return type(loop.__name__, (ResumableLoop, loop), {})


def _add_workers(opt: Any) -> None:
    """A GPU needs background workers to keep it busy."""
    shuffled = opt["datatype"] == "train" and opt["batchsize"] > 1
    local = "://" not in opt.get("kg", "")
    if on_gpu(opt) and shuffled and local and "num_workers" not in opt["override"]:
        processes = min(num_workers(), torch.cuda.device_count())
        opt["num_workers"] = max(0, min(_MOST_WORKERS, (os.cpu_count() or 1) // processes - 2))


@contextmanager
def _told_when_interrupted(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        raise KeyboardInterrupt(*interrupt.args or [message]) from None


class ResumableLoop(_Stock):
    """Loses neither the best model on resuming nor the steps after the last validation."""

    agent: Any
    impatience: int
    _last_valid_steps: int

    def __init__(self, opt: Any, start: Start | None = None) -> None:
        """:param start: makes the first checkpoint of an earlier stage."""
        agent = agent_to_train(opt)
        join_processes(opt)
        with ExitStack() as held, _told_when_interrupted("Interrupted. The same command resumes."):
            if is_primary_worker() and not start:
                held.enter_context(exclusive(opt["model_file"]))
            if not start:
                check_shared(opt["model_file"])
            saved = start_or_resume(agent, opt, start)
            _add_workers(opt)
            # Background workers finish their batches in no fixed order.
            in_workers = opt["num_workers"] and not agent.pipeline_class().WHOLE_CONVERSATIONS
            shape = [] if in_workers else [num_workers(), *(opt[key] for key in _SHAPE)]
            drawn = sync_object(random.getrandbits(32))
            self._progress = saved.going_on(opt["seed"], drawn, shape, opt["batchsize"])
            opt["serving"] = {  # tells our teachers which episodes are this process's
                "seed": self._progress.seed,
                "epochs": self._progress.stream_epochs,
                "rank": get_rank(),
                "world": num_workers(),
            }
            opt.pop(
                "dict_file", None
            )  # the checkpoint has the words, so ParlAI need not count them
            opt["override"].pop("init_model", None)
            try:
                super().__init__(opt)
            finally:
                Path(f"{opt['model_file']}.init").unlink(missing_ok=True)
            self._repair()
            self._held = held.pop_all()

    def _repair(self) -> None:
        """Finish what the stock constructor began."""
        from parlai.scripts.train_model import load_eval_worlds

        opt, saved = self.opt, self._progress
        # The agent that is made after training must read the best model, not the checkpoint.
        opt["init_model"] = None
        if opt["validation_metric"] == "loss" and "validation_cutoff" not in opt["override"]:
            opt["validation_cutoff"] = 0.0
        self.parleys, self._train_steps = saved.parleys, saved.parleys // self.update_freq
        self._preempted_epochs, self._total_epochs = saved.stream_epochs, saved.total_epochs
        self.train_time.total = saved.train_time
        self._updates_before = self.agent._number_training_updates
        last = saved.validated or (self._train_steps, saved.total_epochs)
        self._last_valid_steps, self.last_valid_epoch = last
        self.saved = Path(opt["model_file"]).exists()
        self.best_valid = self._best_saved() if self.saved else None
        self.valid_worlds = load_eval_worlds(self.agent, opt, "valid")  # fails now, not in an hour

    def _best_saved(self) -> float | None:
        """The best model's own score: after a kill, the checkpoint's record may be older."""
        stats = Path(f"{self.opt['model_file']}.trainstats")
        best: float | None = json.loads(stats.read_text())["best_valid"] if stats.exists() else None
        return best if best is None or math.isfinite(best) else None

    def train(self) -> Any:
        with self._held, _told_when_interrupted("Interrupted. The trained model is saved."):
            return super().train()

    def train_steps(self) -> Iterator[Any]:
        if not self.agent.pipeline.TAKES_STEPS:
            self.save_model()
            self.world.shutdown()
            return
        out_of_patience = 0 < self.opt["validation_patience"] <= self.impatience
        finished = out_of_patience or self._budget_spent(self.train_time.time())
        if sync_object(self.saved and finished):
            logging.info("This run has already finished. Raise its limits to train on.")
            self.world.shutdown()
            self.agent = create_agent(self.opt)
            return
        keep_freed_memory()
        with _told_when_interrupted("Interrupted. The same command resumes."):
            self._replay()
        try:
            if self.parleys and self._validation_is_due():  # it was stopped during one
                self.validate()
            self._progress.seed_batch(self.parleys, get_rank())
            yield from super().train_steps()
        except Unavailable as error:
            raise Unavailable(f"{error.cause}. {self._save_and_tell()}", error.path) from None
        except KeyboardInterrupt:
            if not hasattr(self, "agent"):  # the stock loop has ended, and is loading the best
                raise
            raise KeyboardInterrupt(f"Interrupted. {self._save_and_tell()}.") from None

    def _replay(self) -> None:
        """Read the batches that were trained on again, which leaves each reader where it was."""
        first = self._progress.stream_parleys
        with self.agent.replaying():
            for parleys in progress(range(first, self.parleys), "Finding the place", "batches"):
                self._progress.seed_batch(parleys, get_rank())
                self.world.parley()
        self.world.reset_metrics()
        self._total_epochs = max(self._total_epochs, self._preempted_epochs)
        self._total_exs = round(self._total_epochs * self.world.num_examples())
        self.train_time.reset()
        self.train_time.total = self._progress.train_time

    def _save_and_tell(self) -> str:
        """A step may have been cut short, before its update or after it."""
        updates = self.agent._number_training_updates - self._updates_before
        self._train_steps = self._progress.parleys // self.update_freq + updates
        self.parleys = self._train_steps * self.update_freq
        self.save_model(".checkpoint")
        return f"Step {self._train_steps:,} is saved; the same command resumes"

    def _budget_spent(self, train_time: float) -> bool:
        return bool(
            self._total_epochs >= self.max_num_epochs
            or train_time > self.max_train_time
            or self._train_steps >= self.max_train_steps
        )

    def _validation_is_due(self) -> bool:
        return bool(
            self._train_steps - self._last_valid_steps >= self.val_every_n_steps
            or self._total_epochs - self.last_valid_epoch >= self.val_every_n_epochs
        )

    def _get_time(self, world: Any) -> tuple[float, float, float, float]:
        """The stock loop calls this after each step, just before it tests its limits."""
        times: tuple[float, float, float, float] = super()._get_time(world)
        self.agent.pipeline.note_epochs(self._total_epochs)
        if self._budget_spent(times[0]):
            self._total_exs = round(self._total_epochs * world.num_examples())
            self.log()
            world.reset_metrics()
            self._close()
        self._progress.seed_batch(self.parleys, get_rank())
        return times

    def _close(self) -> None:
        """Validate the last steps. Unless that was due, a run that goes on will not notice it."""
        if self._validation_is_due():
            self.validate()
            if not self.opt["save_after_valid"]:
                self.save_model(".checkpoint")
            return
        kept = self.impatience, self._last_valid_steps, self.last_valid_epoch
        self.agent.receive_metrics = lambda report: None  # which would step the schedule
        try:
            self.validate()
        finally:
            del self.agent.receive_metrics
        self.impatience, self._last_valid_steps, self.last_valid_epoch = kept
        self.save_model(".checkpoint")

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
            self._progress.seed_batch(self.parleys, get_rank())

    def _run_eval(self, worlds: Any, opt: Any, datatype: str, *args: Any, **kwargs: Any) -> Any:
        """A model that has diverged must not become the best one."""
        report = super()._run_eval(worlds, opt, datatype, *args, **kwargs)
        if worlds is getattr(self, "valid_worlds", None):
            check_finite(float(report.get("loss", 0)), self._train_steps)
            self._last_valid_steps, self.last_valid_epoch = self._train_steps, self._total_epochs
        return report

    def save_model(self, suffix: str | None = None) -> None:
        """The counters go with the weights, since a kill can leave `.trainstats` a save behind."""
        now = replace(
            self._progress,
            parleys=self.parleys - self.parleys % self.update_freq,  # gradients are not saved
            total_epochs=float(self._total_epochs),
            train_time=self.train_time.time(),
            validated=(self._last_valid_steps, float(self.last_valid_epoch)),
        )
        self.agent.pipeline.checkpoint["progress"] = asdict(now)
        super().save_model(suffix)

    def _save_train_stats(self, suffix: str | None = None) -> None:
        if not is_primary_worker():
            return
        stem = self.opt["model_file"] + (suffix or "")
        with atomic_file(f"{stem}.trainstats") as draft:
            super()._save_train_stats(f"{suffix or ''}.partial")
            Path(f"{stem}.partial.trainstats").replace(draft)
