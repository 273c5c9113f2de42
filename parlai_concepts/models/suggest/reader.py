"""From a cleaned turn to its words and to its vector."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from concept_io import Unavailable, space_out

from ...engine import Engine, beside_engine
from ...nn.encoder import DEFAULT_ENCODER, Encoder
from ...nn.sentences import embed

RANK = 8  # of the adapters
MOST_WORDS = 64  # of a turn that the encoder reads
_WORD = re.compile(r"\[[a-z ]+\]|[^\W_]+(?:'[a-z]+)?|\?")


def words_of(text: str) -> list[str]:
    """In lower case. A slot is one word, and so is a question mark."""
    return _WORD.findall(space_out(text.lower().replace("’", "'")))


def as_read(text: str) -> list[str]:
    """The encoder has never seen a slot, so it reads the slot's name. `[name]` says nothing."""
    return space_out(re.sub(r",? ?\[name\]|\[other |[\[\]]", "", text)).split()[:MOST_WORDS]


def quantised(vectors: Tensor) -> Tensor:
    """In 8 bits. Only the direction is kept."""
    return (127 * functional.normalize(vectors, torch.inf, dim=-1)).round().to(torch.int8)


def unit(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors.float(), dim=-1)


class Reader(nn.Module):
    """Its state is that of the encoder's adapters, which count only if it is `tuned`."""

    def __init__(self, name: str, tuned: bool, engine: Engine = "auto") -> None:
        super().__init__()
        try:
            self.encoder = Encoder(name or DEFAULT_ENCODER, RANK, engine)
        except Unavailable as error:
            advice = "connect once, or name a folder with a copy of it as --encoder"
            raise Unavailable(f"{error.cause}; {advice}") from None
        self.tuned = tuned
        self.anchor = nn.Parameter(torch.zeros(1))  # a shallow encoder has no adapters

    def at_work(self) -> AbstractContextManager[None]:
        """For the small products between two readings."""
        return beside_engine() if self.encoder.in_int8(self.tuned) else nullcontext()

    def read(self, texts: Sequence[str]) -> Tensor:
        """`quantised` vectors [texts, dim]."""
        plain = [" ".join(as_read(text)) for text in texts]
        vectors = torch.from_numpy(embed(self.encoder, plain, adapted=self.tuned))
        return torch.cat([quantised(part) for part in vectors.split(10_000)])
