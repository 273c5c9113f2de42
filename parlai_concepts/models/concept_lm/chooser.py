"""Learns which of a walk's routes a response takes. Untrained, it keeps the walk's own order."""

import math
import random
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from concept_io import progress
from kg import Triple, concept_key

from ...walking.model import PathModel
from .walk import CUES, HASHED, TURNS, Options, Walk

_WIDTH = 64
_EPOCHS, _BATCH, _FEWEST_STEPS = 6, 16, 60


class Lesson(NamedTuple):
    options: Options
    taken: Tensor  # [routes], 1 for those that the response takes


class Chooser(nn.Module):
    """:param scorer: `graph_chat`'s. It is never trained here."""

    def __init__(self, scorer: PathModel | None) -> None:
        super().__init__()
        self.scorer, dim = scorer, scorer.encoder.dim if scorer else HASHED
        self.cues = nn.Linear(CUES, _WIDTH)
        self.turns = nn.Parameter(0.3 * torch.randn(2 * dim, 2 * _WIDTH))
        self.relations = nn.Parameter(0.3 * torch.randn(dim, 4 * _WIDTH))  # each end, each way
        self.asked = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.verdict = nn.Sequential(
            nn.GELU(), nn.Linear(_WIDTH, _WIDTH), nn.GELU(), last := nn.Linear(_WIDTH, 2)
        )
        for weights in last.parameters():
            nn.init.zeros_(weights)
        self.requires_grad_(False).eval()

    def forward(self, options: Options, dropout: float = 0.0) -> Tensor:
        """The logit that the response takes each route. [routes]"""
        _, *parts = vars(options).values()
        priors, cues, turns, relations, steps = (part.to(self.turns.device) for part in parts)
        mood, query = (F.dropout(turns, dropout) @ self.turns).chunk(2)
        ends = (F.dropout(relations, dropout) @ self.relations).view(-1, 2, _WIDTH)
        hops = ends[steps[:, 0], 0] + ends[steps[:, 1], 1]
        found = self.verdict(self.cues(cues) + mood + hops + self.asked(query * hops))
        logits: Tensor = priors * (1 + found[:, 0]) + 3 * found[:, 1]
        return logits

    def train(self, mode: bool = True) -> "Chooser":
        return super().train(False)

    def fit(self, lessons: Sequence[Lesson]) -> None:
        own = [p for name, p in self.named_parameters() if not name.startswith("scorer.")]
        steps = max(_FEWEST_STEPS, math.ceil(_EPOCHS * len(lessons) / _BATCH))
        optimiser = torch.optim.AdamW([p.requires_grad_() for p in own], weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
        draws = random.Random(0)
        for _ in progress(range(steps), "Teaching the walk", "steps"):
            batch = draws.choices(lessons, k=_BATCH)
            loss = torch.stack([_loss(self(one.options, dropout=0.2), one) for one in batch]).sum()
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(own, 1.0)
            optimiser.step()
            schedule.step()
        self.requires_grad_(False).zero_grad()


def _loss(logits: Tensor, lesson: Lesson) -> Tensor:
    """Of the routes to one concept, such as a temperature of two days, one is enough."""
    taken = lesson.taken > 0
    ends = torch.tensor([route.nodes[-1] for route in lesson.options.routes])[taken]
    rivals = ends.unique()[:, None] == ends
    missed = F.logsigmoid(-logits)
    all_missed = (missed[taken] * rivals).sum(1).clamp_max(-1e-20)
    return torch.sub(-missed[~taken].sum(), (-all_missed.expm1()).log().sum())


def spelled_out(walk: Walk, options: Options, turns: Sequence[str], response: str) -> list[bool]:
    """The routes that end in the response, and pass only what has been named."""
    said = walk.named(response)
    known = said.union(*map(walk.named, turns[-TURNS:]))
    return [r.nodes[-1] in said and known.issuperset(r.nodes[1:]) for r in options.routes]


def taken_by(
    walk: Walk,
    options: Options,
    turns: Sequence[str],
    response: str,
    annotated: Iterable[Sequence[Triple]] = (),
) -> Tensor:
    """The annotated routes, or else those spelled out, and any to what is new and has none."""
    if paths := set(map(_key, annotated)):
        taken = [_key(walk.triples(route)) in paths for route in options.routes]
    else:
        ends = [route.nodes[-1] for route in options.routes]
        taken = spelled_out(walk, options, turns, response)
        rest = walk.named(response).difference(
            compress(ends, taken), *map(walk.named, turns[-TURNS:])
        )
        taken = [sure or end in rest for end, sure in zip(ends, taken, strict=True)]
    return torch.tensor(taken, dtype=torch.float32)


def _key(path: Sequence[Triple]) -> frozenset[tuple[str, ...]]:
    return frozenset(tuple(map(concept_key, triple)) for triple in path)
