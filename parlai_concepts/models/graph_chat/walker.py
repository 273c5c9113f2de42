"""From a conversation to a finding: the way into graph_chat's engine."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from kg import Graph

from ...walking.layout import Layout
from ...walking.pausing import pause
from ...walking.scoring import Scorer, plain_words, stems_of, words_of
from . import dialogue
from .finding import Finding, Kind, Walk
from .linking import MOST_CHARACTERS, Reader
from .reading import Asked
from .solver import Solver
from .telling import Answer, joined
from .writers import question_about

THRESHOLD = 0.75
TURNS = 8  # of the user's, that a follow-up can reach back through
_GREETING = re.compile(
    r"((hi|hello|hey|hiya|howdy|yo|greetings|good (morning|afternoon|evening|day))"
    r"( there| bot| again)? ?)?"
    r"(how are you( doing| today)?|(can you )?help( me)?|(who|what) are you|what 's up"
    r"|what (can|do) you (do|know|answer|tell me|help( me)? with)( about)?"
    r"|what can i ask( you)?( about)?)?"
)
_THANKS = re.compile(
    r"((okay|ok|great|cool|nice|perfect|awesome|alright|got it|i see|many|thank you|thanks|thx"
    r"|cheers|a lot|so much|very much|for (the|your) help|that 's (all|it|great|helpful)"
    r"|bye|goodbye|see you|good night|good|no|never mind)( |$))+"
)
_SMALL_TALK = (Kind.GREETING, Kind.THANKS)


class Walker:
    """Answers from one graph. It keeps nothing of a conversation: each call brings its history.

    :param threshold: the least confidence at which an answer is given.
    """

    def __init__(self, graph: Graph, scorer: Scorer, threshold: float = THRESHOLD) -> None:
        self.layout, self.scorer, self.threshold = Layout(graph), scorer, threshold
        self.reader, self.solver = Reader(self.layout), Solver(self.layout, scorer)
        # A follow-up works out the turns before it again, unless they are still here.
        self._earlier = lru_cache(maxsize=256)(self._answer)

    def answer(self, text: str, history: Sequence[str] = ()) -> Finding:
        """:param history: the earlier turns of both sides, of which the last is our own."""
        turns = tuple(turn[:MOST_CHARACTERS] for turn in (*history[-2::-2][:TURNS][::-1], text))
        return replace(self._answer(turns).finding, question=text)

    def _answer(self, turns: tuple[str, ...]) -> Answer:
        text = turns[-1]
        said = " ".join(words_of(text))
        if _GREETING.fullmatch(said):
            return Answer(Finding(Kind.GREETING, text, example=self.example), Asked(""))
        if _THANKS.fullmatch(said):
            return Answer(Finding(Kind.THANKS, text), Asked(""))
        asked, meanings = self.reader.read(text), []
        if dialogue.needs_context(asked) and (last := self._last(turns[:-1])):
            meanings = dialogue.meanings(asked, text, last, self.layout)
        best, *others = map(self._solve, meanings or [asked])
        for other in others:  # a less likely meaning has to be answered much more surely
            if _sureness(other.finding, text) > _sureness(best.finding, text) + 0.25:
                best = other
        return best

    def _last(self, turns: tuple[str, ...]) -> Answer | None:
        """The latest turn that was no small talk."""
        answers = (self._earlier(turns[:end]) for end in range(len(turns), 0, -1))
        return next((one for one in answers if one.finding.kind not in _SMALL_TALK), None)

    def _solve(self, asked: Asked) -> Answer:
        pause()
        return self._calibrated(self.solver.solve(self.reader.with_flags(asked)))

    def _calibrated(self, answer: Answer) -> Answer:
        """Turns the share into a confidence, and holds back what is under the threshold."""
        finding = answer.finding
        if finding.kind == Kind.NO_SUBJECT:
            return replace(answer, finding=replace(finding, example=self.example))
        if finding.kind == Kind.EACH:
            parts = [self._calibrated(replace(answer, finding=part)) for part in finding.parts]
            return replace(answer, finding=joined(answer.asked, parts).finding)
        if finding.kind in (Kind.MISSING, Kind.NO_MATCH):
            if finding.confidence < 0.5:  # the graph may well have it
                return self.solver.tell.unsure(answer.asked, finding)
        elif 0 < finding.confidence < 1:
            finding = replace(finding, confidence=self.scorer.confidence(finding.confidence))
            if finding.confidence < self.threshold:
                return self.solver.tell.unsure(answer.asked, finding)
        return replace(answer, finding=finding)

    @cached_property
    def example(self) -> str:
        """A question that this graph answers, found by trying its commonest relations."""
        layout, names = self.layout, self.layout.graph.concepts
        forwards = range(0, 2 * len(layout.names), 2)
        common = sorted(forwards, key=lambda step: -layout.hops.relation(step // 2).heads)[:8]
        # What a thing costs makes a better example than what it is.
        for step in sorted(
            common, key=lambda step: (not layout.is_measure(step), layout.prominence(step))
        ):
            for subject in layout.examples(step ^ 1)[:2]:
                question = question_about(names[subject], layout.step(step))
                finding = self.solver.solve(self.reader.read(question)).finding
                sure = self.scorer.confidence(finding.confidence) >= self.threshold
                walked = finding.walks == (Walk(names[subject], (layout.step(step),)),)
                if finding.answers and sure and walked and len(question) < 100:
                    return question
        return f"Tell me about {names[layout.examples(common[0] ^ 1)[0]]}."


def _sureness(finding: Finding, text: str) -> float:
    """That the graph lacks a fact that such a thing may have shows that this thing was meant."""
    fits = finding.answers or (finding.kind == Kind.MISSING and finding.walks[0].steps)
    relations = [step.relation for walk in finding.walks for step in walk.steps]
    is_named = set(stems_of(text)).intersection(stems_of(plain_words(" ".join(relations))))
    return finding.confidence + 0.3 * bool(is_named) if fits else 0
