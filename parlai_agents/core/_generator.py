"""Decoding over an extended vocabulary."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from parlai.core.torch_agent import Output
from torch import Tensor

from ..layers import NULL
from ._scoring import ScoringAgent, padded_for
from ._search import BlockList, Phrase, also_blocking, read_block_list, restrict, unwanted
from ._search_loop import Trail, run_searches


class CopyingAgent(ScoringAgent):
    """Also writes replies. Its model has a `head`, and what `run_searches` needs."""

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

    def eval_step(self, batch: Any) -> Any:
        if not batch.batchsize:
            return None
        self.model.eval()
        self._begin_step(batch)
        output = Output()
        if batch.label_vec is not None:
            _, scores = self.compute_loss(batch, return_output=True)
            if self.show_token_details:
                output.token_losses = _token_losses(batch, scores.log_probs)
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
        return also_blocking({}, unwanted(self.beam_block_list, batch.lexicons[row]))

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
        return padded_for(contexts, batch)


def _token_losses(batch: Any, log_probs: Tensor) -> list[list[tuple[str, float]]]:
    rows = zip(batch.lexicons, batch.label_vec.tolist(), log_probs.tolist(), strict=True)
    return [
        [(lexicon.word(i), -score) for i, score in zip(ids, row, strict=True) if i != NULL]
        for lexicon, ids, row in rows
    ]
