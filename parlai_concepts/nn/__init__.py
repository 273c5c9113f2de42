"""The layers that the models share. They need only torch; `ops` has the legend of shapes.

The names in `__all__` are public. The others serve this project's models, and may change.
"""

from ._products import Linear
from .attention import AttendingDecoder, DecoderRun, DecoderState
from .central_graph import CentralGraph
from .copy_head import Candidates, CopyHead, TokenScores, gated
from .hierarchy import ConditionedDecoder, ContextEncoder, TurnEncoder, previous_words
from .histories import Histories, padded
from .hred import Hred, HredSizes, TurnEncoding
from .indexing import add_at, taken
from .outer_flow import OuterFlow
from .packed_graph import GraphIndex, PackedGraph, Parcel
from .precision import has_fast_bf16, has_fast_int8, lowered, mixed_precision, widened
from .pretrained import SPECIAL, KeyValues, cache_name, like_lengths
from .recurrent import TimeMajor, project_inputs, step_weights
from .spans import Matches, Pending, score_spans
from .triples import TripleCopier, TripleReader, pooled
from .trunk import PostEncoding, PostNotes, Sizes, Trunk

__all__ = [
    "Candidates", "CentralGraph", "ContextEncoder", "CopyHead", "Histories", "Hred", "HredSizes",
    "Matches", "OuterFlow", "PackedGraph", "Pending", "PostEncoding", "Sizes", "TokenScores",
    "Trunk", "TurnEncoder", "TurnEncoding", "score_spans",
]  # fmt: skip
