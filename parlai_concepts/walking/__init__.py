"""The walk that `graph_chat` and `concept_lm` share: paths of relations, and their scores."""
