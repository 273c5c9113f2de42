"""ParlAI's history, with the turns kept apart."""

from typing import Any

from parlai.core.torch_agent import History

from ..layers import END
from ..training import turns_of


class TurnHistory(History):
    """Marks the end of a turn with the end token, where the delimiter is only white space.

    A message that lists several `turns` counts as that many.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.delimiter_tok: list[int] = self.delimiter_tok or [END]

    def update_history(self, obs: Any, temp_history: str | None = None) -> None:
        for turn in turns_of(obs):
            super().update_history({self.field: turn}, temp_history)
