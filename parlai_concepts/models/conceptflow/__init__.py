"""ConceptFlow (Zhang, Liu, Xiong and Liu, ACL 2020). Equation numbers are the paper's.

`model` has the equations, `config` the settings, and `pipeline` the way from text to reply.
`selection` chooses two-hop concepts. `distilled`, `salience` and `topical_cut` are not in the
paper.
"""

from .config import ConceptFlowConfig
from .model import ConceptFlow
from .pipeline import ConceptFlowPipeline

__all__ = ["ConceptFlow", "ConceptFlowConfig", "ConceptFlowPipeline"]
