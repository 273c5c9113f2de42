"""Metrics of replies. `score` rates one system, `compare` tests several, and `judge` each reply.

The names in `__all__` are public. The others here serve this project's packages, and may change.
"""

from .api import Difference, Scores, compare, judge, score
from .coarse import extractor, tagger_name
from .example import Example, Grounds, Triples, conversation_of
from .grounding import GraphEntities, ListedEntities, PathRecall, Unsupported, walked_in
from .kvret import EntityF1, KvretEntities
from .replies import episode_examples, read_examples
from .scorer import BATCH, GROUNDING, GROUPS, Makers, Part, Scorer, Settings, chosen_groups
from .systems import Files, score_files, score_systems

__all__ = ["Difference", "Scores", "compare", "judge", "score"]
