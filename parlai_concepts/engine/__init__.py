"""Pretrained models in int8, on ONNX Runtime. It is private, and torch's own path is its twin."""

from .choice import Engine, EngineConfig, converted
from .decoder import Decoder, Text
from .graph import Graph, rounded_rows
from .session import Session, beside_engine, cpu_has

__all__: list[str] = []
