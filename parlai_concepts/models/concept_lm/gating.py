"""`--lm-graph gate`: the post's subgraph feeds ConceptFlow's gate, and the base never sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from kg import Graph, Joined

from ...decoding import Hypothesis
from ...pipelines import Batch, Example, Figure, GraphReader
from ...pipelines.graphs import count_concepts, coverage
from ...pipelines.inventory import Inventory
from ...pipelines.paths import traced, without_path
from ...replies import Facts, Span, Steering
from .config import ConceptLmConfig
from .grounding import Grounding, Prompted, Said, copied_at
from .spelling import Offer, Speller
from .subwords import Subwords

_NO_PRIOR = np.zeros(0, np.float32)


class Gating(Grounding):
    def __init__(
        self,
        config: ConceptLmConfig,
        subwords: Subwords,
        longest: int,
        graph: Graph | None,
        inventory: Inventory,
    ) -> None:
        self._subwords, self._longest = subwords, longest
        self._two_hop = config.two_hop_size * (config.two_hop != "none")

        def tools(facts: Facts) -> tuple[GraphReader | None, Speller]:
            own = Joined(graph, facts) if facts else graph
            reader = GraphReader(config, own, inventory, self._two_hop) if own else None
            return reader, Speller(subwords, own)

        self._plain, self._joined = tools(()), lru_cache(maxsize=64)(tools)

    def _tools(self, example: Example) -> tuple[GraphReader | None, Speller]:
        return self._joined(example.facts) if example.facts else self._plain

    def _reader(self, example: Example, training: bool = False) -> GraphReader | None:
        reader = self._tools(example)[0]
        return reader and reader.without(example.response if training else None)

    def ground(self, example: Prompted, training: bool) -> None:
        example.ids = self._subwords.prompt(example.turns, self._longest)
        if reader := self._reader(example, training):
            example.subgraph = reader.expand(reader.mentioned(example.context))

    def offer(self, batch: Batch, steerings: Sequence[Steering], training: bool) -> Offer:
        count_concepts(batch)
        readers = [self._reader(example, training) for example in batch.examples]
        return Offer.of(
            [self._tools(example)[1] for example in batch.examples],
            [example.subgraph for example in batch.examples],
            steerings,
            [reader.prior if reader else _NO_PRIOR for reader in readers],
        )

    def names(self, example: Prompted) -> list[str]:
        reader = self._reader(example)
        return [reader.graph.concepts[c] for c in example.subgraph.concepts] if reader else []

    def said(
        self, example: Prompted, offer: Offer, row: int, text: str, reply: Hypothesis
    ) -> Iterator[Said]:
        if not (reader := self._reader(example)):
            return
        subgraph, near = example.subgraph, offer.graph.central.longest
        places = {concept: place for place, concept in enumerate(subgraph.concepts.tolist())}
        columns = np.r_[: subgraph.num_central, near : near + len(subgraph.two_hop)]
        for start, end, concept in reader.linker.spans(text):
            if (place := places.pop(concept, None)) is not None:
                time, copied = copied_at(
                    offer.spellings[row, columns[place]], reply, columns[place]
                )
                scores = reply.notes(time).scores[columns]
                central, two_hop = scores.tensor_split([subgraph.num_central])
                shares = torch.cat([central.softmax(0), two_hop.softmax(0)])
                path = subgraph.path(place, central.numpy())
                rest = without_path(subgraph, concept, path, 2 if self._two_hop else 1)
                yield Said(
                    traced(reader.graph, subgraph, place, central, shares, copied),
                    Span(start, end, reader.graph.concepts[concept]),
                    replace(example, subgraph=rest),
                )

    def coverage(self, batch: Batch) -> Figure:
        return coverage(batch, list(map(self._reader, batch.examples)))

    def linked(self, example: Prompted) -> list[Span]:
        return reader.linked(example) if (reader := self._reader(example)) else []

    def subgraph(self, example: Prompted) -> dict[str, list[Any]]:
        reader = self._reader(example)
        assert reader
        return example.subgraph._named(reader.graph)

    def examples(self) -> list[str]:
        return reader.examples() if (reader := self._plain[0]) else []
