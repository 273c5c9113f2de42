"""The base and the graph's head as one model. Its saved state holds only what is trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional as F

from ...decoding import Network, Step
from ...nn import Matches, Pending, previous_words, score_spans
from ...nn.spans import last_tokens
from ...ops import MASKED, Segments
from ...vocabulary import NULL, START
from .base import Base, Past
from .chooser import Chooser
from .exact import Exact
from .head import GraphHead
from .pointer import Names, Pointer
from .spelling import Offer
from .subwords import Subwords

_TINY = 1e-20


class Layout(NamedTuple):
    """What is the same for all steps of some rows."""

    rows: Segments
    spellings: Tensor  # [rows, spellings, tokens]
    last: Tensor  # likewise
    firsts: Tensor  # [rows, spellings]
    allowed: tuple[Tensor, Tensor]  # after a token such as a bracket, and after any other


@dataclass
class Encoded:
    prompts: list[list[int]]
    offer: Offer | Names
    exact: Sequence[Exact]
    examples: NDArray[np.intp]  # which one each row reads
    knowledge: Any = None  # it needs the base's first step
    layout: Layout | None = None  # once a step has needed it


class Scores(NamedTuple):
    log_probs: Tensor  # [rows, time], with zeros for padding


class Notes(NamedTuple):
    scores: Tensor  # of the central and two-hop concepts
    copied: Tensor  # each concept's share in the probability of each form's first token
    previous: Tensor  # the probability that the token before this step had
    # What the base alone made of the step.
    states: Tensor
    firsts: Tensor  # its probability of each form's first token
    word: Tensor  # the probability that it gave the token before this step


class State(NamedTuple):
    past: Past
    pending: Pending
    said: Tensor  # [rows, spellings]
    written: Tensor  # [rows, time]
    as_words: Tensor  # the share that `pending.words` has of the base's probabilities. [rows, 1]

    def select(self, rows: Tensor) -> "State":
        pending = Pending(*(part[rows] for part in self.pending))
        return State(self.past.select(rows), pending, *(part[rows] for part in self[2:]))


class ConceptLm(Network):
    opens: Tensor

    def __init__(
        self, base: Base, head: GraphHead | Pointer, subwords: Subwords, chooser: Chooser | None
    ) -> None:
        super().__init__()
        self.base, self.head, self.chooser = base, head, chooser
        opens = torch.zeros(subwords.size, dtype=torch.bool)
        opens[subwords.openers], opens[START] = True, subwords.opens_at_start
        self.register_buffer("opens", opens, persistent=False)

    def encoder(
        self, prompts: list[list[int]], offer: Offer | Names, exact: Sequence[Exact] = ()
    ) -> Encoded:
        return Encoded(prompts, offer, exact, np.arange(len(prompts)))

    def select(self, encoded: Encoded, rows: ArrayLike) -> Encoded:
        return replace(encoded, examples=encoded.examples[np.asarray(rows)], layout=None)

    def force(self, encoded: Encoded, replies: Tensor) -> Scores:
        states, logits = self.base.read([encoded.prompts[i] for i in encoded.examples], replies)
        return self._score(encoded, replies, states, partial(self.base.log_probs, logits))

    def force_again(
        self, encoded: Encoded, replies: Tensor, notes: Sequence[Notes], offered: Tensor
    ) -> Scores:
        """`force` without the base, for beginnings of a reply that it wrote from the same prompt.

        :param notes: of that reply's steps, and of one more.
        :param offered: the spellings at that time, of which `encoded` has some.
        """
        _, _, _, states, firsts, words = map(torch.stack, zip(*notes, strict=True))
        table = torch.cat([words[1:], firsts[:-1]], 1).log().clamp_min(MASKED).to(replies.device)
        columns = replies.new_zeros(self.base.size)
        columns[offered[..., 0].flatten().long()] = torch.arange(1, table.shape[1]).to(columns)
        time = (replies != NULL).nonzero()[:, 1]

        def log_probs(ids: Tensor) -> Tensor:
            return table[time].gather(1, F.pad(columns[ids[:, 1:]], (1, 0)))

        return self._score(encoded, replies, states.to(table)[time], log_probs)

    def _score(
        self, encoded: Encoded, replies: Tensor, states: Tensor, base: Callable[[Tensor], Tensor]
    ) -> Scores:
        """:param base: as `Base.log_probs`, after each of the `states`."""
        real = replies != NULL
        row, time = real.nonzero().T
        rows = self._rows(encoded, encoded.examples[row.cpu().numpy()])
        knowledge = self._encode(encoded, states[time == 0], rows.index[time == 0])
        spellings = encoded.offer.spellings[rows.index]
        allowed = _allowed(spellings, self.opens[previous_words(replies)[real]])
        ids = torch.cat([replies[real][:, None], spellings[..., 0].flatten(1)], 1)
        words, fits = base(ids).tensor_split([1], 1)
        fits = fits.view_as(allowed).masked_fill(~allowed, MASKED)
        matches = Matches.of(spellings.flatten(1, 2), allowed.flatten(1), replies)
        said = matches.said(real).view_as(allowed).any(2)
        choice = self.head(states, fits, said, time[:, None], knowledge, rows)
        return Scores(
            score_spans((words + choice.word_share)[:, 0], _exp(choice.copies), matches, real)
        )

    @torch.no_grad()
    def step(self, words: Tensor, encoded: Encoded, state: State | None) -> Step:
        """The first step reads the prompts in place of the start token."""
        if not encoded.offer.spellings.shape[1]:
            return self._step_alone(words, encoded, state)
        encoded.layout = encoded.layout or self._layout(encoded)
        rows, spellings, last, firsts, by_opening = encoded.layout
        allowed = torch.where(self.opens[words, None, None], *by_opening)
        if state:
            states, logits, past = self.base.step(words, state.past)
            word = state.pending.words.gather(1, words[:, None]) / state.as_words
            previous, mass, alive, free, finished = state.pending.advance(words, spellings, last)
            said, written = state.said | finished, torch.cat([state.written, words[:, None]], 1)
        else:
            states, logits, past = self.base.begin([encoded.prompts[i] for i in encoded.examples])
            encoded.knowledge = self._encode(encoded, states, rows.index)
            mass, free = states.new_zeros(spellings.shape), states.new_ones(len(words), 1)
            alive, said = mass.bool(), mass[:, :, 0].bool()
            previous, word, written = free, free, words[:, None][:, :0]

        as_words = self.base.distribution(logits)
        if any(encoded.exact) and self.head.strength:
            for own, example, ids in zip(as_words, encoded.examples, written.tolist(), strict=True):
                encoded.exact[example].mend(own, ids)
        fits = (own_firsts := as_words.gather(1, firsts)).log().clamp_min(MASKED).view_as(allowed)
        times, was_said = free.new_full(free.shape, written.shape[1]), said.view_as(allowed).any(2)
        choice = self.head(
            states, fits.masked_fill(~allowed, MASKED), was_said, times, encoded.knowledge, rows
        )
        mass[:, :, 0], alive[:, :, 0] = free * _exp(choice.copies), allowed.flatten(1)
        as_words *= (share := (free * choice.word_share.exp()).clamp_min(_TINY))
        copied = torch.where(alive, spellings, -1).flatten(1)  # the kernels skip a -1
        probs = self.head.ops.scatter_copy(as_words, mass.flatten(1), copied, self.base.size)
        shares = (mass[:, :, 0] / probs.gather(1, firsts).clamp_min(1e-30)).view_as(allowed)
        next_state = State(past, Pending(mass, alive, as_words), said, written, share)
        notes = Notes(choice.scores, shares, previous, states, own_firsts, word)
        return Step(probs, notes, next_state)

    def _step_alone(self, words: Tensor, encoded: Encoded, past: Any) -> Step:
        """With no name on offer, there is nothing to copy or explain. The state is the base's."""
        if past is None:
            _, logits, past = self.base.begin([encoded.prompts[i] for i in encoded.examples])
        else:
            _, logits, past = self.base.step(words, past)
        nothing = Notes(*[logits.new_zeros(len(logits), 0)] * len(Notes._fields))
        return Step(self.base.distribution(logits), nothing, past)

    def _encode(self, encoded: Encoded, states: Tensor, examples: Tensor) -> Any:
        offer: Any = encoded.offer
        posts = states.new_zeros(len(encoded.prompts), states.shape[1]).index_put(
            (examples,), states
        )
        return self.head.encode(offer, self.base.name_vectors, posts)

    def _layout(self, encoded: Encoded) -> Layout:
        rows = self._rows(encoded, encoded.examples)
        by_concept = encoded.offer.spellings[rows.index]
        spellings, opens = by_concept.flatten(1, 2).long(), self.opens.new_ones(1)
        allowed = _allowed(by_concept, opens), _allowed(by_concept, ~opens)
        return Layout(rows, spellings, last_tokens(spellings), spellings[:, :, 0].clone(), allowed)

    def _rows(self, encoded: Encoded, examples: NDArray[np.intp]) -> Segments:
        return Segments(examples, len(encoded.prompts)).to(self.opens.device)

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:  # type: ignore[override]
        tuned = {
            name: p.detach() for name, p in self.base.named_parameters("base") if p.requires_grad
        }
        walk = self.chooser.state_dict(prefix="chooser.") if self.chooser else {}
        return {**self.head.state_dict(prefix="head."), **walk, **tuned}

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> None:
        own = self.state_dict()
        if all(name.startswith("chooser.") for name in state_dict):  # it was never trained
            state_dict = own | {name: state_dict[name] for name in own if name in state_dict}
        if differing := state_dict.keys() ^ own.keys():
            raise ValueError(f"it does not fit the base: {min(differing)}")
        self.train()  # takes the old LoRA weights out of the base
        self.base.use_engine()
        super().load_state_dict(state_dict, strict=False)


def _allowed(spellings: Tensor, opened: Tensor) -> Tensor:
    """The bare forms may follow only a token such as a bracket. [rows, concepts, forms]"""
    spaced = torch.arange(spellings.shape[2], device=opened.device) % 2 == 0
    return (spellings[..., 0] != NULL) & (spaced | opened[:, None, None])


def _exp(log_probs: Tensor) -> Tensor:
    """The floor keeps masked scores off the slow path of a CPU's `exp`."""
    return log_probs.clamp_min(-80).exp() * (log_probs > -80)
