"""Seq2Seq with attention over the post (Sutskever et al. 2014; Luong et al. 2015)."""

from collections.abc import Sequence

from torch import Tensor, nn

from ..conceptflow._decoder import DecoderRun
from ..conceptflow._packed_graph import PackedGraph
from ..conceptflow._trunk import Encoded, Sizes, Trunk
from ..layers import lowered, step_weights


class AttendingDecoder(nn.Module):
    """The weights of a `DecoderRun` over the post, and over memories of these further widths."""

    def __init__(self, sizes: Sizes, input_size: int, widths: Sequence[int]) -> None:
        super().__init__()
        hidden = sizes.hidden_size
        self.gru = nn.GRU(input_size + hidden, hidden, sizes.num_layers)
        self.queries = nn.Linear(hidden, hidden + sum(widths), bias=False)
        self.context = nn.Linear(2 * hidden + sum(widths), hidden, bias=False)

    def loop_weights(self) -> list[Tensor]:
        gru = step_weights(self.gru, fed_back=self.gru.hidden_size)
        return [lowered(self.queries.weight), lowered(self.context.weight), *gru]


class Seq2Seq(Trunk):
    def build(self, graph_dropout: float) -> None:
        self.build_ends(self.sizes.embedding_size, self.sizes.embedding_size, [])

    def build_ends(self, post_size: int, reply_size: int, widths: Sequence[int]) -> None:
        """The encoder and the decoder, for inputs of these sizes."""
        self.post_encoder = nn.GRU(post_size, self.sizes.hidden_size, self.sizes.num_layers)
        self.response_decoder = AttendingDecoder(self.sizes, reply_size, widths)

    def encoder(self, posts: Tensor, graph: PackedGraph) -> Encoded:
        post, last = self.read_posts(posts)
        run = DecoderRun(self.ops, self.response_decoder.loop_weights(), [post])
        return Encoded.of(graph, run, None, last)
