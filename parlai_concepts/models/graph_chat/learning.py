"""What the scorer learns from: a question, some paths, and which of them answer it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ...walking.model import PathModel
from ...walking.scoring import Path


@dataclass(frozen=True)
class Lesson:
    question: str  # with placeholders for its names
    paths: tuple[Path, ...]
    right: frozenset[Path]  # any of them will do


def lesson_losses(model: PathModel, lessons: Sequence[Lesson]) -> tuple[Tensor, Tensor]:
    """Each lesson's loss, and whether its best path is a right one.

    The loss is -log of the right paths' summed probability, so the model chooses among paths
    that reach the same answers. A second term teaches which paths are worth extending.
    """
    question = model.read_questions([lesson.question for lesson in lessons])
    whole, beginning = model(question, [lesson.paths for lesson in lessons]).unbind(-1)
    rows = []
    for lesson in lessons:
        begun = {path[:end] for path in lesson.right for end in range(1, len(path))}
        rows.append(torch.tensor([[True, p in lesson.right, p in begun] for p in lesson.paths]))
    real, right, begins = pad_sequence(rows, batch_first=True).to(whole.device).unbind(-1)
    log_probs = whole.masked_fill(~real, -torch.inf).log_softmax(-1)
    losses = -log_probs.masked_fill(~right, -torch.inf).logsumexp(-1)
    extending = functional.binary_cross_entropy_with_logits(
        beginning, begins.float(), reduction="none"
    )
    is_right = right.gather(1, log_probs.argmax(1, keepdim=True))[:, 0]
    return losses + 0.2 * (extending * real).sum(1), is_right
