"""A packed model's card."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from parlai.scripts.train_model import setup_args

import zoo

_FIGURES = ("exs", "ppl", "word_ppl", "unk_rate", "bleu_4", "rouge_l", "dist_2", "repeated_replies",
            "concept_f1", "entity_f1", "activity_f1")  # fmt: skip
_NOT_FLAGS = ("model", "preset", "model_file", "load_from_checkpoint", "dict_class")
_LIMITS = (
    "It is a small research model. Its replies are often wrong or empty of meaning, and can be "
    "offensive. It may repeat phrases of its training data."
)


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


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&#!~])", r"\\\1", text).replace("\n", " ⏎ ")


def card_lines(entry: zoo.Entry, opt: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[str]:
    yield f"# {entry.name}\n\n{entry.summary or f'A model of `{entry.agent}` for ParlAI.'}\n"
    yield f"```bash\nparlai interactive -mf zoo:{entry.name}/model\n```\n"
    yield f"It needs parlai-concepts. Licence: {entry.licence}.\n"
    yield f"## Data\n\n{opt['data_terms']}\n"
    yield f"## Training\n\n```bash\n{facts['command']}\n```\n"
    if progress := facts["progress"]:
        yield (
            f"The last stage took {progress['parleys']:,} batches, {progress['total_epochs']:.1f} "
            f"epochs and {progress['train_time'] / 60:.0f} minutes."
        )
    yield (
        f"Packing rounded the weights to 16 bits and dropped {facts['dropped']:,} words and "
        f"concepts. It kept {facts['private']:,} that look like addresses, phone numbers or ids.\n"
    )
    yield "## Figures\n"
    if figures := {name: facts["figures"][name] for name in _FIGURES if name in facts["figures"]}:
        yield f"Of the packed model, from the start of the {opt['datatype']} split.\n"
        yield f"| {' | '.join(f'`{name}`' for name in figures)} |\n{'|---' * len(figures)}|"
        cells = (f"{value:.4g}" if value % 1 else f"{value:.0f}" for value in figures.values())
        yield f"| {' | '.join(cells)} |\n"
    else:
        yield "Not measured.\n"
    yield f"## Replies\n\nUnselected, with `--inference {facts['inference']}`.\n"
    yield "| Post | Reply |\n|---|---|"
    yield from (f"| {_literal(post)} | {_literal(reply)} |" for post, reply in entry.samples)
    yield f"\n## Limits\n\n{_LIMITS} {opt['limits']}".rstrip()
