"""Concept-guided agents for ParlAI.

Public are the agents' names and flags, `chat.__all__` and `ops.__all__`. All else may change.
"""
