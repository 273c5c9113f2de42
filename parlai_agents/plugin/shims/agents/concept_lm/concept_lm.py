from parlai_agents.concept_lm._agent import ConceptLmAgent

__all__ = ["ConceptLmAgent"]
