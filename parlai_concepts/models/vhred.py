"""VHRED (Serban et al. 2017): HRED with a Gaussian variable for each response."""

import zlib
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

from concept_io import at_least

from ..config import Options, setting
from ..nn import Histories, Hred, HredSizes, TokenScores, TurnEncoding, widened
from ..ops import GraphOps
from ..ops.transfers import on_host, sent
from ..pipelines import Batch, Figure, HierarchicalConfig, HierarchicalPipeline, Loss
from ..pipelines.base import listed
from ..pipelines.hierarchical import PAPER, SMALL, TINY
from ..vocabulary import END, UNKNOWN

LATENT_SIZE = 100
_WORD_DROPOUT = 0.25  # or the decoder would learn to do without the variable


class Gaussian(nn.Module):
    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(input_size, LATENT_SIZE)
        self.moments = nn.Linear(LATENT_SIZE, 2 * LATENT_SIZE)

    def forward(self, inputs: Tensor) -> Normal:
        mean, spread = widened(self.moments(self.hidden(inputs).tanh())).chunk(2, 1)
        return Normal(mean, (0.1 * F.softplus(spread) + 1e-6).sqrt(), validate_args=False)


class Vhred(Hred):
    def __init__(self, sizes: HredSizes, ops: GraphOps, *, dropout: float = 0.0) -> None:
        super().__init__(sizes, ops, dropout=dropout)
        self.prior = Gaussian(sizes.hidden_size)
        self.posterior = Gaussian(sizes.hidden_size + 2 * sizes.turn_size)
        self.latent = nn.Linear(LATENT_SIZE, sizes.hidden_size, bias=False)

    def encoder(self, histories: Histories, sample: bool = False) -> TurnEncoding:
        """From the prior's mean, or from a draw."""
        prior = self.prior(context := self.context(histories))
        return self.condition(context + self.latent(prior.sample() if sample else prior.mean))

    def bound(
        self, histories: Histories, replies: Tensor, noise: Tensor
    ) -> tuple[Tensor, TokenScores]:
        """Both terms of the variational bound: the KL divergence [rows], and the replies' scores.

        :param noise: standard normal. [rows, latent]
        """
        context = self.context(histories)
        turns = [[word for word in reply if word > END] for reply in on_host(replies).tolist()]
        posterior = self.posterior(torch.cat([context, self.turn_encoder(turns, self.embed)], 1))
        encoded = self.condition(context + self.latent(posterior.mean + posterior.stddev * noise))
        return kl_divergence(posterior, self.prior(context)).sum(1), self.force(encoded, replies)

    def embed_reply(self, ids: Tensor) -> Tensor:
        if self.training:
            ids = ids.masked_fill(torch.rand(ids.shape, device=ids.device) < _WORD_DROPOUT, UNKNOWN)
        return super().embed_reply(ids)


@dataclass(frozen=True, kw_only=True)
class VhredConfig(HierarchicalConfig):
    PRESETS: ClassVar[dict[str, Options]] = {
        "small": SMALL,
        "paper": PAPER | {"kl_steps": 75_000},
        "tiny": TINY | {"kl_steps": 100},
    }

    kl_steps: int = setting(
        1000, "VHRED's KL term reaches its full weight after this many steps.", type=at_least(1)
    )
    sample_latent: bool = setting(
        False, "Reply from a random draw of VHRED's latent variable, and not from its mean."
    )


class VhredPipeline(HierarchicalPipeline[VhredConfig]):
    """`ppl` is given the prior's mean. Only training and `elbo_ppl` use the posterior."""

    NAME, CONFIG, NETWORK = "baselines/vhred", VhredConfig, Vhred

    def loss(self, batch: Batch, step: int = 0) -> Loss:
        if self.network.training:
            noise = torch.randn(len(batch.responses), LATENT_SIZE)
            weight = min(1.0, step / self.config.kl_steps)
        else:  # a draw that depends on its example alone
            seeds = (zlib.crc32(ascii(response).encode()) for response in batch.responses)
            draws = [np.random.default_rng(seed).normal(size=LATENT_SIZE) for seed in seeds]
            noise, weight = torch.tensor(np.array(draws), dtype=torch.float32), 1.0
        with self.precision():
            kl, scores = self.network.bound(
                *batch.inputs, self.targets(batch), sent(noise, self.device)
            )
        loss = self.loss_with_latent(batch, weight * kl, scores)
        loss.figures["kl"] = Figure(listed(kl))
        return loss

    def start(self, batch: Batch) -> Any:
        return self.network.encoder(*batch.inputs, sample=self.config.sample_latent)
