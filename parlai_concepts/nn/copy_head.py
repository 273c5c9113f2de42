"""One normalised distribution over the vocabulary and an example's own concepts.

A gate weighs the sources: the vocabulary, and each set of candidates to copy. A word's
probability is the sum over all sources that hold it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops import MASKED, GraphOps, dense
from ..ops.calls import first_order
from ..vocabulary import UNKNOWN
from ._products import Int8Linear, Linear, PackedWeight, product
from .indexing import add_in_rows
from .precision import in_few_shapes, lowered, narrowed, widened

_FLOOR = -50.0


class Candidates(NamedTuple):
    """One source's offer to each row."""

    scores: Tensor  # [rows, longest], MASKED for padding
    ids: Tensor  # [rows, longest]; from `words` up outside the vocabulary, -1 for padding


class TokenScores(NamedTuple):
    """What the model makes of each target token."""

    log_probs: Tensor
    folded_log_probs: Tensor  # with all ids outside the vocabulary counted as the unknown word
    correct: Tensor  # True where no other token is likelier
    # Only in evaluation: the first set of candidates that has the token, counted from 1, or 0
    # for the vocabulary; and the token's log-probability within it.
    source: Tensor
    source_log_probs: Tensor


def _softmax_in_place(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The probabilities, in the logits' buffer; the log-partition; and the largest logit."""
    peaks = widened(logits.amax(1, keepdim=True))
    probs = torch.softmax(logits, 1, out=logits)
    return probs, peaks - widened(probs.amax(1, keepdim=True)).log(), peaks


class _WordLogits(torch.autograd.Function):
    """The vocabulary's log-partition and a few picked logits, in one buffer [rows, words].

    The buffer is by far the largest of a training step, so both passes work on it in place.
    If `fused`, each reads it once, in a CPU's kernel.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, picks: Tensor, fused: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        features, weight = in_few_shapes(narrowed(features)), narrowed(weight)
        buffer = product(features, weight.T, narrowed(bias))
        picked = widened(buffer.gather(1, picks))  # which also checks their range
        ctx.fused = fused and buffer.dtype in (torch.float32, torch.bfloat16)
        if ctx.fused:
            partition, peaks = dense.log_partitions(buffer[: len(picks)])
        else:
            _, partition, peaks = _softmax_in_place(buffer[: len(picks)])
        ctx.save_for_backward(features, weight, picks, buffer, partition)
        ctx.mark_non_differentiable(peaks)
        return partition, picked, peaks

    @staticmethod
    @first_order
    def backward(
        ctx: Any, grad_partition: Tensor, grad_picked: Tensor, _: Tensor
    ) -> tuple[Tensor | None, ...]:
        features, weight, picks, grad, partition = ctx.saved_tensors
        grad[len(picks) :] = 0  # as any change in place, this bars a second backward pass
        real = grad[: len(picks)]
        if ctx.fused:
            grad_bias = dense.logit_gradients(real, partition, grad_partition, picks, grad_picked)
        else:  # it holds the probabilities
            real.mul_(grad_partition.to(grad))
            add_in_rows(real, picks, grad_picked.to(grad))
            grad_bias = real.sum(0)
        grad_weight = product(grad.T, features) if ctx.needs_input_grad[1] else None
        return product(grad, weight)[: len(picks)], grad_weight, grad_bias, None, None


class CopyHead(nn.Module):
    """The gate and the output layer.

    :param tied: word embeddings to use as the output layer, through a projection.
    :param boost: add each candidate's word logit to its score, and each source's log-partition
        to its gate logit. Copying then raises words that already fit the sentence, and does not
        have to learn a second time which words those are.
    """

    def __init__(
        self,
        ops: GraphOps,
        *,
        hidden_size: int,
        num_words: int,
        num_sources: int,
        tied: nn.Embedding | None,
        boost: bool,
    ) -> None:
        super().__init__()
        self.ops = ops
        self.num_words = num_words
        width = hidden_size if tied is None else tied.embedding_dim
        self.projection = nn.Identity() if tied is None else Linear(hidden_size, width)
        self.words = nn.Linear(width, num_words)
        if tied is not None:
            self.words.weight = tied.weight
        self.gate = nn.Linear(hidden_size, 1 + num_sources) if num_sources else nn.Identity()
        # The unknown word's logit stands for all rare words together, so one of them gets less.
        self.rare_offset = nn.Parameter(torch.tensor(-3.0)) if boost else None
        self.int8 = False  # has `distribution` use an int8 copy of the output layer
        self._snapshots: dict[bool, Callable[[Tensor], Tensor]] = {}

    def train(self, mode: bool = True) -> "CopyHead":
        if mode:
            self._snapshots.clear()
        return super().train(mode)

    def _output_layer(self) -> Callable[[Tensor], Tensor]:
        """For decoding on a CPU, a faster copy, which is kept until the layer is next trained."""
        if self.training or not self.words.weight.is_cpu:
            return self.words
        if self.int8 not in self._snapshots:
            layer = self.words
            self._snapshots[self.int8] = (
                Int8Linear(layer) if self.int8 else PackedWeight(layer.weight, layer.bias, 1)
            )
        return self._snapshots[self.int8]

    def forward(
        self, features: Tensor, sources: Sequence[Candidates], targets: Tensor
    ) -> TokenScores:
        """Score `targets` [rows] without building the mixed distribution."""
        ids = _all_ids(sources, features)
        targets = targets[:, None]
        picks = self._fold(torch.cat([targets, ids], 1))
        factors = map(lowered, (self.projection(features), self.words.weight, self.words.bias))
        fused = features.is_cpu and self.ops.is_native("cpu")
        partition, picked, peaks = _WordLogits.apply(*factors, picks, fused)
        word_shift, copies = self._mix(features, sources, partition, picked[:, 1:])
        from_words = picked + word_shift  # [rows, 1 + candidates]
        as_word = from_words[:, :1].masked_fill(targets >= self.num_words, MASKED)
        log_probs = _total(as_word, copies, ids == targets)
        with torch.no_grad():
            folded = _total(from_words[:, :1], copies, picks[:, 1:] == picks[:, :1])
            written = from_words[:, 1:].masked_fill(self._rare(ids), MASKED)
            rivals = torch.logaddexp(_pooled_by_id(copies, ids), written)
            best = torch.cat([peaks + word_shift, rivals], 1).amax(1)
            source, within = torch.zeros_like(targets[:, 0]), (picked[:, :1] - partition)[:, 0]
            widths = [] if self.training else [part.ids.shape[1] for part in sources]
            for number in range(len(widths), 0, -1):
                part = slice(sum(widths[: number - 1]), sum(widths[:number]))
                own, hits = F.pad(copies[:, part], (0, 1), value=MASKED), ids[:, part] == targets
                found = _total(own[:, -1:], own[:, :-1], hits) - _logsumexp(own)[:, 0]
                source = source.masked_fill(hits.any(1), number)
                within = torch.where(hits.any(1), found, within)
        return TokenScores(log_probs, folded, log_probs >= best - 1e-5, source, within)

    @torch.no_grad()
    def distribution(
        self, features: Tensor, sources: Sequence[Candidates], width: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The probability of each id. [rows, width]

        Beside it, for each candidate, the log-probability of copying it and of writing its word.
        """
        ids = _all_ids(sources, features)
        logits = self._output_layer()(self.projection(features))
        picked = logits.gather(1, self._fold(ids))
        probs, partition, _ = _softmax_in_place(logits)
        word_shift, copies = self._mix(features, sources, partition, picked)
        if not sources:
            return probs, copies, copies
        probs *= (partition + word_shift).exp()  # the gate's share for words
        return self.ops.scatter_copy(probs, copies.exp(), ids, width), copies, picked + word_shift

    def _mix(
        self, features: Tensor, sources: Sequence[Candidates], partition: Tensor, logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """What turns a word's logit into its log-probability, and the candidates' own."""
        if not sources:
            return -partition, logits
        scores = [source.scores for source in sources]
        if self.rare_offset is not None:
            lifts = logits.split([part.shape[1] for part in scores], 1)
            scores = [
                source.scores + lift + self.rare_offset * (source.ids >= self.num_words)
                for source, lift in zip(sources, lifts, strict=True)
            ]
        return gated(widened(self.gate(features)), partition, scores, self.rare_offset is not None)

    def _rare(self, ids: Tensor) -> Tensor:
        return (ids < 0) | (ids >= self.num_words)

    def _fold(self, ids: Tensor) -> Tensor:
        return ids.masked_fill(self._rare(ids), UNKNOWN)


def gated(
    gate: Tensor, partition: Tensor, scores: Sequence[Tensor], boost: bool
) -> tuple[Tensor, Tensor]:
    """Equation 14 of ConceptFlow, as a softmax over the sources that have candidates.

    :param gate: the logit of the words, and of each source. [rows, 1 + sources]
    :param partition: the words' log-partition. [rows, 1]
    :return: what turns a word's logit into its log-probability, and the candidates' own.
    """
    # The extra column gives a source without candidates a finite partition.
    totals = [_logsumexp(F.pad(part, (0, 1), value=MASKED)) for part in scores]
    partitions = torch.cat([partition, *totals], 1)
    gate, empty = gate + partitions if boost else gate, partitions < MASKED / 2
    shifts = gate.masked_fill(empty, MASKED).log_softmax(1) - partitions.masked_fill(empty, 0)
    word_shift, *copy_shifts = shifts.split(1, 1)
    return word_shift, torch.cat([a + b for a, b in zip(scores, copy_shifts, strict=True)], 1)


def _all_ids(sources: Sequence[Candidates], features: Tensor) -> Tensor:
    ids = [source.ids for source in sources]
    return torch.cat(ids, 1) if ids else features.new_zeros(len(features), 0, dtype=torch.long)


def _pooled_by_id(copies: Tensor, ids: Tensor) -> Tensor:
    """For each candidate, the log-probability of copying any that has its id. [rows, candidates]"""
    ordered, order = ids.sort(1)
    groups = (ordered != torch.cat([ordered[:, :1], ordered[:, :-1]], 1)).cumsum(1)
    groups = torch.empty_like(groups).scatter_(1, order, groups)
    probs = copies.clamp_min(_FLOOR).exp()
    return add_in_rows(probs.new_zeros(probs.shape), groups, probs).gather(1, groups).log()


def _total(as_word: Tensor, copies: Tensor, matches: Tensor) -> Tensor:
    return _logsumexp(torch.cat([as_word, copies.masked_fill(~matches, MASKED)], 1))[:, 0]


def _logsumexp(scores: Tensor) -> Tensor:
    """Over each row. The floor keeps masked scores off the slow path of a CPU's `exp`."""
    peaks = scores.detach().amax(1, keepdim=True)
    return (scores - peaks).clamp_min(_FLOOR).exp().sum(1, keepdim=True).log() + peaks
