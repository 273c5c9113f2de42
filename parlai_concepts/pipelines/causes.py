"""Whether a reply depended on something, from a concept's probability with and without it.

A reply's `concepts` lists every concept with its path, as released. Each entry gains the keys of
`weighed`, and only those with `cause` are shown as an explanation.
"""

import math
from typing import Any

from ..explanations import MOST_LIFT

CLEAR_LIFT = 3.0  # below it, most paths of the zoo mean nothing to a reader


def lift(with_it: float, without: float) -> float:
    """How many times as likely, from two log-probabilities. It is finite, and at most 1000."""
    if with_it == -math.inf:
        return 0.0
    ratio = math.exp(min(with_it - without, math.log(MOST_LIFT)))
    return float(round(ratio, 1 if ratio < 10 else 0))


def weighed(with_it: float, without: float) -> dict[str, Any]:
    """The `lift` and the `cause` of an entry of `concepts`."""
    return {"lift": (found := lift(with_it, without)), "cause": found >= CLEAR_LIFT}
