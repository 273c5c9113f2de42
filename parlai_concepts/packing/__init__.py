"""From a training run to an entry of the zoo. Each model's pipeline says what is pruned."""

from .entry import Packing, pack
from .samples import Script
