"""The weights that a hierarchical model starts from: random, pretrained, or another model's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..layers import Hred, HredSizes
from ..training import Survey
from ._hierarchical import ARCHITECTURE
from ._word_vectors import place_vectors, positions, starting_vectors

WORD_TABLES = ("words.weight", "reply_words.weight", "head.words.weight", "head.words.bias")


def sizes_of(opt: Mapping[str, Any], words: Mapping[str, int]) -> HredSizes:
    return HredSizes(len(words), **{key: opt[key] for key in ARCHITECTURE})


@torch.no_grad()
def draw_weights(model: Hred, std: float) -> None:
    """Normal weights and zero biases, as in Mask & Focus. At 0 each layer keeps its own."""
    for weights in model.parameters() if std else ():
        if weights.dim() and weights.any():  # those that start at zero must stay so
            weights.normal_(std=std * (weights.dim() > 1))


@torch.no_grad()
def start_words(
    model: Hred,
    opt: Any,
    words: Mapping[str, int],
    survey: Survey,
    split: Callable[[str], list[str]] | None,
) -> None:
    """:param split: see `starting_vectors`."""
    # Starting from the words' frequencies spares the first few hundred steps.
    counts = torch.tensor([survey.response_words[word] + 0.5 for word in words])
    model.head.words.bias.copy_((counts / counts.sum()).log())
    vectors = starting_vectors(opt, words, split)
    for table in {model.words, model.reply_words}:
        place_vectors(vectors, [(table.weight, list(words))], keep_scale=not opt["tie_output"])


@torch.no_grad()
def carry_over(
    old: Mapping[str, Tensor], model: Hred, names: Mapping[str, tuple[Sequence[str], Sequence[str]]]
) -> None:
    """Copy the weights that `model` shares with `old`. Inputs that are new to a layer get zeros.

    :param names: for each table that is matched by name, its rows' names in `model` and in `old`.
    """
    for key, weights in model.state_dict().items():
        if key in names and key in old:
            rows = torch.from_numpy(positions(*names[key]))
            weights[rows >= 0] = old[key][rows[rows >= 0]].to(weights)
        elif key in old and old[key].shape == weights.shape:
            weights.copy_(old[key])
        elif key == "context_encoder.gru.weight_ih_l0":
            shared = min(weights.shape[1], old[key].shape[1])
            weights.zero_()[:, :shared] = old[key][:, :shared]


def word_names(new: Mapping[str, int], old: Mapping[str, int]) -> dict[str, Any]:
    return dict.fromkeys(WORD_TABLES, (list(new), list(old)))
