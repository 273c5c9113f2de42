"""Applies "cheapest" or "under 2 kg" to the nodes that a walk has reached."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kg import Edges, Ids, Number, read_number

from ...walking.cues import judge_of
from ...walking.layout import Layout, shares
from ...walking.scoring import Scorer, WordScorer, stems_of
from .finding import Bound
from .operators import Operator
from .reach import Reach

_FEW = 1000  # nodes whose numbers are simply all looked up
_MONEY = frozenset("$€£¥₹")


@dataclass(frozen=True)
class Measure:
    """An operator with the relation that it is about.

    :param share: the probability that it is about this one.
    :param rival: the edge to the value of the thing in "lighter than the Aero".
    """

    layout: Layout
    operator: Operator
    step: int
    share: float
    rival: Edges | None = None

    @property
    def relation(self) -> str:
        return self.layout.step(self.step).relation

    @property
    def larger(self) -> bool:
        unit, name = self.layout.unit(self.step), self.layout.names[self.step // 2]
        return self.operator.wants_larger(
            is_date=unit == "date",
            is_time=unit in ("s", "time") or bool(re.search(r"\b(time|age|days)\b", name)),
            is_price=unit in _MONEY or bool(re.search(r"\b(price|cost|fee|rank)", name)),
        )

    @property
    def is_bound(self) -> bool:
        return self.operator.number is not None or self.rival is not None

    @property
    def bound(self) -> Bound:
        sign = (">" if self.larger else "<") + "=" * self.operator.inclusive
        spelt = self.layout.graph.concepts[self.rival.targets[0]] if self.rival else None
        return Bound(self.relation, sign, spelt or self.operator.spelt)

    def edges(self, nodes: Ids) -> Edges:
        """From these nodes to their numbers."""
        edges = self.layout.hops.follow(nodes, self.step)
        return _kept(edges, ~np.isnan(self.layout.hops.numbers[edges.targets]))

    def passing(self, edges: Edges) -> Edges:
        values = self.layout.hops.numbers[edges.targets]
        if not len(values):
            return edges
        if not self.is_bound:
            return _kept(edges, values == (values.max() if self.larger else values.min()))
        limit = self._limit()
        if self.layout.unit(self.step) == "date" and not self.rival and limit % 1 == 0:
            values = np.floor(values)  # June 2020 is not "after 2020"
        passes = values > limit if self.larger else values < limit
        return _kept(edges, passes | ((values == limit) & self.operator.inclusive))

    def apply(self, reach: Reach) -> Reach:
        nodes = reach.nodes
        if len(nodes) > _FEW and not self.is_bound:
            nodes = self._leading(nodes)
        return reach.having(self.passing(self.edges(nodes)))

    def _leading(self, nodes: Ids) -> Ids:
        """A few of very many nodes that include the winners, found from the sorted triples."""
        hops, size = self.layout.hops, _FEW
        triples = hops.numbered(self.step // 2)[:: -1 if self.larger else 1]
        while size < len(nodes):
            heads, _, tails = hops.ends(triples[:size]).T
            ahead = hops.numbers[tails] != hops.numbers[tails[-1]]  # its ties may go on
            held = nodes[np.minimum(nodes.searchsorted(heads), len(nodes) - 1)] == heads
            if (held & ahead).any():
                return np.compress(held, heads)
            size *= 8
        return nodes

    def _limit(self) -> float:
        """In the unit of the graph's numbers, where only one side spells a unit."""
        layout, number = self.layout, self.operator.number
        if self.rival or number is None:
            return float(layout.hops.numbers[self.rival.targets[0]]) if self.rival else np.nan
        sample = layout.graph.concepts[layout.examples(self.step)[0]]
        stored = read_number(sample) or Number(0)
        if number.unit and not stored.unit and number.unit not in _MONEY:
            named = layout.named_unit(self.step)
            return number.value / (named.value if named else _factor(self.operator.spelt))
        if stored.unit and not number.unit and stored.unit not in _MONEY:
            return number.value * _factor(sample)
        return number.value


def _factor(text: str) -> float:
    """What one of the unit in `2.5 kg` is in its base unit."""
    one = read_number(re.sub(r"\d[\d.,]*", "1", text, count=1))
    return one.value if one and one.value else 1.0


def _kept(edges: Edges, kept: NDArray[np.bool_]) -> Edges:
    return Edges(*(column[kept] for column in edges))


def choose_measure(
    layout: Layout, scorer: Scorer, operator: Operator, steps: Iterable[int]
) -> Measure | None:
    """The likeliest of the numeric steps, unless the operator is about none of them."""
    numeric = [step for step in dict.fromkeys(steps) if layout.is_measure(step)]
    unit = ""
    if operator.number is not None:
        unit = "date" if operator.number.is_date else operator.number.unit
    same = [step for step in numeric if unit and layout.unit(step) == unit]
    if unit:
        numeric = same + [step for step in numeric if not layout.unit(step)]
    if not numeric:
        return None
    paths = [(), *((step,) for step in numeric)]
    hops = [tuple(map(layout.hop, path)) for path in paths]
    # A clause of a word or two tells the encoder little, so the words and the unit count as well.
    logits = judge_of(scorer, operator.clause, layout.names)(hops)[0]
    logits += WordScorer().read(operator.clause)(hops)[0] / 2
    same += [
        step
        for step in numeric
        if stems_of(operator.verb) == stems_of(layout.names[step // 2]) != []
    ]
    logits += [6.0 * bool(path and path[0] in same) for path in paths]
    best, share = next(iter(shares(dict(zip(paths, logits.tolist(), strict=True))).items()))
    return Measure(layout, operator, best[0], share) if best else None
