"""From a network that predicts one token at a time to whole replies."""

from .blocking import BlockList, Blocks, also_blocking, unwanted
from .leaders import leading
from .penalties import Penalties
from .protocol import Network, Step
from .search import Drawing, Hypothesis, search
from .settings import Decoding

__all__ = ["Decoding", "Hypothesis", "Network", "Step"]
