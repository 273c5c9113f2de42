"""A pretrained model of transformers that answers a list of messages, without any training."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from concept_io import InputError

if TYPE_CHECKING:
    from .engine import Decoder, Engine

Messages = Sequence[Mapping[str, str]]  # each with a `role` and a `content`


class Written(NamedTuple):
    text: str
    is_whole: bool  # it was not cut off at the most tokens


class InstructedModel:
    """By its hub name or its folder. No code is fetched. It decodes greedily."""

    def __init__(self, name: str, engine: "Engine" = "auto") -> None:
        if not find_spec("transformers"):
            raise InputError("it needs transformers, from this package's `lm` extra")
        import transformers

        source = str(Path(name).expanduser()) if Path(name).expanduser().is_dir() else name
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        model = getattr(transformers, kind).from_pretrained(source, trust_remote_code=False)
        self.network = model.float().eval()
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
            source, trust_remote_code=False
        )
        self._templated = bool(getattr(self.tokenizer, "chat_template", None))
        self._window: int = getattr(config, "max_position_embeddings", 512)
        self._name, self._engine = name, engine

    @cached_property
    def _decoder(self) -> "Decoder | None":
        from .engine import Decoder

        return Decoder.of(self._name, self.network, self.tokenizer, self._engine)

    def _text(self, messages: Messages) -> str:
        from jinja2 import TemplateError

        if not self._templated:
            ends = {"user": "\nReply:"}
            return " ".join(m["content"] + ends.get(m["role"], "\n\n") for m in messages)
        try:
            text: str = self.tokenizer.apply_chat_template(
                list(messages), tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except TemplateError:  # some know no system, and so it speaks with the user's first turn
            if messages[0]["role"] != "system":
                raise
            joined = "\n\n".join(message["content"] for message in messages[:2])
            return self._text([{"role": "user", "content": joined}, *messages[2:]])
        return text

    def prompt(self, messages: Messages, most_tokens: int) -> list[int]:
        """The oldest exchanges go until a reply has room, and then the start of what is left."""
        kept, room = list(messages), max(1, self._window - most_tokens)
        start = int(kept[0]["role"] == "system")
        while True:
            text = self._text(kept)
            ids = self.tokenizer(text, add_special_tokens=not self._templated, verbose=False)
            if len(ids.input_ids) <= room or len(kept) < start + 3:
                return list(ids.input_ids[-room:])
            del kept[start : start + 2]

    def write(
        self, conversations: Sequence[Messages], most_tokens: int, timeout: float | None = None
    ) -> list[Written]:
        prompts = [self.prompt(messages, most_tokens) for messages in conversations]
        write = self._on_engine if self._decoder else self._in_torch
        return [self._read(ids, most_tokens) for ids in write(prompts, most_tokens, timeout)]

    def _on_engine(
        self, prompts: list[list[int]], most_tokens: int, timeout: float | None
    ) -> list[list[int]]:
        """Plainly greedy. A penalty for repeats, which some models name, is left out."""
        import numpy as np

        decoder = self._decoder
        assert decoder
        settings, start = self.network.generation_config, time.monotonic()
        ends = np.hstack([self.tokenizer.eos_token_id, settings.eos_token_id]).tolist()
        going, written = dict[int, Any](), [list[int]() for _ in prompts]
        states = []
        for row, prompt in enumerate(prompts):
            going[row], last = decoder.read(prompt)
            states.append(last)
        logits = np.vstack([decoder.logits(own) for own in states])
        while True:
            for row, token in zip(list(going), logits.argmax(1).tolist(), strict=True):
                written[row].append(token)
                if token in ends or len(written[row]) == most_tokens:
                    del going[row]
            if not going or (timeout is not None and time.monotonic() - start > timeout):
                return written
            lasts = [written[row][-1] for row in going]
            logits = decoder.step([(list(going.values()), lasts)])[0][2].numpy()

    def _in_torch(
        self, prompts: list[list[int]], most_tokens: int, timeout: float | None
    ) -> list[list[int]]:
        import torch

        width, end = max(map(len, prompts)), self.tokenizer.eos_token_id
        continues = not self.network.config.is_encoder_decoder

        def padded(rows: Sequence[list[int]], blank: int) -> Any:
            gaps = ((row, [blank] * (width - len(row))) for row in rows)
            rows = [gap + row if continues else row + gap for row, gap in gaps]
            return torch.tensor(rows, device=self.network.device)

        written = self.network.generate(
            padded(prompts, end),
            attention_mask=padded([[1] * len(prompt) for prompt in prompts], 0),
            max_new_tokens=most_tokens,
            max_time=timeout,
            do_sample=False,
            pad_token_id=end,
        )
        return list(written[:, width * continues :].tolist())

    def _read(self, ids: list[int], most_tokens: int) -> Written:
        text: str = self.tokenizer.decode(ids, skip_special_tokens=True)
        if not self._templated:  # it goes on to write the other side too
            return Written(text.strip().partition("\n")[0], True)
        return Written(text, len(ids) < most_tokens or ids[-1] == self.tokenizer.eos_token_id)
