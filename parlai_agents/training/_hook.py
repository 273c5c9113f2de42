"""Wraps `TrainLoop.__init__` and the multiprocessing commands. Others' agents pass through."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from parlai.core.build_data import modelzoo_path
from parlai.core.loader import load_agent_module
from parlai.core.params import get_model_name

from concept_io import InputError

from ..core._checkpoint import read_checkpoint, write_checkpoint
from ._conversation_world import ConversationWorld
from ._loop import ResumableLoop, plan_serving, seed_everything
from ._processes import join_processes, primary_first, spawn_processes


class StagedAgent(ABC):
    """What training asks of an agent's class."""

    NAME: ClassVar[str]
    PRESETS: ClassVar[Any]
    WHOLE_CONVERSATIONS: ClassVar[bool] = False  # then a batch's size counts conversations

    def note_epochs(self, epochs: float) -> None:  # noqa: B027
        """Called after each step, with the same number in every process."""

    @classmethod
    @abstractmethod
    def check_options(cls, opt: Any) -> None:
        """Refuse flags that cannot work."""

    @classmethod
    @abstractmethod
    def inherit(cls, opt: Any, checkpoint: dict[str, Any], path: str) -> None:
        """Put a checkpoint's settings into `opt`, where no flag says otherwise."""

    @classmethod
    @abstractmethod
    def prepare(cls, opt: Any, parent: dict[str, Any] | None) -> dict[str, Any]:
        """Run the earlier stages, and return the checkpoint that the last one starts from."""


def install_training_hook() -> None:
    for module in _copies("parlai.scripts.train_model"):
        _patch(getattr(module, "TrainLoop", None), "__init__", _wrap_loop)
    for module in _copies("parlai.scripts.multiprocessing_train"):
        _patch(module, "launch_and_train", _wrap_launcher)
    for module in _copies("parlai.scripts.multiprocessing_eval"):
        _patch(module, "launch_and_eval", _wrap_evaluator)


def _copies(name: str) -> list[Any]:
    """Under `python -m`, a script has a second copy in `__main__`."""
    modules = (sys.modules.get(name), sys.modules.get("__main__"))
    return [m for m in modules if m and getattr(m.__spec__, "name", None) == name]


def _patch(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    stock = getattr(owner, name, None) if owner else None
    if stock and not hasattr(stock, "__wrapped__"):
        setattr(owner, name, functools.wraps(stock)(wrap(stock)))


def _our_agent(opt: Any) -> type[StagedAgent] | None:
    name = get_model_name(opt)
    agent = load_agent_module(name) if name else None
    return agent if isinstance(agent, type) and issubclass(agent, StagedAgent) else None


def _checked_agent(opt: Any) -> type[StagedAgent] | None:
    """The agent's class if it is one of ours, once the flags of training have passed."""
    if not (agent := _our_agent(opt)):
        return None
    if not opt.get("model_file"):
        raise InputError(f"training {agent.NAME} needs --model-file (-mf), to save it in")
    if opt["lr_scheduler"] in ("linear", "cosine") and opt["max_train_steps"] <= 0:
        raise InputError(f"--lr-scheduler {opt['lr_scheduler']} needs --max-train-steps")
    if opt.get("tensorboard_log") and not find_spec("tensorboardX"):
        raise InputError("--tensorboard-log needs a library: pip install tensorboardX")
    opt.setdefault("override", {})
    opt["model"] = get_model_name(opt)
    return agent


def _wrap_launcher(stock: Any) -> Any:
    def launch(opt: Any, port: int | None = None) -> Any:
        if not (agent := _checked_agent(opt)):
            return stock(opt, port)
        agent.check_options(opt)
        return spawn_processes(opt, _train)

    return launch


def _train(opt: Any) -> Any:
    from parlai.scripts.train_model import TrainLoop

    install_training_hook()
    return TrainLoop(opt).train()


def _wrap_evaluator(stock: Any) -> Any:
    def launch(opt: Any, port: int | None = None) -> Any:
        return spawn_processes(opt, _evaluate) if _our_agent(opt) else stock(opt, port)

    return launch


def _evaluate(opt: Any) -> Any:
    from parlai.scripts import eval_model

    join_processes(opt, vars(eval_model))
    return eval_model.eval_model(opt)


def _wrap_loop(stock_init: Any) -> Any:
    def init(self: Any, opt: Any, start: dict[str, Any] | None = None) -> None:
        if not (agent := _checked_agent(opt)):
            stock_init(self, opt)
            return
        join_processes(opt, stock_init.__globals__)
        agent.check_options(opt)
        seed_everything(opt, steps=0)
        model_file, first = opt["model_file"], Path(f"{opt['model_file']}.init")
        resuming = opt["load_from_checkpoint"] and Path(f"{model_file}.checkpoint").exists()
        saved = f"{model_file}.checkpoint" if resuming else model_file
        progress = None
        if Path(saved).exists():
            progress = _inherit(agent, opt, saved, resuming=True).get("progress")
            opt["init_model"] = None
        else:
            start = start or _prepare(agent, opt)
            with primary_first() as primary:
                if primary:
                    write_checkpoint(start, agent.NAME, first)
            del start
            opt["init_model"] = str(first)
        plan_serving(opt, progress)
        opt.pop("dict_file", None)  # the checkpoint has the words, so ParlAI need not count them
        opt["override"].pop("init_model", None)
        self.__class__ = type(type(self).__name__, (ResumableLoop, type(self)), {})
        worlds = {"create_task": ConversationWorld} if agent.WHOLE_CONVERSATIONS else {}
        try:
            with _replaced(stock_init.__globals__, worlds):
                stock_init(self, opt)
        finally:
            first.unlink(missing_ok=True)
        self.repair()

    return init


@contextmanager
def _replaced(names: dict[str, Any], changes: dict[str, Any]) -> Iterator[None]:
    stock = {name: names[name] for name in changes}
    names.update(changes)
    try:
        yield
    finally:
        names.update(stock)


def _prepare(agent: type[StagedAgent], opt: Any) -> dict[str, Any]:
    parent = None
    if opt.get("init_model"):
        parent = _inherit(agent, opt, modelzoo_path(opt["datapath"], opt["init_model"]))
    return agent.prepare(opt, parent)


def _inherit(
    agent: type[StagedAgent], opt: Any, path: str, resuming: bool = False
) -> dict[str, Any]:
    """Take a checkpoint's settings, and the rest of its preset, where no flag says otherwise."""
    checkpoint = read_checkpoint(path, agent.NAME)
    if resuming and checkpoint.get("packed"):
        raise InputError("is packed, so training may not change it; name it as --init-model", path)
    parsed_preset = opt["preset"]
    agent.inherit(opt, checkpoint, path)
    if opt["preset"] != parsed_preset:
        preset = agent.PRESETS[opt["preset"]]
        opt.update({key: value for key, value in preset.items() if key not in opt["override"]})
        agent.inherit(opt, checkpoint, path)
    agent.check_options(opt)
    return checkpoint
