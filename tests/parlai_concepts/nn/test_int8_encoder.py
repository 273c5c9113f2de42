"""The sentence encoder in int8, against its plain twin."""

import random

import pytest
import torch
from walks import make_encoder

from parlai_concepts.nn import int8_encoder
from parlai_concepts.nn.encoder import Encoder

WORDS = ["what", "is", "the", "price", "of", "zip", "s1", "colour", "volt", "?"]
TEXTS = [random.Random(n).choices(WORDS, k=n % 23) for n in range(70)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    make_encoder(folder := tmp_path_factory.mktemp("encoder"))
    return str(folder)


@pytest.fixture(autouse=True)
def conversions(tmp_path, monkeypatch):
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path))
    return lambda: len(list(tmp_path.glob("engines/*/encoder.onnx")))


def tuned(folder, engine, seed=0):
    encoder = Encoder(folder, 2, engine)
    torch.manual_seed(seed)
    encoder.load_state_dict({k: torch.randn_like(v) / 2 for k, v in encoder.state_dict().items()})
    return encoder


@torch.no_grad()
def read(encoder, adapted=True, texts=TEXTS):
    return encoder(texts, adapted=adapted)


def distance(one, other):
    return max(float((a - b).norm() / b.norm()) for a, b in zip(one, other, strict=True))


def test_it_is_near_its_twin_with_and_without_adapters(folder):
    fast, plain = tuned(folder, "int8"), tuned(folder, "plain")
    for adapted in (True, False):
        assert 0 < distance(read(fast, adapted), read(plain, adapted)) < 0.05
    assert distance(read(plain, True), read(plain, False)) > 0.3


def test_no_bit_of_a_text_depends_on_its_companions(folder):
    encoder = tuned(folder, "int8").requires_grad_(False)
    words, means = read(encoder)
    assert torch.equal(encoder.means(TEXTS * 20, adapted=True), means.repeat(20, 1))
    for row, text in enumerate(TEXTS):
        own_words, own_mean = read(encoder, texts=[text])
        assert torch.equal(own_words[0], words[row, : len(text)])
        assert torch.equal(own_mean[0], means[row])


def test_adapters_that_change_nothing_share_one_conversion(folder, conversions):
    for rank, adapted in ((0, False), (2, True), (2, True), (4, False)):
        assert Encoder(folder, rank, "int8").in_int8(adapted)
    assert conversions() == 1


def test_a_loaded_state_is_never_served_by_the_conversion_before_it(folder):
    encoder, other = tuned(folder, "int8"), tuned(folder, "int8", seed=1)
    assert distance(read(encoder), read(other)) > 0.3
    encoder.load_state_dict(other.state_dict())
    assert distance(read(encoder), read(other)) == 0


@pytest.mark.parametrize("change", ["step", "edit"])
def test_adapters_in_training_run_plain_and_leave_nothing_in_the_cache(folder, conversions, change):
    encoder, plain = tuned(folder, "int8"), tuned(folder, "plain")
    read(encoder)
    for _ in range(2):
        if change == "step":
            encoder(TEXTS, adapted=True)[1][:, 0].sum().backward()
            torch.optim.AdamW(encoder.parameters(), 0.1, fused=True).step()
        else:
            weight = next(encoder.parameters()).detach()
            weight.copy_(weight.roll(1, 1))
        plain.load_state_dict(encoder.state_dict())
        assert distance(read(encoder), read(plain)) == 0
    assert conversions() == 1
    encoder.settled()
    assert 0 < distance(read(encoder), read(plain)) < 0.05
    assert conversions() == 2


def test_a_wrong_conversion_is_not_kept(folder, conversions, monkeypatch, caplog):
    write = int8_encoder._write
    monkeypatch.setattr(int8_encoder, "_write", lambda path, layers, _: write(path, layers, False))
    assert distance(read(tuned(folder, "int8")), read(tuned(folder, "plain"))) == 0
    assert "cannot run in int8" in caplog.text
    assert conversions() == 0
