"""When a reply depended on something: a concept's lift, from its probability with and without."""

import math

from ..explanations import MOST_LIFT

CLEAR_LIFT = 2.0
_CLEAR_GAIN = 0.0


def lift(with_it: float, without: float) -> float:
    """How many times as likely, from two log-probabilities. It is finite, and at most 1000."""
    if with_it == -math.inf:
        return 0.0
    ratio = math.exp(min(with_it - without, math.log(MOST_LIFT)))
    return float(round(ratio, 1 if ratio < 10 else 0))


def clear_lift(with_it: float, without: float) -> float | None:
    """The lift, if it is enough to show."""
    clear = with_it - without >= math.log(CLEAR_LIFT)
    gained = math.exp(with_it) - math.exp(without) >= _CLEAR_GAIN
    return lift(with_it, without) if clear and gained else None
