"""The judge's network. Shapes are in pairs of a context and a reply, and the encoder's `dim`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...nn.encoder import Encoder
from .reading import COPIED, LONGEST, SURFACE, Words

KINDS = ("real", "random", "on topic", "echo", "generic", "loop", "garbled")  # of reply

_RANK = 48
_BATCH = 32  # texts of like length
_NARROW, _WIDE = 48, 192


def _layers(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _WIDE), nn.GELU(), nn.Linear(_WIDE, outputs))


class JudgeNetwork(nn.Module):
    """Each text is encoded alone, so systems that answer one context share its vectors."""

    def __init__(self, encoder: str) -> None:
        super().__init__()
        self.encoder = Encoder(encoder, _RANK)
        dim = self.encoder.dim
        self.expect, self.offer = _layers(2 * dim, dim), _layers(dim, dim)
        self.of_post, self.of_reply, self.of_both = (nn.Linear(dim, _NARROW) for _ in range(3))
        self.dropout = nn.Dropout(0.1)
        self.verdict = _layers(3 * _NARROW + 3 + SURFACE, len(KINDS))
        self.direct = nn.Linear(3 + SURFACE, len(KINDS))

    def encode(self, texts: Sequence[Words]) -> Tensor:
        """Vectors of length 1, or 0 for a text without words. [texts, dim]"""
        distinct = sorted({text[:LONGEST] for text in texts} - {()}, key=lambda t: (len(t), t))
        vectors = F.pad(self.encoder.means(distinct, adapted=True, batch=_BATCH), (0, 0, 1, 0))
        rows = {text: row for row, text in enumerate([(), *distinct])}
        return F.normalize(vectors)[[rows[text[:LONGEST]] for text in texts]]

    def expected(self, post: Tensor, earlier: Tensor) -> Tensor:
        """Where a good reply's `offered` vector lies. [pairs, dim]"""
        shift = self.expect(torch.cat([post, earlier], 1))
        return F.normalize(post + earlier / 2 + shift / 4)

    def offered(self, reply: Tensor) -> Tensor:
        return F.normalize(reply + self.offer(reply) / 4)

    def forward(self, post: Tensor, earlier: Tensor, reply: Tensor, surface: Tensor) -> Tensor:
        """The logit of each kind. [pairs, KINDS]"""
        return self._weigh(post, earlier, reply, surface)[0]

    def _weigh(
        self, post: Tensor, earlier: Tensor, reply: Tensor, surface: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits, and the cosine of the expected and the offered vector."""
        expected, offered = self.expected(post, earlier), self.offered(reply)
        cosines = torch.stack([expected * offered, post * reply, earlier * reply], 1).sum(2)
        measures = torch.cat([10 * cosines - 2, 4 * surface - 1], 1)
        scale = self.encoder.dim**0.5  # gives the entries of a unit vector a variance of 1
        gists = [
            self.of_post(scale * post),
            self.of_reply(scale * reply),
            self.of_both(scale**2 * expected * offered / 2),
        ]
        inputs = torch.cat([self.dropout(torch.cat(gists, 1)), measures], 1)
        return self.verdict(inputs) + self.direct(measures), cosines[:, 0]

    def score(self, post: Tensor, earlier: Tensor, reply: Tensor, surface: Tensor) -> Tensor:
        """The chance that a reply is real. A garbled one counts as far as it fits. [pairs]"""
        logits, fit = self._weigh(post, earlier, reply, surface)
        chances = dict(zip(KINDS, logits.softmax(1).T, strict=True))
        own = 1 - surface[:, COPIED]  # or an echo in a scrambled order would score well
        score: Tensor = chances["real"] + fit.clamp(0, 1) * own * chances["garbled"]
        return score
