"""Seq2Seq with attention over the post (Sutskever et al. 2014; Luong et al. 2015)."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from ..config import Options
from ..nn import DecoderRun, PackedGraph, PostEncoding, Trunk
from ..pipelines import PostConfig, PostPipeline
from ..pipelines.recurrent import SizesConfig


class Seq2Seq(Trunk):
    def build(self) -> None:
        self.build_ends(self.sizes.embedding_size, self.sizes.embedding_size)

    def encoder(self, posts: Tensor, graph: PackedGraph) -> PostEncoding:
        post, last = self.read_posts(posts)
        run = DecoderRun(self.ops, self.response_decoder.loop_weights(), [post])
        return PostEncoding.of(graph, run, None, last)


@dataclass(frozen=True, kw_only=True)
class Seq2SeqConfig(PostConfig):
    """The sizes of the graph models, without their graph."""

    PRESETS: ClassVar[dict[str, Options]] = {
        name: {**preset, "kg": "none"} for name, preset in PostConfig.PRESETS.items()
    }
    WITHOUT = tuple(PostConfig.flags().keys() - SizesConfig.flags().keys() - {"num_layers"})


class Seq2SeqPipeline(PostPipeline[Seq2SeqConfig]):
    """Attends to the post, and knows no graph."""

    NAME, CONFIG, NETWORK = "baselines/seq2seq", Seq2SeqConfig, Seq2Seq
    READS_FACTS = False
