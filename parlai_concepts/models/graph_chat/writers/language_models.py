"""The two places where a writer's model may run: in this process, or behind an address."""

import os
import threading
from typing import Any
from urllib.parse import urlsplit

from ....engine import Engine
from ....instructed import InstructedModel
from .checked import MOST_TOKENS, Messages

KEY = "PARLAI_CONCEPTS_WRITER_KEY"  # in the environment, where `ps` does not show it


class LocalModel:
    """An instruct model of transformers, by its hub name or its folder."""

    def __init__(self, name: str, timeout: float, engine: Engine = "auto") -> None:
        self._model = InstructedModel(name, engine)
        self._timeout, self._busy = timeout, threading.Lock()

    def __call__(self, messages: Messages) -> str:
        with self._busy:
            return self._generate(messages)

    def _generate(self, messages: Messages) -> str:
        if any(
            mark in messages[-1]["content"] for mark in self._model.tokenizer.all_special_tokens
        ):
            return ""
        (written,) = self._model.write([messages], MOST_TOKENS, self._timeout)
        return written.text if written.is_whole else ""


class ServedModel:
    """A model of an OpenAI-compatible server. Without a name, the server's only model."""

    def __init__(self, url: str, model: str, timeout: float) -> None:
        import openai

        address = urlsplit(url)
        path = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        # OpenAI's own key goes to no other server.
        own = address.hostname == "api.openai.com" and os.environ.get("OPENAI_API_KEY")
        self._client = openai.OpenAI(
            base_url=address._replace(path=path).geturl(),
            api_key=os.environ.get(KEY) or own or "none",
            timeout=timeout,
            max_retries=0,
        )
        self._model = model
        self._settings: dict[str, Any] = {"temperature": 0, "max_tokens": MOST_TOKENS}

    def __call__(self, messages: Any) -> str:
        import openai

        self._model = self._model or self._only_model()
        create = self._client.chat.completions.create
        try:
            completion = create(model=self._model, messages=messages, **self._settings)
        except openai.BadRequestError:  # reasoning models refuse both settings
            completion = create(model=self._model, messages=messages)
            self._settings = {}
        if not getattr(completion, "choices", None):
            raise ValueError("its reply is no chat completion")
        choice = completion.choices[0]
        return "" if choice.finish_reason == "length" else str(choice.message.content or "")

    def _only_model(self) -> str:
        names = [model.id for model in self._client.models.list().data]
        if len(names) != 1:
            raise ValueError(
                f"name one of its {len(names)} models with --writer-model: {names[:5]}"
            )
        return names[0]
