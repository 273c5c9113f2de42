"""What the scripts about the zoo share. The posts in `zoo_posts` are model-written."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import zoo
from parlai_concepts.packing.card import revised

POSTS = Path(__file__).with_name("zoo_posts")


class Model(NamedTuple):
    task: str
    conversations: str  # their file in `POSTS`


_REDDIT = (
    "reddit_conceptnet --reddit-linked-by conceptnet --reddit-source {data}/reddit/reddit_2015 "
    "--reddit-test {data}/reddit/ccm_pairs/test.jsonl.gz"
)
MODELS = {
    "conceptflow/chitchat": Model("concept_demo", "chat.txt"),
    "conceptflow/reddit": Model(_REDDIT, "chat.txt"),
    "mask_focus/ubuntu": Model(
        "ubuntu_dialogs --ubuntu-source {data}/ubuntu/dialogues", "ubuntu.txt"
    ),
    "concept_lm/reddit": Model(_REDDIT, "chat.txt"),
}


def task_of(name: str, data: Path) -> list[str]:
    return ["-t", *(word.format(data=data) for word in MODELS[name].task.split())]


def revise(entry: zoo.Entry, lines: Iterable[str]) -> None:
    """Put these sections on a model's card, and write its catalogue with the files as they are."""
    card = entry.home / zoo.CARD
    card.write_text(revised(card.read_text("utf-8"), lines), "utf-8")
    files = {name: zoo.listed_file(entry.home / name) for name in entry.files}
    zoo.write_catalogue(replace(entry, files=files), entry.home / zoo.CATALOGUE)
