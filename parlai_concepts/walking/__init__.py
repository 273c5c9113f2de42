"""The walk that `graph_chat` and `concept_lm` share: relation paths from a name, and their scores."""
