"""What all heads share, and ConceptFlow's: the graph's encoders, the attention and the gate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...nn import CentralGraph, OuterFlow, gated
from ...ops import MASKED, GraphOps, Memory, Segments
from .spelling import Offer

_FACTS, _HIDDEN = 9, 32
_USUAL = 100  # a source of this many concepts is neither lifted nor lowered
# In a graph that training never saw, a central graph of under _FEW concepts is taken for a curated
# one. Until a reply has a neighbour, their odds are multiplied by the shortfall to this power.
_FEW, _CURATED = 25, 3
# A favoured concept's odds are this times the root of its first token's probability, and grow
# by the second number at each step until it is said.
_URGE, _IMPATIENCE = math.log(3), math.log(1.5)


@dataclass(frozen=True)
class Knowledge:
    central: Memory  # g
    flows: Memory  # f
    two_hop: Memory
    lifts: Tensor  # [batch, central and two-hop concepts]
    trust: Tensor  # likewise: the power of the base's probability in the copy score
    urges: Tensor  # likewise: above zero for the neighbours in a curated graph


class Choice(NamedTuple):
    """Where the model is free. All are logarithms."""

    word_share: Tensor  # [rows, 1]
    copies: Tensor  # of beginning each spelling. [rows, spellings]
    scores: Tensor  # of the concepts, before the gate and the strength. [rows, concepts]


class Head(nn.Module):
    """It shares each step between the base and the names that may be copied.

    :param strength: multiplies the odds of copying, except in training.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, ops: GraphOps, lm_size: int, strength: float) -> None:
        super().__init__()
        self.ops, self.strength = ops, strength
        self.register_buffer("mean", torch.zeros(lm_size))  # a base's states have huge outliers
        self.register_buffer("spread", torch.ones(lm_size))

    @torch.no_grad()
    def calibrate(self, states: Tensor) -> None:
        self.mean.copy_(states.mean(0))
        self.spread.copy_(
            states.std(0, correction=0).clamp_min(0.1 * states.std(0, correction=0).mean()) + 1e-6
        )

    def _standard(self, states: Tensor) -> Tensor:
        return (states - self.mean) / self.spread

    @staticmethod
    def _fitting(fits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The base decides among a concept's forms, and has a say in whether the concept fits."""
        peaks = fits.detach().amax(2, keepdim=True)
        # The floor keeps masked scores off the slow path of a CPU's `exp`.
        totals = (shifted := fits - peaks).clamp_min(-50).exp().sum(2, keepdim=True).log()
        possible = peaks[:, :, 0] > MASKED / 2
        return shifted - totals, possible, (peaks + totals)[:, :, 0] * possible

    def _pushed(self, scores: Tensor, said: Tensor) -> Tensor:
        """By the strength, which never urges a repeat."""
        strength = 0.0 if self.training else math.log(self.strength) if self.strength else MASKED
        return scores + torch.where(said, min(strength, 0.0), strength)

    @staticmethod
    def _favoured(fit: Tensor, said: Tensor, times: Tensor) -> Tensor:
        return (fit / 2 + _URGE + _IMPATIENCE * times).masked_fill(said, MASKED)


class GraphHead(Head):
    def __init__(
        self,
        ops: GraphOps,
        *,
        lm_size: int,
        name_size: int,
        hidden_size: int,
        dim: int,
        layers: int,
        strength: float = 1.0,
    ) -> None:
        super().__init__(ops, lm_size, strength)
        self.swapped = False
        self.state = nn.Linear(lm_size, hidden_size)
        self.concepts, self.relations = nn.Linear(name_size, dim), nn.Linear(name_size, dim)
        self.central_graph = CentralGraph(
            ops, hidden_size=hidden_size, dim=dim, num_layers=layers, dropout=0.0
        )
        self.outer_flow = OuterFlow(ops, dim=dim)
        self.queries = nn.Linear(hidden_size, 4 * dim, bias=False)
        self.context = nn.Linear(hidden_size + 3 * dim, hidden_size)
        self.gate = nn.Linear(hidden_size, 2)
        self.salience = nn.Sequential(nn.Linear(_FACTS, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 2))
        self.again = nn.Parameter(torch.tensor(0.0))  # for a concept that has been said
        for layer in (self.concepts, self.relations):
            nn.init.normal_(layer.weight, std=0.3)
        nn.init.normal_(self.queries.weight, std=0.01)
        nn.init.constant_(self.gate.bias, -2.0)

    def _states(self, states: Tensor) -> Tensor:
        """s_t"""
        return F.layer_norm(self.state(self._standard(states)), self.state.bias.shape)

    def encode(self, offer: Offer, vectors: Callable[[Tensor], Tensor], posts: Tensor) -> Knowledge:
        """From the vectors of the names, and the base's state at the end of each prompt."""
        names, relations = vectors(offer.names), vectors(offer.relations)
        graph, memory = offer.graph, self.ops.memory
        central, two_hop = self.concepts(names).split([len(graph.central), len(graph.two_hop)])
        relations = self.relations(relations)
        relations = torch.cat([relations, -relations])
        g = self.central_graph(central, relations, self._states(posts), graph)  # (4)
        f = self.outer_flow(central[graph.flow_nodes], two_hop, relations, graph.outer_edges)  # (5)
        lifts, trust = self.salience(_facts(offer, names)).unbind(2)
        # A source's share is spread over its concepts, so those of a small graph get more each.
        few = _FEW if self.swapped else 1
        sizes = [
            (source.offsets.diff()[:, None].clamp_min(few) / _USUAL)
            .log()
            .expand(-1, source.longest)
            for source in (graph.central, graph.two_hop)
        ]
        shortfall = few / graph.central.offsets.diff()[:, None].clamp(1, few)
        mentioned = F.pad(
            graph.central.pad(graph.zero_hop.to(lifts), 0), (0, graph.two_hop.longest)
        )
        urges = _CURATED * shortfall.log() * (1 - mentioned)
        memories = memory(g, graph.central), memory(f, graph.flows), memory(two_hop, graph.two_hop)
        return Knowledge(*memories, lifts - torch.cat(sizes, 1), (trust + 1.5).sigmoid(), urges)

    def forward(
        self,
        states: Tensor,
        fits: Tensor,
        said: Tensor,
        times: Tensor,
        knowledge: Knowledge,
        rows: Segments,
    ) -> Choice:
        """:param fits: the base's log-probability of each first token. [rows, concepts, forms]
        :param said: [rows, concepts]
        :param times: how many tokens each row has written. [rows, 1]
        """
        s = self._states(states)
        dim = knowledge.central.values.shape[1]
        to_central, to_flows, to_two_hop = self.queries(s).split([dim, 2 * dim, dim], 1)
        reads = knowledge.central.read(to_central, rows), knowledge.flows.read(to_flows, rows)
        context = self.context(torch.cat([s, *reads], 1)).tanh()  # (8 to 13)
        attention = [
            knowledge.central.scores(to_central, rows),
            knowledge.two_hop.scores(to_two_hop, rows),
        ]
        widths = [part.shape[1] for part in attention]
        widths.append(fits.shape[1] - sum(widths))

        forms, possible, fit = self._fitting(fits)
        (fit, fit_favoured), (said, said_favoured) = (
            t.tensor_split([sum(widths[:2])], 1) for t in (fit, said)
        )
        lifts, trust = knowledge.lifts[rows.index], knowledge.trust[rows.index]
        scores = torch.cat(attention, 1) + lifts + trust * fit + self.again * said  # (15)
        urges = knowledge.urges[rows.index]
        pushed = self._pushed(scores, said) + urges * ~(said & (urges > 0)).any(1, keepdim=True)
        favoured = self._favoured(fit_favoured, said_favoured, times)
        offered = torch.cat([pushed, favoured], 1).masked_fill(~possible, MASKED).clamp_min(MASKED)

        gate = F.pad(self.gate(context), (1, 1))
        word_share, copies = gated(
            gate, torch.zeros_like(gate[:, :1]), offered.split(widths, 1), True
        )  # (14)
        return Choice(word_share, (copies[:, :, None] + forms).flatten(1), scores)


def _facts(offer: Offer, names: Tensor) -> Tensor:
    """What holds of a concept in any graph, with a spread of about 1. [batch, concepts, facts]"""
    graph, inner, outer = offer.graph, offer.graph.central_edges, offer.graph.outer_edges
    near = graph.zero_hop.to(names)
    far = near.new_zeros(len(graph.two_hop))

    def padded(values: Tensor) -> Tensor:
        central, two_hop = values.tensor_split([len(near)])
        return torch.cat([graph.central.pad(central, 0), graph.two_hop.pad(two_hop, 0)], 1)

    links = torch.zeros_like(near).index_add(0, inner.targets.index, near[inner.sources.index])
    ways = far.index_add(0, outer.targets.index, far.new_ones(len(outer.targets)))
    mentioned, vectors = padded(torch.cat([near, far])), padded(names)
    rarity = padded(1 / (1 + offer.priors.clamp_min(0).log1p()))
    topic = F.normalize(((mentioned * rarity)[:, None] @ vectors)[:, 0], dim=1)
    most = int(mentioned.sum(1).max()) if mentioned.numel() else 0  # zero-hop concepts come first
    closeness = vectors @ (vectors[:, :most] * mentioned[:, :most, None]).mT
    facts = [
        3 * mentioned,
        2 * padded(torch.cat([near * 0, far + 1])),
        mentioned.sum(1, keepdim=True).log1p().expand_as(mentioned) - 2,
        padded(torch.cat([links, ways])).log1p(),
        padded(offer.priors.clamp_min(0).log1p()) / 2 - 2,
        padded((offer.names != 0).sum(1).clamp(1, 4).to(names).log()) * 2,
        5 * (topic[:, None] @ vectors.mT)[:, 0],
        4 * F.pad(closeness, (0, 1)).amax(2) - 2,
        4 * closeness.sum(2) / mentioned.sum(1, keepdim=True).clamp_min(1),
    ]
    return torch.stack(facts, 2)
