"""What a training step would ask of a GPU, counted without one."""

import random
import shutil

import pytest
import torch
from graph_cases import Case, padded
from helpers import load
from models import STORED
from pretend_gpu import DEVICE, pretending
from torch.testing import assert_close

from parlai_concepts.nn import Parcel, TimeMajor, _products, recurrent
from parlai_concepts.ops import GraphOps
from parlai_concepts.ops.transfers import on_host, sent
from parlai_concepts.pipelines.base import Unread

PAIRS = [
    ("i play the guitar", "do you like jazz ?"),
    ("my piano is old", "try a new key , or a string"),
    ("i like pizza", "good"),
]
# The times that the host waits, the launches, and the sums with atomics. Lower a figure when it
# falls. Except in Mask & Focus and in ConceptFlow's salience, those sums only undo a permutation.
MOST = {
    "conceptflow": (1, 839, 8),
    "baselines/seq2seq": (1, 376, 2),
    "baselines/memnet": (1, 472, 2),
    "baselines/copynet": (1, 562, 2),
    "baselines/ccm": (1, 1063, 2),
    "baselines/hred": (1, 239, 1),
    "baselines/hred_attend": (1, 286, 1),
    "baselines/vhred": (1, 380, 1),
    "baselines/mrrnn": (1, 506, 2),
    "mask_focus": (2, 953, 3),
}


@pytest.mark.parametrize("name", MOST)
def test_a_step_waits_and_launches_no_more_than_it_did(name, monkeypatch, small_lists, tmp_path):
    """The second step, from the batch that a worker has made to the optimiser's update."""
    folder = STORED[name][0].parent  # a selector stores its choices beside its model
    copy = shutil.copytree(folder.parent, tmp_path / "models") / folder.name
    agent = load(copy / "model", datatype="train", precision="fp32")
    messages = [{"text": post, "labels": [reply], "episode_done": True} for post, reply in PAIRS]
    batch = agent.batchify([agent.clone().observe(message) for message in messages])
    agent._collated(batch)
    agent.pipeline.network.to(DEVICE)
    agent.pipeline.device, agent.use_cuda = DEVICE, True
    agent.optimizer = agent.optim_opts()["adamw"](agent.pipeline.parameter_groups())
    for _ in range(2):
        random.seed(0)
        with pretending(monkeypatch) as tally:
            agent.batch_act(batch)
    assert agent.global_metrics.report()["loss"] == 1  # so the figures were read
    waits, launches, atomics = MOST[name]
    assert len(tally.waits) <= waits, tally.waits
    assert launches / 2 < tally.launches <= launches
    assert len(tally.atomics) <= atomics, tally.atomics


@pytest.mark.parametrize(
    "ask",
    [
        lambda x: x[0].item(),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: bool(x.any()),
        lambda x: float(x[0]),
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x[[0, 1]],
        lambda x: x[torch.tensor([0, 1])],
        lambda x: x.copy_(torch.ones(3)),
        lambda x: torch.ones(3).to(x.device),
        lambda x: torch.tensor([1, 2], device=x.device),
        lambda x: on_host(x),
        lambda x: on_host(sent(torch.ones(3), x.device).add_(1)),
        lambda x: list(Unread(x)),
    ],
)
def test_each_kind_of_wait_is_counted(ask, monkeypatch):
    with pretending(monkeypatch) as tally:
        vector = sent(torch.ones(3), DEVICE)
        assert on_host(vector).tolist() == [1, 1, 1] and not tally.waits
        ask(vector + 1)
    assert len(tally.waits) == 1


def test_unread_figures_keep_their_order():
    figures = [Unread(torch.tensor(values)) for values in ([1.5, 2.5], [True], [3, 4, 5])]
    Unread.read_all([None, [9.0], *figures, figures[0]])
    assert list(map(list, figures)) == [[1.5, 2.5], [1], [3, 4, 5]]


def test_the_papers_conceptflow_uses_atomics_only_where_no_index_repeats(tmp_path, monkeypatch):
    case = Case(tmp_path, False, "native", torch.float32)
    model, parcel = case.model.to(DEVICE), Parcel(case.packed)
    with pretending(monkeypatch) as tally:
        posts, replies = (sent(padded(rows), DEVICE) for rows in (case.posts, case.replies))
        model(posts, parcel.to(DEVICE), replies).log_probs.sum().backward()
    assert not tally.waits
    # The order of the decoder's rows in both layers, the flows' concepts, and the encoder's rows.
    shapes = [[4, 11], [4, 11], [len(case.packed.central), 5], [2, 4, 11]]
    assert sorted(tally.atomics) == sorted(f"IndexSelectBackward0 of {s} in ?" for s in shapes)


def test_narrow_products_are_padded_to_multiples_of_eight(monkeypatch):
    with pretending(monkeypatch) as tally:
        made = {"device": DEVICE, "dtype": torch.bfloat16, "requires_grad": True}
        inputs, first, second = (torch.empty(s, **made) for s in ((8, 300), (812, 300), (9, 812)))
        recurrent.SteppedLinear(second)(_products.linear(inputs, first)).sum().backward()
    assert len(tally.products) == 6
    assert not [shape for shape in tally.products if any(size % 8 for size in shape)]
    assert (first.grad.shape, second.grad.shape) == (first.shape, second.shape)
    inputs, weight, bias = torch.randn(3, 13), torch.randn(5, 13), torch.randn(5)
    assert_close(_products._aligned_linear(weight, bias)(inputs), inputs @ weight.T + bias)


@pytest.mark.parametrize("mixed", [False, True])
def test_cudnn_rounds_to_tf32_only_in_mixed_precision(monkeypatch, mixed):
    cudnn, seen, gru = torch.backends.cudnn, [], torch.nn.GRU(3, 5)
    gru.register_forward_hook(lambda *_: seen.append(cudnn.allow_tf32))
    monkeypatch.setattr(cudnn, "allow_tf32", not mixed)
    layout = TimeMajor(padded([[1], [1, 1]]))
    arguments = (GraphOps(), gru, torch.randn(3, 3), layout, layout.rows, [torch.zeros(2, 5)])
    for training in (False, True):
        with torch.autocast("cpu", enabled=mixed), torch.set_grad_enabled(training):
            recurrent._run_in_one_call(*arguments)
        seen.append(cudnn.allow_tf32)
    assert seen == [mixed, not mixed, mixed, mixed]
