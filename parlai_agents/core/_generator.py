"""Training, scoring and decoding over an extended vocabulary."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from parlai.core.metrics import AverageMetric
from parlai.core.torch_agent import Batch, Output
from parlai.core.torch_generator_agent import PPLMetric
from torch import Tensor

from concept_io import tokenize

from ..layers import END, NULL, UNKNOWN, TokenScores, padded
from ._lexicon import Lexicon
from ._optimising import OptimisingAgent
from ._search import BlockList, Phrase, block_list, read_block_list, restrict
from ._search_loop import Trail, run_searches

# ParlAI's figures for each example, and where its batches keep them.
_LENGTHS = {
    "clen": "_context_original_length",
    "ctrunc": "_context_truncate_rate",
    "ctrunclen": "_context_truncated_length",
    "llen": "_label_original_length",
    "ltrunc": "_label_truncate_rate",
    "ltrunclen": "_label_truncated_length",
}


class CopyingAgent(OptimisingAgent):
    """A generator whose examples bring words of their own, with ids from `len(dict)` up.

    Its model is called with the inputs and the replies, and returns their `TokenScores`. It also
    has `encoder`, `force` for encoded inputs, `head`, and what `run_searches` needs.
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

    def explain(
        self, batch: Any, replies: Sequence[Sequence[int]], trails: Sequence[Trail]
    ) -> dict[str, list[Any]]:
        """The fields that go beside the text of `replies`."""
        return {}

    @property
    def chatting(self) -> bool:
        return bool(self.opt.get("interactive_mode"))

    @property
    def explaining(self) -> bool:
        """Whether a person reads `CHAT_FIELD`."""
        return self.chatting or self.CHAT_FIELD in self.opt.get("display_add_fields", "").split(",")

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
            batch.label_vec = _padded(labels, batch)
            batch.named_vec = _padded(named, batch) if named != labels else None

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

    def eval_step(self, batch: Any) -> Any:
        if not batch.batchsize:
            return None
        self.model.eval()
        self._begin_step(batch)
        output = Output()
        if batch.label_vec is not None:
            _, scores = self.compute_loss(batch, return_output=True)
            if self.show_token_details:
                rows = zip(
                    batch.lexicons, batch.label_vec.tolist(), scores.log_probs.tolist(), strict=True
                )
                output.token_losses = [
                    [
                        (lexicon.word(i), -score)
                        for i, score in zip(ids, row, strict=True)
                        if i != NULL
                    ]
                    for lexicon, ids, row in rows
                ]
        if not self.skip_generation:
            output.update(self._reply(batch))
        if self.rank_candidates and batch.candidates:
            output.text_candidates, output.cand_scores = self.rank_eval_label_candidates(
                batch, batch.batchsize
            )
        return output

    def search(self, batch: Any) -> tuple[list[Any], list[Any]]:
        """Each example's best hypothesis, and its search."""
        steps = max(2, self.label_truncate or 256)  # at least one word and the end token
        return self._generate(batch, self.beam_size, steps, self.get_prefix_tokens(batch))

    def _reply(self, batch: Any) -> dict[str, list[Any]]:
        best, searches = self.search(batch)
        self._add_generation_metrics(batch, [ids for ids, _, _ in best])
        join = partial(self.dict.join, chatting=self.chatting)
        beam_texts = [
            [(join(lexicon.decode(ids.tolist())), score.item()) for ids, score, _ in search.ranked]
            for lexicon, search in zip(batch.lexicons, searches, strict=True)
        ]
        fields: dict[str, list[Any]] = {
            "text": [texts[0][0] for texts in beam_texts],
            "beam_texts": beam_texts,
        }
        if self.show_token_details:
            fields["text_token_info"] = [
                list(zip(map(lexicon.word, ids.tolist()), details, strict=True))
                for lexicon, (ids, _, details) in zip(batch.lexicons, best, strict=True)
            ]
        replies = [ids[1:].tolist() for ids, _, _ in best]
        fields |= self.explain(batch, replies, [search.trail for search in searches])
        batch.encoded = None  # a batch refers to itself, so it would keep megabytes until collected
        return fields

    def _load_beam_block_list(self) -> list[Phrase]:
        return read_block_list(self.opt.get("beam_block_list_filename"), self.dict.split)

    def blocked(self, batch: Any, row: int) -> BlockList:
        """What one example's reply must not hold."""
        return block_list(self.beam_block_list, batch.lexicons[row])

    def _generate(
        self, batch: Any, beam_size: int, max_ts: int, prefix_tokens: Tensor | None = None
    ) -> tuple[list[Any], list[Any]]:
        contexts, searches = self._get_batch_context(batch), []
        for row in range(len(batch.lexicons)):
            search = self._treesearch_factory(torch.device("cpu"), self.show_token_details)
            search.set_batch_context(contexts, row, False)
            searches.append(restrict(search, self.blocked(batch, row)))
        self.model.head.int8 = self.opt["int8_output"]
        encoded = batch.encoded = self.model.encoder(*self._encoder_input(batch))
        trails = run_searches(
            self.model, encoded, searches, max_ts, self.temperature, prefix_tokens
        )
        for search, trail in zip(searches, trails, strict=True):
            search.ranked, search.trail = search.get_rescored_finished(), trail
        return [search.ranked[0] for search in searches], searches

    def _get_batch_context(self, batch: Any) -> Any:
        if self.beam_context_block_ngram <= 0:
            return super()._get_batch_context(batch)
        start = 0 if self.beam_block_full_context else -(self.text_truncate or 0)
        pairs = zip(batch.contexts, batch.lexicons, strict=True)
        contexts = [
            lexicon.encode(self.dict.split(text)[start:], whole_names=False)
            for text, lexicon in pairs
        ]
        return _padded(contexts, batch)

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
                scores = [self.model.force(repeated, _padded(way, batch)) for way in ways]
                best = torch.stack([score.log_probs.sum(1) for score in scores]).amax(0).tolist()
                losses = [-total / len(ids) for total, ids in zip(best, by_word, strict=True)]
            order = sorted(range(len(losses)), key=losses.__getitem__)
            ranked.append([candidates[i] for i in order])
            ranked_losses.append([losses[i] for i in order])
        return ranked, ranked_losses


def _padded(rows: Sequence[Sequence[int]], batch: Any) -> Tensor:
    return padded(rows, batch.text_vec.device)
