"""Any ParlAI model as a function from a conversation to a reply."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from concept_io import InputError, StrPath

from ._steering import KEYS, concept_names

_DETAILS = ("attention", "context_concepts", "predicted_concepts")

Request = tuple[Sequence[str], Mapping[str, list[str]]]  # a conversation, and its steering


@dataclass(frozen=True)
class Reply:
    text: str
    concepts: list[dict[str, Any]]  # each has `concept`, `source` and `path`
    details: dict[str, Any]  # what else the model tells of its reply


class Chatbot:
    """It keeps no history between calls, so one serves any number of people, from one thread."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self._copies: list[Any] = []  # they share its weights

    @classmethod
    def load(cls, model_file: StrPath, **options: Any) -> Self:
        """:param options: ParlAI's flags, such as `inference="beam", beam_size=3`."""
        from ..core._loading import load_for_chat

        return cls(load_for_chat({"model_file": os.fspath(model_file), "override": options}))

    def reply(
        self,
        text: str,
        history: Sequence[str] = (),
        *,
        favour: Sequence[str] = (),
        avoid: Sequence[str] = (),
    ) -> Reply:
        """:param history: the earlier turns of both sides, of which the last is the model's.
        :param favour: concepts for a `concept_lm` to work in, and in `avoid` never to write.
        """
        if isinstance(history, str):
            raise TypeError("`history` is a list of turns")
        return self._answer(
            [([*history, text], self._steering({"favour": favour, "avoid": avoid}))]
        )[0]

    def replies(self, conversations: Sequence[Sequence[str]]) -> list[Reply]:
        """The replies to each one's last turn, made in one batch."""
        return self._answer([(turns, {}) for turns in conversations])

    @property
    def _steers(self) -> bool:
        return getattr(self.agent, "STEERS", False)

    def _steering(self, request: Mapping[str, Any]) -> dict[str, list[str]]:
        steering = {
            key: names for key in KEYS if (names := concept_names(request.get(key), f"`{key}`"))
        }
        if steering and not self._steers:
            raise InputError("only concept_lm can favour or avoid concepts")
        return steering

    def _answer(self, requests: Sequence[Request]) -> list[Reply]:
        if not all(turns and not isinstance(turns, str) for turns, _ in requests):
            raise TypeError("each conversation is a list of one turn or more")
        self._copies += [self.agent.clone() for _ in requests[len(self._copies) :]]
        heard = [_hear(copy, *asked) for copy, asked in zip(self._copies, requests, strict=False)]
        if heard and hasattr(self.agent, "batch_act"):
            acts = self.agent.batch_act(heard)
        else:
            acts = [copy.act() for copy in self._copies[: len(heard)]]
        return [
            Reply(
                str(act.get("text") or ""),
                act.get("concepts") or [],
                {key: act[key] for key in _DETAILS if key in act},
            )
            for act in acts
        ]

    def subgraph(self, text: str) -> dict[str, list[Any]]:
        """What a graph model reads for `text`: `zero_hop`, `one_hop`, `two_hop` and `triples`."""
        if not hasattr(self.agent, "subgraph_of"):
            raise InputError("this model reads no graph")
        subgraph: dict[str, list[Any]] = self.agent.subgraph_of(
            _hear(self.agent.clone(), [text], {})
        )
        return subgraph


def _hear(agent: Any, turns: Sequence[str], steering: Mapping[str, list[str]]) -> Any:
    """Earlier turns go straight into the history, which spares their retrieval."""
    from parlai.core.message import Message
    from parlai.core.torch_agent import TorchAgent

    agent.reset()
    for number, turn in enumerate(turns[:-1]):
        its_own, message = (len(turns) - number) % 2 == 0, Message(text=turn, episode_done=False)
        if not isinstance(agent, TorchAgent):
            if not its_own:
                agent.observe(message)
        elif not its_own:
            agent.history.update_history(message)
        elif agent.opt["use_reply"] != "none":
            agent.history.add_reply(turn)
    return agent.observe(Message(text=turns[-1], episode_done=False, **steering))
