"""A causal language model on the engine. Texts join and leave its batch at any step.

Rounding to int8 makes a visible difference of the smallest one, and attention sums in another
order for one token than for several. So a prompt is always read several tokens at a time, and
nothing that a step has cached is taken for part of a prompt. That way, a reply does not depend on
what was cached, nor on the other rows.
"""

import math
import mmap
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .architectures import architecture_of
from .choice import Engine, converted
from .prefixes import Prefixes
from .session import Session

_CHUNK = 128  # tokens of a prompt, after which others may have a turn
_KEPT_BYTES = 1 << 30  # of an idle cache
_PROBE = "Do you play the guitar in a band? Yes, every Friday, and we have played for ten years."
_MOST_DIVERGENCE, _LEAST_COSINE = 0.1, 0.95  # from the plain path, on the probe


@dataclass(eq=False)
class Text:
    """What has been read of one text. Its slot in the cache is free once nothing refers to it."""

    slot: int
    length: int


class Decoder:
    """All ids are the tokeniser's. It is for one thread at a time."""

    def __init__(self, lm: Any, folder: Path) -> None:
        self._model, self.prefixes = architecture_of(lm), Prefixes()
        self._body, self._head = Session(folder / "body.onnx"), Session(folder / "head.onnx")
        self._texts: weakref.WeakValueDictionary[int, Text] = weakref.WeakValueDictionary()
        self._bindings: dict[tuple[int, int, int], Any] = {}
        self._cache = self._empty(0, 0)

    @classmethod
    def of(cls, name: str, lm: Any, tokenizer: Any, engine: Engine) -> "Decoder | None":
        """None where the plain path is to run. The adapters of `lm` must be merged."""

        def write(folder: Path) -> None:
            model, ids = architecture_of(lm), tokenizer(_PROBE).input_ids
            plain = lm(torch.tensor([ids]), output_hidden_states=True)
            model.write(folder, (states := plain.hidden_states[-1][0]).median(0).values)
            cls(lm, folder)._check(ids, states, plain.logits[0])

        settings = {key: v for key, v in lm.config.to_dict().items() if key != "_name_or_path"}
        return converted(name, lm, engine, write, lambda folder: cls(lm, folder), settings)

    def _check(self, ids: list[int], plain_states: Tensor, plain_logits: Tensor) -> None:
        """A model may have a setting that its graph does not follow, or may suffer from int8."""
        text, states = self.read(ids[:-1], len(ids) - 1)
        states = torch.cat([states, self.step([([text], ids[-1:])])[0][1]])
        theirs, ours = plain_logits.log_softmax(1), self.logits(states).log_softmax(1)
        divergence = (theirs.exp() * (theirs - ours)).sum(1).mean()
        cosine = torch.cosine_similarity(states, plain_states).mean()
        if not (divergence < _MOST_DIVERGENCE and cosine > _LEAST_COSINE):
            raise ValueError("its predictions change too much")

    def read(
        self, ids: Sequence[int], wanted: int = 1, pause: Callable[[], object] = lambda: None
    ) -> tuple[Text, Tensor]:
        """A new text, and the states after its last `wanted` tokens. [wanted, dim]

        :param pause: is called within a long text, and may use this decoder.
        """
        text, first = self._add(0, len(ids)), len(ids) - wanted
        known = self.prefixes.recall(
            ids[: min(first, max(0, len(ids) - 2))], self._cache[:, text.slot]
        )
        text.length, states = known, []
        for start, end in pairwise([known, *range(known + _CHUNK, len(ids) - 1, _CHUNK), len(ids)]):
            if start > known:
                pause()
            places = np.arange(start, end)[None]
            kept = np.arange(min(max(first, start), end - 1), end) - start
            found = self._run(text.slot, np.array([ids[start:end]]), places, kept)
            text.length = end
            states += [found] * (end > first)
        self.prefixes.keep(ids[: first + 1], self._cache[:, text.slot])
        return text, torch.cat(states)

    def step(
        self, batches: Sequence[tuple[Sequence[Text], Sequence[int]]]
    ) -> list[tuple[list[Text], Tensor, Tensor]]:
        """Add a token to each text, in place. A text that stands twice is copied first.

        :return: for each batch its texts, their states, and their logits.
        """
        texts, tokens = (
            [t for own, _ in batches for t in own],
            [i for _, own in batches for i in own],
        )
        seen = set[Text]()
        for number, text in enumerate(texts):
            texts[number] = self._copy(text) if text in seen else text
            seen.add(text)
        self._close_gaps()
        # The slots between are stepped too. What they write lies past their end, and is lost.
        slots = np.array([text.slot for text in texts])
        first, last = int(slots.min()), int(slots.max())
        places = np.array([[self._length(slot)] for slot in range(first, last + 1)])
        self._make_room(last + 1, int(places.max()) + 1)
        ids = np.zeros_like(places)
        ids[slots - first, 0] = tokens
        states = self._run(first, ids, places, slots - first)
        for text in texts:
            text.length += 1
        logits, ends = self.logits(states), np.cumsum([0, *(len(own) for own, _ in batches)])
        return [(texts[a:b], states[a:b], logits[a:b]) for a, b in pairwise(ends.tolist())]

    def logits(self, states: Tensor) -> Tensor:
        """Each row differs from the model's own by a constant."""
        return self._head(states=states)[0]

    def _length(self, slot: int) -> int:
        return text.length if (text := self._texts.get(slot)) else 0

    def _free_slot(self) -> int:
        return next(slot for slot in count() if slot not in self._texts)

    def _add(self, length: int, room: int) -> Text:
        text = Text(self._free_slot(), length)
        self._make_room(text.slot + 1, room)
        self._texts[text.slot] = text
        return text

    def _copy(self, text: Text) -> Text:
        other = self._add(text.length, text.length)
        self._cache[:, other.slot, :, : text.length] = self._cache[:, text.slot, :, : text.length]
        return other

    def _close_gaps(self) -> None:
        while len(self._texts) <= max(self._texts):
            text, slot = self._texts.pop(max(self._texts)), self._free_slot()
            self._cache[:, slot, :, : text.length] = self._cache[:, text.slot, :, : text.length]
            text.slot, self._texts[slot] = slot, text

    def _empty(self, slots: int, room: int) -> NDArray[np.float32]:
        """It takes memory only where it is written. NumPy's own would take it in huge pages."""
        shape = len(self._model.caches), slots, self._model.groups, room, self._model.head_size
        zeros = mmap.mmap(-1, max(1, 4 * math.prod(shape)), access=mmap.ACCESS_COPY)
        return np.ndarray(shape, np.float32, zeros)

    def _make_room(self, slots: int, room: int) -> None:
        if not self._texts and self._cache.nbytes > _KEPT_BYTES:
            self._cache = self._empty(0, 0)
        old = self._cache
        if slots > old.shape[1] or room > old.shape[3]:
            slots, room = 1 << (slots - 1).bit_length(), room + _CHUNK
            self._cache = self._empty(max(slots, old.shape[1]), max(room, old.shape[3]))
            for slot, text in self._texts.items():
                self._cache[:, slot, :, : text.length] = old[:, slot, :, : text.length]
            self._bindings.clear()

    def _run(
        self, slot: int, ids: NDArray[Any], places: NDArray[Any], kept: NDArray[Any]
    ) -> Tensor:
        """:param ids: of the texts from `slot` on, with their `places`. [rows, time]"""
        runtime, states = self._body.runtime, torch.empty(len(kept), self._model.dim)
        if (key := (id(runtime), slot, len(ids))) not in self._bindings:
            self._bindings[key] = binding = runtime.io_binding()
            for number, part in enumerate(self._cache[:, slot : slot + len(ids)]):
                binding.bind_input(f"past{number}", *_in_place(part))
                binding.bind_output(f"present{number}", *_in_place(part))
        binding, lasts = self._bindings[key], places[:, -1].astype(np.int32)
        inputs = {
            "vectors": self._model.embed(ids.ravel(), places.ravel()),
            "shape": np.array([*ids.shape, -1], np.int64),
            "wanted": kept.astype(np.int64),
            "lasts": lasts,
            "longest": np.array(lasts.max() + 1, np.int32),
        }
        for name, values in inputs.items():
            binding.bind_cpu_input(name, values)
        binding.bind_output("states", *_in_place(states.numpy()))
        runtime.run_with_iobinding(binding)
        return states


def _in_place(array: NDArray[np.float32]) -> tuple[Any, ...]:
    return "cpu", 0, np.float32, array.shape, array.ctypes.data
