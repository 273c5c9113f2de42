"""The pretrained sentence encoder, with low-rank adapters (Hu et al. 2021) that can be left out.

It reads the files of any BERT-shaped model itself. Importing `transformers` would take longer
than loading the model and answering a hundred questions, and this skips padding as well.
Outside training, the int8 engine runs its layers.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from concept_io import InputError, Unavailable, read_json

from ..engine import Engine, Session
from .conversions import Conversions
from .int8_encoder import last_states, session_of
from .precision import in_few_shapes, lowered

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_MOST_PIECES = 6  # of one word
_UNTUNED = 2  # the lowest layers have no adapters, which spares a third of the gradients
_BATCH = 64  # texts in one pass of the plain path
_LINEARS = {
    "attend": [f"attention.self.{part}" for part in ("query", "key", "value")],
    "merge": ["attention.output.dense"],
    "widen": ["intermediate.dense"],
    "narrow": ["output.dense"],
}


def encoder_files(name: str) -> list[Path]:
    """The files of a folder, or of a model on the hub, which is asked only for what is not here."""
    if (folder := Path(name).expanduser()).is_dir():
        if missing := [file for file in _FILES if not (folder / file).is_file()]:
            raise InputError(f"not an encoder's folder: it lacks {', '.join(missing)}", folder)
        return [folder / file for file in _FILES]
    if name.count("/") > 1 or name.startswith((".", "/", "~")):
        raise InputError("no such folder for the encoder", name)
    from huggingface_hub import (
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    try:
        cached = {file: try_to_load_from_cache(name, file) for file in _FILES}
        if lacking := [file for file, path in cached.items() if not isinstance(path, str)]:
            # Without a network this fails at once, where a download tries for half a minute.
            get_hf_file_metadata(hf_hub_url(name, lacking[0]))
        return [
            Path(path if isinstance(path, str) else hf_hub_download(name, file))
            for file, path in cached.items()
        ]
    except Exception as error:  # each release of the hub's client has errors of its own
        raise Unavailable(f"the encoder {name} could not be fetched from its hub") from error


class _Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = (
            nn.Buffer(weight, persistent=False),
            nn.Buffer(bias, persistent=False),
        )
        self.rank = rank
        if rank:
            self.down = nn.Parameter(torch.randn(rank, weight.shape[1]) / weight.shape[1] ** 0.5)
            self.up = nn.Parameter(torch.zeros(weight.shape[0], rank))

    def forward(self, inputs: Tensor, adapted: bool) -> Tensor:
        rows = in_few_shapes(lowered(inputs))
        outputs = functional.linear(rows, self.weight, self.bias)
        if adapted and self.rank:
            outputs = torch.addmm(outputs, rows @ self.down.T, self.up.T)
        return outputs[: len(inputs)]


class _Norm(nn.Module):
    def __init__(self, weights: dict[str, Tensor], name: str, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Buffer(weights[f"{name}.LayerNorm.weight"], persistent=False)
        self.bias = nn.Buffer(weights[f"{name}.LayerNorm.bias"], persistent=False)
        self.epsilon = epsilon

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.layer_norm(inputs, self.bias.shape, self.weight, self.bias, self.epsilon)


class _Layer(nn.Module):
    def __init__(
        self, weights: dict[str, Tensor], name: str, config: dict[str, Any], rank: int
    ) -> None:
        super().__init__()
        self.heads = config["num_attention_heads"]

        def linear(parts: list[str]) -> _Linear:
            weight, bias = (
                torch.cat([weights.pop(f"{name}.{part}.{kind}") for part in parts])
                for kind in ("weight", "bias")
            )
            return _Linear(weight, bias, rank)

        self.attend, self.merge, self.widen, self.narrow = map(linear, _LINEARS.values())
        self.first_norm = _Norm(weights, f"{name}.attention.output", config["layer_norm_eps"])
        self.second_norm = _Norm(weights, f"{name}.output", config["layer_norm_eps"])

    def forward(self, states: Tensor, places: Tensor, real: Tensor, adapted: bool) -> Tensor:
        """:param states: [pieces, dim], all texts end to end.
        :param places: [pieces], where each lies in `real`, flattened.
        :param real: [texts, longest], True where there is a piece and not padding.
        """
        mixed = self.attend(states, adapted).float()
        padded = mixed.new_zeros(real.numel(), mixed.shape[1]).index_copy(0, places, mixed)
        query, key, value = padded.view(*real.shape, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        # For texts this short, torch's fused attention takes ten times as long to differentiate.
        with torch.autocast(states.device.type, enabled=False):
            logits = query @ key.mT / query.shape[-1] ** 0.5
            seen = logits.masked_fill(~real[:, None, None], -torch.inf).softmax(-1) @ value
        seen = seen.transpose(1, 2).reshape(real.numel(), -1).index_select(0, places)
        states = self.first_norm(states + self.merge(seen, adapted))
        wide = functional.gelu(self.widen(states, adapted))
        outputs: Tensor = self.second_norm(states + self.narrow(wide, adapted))
        return outputs


class Encoder(nn.Module):
    """Its state holds only what is tuned: the adapters.

    :param name: on the hub, or a folder. If the hub is out of reach, this raises `Unavailable`.
    :param rank: of the adapters. 0 gives none.
    :param engine: it may be changed later. Adapters that are being trained run plain in any case.
    """

    def __init__(self, name: str = DEFAULT_ENCODER, rank: int = 0, engine: Engine = "auto") -> None:
        super().__init__()
        self.name, self.engine = name, engine
        config_file, tokenizer_file, weights_file = encoder_files(name)
        config = read_json(config_file)
        if not isinstance(config, dict) or config.get("model_type") != "bert":
            raise InputError("an encoder must be of the type `bert`", config_file)
        try:
            self.tokenizer = Tokenizer.from_file(str(tokenizer_file))
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"damaged: {error}", tokenizer_file) from error
        self.tokenizer.no_padding()
        try:
            weights = {
                key.removeprefix("bert."): value.float()
                for key, value in load_file(weights_file).items()
            }
            self._build(weights, config, rank)
        except (SafetensorError, KeyError) as error:
            raise InputError(f"damaged: {error}", weights_file) from error
        self._opening, self._closing = self.tokenizer.encode("").ids
        self.fingerprint = hashlib.sha256(
            self.table[:1000].half().numpy().tobytes()
            + self.get_buffer(f"layers.{len(self.layers) - 1}.narrow.weight")
            .half()
            .numpy()
            .tobytes()
        ).hexdigest()
        self._pieces = lru_cache(maxsize=50_000)(self._cut)
        self.conversions = Conversions(self)

    def _build(self, weights: dict[str, Tensor], config: dict[str, Any], rank: int) -> None:
        self.dim: int = config["hidden_size"]
        self.table = nn.Buffer(weights["embeddings.word_embeddings.weight"], persistent=False)
        positions = weights["embeddings.position_embeddings.weight"]
        first_type = weights["embeddings.token_type_embeddings.weight"][0]
        self.positions = nn.Buffer(positions + first_type, persistent=False)
        self.norm = _Norm(weights, "embeddings", config["layer_norm_eps"])
        self.layers = nn.ModuleList(
            _Layer(weights, f"encoder.layer.{number}", config, rank * (number >= _UNTUNED))
            for number in range(config["num_hidden_layers"])
        )

    def narrow_frozen(self) -> None:
        """For training in bfloat16, which would otherwise convert these weights at every step."""
        self.engine = "plain"
        for name, weights in self.layers.named_buffers():
            if "norm" not in name:
                weights.data = weights.data.bfloat16()

    def _session(self, adapted: bool) -> Session | None:
        def convert() -> Session | None:
            ups = (weight for name, weight in self.named_parameters() if name.endswith(".up"))
            if adapted and not any(up.any() for up in ups):
                return self._session(False)
            return session_of(self, adapted)

        if adapted:
            self.conversions.note_pass()
        on_cpu = self.table.is_cpu
        return self.conversions.session((adapted, self.engine), convert) if on_cpu else None

    @torch.no_grad()
    def in_int8(self, adapted: bool) -> bool:
        """Outside training. The first call opens the conversion, or makes it."""
        return self._session(adapted) is not None

    def _cut(self, word: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(word[:60], add_special_tokens=False).ids
        return ids[:_MOST_PIECES]

    def _read(self, words: Sequence[str]) -> Sequence[str]:
        """Of a model with 512 positions, 85 words are read."""
        return words[: (len(self.positions) - 2) // _MOST_PIECES]

    def ids_of(self, words: Sequence[str]) -> list[int]:
        pieces = (piece for word in self._read(words) for piece in self._pieces(word))
        return [self._opening, *pieces, self._closing]

    def plain_states(self, ids: Sequence[list[int]], adapted: bool) -> Tensor:
        """The last states of all texts, end to end. [pieces, dim]"""
        lengths, device = torch.tensor(list(map(len, ids))), self.table.device
        real = torch.arange(int(lengths.max())) < lengths[:, None]
        pieces = torch.tensor([piece for own in ids for piece in own], device=device)
        places, real = real.flatten().nonzero()[:, 0].to(device), real.to(device)
        states: Tensor = self.norm(self.table[pieces] + self.positions[places % real.shape[1]])
        for layer in self.layers:
            states = layer(states, places, real, adapted)
        return states.float()

    def forward(self, texts: Sequence[Sequence[str]], *, adapted: bool) -> tuple[Tensor, Tensor]:
        """Each text's words in context [texts, most words, dim], and its mean [texts, dim].

        :param texts: each as its words.
        """
        ids = list(map(self.ids_of, texts))
        sizes = [[len(self._pieces(word)) for word in self._read(words)] for words in texts]
        most = max(map(len, sizes))
        if session := self._session(adapted):
            found = np.zeros((len(texts), most + 1, self.dim), np.float32)
            for row, own in last_states(self, session, ids):
                counted = np.array(sizes[row], np.float32)[:, None]
                added = np.add.reduceat(own, list(accumulate(sizes[row], initial=1)))[:-1]
                np.divide(added, counted, out=found[row, : len(counted)], where=counted > 0)
                found[row, most] = own.mean(0)
            return torch.from_numpy(found[:, :most]), torch.from_numpy(found[:, most])
        # A text's last slot gathers its two marks.
        slots = [[most, *np.arange(len(own)).repeat(own).tolist(), most] for own in sizes]
        owners = torch.tensor([row * (most + 1) + s for row, own in enumerate(slots) for s in own])
        states = self.plain_states(ids, adapted)
        counts = owners.bincount(minlength=len(texts) * (most + 1)).to(states.device)
        sums = states.new_zeros(len(counts), self.dim).index_add(0, owners.to(counts), states)
        sums, counts = (both.view(len(texts), most + 1, -1) for both in (sums, counts))
        return (sums / counts.clamp(min=1))[:, :most], sums.sum(1) / counts.sum(1)

    def means(self, texts: Sequence[Sequence[str]], adapted: bool, batch: int = _BATCH) -> Tensor:
        """As `forward` gives them, for any number of texts. The plain path wants them by length."""
        if session := self._session(adapted):
            means = np.empty((len(texts), self.dim), np.float32)
            for row, states in last_states(self, session, list(map(self.ids_of, texts))):
                means[row] = states.mean(0)
            return torch.from_numpy(means)
        parts = (texts[start : start + batch] for start in range(0, len(texts), batch))
        return torch.cat([self(part, adapted=adapted)[1] for part in parts] or [self.table[:0]])
