"""What a walk through the graph found. A writer makes the reply from this alone."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ...walking.layout import Step

Triple = tuple[str, str, str]
NOT_IN_GRAPH = "(not in the graph)"  # the label of a question that has no answer


class Kind(StrEnum):
    """The kinds of reply. The first seven answer from the graph."""

    FACT = "fact"  # `answers` are where the `walks` end: one thing, or a list
    COUNT = "count"  # `answers` is the number, and `members` are what was counted
    YES_NO = "yes_no"  # `answers` is "yes" or "no", to whether the walk reaches `claim`
    EXTREME = "extreme"  # `answers` have the least or most of `measure`, of all that were reached
    COMPARISON = "comparison"  # the same, of the things that the question names
    EACH = "each"  # one question about several subjects: `parts` has a finding for each
    DESCRIPTION = "description"  # `evidence` is a few facts about the subject
    MISSING = "missing"  # the graph lacks the fact; `known` is what it has on the subject
    NO_MATCH = "no_match"  # nothing meets all the conditions
    UNSURE = "unsure"  # the best answer is under the threshold; `known` as for MISSING
    WHICH = "which"  # `mention` fits each of the `choices`
    NO_SUBJECT = "no_subject"  # the question names nothing in the graph
    GREETING = "greeting"  # also the reply to "what can you do?"
    THANKS = "thanks"  # also the reply to a goodbye


class Walk(NamedTuple):
    subject: str
    steps: tuple[Step, ...] = ()


class Bound(NamedTuple):
    """A condition on a number, such as "under $500"."""

    relation: str
    sign: str  # one of <, <=, > and >=
    value: str  # as the question spells it


@dataclass(frozen=True)
class Finding:
    """Every name is spelt as in the graph, and every triple is as stored.

    :param walks: one for each thing that the question names. Several are conditions that hold
        at once. There is none if the question ranges over the whole graph.
    :param answers: best first, and empty unless the graph answers.
    :param total: how many answers there are; `answers` and `members` hold the first few.
    :param evidence: the triples from which `answers` follow, in the order walked.
    :param confidence: the chance that this reading of the question is right.
    :param bounds: further conditions, on the numbers of the answers.
    :param measure: the relation whose numbers were compared.
    :param most: whether the largest number wins, and not the smallest.
    :param values: each compared thing with its value, the winner first.
    :param members: what was counted or, for yes or no, what the walk reached.
    :param claim: the name that a question of yes or no asks about.
    :param known: the relations that the graph has on the subject.
    :param example: a question that this graph can answer.
    """

    kind: Kind
    question: str
    walks: tuple[Walk, ...] = ()
    answers: tuple[str, ...] = ()
    total: int = 0
    evidence: tuple[Triple, ...] = ()
    confidence: float = 0.0
    bounds: tuple[Bound, ...] = ()
    measure: str = ""
    most: bool = False
    values: tuple[tuple[str, str], ...] = ()
    members: tuple[str, ...] = ()
    claim: str = ""
    parts: tuple["Finding", ...] = ()
    known: tuple[Step, ...] = ()
    mention: str = ""
    choices: tuple[str, ...] = ()
    example: str = ""

    @property
    def subjects(self) -> tuple[str, ...]:
        return tuple(walk.subject for walk in self.walks)
