"""Finding the likeliest tokens, against sorting all of them."""

import numpy as np
import pytest
import torch

from parlai_concepts.decoding import leaders, leading
from parlai_concepts.decoding.leaders import Leaders
from parlai_concepts.ops import MASKED


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("width", [3, 64, 1280, 1281, 5003, 9000])
def test_the_leaders_are_the_first_of_a_stable_sort(width, as_on_a_gpu, monkeypatch):
    if as_on_a_gpu:
        monkeypatch.setattr(leaders, "_on_cpu", leaders._on_device)
    scores = torch.rand(6, width, generator=torch.Generator().manual_seed(width))
    scores[1], scores[2], scores[3] = (scores[1] * 900).round(), scores[2].round(), 0
    scores[4], scores[5] = torch.arange(width), -torch.arange(width)
    values, ids = scores.sort(descending=True, stable=True)
    for count in (1, 2, 5, 32):
        found = leading(scores, count)
        assert [part.tolist() for part in found] == [p[:, :count].tolist() for p in (values, ids)]


def test_a_row_of_nan_does_not_disturb_the_others():
    scores = torch.arange(3000.0).repeat(3, 1)
    scores[1] = torch.nan
    assert leading(scores, 2)[1][::2].tolist() == [[2999, 2998]] * 2


@pytest.mark.parametrize("temperature", [1, 0.5])
def test_a_row_gives_each_token_once_and_the_barred_ones_last(temperature):
    probs = torch.randn(2, 700, generator=torch.Generator().manual_seed(0)).softmax(1)
    expected = (probs[1].log() / temperature).log_softmax(0).index_fill(0, torch.tensor(9), MASKED)
    found = Leaders(probs, temperature, 4)
    found.bar([[3], [9]])
    log_probs, tokens = zip(*found.each(1), strict=True)
    assert list(tokens) == expected.argsort(descending=True, stable=True).tolist()
    assert np.allclose(log_probs, expected[list(tokens)])
