"""The head of a base that reads its facts. It only decides when a name is copied whole."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops import MASKED, GraphOps, Segments
from .head import Choice, Head

_PACE = 5  # a few numbers have far to go, at the rate of a whole layer
_RECASED = 0.5
_UNTRAINED = -3.0  # the log-odds of copying a name, beside those of the base's beginning it


class Names(NamedTuple):
    """An example's `concepts` are the names on its paths, and then its favoured ones."""

    spellings: Tensor  # [batch, concepts, forms, tokens]
    cues: Tensor  # the walk's logit, and that no path ends there. [batch, names on paths, 2]

    def to(self, device: torch.device) -> "Names":
        return Names(*(part.to(device) for part in self))


class Pointer(Head):
    """With all weights at zero, it follows the base, which is how it runs untrained."""

    def __init__(self, ops: GraphOps, *, lm_size: int, strength: float = 1.0) -> None:
        super().__init__(ops, lm_size, strength)
        self.gate = nn.Parameter(torch.zeros(lm_size))
        self.cues = nn.Parameter(torch.zeros(2))
        self.weights = nn.Parameter(torch.zeros(3))  # the bias, the base's say, having been said

    def encode(self, offer: Names, vectors: Callable[[Tensor], Tensor], posts: Tensor) -> Tensor:
        return _PACE * offer.cues @ self.cues

    def forward(
        self,
        states: Tensor,
        fits: Tensor,
        said: Tensor,
        times: Tensor,
        knowledge: Tensor,
        rows: Segments,
    ) -> Choice:
        count, (bias, trust, again) = knowledge.shape[1], _PACE * self.weights
        _, possible, fit = self._fitting(fits)
        # Two cases may begin with one token, such as a space. Then the graph's own has to win.
        cases = torch.arange(fits.shape[2], device=fits.device) // 2
        forms = (fits - _RECASED * cases).log_softmax(2)
        gate = self._standard(states) @ self.gate * _PACE / len(self.gate) ** 0.5
        scores = knowledge[rows.index] + (1 + trust) * fit[:, :count] + again * said[:, :count]
        pushed = self._pushed(scores + (gate + bias + _UNTRAINED)[:, None], said[:, :count])
        offered = torch.cat([pushed, self._favoured(fit[:, count:], said[:, count:], times)], 1)
        shares = F.pad(offered.masked_fill(~possible, MASKED), (1, 0)).log_softmax(1)
        return Choice(shares[:, :1], (shares[:, 1:, None] + forms).flatten(1), scores)
