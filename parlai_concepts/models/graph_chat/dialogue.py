"""Completes a turn from the one before: "the second one", "how heavy is it?", "and the Pro?"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...walking.layout import Layout
from ...walking.scoring import FILLERS, stem, words_of
from .finding import Kind
from .operators import NAME
from .reading import Asked, Thing
from .telling import Answer

_ORDINALS = """first|1st|former second|2nd third|3rd fourth|4th fifth|5th sixth|6th seventh|7th
    eighth|8th""".split()  # noqa: SIM905
_PRONOUN = re.compile(
    r"\b(?:(?P<among>(?:of|among) (?:them|these|those|the two))"
    r"|(?P<plural>they|them|their|(?:these|those)(?: ones)?)"
    r"|(?P<person>he|him|his|she|her)"
    r"|(?<!is )(?<!are )(?P<place>there)(?=\W*$)"
    r"|it|its|(?:this|that) (?:one|model|product|item|person)"
    r"|(?:this|that)(?=\W*$| (?:cost|weigh|come|have|made))|(?<=\bis )(?:this|that))\b"
)
_ELLIPSIS = re.compile(r"\W*((ok|okay|and|now|also|so)\b\W*)*(and|(what|how) about|same for)\b")
_REFINES = re.compile(r"(?:only|just) (?:the |those )?(.+?)(?: ones?)?\W*$")
_ASIDES = {"same", "instead", "meant", "sorry", "no", "yes", "actually", "model", "version"}


def needs_context(asked: Asked) -> bool:
    unclear = any(len(thing.concepts) > 1 for thing in asked.things)
    refines = _REFINES.match(asked.core) is not None
    return (
        not asked.things
        or unclear
        or refines
        or _pronoun(asked) is not None
        or _is_only_names(asked)
    )


def meanings(asked: Asked, typed: str, last: Answer, layout: Layout) -> list[Asked]:
    """What the turn may mean after `last`, the likeliest first."""
    if last.finding.kind == Kind.WHICH and (picked := _chosen(asked, typed, last, layout)):
        return [picked]
    asked = _narrowed(asked, last, layout)
    if refined := _refined(asked, last):
        return [refined]
    if pronoun := _pronoun(asked):
        found = _with_referent(asked, pronoun, last, layout)
    elif asked.things:
        found = _swapped(asked, last.asked, layout)
    elif asked.sorts or asked.strange:
        return [asked]
    else:
        found = (_with_operator if asked.operators else _with_subject)(asked, last, layout)
    return list(found) or [asked]


def _is_only_names(asked: Asked) -> bool:
    return _ASIDES.issuperset(asked.content)


def _names(things: Sequence[Thing]) -> str:
    return " and ".join(NAME * len(things))


def _pronoun(asked: Asked) -> re.Match[str] | None:
    """With a name in the question, "it" may be the "it" of "how long does it take to charge"."""
    for match in _PRONOUN.finditer(asked.text):
        before, after = asked.text[: match.start()], asked.text[match.end() :]
        is_compared = re.search(r"\b(than|compare|between|or|and|with|to) $", before)
        if not asked.things or match["among"] or (is_compared and not match[0].endswith("s")):
            return match
        is_empty = re.match(r" (true|possible|correct|take|takes|cost (me )?to)\b", after)
        if NAME not in before and not is_empty:
            return match
    return None


def _chosen(asked: Asked, typed: str, last: Answer, layout: Layout) -> Asked | None:
    """The earlier question, if this turn answers our "which do you mean?"."""
    thing, concepts = last.asked.things[last.place], last.found
    if re.fullmatch(r"\W*(both|all|either|each|any)( of them)?( please)?\W*", typed.lower()):
        at, each = (
            last.asked.position(last.place),
            [replace(thing, concepts=(c,)) for c in concepts],
        )
        return last.asked.rewritten(at, at + 1, ", ".join(NAME * len(each)), *each)
    said = [word for word in words_of(typed) if word not in FILLERS | _ASIDES]
    labels = dict(zip(concepts, map(words_of, last.finding.choices), strict=True))
    place = " ".join(said).removeprefix("number ").removeprefix("option ")
    ordinals = [f"{number}|{words}" for number, words in enumerate(_ORDINALS, 1)]
    named = {concept for other in asked.things for concept in other.concepts}
    named = (
        named
        if _is_only_names(asked) and not asked.core.startswith(("what", "who", "tell"))
        else set()
    )
    beside = {
        concept: layout.graph.neighbours(concept)[:1000].tolist() for concept in thing.concepts
    }
    ways = (
        [concept for concept, label in labels.items() if label == said],
        [concept for concept, label in labels.items() if said and set(label) >= set(said)],
        [c for c, ordinal in zip(concepts, ordinals, strict=False) if re.fullmatch(ordinal, place)],
        [concepts[-1]] * (place in ("last", "latter")),
        [concept for concept in thing.concepts if concept in named],
        [
            concept for concept in thing.concepts if named.intersection(beside[concept])
        ],  # "the red one"
    )
    picked = tuple(next(filter(None, ways), ()))
    return last.asked.with_thing(last.place, replace(thing, concepts=picked)) if picked else None


def _narrowed(asked: Asked, last: Answer, layout: Layout) -> Asked:
    """A name that fits several things means the one just spoken of, or one of its family."""
    names = layout.graph.concepts
    subjects = [thing.concepts[0] for thing in last.asked.things if len(thing.concepts) == 1]
    recent = {*subjects, *(last.found if last.finding.kind != Kind.WHICH else ())}
    kind = set(layout.steps_of(subjects))
    for place, thing in enumerate(asked.things):
        is_value = all(step % 2 for step in layout.steps_of(thing.concepts))
        alike = tuple(c for c in thing.others if kind.intersection(layout.steps_of([c])))
        if is_value and alike and _is_only_names(asked):
            # After the Brew 300, "and the 500?" is the Brew 500, and not the 500 of `500 W`.
            asked = asked.with_thing(place, thing := Thing(thing.text, alike, exact=False))
        fitting = [concept for concept in thing.concepts if concept in recent]
        if _is_only_names(asked) and not thing.exact:  # after the Aero Lite, "and the Pro?"
            family = {word for c in subjects for word in words_of(names[c])}
            family -= set(words_of(thing.text))
            others = (concept for concept in thing.concepts if concept not in subjects)
            fitting = [c for c in others if family.intersection(words_of(names[c]))] or fitting
        if len(fitting) == 1:
            asked = asked.with_thing(place, replace(thing, concepts=tuple(fitting)))
    return asked


def _refined(asked: Asked, last: Answer) -> Asked | None:
    """After a list, "only the red ones" or "under $500?" adds a condition to its question."""
    before, walks = last.asked, last.finding.walks
    if len(last.found) < 2 or not all(walk.steps and walk.steps[-1].backwards for walk in walks):
        return None
    only = _REFINES.match(asked.core)
    bounds = [asked.text[op.start : op.end] for op in asked.operators if op.number]
    if condition := only[1] if only else asked.core.strip("?.! ") in bounds and bounds[0]:
        end = len(before.text.rstrip(" ?.!"))
        return before.rewritten(end, len(before.text), f" that are {condition}", *asked.things)
    return None


def _swapped(asked: Asked, before: Asked, layout: Layout) -> Iterator[Asked]:
    """The earlier question, about these things instead of one of their kind."""
    corrects = re.match(r"\W*(no|sorry|i mean|i meant)\b", asked.text)
    if not (_is_only_names(asked) and (_ELLIPSIS.match(asked.text) or corrects)):
        return
    steps = set(layout.steps_of(asked.things[0].concepts))
    shared = [len(steps.intersection(layout.steps_of(old.concepts))) for old in before.things]
    if any(shared):
        at = before.position(len(shared) - 1 - shared[::-1].index(max(shared)))
        yield before.rewritten(at, at + 1, _names(asked.things), *asked.things)


def _referents(last: Answer, layout: Layout, *, prefers_subject: bool) -> list[list[Thing]]:
    """What a pronoun may stand for: the last question's subject, or its answer."""
    graph, finding = layout.graph, last.finding
    subjects = [thing for thing in last.asked.things if thing.steps is None]
    about = [[thing] for thing in subjects[:1]]
    if len(subjects) > 1 and finding.kind in (Kind.EACH, Kind.COMPARISON):
        about = [subjects]
    if not last.found or finding.kind == Kind.WHICH:
        return about
    is_leaf = all(step % 2 for step in layout.steps_of(last.found))
    if is_leaf and (prefers_subject or re.search(r"\d|.{50}", graph.concepts[last.found[0]])):
        return about  # a brand can be "they", but nobody calls a colour or a price "it"
    answers = [[Thing("them", last.found, together=len(last.found) > 1)]]
    if finding.kind == Kind.COMPARISON:
        return answers + about if prefers_subject else about + answers
    picked_out = finding.measure or any(w.steps[0].backwards for w in finding.walks if w.steps)
    return about + answers if prefers_subject and not picked_out else answers + about


def _with_referent(
    asked: Asked, pronoun: re.Match[str], last: Answer, layout: Layout
) -> Iterator[Asked]:
    word, plural = pronoun[0], pronoun["plural"] or pronoun["among"]
    follows = words_of(asked.text[pronoun.end() :])
    owns = word in ("its", "their", "his") or (word == "her" and follows)
    for things in _referents(
        last, layout, prefers_subject=not pronoun.lastgroup and word != "that"
    ):
        several = len(things) > 1 or things[0].together
        if pronoun["among"] and several and not _is_superlative(asked):
            among = Thing("them", tuple(concept for thing in things for concept in thing.concepts))
            yield replace(asked.rewritten(*pronoun.span(), "ones"), sorts=(among,))
        elif plural or not several:
            opening = "of " if pronoun["among"] else "in " if pronoun["place"] else ""
            text = opening + _names(things) + "'s" * bool(owns)
            yield asked.rewritten(*pronoun.span(), text, *things)


def _is_superlative(asked: Asked) -> bool:
    return not asked.things and [operator.than for operator in asked.operators] == [None]


def _with_operator(asked: Asked, last: Answer, layout: Layout) -> Iterator[Asked]:
    """A turn such as "and the lightest?", or "which is cheapest?" after a list."""
    end, new = len(asked.text.rstrip(" ?.!")), asked.operators[0]
    if _ELLIPSIS.match(asked.text) and (old := last.asked.operators):
        noun = re.match(r"( (?!(is|of|in|by|from|do)\b)\w+)*", last.asked.text[old[0].end :])
        stop = old[0].end + (noun.end() if noun and old[0].names_measure else 0)
        yield last.asked.rewritten(old[0].start, stop, asked.text[new.start : end])
    elif re.search(r"\bones?\b|^which (is|has|are|costs?|weighs?)\b", asked.core):
        for things in _referents(last, layout, prefers_subject=False):
            concepts = tuple(concept for thing in things for concept in thing.concepts)
            if len(concepts) > 1 and _is_superlative(asked):
                yield asked.rewritten(end, end, f" of {_names(things)}", *things)
            elif len(concepts) > 1:
                yield replace(asked, sorts=(Thing("them", concepts),))


def _with_subject(asked: Asked, last: Answer, layout: Layout) -> Iterator[Asked]:
    """A turn with neither name nor pronoun. "How much is the toaster?" is about nothing earlier."""
    if asked.describes and not re.search(r"\b(more|else|detail)", asked.core):
        return
    known = all(stem(word) in layout.stems for word in asked.content)
    if noun := re.fullmatch(r"what(?:'s| is) the (\w+) \w+\W*", asked.core):  # "the weight limit"
        known = known or (stem(noun[1]) in layout.stems and len(asked.content) == 2)
    is_brief = len(words_of(asked.core)) <= 3 and not re.search(r"\b(the|an?) ", asked.core)
    asks_for_all = re.search(r"\b(are there|do you (have|sell|carry|offer|stock))\b", asked.core)
    if (_ELLIPSIS.match(asked.text) or known or is_brief) and not asks_for_all:
        text = re.sub(r"^(what|how) about |[ ?.!]+$", "", asked.core)
        joint = "is" if re.fullmatch(r"how \w+", text) else "about" if asked.describes else "of"
        for things in _referents(last, layout, prefers_subject=True):
            yield replace(asked, text=f"{text} {joint} {_names(things)}", things=tuple(things))
