"""A concept and its path as a line of text."""

from collections.abc import Iterable, Mapping
from typing import Any

MOST_LIFT = 1000.0  # what could not have been written otherwise has no finite lift


def causes(concepts: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The concepts that explain their reply. An answer or a wish needs no measuring."""
    return [concept for concept in concepts if concept.get("cause", True)]


def describe(concept: Mapping[str, Any]) -> str:
    """A path from the post's end: `guitar -RelatedTo-> music <-IsA- jazz (3.4 times as likely)`."""
    if not causes([concept]):
        return f"{concept['concept']} (no clear lift)"
    notes = [in_words(concept["lift"])] if "lift" in concept else []
    if not concept["path"]:
        notes.insert(0, "mentioned" if concept["source"] == "zero_hop" else concept["source"])
    return f"{_walked(concept)} ({', '.join(notes)})" if notes else _walked(concept)


def in_words(lift: float) -> str:
    return f"{'over ' if lift >= MOST_LIFT else ''}{lift:,g} times as likely"


def _walked(concept: Mapping[str, Any]) -> str:
    reached = text = concept["concept"]
    for head, relation, tail in reversed(concept["path"]):
        if tail == reached:
            reached, text = head, f"{head} -{relation}-> {text}"
        else:
            reached, text = tail, f"{tail} <-{relation}- {text}"
    return str(text)
