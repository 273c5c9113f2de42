"""The pipeline of the models that read a context turn by turn, and train on whole conversations."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from concept_io import InputError, at_least, share

from ..checkpoint import Checkpoint
from ..config import Options, Scope, setting
from ..history import Context, History, Turn
from ..nn import Histories, Hred, HredSizes, TokenScores
from ..ops import GraphOps
from ..replies import Reading, Steering
from ..training import Run, place_vectors, positions, starting_vectors, surveyed
from ..vocabulary import END, NULL, Lexicon, TechnicalVocabulary
from .base import NO_STEERING, Batch, Example, Figure, Loss, listed
from .generator import Generator
from .recurrent import SizesConfig, tokeniser_of, vocabulary_of, word_log_probs

_WORD_TABLES = ("words.weight", "reply_words.weight", "head.words.weight", "head.words.bias")

RowNames = dict[str, tuple[Sequence[str], Sequence[str]]]  # of some tables: new, and old

SMALL = {"text_truncate": 64, "dropout": 0.2, "learningrate": 4e-3, "batchsize": 16}
PAPER = {
    **SMALL,
    "embedding_size": 500,
    "turn_size": 1000,
    "hidden_size": 2000,
    "tie_output": False,
    "init_std": 0.1,
    "corpus_vectors": False,
    "dict_maxtokens": 20_000,
    "dropout": 0.0,
    "learningrate": 1.5e-4,
    "batchsize": 10,
    "lr_scheduler": "none",
    "validation_every_n_steps": 20_000,
}
TINY = {
    **SMALL,
    "embedding_size": 32,
    "turn_size": 32,
    "hidden_size": 64,
    "corpus_vectors": False,
    "dict_maxtokens": 4000,
    "dict_minfreq": 1,
    "dropout": 0.0,
    "learningrate": 1e-2,
    "validation_every_n_steps": 200,
}


@dataclass(frozen=True, kw_only=True)
class HierarchicalConfig(SizesConfig):
    """`text_truncate` cuts each turn, and not the whole context."""

    PRESETS: ClassVar[dict[str, Options]] = {"small": SMALL, "paper": PAPER, "tiny": TINY}

    turn_size: int = setting(
        128,
        "The width of each direction of the GRU that reads a turn.",
        scope=Scope.FIXED,
        type=at_least(1),
    )
    init_std: float = setting(
        0.0,
        "Draw all first weights with this standard deviation. 0 lets each layer choose.",
        type=share,
    )

    def check(self) -> None:
        super().check()
        if self.history_reversed:
            raise InputError("a model of whole conversations does not support --history-reversed")


H = TypeVar("H", bound=HierarchicalConfig)


class HierarchicalPipeline(Generator[H]):
    """Its network is a `Hred`. As it stands, it is the pipeline of the plain one."""

    NETWORK: ClassVar[type[Hred]] = Hred
    VOCABULARY = TechnicalVocabulary
    WHOLE_CONVERSATIONS = True

    @classmethod
    def make_network(cls, config: H, checkpoint: Options, ops: GraphOps) -> Hred:
        """Every network of this model is made here, so this is where its config can shape it."""
        return cls.NETWORK(HredSizes(**checkpoint["sizes"]), ops, dropout=config.dropout)

    @classmethod
    def prepare(cls, config: H, run: Run, parent: Checkpoint | None) -> dict[str, Any]:
        tokeniser = tokeniser_of(cls.VOCABULARY, parent)
        with surveyed(run, tokeniser) as survey:
            vocabulary = vocabulary_of(config, survey, tokeniser, parent)
        widths = config.embedding_size, config.turn_size, config.hidden_size
        start = {
            "settings": config.stored(run.model_file),
            "sizes": asdict(HredSizes(len(vocabulary), *widths, config.tie_output)),
            **vocabulary.to_saved(),
            **cls.more_words(config, run, parent),
        }
        network = cls.make_network(config, start, GraphOps("torch"))
        draw_weights(network, config.init_std)
        corpus = run.corpus if config.corpus_vectors and not parent else None
        vectors = starting_vectors(config, vocabulary, corpus, config.embedding_size)
        with torch.no_grad():
            network.head.words.bias.copy_(word_log_probs(vocabulary, survey))
            for table in {network.words, network.reply_words}:
                place_vectors(vectors, [(table.weight, vocabulary.words)], not config.tie_output)
        if parent:
            carry_over(parent["model"], network, cls.row_names(start, parent))
        return start | {"model": network.state_dict()}

    @classmethod
    def more_words(cls, config: H, run: Run, parent: Checkpoint | None) -> dict[str, Any]:
        """Other vocabularies that a checkpoint keeps."""
        return {}

    @classmethod
    def row_names(cls, new: Options, old: Options) -> RowNames:
        """What fine-tuning matches by name between two checkpoints."""
        return word_rows(new["words"], old["words"])

    def build(self) -> Hred:
        config, self.lexicon = self.config, Lexicon(self.vocabulary)
        with self.checkpoint.damage_reported():
            network = self.make_network(config, self.checkpoint, GraphOps(config.graph_ops))
        for table in (network.words, network.reply_words):
            table.requires_grad_(not config.words_are_fixed)
        network.head.int8 = config.int8_output
        return network

    def featurise(
        self,
        history: History,
        response: str | None = None,
        steering: Steering = NO_STEERING,
        training: bool = False,
    ) -> Example:
        """Only the last turn is looked at here, so that time is linear in a conversation."""
        context = history.context
        ids = self.vocabulary.encode(self.tokens(context.turns[-1]))
        return Example(context, ids or [END], len(ids), response, steering, history.memo)

    def tokens(self, turn: Turn) -> tuple[str, ...]:
        """Those that are read."""
        return turn.tokens[-(self.config.longest_context or 0) :]

    def reading(self, example: Example) -> Reading:
        return Reading(len(example.context.window), self.start_of(example, len(example.ids)))

    def pack(self, contexts: Sequence[Context]) -> Histories:
        """The network's input."""
        return Histories.of(contexts).map(lambda turn: self.lexicon.encode(self.tokens(turn)))

    def fill(self, batch: Batch, training: bool) -> None:
        histories = self.pack([example.context for example in batch.examples])
        batch.inputs = (recalled(histories, self.network, batch, training),)
        batch.lexicons = [self.lexicon] * len(batch.examples)
        batch.figures["turns"] = Figure([length for _, length in histories.rows])

    def loss_with_latent(self, batch: Batch, cost: Tensor, scores: TokenScores) -> Loss:
        """The loss of a model whose `scores` rest on a variable that has seen the response.

        Evaluation reports those as `elbo_ppl`, and takes all else from the context alone.

        :param cost: of that variable, in nats. [rows]
        """
        counts = (self.targets(batch) != NULL).sum(1)
        if self.network.training:
            losses = cost - scores.log_probs.sum(1)
            figures = {"loss": Figure(listed(losses.detach()), listed(counts))}
            return Loss(losses.sum(), counts.sum(), figures, scores.log_probs)
        loss, bound = self.forced(batch)[0], cost - scores.folded_log_probs.sum(1)
        loss.figures["elbo_ppl"] = Figure(bound.tolist(), counts.tolist(), perplexity=True)
        return loss


@torch.no_grad()
def recalled(histories: Histories, network: Hred, batch: Batch, training: bool) -> Histories:
    """Evaluation and chat go turn by turn, so the memos have all but the newest turns."""
    memos = [example.memo for example in batch.examples]
    if training:
        for memo in memos:
            memo.clear()  # the weights are about to change
        return histories
    keys: list[Hashable] = [(id(network), *turn) for turn in histories.turns]
    own = [histories.chains[chain][:length] for chain, length in histories.rows]
    pairs = [(memo, turn) for memo, turns in zip(memos, own, strict=True) for turn in turns]
    vectors = {turn: memo[keys[turn]] for memo, turn in pairs if keys[turn] in memo}
    if new := [turn for turn in range(len(keys)) if turn not in vectors]:
        unheard = replace(histories, turns=[histories.turns[turn] for turn in new])
        vectors |= zip(new, network.encode_turns(unheard), strict=True)
    for memo, turn in pairs:
        memo[keys[turn]] = vectors[turn]
    return replace(histories, vectors=torch.stack([vectors[turn] for turn in range(len(keys))]))


@torch.no_grad()
def draw_weights(network: Hred, std: float) -> None:
    """Normal weights and zero biases, as in Mask & Focus. At 0 each layer keeps its own."""
    for weights in network.parameters() if std else ():
        if weights.dim() and weights.any():  # those that start at zero must stay so
            weights.normal_(std=std * (weights.dim() > 1))


@torch.no_grad()
def carry_over(old: Mapping[str, Tensor], network: Hred, names: RowNames) -> None:
    """Copy the weights that `network` shares with `old`. A layer's new inputs get zeros."""
    for key, weights in network.state_dict().items():
        if key in names and key in old:
            rows = torch.from_numpy(positions(*names[key]))
            weights[rows >= 0] = old[key][rows[rows >= 0]].to(weights)
        elif key in old and old[key].shape == weights.shape:
            weights.copy_(old[key])
        elif key == "context_encoder.gru.weight_ih_l0":
            shared = min(weights.shape[1], old[key].shape[1])
            weights.zero_()[:, :shared] = old[key][:, :shared]


def word_rows(new: Mapping[str, int], old: Mapping[str, int], prefix: str = "") -> RowNames:
    return {prefix + table: (list(new), list(old)) for table in _WORD_TABLES}
