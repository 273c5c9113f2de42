"""An agent that reads a context turn by turn, and trains on whole conversations."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import torch
from parlai.core.torch_generator_agent import PPLMetric
from torch import Tensor

from concept_io import InputError, at_least, share

from ..layers import NULL, Context, Histories, Hred, TokenScores
from ._dictionary import TechnicalDictionary
from ._generator import CopyingAgent
from ._history import TurnHistory
from ._lexicon import Lexicon
from ._options import TRAINING_DEFAULTS, add_ops_flag

Model = TypeVar("Model", bound=Hred)

ARCHITECTURE = ("embedding_size", "turn_size", "hidden_size", "tie_output")

_SMALL = {
    **TRAINING_DEFAULTS,
    "text_truncate": 64,
    "embedding_size": 128,
    "turn_size": 128,
    "hidden_size": 256,
    "tie_output": True,
    "init_std": 0.0,
    "corpus_vectors": True,
    "dict_maxtokens": 12_000,
    "dict_minfreq": 1,
    "dropout": 0.2,
    "learningrate": 4e-3,
    "gradient_clip": 1.0,
    "batchsize": 16,
}
PRESETS: dict[str, dict[str, Any]] = {
    "small": _SMALL,
    "paper": {
        **_SMALL,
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
    },
    "tiny": {
        **_SMALL,
        "embedding_size": 32,
        "turn_size": 32,
        "hidden_size": 64,
        "corpus_vectors": False,
        "dict_maxtokens": 4000,
        "dropout": 0.0,
        "learningrate": 1e-2,
        "validation_every_n_steps": 200,
    },
}


class ConversationHistory(TurnHistory):
    """Keeps each turn's tokens apart, in a list that only grows."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.turns: list[tuple[str, ...]] = []

    def reset(self) -> None:
        super().reset()
        self.turns = []

    def _update_vecs(self, text: str) -> None:
        self.turns.append(tuple(self.dict.split(text)[-(self.max_len or 0) :]))

    def context(self) -> Context:
        end = len(self.turns)
        return Context(self.turns, max(0, end - self.size) if self.size > 0 else 0, end)


class HierarchicalAgent(CopyingAgent):
    """Its model is a `Hred`."""

    WHOLE_CONVERSATIONS = True

    @classmethod
    def add_flags(cls, parser: Any) -> None:
        """Flags without a default here get theirs from the preset."""
        add = parser.add_argument_group("Hierarchical Model").add_argument
        add("-esz", "--embedding-size", type=at_least(1), help="Width of word vectors.")
        add("--turn-size", type=at_least(1), help="Width of each direction of a turn's encoder.")
        add("-hs", "--hidden-size", type=at_least(1), help="Width of the other GRUs.")
        add("--tie-output", type="bool", help="Use one table of words everywhere.")
        add("-dr", "--dropout", type=share, help="Dropout on word vectors and before the output.")
        add("--init-std", type=share, help="Draw all weights with this deviation. 0: by layer.")
        add("--corpus-vectors", type="bool", help="Start word vectors from the corpus's counts.")
        add_ops_flag(add)

    @staticmethod
    def dictionary_class() -> type[TechnicalDictionary]:
        return TechnicalDictionary

    @classmethod
    def history_class(cls) -> type[ConversationHistory]:
        return ConversationHistory

    @classmethod
    def check_options(cls, opt: Any) -> None:
        super().check_options(opt)
        if opt.get("history_reversed"):
            raise InputError(f"{cls.NAME} does not support --history-reversed")

    def with_fixed_words(self, model: Model) -> Model:
        """Freeze the word vectors if `--embedding-type` says so."""
        for table in (model.words, model.reply_words):
            table.requires_grad_(not self.opt["embedding_type"].endswith("-fixed"))
        return model

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.dict, [])

    def _set_text_vec(self, obs: Any, history: Any, truncate: int | None) -> Any:
        """ParlAI would join the whole history anew for each turn. Here it gets only the last."""
        if self.is_valid(obs):
            obs.force_set("context", history.context())
            obs.force_set("text_vec", list(map(self.dict.word_id, history.turns[-1])))
            if "labels" not in obs:
                obs.force_set("full_text", history.get_history_str())
        return super()._set_text_vec(obs, history, truncate) if self.is_valid(obs) else obs

    def gather(self, batch: Any, observations: Sequence[Any]) -> None:
        batch.histories = self.pack([obs["context"] for obs in observations])

    def pack(self, contexts: Sequence[Context]) -> Histories:
        """The model's input, from contexts whose turns are tokens."""
        return Histories.of(contexts).map(lambda turn: self.lexicon.encode(turn, whole_names=False))

    def ground(self, batch: Any, device: torch.device | None) -> list[Lexicon]:
        batch.counts["turns"] = [length for _, length in batch.histories.rows]
        return [self.lexicon] * int(batch.batchsize)

    def _model_input(self, batch: Any) -> tuple[Any, ...]:
        return (batch.histories,)

    def loss_with_latent(
        self, batch: Any, cost: Tensor, scores: TokenScores, return_output: bool
    ) -> Any:
        """`compute_loss` for a model whose `scores` rest on a variable that has seen the response.

        Evaluation reports those as `elbo_ppl`, and takes all else from the context alone.

        :param cost: of that variable, in nats. [rows]
        """
        counts = (batch.label_vec != NULL).sum(1)
        if not self.model.training:
            bound = cost - scores.folded_log_probs.sum(1)
            self._record("elbo_ppl", bound.tolist(), counts.tolist(), PPLMetric)
            return super().compute_loss(batch, return_output)
        losses = cost - scores.log_probs.sum(1)
        self._record("loss", losses.tolist(), counts.tolist())
        loss = losses.sum() / self.tokens_of_step(counts.sum())
        return (loss, scores) if return_output else loss
