"""ConceptFlow's network against the paper's equations, and the sizes of its presets."""

from dataclasses import asdict, fields

import pytest
import torch
from graph_cases import WORDS, Case, padded
from torch.testing import assert_close

from parlai_concepts.models.conceptflow import ConceptFlow, ConceptFlowConfig
from parlai_concepts.models.conceptflow.pipeline import _selector_sizes
from parlai_concepts.models.conceptflow.selection import MAX_STEPS, _ranked, summed_attention
from parlai_concepts.nn import Sizes
from parlai_concepts.ops import GraphOps

BACKENDS = [("torch", torch.float64), ("native", torch.float32)]


@pytest.fixture(
    params=[(boost, *ops) for boost in (False, True) for ops in BACKENDS]
    + [(True, *ops, True) for ops in BACKENDS],
    ids=str,
)
def case(request, tmp_path):
    case = Case(tmp_path, *request.param)
    tolerance = 1e-9 if request.param[2] == torch.float64 else 1e-3
    case.close = lambda found, wanted: assert_close(found, wanted, rtol=tolerance, atol=tolerance)
    return case


def test_values_and_gradients_match_the_papers_equations(case):
    scores = case.model(padded(case.posts), case.packed, padded(case.replies))
    total = 0
    for row, reply in enumerate(case.replies):
        probs, steps = case.expected(row, reply), range(len(reply))
        total = total + probs[steps, reply].log().sum()
        case.close(scores.log_probs[row, steps], probs[steps, reply].log())
        assert (
            scores.correct[row, steps].tolist() == (probs.argmax(1) == torch.tensor(reply)).tolist()
        )
        folded = probs[:, :WORDS].clone()
        folded[:, 3] += probs[:, WORDS:].sum(1)
        as_words = [word if word < WORDS else 3 for word in reply]
        case.close(scores.folded_log_probs[row, steps], folded[steps, as_words].log())
    names, weights = zip(*case.model.named_parameters(), strict=True)
    found = dict(zip(names, torch.autograd.grad(scores.log_probs.sum(), weights), strict=True))
    case.close(found, dict(zip(names, torch.autograd.grad(total, weights), strict=True)))
    assert all(gradient.abs().max() > 0 for gradient in found.values())


@torch.no_grad()
def test_each_step_of_decoding_is_the_papers_distribution_and_sums_to_one(case):
    encoded, state = case.model.encoder(padded(case.posts), case.packed), None
    inputs = padded([[1, *reply] for reply in case.replies])
    expected = [case.expected(row, reply) for row, reply in enumerate(case.replies)]
    for step in range(inputs.shape[1]):
        found, _, state = case.model.step(inputs[:, step], encoded, state)
        assert found.sum(1).tolist() == pytest.approx([1] * 4, abs=1e-5)
        for row, probs in enumerate(expected):
            if step < len(probs):
                case.close(found[row], probs[step])


@torch.no_grad()
def test_the_selector_sums_its_attention_over_its_own_greedy_reply(tmp_path):
    """Equation 21. A concept outside the vocabulary has no other source than two-hop attention."""
    case = Case(tmp_path, False, "torch", torch.float64)
    case.index.word_ids[:] = -1
    case.packed = case.index.pack(case.subgraphs)
    case.model.head.words.bias[2] += 1.5
    found = summed_attention(case.model, padded(case.posts), case.packed)
    for row in (0, 3):
        reply, two_hop = (
            [],
            case.index.extended_ids(case.subgraphs[row])[case.subgraphs[row].num_central :],
        )
        while len(reply) < MAX_STEPS and 2 not in reply:
            probs = case.expected(row, [*reply, 0])
            reply.append(int(probs[-1].index_fill(0, torch.tensor([0, 1, 3]), 0).argmax()))
        attention = probs[:, two_hop] / probs[:, two_hop].sum(1, keepdim=True)
        assert_close(found[row, : len(two_hop)], attention.sum(0).float())


def test_attention_that_differs_only_by_rounding_keeps_the_order_of_frequency():
    attention = torch.tensor([0.3, 0, 0.3000001, 0.301, 0.2999999, 0, 0.5]).numpy()
    assert _ranked(attention).tolist() == [6, 3, 0, 2, 4, 1, 5]


def parameters(sizes):
    with torch.device("meta"):
        return sum(weights.numel() for weights in ConceptFlow(sizes, GraphOps()).parameters())


def sizes_of(config, num_concepts, num_relations):
    widths = {one.name: getattr(config, one.name) for one in fields(Sizes)[3:]}
    return Sizes(config.dict_maxtokens, num_concepts, num_relations, **widths)


def test_the_paper_preset_has_the_papers_size():
    sizes = sizes_of(ConceptFlowConfig.of({"preset": "paper"}), 22_591, 45)
    assert sizes == Sizes(30_000, 22_591, 45, 300, 512, 2, 100, False, False, graph_layers=3)
    assert parameters(sizes) == pytest.approx(35.3e6, rel=0.01)


def test_the_small_preset_and_its_selector_stay_under_five_million_parameters():
    config = ConceptFlowConfig.of({"preset": "small"})
    sizes = sizes_of(config, config.max_concepts + 1, 256)
    selector = _selector_sizes(config, {"sizes": asdict(sizes)}, None)
    assert parameters(sizes) + parameters(selector) <= 5e6
