"""`-m concept_lm`."""
