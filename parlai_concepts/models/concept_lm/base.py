"""Any causal model of transformers, with our ids."""

import hashlib
import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...engine import Decoder, Engine, Text
from ...nn import SPECIAL, KeyValues, cache_name, like_lengths, padded
from ...rota import give_way, together
from ...vocabulary import END, NULL, UNKNOWN
from .subwords import Subwords

_STEP = 8  # widths are multiples of this, because a CPU compiles code for each shape


class Texts(NamedTuple):
    """The engine's counterpart of `KeyValues`."""

    own: list[Text]

    def select(self, rows: Tensor) -> "Texts":
        """The others are given up, so that their slots are free at the next step."""
        self.own[:] = [self.own[row] for row in rows.tolist()]
        return self


Past = KeyValues | Texts


class Base(nn.Module):
    """Every token that ends a reply counts as our end token."""

    ends: Tensor
    barred: Tensor
    centre: Tensor

    def __init__(self, lm: Any, subwords: Subwords, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.lm, self.size, self.narrow = lm.eval().requires_grad_(False), subwords.size, False
        self._tokenizer = subwords.tokenizer
        self.use_engine("plain")
        self.fingerprint = _fingerprint(lm)
        for weights in lm.parameters():  # its buffers, such as the rotary angles, stay exact
            weights.data = weights.data.to(dtype)
        self._merges = dtype == torch.float32  # in fewer bits, merging could not be undone
        self.window = getattr(lm.config, "max_position_embeddings", None)
        self.hidden_size = lm.get_output_embeddings().weight.shape[1]
        self.embedding_size = lm.get_input_embeddings().weight.shape[1]
        self._takes = inspect.signature(lm.forward).parameters
        self._cache_name, self._adapters = cache_name(lm), list[Any]()
        stops = np.hstack([subwords.tokenizer.eos_token_id, lm.generation_config.eos_token_id])
        ends = {SPECIAL + int(i) for i in stops if i is not None} | set(subwords.line_ends)
        constants = {
            "ends": torch.tensor(sorted(end for end in ends if end < self.size)),
            "barred": torch.tensor(sorted(set(subwords.reserved) - ends), dtype=torch.long),
            "centre": lm.get_input_embeddings().weight.mean(0, dtype=torch.float32),
        }
        for name, tensor in constants.items():
            self.register_buffer(name, tensor, persistent=False)

    def use_engine(self, engine: Engine | None = None) -> None:
        """Without a choice, it only forgets the conversion, as it must when weights change."""
        self._engine: Engine = engine or self._engine
        vars(self).pop("_decoder", None)

    @property
    def decoder(self) -> Decoder | None:
        """The base in int8, where it does not run in PyTorch."""
        return None if self.training or not self._merges else self._decoder

    @cached_property
    def _decoder(self) -> Decoder | None:
        return Decoder.of(self.lm.name_or_path, self.lm, self._tokenizer, self._engine)

    def tune(self, how: str, rank: int, depth: int = -1, scale: float = 1.0) -> None:
        """:param depth: how many of the last blocks get adapters. -1 is all.
        :param scale: multiplies what the adapters add.
        """
        self.lm.requires_grad_(how == "full")
        if how == "lora":
            from peft import LoraConfig, inject_adapter_in_model

            layers = dict(_adaptable(self.lm))
            blocks = {name: int(next(iter(re.findall(r"\.(\d+)\.", name)), 0)) for name in layers}
            first = max(blocks.values()) + 1 - depth if depth > 0 else 0
            layers = {name: layer for name, layer in layers.items() if blocks[name] >= first}
            config = LoraConfig(
                r=rank,
                lora_alpha=2 * rank,
                target_modules=list(layers),
                fan_in_fan_out=not all(isinstance(layer, nn.Linear) for layer in layers.values()),
            )
            inject_adapter_in_model(config, self.lm)
            self._adapters = [module for module in self.lm.modules() if hasattr(module, "lora_A")]
            for adapter in self._adapters:
                adapter.scale_layer(scale)
            for weights in filter(lambda weights: weights.requires_grad, self.lm.parameters()):
                weights.data = weights.data.float()

    def train(self, mode: bool = True) -> Self:
        """The base never drops out. Outside training, LoRA's weights are merged into it."""
        self.training = mode
        for adapter in self._adapters if self._merges else ():
            if adapter.merged == mode:
                (adapter.unmerge if mode else adapter.merge)()
        return self

    def name_vectors(self, names: Tensor) -> Tensor:
        """The direction of each name's mean token vector. [names, tokens] -> [names, dim]"""
        table, real = self.lm.get_input_embeddings().weight.detach(), names != NULL
        counts = real.sum(1)
        sums = F.embedding_bag(
            names[real].long() - SPECIAL, table, counts.cumsum(0) - counts, mode="sum"
        )
        return F.normalize(sums.float() - counts[:, None] * self.centre, dim=1)

    def read(self, prompts: Sequence[list[int]], replies: Tensor) -> tuple[Tensor, Tensor]:
        """The state and the logits before each real token of `replies` [rows, time], row by row."""
        lengths = (replies != NULL).sum(1).tolist()
        texts = [
            [*p, *r[: max(0, n - 1)]]
            for p, r, n in zip(prompts, replies.tolist(), lengths, strict=True)
        ]
        if decoder := self.decoder:
            pairs = (pair for pair in zip(texts, lengths, strict=True) if pair[1])
            states = torch.cat([decoder.read(_own(ids), n, give_way)[1] for ids, n in pairs])
            return states, decoder.logits(states)
        if self.training and torch.is_grad_enabled():
            self.use_engine("plain")  # or each validation would convert the base again
        found: dict[int, tuple[Tensor, Tensor]] = {}
        for group in like_lengths(list(map(len, texts)), replies.device):
            tokens = padded([texts[row] for row in group], replies.device)
            spare = min(-tokens.shape[1] % _STEP, (self.window or np.inf) - tokens.shape[1])
            tokens = F.pad(tokens, (0, int(spare)))
            wanted = [
                place * tokens.shape[1] + len(prompts[row]) - 1 + time
                for place, row in enumerate(group)
                for time in range(lengths[row])
            ]
            counts = [*(lengths[row] for row in group), -len(wanted) % (4 * _STEP)]
            states, logits, _ = self._run(tokens, wanted + [0] * counts[-1], use_cache=False)
            found |= zip(
                group, zip(states.split(counts), logits.split(counts), strict=True), strict=False
            )
        states, logits = map(
            torch.cat, zip(*(found[row] for row in range(len(texts))), strict=True)
        )
        return states.float(), logits.float()

    def begin(self, prompts: Sequence[list[int]]) -> tuple[Tensor, Tensor, Past]:
        """The state and the logits after each prompt."""
        if not (decoder := self.decoder):
            return self._step(padded([p[::-1] for p in prompts], self.ends.device).flip(1), None)
        texts, states = zip(*(decoder.read(_own(p), 1, give_way) for p in prompts), strict=True)
        return (last := torch.cat(states)), decoder.logits(last), Texts(list(texts))

    def step(self, words: Tensor, past: Past) -> tuple[Tensor, Tensor, Past]:
        """Those after one more token each. In a server, the engine steps all replies at once."""
        if isinstance(past, KeyValues):
            return self._step(words[:, None], past)
        assert self.decoder
        texts, states, logits = together(self.decoder.step, (past.own, _own(words.tolist())))
        return states, logits, Texts(texts)

    def _step(self, tokens: Tensor, past: KeyValues | None) -> tuple[Tensor, Tensor, KeyValues]:
        """:param tokens: padded on the left. [rows, time]"""
        real = F.pad(past.real, (0, 1), value=True) if past else tokens != NULL
        inputs = {"attention_mask": real.long(), self._cache_name: past.cache if past else None}
        if "position_ids" in self._takes:
            inputs["position_ids"] = (real.cumsum(1) - 1).clamp_min(0)[:, -tokens.shape[1] :]
        last = range(tokens.shape[1] - 1, tokens.numel(), tokens.shape[1])
        states, logits, output = self._run(tokens, list(last), use_cache=True, **inputs)
        return states.float(), logits.float(), KeyValues(output[self._cache_name], real)

    def log_probs(self, logits: Tensor, ids: Tensor) -> Tensor:
        """Those of `ids` [rows, ...], of which the first column may hold the end token."""
        ends = (self.ends - SPECIAL).expand(len(ids), -1)
        picked = logits.log_softmax(1).gather(1, torch.cat([(ids - SPECIAL).clamp_min(0), ends], 1))
        own, ending = picked.split([ids.shape[1], ends.shape[1]], 1)
        return torch.where(ids == END, ending.logsumexp(1, keepdim=True), own)

    def distribution(self, logits: Tensor) -> Tensor:
        """Over our ids. What is neither text nor an end counts as unknown. [rows, size]"""
        probs = F.pad(logits, (SPECIAL, 0), value=-torch.inf)
        torch.softmax(probs, 1, out=probs)
        probs[:, END] = probs[:, self.ends].sum(1)
        probs[:, UNKNOWN] = probs[:, self.barred].sum(1) + probs[:, self.size :].sum(1)
        return probs.index_fill_(1, torch.cat([self.ends, self.barred]), 0)[:, : self.size]

    def _run(self, tokens: Tensor, wanted: list[int], **inputs: Any) -> tuple[Tensor, Tensor, Any]:
        narrow = (self.narrow and self.training) or (not self._merges and bool(self._adapters))
        # A CPU takes ten times as long to differentiate the fused attention in bfloat16.
        plain = narrow and self.training and tokens.device.type == "cpu"
        with (
            self._output_only_at(wanted) as states,
            torch.autocast(tokens.device.type, torch.bfloat16, enabled=narrow),
            sdpa_kernel(SDPBackend.MATH) if plain else nullcontext(),
        ):
            output = self.lm((tokens - SPECIAL).clamp_min(0), **inputs)
        return states[0], output.logits[0], output

    @contextmanager
    def _output_only_at(self, wanted: list[int]) -> Iterator[list[Tensor]]:
        """The output layer is the dearest. What a model then does to its logits still applies."""
        states = []

        def pick(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            states.append(inputs[0].flatten(0, 1)[wanted])
            return states[0][None]

        with self.lm.get_output_embeddings().register_forward_pre_hook(pick):
            yield states


def _own(ids: Sequence[int]) -> list[int]:
    """The tokeniser's."""
    return [max(0, i - SPECIAL) for i in ids]


def _adaptable(lm: Any) -> Iterator[tuple[str, nn.Module]]:
    """The linear layers. Mamba's kernels read its `out_proj` directly, past any adapter."""
    from transformers.pytorch_utils import Conv1D

    for name, layer in lm.named_modules():
        owner, _, own_name = name.rpartition(".")
        in_mamba = own_name == "out_proj" and hasattr(lm.get_submodule(owner), "A_log")
        inner = layer is not lm.get_output_embeddings() and not in_mamba
        if inner and isinstance(layer, nn.Linear | Conv1D):
            yield name, layer


def _fingerprint(lm: nn.Module) -> str:
    """Of a sample of each tensor. Their names and order change between releases."""
    flat = (weights.detach().flatten() for weights in lm.parameters())
    samples = (row[:: max(1, len(row) // 64)].float().numpy().tobytes() for row in flat)
    return hashlib.sha256(b"".join(sorted(samples))).hexdigest()
