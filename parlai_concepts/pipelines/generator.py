"""The pipeline of a network that writes its replies token by token."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from concept_io import UNSPACED, longest_ending, tokenize
from kg import FUNCTION_WORDS, base_forms

from ..decoding import (
    BlockList,
    Blocks,
    Decoding,
    Drawing,
    Hypothesis,
    Penalties,
    also_blocking,
    search,
    unwanted,
)
from ..nn import TokenScores, padded
from ..ops.transfers import sent
from ..replies import Reading, Reply
from ..vocabulary import END, NULL, START, UNKNOWN, Lexicon
from .base import Batch, C, Example, Figure, Generated, Loss, Pipeline, listed

CPU = torch.device("cpu")
# The unknown word stands for all words outside the vocabulary, so in a candidate each gets only
# its share: about that of one word among those of a large dictionary.
_UNKNOWN_WORDS = 100_000
_REMEMBERED, _LONGEST_TURN = 20, 256  # turns before the post, and tokens of each, for penalties
# A model sticks on `she` as it does on a name.
_EMPTY_WORDS = FUNCTION_WORDS - {"he", "him", "his", "she", "her", "they", "them", "their"}
_START_DETAILS = {"token_logprob": 0.0, "token_rank": 0}


class Generator(Pipeline[C]):
    """Its network follows `decoding.Network`. An example may bring words of its own to copy."""

    @abstractmethod
    def fill(self, batch: Batch, training: bool) -> None:
        """Give a batch of examples its `inputs`, and its `lexicons` if they have words to copy."""

    def explain(
        self, batch: Batch, row: int, encoded: Any, best: Hypothesis, chat: bool
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """The `concepts` and the `details` of one example's reply."""
        return [], {}

    def collate(self, examples: Sequence[Example], training: bool = False) -> Batch:
        if not training:
            self.leave_training()
        responses = [example.response for example in examples]
        batch = Batch(examples, responses, lexicons=[Lexicon(self.vocabulary)] * len(examples))
        self.fill(batch, training)
        if any(response is not None for response in responses):
            # Training teaches the model to copy a name of several words in one step. Evaluation
            # counts words, so that all models with one vocabulary predict the same tokens, and
            # takes the likelier of the two ways to write a response.
            pairs = list(zip(responses, batch.lexicons, strict=True))
            named = [self.reply_ids(*pair, whole_names=True) for pair in pairs]
            targets = named if training else [self.reply_ids(*pair) for pair in pairs]
            batch.targets = padded(targets, CPU)
            batch.named_targets = padded(named, CPU) if named != targets else None
        if training:
            batch.examples = batch.lexicons = ()
        return batch

    def reply_ids(self, text: str | None, lexicon: Lexicon, whole_names: bool = False) -> list[int]:
        if text is None:
            return []
        ids = lexicon.encode(self.vocabulary.split(text), whole_names=whole_names)
        return [*ids, END][: self.config.longest_reply]

    def inputs(self, batch: Batch) -> list[Any]:
        """On the network's device."""
        return list(map(self._moved, batch.inputs))

    def _moved(self, part: Any) -> Any:
        if isinstance(part, Tensor):
            return sent(part, self.device)
        return part.to(self.device) if hasattr(part, "to") else part

    def targets(self, batch: Batch) -> Tensor:
        assert batch.targets is not None
        return sent(batch.targets, self.device)

    def loss(self, batch: Batch, step: int = 0) -> Loss:
        return self.forced(batch)[0]

    def forced(self, batch: Batch) -> tuple[Loss, TokenScores]:
        """The responses' negative log-likelihood, and the scores that it comes from."""
        inputs, targets = self.inputs(batch), self.targets(batch)
        with self.precision():
            scores: TokenScores = self.network(*inputs, targets)
        real, unknown = targets != NULL, (targets == UNKNOWN) | (targets >= len(self.vocabulary))
        sums = [real, -scores.log_probs.detach(), -scores.folded_log_probs, scores.correct, unknown]
        totals = torch.stack(sums).sum(2)
        if batch.named_targets is not None:
            named = self.network(*inputs, by_name := sent(batch.named_targets, self.device))
            cost, wrong = -named.log_probs.detach().sum(1), (by_name != NULL) & ~named.correct
            totals[3] = torch.where(cost < totals[1], totals[0] - wrong.sum(1), totals[3])
            totals[1:3] = totals[1:3].minimum(cost)
        counts, losses, folded, correct, unknowns = map(listed, totals)
        figures = {
            "loss": Figure(losses, counts),
            "ppl": Figure(folded, counts, perplexity=True),
            "unk_rate": Figure(unknowns, counts),
            "token_acc": Figure(correct, counts),
            "token_em": Figure(listed(totals[3] == totals[0])),
        }
        return Loss(-scores.log_probs.sum(), real.sum(), figures, scores.log_probs), scores

    def word_ppl(self, batch: Batch, log_probs: Tensor) -> dict[str, Figure]:
        """For a model of subwords: its loss, spread over the tokens of our other models."""
        if self.network.training:
            return {}
        counts = [len(tokenize(response or "")) + 1 for response in batch.responses]
        return {"word_ppl": Figure((-log_probs.sum(1)).tolist(), counts, perplexity=True)}

    @torch.no_grad()
    def score(self, batch: Batch, candidates: Sequence[Sequence[str]]) -> list[list[float]]:
        """Each candidate's mean log-probability of a token."""
        encoded = self.network.encoder(*self.inputs(batch))
        return [
            self._score_one(self.network.select(encoded, [row] * len(own)), lexicon, own)
            if own
            else []
            for row, (own, lexicon) in enumerate(zip(candidates, batch.lexicons, strict=True))
        ]

    def _score_one(self, encoded: Any, lexicon: Lexicon, texts: Sequence[str]) -> list[float]:
        """Each text takes its likeliest spelling: names copied whole, by word, or not at all."""
        kinds = (lexicon, False), (lexicon, True), (Lexicon(self.vocabulary), False)
        ways = [[self.reply_ids(text, *kind) for text in texts] for kind in kinds]
        totals = []
        for way in (way for number, way in enumerate(ways) if way not in ways[:number]):
            replies = padded(way, self.device)
            unknown = (self.network.as_scored(encoded, replies) == UNKNOWN).sum(1)
            log_probs = self.network.force(encoded, replies).log_probs.sum(1)
            totals.append(log_probs - unknown * math.log(_UNKNOWN_WORDS))
        best = torch.stack(totals).amax(0).tolist()
        return [total / len(ids) for total, ids in zip(best, ways[0], strict=True)]

    @property
    def longest_reply(self) -> int:
        return max(2, self.config.longest_reply or 256)  # at least one word and the end token

    def start(self, batch: Batch) -> Any:
        """The encoding that replies are written from."""
        return self.network.encoder(*self.inputs(batch))

    @torch.no_grad()
    def search(self, batch: Batch, decoding: Decoding) -> tuple[Any, list[list[Hypothesis]]]:
        """The batch's encoding, and each example's hypotheses, best first."""
        encoded, vocabulary = self.start(batch), self.vocabulary
        blocks = [self._blocks(batch, row, decoding) for row in range(len(batch.examples))]
        stops = [i for mark in ".?!" for i in vocabulary.encode(vocabulary.name_tokens(mark))]

        def watch(row: int, ids: Sequence[int]) -> bool:
            if not (watcher := batch.examples[row].watch):
                return True
            text = vocabulary.join(batch.lexicons[row].decode(ids), decoding.chat)
            # Half a character is yet to change, and so is the spacing of scripts that need none.
            return watcher("" if UNSPACED.search(text) else text.rstrip("\ufffd").rstrip())

        found = search(
            self.network,
            encoded,
            decoding,
            blocks,
            self.longest_reply,
            full_stops=stops,
            openings=batch.openings,
            watch=watch if any(example.watch for example in batch.examples) else None,
            drawings=[*self._drawings(batch, decoding)] if decoding.inference == "rerank" else (),
        )
        return encoded, found

    def _drawings(self, batch: Batch, decoding: Decoding) -> Iterator[Drawing]:
        """They remember turns that `--history-size` hides from the network."""
        known, config = len(self.vocabulary), self.config

        @cache
        def silence() -> Any:
            empty = self.collate([self.featurise(self.history([""]))])
            return self.network.encoder(*self.inputs(empty))

        def unprompted(replies: Sequence[Sequence[int]]) -> list[float]:
            ids = padded(
                [[i if i < known else UNKNOWN for i in own] for own in replies], self.device
            )
            scores = self.network.force(self.network.select(silence(), [0] * len(ids)), ids)
            return list(scores.log_probs.sum(1).tolist())

        for example, lexicon in zip(batch.examples, batch.lexicons, strict=True):
            turns, _, end = example.context
            tokens = [turn.tokens[-_LONGEST_TURN:] for turn in turns[:end][-1 - _REMEMBERED :]]
            *earlier, post = map(lexicon.encode, tokens or [()])
            # The sides take turns, unless each line is a turn.
            own = earlier[:: -1 if config.split_lines else -2] * (config.use_reply != "none")
            penalties = Penalties(decoding, post, earlier, own, cache(partial(_forms, lexicon)))
            yield Drawing(penalties, ascii([decoding.sampling_seed, tokens]), unprompted)

    def reading(self, example: Example) -> Reading:
        """As many of the last tokens as `ids` has."""
        turns, left = 0, len(example.ids)
        for turn in reversed(example.context.window):
            turns, left = turns + (left > 0), left - len(turn.tokens) - 1
        return Reading(turns, self.start_of(example, len(example.ids)))

    def start_of(self, example: Example, tokens: int) -> int:
        """Where the last so many tokens of the last turn begin."""
        if len((turn := example.context.window[-1]).tokens) <= tokens:
            return 0
        return longest_ending(turn.text, lambda end: len(self.vocabulary.read(end)) <= tokens)

    def blocked(self, batch: Batch, row: int, decoding: Decoding) -> BlockList:
        """The phrases that one example's reply must not hold."""
        return also_blocking({}, unwanted(decoding.blocked, batch.lexicons[row]))

    def _blocks(self, batch: Batch, row: int, decoding: Decoding) -> Blocks:
        context: list[int] = []
        if (run := decoding.beam_context_block_ngram) > 0:
            start = 0 if decoding.beam_block_full_context else -(self.config.longest_context or 0)
            tokens = [token for turn in batch.examples[row].context.window for token in turn.tokens]
            context = batch.lexicons[row].encode(tokens[start:])
        return Blocks(self.blocked(batch, row, decoding), decoding.beam_block_ngram, context, run)

    def generate(self, batch: Batch, decoding: Decoding) -> list[Generated]:
        encoded, found = self.search(batch, decoding)
        generated = []
        for row, (lexicon, ranked) in enumerate(zip(batch.lexicons, found, strict=True)):
            texts = [self.vocabulary.join(lexicon.decode(h.ids), decoding.chat) for h in ranked]
            fields: dict[str, Any] = {
                "beam_texts": [(text, h.score) for text, h in zip(texts, ranked, strict=True)]
            }
            ids, details = (START, *ranked[0].ids), (_START_DETAILS, *ranked[0].details)
            if decoding.token_details:
                fields["text_token_info"] = list(zip(map(lexicon.word, ids), details, strict=True))
            reply = Reply(texts[0], *self.explain(batch, row, encoded, ranked[0], decoding.chat))
            generated.append(Generated(reply, fields, len(ids)))
        return generated


def _forms(lexicon: Lexicon, word_id: int) -> set[str]:
    """Of each content word in a token, which may be a path or a name of several words."""
    text = lexicon.vocabulary.join(lexicon.decode([word_id]), True).lower().replace("n't", "")
    words = set(re.findall(r"\w+", text)) - _EMPTY_WORDS if word_id > UNKNOWN else set()
    return words.union(*map(base_forms, words))
