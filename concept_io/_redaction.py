"""Placeholders for the personal data that support logs are full of.

Every pattern is anchored at the start of a run of characters or is of bounded length, so that a
search takes linear time. None takes in the letters of a script without spaces.
"""

import re
from collections.abc import Sequence

from ._lexicon import LATIN, is_ordinary
from ._placeholders import EMAIL, HANDLE, ID, NAME

_LOCAL = f"[{LATIN}0-9_.+%-]"
_EMAIL = re.compile(
    rf"(?<!{_LOCAL}){_LOCAL}+@[{LATIN}0-9_-]+(?:\.[{LATIN}0-9_-]+)*\.[{LATIN}]{{2,}}"
)
_HANDLE = re.compile(  # but not `@7pm`
    rf"(?<![{LATIN}0-9_@/])(?:@|/?u/)(?!\d{{1,4}}(?:[ap]m?)?\b)\w{{2,}}(?:[.-]\w+)*",
    re.ASCII | re.IGNORECASE,
)
_PERSON = "customer|client|passenger|guest|patient|caller"
_NAMING = re.compile(
    rf"\b({_PERSON}|({_PERSON}|user|contact|agent|first|last|full|given|family|sur)[ _-]?name)$",
    re.IGNORECASE,
)
_WORD = re.compile(f"[{LATIN}0-9]+")


def redact(text: str) -> str:
    """Replace e-mail addresses, handles, phone numbers, ids, and greeted and signed names."""
    return redact_conversation([text])[0]


def redact_with_facts(
    turns: Sequence[str], facts: Sequence[Sequence[str]]
) -> tuple[list[str], list[list[str]]]:
    """Facts are read as further turns, in which a relation may say that its tail is a name."""
    naming = [bool(_NAMING.search(f"{head} {relation}")) for head, relation, _ in facts]
    parts = [
        part
        for (head, relation, tail), is_name in zip(facts, naming, strict=True)
        for part in (head, relation, f"My name is {tail}" if is_name else tail)
    ]
    texts = redact_conversation([*turns, *parts])
    rows = [texts[start : start + 3] for start in range(len(turns), len(texts), 3)]
    return texts[: len(turns)], [
        [*row[:2], NAME] if is_name else row for row, is_name in zip(rows, naming, strict=True)
    ]


def redact_conversation(turns: Sequence[str]) -> list[str]:
    """A name or a code that one turn gives away is replaced in the others too."""
    # Compiling their patterns takes longer than importing the rest of the package.
    from ._private_codes import find_codes, replace_long_ids
    from ._private_names import find_names
    from ._private_numbers import replace_numbers

    texts = []
    known: dict[str, str] = {}
    for before, text in zip(["", *turns], turns, strict=False):
        if "@" in text or "u/" in text:
            text = _HANDLE.sub(HANDLE, _EMAIL.sub(EMAIL, text))
        text = replace_long_ids(replace_numbers(text))
        spans = [(*span, ID) for span in find_codes(text, before)]
        spans += [(*span, NAME) for span in find_names(text)]
        parts, at = [], 0
        for start, end, placeholder in sorted(spans):
            if start >= at:
                parts += [text[at:start], placeholder]
                words = (word for word in _WORD.findall(text[start:end]) if len(word) > 2)
                known |= {word: placeholder for word in words if not is_ordinary(word)}
            at = max(at, end)
        texts.append("".join(parts) + text[at:])
    if not known:
        return texts
    known |= {word.lower(): kind for word, kind in known.items() if kind == ID}
    return [_WORD.sub(lambda word: known.get(word[0], word[0]), text) for text in texts]
