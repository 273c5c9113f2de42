"""Keeps the engine from serving weights that have changed since they were converted."""

from collections.abc import Callable, Hashable

import torch
from torch import nn

from ..engine import Session


class Conversions:
    """A module's sessions. Once its weights are trained or edited, it has none until they settle.

    They settle when a state is loaded. So the steps of a training run leave nothing in the cache.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self.settle()
        module.register_load_state_dict_post_hook(self.settle)

    def settle(self, *_: object) -> None:
        self._weights = list(self._module.parameters())
        self._settled_at: list[int] | None = self._edits()
        self._sessions: dict[Hashable, Session | None] = {}

    def _edits(self) -> list[int]:
        return [weight._version for weight in self._weights if not weight.is_inference()]

    def note_pass(self) -> None:
        """One with gradients means training, since torch counts no edit of a fused optimiser."""
        if torch.is_grad_enabled() and any(weight.requires_grad for weight in self._weights):
            self._settled_at = None

    def session(self, key: Hashable, convert: Callable[[], Session | None]) -> Session | None:
        if self._settled_at != self._edits():
            return None
        if key not in self._sessions:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                self._sessions[key] = convert()
        return self._sessions[key]
