"""Every change that we make to ParlAI 1.7.2, each with its reason.

Each replaces a name in one of ParlAI's modules or classes, as that module is imported. Other
people's agents run as they did, except that the plateau schedule works for them too. Every `parlai`
command runs this, so it imports lazily.
"""

import argparse
import atexit
import functools
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .pipes import drop_unread_output, end_if_unread

Patch = Callable[[Any], None]

ON_IMPORT: dict[str, Patch] = {}  # the start-up hook watches these modules


def _on_import(*modules: str) -> Callable[[Patch], Patch]:
    def register(patch: Patch) -> Patch:
        ON_IMPORT.update(dict.fromkeys((f"parlai.{module}" for module in modules), patch))
        return patch

    return register


def _wraps(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace a function of `owner` by the decorated one, which gets the stock one first."""

    def replace(function: Callable[..., Any]) -> None:
        stock = getattr(owner, name)
        setattr(owner, name, functools.wraps(stock)(lambda *a, **k: function(stock, *a, **k)))

    return replace


@_on_import("agents", "scripts", "tasks")
def _extend_package(package: Any) -> None:
    """ParlAI looks for agents, commands and teachers only in its own packages."""
    package.__path__.append(str(Path(__file__).with_name(package.__name__.rpartition(".")[2])))


@_on_import("core.loader")
def _find_registered_models(loader: Any) -> None:
    """ParlAI knows no entry points, by which other packages add models."""

    @_wraps(loader, "load_agent_module")
    def load_agent_module(stock: Any, agent_path: str) -> Any:
        try:
            return stock(agent_path)
        except ModuleNotFoundError:
            from parlai_concepts.models import registered

            if agent_path not in registered():
                raise
        from .adapter import agent_for

        return agent_for(agent_path)


@_on_import("core.opt")
def _guard_saved_options(module: Any) -> None:
    """ParlAI unpickles an `.opt` file that is not UTF-8, and calls whatever its `model` names.

    Both happen while arguments are parsed, before any agent could object. The file beside one of
    our checkpoints must be JSON, and name a model that is installed.
    """
    stock = module.Opt.load.__func__

    def load(cls: Any, optfile: str) -> Any:
        from concept_io import InputError
        from parlai_concepts.checkpoint import is_checkpoint, read_options
        from parlai_concepts.models import is_model, not_installed

        path = os.fspath(optfile)
        if not (path.endswith(".opt") and is_checkpoint(model_file := path.removesuffix(".opt"))):
            return stock(cls, optfile)
        options = read_options(model_file)
        if not is_model(name := options.get("model")) and not _is_imported_subclass(str(name)):
            cause = f"names the model {name!r}, which runs only if -m names it too"
            raise InputError(cause, path) if ":" in str(name) else not_installed(name, path)
        for key in (*module.__AUTOCLEAN_KEYS__, "dict_class", "init_model"):
            options.pop(key, None)
        return cls(options)

    module.Opt.load = classmethod(load)


@_on_import("core.params")
def _add_a_default_models_flags(module: Any) -> None:
    """ParlAI adds the flags of a model that is named, and some of our commands need none named."""

    @_wraps(module.ParlaiParser, "add_extra_args")
    def add_extra_args(stock: Any, parser: Any, args: Any = None) -> None:
        stock(parser, args)
        if name := parser.get_default("our_command"):
            from .commands.scripts import SCRIPTS

            SCRIPTS[name].add_default_flags(parser, parser.parse_known_args(args, nohelp=True)[0])


def _is_imported_subclass(name: str) -> bool:
    """Of one of our agents, which the user's own program has brought along."""
    from parlai.core.loader import AGENT_REGISTRY

    module, _, agent = name.partition(":")
    return _is_ours(AGENT_REGISTRY.get(name) or getattr(sys.modules.get(module), agent, None))


def _is_ours(agent: object) -> bool:
    adapter = sys.modules.get("parlai_agents.adapter")
    return bool(adapter and isinstance(agent, type) and issubclass(agent, adapter.PipelineAgent))


def _names_ours(opt: Any) -> bool:
    from parlai.core.loader import load_agent_module
    from parlai.core.params import get_model_name

    return bool((name := get_model_name(opt)) and _is_ours(load_agent_module(name)))


@_on_import("utils.logging")
def _report_as_parlai_does(module: Any) -> None:
    """Our library logs through Python's `logging`, which ParlAI's logger is no part of.

    And ParlAI ends in a traceback on any error, where bad input, Ctrl-C or the loss of another
    process should get one line.
    Under `| head` its log gives a traceback for each line, and its help gives one at exit.
    """

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            module.logger.log(record.getMessage(), level=record.levelno)

    library = logging.getLogger("parlai_concepts")
    library.addHandler(Forward())
    library.setLevel(logging.INFO)
    library.propagate = False

    atexit.register(drop_unread_output)

    @_wraps(module.logger.streamHandler, "handleError")
    def handle_error(stock: Any, record: logging.LogRecord) -> None:
        end_if_unread(sys.exception())
        stock(record)

    @_wraps(sys, "excepthook")
    def excepthook(stock: Any, kind: type, error: BaseException, trace: Any) -> None:
        end_if_unread(error)
        errors = sys.modules.get("concept_io")
        processes = sys.modules.get("parlai_concepts.training.processes")
        if errors and isinstance(error, errors.InputError):
            print(f"error: {error}", file=sys.stderr)
        elif processes and (cause := processes.lost_process(error)):
            print(f"error: {cause}", file=sys.stderr)
        elif kind is KeyboardInterrupt and error.args:  # our training says what it has saved
            print(error, file=sys.stderr)
        else:
            stock(kind, error, trace)


@_on_import("core.build_data")
def _look_in_our_zoo(build_data: Any) -> None:
    """ParlAI's `zoo:` names are modules of its own, and ours are entries of catalogues."""

    @_wraps(build_data, "modelzoo_path")
    def modelzoo_path(stock: Any, datapath: Any, path: Any) -> Any:
        if not isinstance(path, str) or not path.startswith(("zoo:", "models:")):
            return stock(datapath, path)
        from concept_io import InputError
        from parlai_concepts.loading import in_our_zoo, unknown_in_zoo

        from .plugin import require_own

        class UnknownModel(InputError, ImportError):  # type: ignore[misc]
            """Programs that caught ParlAI's error still do."""

        try:
            require_own("zoo")
        except InputError as hidden:  # which is no reason to fail for one of ParlAI's own
            try:
                return stock(datapath, path)
            except ImportError:
                raise hidden from None
        if found := in_our_zoo(path):
            return found
        try:
            return stock(datapath, path)
        except ImportError as error:
            if not (getattr(error.__cause__, "name", None) or "parlai.zoo").startswith(
                "parlai.zoo"
            ):
                raise  # one of ParlAI's own, which lacks a package
            raise UnknownModel(unknown_in_zoo(path)) from None


@_on_import("utils.distributed")
def _gather_without_a_gpu(distributed: Any) -> None:
    """ParlAI gathers objects through a GPU's memory, and our processes may have none."""

    @_wraps(distributed, "all_gather_list")
    def all_gather_list(stock: Any, data: object) -> Any:
        processes = sys.modules.get("parlai_concepts.training.processes")
        return processes.all_gather(data) if processes else stock(data)


@_on_import("nn.lr_scheduler")
def _build_the_plateau_schedule(module: Any) -> None:
    """ParlAI passes it `verbose`, which torch no longer takes."""

    def init(
        self: Any, optimizer: Any, patience: int, decay: float, *warmup: Any, **named: Any
    ) -> None:
        module.ParlAILRScheduler.__init__(self, *warmup, **named)
        plateau = module.optim.lr_scheduler.ReduceLROnPlateau
        self.scheduler = plateau(optimizer, "min", factor=decay, patience=patience)

    module.ReduceOnPlateauLRScheduler.__init__ = init


@_on_import("scripts.train_model")
def _train_in_stages(script: Any) -> None:
    """ParlAI's loop has no earlier stages, and can lose the best model when it resumes.

    For our agents, `TrainLoop(opt)` makes a subclass that repairs both. Some of them also train on
    whole conversations, for which ParlAI has no world.
    """

    def new(cls: type, opt: Any = None, *args: Any, **kwargs: Any) -> Any:
        if opt is None or not _names_ours(opt):
            return object.__new__(cls)
        from .training.loop import resumable

        return object.__new__(resumable(cls))

    script.TrainLoop.__new__ = staticmethod(new)

    @_wraps(script, "create_task")
    def create_task(stock: Any, opt: Any, agent: Any, *args: Any) -> Any:
        training = opt["datatype"].startswith("train") and "evalmode" not in opt["datatype"]
        if not (training and _is_ours(type(agent)) and agent.pipeline.WHOLE_CONVERSATIONS):
            return stock(opt, agent, *args)
        from .training.conversation_world import ConversationWorld

        return ConversationWorld(opt, agent)


@_on_import("scripts.multiprocessing_train", "scripts.multiprocessing_eval")
def _launch_without_a_gpu(script: Any) -> None:
    """ParlAI's launchers need GPUs, and hang when one of their processes dies."""
    training = hasattr(script, "launch_and_train")

    @_wraps(script, "launch_and_train" if training else "launch_and_eval")
    def launch(stock: Any, opt: Any, port: int | None = None) -> Any:
        if not _names_ours(opt):
            return stock(opt, port)
        from .training.start import launch

        return launch(opt, training)


@_on_import("scripts.eval_model")
def _add_replies_to_a_study(script: Any) -> None:
    """`eval_model --human-eval FOLDER`, for any agent. Only its world logger sees the replies."""
    from . import human_eval

    _wraps(script, "setup_args")(human_eval.setup_args)
    _wraps(script, "eval_model")(human_eval.eval_model)
    script.WorldLogger = human_eval.collecting(script.WorldLogger)


@_on_import("agents.local_human.local_human")
def _show_the_reply_first(module: Any) -> None:
    """`parlai interactive` prints added fields first, and so an explanation before its reply."""

    @_wraps(module, "display_messages")
    def display_messages(stock: Any, messages: Any, add_fields: str = "", **kwargs: Any) -> Any:
        if kwargs.get("verbose") or add_fields not in messages[0] or "concepts" not in messages[0]:
            return stock(messages, add_fields=add_fields, **kwargs)
        explanation = {add_fields: messages[0][add_fields]}
        return (
            f"{stock(messages, **kwargs)}\n{stock([explanation], add_fields=add_fields, **kwargs)}"
        )


def prepare_for_our_agent(parser: Any) -> None:
    """The two patches that cannot be made on import. Each of our agents calls this with its flags.

    ParlAI lets only `--flag value` beat a saved option, and not `--flag=value`. And under
    `python -m`, a script is run without being imported.
    """

    def get_values(action: argparse.Action, strings: list[str]) -> Any:
        value = type(parser)._get_values(parser, action, strings)
        if action.option_strings and action.nargs in (None, "?"):
            parser.overridable[action.dest] = value
        return value

    parser._get_values = get_values
    _patch_main()


@functools.cache
def _patch_main() -> None:
    main = sys.modules["__main__"]
    patch = ON_IMPORT.get(getattr(getattr(main, "__spec__", None), "name", ""))
    if patch in (_train_in_stages, _launch_without_a_gpu):
        patch(main)
