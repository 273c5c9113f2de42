"""Puts the sources' phrases together into questions, each with the paths that answer it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from random import Random

from domains import Domain, Link, Move, Schema, Type

from parlai_concepts.models.graph_chat.learning import Lesson
from parlai_concepts.models.graph_chat.operators import find_operators
from parlai_concepts.walking.scoring import OTHER, SUBJECT, Path

_OPENINGS = """can you tell me|do you know|please tell me|i want to know|hi|so|and|ok|quick question
|i was wondering|any idea|i'd like to know|remind me|hey|could you check|sorry|just curious"""
_CLOSINGS = "please|again|exactly|thanks|these days|then|roughly|by the way|at the moment|actually"
_COMMANDS = ["name", "list", "show me", "give me", "find", "tell me", "i need", "i'm looking for"]
_QUALIFIERS = """package shipping battery cable handle wheel seat lid repair rental installation
user passenger spare screen case trial cleaning insurance delivery strap door blade previous"""
_PREPOSITION = r" (in|at|on|from|to|for|of|by|with|as|under)$"
_PATHS = 36  # in a lesson


def plural(noun: str) -> str:
    irregular = {"person": "people", "child": "children", "alumnus": "alumni"}
    if noun in irregular or noun.endswith("s"):
        return irregular.get(noun, noun)
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun[-2:] in ("ch", "sh") else "s")


class Verb:
    """A phrase such as "is made by @", "makes @" or "wrote/write @", in the forms it takes."""

    def __init__(self, phrase: str) -> None:
        verb, rest = phrase.split(" ", 1)
        past, _, base = verb.partition("/")
        self.one = self.many = self.describing = f"{past} {rest}"
        if verb in ("is", "was", "can", "must"):
            self.auxiliary, self.bare, self.describing = verb, rest, rest
            self.many = f"{verb.replace('was', 'were').replace('is', 'are')} {rest}"
        elif base:
            self.auxiliary, self.bare = "did", f"{base} {rest}"
            self.describing = f"that {self.one}"
        else:
            base = re.sub(r"ies$", "y", verb.replace("has", "haves"))
            base = re.sub(r"(?<=ch|sh|ss|go|ix)es$|s$", "", base)
            self.auxiliary, self.bare, self.many = "does", f"{base} {rest}", f"{base} {rest}"
            self.describing = f"{re.sub(r'(?<=[^e])e$', '', base)}ing {rest}"


def _fill(phrase: str, words: str) -> str:
    return " ".join(phrase.replace("@", words).split())


def _is_shared(link: Link) -> bool:
    """Whether one would ask which things have a given value, as of a colour but not a weight."""
    said = "mod" in link.fields or ("v" in link.fields and not link.tail.is_number)
    return said or not link.tail.is_value


def qualified(link: Link, random: Random) -> Link:
    """Another property with nearly the same name, as `package weight` is to `weight`."""
    word = random.choice(_QUALIFIERS.split())
    nouns = [noun for noun in link.said("n")[:2] if link.tail.is_value] or ["code"]
    values = Type(link.tail.nouns, link.tail.names, is_value=True)
    return Link(link.head, values, {"n": [f"{word} {noun}" for noun in nouns]})


class Asker:
    """Writes lessons about one schema."""

    def __init__(self, schema: Schema, strangers: list[Link]) -> None:
        self.schema, self.strangers = schema, strangers
        self.random, self.pick = schema.random, schema.random.choice

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def _among(self, *groups: tuple[float, list[str]]) -> str:
        """One phrase, from a group chosen by weight. IndexError if there is none."""
        filled = [group for group in groups if group[1]]
        if not filled:
            raise IndexError
        return self.pick(self.random.choices(filled, [weight for weight, _ in filled])[0][1])

    def _some(self, move: Move, forwards: str, backwards: str) -> list[str]:
        phrases = move.said(forwards, backwards)
        return [self.pick(phrases)] if phrases else []

    def noun(self, move: Move) -> str:
        kind = move.target
        roles = move.said("n", "i")
        return self.pick(roles if roles and (kind.is_value or self.chance(0.1)) else kind.nouns)

    def _is_only_way(self, move: Move) -> bool:
        others = [m for m in self.schema.moves.get(move.source, []) if m.target is move.target]
        return len(others) == 1 and not move.target.is_value

    def phrase(self, move: Move, of: str) -> str:
        """A noun phrase for where the move leads: "the maker of ...", "a book by ..."."""
        noun, groups = self.noun(move), []
        that = "who" if move.target.wh == "who" and self.chance(0.6) else "that"
        the = self.pick([f"the {noun}", f"the {noun}", f"a {noun}", plural(noun)])
        for role in self._some(move, "n", "i"):
            groups.append((4.0, [f"the {role} of {of}", f"{of}'s {role}", f"{role} of {of}"]))
            groups.append((1.0 if len(of) > 12 else 2.0, [f"{of}'s {role}"]))
        for verb in map(Verb, self._some(move, "v", "w")):
            gap = _fill(verb.one, "")
            where = f"{the} where {of} {re.sub(_PREPOSITION, '', gap)}"
            forms = [f"{the} that {of} {gap}", f"{the} {of} {gap}"]
            groups.append((2.0, forms + [where] * gap.endswith((" in", " at"))))
        for verb in map(Verb, self._some(move, "w", "v")):
            forms = [f"{the} {that} {verb.one}", f"{the} {verb.describing}"]
            groups.append((3.0, [_fill(form, of) for form in forms]))
        for role in self._some(move, "i", "n"):
            groups.append((0.7, [f"{the} whose {role} is {of}", f"{the} with {role} {of}"]))
        if self._is_only_way(move):
            forms = [f"{the} {self.pick(['of', 'from', 'in', 'at'])} {of}", f"{of}'s {noun}"]
            groups.append((1.5, forms))
        if move.backwards and "mod" in move.link.fields and len(of) == 1:
            groups.append((1.5, [f"the {of} {noun}", f"{of} {plural(noun)}"]))
        return self._among(*groups)

    def question(self, move: Move, of: str) -> str:
        noun, wh, groups = self.noun(move), move.target.wh, []
        which, nouns = self.pick(["which", "what"]), plural(noun)
        who, command = "who" if wh == "who" else "what", self.pick(_COMMANDS)
        groups.append((6.0, [_fill(text, of) for text in move.said("q", "p")]))
        for role in self._some(move, "n", "i"):
            usual = [f"{who} is the {role} of {of}", f"what is {of}'s {role}"]
            usual += [f"what's the {role} {self.pick(['of', 'on', 'for'])} {of}"]
            rare = [f"{of} {role}", f"{of}'s {role}", f"the {role} of {of}", f"{role} for {of}"]
            rare += [f"{which} {role} does {of} have", f"{of}'s {role} is {who}", f"{role} {of}"]
            rare += [f"{command} the {plural(role)} of {of}", f"{who} are {of}'s {plural(role)}"]
            rare += [f"does {of} have a {role}", f"what {role} is {of}", f"{command} {of}'s {role}"]
            rare += [f"what kind of {role} does {of} have", f"for {of} what is the {role}"]
            if move.target.is_number:
                rare += [f"how much {role} does {of} have", f"how much is the {role} of {of}"]
            elif not move.target.is_value:
                rare += [f"what is the name of {of}'s {role}", f"what is {of}'s {role} called"]
                rare += [f"how many {plural(role)} does {of} have"]
                rare += [f"which {noun} is the {role} of {of}"]
            groups += [(3.0, usual), (3.5, rare)]
        for verb in map(Verb, self._some(move, "v", "w")):
            asked = f"{verb.auxiliary} {of} {_fill(verb.bare, '')}"
            forms = [f"{which} {noun} {asked}", f"{which} {noun} {asked}", f"{who} {asked}"]
            forms += [f"{of} {_fill(verb.one, f'{which} {noun}')}"]
            if ending := re.search(_PREPOSITION, asked):
                forms += [f"{ending[1]} {which} {noun} {asked[: ending.start()]}"]
                if ending[1] in ("in", "at") and not move.target.is_value:
                    forms += [f"where {asked[: ending.start()]}"]
            if not move.target.is_value:
                forms += [f"how many {nouns} {asked}"]
            groups.append((4.0, forms))
        for verb in map(Verb, self._some(move, "w", "v")):
            forms = [f"{who} {verb.one}", f"{which} {noun} {verb.one}", f"{who} {verb.one}"]
            forms += [f"{which} {nouns} {verb.many}", f"how many {nouns} {verb.many}"]
            forms += [f"{command} a {noun} that {verb.one}", f"are there {nouns} {verb.describing}"]
            groups.append((5.0, [_fill(form, of) for form in forms]))
        for role in self._some(move, "i", "n"):
            forms = [f"{which} {noun} has {of} as its {role}", f"whose {role} is {of}"]
            forms += [f"{which} {nouns} have {role} {of}", f"{who} has the {role} {of}"]
            groups.append((1.5, [*forms, f"{of} is the {role} of {which} {noun}"]))
        if self._is_only_way(move):
            forms = [f"{which} {nouns} does {of} have", f"{which} {noun} has {of}"]
            forms += [f"{which} {nouns} are {self.pick(['in', 'from', 'at', 'with'])} {of}"]
            groups.append((1.5, [*forms, f"how many {nouns} are there in {of}"]))
        if move.backwards or not any(forms for _, forms in groups):
            frames = [f"{command} @", "do you have @", "what is @", "@", "is there @"]
            groups.append((2.0, [_fill(self.pick(frames), self.phrase(move, of))]))
        return self._among(*groups)

    def claim(self, move: Move, of: str, claimed: str) -> str:
        """A question of yes or no."""
        groups = []
        for verb in map(Verb, self._some(move, "v", "w")):
            groups.append((2.0, [f"{verb.auxiliary} {of} {_fill(verb.bare, claimed)}"]))
        for verb in map(Verb, self._some(move, "w", "v")):
            groups.append((2.0, [f"{verb.auxiliary} {claimed} {_fill(verb.bare, of)}"]))
        for role in self._some(move, "n", "i"):
            forms = [f"is {claimed} the {role} of {of}", f"is {of}'s {role} {claimed}"]
            groups.append((1.5, [*forms, f"is {claimed} {of}'s {role}"]))
        for role in self._some(move, "i", "n"):
            groups.append((1.0, [f"is {of} a {role} of {claimed}", f"is {of} {claimed}'s {role}"]))
        return self._among(*groups)

    def name(self, kind: Type, mark: str = SUBJECT) -> str:
        noun = self.pick(kind.nouns)
        if kind.is_value or self.chance(0.65):
            return mark
        forms = [f"the {mark} {noun}", f"{noun} {mark}", f"the {noun} {mark}"]
        return self.pick(forms + [f"the {mark}"] * 4 * (kind.wh == "what") + [f"my {mark}"])

    def walk(self, length: int, start: Type | None = None) -> list[Move]:
        moves = self.schema.moves
        if start is None:
            links = self.schema.links
            link = self.random.choices(links, list(map(self._interest, links)))[0]
            turn = self.chance(0.4 if _is_shared(link) else 0.05)
            walked = [Move(link, turn)]
        else:
            walked = [self.pick(moves.get(start, []))]
        while len(walked) < length:
            if walked[-1].target.is_value:
                return self.walk(length, start) if self.chance(0.9) else walked
            last = walked[-1]
            onward = [m for m in moves[last.target] if m.link is not last.link or self.chance(0.4)]
            weights = [self._interest(move.link) ** 0.3 for move in onward]
            walked.append((self.random.choices(onward, weights) if onward else [])[0])
        return walked

    def _interest(self, link: Link) -> float:
        """Links within one type come most often, as only the wording tells their direction."""
        own = 1 if link.head in self.schema.domain.types else 0.3
        own *= 2 if link.head is link.tail and link.said("i") else 1
        return own * (3 if link.head is link.tail else 1 if link.tail.is_value else 1.3)

    def chain(self, moves: list[Move], mark: str = SUBJECT) -> str:
        """The noun phrase for the end of these moves."""
        text = self.name(moves[0].source, mark)
        for place, move in enumerate(moves):
            twice = move.said("twice", "back twice")
            if twice and place == 1 and moves[0] == move and self.chance(0.6):
                text = self.pick([f"{mark}'s @", f"the @ of {mark}"]).replace("@", self.pick(twice))
            else:
                text = self.phrase(move, text)
        return text

    def lessons(self) -> list[Lesson]:
        kinds = [self.plain, self.conditions, self.yes_or_no, self.stranger, self.shortcut]
        kinds.append(self.of_a_class)
        try:
            return self.random.choices(kinds, [54, 24, 6, 7, 4, 6])[0]()
        except IndexError:  # the sources have no words for what was drawn
            return []

    def plain(self) -> list[Lesson]:
        *before, last = moves = self.walk(self.random.choices([1, 2, 3], [48, 44, 8])[0])
        of = self.chain(before) if before else self.name(last.source)
        if not before and self.chance(0.04):
            of = self.pick([f"{SUBJECT} and {OTHER}", f"{OTHER} and the {SUBJECT}"])
        text = self.question(last, of)
        if before and self.chance(0.06):
            text = f"{self.pick(['who is', 'what is', 'name'])} {self.chain(moves)}"
        if last.target.is_value and not last.target.is_number and self.chance(0.1):
            first, second = (self.pick(last.target.names) for _ in range(2))
            if first not in ("yes", "no", "true", "false"):
                text = self.claim(last, of, self.pick([first, f"{first} or {second}"]))
        return [self.lesson(text, moves, lacking=self.chance(0.11))]

    def of_a_class(self) -> list[Lesson]:
        """Asks of "laptops" what the graph says of each laptop."""
        link = self.pick([link for link in self.schema.links if "noun" in link.fields])
        *before, last = moves = self.walk(1 + self.chance(0.25), link.head)
        if self.chance(0.3):  # "does Acme make laptops?"
            back = Move(moves[0].link, not moves[0].backwards)
            verb = Verb(self.pick(back.said("v", "w")))
            text = self.pick([f"{verb.auxiliary} {SUBJECT} {verb.bare}"] * 2)
            text = _fill(text, self.pick([OTHER, f"any {OTHER}", f"a {OTHER}"]))
            return [self.lesson(text, [back, Move(link, False)])]
        of = self.pick(["the @", "@", "your @", "a @"]).replace("@", SUBJECT)
        text = self.question(last, self.phrase(before[0], of) if before else of)
        return [self.lesson(text, [Move(link, True), *moves])]

    def yes_or_no(self) -> list[Lesson]:
        *before, last = moves = self.walk(1 + self.chance(0.2))
        of = self.chain(before) if before else self.name(last.source)
        text = self.claim(last, of, self.name(last.target, OTHER))
        return [self.lesson(text, moves, lacking=self.chance(0.1))]

    def stranger(self) -> list[Lesson]:
        """Asks for a property of some other domain."""
        before = self.walk(1)
        kind = before[0].target if self.chance(0.25) else before.pop().source
        other = self.pick(self.strangers)
        if self.chance(0.25):  # the graph has a price, but no price of shipping
            other = qualified(self.pick(self.schema.moves[kind]).link, self.random)
        if kind.is_value or any(other.resembles(link) for link in self.schema.links):
            return []
        move = Move(Link(kind, other.tail, other.fields), False)
        text = self.question(move, self.chain(before) if before else self.name(kind))
        return [self.lesson(text, [*before, move], lacking=True)]

    def shortcut(self) -> list[Lesson]:
        """Leaves a hop unsaid, as in "what country is the hotel in", or asks for the same."""
        first = self.pick([m for ms in self.schema.moves.values() for m in ms if not m.backwards])
        onward = [m for m in self.schema.moves[first.target] if not m.backwards]
        direct = {move.target for move in self.schema.moves[first.source]}
        larger = [m for m in onward if "is in @" in m.link.said("v") and m.target not in direct]
        if larger and (first.target.wh == "where" or "is in @" in first.link.said("v")):
            moves, turn = [first, self.pick(larger)], self.chance(0.6)
            fields = {"v": [*first.link.fields.get("v", []), "is in @"]}
            leap = Move(Link(first.source, moves[1].target, fields), turn)
            text = self.question(leap, self.name(leap.source))
            return [self.lesson(text, [Move(m.link, True) for m in moves[::-1]] if turn else moves)]
        if self.chance(0.6):
            return self.shortcut()
        role, nouns = self.pick(first.said("n", "i")), plural(self.pick(first.source.nouns))
        forms = [f"which {nouns} have the same {role} as @", f"who shares a {role} with @"]
        text = _fill(self.pick([*forms, f"what else has the same {role} as @"]), SUBJECT)
        return [self.lesson(text, [first, Move(first.link, True)])]

    def conditions(self) -> list[Lesson]:
        """Things of one type that meet conditions, on names or numbers, or a fact about them."""
        kind = self.pick([t for t in self.schema.domain.types if not t.is_value][:3])
        moves = [m for m in self.schema.moves.get(kind, []) if _is_shared(m.link)]
        numeric = [m for m in self.schema.moves.get(kind, []) if m.target.is_number]
        measure = self.pick(numeric) if numeric and self.chance(0.55) else None
        count = self.pick([0, 1, 1, 1, 2] if measure else [1, 2, 2, 2, 2, 3])
        moves.sort(key=lambda move: self.random.random() * (5 - 4 * ("noun" in move.link.fields)))
        named = [Move(move.link, not move.backwards) for move in moves[:count]]
        noun = self.pick([self.pick(kind.nouns), plural(self.pick(kind.nouns))])
        route: list[Move] = []
        early, late, said, unmet = [], [], [], False
        for place, move in enumerate(named):
            before = []
            of = self.name(move.source, OTHER if place else SUBJECT)
            if not move.source.is_value and self.chance(0.15):
                onward = self.pick(
                    [m for m in self.schema.moves[move.source] if _is_shared(m.link)]
                )
                before = [Move(onward.link, not onward.backwards)]
                of = self.chain(before, OTHER if place else SUBJECT)
            route = route or [*before, move]
            if place and not before and not measure and self.chance(0.12):
                of, unmet = self.pick(move.source.names), True  # a name that the graph lacks
            if "noun" in move.link.fields:
                noun = of
            elif "mod" in move.link.fields and " " not in of and self.chance(0.35):
                early.append(of)
            else:
                describing, saying = self._condition(move, of)
                late.append(describing)
                said.append(saying)
        if measure:
            adjective, describing, saying = self._measured(measure)
            if adjective and self.chance(0.6):
                early.insert(0, adjective)
            else:
                late.append(describing)
                said.append(saying)
        elif self.chance(0.06):
            early.insert(0, self.pick(["good", "nice", "other", "different", "current", "known"]))
        order = self.random.sample(range(len(late)), len(late))
        late, said = [late[n] for n in order], [said[n] for n in order]
        things = " ".join([*early, noun, self.pick([" ", " and "]).join(late)])
        if self.chance(0.3):
            onward = self.pick(self.schema.moves.get(kind, []))
            text, route = self.question(onward, f"the {things}"), [*route, onward]
        elif said and self.chance(0.55):
            front = " ".join([*early, noun, *late[:-1]])
            forms = [f"which {front} {said[-1]}", f"how many {front} {said[-1]}"]
            forms.append(
                f"{self.pick(['what', 'which'])} {' '.join([*early, noun])} " + " and ".join(said)
            )
            if noun not in (SUBJECT, OTHER) and not early:
                forms.append(f"{'who' if kind.wh == 'who' else 'what'} {' and '.join(said)}")
            text = self.pick(forms)
        else:
            frames = [f"{self.pick(_COMMANDS)} {self.pick(['a', 'the', 'all', ''])} @", "@"]
            frames += [
                "what is the @",
                "do you have any @",
                "how many @ are there",
                "which is the @",
            ]
            frames += ["what @ do you sell", "any @", "@"] + ["who is the @"] * (kind.wh == "who")
            text = _fill(self.pick(frames), things)
        lessons = [self.lesson(text, route, start=None if named else kind)]
        if unmet:
            return [replace(lessons[0], right=frozenset({()}))]
        if measure:
            if self.chance(0.3):
                text = self._compared(measure)
            for operator in find_operators(text.lower().replace(SUBJECT, OTHER))[:1]:
                lessons.append(self.lesson(operator.clause, [measure], self.chance(0.12), numeric))
        return lessons

    def _condition(self, move: Move, of: str) -> tuple[str, str]:
        """As it follows a noun, and as it ends a sentence."""
        options = []
        for verb in map(Verb, self._some(move, "w", "v")):
            after = self.pick([verb.describing, f"that {verb.one}", f"who {verb.many}"])
            options += [(after, self.pick([verb.one, verb.many]))] * 3
        for role in self._some(move, "i", "n"):
            after = self.pick([f"with {role} @", f"whose {role} is @", f"with @ {role}"])
            options.append((after, self.pick([f"has {role} @", f"have @ as {role}"])))
        for verb in map(Verb, self._some(move, "v", "w")):
            options.append(
                (f"that @ {_fill(verb.one, '')}", f"{verb.auxiliary} @ {_fill(verb.bare, '')}")
            )
        if self._is_only_way(move):
            word = self.pick(["in", "from", "at", "of", "with", "for"])
            options += [(f"{word} @", f"is {word} @")] * 2
        describing, saying = self.pick(options)
        return _fill(describing, of), _fill(saying, of)

    def _measured(self, move: Move) -> tuple[str, str, str]:
        """A superlative or a bound: before a noun if it can be, after one, and as a verb."""
        role, link = self.pick(move.said("n", "i") + move.link.said("r")), move.link
        graded = [pair.split("/") for pair in link.said("lo") + link.said("hi")]
        verbs, value = link.said("by"), self.pick(move.target.names)
        if self.chance(0.55):
            end = self.pick(
                [
                    "highest",
                    "lowest",
                    "largest",
                    "smallest",
                    "most",
                    "least",
                    "best",
                    "longest",
                    "biggest",
                ]
            )
            options = [("", f"with the {end} {role}", f"has the {end} {role}")] * 2
            options += [
                (a, f"that is {a}", self.pick([f"is the {a}", f"is {a}"])) for _, a in graded
            ]
            end = self.pick(["the most", "the least", "least"])
            return self.pick(options + [("", f"that {v} {end}", f"{v} {end}") for v in verbs])
        sign = self.pick(["under", "over", "below", "above", "less than", "more than", "at least"])
        options = [("", f"with a {role} {sign} {value}", f"has a {role} of {sign} {value}")]
        options += [("", f"with {sign} {value} {role}", f"have {sign} {value} of {role}")]
        options += [("", f"that {v} {sign} {value}", f"{v} {sign} {value}") for v in verbs]
        if not value.replace(",", "").replace(".", "").isdigit():
            options += [("", f"{sign} {value}", f"are {sign} {value}")] * 2
        for verb in link.said("v"):
            if verb.endswith((" in @", " on @")) and re.search(r"\d{4}", value):
                dated = f"{Verb(verb).one[:-5]} {self.pick(['before', 'after'])} {value}"
                options.append(("", f"that {dated}", dated))
        value = self.pick([value, OTHER])
        return self.pick(
            options + [("", f"{a} than {value}", f"is {a} than {value}") for a, _ in graded]
        )

    def _compared(self, move: Move) -> str:
        link, role = move.link, self.pick(move.said("n", "i") + move.link.said("r"))
        more = self.pick(
            ["more", "less", "a higher", "a lower", "the bigger", "a better", "the longer"]
        )
        said = [f"is {pair.split('/')[0]}" for pair in link.said("lo") + link.said("hi")]
        said += [f"{verb} {self.pick(['more', 'less'])}" for verb in link.said("by")]
        verb = Verb(self.pick([*said, f"has {more} {role}"]))
        forms = [f"which {verb.one}, @ or @", f"{verb.auxiliary} @ {verb.bare} than @"]
        return _fill(self.pick([*forms, f"@ or @, which one {verb.one}"]), OTHER)

    def lesson(
        self,
        text: str,
        moves: list[Move],
        lacking: bool = False,
        only: list[Move] | None = None,
        start: Type | None = None,
    ) -> Lesson:
        """:param lacking: leave a relation of the walk out of the graph, so that no path is right.
        :param only: the moves to choose from, if not all paths.
        """
        schema, lost = self.schema, None
        if lacking:
            lost = (moves[-1] if self.chance(0.8) else moves[0]).link
            if any(k.fields is not lost.fields and k.resembles(lost) for k in schema.links):
                lost = None

        def onward(kind: Type) -> list[Move]:
            options = only or schema.moves.get(kind, [])
            return [move for move in options if not lost or move.link.fields is not lost.fields]

        def same(move: Move) -> list[Move]:
            """The move, and the others that this very question describes."""
            asked = [q for q in move.said("q", "p") if _fill(q, SUBJECT) == text]
            alike = [m for m in onward(move.source) if set(asked) & set(m.said("q", "p"))]
            return [move, *alike]

        right: list[Path] = [()]
        if not lost:
            right = list(
                product(*([h for m in same(move) for h in schema.hops(m)] for move in moves))
            )
        start = start or moves[0].source
        routes = [[move] for move in onward(start)]
        if not only and SUBJECT in text:
            near: list[list[Move]] = []
            for cut in range(1, min(len(moves), 2) + 1):  # the right beginning, another end
                near += [[*moves[:cut], move] for move in onward(moves[cut - 1].target)]
            for cut in range(len(moves)):  # one hop replaced, or one more put in
                for move in onward(moves[cut].source):
                    for rest in (moves[cut + 1 :], moves[cut:]):
                        fits = [
                            m
                            for m in onward(move.target)
                            if rest and m.link.fields is rest[0].link.fields
                        ]
                        near += [[*moves[:cut], move, m, *rest[1:]] for m in fits] * 2
            for route in self.random.sample(routes, min(len(routes), 6)):
                if options := onward(route[0].target):
                    near.append([*route, self.pick(options)])
            self.random.shuffle(routes)
            self.random.shuffle(near)
            turned = [Move(move.link, not move.backwards) for move in moves]
            hard = [moves[:1], moves[:2], moves[1:], moves[::-1], [*moves, turned[-1]]]
            hard += [[*moves[:n], turned[n], *moves[n + 1 :]] for n in range(len(moves))]
            hard = [
                r
                for r in hard
                if r
                and all(
                    m in onward(k) for m, k in zip(r, [start, *(m.target for m in r)], strict=False)
                )
            ]
            routes = [*hard, *routes[: 20 if len(moves) == 1 else 10], *near]
        paths = dict.fromkeys([(), *right])
        for route in routes:
            if len(route) <= 3 and len(paths) < _PATHS:
                paths[tuple(self.pick(schema.hops(move)) for move in route)] = None
        return Lesson(text if only else self._as_typed(text), tuple(paths), frozenset(right))

    def _as_typed(self, text: str) -> str:
        if self.chance(0.12):
            text = f"{self.pick(_OPENINGS.split('|'))} {text}"
        if self.chance(0.07):
            text = f"{text} {self.pick(_CLOSINGS.split('|'))}"
        words = text.split()
        if self.chance(0.08):
            words = [w for w in words if w not in ("the", "a", "is", "does") or self.chance(0.4)]
        place = self.random.randrange(len(words))
        if self.chance(0.05) and len(word := words[place]) > 5 and word.isalpha():
            slip = self.random.randrange(2, len(word) - 1)
            words[place] = word[:slip] + word[slip + 1 :]
        return " ".join(words)


def lessons(domains: list[Domain], properties: list[Link], random: Random) -> Iterator[Lesson]:
    """Without end. Domains of people come more often: their relations are easy to confuse."""
    nouns = [domain.types[0].nouns[0].title() for domain in domains]
    strangers = properties + [link for domain in domains for link in domain.links[:4]]
    category = next(link.fields for link in properties if link.said("n")[:1] == ["category"])
    weights = [3 if domain.types[0].like == "person" else 1 for domain in domains]
    while True:
        domain = random.choices(domains, weights)[0]
        main = domain.types[0]
        kinds = Type(["category"], [main.nouns[0].title(), *random.sample(nouns, 2)], is_value=True)
        extras = [Link(main, kinds, {**category, "noun": []})] * (random.random() < 0.6)
        extras += [
            Link(main, k.tail, k.fields) for k in random.sample(properties, 1) if k.tail.is_value
        ]
        own = [link for link in domain.links if link.head is main and link.tail.is_value]
        for link in random.sample(own, min(len(own), 3)):  # the like of `weight` and `weight limit`
            words = set(" ".join(link.said("n")[:2]).split())
            alike = [
                k for k in properties if words & set(" ".join(k.said("n") + k.said("r")).split())
            ]
            twin = random.choice([k for k in alike if k.tail.is_value] + [qualified(link, random)])
            extras += [Link(main, twin.tail, twin.fields)] * bool(twin.said("n"))
        asker = Asker(Schema(domain, extras, random), strangers)
        for _ in range(3):
            yield from asker.lessons()
