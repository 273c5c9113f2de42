"""Greedy search, beam search and sampling. They give the replies that ParlAI's own would.

Unlike ParlAI's, they drop finished examples from the batch, and break ties by the lowest id.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from ..vocabulary import END, START
from .blocking import Blocks
from .leaders import GROWTH, Leaders
from .penalties import Penalties
from .protocol import Network
from .settings import Decoding

_BARRED = -1e20
# How many tokens of a row are fetched at first, where the number that is needed varies.
_USUAL_NUCLEUS, _USUAL_OFFER = 512, 32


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
        leaders = Leaders(step.probs, settings.temperature, live[0].usual_count)
        going, rows, widths = [], [], [len(one.open) for one in live]
        spans = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]
        leaders.bar([tokens for one in live for tokens in one.barred()])
        for one, span in zip(live, spans, strict=True):
            if (token := one.dictated) is not None:
                leaders.allow_only(span, token)
        for one, span in zip(live, spans, strict=True):
            parents = one.advance(leaders, span, step.notes)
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

    @property
    def _time(self) -> int:
        return len(self.open[0].ids)

    @property
    def _how(self) -> str:
        """The way to choose the next tokens."""
        if (how := self._settings.inference) == "delayedbeam":
            return "beam" if self._time >= self._settings.beam_delay else "topk"
        return how

    @property
    def usual_count(self) -> int:
        """How many of each row's likeliest tokens the next choice will look at."""
        counts = {"topk": self._settings.topk, "rerank": _USUAL_OFFER}
        counts |= dict.fromkeys(("greedy", "beam"), self._settings.beam_size)
        return counts.get(self._how, _USUAL_NUCLEUS)

    @property
    def dictated(self) -> int | None:
        """The next token, while the opening lasts."""
        return self._opening[self._time] if self._time < len(self._opening) else None

    def barred(self) -> list[list[int]]:
        """What may not follow each hypothesis."""
        too_soon = [END] * (self._time < self._shortest)
        return [self._blocks.after(hypothesis.ids) + too_soon for hypothesis in self.open]

    def advance(self, leaders: Leaders, span: slice, notes: Any) -> list[int]:
        """Add a token to each hypothesis, and return the rows that they go on from.

        :param span: the rows of the hypotheses.
        """
        so_far = [_BARRED if h.ids[-1:] == (END,) else h.score for h in self.open]
        choice, grown = self._choose(leaders, span, so_far), []
        rows = [span.start + parent for parent in choice.parents]
        told = leaders.details(rows, choice.tokens) if self._settings.token_details else []
        for number, (parent, token, score) in enumerate(zip(*choice, strict=True)):
            ids, _, trail, details = self.open[parent]
            details = (*details, told[number]) if told else details
            grown.append(Hypothesis((*ids, token), score, (*trail, (notes, rows[number])), details))
        self.open = grown
        self._finished += (h for h in grown if h.ids[-1] == END and h.score > _BARRED)
        self._best_has_ended |= grown[0].ids[-1] == END
        return rows

    def _choose(self, leaders: Leaders, span: slice, so_far: list[float]) -> _Choice:
        how, beams = self._how, self._settings.beam_size
        log_probs, ids = leaders.top(span, leaders.count)
        if how == "greedy":
            return _Choice([0], [ids.item()], [so_far[0] + log_probs.item()])
        before = np.array(so_far, np.float32)
        if how == "beam":
            totals = (log_probs + before[:, None]).ravel()
            owners = np.arange(len(ids)).repeat(ids.shape[1])
            best = np.lexsort((ids.ravel(), owners, -totals))[:beams]
            return _Choice(owners[best].tolist(), ids.ravel()[best].tolist(), totals[best].tolist())
        parents = [beam % len(so_far) for beam in range(beams)]
        if how == "topk":
            scores = torch.from_numpy(log_probs[parents])
            probs = scores.softmax(1)
        else:
            probs, ids = self._nuclei(leaders, span)
            scores = (probs := probs[parents]).log()
            # A draw uses up a random number for each column, as it does in ParlAI.
            probs = F.pad(probs, (0, leaders.width - probs.shape[1]))
        drawn = torch.multinomial(probs, 1, generator=self._random).numpy()[:, 0]
        totals = before[parents] + scores.numpy()[range(beams), drawn]
        return _Choice(parents, ids[parents, drawn].tolist(), totals.tolist())

    def _nuclei(self, leaders: Leaders, span: slice) -> tuple[Any, Any]:
        """For each hypothesis, the probabilities within its nucleus, and their tokens."""
        shares, count = torch.tensor([[self._nucleus(h.ids)] for h in self.open]), leaders.count
        while True:
            log_probs, ids = leaders.top(span, count)
            probs = torch.from_numpy(np.exp(log_probs - leaders.log_totals[span, None]))
            inside = probs.cumsum(1) - probs < shares
            if count >= leaders.width or not inside[:, -1].any():
                probs[:, 1:] *= inside[:, 1:]
                return probs / probs.sum(1, keepdim=True), ids
            count *= GROWTH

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

    def advance(self, leaders: Leaders, span: slice, notes: Any) -> list[int]:
        rows = super().advance(leaders, span, notes)
        kept = [number for number, h in enumerate(self.open) if h.ids[-1] != END]
        if not kept and not self._finished:  # every token was blocked
            self._finished = self.open
        self.open, self._counts = [self.open[n] for n in kept], [self._counts[n] for n in kept]
        return [rows[n] for n in kept]

    def _choose(self, leaders: Leaders, span: slice, so_far: list[float]) -> _Choice:
        choice, counts = _Choice([], [], []), []
        for parent, count in enumerate(self._counts):
            scores = self._offered(leaders.each(span.start + parent), self.open[parent].ids)
            weights = np.exp(np.array([*scores.values()]) - max(scores.values())).tolist()
            for token, n in Counter(self._draws.choices([*scores], weights, k=count)).items():
                choice.parents.append(parent)
                choice.tokens.append(token)
                choice.scores.append(so_far[parent] + scores[token])
                counts.append(n)
        self._counts = counts
        return choice

    def _offered(self, row: Iterable[tuple[float, int]], ids: tuple[int, ...]) -> dict[int, float]:
        """The tokens within the floor of the best, after their penalties."""
        reach, cost = math.log(self._settings.rerank_floor), self._drawing.penalties.after(ids)
        least, scores = -math.inf, {}
        for log_prob, token in row:
            if log_prob < least:  # a penalty could only lower it
                break
            scores[token] = log_prob - cost(token)
            least = max(least, scores[token] + reach)
        return {token: score for token, score in sorted(scores.items()) if score >= least}

    def _scores(self, finished: Sequence[Hypothesis]) -> list[float]:
        """The mutual information of Li et al. (2016), less the penalties."""
        if not (weight := self._settings.rerank_mmi) or len(finished) == 1:
            return super()._scores(finished)
        priors = self._drawing.unprompted([h.ids for h in finished])
        return [h.score - weight * prior for h, prior in zip(finished, priors, strict=True)]
