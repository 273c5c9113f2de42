"""The adapter that makes any pipeline a ParlAI agent."""

import copy
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from threading import Event
from typing import Any, ClassVar

import torch
from parlai.core.exceptions import StopTrainException
from parlai.core.message import Message
from parlai.core.metrics import AverageMetric, GlobalAverageMetric, GlobalTimerMetric
from parlai.core.torch_agent import Batch, Output
from parlai.core.torch_generator_agent import PPLMetric, TorchGeneratorAgent
from parlai.utils.distributed import is_distributed, is_primary_worker
from torch import Tensor

from concept_io import InputError, atomic_file, read_list
from parlai_concepts.checkpoint import read_checkpoint, write_checkpoint
from parlai_concepts.decoding import Decoding
from parlai_concepts.loading import in_our_zoo
from parlai_concepts.models import find_model
from parlai_concepts.pipelines import Figure, Pipeline
from parlai_concepts.pipelines.base import Unread, listed
from parlai_concepts.replies import Steering
from parlai_concepts.training.update import (
    check_finite,
    clip_gradients,
    gather_gradients,
    summed,
    uninterrupted,
)
from parlai_concepts.vocabulary import NULL, TechnicalVocabulary, write_dictionary

from . import optimiser, options
from .text import Dictionary, TechnicalDictionary, TurnHistory

_TRAINING_STATE = ("optimizer", "optimizer_type", "number_training_updates", "lr_scheduler",
                   "lr_scheduler_type", "warmup_scheduler")  # fmt: skip
# ParlAI's figures for each example, and where its batches keep them.
_LENGTHS = {
    "clen": "_context_original_length",
    "ctrunc": "_context_truncate_rate",
    "ctrunclen": "_context_truncated_length",
    "llen": "_label_original_length",
    "ltrunc": "_label_truncate_rate",
    "ltrunclen": "_label_truncated_length",
}


class Perplexity(PPLMetric):
    def value(self) -> float:
        """ParlAI's ends in a traceback for a model that has diverged."""
        with suppress(OverflowError):
            return float(super().value())
        return math.inf


class _TrainingBatch(Batch):
    def to(self, dev: Any) -> Any:
        """The pipeline sends what it needs to a GPU itself, and does not wait as ParlAI would."""
        return self


class PipelineAgent(TorchGeneratorAgent):
    """An agent is a subclass that names its model.

    Words, sizes and settings come from the checkpoint, never from `.dict` or `.opt`.
    `train_model` has the pipeline prepare a first checkpoint before it makes the agent.
    """

    NAME: ClassVar[str]

    _from_worker = False
    _unrecorded: Mapping[str, Figure] = {}  # of a training step, until its backward pass is queued

    @classmethod
    def pipeline_class(cls) -> type[Pipeline[Any]]:
        return find_model(cls.NAME)

    @classmethod
    def add_cmdline_args(cls, parser: Any, partial_opt: Any = None) -> Any:
        super().add_cmdline_args(parser, partial_opt=partial_opt)
        options.add_model_flags(parser, cls.pipeline_class(), partial_opt or {})
        return parser

    @classmethod
    def dictionary_class(cls) -> type[Dictionary]:
        technical = issubclass(cls.pipeline_class().VOCABULARY, TechnicalVocabulary)
        return TechnicalDictionary if technical else Dictionary

    @classmethod
    def optim_opts(cls) -> dict[str, Callable[..., torch.optim.Optimizer]]:
        # The fused step makes one pass over the weights; decay is on only if a flag asks for it.
        adamw = partial(torch.optim.AdamW, fused=True, weight_decay=0)
        return {**super().optim_opts(), "adamw": adamw}

    # Loading and saving

    def __init__(self, opt: Any, shared: dict[str, Any] | None = None) -> None:
        if shared:
            self.opt, self.pipeline = shared["opt"], shared["pipeline"]
            self._replay = shared["replay"]
        else:
            self._replay, checkpoint = Event(), read_checkpoint(self._path_in(opt), self.NAME)
            opt = options.adopt(type(self), copy.deepcopy(opt), checkpoint)
            self._training_state = {
                k: checkpoint.pop(k) for k in _TRAINING_STATE if k in checkpoint
            }
            self.pipeline = self.pipeline_class()(options.checked(type(self), opt), checkpoint)
        super().__init__(opt, shared)
        if not shared and self.opt.get("interactive_mode") and not self.opt.get("verbose"):
            self.opt.log = lambda header="": None  # 150 lines, before the first prompt

    def _path_in(self, opt: Any) -> str:
        model_file, init_model = opt.get("model_file"), opt.get("init_model")
        resuming = init_model and init_model == f"{model_file}.checkpoint"
        trained = model_file and Path(model_file).exists()
        path = model_file if trained and not resuming else init_model or model_file
        if not path and (untrained := self.pipeline_class().UNTRAINED):
            path = in_our_zoo(untrained)
        if not path:
            raise InputError(f"{self.NAME} needs --model-file; make one with `parlai train_model`")
        return str(path)

    def share(self) -> dict[str, Any]:
        return {**super().share(), "pipeline": self.pipeline, "replay": self._replay}

    def _get_init_model(self, opt: Any, shared: Any) -> tuple[str | None, bool]:
        return None if shared else self.pipeline.checkpoint.path, False

    def build_dictionary(self) -> Dictionary:
        return self.dictionary_class().of(self.pipeline.vocabulary)

    def build_history(self) -> TurnHistory:
        return TurnHistory(self.opt, self.pipeline, self.text_truncate, self.dict)

    def build_model(self) -> Any:
        return self.pipeline.network

    def _load_beam_block_list(self) -> tuple[str, ...]:
        return tuple(read_list(path)) if (path := self.opt.get("beam_block_list_filename")) else ()

    def load(self, path: str) -> dict[str, Any]:
        """Load the weights, and return the state of training, which is not kept."""
        if (states := self.__dict__.pop("_training_state", None)) is None:
            other = read_checkpoint(path, self.NAME)
            if list(other["words"]) != list(self.pipeline.checkpoint["words"]):
                raise InputError("has other words than this agent; use --init-model", path)
            with other.damage_reported():
                self.model.load_state_dict(other.pop("model"))
            states = {key: other.pop(key) for key in _TRAINING_STATE if key in other}
            self.pipeline.checkpoint = other
        self.model.train()  # drops what was derived from the old weights
        return dict(states)

    def save(self, path: str | None = None) -> None:
        if not (path := path or self.opt.get("model_file")):
            return
        config, content = self.pipeline.config, self.pipeline.checkpoint
        write_dictionary(content["words"], f"{path}.dict")
        with atomic_file(f"{path}.opt") as draft:
            saved = options.to_save(self.opt, config)
            draft.write_text(json.dumps(saved, indent=4, default=str) + "\n", "utf-8")
        content = {
            **content,
            **optimiser.plain(self.state_dict()),
            "settings": config.stored(Path(path)),
        }
        write_checkpoint(content, self.NAME, path)

    # From observations to a batch

    def is_valid(self, obs: Any) -> bool:
        return not obs.is_padding() and obs.get("text") is not None

    def vectorize(self, obs: Any, history: TurnHistory, *args: Any, **kwargs: Any) -> Any:
        if not self.is_valid(obs):
            return obs
        self._set_label_vec(obs, False, True, self.label_truncate)
        if self._replay.is_set() and not self.opt.get("dynamic_batching"):  # which needs lengths
            return obs
        self._set_label_cands_vec(obs, False, True, self.label_truncate)
        response = obs.get("labels_choice", obs.get("eval_labels_choice"))
        steering = Steering.of(obs if self.pipeline.STEERS else {})
        example = self.pipeline.featurise(history.own, response, steering, "labels" in obs)
        example.labels = obs.get("labels") or obs.get("eval_labels") or ()
        cut = max(0, example.length - (self.text_truncate or example.length))
        fields = {
            "example": example,
            "text_vec": torch.tensor(example.ids),
            "context_original_length": example.length,
            "context_truncate_rate": cut > 0,
            "context_truncated_length": cut,
        }
        if "labels" not in obs:
            fields["full_text"] = history.get_history_str()
        for name, value in fields.items():
            obs.force_set(name, value)
        return obs

    def batchify(self, obs_batch: Sequence[Any], sort: bool = False) -> Any:
        """`batch.own` is the pipeline's. In training this may run in a background worker."""
        batch = super().batchify([] if self._replay.is_set() else obs_batch, sort=False)
        if batch.batchsize:
            examples = [obs_batch[i]["example"] for i in batch.valid_indices.tolist()]
            batch.own = self.pipeline.collate_ahead(examples) if batch.is_training else None
            batch.examples, batch.lengths = None if batch.own else examples, {}
            for name, field in _LENGTHS.items():
                if batch[field] is not None:
                    batch.lengths[name], batch[field] = Figure(batch[field].tolist()), None
        return _TrainingBatch(**batch) if batch.is_training else batch

    def _collated(self, batch: Any) -> Any:
        if batch.own is None:
            batch.own = self.pipeline.collate(batch.examples, batch.is_training)
        return batch.own

    def batch_act(self, observations: Any) -> Any:
        if self._replay.is_set():
            return [Message(text="", episode_done=False) for _ in observations]
        self._from_worker = isinstance(observations, Batch) and observations.is_training
        return super().batch_act(observations)

    def _record(self, figures: Mapping[str, Figure], *others: Sequence[float]) -> None:
        """A metric for each example. Nobody reads those of a worker's batch singly.

        :param others: numbers to fetch from a GPU in the same wait.
        """
        Unread.read_all([*others, *(part for one in figures.values() for part in one[:2])])
        for name, (sums, counts, perplexity) in figures.items():
            kind, counts = Perplexity if perplexity else AverageMetric, counts or [1] * len(sums)
            if self._from_worker:
                self.global_metrics.add(name, kind(sum(sums), sum(counts)))
            else:
                self.record_local_metric(name, kind.many(sums, counts))

    # Training

    def init_optim(self, params: Any, optim_states: Any = None, **kwargs: Any) -> Any:
        super().init_optim(self.pipeline.parameter_groups())
        asked, saved = optimiser.settings_of(self.optimizer), self.pipeline.checkpoint
        was_reset = super().init_optim(self.pipeline.parameter_groups(), optim_states, **kwargs)
        before = saved.get("optimizer_flags") or optimiser.settings_of(self.optimizer)
        optimiser.apply_changes(self.optimizer, asked, before, self.opt.get("override", ()))
        saved["optimizer_flags"] = asked
        return was_reset

    def build_lr_scheduler(self, states: Any = None, hard_reset: bool = False) -> None:
        self.opt["warmup_updates"], states = max(0, self.opt["warmup_updates"]), states or {}
        rates = [group["lr"] for group in self.optimizer.param_groups]
        super().build_lr_scheduler(optimiser.without_flags(states), hard_reset)
        self._number_training_updates = states.get("number_training_updates", 0)
        if self.scheduler and self.opt["lr_scheduler"] == "invsqrt":
            self.scheduler.max_lr_steps = -1  # or it skips the last step, which a longer run needs
        if states.get("lr_scheduler_type") == self.opt["lr_scheduler"] and not hard_reset:
            optimiser.restore_rates(self.optimizer, self.scheduler, rates)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """This agent and its copies only follow the conversations, and learn nothing."""
        self._replay.set()
        try:
            yield
        finally:
            self._replay.clear()

    def train_step(self, batch: Any) -> None:
        self._record(batch.lengths | self._collated(batch).figures)
        super().train_step(batch)

    def compute_loss(self, batch: Any, return_output: bool = False) -> Any:
        found = self.pipeline.loss(self._collated(batch), self._number_training_updates)
        if self.is_training and self.model.training:
            self._unrecorded, loss = found.figures, found.total / summed(found.tokens)
        else:
            self._record(found.figures)
            loss = found.total / found.tokens
        return (loss, found) if return_output else loss

    def _cache_dummy_batch(self, batch: Any) -> None:
        """ParlAI keeps a batch to replay when memory runs out."""

    def _fake_forward_backward_pass(self) -> None:
        if is_distributed():
            raise InputError("a process ran out of memory; lower --batchsize")
        self._number_grad_accum = 0

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        batches = self.opt["update_freq"]
        self._number_grad_accum = (self._number_grad_accum + 1) % batches
        self._last_loss = loss.detach()
        (loss / batches).backward(**kwargs)

    def update_params(self) -> None:
        figures, self._unrecorded = self._unrecorded, {}
        if self._number_grad_accum:
            self._record(figures)
            return
        health = listed(torch.stack([self._last_loss, gather_gradients(self.model)]))
        self._record(figures, health)
        (loss, norm), limit = health, self.opt["gradient_clip"]
        check_finite(loss, self._number_training_updates + 1, norm)
        clip_gradients(self.model, norm, limit)
        self.global_metrics.add("gnorm", GlobalAverageMetric(norm))
        if limit > 0:
            self.global_metrics.add("clip", GlobalAverageMetric(float(norm > limit)))
        # A schedule ends at --max-train-steps. The loop stops there too, and validates first.
        with uninterrupted(), suppress(StopTrainException):
            self.optimizer.step()
            self._number_training_updates += 1
            if getattr(self, "scheduler", None):
                self.scheduler.step(self._number_training_updates)
        if is_primary_worker():
            self.global_metrics.add("ups", GlobalTimerMetric(1))

    # Evaluation and chat

    @property
    def decoding(self) -> Decoding:
        """As in ParlAI, some of these settings are attributes, and the others are in `opt`."""
        own = {
            "blocked": self.beam_block_list,
            "chat": bool(self.opt.get("interactive_mode")),
            "token_details": self.show_token_details,
        }
        return Decoding.of({**self.opt, **vars(self), **own})

    def eval_step(self, batch: Any) -> Any:
        if not batch.batchsize:
            return None
        own, output = self._collated(batch), Output()
        self._record(batch.lengths | own.figures)
        if batch.label_vec is not None:
            log_probs = self.compute_loss(batch, return_output=True)[1].log_probs
            if self.show_token_details and log_probs is not None:
                rows = zip(own.lexicons, own.targets.tolist(), log_probs.tolist(), strict=True)
                output.token_losses = [
                    [(lexicon.word(i), -p) for i, p in zip(ids, row, strict=True) if i != NULL]
                    for lexicon, ids, row in rows
                ]
        if not self.skip_generation:
            output.update(self._replies(batch))
        if self.rank_candidates and batch.candidates:
            ranked = self.rank_eval_label_candidates(batch, batch.batchsize)
            output.text_candidates, output.cand_scores = ranked
        return output

    def _replies(self, batch: Any) -> dict[str, list[Any]]:
        """Each field, for all examples."""
        if (openings := self.get_prefix_tokens(batch)) is not None:
            batch.own.openings = openings.tolist()
        field, decoding, rows = self.pipeline.EXPLANATION, self.decoding, []
        shown = decoding.chat or field in self.opt.get("display_add_fields", "").split(",")
        generated = self.pipeline.generate(batch.own, decoding)
        for example, (reply, fields, _) in zip(batch.examples, generated, strict=True):
            rows.append({"text": reply.text, **fields, **reply.details})
            if field:
                rows[-1]["concepts"] = reply.concepts
            if field and shown:
                lines = self.pipeline.describe(reply, example.context.window[-1].text)
                rows[-1][field] = ("\n" + " " * len(f"[{field}]: ")).join(lines) or "none"
        if any(lengths := [one.length for one in generated]):
            self._record({"gen_n_toks": Figure(lengths)})
        return {name: [row.get(name) for row in rows] for fields in rows for name in fields}

    def rank_eval_label_candidates(self, batch: Any, batchsize: int) -> tuple[list[Any], list[Any]]:
        """The candidates, best first, and their losses."""
        candidates = [own or [] for own in batch.candidates]
        ranked = [
            sorted(zip((-score for score in scores), own, strict=True), key=lambda pair: pair[0])
            for own, scores in zip(
                candidates, self.pipeline.score(self._collated(batch), candidates), strict=True
            )
        ]
        return [[text for _, text in row] for row in ranked], [
            [x for x, _ in row] for row in ranked
        ]


@cache
def agent_for(name: str) -> type[PipelineAgent]:
    """The agent of a model that another package registers."""
    title = "".join(filter(str.isalnum, name.title()))
    return type(f"{title}Agent", (PipelineAgent,), {"NAME": name, "__module__": __name__})
