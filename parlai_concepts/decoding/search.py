"""Greedy search, beam search and sampling. They give the replies that ParlAI's own would.

Unlike ParlAI's, they drop finished examples from the batch, and break ties by the lowest id.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..ops import MASKED
from ..vocabulary import END, START
from .blocking import Blocks
from .penalties import Penalties
from .protocol import Network
from .settings import Decoding

_BARRED = -1e20


class Hypothesis(NamedTuple):
    ids: tuple[int, ...]  # a finished one ends in the end token
    score: float  # its log-probability. A finished one's has the penalty for length.
    trail: tuple[tuple[Any, int], ...]  # for each token, its step's notes and its row in them
    details: tuple[dict[str, float], ...]  # if asked for, each token's log-probability and rank

    def notes(self, time: int) -> Any:
        """What the network noted at the step that chose `ids[time]`."""
        notes, row = self.trail[time]
        return type(notes)(*(part[row].cpu() for part in notes))


class _Choice(NamedTuple):
    parents: list[int]
    tokens: list[int]
    scores: list[float]  # of the hypotheses with these tokens added


class Drawing(NamedTuple):
    """What `--inference rerank` needs of one example."""

    penalties: Penalties
    seed: str
    unprompted: Callable[[Sequence[Sequence[int]]], list[float]]  # log p(reply | no context)


@torch.no_grad()
def search(
    network: Network,
    encoded: Any,
    settings: Decoding,
    blocks: Sequence[Blocks],
    longest: int,
    *,
    full_stops: Collection[int] = (),
    openings: Sequence[Sequence[int]] = (),
    watch: Callable[[int, Sequence[int]], bool] | None = None,
    drawings: Sequence[Drawing] = (),
) -> list[list[Hypothesis]]:
    """Each example's finished hypotheses, best first.

    :param blocks: one for each example.
    :param full_stops: the ids that end a sentence.
    :param openings: for each example, the ids that its reply must begin with.
    :param watch: after each step it gets an example's number, and the ids that its reply is now
        sure to begin with. If it answers False, that reply ends.
    :param drawings: one for each example, with `--inference rerank`.
    """
    device, searches = next(network.parameters()).device, list[_Search]()
    for row, own in enumerate(blocks):
        given = row, settings, own, full_stops, openings[row] if openings else ()
        drawn = settings.inference == "rerank"
        searches.append(_Draws(drawings[row], *given) if drawn else _Search(*given))
    # All beams of an example start alike, so the first step needs one row for each example.
    live, words, state = searches, [START] * len(searches), None
    for _ in range(longest):
        step = network.step(torch.tensor(words, device=device), encoded, state)
        log_probs = step.probs.log_().clamp_min_(MASKED)
        if settings.temperature != 1:
            log_probs = (log_probs / settings.temperature).log_softmax(1)
        going, rows, widths = [], [], [len(one.open) for one in live]
        starts = accumulate(widths, initial=0)
        for one, own, start in zip(live, log_probs.cpu().split(widths), starts, strict=False):
            parents = one.advance(own, step.notes, start)
            if not one.done and (not watch or watch(one.example, one.settled)):
                going.append(one)
                rows += parents
        if not going:
            break
        state = step.state
        if [len(one.open) for one in going] != widths:
            encoded = network.select(encoded, rows)
        if rows != list(range(len(words))):
            state = state.select(torch.tensor(rows, device=device))
        live, words = going, [h.ids[-1] for one in going for h in one.open]
    return [one.ranked() for one in searches]


class _Search:
    """The hypotheses of one example."""

    def __init__(
        self,
        example: int,
        settings: Decoding,
        blocks: Blocks,
        stops: Collection[int],
        opening: Sequence[int],
    ) -> None:
        self.example, seed = example, settings.sampling_seed
        self._random = None if seed is None else torch.Generator().manual_seed(seed)
        self._settings, self._blocks, self._stops, self._opening = settings, blocks, stops, opening
        self._shortest = 1 if settings.inference == "greedy" else max(1, settings.beam_min_length)
        self.open = [Hypothesis((), 0.0, (), ())]
        self._finished: list[Hypothesis] = []
        self._best_has_ended = False

    @property
    def done(self) -> bool:
        return self._best_has_ended and len(self._finished) >= self._settings.beam_size

    @property
    def settled(self) -> Sequence[int]:
        """What all hypotheses begin with. The newest token may yet give way to the end token."""
        steps = zip(*(h.ids[:-1] for h in (*self.open, *self._finished)), strict=False)
        return [ids[0] for ids in takewhile(lambda ids: len(set(ids)) == 1, steps)]

    def advance(self, log_probs: Tensor, notes: Any, first_row: int) -> list[int]:
        """Add a token to each hypothesis, and return the rows that they go on from.

        :param log_probs: [hypotheses, width]. What is blocked is overwritten.
        """
        time = len(self.open[0].ids)
        for row, hypothesis in zip(log_probs.numpy(), self.open, strict=True):
            if time < len(self._opening):
                row[: self._opening[time]] = row[self._opening[time] + 1 :] = MASKED
            row[self._blocks.after(hypothesis.ids) + [END] * (time < self._shortest)] = _BARRED
        so_far = [_BARRED if h.ids[-1:] == (END,) else h.score for h in self.open]
        choice, grown = self._choose(log_probs, so_far, time), []
        for parent, token, score in zip(*choice, strict=True):
            ids, _, trail, details = self.open[parent]
            if self._settings.token_details:
                details = (*details, _details(log_probs[parent], token))
            trail = (*trail, (notes, first_row + parent))
            grown.append(Hypothesis((*ids, token), score, trail, details))
        self.open = grown
        self._finished += (h for h in grown if h.ids[-1] == END and h.score > _BARRED)
        self._best_has_ended |= grown[0].ids[-1] == END
        return [first_row + parent for parent in choice.parents]

    def _choose(self, log_probs: Tensor, so_far: list[float], time: int) -> _Choice:
        settings, how = self._settings, self._settings.inference
        if how == "greedy":
            token = int((row := log_probs.numpy()[0]).argmax())  # NumPy's is vectorised
            return _Choice([0], [token], [so_far[0] + float(row[token])])
        if how == "beam" or (how == "delayedbeam" and time >= settings.beam_delay):
            return _best(log_probs + torch.tensor(so_far)[:, None], settings.beam_size)
        parents = [beam % len(so_far) for beam in range(settings.beam_size)]
        if how in ("topk", "delayedbeam"):
            scores, ids = log_probs[parents].topk(min(settings.topk, log_probs.shape[1]))
            probs = scores.softmax(1)
        else:
            probs, ids = log_probs[parents].softmax(1).sort(descending=True)
            shares = torch.tensor([[self._nucleus(self.open[parent].ids)] for parent in parents])
            probs[:, 1:] *= (probs.cumsum(1) - probs < shares)[:, 1:]
            probs /= probs.sum(1, keepdim=True)
            scores = probs.log()
        drawn = torch.multinomial(probs, 1, generator=self._random)
        totals = torch.tensor(so_far)[parents] + scores.gather(1, drawn)[:, 0]
        return _Choice(parents, ids.gather(1, drawn)[:, 0].tolist(), totals.tolist())

    def _nucleus(self, ids: tuple[int, ...]) -> float:
        """The share of the probability to sample from (Lee et al. 2022 for the factual kind)."""
        settings = self._settings
        if settings.inference == "nucleus" or not ids:
            return settings.topp
        stops = (end for end, i in enumerate(ids, 1) if i in self._stops and settings.p_reset)
        decay = settings.lambda_decay ** max(0, len(ids) - max(stops, default=0) - 1)
        return max(settings.omega_bound, settings.topp * decay)

    def ranked(self) -> list[Hypothesis]:
        """With the penalty for length of Wu et al. (2016). If none has ended, the best is cut."""
        finished = self._finished or [h._replace(ids=(*h.ids[:-1], END)) for h in self.open[:1]]
        power, scores = self._settings.beam_length_penalty, self._scores(finished)
        scored = (
            h._replace(score=score / ((2 + len(h.ids)) / 6) ** power)
            for h, score in zip(finished, scores, strict=True)
        )
        return sorted(scored, key=lambda hypothesis: -hypothesis.score)

    def _scores(self, finished: Sequence[Hypothesis]) -> list[float]:
        return [h.score for h in finished]


class _Draws(_Search):
    """Samples that have been alike so far share a hypothesis, and those that have ended go."""

    def __init__(self, drawing: Drawing, *given: Any) -> None:
        super().__init__(*given)
        self._drawing, self._draws = drawing, random.Random(drawing.seed)
        self._counts = [self._settings.rerank_samples]  # of the samples in each open hypothesis

    @property
    def done(self) -> bool:
        return not self.open

    def advance(self, log_probs: Tensor, notes: Any, first_row: int) -> list[int]:
        rows = super().advance(log_probs, notes, first_row)
        kept = [number for number, h in enumerate(self.open) if h.ids[-1] != END]
        if not kept and not self._finished:  # every token was blocked
            self._finished = self.open
        self.open, self._counts = [self.open[n] for n in kept], [self._counts[n] for n in kept]
        return [rows[n] for n in kept]

    def _choose(self, log_probs: Tensor, so_far: list[float], time: int) -> _Choice:
        choice, counts = _Choice([], [], []), []
        for parent, (row, count) in enumerate(zip(log_probs.numpy(), self._counts, strict=True)):
            scores = self._offered(row, self.open[parent].ids)
            weights = np.exp(np.array([*scores.values()]) - max(scores.values())).tolist()
            for token, n in Counter(self._draws.choices([*scores], weights, k=count)).items():
                choice.parents.append(parent)
                choice.tokens.append(token)
                choice.scores.append(so_far[parent] + scores[token])
                counts.append(n)
        self._counts = counts
        return choice

    def _offered(self, row: Any, ids: tuple[int, ...]) -> dict[int, float]:
        """The tokens within the floor of the best, after their penalties."""
        reach = math.log(self._settings.rerank_floor)
        cost, likeliest = self._drawing.penalties.after(ids), int(row.argmax())
        least, scores = float(row[likeliest]) - cost(likeliest) + reach, {}
        near = np.flatnonzero(row >= np.float32(least))
        for token in near[np.argsort(-row[near])].tolist():
            if float(row[token]) < least:  # a penalty could only lower it
                break
            scores[token] = float(row[token]) - cost(token)
            least = max(least, scores[token] + reach)
        return {token: score for token, score in sorted(scores.items()) if score >= least}

    def _scores(self, finished: Sequence[Hypothesis]) -> list[float]:
        """The mutual information of Li et al. (2016), less the penalties."""
        if not (weight := self._settings.rerank_mmi) or len(finished) == 1:
            return super()._scores(finished)
        priors = self._drawing.unprompted([h.ids for h in finished])
        return [h.score - weight * prior for h, prior in zip(finished, priors, strict=True)]


def _best(scores: Tensor, count: int) -> _Choice:
    """A step of beam search.

    Concepts without a vector of their own can tie exactly. `topk` orders ties by the width of the
    scores, which depends on the other examples of the batch, so they are ordered again here.
    """
    flat, width = scores.flatten(), scores.shape[1]
    leading = (~(flat < flat.topk(count).values[-1])).nonzero()[:, 0]
    best = leading[flat[leading].argsort(descending=True, stable=True)[:count]]
    return _Choice((best // width).tolist(), (best % width).tolist(), flat[best].tolist())


def _details(log_probs: Tensor, token: int) -> dict[str, float]:
    normal = log_probs.log_softmax(0)
    return {
        "token_logprob": normal[token].item(),
        "token_rank": int((normal > normal[token]).sum()),
    }
