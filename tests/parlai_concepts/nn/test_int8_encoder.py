"""The sentence encoder and the scorer of paths on the engine, against their plain twins."""

import random
from itertools import pairwise

import numpy as np
import pytest
import torch
from walks import make_encoder

from parlai_concepts.nn import int8_encoder
from parlai_concepts.nn.encoder import Encoder
from parlai_concepts.walking.model import PathModel
from parlai_concepts.walking.scoring import OTHER, SUBJECT, Hop

WORDS = [
    "what",
    "is",
    "the",
    "price",
    "of",
    "zip",
    "s1",
    "colour",
    "volt",
    "?",
    "\u200b",
]  # the last has no piece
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
    encoder.conversions.settle()
    assert 0 < distance(read(encoder), read(plain)) < 0.05
    assert conversions() == 2


def test_a_wrong_conversion_is_not_kept(folder, conversions, monkeypatch, caplog):
    write = int8_encoder._write
    monkeypatch.setattr(int8_encoder, "_write", lambda path, own, _: write(path, own, False))
    assert distance(read(tuned(folder, "int8")), read(tuned(folder, "plain"))) == 0
    assert "cannot run in int8" in caplog.text
    assert conversions() == 0


def paths_of(count):
    rng = random.Random(0)
    hops = [
        Hop(" ".join(rng.choices(WORDS[:9], k=n % 5 + 1)), n % 2 == 0, ("zip", "s1"), (WORDS[n],))
        for n in range(9)
    ]
    hops += [hop._replace(backwards=not hop.backwards) for hop in hops]
    return [tuple(rng.choices(hops, k=n % 4)) for n in range(count)]


def scorer_of(folder, seed=0):
    torch.manual_seed(seed)
    scorer = PathModel(folder).eval()
    scorer.engine = "int8"
    return scorer


def by_torch(scorer, question, paths):
    with torch.no_grad():
        return scorer(scorer.read_questions([question]), [paths])[0].T.numpy()


@pytest.mark.parametrize(
    "question", ["", f"what is the price of {SUBJECT} s1 {OTHER}", "zip " * 60]
)
@pytest.mark.parametrize("count", [1, 2, 200])
def test_the_converted_scorer_of_paths_gives_torchs_logits(folder, question, count, monkeypatch):
    scorer, paths = scorer_of(folder), paths_of(count)
    scorer.read("price")
    expected = by_torch(scorer, question, paths)
    monkeypatch.delattr(PathModel, "forward")
    np.testing.assert_allclose(scorer.read(question)(paths), expected, atol=1e-4)


def test_the_scorer_follows_its_weights_through_a_load_and_a_step(folder, tmp_path):
    scorer, paths, seen = scorer_of(folder), paths_of(8), []
    scorer.encoder.requires_grad_(False)
    for change in ("none", "load", "step"):
        if change == "load":
            scorer.load_state_dict(scorer_of(folder, seed=1).state_dict())
        if change == "step":
            scorer(scorer.read_questions(["price"]), [paths]).sum().backward()
            torch.optim.AdamW(scorer.parameters(), 0.1, fused=True).step()
        seen.append(np.array(scorer.read("price")(paths)))
        np.testing.assert_allclose(seen[-1], by_torch(scorer, "price", paths), 1e-4, 1e-4)
    assert all(abs(one - other).max() > 0.1 for one, other in pairwise(seen))
    assert len(list(tmp_path.glob("engines/*/scorer.onnx"))) == 2
