"""ConceptFlow's settings and presets."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from concept_io import at_least, share

from ...config import Options, Scope, setting
from ...pipelines.posts import PAPER, SMALL, TINY, PostConfig
from ...training import Budget


@dataclass(frozen=True, kw_only=True)
class ConceptFlowConfig(PostConfig):
    PRESETS: ClassVar[dict[str, Options]] = {
        "small": SMALL,
        "paper": PAPER | {"graph_layers": 3, "salience": False, "copy_post": False,
                          "graph_dropout": 0.2, "selector_scale": 1.0, "batchsize": 30},
        "tiny": TINY | {"graph_layers": 1, "copy_post": False, "selector_scale": 0.5},
    }  # fmt: skip

    graph_layers: int = setting(
        2, "The number of layers in the central graph network.", scope=Scope.FIXED, type=at_least(1)
    )
    graph_dropout: float = setting(0.0, "The dropout in the central graph network.", type=share)
    salience: bool = setting(
        True,
        "Learn to favour concepts by their hop, their rarity and their closeness to the post.",
        scope=Scope.FIXED,
        formerly=False,
    )
    copy_post: bool = setting(
        True,
        "Also copy words of the post that are not concepts of the graph.",
        scope=Scope.FIXED,
        formerly=False,
    )
    copy_relations: bool = setting(
        False,
        "Choose what to copy also by the relations that lead to it. It suits facts and tables.",
        scope=Scope.FIXED,
        formerly=False,
    )
    two_hop: Literal[
        "selector",
        "frequency",
        "random",
        "distract",
        "forced",
        "topical",
        "none",
    ] = setting(
        "selector",
        "How to choose which two-hop concepts to keep. distract and forced see the gold response.",
        scope=Scope.STORED,
    )
    two_hop_size: int = setting(
        100, "How many two-hop concepts are kept.", scope=Scope.STORED, type=at_least(0)
    )
    two_hop_candidates: int = setting(
        800,
        "How many two-hop concepts the selector or the topical cut chooses among.",
        scope=Scope.STORED,
        type=at_least(0),
    )
    topical_size: int = setting(
        200,
        "How many concepts --two-hop topical keeps, of all hops together.",
        scope=Scope.STORED,
        formerly=200,
        type=at_least(1),
    )
    cuda_graphs: bool = setting(
        False,
        "On a GPU, run the decoder's training loop as CUDA graphs. This has never run on one.",
        scope=Scope.COMMAND,
    )

    screen_output: bool = setting(
        True,
        "When replying on a CPU, score a large vocabulary in 8 bits, and its likeliest words again "
        "exactly. It needs AVX-512 VNNI, and does nothing without.",
        scope=Scope.COMMAND,
    )

    selector_distilled: bool = setting(
        True,
        "Rank two-hop concepts by one cheap pass that imitates the selector. With false, the "
        "selector writes a reply of its own, as in the paper.",
        scope=Scope.STORED,
        formerly=False,
    )
    selector_data: float = setting(
        0.1,
        "The share of the training episodes, and of the training limits, that the selector of "
        "two-hop concepts gets.",
        type=share,
    )
    selector_scale: float = setting(
        0.375,
        "The widths of the selector of two-hop concepts, as a share of the model's.",
        type=share,
    )
    selector_max_train_steps: int | None = setting(
        None, "The selector's own limit on training steps.", type=at_least(1)
    )
    selector_max_train_time: float | None = setting(
        None, "The selector's own limit on seconds of training."
    )
    selector_num_epochs: float | None = setting(
        None, "The selector's own limit on passes over its share of the data."
    )

    @property
    def selects(self) -> bool:
        """`forced` is the selector, following the gold response."""
        return self.two_hop in ("selector", "forced")

    @property
    def selector_budget(self) -> Budget:
        steps, seconds = self.selector_max_train_steps, self.selector_max_train_time
        return Budget(steps, seconds, self.selector_num_epochs)

    @property
    def leaks(self) -> list[str]:
        own = [f"--two-hop {self.two_hop}"] if self.two_hop in ("distract", "forced") else []
        return own + super().leaks

    @property
    def two_hop_limit(self) -> int | None:
        if self.selects or self.two_hop == "topical":
            return max(self.two_hop_size, self.two_hop_candidates)
        return {"frequency": self.two_hop_size, "none": 0}.get(self.two_hop)
