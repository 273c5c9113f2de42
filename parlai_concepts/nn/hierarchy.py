"""The recurrent parts of hierarchical models."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops import GraphOps
from ..ops.transfers import sent, sent_together
from ..vocabulary import END, START
from .histories import Histories, padded
from .indexing import taken
from .recurrent import SteppedGRU, TimeMajor, project_inputs, run_gru, step_weights


class TurnEncoder(nn.Module):
    """A bidirectional GRU, pooled by the maximum over time."""

    def __init__(self, ops: GraphOps, *, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.ops = ops
        self.forwards = nn.GRU(embedding_size, hidden_size)
        self.backwards = nn.GRU(embedding_size, hidden_size)

    def forward(self, turns: Sequence[Sequence[int]], embed: Callable[[Tensor], Tensor]) -> Tensor:
        """Each turn gets an end token, so it may be empty. [turns, 2 * hidden]"""
        return _pooled(*self._run(turns, embed))

    def with_states(
        self, turns: Sequence[Sequence[int]], embed: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """And the states of all tokens, turn after turn. [tokens, 2 * hidden]"""
        layout, (ahead, back) = run = self._run(turns, embed)
        lengths = np.array(list(map(len, turns)))
        rows, steps = (np.arange(layout.shape[1]) <= lengths[:, None]).nonzero()
        places = [torch.from_numpy(part) for part in (rows, steps, lengths[rows] - steps)]
        turn, forwards, backwards = sent_together(places, ahead.device)
        sides = [layout.pad(ahead)[turn, forwards], layout.pad(back)[turn, backwards]]
        return _pooled(*run), torch.cat(sides, 1)

    def _run(
        self, turns: Sequence[Sequence[int]], embed: Callable[[Tensor], Tensor]
    ) -> tuple[TimeMajor, list[Tensor]]:
        device = next(self.parameters()).device
        ahead = padded([[*turn, END] for turn in turns], device)
        back = padded([[END, *turn[::-1]] for turn in turns], device)
        layout, sides = TimeMajor(ahead), ((self.forwards, ahead), (self.backwards, back))
        return layout, [run_gru(self.ops, g, embed(layout.pack(w)), layout)[0] for g, w in sides]


def _pooled(layout: TimeMajor, sides: Sequence[Tensor]) -> Tensor:
    """A state is above -1, so after the shift no padding wins."""
    return torch.cat([layout.pad(states + 1).max(1).values - 1 for states in sides], 1)


class ContextEncoder(nn.Module):
    """A GRU over the turns. One run along a conversation gives the contexts of all its replies."""

    def __init__(self, ops: GraphOps, *, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.ops = ops
        self.gru = nn.GRU(input_size, hidden_size)

    def forward(self, turns: Tensor, histories: Histories) -> Tensor:
        """[turns, input] -> [rows, hidden]"""
        chains = sent(padded(histories.chains, torch.device("cpu"), fill=-1) + 1, turns.device)
        layout = TimeMajor(chains)
        inputs = taken(turns, layout.pack(chains) - 1)
        states, _, _ = run_gru(self.ops, self.gru, inputs, layout)
        chain, length = sent(torch.tensor(histories.rows), turns.device).unbind(1)
        return layout.pad(states)[chain, length - 1]


class ConditionedDecoder(nn.Module):
    """A GRU that sees the context vector in its first state, its inputs and its outputs."""

    def __init__(self, ops: GraphOps, *, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.ops = ops
        self.start = nn.Linear(hidden_size, hidden_size)
        self.widths = [embedding_size, hidden_size]
        self.conditions = nn.Linear(hidden_size, sum(self.widths))
        self.gru = nn.GRU(2 * embedding_size, hidden_size)

    def begin(self, context: Tensor) -> tuple[Tensor, Tensor]:
        """The first state [rows, hidden], and the conditions [rows, embedding + hidden]."""
        return self.start(context).tanh(), self.conditions(context)

    def forward(
        self, embedded: Tensor, conditions: Tensor, start: Tensor, layout: TimeMajor
    ) -> Tensor:
        """The features that follow each word. All but `start` are packed. [tokens, hidden]"""
        to_input, to_output = conditions.split(self.widths, 1)
        inputs = torch.cat([embedded, to_input], 1)
        states, _, _ = run_gru(self.ops, self.gru, inputs, layout, [start])
        return states.add(to_output)

    def stepper(self) -> SteppedGRU:
        return SteppedGRU(self.ops, step_weights(self.gru))

    def step(
        self, stepper: SteppedGRU, embedded: Tensor, conditions: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The features and the state that follow one word of each row."""
        to_input, to_output = conditions.split(self.widths, 1)
        projected = project_inputs(self.gru, torch.cat([embedded, to_input], 1))
        (state,) = stepper.step(projected, [state])
        return state + to_output, state


def previous_words(sequences: Tensor) -> Tensor:
    """What a decoder has just read at each place. [rows, time]"""
    return F.pad(sequences[:, :-1], (1, 0), value=START)
