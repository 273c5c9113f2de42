"""The causal models of transformers that the engine runs, as graphs.

Such a graph reads `vectors` [rows * time, dim], the tokens' embeddings. It adds their keys and
values to a cache in place, and gives the last `states` [wanted, dim] at the `wanted` places.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .graph import Graph


class Architecture(ABC):
    blocks: Any
    last_norm: Any

    def __init__(self, lm: Any) -> None:
        self.lm, self.config, self.body = lm, lm.config, lm.base_model
        self.heads: int = self.config.num_attention_heads
        self.groups: int = getattr(self.config, "num_key_value_heads", None) or self.heads
        self.dim: int = self.config.hidden_size
        self.head_size: int = getattr(self.config, "head_dim", None) or self.dim // self.heads
        self.caches = range(2 * self.config.num_hidden_layers)  # each layer's keys, then values
        self._table = lm.get_input_embeddings().weight.detach().numpy()

    def embed(self, ids: NDArray[Any], places: NDArray[Any]) -> Any:
        return self._table[ids]

    def write(self, folder: Path, usual: Tensor) -> None:
        """:param usual: a typical one of the last states."""
        graph, x, outputs = Graph(folder / "body.onnx"), "vectors", dict[str, str]()
        angles = [graph.constant(table) for table in self.angles()]
        for number, block in enumerate(self.blocks):
            own = 2 * number, 2 * number + 1
            mixed = graph("Reshape", self.before(graph, block, x), "shape")
            seen, *caches = graph.several(
                3,
                "ort.GroupQueryAttention",
                *(mixed, "", "", *(f"past{n}" for n in own), "lasts", "longest", *angles),
                num_heads=self.heads,
                kv_num_heads=self.groups,
                do_rotary=int(bool(angles)),
            )
            outputs |= {f"present{n}": cache for n, cache in zip(own, caches, strict=True)}
            seen = graph("Flatten", seen, axis=2)
            if block is self.blocks[-1]:
                x, seen = (graph("Gather", part, "wanted") for part in (x, seen))
            x = self.after(graph, block, x, seen)
        cache: Any = "float32", ["rows", self.groups, "room", self.head_size]
        inputs: dict[str, Any] = {
            "vectors": ("float32", ["tokens", self.dim]),
            "shape": ("int64", [3]),  # rows, time, -1
            "wanted": ("int64", ["wanted"]),
            "lasts": ("int32", ["rows"]),  # the place of each row's last token
            "longest": ("int32", []),
        }
        outputs["states"] = self.norm(graph, self.last_norm, x)
        graph.save(inputs | {f"past{n}": cache for n in self.caches}, outputs)

        # What all tokens' vectors share moves all logits alike, and what all states share is a
        # bias. Both are large in GPT-2, and would only use up bits.
        graph, weight = Graph(folder / "head.onnx"), self.lm.get_output_embeddings().weight
        weight = weight - weight.mean(0)
        logits = graph.linear(graph("Sub", "states", usual), weight, weight @ usual)
        graph.save({"states": ("float32", ["rows", self.dim])}, {"logits": logits})

    def angles(self) -> Iterable[Tensor]:
        """The cosines and the sines of rotary positions. [positions, half a head]"""
        return ()

    @abstractmethod
    def norm(self, graph: Graph, layer: Any, x: str) -> str: ...

    @abstractmethod
    def before(self, graph: Graph, block: Any, x: str) -> str:
        """A block up to its attention: the queries, keys and values side by side."""

    @abstractmethod
    def after(self, graph: Graph, block: Any, x: str, seen: str) -> str:
        """The rest of the block."""


class Gpt2(Architecture):
    def __init__(self, lm: Any) -> None:
        super().__init__(lm)
        self.blocks, self.last_norm = self.body.h, self.body.ln_f

    def embed(self, ids: NDArray[Any], places: NDArray[Any]) -> Any:
        return super().embed(ids, places) + self.body.wpe.weight.detach().numpy()[places]

    def norm(self, graph: Graph, layer: Any, x: str) -> str:
        return graph("LayerNormalization", x, layer.weight, layer.bias, epsilon=layer.eps)

    def before(self, graph: Graph, block: Any, x: str) -> str:
        return self._linear(graph, self.norm(graph, block.ln_1, x), block.attn.c_attn)

    def after(self, graph: Graph, block: Any, x: str, seen: str) -> str:
        x = graph("Add", x, self._linear(graph, seen, block.attn.c_proj))
        wide = self._linear(graph, self.norm(graph, block.ln_2, x), block.mlp.c_fc)
        return graph("Add", x, self._linear(graph, graph("ort.FastGelu", wide), block.mlp.c_proj))

    @staticmethod
    def _linear(graph: Graph, x: str, layer: Any) -> str:
        return graph.linear(x, layer.weight.T, layer.bias)


class Llama(Architecture):
    """Also Mistral and Qwen 2 and 3, which differ in their biases and the norms of heads."""

    def __init__(self, lm: Any) -> None:
        super().__init__(lm)
        self.blocks, self.last_norm = self.body.layers, self.body.norm
        config = self.config
        window = getattr(config, "use_sliding_window", True) and getattr(
            config, "sliding_window", 0
        )
        if window and window < config.max_position_embeddings:
            raise ValueError("its attention has a sliding window")

    def angles(self) -> Iterable[Tensor]:
        rotary = next(part for part in self.body.modules() if hasattr(part, "inv_freq"))
        scaling = getattr(self.config, "rope_scaling", None) or {}
        kind = scaling.get("rope_type") or scaling.get("type") or "default"
        if kind not in ("default", "llama3", "yarn"):
            raise ValueError(f"its rotary positions are of the type {kind}")
        angles = torch.arange(self.config.max_position_embeddings)[:, None] * rotary.inv_freq
        return (f(angles) * getattr(rotary, "attention_scaling", 1) for f in (torch.cos, torch.sin))

    def norm(self, graph: Graph, layer: Any, x: str) -> str:
        epsilon = layer.variance_epsilon
        return graph("SimplifiedLayerNormalization", x, layer.weight, epsilon=epsilon, axis=-1)

    def before(self, graph: Graph, block: Any, x: str) -> str:
        own, x = block.self_attn, self.norm(graph, block.input_layernorm, x)
        mixed = self._linear(graph, x, own.q_proj, own.k_proj, own.v_proj)
        if not hasattr(own, "q_norm"):
            return mixed
        heads = graph("Reshape", mixed, [0, -1, self.head_size])
        q, k, v = graph.several(3, "Split", heads, [self.heads, self.groups, self.groups], axis=1)
        q, k = self.norm(graph, own.q_norm, q), self.norm(graph, own.k_norm, k)
        return graph("Concat", q, k, v, axis=1)

    def after(self, graph: Graph, block: Any, x: str, seen: str) -> str:
        x, mlp = graph("Add", x, self._linear(graph, seen, block.self_attn.o_proj)), block.mlp
        normal = self.norm(graph, block.post_attention_layernorm, x)
        both = self._linear(graph, normal, mlp.gate_proj, mlp.up_proj)
        gate, up = graph.several(2, "Split", both, axis=1)
        wide = graph("Mul", graph("ort.QuickGelu", gate, alpha=1.0), up)  # with 1, that is SiLU
        return graph("Add", x, self._linear(graph, wide, mlp.down_proj))

    @staticmethod
    def _linear(graph: Graph, x: str, *layers: Any) -> str:
        bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
        return graph.linear(x, torch.cat([layer.weight for layer in layers]), bias)


_KNOWN: dict[str, Callable[[Any], Architecture]] = {
    "gpt2": Gpt2,
    "llama": Llama,
    "mistral": Llama,
    "qwen2": Llama,
    "qwen3": Llama,
}


def architecture_of(lm: Any) -> Architecture:
    """Its adapters, if it has any, must be merged."""
    if (kind := lm.config.model_type) not in _KNOWN:
        raise ValueError(f"its type is {kind}, and the engine knows {', '.join(_KNOWN)}")
    return _KNOWN[kind](lm)
