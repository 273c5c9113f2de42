"""Reads the model-written sources, and draws small graphs' schemas from them."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from kg import read_number
from parlai_concepts.walking.scoring import Hop, plain_words

SOURCES = Path(__file__).parent / "sources"
Fields = dict[str, list[str]]


@dataclass(eq=False)
class Type:
    nouns: list[str]
    names: list[str]
    wh: str = "what"
    like: str = ""
    has: list[str] = field(default_factory=list)
    is_value: bool = False

    def __post_init__(self) -> None:
        self.is_number = all(read_number(name) for name in self.names[:2] or ["-"])


@dataclass(eq=False)
class Link:
    """A relation between two types, with all the ways to name it and to ask about it."""

    head: Type
    tail: Type
    fields: Fields

    def said(self, key: str) -> list[str]:
        return [phrase.lstrip("~") for phrase in self.fields.get(key, [])]

    def resembles(self, other: "Link") -> bool:
        """Whether a question about one might fairly be answered by the other."""
        return any(set(self.said(key)) & set(other.said(key)) for key in "nq")


@dataclass(frozen=True)
class Move:
    link: Link
    backwards: bool

    @property
    def source(self) -> Type:
        return self.link.tail if self.backwards else self.link.head

    @property
    def target(self) -> Type:
        return self.link.head if self.backwards else self.link.tail

    def said(self, forwards: str, backwards: str) -> list[str]:
        return self.link.said(backwards if self.backwards else forwards)


@dataclass
class Domain:
    name: str
    held_out: bool
    types: list[Type]  # its own; the first is what it is mainly about
    links: list[Link]


def _lines(name: str) -> list[tuple[str, Fields]]:
    parsed = []
    for line in (SOURCES / name).read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            first, *rest = line.split(" | ")
            pairs = [part.partition(": ")[::2] for part in rest]
            parsed.append((first, {k: v.split("; " if k == "e" else ", ") for k, v in pairs}))
    return parsed


def _type(first: str, fields: Fields, shared: dict[str, Type]) -> Type:
    like = fields.get("like", [""])[0]
    base = shared.get(like, Type([], []))
    wh = fields.get("wh", [base.wh])[0]
    nouns = first.removeprefix("= ").split(", ")
    return Type(nouns, fields.get("e", base.names), wh, like, fields.get("has", base.has))


def read_domains() -> tuple[list[Domain], list[Link]]:
    """The domains, and every shared property as a link from no type in particular."""
    shared: dict[str, Type] = {}
    properties: dict[str, Link] = {}
    for first, fields in _lines("properties.txt"):
        if first.startswith("="):
            kind = _type(first, fields, shared)
            shared[kind.nouns[0]] = kind
        else:
            name, _, tail = first.partition(" > ")
            values = Type([name], fields.get("e", []), is_value=True)
            properties[name] = Link(Type([], []), shared.get(tail, values), fields)
    sections: list[tuple[str, list[tuple[str, Fields]]]] = []
    for first, fields in _lines("domains.txt"):
        if first.startswith("["):
            sections.append((first, []))
        else:
            sections[-1][1].append((first, fields))
    return [_domain(*section, shared, properties) for section in sections], [*properties.values()]


def _domain(
    title: str, lines: list[tuple[str, Fields]], shared: dict[str, Type], common: dict[str, Link]
) -> Domain:
    own = [_type(first, fields, shared) for first, fields in lines if first.startswith("=")]
    types = shared | {kind.nouns[0]: kind for kind in own}
    links = []
    for first, fields in lines:
        if not first.startswith("="):
            head, tail = first.split(" > ")
            links.append(Link(types[head], types[tail], fields))
    for kind in own:
        kind.is_value = not kind.has and len(kind.nouns) == 1 and all(k.head != kind for k in links)
    reached = list(dict.fromkeys([*own, *(end for k in links for end in (k.head, k.tail))]))
    for kind in reached:  # it grows on the way
        for name in kind.has:
            end = common[name].tail
            if end is shared["person"] and kind.like == "person":
                end = kind
            links.append(Link(kind, end, common[name].fields))
            reached += [end] * (end not in reached)
    return Domain(title[1 : title.index("]")], title.endswith("held out"), own, links)


class Schema:
    """One graph of a domain: some of its links, each under a name and in a direction by chance."""

    def __init__(self, domain: Domain, extras: list[Link], random: Random) -> None:
        self.random = random
        self.domain = domain
        own, other = random.choice([0.5, 0.8, 1]), random.choice([0.1, 0.3, 0.6])
        self.links = [
            link
            for link in domain.links
            if random.random() < (own if link.head in domain.types else other)
        ]
        for link in extras:
            if not any(link.resembles(kept) or link.fields is kept.fields for kept in self.links):
                self.links.append(link)
        self.moves: dict[Type, list[Move]] = {}
        for link in self.links:
            for move in (Move(link, False), Move(link, True)):
                self.moves.setdefault(move.source, []).append(move)
        self._stored: dict[int, list[Hop]] = {}
        self._named: dict[tuple[str, bool], Hop] = {}

    def hops(self, move: Move) -> list[Hop]:
        """The hops that make this move. A graph may store a link twice, once each way."""
        link = move.link
        if id(link.fields) not in self._stored:
            twice = not link.tail.is_value and self.random.random() < 0.2
            stored = [self._store(link) for _ in range(1 + twice)]
            self._stored[id(link.fields)] = list({hop.backwards: hop for hop in stored}.values())
        hops = self._stored[id(link.fields)]
        turned = [Hop(hop.name, not hop.backwards, hop.ends, hop.starts) for hop in hops]
        return hops + turned if "both" in link.fields else turned if move.backwards else hops

    def _store(self, link: Link) -> Hop:
        name, backwards = self._name(link)
        starts, ends = (
            tuple(sorted(self.random.sample(kind.names, min(len(kind.names), 4))))
            for kind in (link.head, link.tail)
        )
        return self._named.setdefault((name, backwards), Hop(name, backwards, starts, ends))

    def _name(self, link: Link) -> tuple[str, bool]:
        random, options, weights = self.random, [], []
        inverse = 0.0 if link.tail.is_value else 1.0
        for key, weight in {"n": 5, "r": 2, "v": 2.5, "w": inverse, "i": 1.2 * inverse}.items():
            written = [text for text in link.fields.get(key, []) if not text.startswith("~")]
            options += [(key, text) for text in written]
            weights += [weight / len(written) * (1 + (n == 0)) for n in range(len(written))]
        key, text = random.choices(options, weights)[0]
        backwards = key in "wi" or text.startswith("<")
        text = re.sub(r"/\w+| @.*|<", "", text)
        chance, head, tail = random.random(), link.head.nouns[0], link.tail.nouns[0]
        if key in "ni":
            if chance < 0.12:
                text = f"has {text}"
            elif chance < 0.22 and inverse:
                text, backwards = random.choice(["{} of", "is {} of"]).format(text), not backwards
            elif chance > 0.96 and key == "n":
                text = f"{head} {text}"
            elif chance > 0.85 and link.tail.is_number:
                text += " " + re.sub(r"[\d.,:/ -]+", "", link.tail.names[0])
        elif key in "vw":
            if chance < 0.6:
                text = re.sub(r"^(is|was) (?=\w+ )", "", text)
            if random.random() < 0.15 and inverse:
                text += f" {head if backwards else tail}"
        return plain_words(text), backwards
