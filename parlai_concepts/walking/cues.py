"""What a question's very words say about a path, which is added to any scorer's logits.

A scorer is needed where a question puts a relation in other words. Where it repeats the
relation's name, grammar tells the direction more surely than a small model does.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import takewhile

import numpy as np

from kg import read_number, unit_in

from .layout import FALSE, TRUE
from .scoring import (
    CLASSIFIES,
    FILLERS,
    SUBJECT,
    Hop,
    Judge,
    Path,
    Scorer,
    Scores,
    says,
    stem,
    stems_of,
    words_of,
)

_GRAMMAR, _UNSAID = 2.5, 3.0  # what a path's logit loses for each fault
_ANYTHING = {"description", "summary", "overview", "comment", "notes"}  # seem to fit any question
_PREPOSITIONS = {"to", "on", "by", "for", "with", "in", "at", "from", "under", "into"}


def judge_of(scorer: Scorer, question: str, names: Sequence[str]) -> Judge:
    """:param names: of all the graph's relations, in plain words."""
    if "grand" in question and not any("grand" in name for name in names):
        question = _without_grand(question)
    judge, said = scorer.read(question), words_of(question)
    text = " ".join(word for word in said if word not in ("the", "a", "an", "my"))
    words, wanted = list(map(stem, said)), _wanted(text)
    # One word asks for one hop, as in "name a pupil from X". A class's hop needs none.
    content = [stem(word) for word in said if word not in FILLERS and word != SUBJECT]
    paid = max(1, len(content))

    @cache
    def is_unsaid(hop: Hop) -> bool:
        return _is_narrower(hop.name, words, names) or _is_unsaid_flag(hop, words)

    def cost(path: Path, offered: list[str]) -> float:
        if not path:
            return 0
        unsaid = sum(map(is_unsaid, path))
        last, hops = path[-1], len(path) - bool(CLASSIFIES.fullmatch(path[0].name))
        # Going back along `brand` ends at products, which "which brand ...?" does not ask for.
        leaves_wanted = last.backwards and stem(last.name.rpartition(" ")[2]) in wanted
        grammar = _is_wrong_way(path[0], text) + leaves_wanted + max(hops - paid, 0)
        # "How heavy is X?" asks for nothing that `packed weight` does not say.
        covers = len(path) == 1 and _covers(last.name, content)
        covers = covers and not _is_narrower(last.name, words, offered)
        unsaid += last.name in _ANYTHING and bool(content) and stem(last.name) not in words
        return _UNSAID * unsaid + _GRAMMAR * (grammar - covers)

    def cued(paths: Sequence[Path]) -> tuple[Scores, Scores]:
        whole, beginning = judge(paths)
        offered = [path[0].name for path in paths if len(path) == 1]
        return whole - np.array([cost(path, offered) for path in paths]), beginning

    return cued


def _without_grand(question: str) -> str:
    """A grandson is the son of a child."""
    for kin, step in (("son|daughter|child|kid", "child"), ("father|mother|parent", "parent")):
        question = re.sub(rf"\bgrand((?:{kin})\w*) of\b", rf"\1 of the {step} of", question)
        question = re.sub(rf"'s grand((?:{kin})\w*)", rf"'s {step}'s \1", question)
    return question


def _wanted(text: str) -> set[str]:
    """The stems of the words that say what kind of thing is asked for."""
    opening = re.search(r"\b(?:which|name|list|how many) (.*)", text)
    words = list(takewhile(lambda word: word not in FILLERS, opening[1].split() if opening else []))
    if SUBJECT in words:  # the word before a name says what that is
        words = words[: max(words.index(SUBJECT) - 1, 0)]
    return set(map(stem, words[:3]))


@lru_cache(maxsize=1000)
def _is_wrong_way(hop: Hop, text: str) -> bool:
    """Along `depends on`, "what depends on X?" goes back, and "what does X depend on?" on."""
    noun = rf"{re.escape(hop.name.removeprefix('has ').removesuffix('s'))}s?"
    if re.search(rf"{SUBJECT} 's {noun}\b|\b{noun} of {SUBJECT}(?! 's)", text):
        return hop.backwards and not any(map(read_number, hop.starts))  # not "a price of $5"
    verb, *rest = re.sub(r"^(is|was) ", "", hop.name).split() or [""]
    if len(rest) > 1 or not (rest[0] in _PREPOSITIONS if rest else re.search("[^su]s$|ed$", verb)):
        return False
    said = rf"\b{re.escape(stem(verb))}(e|s|es|ed|ing)?\b"
    is_passive = rest == ["by"]
    if after := re.search(
        rf"{said}( (?P<by>by)| {rest[0] if rest else 'by'})? {SUBJECT}(?! 's)", text
    ):
        return hop.backwards == (bool(after["by"]) != is_passive)
    if before := re.search(rf"\b(does|do|did|is|was|are) {SUBJECT} {said}(?P<by> by)?", text):
        return hop.backwards != (bool(before["by"]) != is_passive)
    return False


def _covers(name: str, words: Sequence[str]) -> bool:
    return len(words) == 1 and any(says(words[0], part) for part in _meaning(name))


def _is_unsaid_flag(hop: Hop, words: Sequence[str]) -> bool:
    """Any column of yes and no seems to fit "does it have Bluetooth?", so its name has to."""
    is_flag = all(end.lower() in TRUE | FALSE for end in hop.ends)
    return is_flag and {word[:4] for word in _meaning(hop.name)}.isdisjoint(w[:4] for w in words)


def _is_narrower(name: str, words: Sequence[str], names: Sequence[str]) -> bool:
    """`max rider weight` is, beside `weight`, unless the question says "max" or "rider"."""
    own = _meaning(name)
    if len(own) < 2 or len(names) > 500:
        return False
    broader = (other for other in map(_meaning, names) if other and other < own)
    return any((own - other).isdisjoint(words) for other in broader)


@lru_cache(maxsize=10_000)
def _meaning(name: str) -> frozenset[str]:
    """The stems of a relation's name, without its unit."""
    return frozenset(stems_of(name.rpartition(" ")[0] if unit_in(name) else name))
