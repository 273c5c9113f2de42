"""Batches over an extended vocabulary, and the scores of given replies."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from parlai.core.metrics import AverageMetric
from parlai.core.torch_agent import Batch
from parlai.core.torch_generator_agent import PPLMetric
from torch import Tensor

from concept_io import tokenize

from ..layers import END, NULL, UNKNOWN, TokenScores, padded
from ._lexicon import Lexicon
from ._optimising import OptimisingAgent

# ParlAI's figures for each example, and where its batches keep them.
_LENGTHS = {
    "clen": "_context_original_length",
    "ctrunc": "_context_truncate_rate",
    "ctrunclen": "_context_truncated_length",
    "llen": "_label_original_length",
    "ltrunc": "_label_truncate_rate",
    "ltrunclen": "_label_truncated_length",
}


class ScoringAgent(OptimisingAgent):
    """A generator whose examples bring words of their own, with ids from `len(dict)` up.

    Its model is called with the inputs and the replies, and returns their `TokenScores`. It also
    has `encoder`, and `select` and `force` for encoded inputs.
    """

    _from_worker = False

    @abstractmethod
    def gather(self, batch: Any, observations: Sequence[Any]) -> None:
        """Move what `ground` needs from the valid observations into `batch`."""

    @abstractmethod
    def ground(self, batch: Any, device: torch.device | None) -> list[Lexicon] | None:
        """Complete the model's input in `batch`, and return each example's words.

        It is first called without a device, perhaps in a background worker, and returns None
        if it has to run a network. Figures to report go into `batch.counts`.
        """

    @staticmethod
    def gold_response(obs: Any) -> str | None:
        response: str | None = obs.get("labels_choice", obs.get("eval_labels_choice"))
        return response

    def is_valid(self, obs: Any) -> bool:
        return not obs.is_padding() and obs.get("text") is not None

    def _set_text_vec(self, obs: Any, history: Any, truncate: int | None) -> Any:
        obs = super()._set_text_vec(obs, history, truncate)
        if self.is_valid(obs) and not len(obs.get("text_vec", ())):
            obs.force_set("text_vec", torch.tensor([END]))  # the encoder needs one token
        return obs

    def batchify(self, obs_batch: Sequence[Any], sort: bool = False) -> Any:
        batch = super().batchify(obs_batch, sort=False)
        if batch.batchsize:
            observations = [obs_batch[i] for i in batch.valid_indices.tolist()]
            if not batch.is_training:
                batch.contexts = [obs.get("full_text", "") for obs in observations]
            batch.counts, batch.grounded = {}, False
            for name, field in _LENGTHS.items():
                if batch[field] is not None:
                    batch.counts[name], batch[field] = batch[field].tolist(), None
            self.gather(batch, observations)
            self._ground(batch, device=None)
        return batch

    def _ground(self, batch: Any, device: torch.device | None) -> None:
        if (lexicons := self.ground(batch, device)) is None:
            return
        batch.grounded, batch.lexicons = True, None if batch.is_training else lexicons
        if batch.label_vec is not None:
            # Training teaches the model to copy a name of several words in one step. Evaluation
            # counts words, so that all models with one dictionary predict the same tokens, and
            # takes the likelier of the two ways to write a response.
            pairs = list(zip(batch.labels, lexicons, strict=True))
            named = [self._encode(text, lexicon, True) for text, lexicon in pairs]
            labels = named if batch.is_training else [self._encode(*pair, False) for pair in pairs]
            batch.label_vec = padded_for(labels, batch)
            batch.named_vec = padded_for(named, batch) if named != labels else None

    def _begin_step(self, batch: Any) -> None:
        if not batch.grounded:
            self._ground(batch, self.device)
        for name, counts in batch.counts.items():
            self._record(name, counts)

    def batch_act(self, observations: Any) -> Any:
        self._from_worker = isinstance(observations, Batch) and observations.is_training
        return super().batch_act(observations)

    def _record(
        self, name: str, sums: list[Any], counts: list[Any] | None = None, kind: Any = AverageMetric
    ) -> None:
        """A metric for each example. Nobody reads those of a worker's batch singly."""
        if self._from_worker:
            self.global_metrics.add(name, kind(sum(sums), sum(counts) if counts else len(sums)))
        else:
            self.record_local_metric(name, kind.many(sums, counts or [1] * len(sums)))

    def _encode(self, text: str | None, lexicon: Lexicon, whole_names: bool) -> list[int]:
        if text is None:
            return []
        ids = lexicon.encode(self.dict.split(text), whole_names=whole_names)
        return [*ids, END][: self.label_truncate]

    def train_step(self, batch: Any) -> None:
        self._begin_step(batch)
        super().train_step(batch)

    def compute_loss(self, batch: Any, return_output: bool = False) -> Any:
        labels = batch.label_vec
        with self.precision():
            scores: TokenScores = self.model(*self._model_input(batch), labels)
        real, unknown = labels != NULL, (labels == UNKNOWN) | (labels >= len(self.dict))
        sums = [real, -scores.log_probs.detach(), -scores.folded_log_probs, scores.correct, unknown]
        totals = torch.stack(sums).sum(2)
        if batch.get("named_vec") is not None:
            with self.precision():
                named = self.model(*self._model_input(batch), batch.named_vec)
            totals[1:3] = totals[1:3].minimum(-named.log_probs.detach().sum(1))
        counts, losses, folded, correct, unknowns = totals.tolist()
        self._record("loss", losses, counts)
        self._record("ppl", folded, counts, PPLMetric)
        self._record("unk_rate", unknowns, counts)
        self._record("token_acc", correct, counts)
        self._record("token_em", [right == n for right, n in zip(correct, counts, strict=True)])
        loss = -scores.log_probs.sum() / self.tokens_of_step(real.sum())
        return (loss, scores) if return_output else loss

    def record_word_ppl(self, batch: Any, log_probs: Tensor) -> None:
        """For a model of subwords: its loss, spread over the tokens of our other models."""
        if not self.model.training:
            counts = [len(tokenize(label or "")) + 1 for label in batch.labels]
            self._record("word_ppl", (-log_probs.sum(1)).tolist(), counts, PPLMetric)

    def rank_eval_label_candidates(self, batch: Any, batchsize: int) -> tuple[list[Any], list[Any]]:
        encoded = self.model.encoder(*self._encoder_input(batch))
        ranked, ranked_losses = [], []
        for row, (candidates, lexicon) in enumerate(
            zip(batch.candidates, batch.lexicons, strict=True)
        ):
            losses: list[float] = []
            if candidates:
                by_word = [self._encode(text, lexicon, False) for text in candidates]
                by_name = [self._encode(text, lexicon, True) for text in candidates]
                ways = [by_word] if by_word == by_name else [by_word, by_name]
                repeated = self.model.select(encoded, [row] * len(candidates))
                scores = [self.model.force(repeated, padded_for(way, batch)) for way in ways]
                best = torch.stack([score.log_probs.sum(1) for score in scores]).amax(0).tolist()
                losses = [-total / len(ids) for total, ids in zip(best, by_word, strict=True)]
            order = sorted(range(len(losses)), key=losses.__getitem__)
            ranked.append([candidates[i] for i in order])
            ranked_losses.append([losses[i] for i in order])
        return ranked, ranked_losses


def padded_for(rows: Sequence[Sequence[int]], batch: Any) -> Tensor:
    return padded(rows, batch.text_vec.device)
