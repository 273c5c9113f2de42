"""Layers that the models share. They need only torch; `ops` has the legend of shapes."""

from ._captured import Captured
from ._copy_head import Candidates, CopyHead, TokenScores, gated
from ._hierarchy import ConditionedDecoder, TurnEncoder, previous_words
from ._histories import Context, Histories, padded
from ._hred import Encoded, Hred, HredSizes
from ._precision import has_fast_bf16, has_fast_int8, lowered, mixed_precision, widened
from ._recurrent import SteppedGRU, SteppedLinear, TimeMajor, project_inputs, run_gru, step_weights
from ._tokens import END, NULL, START, UNKNOWN
from ._transformers import SPECIAL, KeyValues, cache_name, like_lengths

__all__: list[str] = []
