"""`parlai pack_model`. The card's training command and its figures need ParlAI."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from parlai.core.opt import Opt
from parlai.scripts import eval_model
from parlai.scripts.train_model import setup_args

import zoo
from concept_io import InputError
from parlai_concepts.packing import Packing, Script, pack

from ..text import turns_of
from ..training.corpus import episodes, facts_in, ordered_teachers

_NOT_FLAGS = ("model", "preset", "model_file", "load_from_checkpoint", "dict_class")


def run(opt: Any) -> tuple[dict[str, Any], str]:
    """The entry as JSON, and as text."""
    packing = Packing.of(opt)
    command = training_command(Opt.load(f"{packing.model_file}.opt"))
    scripts = list(islice(_scripts(opt), opt["task_conversations"]))
    entry, facts = pack(packing, opt["override"], command, partial(_figures, opt), scripts)
    result = {"name": entry.name, "out": str(out := Path(packing.out)), "bytes": entry.size}
    return result | {"dropped": facts.dropped, "figures": facts.figures}, (
        f"Packed {entry.name} into {out} ({entry.size / 1e6:.1f} MB). Read its {zoo.CARD}, then try"
        f"\n  PARLAI_CONCEPTS_ZOO={out} parlai interactive -mf zoo:{entry.name}/model"
        f"\n{facts.holds}"
    ).rstrip()


def _scripts(opt: Any) -> Iterator[Script]:
    """Where a teacher serves both sides of a conversation, only the first is taken."""
    if not opt["override"].get("task"):
        raise InputError("--task-conversations needs --task (-t)")
    for teacher in ordered_teachers(opt, opt["datatype"].partition(":")[0]):
        again = False
        for episode in episodes(teacher):
            if not again:
                turns = [turns_of(message)[-1] or "" for message in episode]
                yield Script(turns, facts_in(episode))
            again = bool(episode[-1].get("other_side_follows"))


def _figures(opt: Any, model_file: Path, needed: Mapping[str, Any]) -> dict[str, float]:
    if not opt["override"].get("task"):
        return {}
    flags = ["-mf", str(model_file), "-t", opt["task"], "-dt", opt["datatype"], "-bs", "25"]
    evaluation = eval_model.setup_args().parse_args([*flags, "-ne", str(opt["num_examples"])])
    of_model = ("model_file", "dict_file", "kg")
    given = {k: v for k, v in opt["override"].items() if k in evaluation and k not in of_model}
    given |= needed
    evaluation.update(given, override=evaluation["override"] | given)
    return {name: float(value) for name, value in eval_model.eval_model(evaluation).items()}


def training_command(saved: Mapping[str, Any]) -> str:
    """The flags that differ from their defaults, with paths cut to their last part."""
    parser, first = setup_args(), ["-m", saved["model"], "--preset", saved["preset"]]
    try:
        defaults = parser.parse_args(
            [*first, *(["-t", saved["task"]] if saved.get("task") else [])]
        )
    except ImportError:  # a teacher of the user's own
        defaults = (parser := setup_args()).parse_args(first)
    flags = {action.dest: max(action.option_strings, key=len) for action in parser._actions}
    words = ["parlai", "train_model", *first]
    for key, value in saved.items():
        usual = None if key == "task" else defaults.get(key)
        changed = value != (list(usual) if isinstance(usual, tuple) else usual)
        if key in flags and key not in _NOT_FLAGS and value is not None and changed:
            words += [flags[key], _typed(key, value)]
    return shlex.join([*words, "-mf", "run/model"])


def _typed(key: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    on_the_hub = key == "lm" and not PurePath(text).is_absolute()
    return PurePath(text).name if re.search(r"[/\\]", text) and not on_the_hub else text
