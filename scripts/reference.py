"""Prints `docs/reference.md` from the commands' own parsers."""

import argparse
from collections.abc import Iterator
from typing import Any

from parlai.core.loader import load_agent_module, load_teacher_module
from parlai.core.params import ParlaiParser
from parlai.core.script import SCRIPT_REGISTRY, setup_script_registry
from parlai.core.teachers import FixedDialogTeacher
from parlai.core.torch_generator_agent import TorchGeneratorAgent

from kg.__main__ import _parser as kg_parser
from parlai_agents.plugin import SHIMS

INTRODUCTION = """# Reference

`python scripts/reference.py` writes this page from each command's `--help`, less ParlAI's own
flags. Agents' defaults are those of the preset `small`. Other pages explain the
[input files](data.md#files), [graphs](graphs.md#sources), [routes](serving.md),
[stored formats](architecture.md#stored-formats) and [environment](install.md#cache-and-downloads).
"""
Rows = dict[str, str]  # by flag


def _text(text: object) -> str:
    return " ".join(str(text).split()).replace("|", "\\|").replace("<", "&lt;").replace("%%", "%")


def rows(parser: argparse.ArgumentParser, stock: Rows) -> Rows:
    found = {}
    for action in parser._actions:
        flag = max(action.option_strings, key=len, default=action.dest.upper())
        if flag not in stock and flag != "--help" and action.help != argparse.SUPPRESS:
            choices = ", ".join(f"`{choice}`" for choice in action.choices or ())
            meaning = f"{_text(action.help or '')} {choices and f'One of {choices}.'}".strip()
            unset = action.default is None or action.default == "" or action.nargs == 0
            found[flag] = f"| `{flag}` | {'' if unset else f'`{action.default}`'} | {meaning} |"
    return found


def table(title: str, about: str | None, found: Rows) -> str:
    lines = ["| Flag | Default | Meaning |", "|---|---|---|", *found.values()] if found else []
    return "\n\n".join(filter(None, [f"### {title}", about, "\n".join(lines)])) + "\n"


def flags_of(owner: Any, stock: Rows) -> Rows:
    return rows(owner.add_cmdline_args(ParlaiParser(False, False), {}), stock)


def shims(pattern: str) -> list[str]:
    return sorted(path.stem for path in SHIMS.glob(pattern) if not path.name.startswith("_"))


def grouped(kind: str, owners: dict[str, Rows]) -> Iterator[str]:
    """Each flag once, under all that have it."""
    groups: dict[tuple[str, ...], Rows] = {}
    for flag, row in (entry for found in owners.values() for entry in found.items()):
        names = tuple(name for name, found in owners.items() if found.get(flag) == row)
        groups.setdefault(names, {})[flag] = row
    for names, found in sorted(groups.items(), key=lambda group: -len(group[0])):
        title = ", ".join(f"`{name}`" for name in names)
        yield table(f"All {kind}" if len(names) == len(owners) else title, None, found)


def sections() -> Iterator[str]:
    setup_script_registry()
    stock = rows(ParlaiParser(True, True), {}) | flags_of(TorchGeneratorAgent, {})
    stock |= flags_of(FixedDialogTeacher, {})
    yield INTRODUCTION
    yield "## Commands\n"
    for name in shims("scripts/*.py"):
        parser = SCRIPT_REGISTRY[name].klass.setup_args()
        yield table(f"`parlai {name}`", f"{parser.description}.", rows(parser, stock))
    evaluation = rows(SCRIPT_REGISTRY["eval_model"].klass.setup_args(), stock)
    added = {flag: row for flag, row in evaluation.items() if flag.startswith("--human-eval")}
    yield table("`parlai eval_model`", "ParlAI's command gains these.", added)
    commands: Any = kg_parser()._actions[-1].choices
    for name, parser in commands.items():
        yield table(f"`python -m kg {name}`", parser.description, rows(parser, {}))
    yield "## Agents\n"
    agents = [name for name in shims("agents/*") if name != "baselines"]
    agents += [f"baselines/{name}" for name in shims("agents/baselines/*.py")]
    yield from grouped("agents", {n: flags_of(load_agent_module(n), stock) for n in agents})
    yield "## Teachers\n"
    teachers = {name: flags_of(load_teacher_module(name), stock) for name in shims("tasks/*")}
    yield from grouped("teachers", teachers)


if __name__ == "__main__":
    print("\n".join(sections()), end="")
