"""The network of Mask & Focus, against plain twins and worked examples."""

import math
from collections import Counter
from random import Random

import pytest
import torch
from torch.testing import assert_close
from turn_cases import CONTEXTS, CPU, OPS, REPLIES, SIZES, plain_hred, randomised

from parlai_concepts.models.mask_focus.model import MaskFocus, draw_concepts, posterior
from parlai_concepts.nn import Histories, Hred, padded
from parlai_concepts.pipelines.hierarchical import carry_over
from parlai_concepts.vocabulary import END, START, UNKNOWN

BANK = [5, 8, 12]  # the last is outside the dictionary


@pytest.fixture
def focus():
    return randomised(MaskFocus(SIZES, OPS, BANK))


def test_mask_and_focus_starts_out_as_its_hred():
    hred, model = randomised(Hred(SIZES, OPS)), MaskFocus(SIZES, OPS, BANK)
    carry_over(hred.state_dict(), model, {})
    inputs = Histories.of(CONTEXTS), padded(REPLIES, CPU)
    assert_close(model.unaided(*inputs), hred.unaided(*inputs))


def test_mentions_are_the_latest_first_and_never_from_later_turns(focus):
    mentions = focus.mentions(Histories.of(CONTEXTS))
    assert mentions.words.tolist() == [[5, -1, -1], [5, 12, 8], [-1, -1, -1], [5, 12, 8]]
    assert mentions.ages[3].tolist() == [1, 1, 1]
    assert mentions.counts[3].tolist() == [1, 0, 0]


class TableGuide:
    """Its probabilities depend only on whether a concept is left in the context."""

    def unaided(self, histories, replies, only):
        whole = any(word in BANK for word in histories.context(0)[0])
        return torch.tensor([[0.4, 0.9, 0.1, 0.6] if whole else [0.1, 0.1, 0.2, 0.3]]).log()


@pytest.mark.parametrize("end", [False, True])
def test_q_worked_example(end):
    """log 4 / (1 + log 4); not a concept; a negative PMI; log 2 / (1 + log 2)."""
    replies = torch.tensor([[5, 7, 8, END]])
    q = posterior(TableGuide(), BANK, Histories.of(CONTEXTS[:1]), replies, end=end)
    assert q[0].tolist() == pytest.approx([0.58094, 0, 0, 0.40938 * end], abs=1e-5)


def test_q_matches_a_plain_twin():
    guide = randomised(Hred(SIZES, OPS))
    found = posterior(guide, BANK, Histories.of(CONTEXTS), padded(REPLIES, CPU))
    expected = torch.zeros_like(found)
    for row, ((turns, start, end), reply) in enumerate(zip(CONTEXTS, REPLIES, strict=True)):
        whole = turns[start:end]
        masked = [[word for word in turn if word not in BANK] for turn in whole]
        gaps = [0] + [
            (plain_hred(guide, whole, reply[:n]) - plain_hred(guide, masked, reply[:n])).item()
            for n in range(1, len(reply) + 1)
        ]
        for time, word in enumerate(reply):
            pmi = max(0, gaps[time + 1] - gaps[time]) * (word in BANK)
            expected[row, time] = pmi / (1 + pmi)
    assert expected.any()
    assert_close(found, expected)


def test_draws_follow_q_and_know_their_probability():
    q, replies = torch.tensor([[0.2, 0.5, 0.0, 0.8]]), torch.tensor([[8, 5, 7, 8]])
    expected = {(8, 5): 0.4, (8,): 0.4, (5,): 0.1, (): 0.1}
    rng, seen = Random(0), Counter()
    for _ in range(2000):
        drawn, (log_q,) = draw_concepts(q, replies, BANK, lambda *_: rng.random())
        concepts = tuple(word for word in drawn[0].tolist() if word >= 0)
        assert math.exp(log_q) == pytest.approx(expected[concepts])
        seen[concepts] += 1 / 2000
    assert seen == pytest.approx(expected, abs=0.03)


def test_the_loss_worked_example():
    """With all weights at zero, each softmax is uniform and each gate is a half.

    The concept decoder has 7 classes, and points at the one mention until it has said it. The
    response decoder has 12 words, and one more for the concept that it can copy.
    """
    model = MaskFocus(SIZES, OPS, BANK)
    for weights in model.parameters():
        weights.data.zero_()
    inputs = Histories.of(CONTEXTS[:1]), torch.tensor([[7, 5, END]]), torch.tensor([[5]])
    prior, scores = model.joint(*inputs)
    assert prior.exp().item() == pytest.approx((1 / 2 + 1 / 14) * (1 / 7))
    assert scores.log_probs[0].exp().tolist() == pytest.approx([1 / 13, 2 / 13, 1 / 13])
    weighted, _ = model.joint(*inputs, q=torch.tensor([[0, 0.5, 0.25]]))
    assert weighted.item() == pytest.approx(0.5 * math.log(4 / 7) + 0.25 * math.log(1 / 7))


def test_a_rare_concept_that_is_not_offered_counts_as_unknown(focus):
    focus.concept_range, histories = (0, 0), Histories.of(CONTEXTS[:1])
    rare, unknown = (torch.tensor([[7, word, END]]) for word in (12, UNKNOWN))
    assert_close(focus(histories, rare).log_probs, focus(histories, unknown).log_probs)
    for concept, same in ((5, True), (12, False)):
        both = (focus.joint(histories, one, torch.tensor([[concept]])) for one in (rare, unknown))
        assert torch.equal(*(scores.log_probs for _, scores in both)) == same


def test_the_urge_raises_a_concept_until_it_is_said_and_never_in_training():
    """At zero weights, a concept's copy has the weight of one word, times e to the urge."""
    model = MaskFocus(SIZES, OPS, BANK, urge=math.log(3))
    for weights in model.parameters():
        weights.data.zero_()
    inputs = Histories.of(CONTEXTS[:1]), torch.tensor([[5, 5]]), torch.tensor([[5]])
    for training, first in ((True, 2 / 13), (False, 4 / 15)):
        _, scores = model.train(training).joint(*inputs)
        assert scores.log_probs[0].exp().tolist() == pytest.approx([first, 2 / 13])


def test_stepping_is_normalised_and_agrees_with_forcing(focus):
    offered = torch.tensor([[5, -1], [12, 8], [-1, -1], [8, 5]])
    encoded = focus.condition(focus.context(Histories.of(CONTEXTS)), offered)
    replies = padded(REPLIES, CPU)
    forced = focus.force(encoded, replies).log_probs
    words, state = torch.full((4,), START), None
    for time, targets in enumerate(replies.T):
        probs, _, state = focus.step(words, encoded, state)
        assert_close(probs.sum(1), torch.ones(4))
        real = targets > 0
        assert_close(probs[range(4), targets].log()[real], forced[real, time])
        words = targets


@pytest.mark.parametrize("concept_range", [(0, 0), (0, 3), (2, 2), (3, 9)])
def test_predicted_concepts_are_distinct_and_within_their_limits(focus, concept_range):
    fewest, most = focus.concept_range = concept_range
    offered = focus.encoder(Histories.of(CONTEXTS)).offered.tolist()
    for context, row, mentioned in zip(CONTEXTS, offered, [1, 3, 0, 3], strict=True):
        concepts = [word for word in row if word >= 0]
        assert len(set(concepts) & set(BANK)) == len(concepts)
        assert min(fewest, mentioned) <= len(concepts) <= most
        alone = focus.encoder(Histories.of([context])).offered[0]
        assert alone[alone >= 0].tolist() == concepts
