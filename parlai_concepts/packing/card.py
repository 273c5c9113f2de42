"""A packed model's card."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import zoo

from .samples import Script

Played = tuple[Script, Sequence[str]]  # with the model's replies

_FIGURES = ("exs", "ppl", "word_ppl", "unk_rate", "bleu_4", "rouge_l", "dist_2", "repeated_replies",
            "concept_f1", "entity_f1", "activity_f1")  # fmt: skip
_LIMITS = (
    "It is a small research model. Its replies are often wrong or empty of meaning, and can be "
    "offensive. It may repeat phrases of its training data."
)


class Facts(NamedTuple):
    command: str
    progress: Mapping[str, float] | None
    dropped: int  # words and concepts
    private: int  # those that are kept, and look private
    figures: Mapping[str, float]
    inference: str
    holds: str  # what the model has of its data, word for word
    conversations: Sequence[Played]
    offensive: str  # how many such replies were counted, and how


def _literal(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&#!~])", r"\\\1", text).replace("\n", " ⏎ ")


def card_lines(
    entry: zoo.Entry, facts: Facts, data_terms: str, datatype: str, limits: str
) -> Iterator[str]:
    yield f"# {entry.name}\n\n{entry.summary or f'A model of `{entry.agent}` for ParlAI.'}\n"
    yield f"```bash\nparlai interactive -mf zoo:{entry.name}/model\n```\n"
    yield f"It needs parlai-concepts. Licence: {entry.licence}.\n"
    yield f"## Data\n\n{data_terms}\n"
    yield f"## Training\n\n```bash\n{facts.command}\n```\n"
    if (progress := facts.progress) and progress["parleys"]:
        yield (
            f"The last stage took {progress['parleys']:,} batches, {progress['total_epochs']:.1f} "
            f"epochs and {progress['train_time'] / 60:.0f} minutes."
        )
    yield (
        f"Packing rounded the weights to 16 bits and dropped {facts.dropped:,} words and "
        f"concepts. It kept {facts.private:,} that look like addresses, phone numbers or ids.\n"
    )
    yield from figure_lines(facts.figures, datatype)
    yield from reply_lines(entry.samples, facts.inference)
    yield from conversation_lines(facts.conversations)
    yield from offence_lines(facts.offensive)
    yield f"## Limits\n\n{facts.holds or _LIMITS} {limits}".rstrip()


def figure_lines(measured: Mapping[str, float], datatype: str) -> Iterator[str]:
    yield "## Figures\n"
    if figures := {name: measured[name] for name in _FIGURES if name in measured}:
        yield f"Of the packed model, from the start of the {datatype} split.\n"
        yield f"| {' | '.join(f'`{name}`' for name in figures)} |\n{'|---' * len(figures)}|"
        cells = (f"{value:.4g}" if value % 1 else f"{value:.0f}" for value in figures.values())
        yield f"| {' | '.join(cells)} |\n"
    else:
        yield "Not measured.\n"


def reply_lines(samples: Iterable[Sequence[str]], inference: str) -> Iterator[str]:
    yield f"## Replies\n\nUnselected, with `--inference {inference}`.\n"
    yield _table(("Post", "Reply"), samples)


def conversation_lines(conversations: Sequence[Played]) -> Iterator[str]:
    if conversations:
        yield (
            "## Conversations\n\nUnselected. The user's turns were fixed in advance, and the "
            "model's earlier turns are its own.\n"
        )
    for (turns, facts), replies in conversations:
        yield _table(("User", "Model"), zip(turns, replies, strict=True))
        if facts:
            yield f"<details><summary>The facts of this conversation: {len(facts):,}</summary>\n"
            yield _table(("Head", "Relation", "Tail"), facts)
            yield "</details>\n"


def offence_lines(statement: str) -> Iterator[str]:
    yield f"## Offensive replies\n\n{statement or 'Not counted.'}\n"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *others = (f"| {' | '.join(map(_literal, row))} |\n" for row in (head, *rows))
    return "".join([first, f"{'|---' * len(head)}|\n", *others])


def revised(card: str, lines: Iterable[str]) -> str:
    """`card` with these sections in place of its own. New ones go before its last."""
    own, new = (
        {part.partition("\n")[0]: part.rstrip() for part in re.split(r"(?m)^(?=## )", text) if part}
        for text in (card, "\n".join(lines))
    )
    *earlier, last = own
    titles = [*earlier, *(title for title in new if title not in own), last]
    return "\n\n".join((own | new)[title] for title in titles) + "\n"
