"""Talking to a model from Python. The names in `__all__` are public."""

from ._chatbot import Chatbot, Reply

__all__ = ["Chatbot", "Reply"]
