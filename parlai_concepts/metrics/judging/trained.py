"""The judge's weights from the zoo, and the vectors of the texts that it has read."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

import zoo
from concept_io import InputError, Unavailable

from ...checkpoint import read_checkpoint
from ...nn.encoder import DEFAULT_ENCODER
from .network import JudgeNetwork
from .reading import Heard, Words, surface

ENTRY, AGENT = "judge/base", "judge"
_KEPT = 60_000  # vectors, so that systems that answer the same contexts share theirs


class Trained:
    def __init__(self, network: JudgeNetwork, signature: str) -> None:
        self.network = network.eval()
        self.signature = signature + ",int8" * network.encoder.in_int8(adapted=True)
        self.vectors: dict[Words, Tensor] = {}

    @torch.inference_mode()
    def scores(self, pairs: Sequence[tuple[Heard, Words]]) -> list[float]:
        """From 0 to 1. A reply without a word scores 0."""
        texts = [text for heard, reply in pairs for text in (heard.post, heard.earlier, reply)]
        vectors = self.vectors = self.vectors if len(self.vectors) < _KEPT else {}
        if new := [text for text in dict.fromkeys(texts) if text not in vectors]:
            vectors.update(zip(new, self.network.encode(new), strict=True))
        read = torch.stack([vectors[text] for text in texts]).view(len(pairs), 3, -1)
        post, earlier, said = read.unbind(1)
        scores = self.network.score(post, earlier, said, torch.tensor([surface(*p) for p in pairs]))
        worded = torch.tensor([any(word[0].isalnum() for word in reply) for _, reply in pairs])
        return list((scores * worded).tolist())


def load(encoder: str | None) -> Trained:
    if not (entry := zoo.entries().get(ENTRY)):
        raise InputError(f"no catalogue lists its weights, {ENTRY}; install the package again")
    folder = zoo.locate(entry, lambda _: None)
    return _load(str(folder / zoo.MODEL), entry.files[zoo.MODEL]["sha256"], encoder)


@lru_cache(maxsize=1)
def _load(weights: str, digest: str, encoder: str | None) -> Trained:
    checkpoint = read_checkpoint(weights, AGENT)
    try:
        with torch.random.fork_rng([]):  # scoring must not change the course of a training run
            network = JudgeNetwork(encoder or DEFAULT_ENCODER)
    except Unavailable as error:
        advice = "run this once with a network, or name a folder that holds it with --judge-encoder"
        raise InputError(f"{error}; {advice}") from None
    with checkpoint.damage_reported():
        if (fingerprint := network.encoder.fingerprint) != checkpoint["encoder"]:
            raise InputError(f"--judge-encoder must be a copy of {DEFAULT_ENCODER}", encoder)
        network.load_state_dict(checkpoint["model"])
    return Trained(network, f"judge:{ENTRY}-{digest[:12]},encoder-{fingerprint[:8]}")
