"""Vectors for many plain texts, from the pretrained encoder."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from concept_io import progress, space_out

from .encoder import Encoder
from .precision import has_fast_bf16

_FEWEST_NARROW = 64  # texts that the plain path takes bfloat16 for
_CHUNK = 512  # texts, among which the engine finds many of one length


@torch.no_grad()
def embed(
    encoder: Encoder, texts: Sequence[str], label: str = "Encoding", adapted: bool = False
) -> NDArray[np.float32]:
    """Vectors of length 1. [texts, dim]"""
    distinct = sorted(set(texts), key=lambda text: (-len(text), text))
    vectors, device = np.empty((len(distinct), encoder.dim), np.float32), encoder.table.device
    narrow = len(distinct) >= _FEWEST_NARROW and has_fast_bf16(device)
    for start in progress(range(0, len(distinct), _CHUNK), label, "batches"):
        batch = [space_out(text).split() for text in distinct[start : start + _CHUNK]]
        with torch.autocast(device.type, torch.bfloat16, enabled=narrow):
            means = encoder.means(batch, adapted)
        vectors[start : start + _CHUNK] = F.normalize(means.float()).cpu().numpy()
    rows = {text: row for row, text in enumerate(distinct)}
    return vectors[[rows[text] for text in texts]]
