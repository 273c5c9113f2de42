"""HRED-attend (Pandey et al. 2020): HRED whose decoder also attends to the context's words."""

from dataclasses import replace
from itertools import accumulate

from torch import Tensor, nn

from ..nn import Histories, Hred, HredSizes, TimeMajor, TurnEncoding, padded, taken
from ..ops import MASKED, GraphOps
from ..pipelines import Batch, HierarchicalConfig, HierarchicalPipeline

ATTENDED = 128  # the context's last tokens, so that time stays linear in its length


class HredAttend(Hred):
    def __init__(self, sizes: HredSizes, ops: GraphOps, *, dropout: float = 0.0) -> None:
        super().__init__(sizes, ops, dropout=dropout)
        self.query = nn.Linear(sizes.hidden_size, 2 * sizes.turn_size, bias=False)
        self.value = nn.Linear(2 * sizes.turn_size, sizes.hidden_size, bias=False)

    def encoder(self, histories: Histories) -> TurnEncoding:
        turns, states = self.turn_encoder.with_states(histories.turns, self.embed)
        starts = [0, *accumulate(len(turn) + 1 for turn in histories.turns)]
        places = []
        for chain, length in histories.rows:
            found: list[int] = []
            for turn in reversed(histories.chains[chain][max(0, length - ATTENDED) : length]):
                if len(found) < ATTENDED:
                    found += reversed(range(starts[turn], starts[turn + 1]))
            places.append(found[:ATTENDED])
        index = padded(places, self.device, fill=-1)
        words = taken(states, index.clamp_min(0).flatten()).unflatten(0, index.shape)
        return replace(
            self.condition(self.context_encoder(turns, histories)), extra=(words, index < 0)
        )

    def attend(self, features: Tensor, encoded: TurnEncoding, layout: TimeMajor | None) -> Tensor:
        (words, padding), queries = encoded.extra, self.query(features)
        queries = layout.pad(queries) if layout else queries[:, None]  # [rows, time, 2 * turn]
        reads = (queries @ words.mT).masked_fill(padding[:, None], MASKED).softmax(2) @ words
        return features.add(self.value(layout.pack(reads) if layout else reads[:, 0]))


class HredAttendPipeline(HierarchicalPipeline[HierarchicalConfig]):
    """HRED that also attends to the context's words."""

    NAME, CONFIG, NETWORK = "baselines/hred_attend", HierarchicalConfig, HredAttend

    def fill(self, batch: Batch, training: bool) -> None:
        """It needs each word's state, so the vectors of earlier turns would spare it nothing."""
        super().fill(batch, training=True)
