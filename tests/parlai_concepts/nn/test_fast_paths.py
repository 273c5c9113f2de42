"""Each faster way of running the model, against the plain one."""

import contextlib
import gc
import weakref

import numpy as np
import pytest
import replay
import torch
from graph_cases import Case, padded
from helpers import BRIEF, load, replies, stats, toy_pairs, train
from models import STORED
from torch.testing import assert_close

from concept_io import InputError
from parlai_concepts.nn import TimeMajor, central_graph, mixed_precision, recurrent
from parlai_concepts.nn._captured_loop import _Sizes
from parlai_concepts.nn._products import Int8Linear
from parlai_concepts.ops import GraphOps, Memory, Segments

PRECISIONS = {
    "exact": contextlib.nullcontext,
    "as on a CPU": lambda: mixed_precision(torch.device("cpu")),
    "as on a GPU": lambda: torch.autocast("cpu", torch.bfloat16),
}


@pytest.fixture
def case(tmp_path):
    case = Case(tmp_path, True, "native", torch.float32)
    for weights in case.model.parameters():
        weights.data /= 2
    return case


def gradients(case, batches, precision="exact"):
    """The losses of several batches of the case's examples, and their accumulated gradient."""
    case.model.zero_grad()
    losses = []
    for rows in batches:
        graph = case.index.pack([case.subgraphs[row] for row in rows])
        posts, answers = (
            padded([part[row] for row in rows]) for part in (case.posts, case.replies)
        )
        with PRECISIONS[precision]():
            losses.append(case.model(posts, graph, answers).log_probs.sum())
        losses[-1].backward()
        losses[-1] = losses[-1].detach()
    grads = [w.grad if w.grad is not None else 0 * w for w in case.model.parameters()]
    return torch.stack(losses), torch.cat([grad.flatten() for grad in grads])


@pytest.mark.parametrize("precision", ["exact", "as on a GPU"])
def test_the_captured_loop_replays_other_batches(case, monkeypatch, precision):
    captures = []

    def capture(function, inputs):
        """A graph that is freed during a capture would spoil it."""
        assert not gc.isenabled() and not any(old() for old in captures)
        graphed = replay.make_graphed_callables(function, inputs)
        captures.append(weakref.ref(graphed.__self__))
        return graphed

    monkeypatch.setattr(torch.cuda, "make_graphed_callables", capture)
    batches = [[1], [2], [0, 1, 2, 3], [3, 0], [1], [2, 3, 3]]
    expected = gradients(case, batches, precision)
    case.model.capture_loop()
    tolerance = 1e-4 if precision == "exact" else 0.1
    assert_close(gradients(case, batches, precision), expected, rtol=tolerance, atol=tolerance)
    assert not case.model.captured_loop.captured.failed
    assert 1 < len(captures) < 4 and gc.isenabled()


def test_spare_rows_of_a_captured_loop_read_nothing(case, monkeypatch):
    """Or one block of a GPU would sum them all into the gradient of each item that they read."""
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", lambda function, inputs: function)
    read, lengths = Memory.read, []

    def noted(memory, queries, rows):
        lengths.append(memory.segments.offsets.diff()[rows.index].tolist())
        return read(memory, queries, rows)

    case.model.capture_loop()
    monkeypatch.setattr(Memory, "read", noted)
    gradients(case, [[0, 1, 2]])
    assert all(lengths[0][:3]) and {tuple(own[3:]) for own in lengths} == {(0,) * 5}


def test_a_captured_loop_pads_little_and_is_seldom_captured_again():
    rng, capacity, captures = np.random.default_rng(0), _Sizes(), 0
    for _ in range(500):
        lengths = rng.gamma(4, 6, 600).astype(int).clip(1, 65)
        steps = (lengths > np.arange(lengths.max())[:, None]).sum(1).tolist()
        concepts = rng.gamma(3, 40, 600).astype(int)
        needed = _Sizes([600], steps, [concepts.sum()], [concepts.max()])
        if capacity.joined(needed) != capacity:
            capacity, captures = capacity.joined(needed.with_room()), captures + 1
    assert captures <= 3 and sum(capacity.steps) < 1.4 * sum(steps)
    assert capacity.steps == sorted(capacity.steps, reverse=True)


def test_training_stops_when_a_capture_fails(case, monkeypatch):
    def capture(function, inputs):
        raise torch.OutOfMemoryError("CUDA out of memory")  # ParlAI would go on after this one

    monkeypatch.setattr(torch.cuda, "make_graphed_callables", capture)
    case.model.capture_loop()
    with pytest.raises(InputError, match=r"out of memory.*resumes without --cuda-graphs"):
        gradients(case, [[2]])
    assert gc.isenabled()


def test_a_wrong_replay_costs_one_warning(case, monkeypatch):
    def capture(function, inputs):
        return lambda *inputs: tuple(2 * output for output in function(*inputs))

    monkeypatch.setattr(torch.cuda, "make_graphed_callables", capture)
    expected = gradients(case, [[2], [0, 3]])
    case.model.capture_loop()
    with pytest.warns(UserWarning, match="CUDA graphs failed") as caught:
        assert_close(gradients(case, [[2], [0, 3]]), expected, rtol=1e-4, atol=1e-4)
    assert len(caught) == 1


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("precision", ["as on a CPU", "as on a GPU"])
def test_mixed_precision_stays_close(case, backend, precision):
    case.model.ops.backend = backend
    (loss, grad), (exact_loss, exact) = (
        gradients(case, [range(4)], p) for p in (precision, "exact")
    )
    assert_close(loss, exact_loss, rtol=0.01, atol=0)
    assert 0 < (grad - exact).norm() < 0.05 * exact.norm()


def test_the_gpus_encoder_equals_the_cpus():
    gru, layout = torch.nn.GRU(3, 5, 2), TimeMajor(padded([[1], [1, 1, 1], [1, 1], [1, 1, 1]]))
    arguments = (GraphOps(), gru, torch.randn(9, 3), layout, Segments(layout.token_rows, 4))
    arguments += ([torch.randn(4, 5), torch.randn(4, 5)],)
    assert_close(recurrent._run_in_one_call(*arguments), recurrent._run_by_steps(*arguments))


def test_the_graphs_dropout_drops_its_share_in_every_column():
    torch.manual_seed(0)
    dropout, ones = central_graph._Dropout(0.2), torch.ones(50_001, 12)
    found = dropout(ones)
    assert found.unique().tolist() == pytest.approx([0, 1.25], abs=1e-4)
    assert found.mean(0).tolist() == pytest.approx([1] * 12, abs=0.01)
    assert dropout.eval()(ones) is ones


def test_int8_is_close_and_ignores_other_rows():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(64, 50), torch.randn(4, 64) * torch.tensor([[1, 99, 0, 1]]).T
    rounded = Int8Linear(linear)
    assert (
        (rounded(inputs) - linear(inputs)).norm(dim=1) < 0.02 * linear(inputs).norm(dim=1)
    ).all()
    assert torch.equal(rounded(inputs[:1]), rounded(inputs)[:1])


def test_the_int8_flag(toy_model, monkeypatch):
    monkeypatch.setattr("parlai_concepts.pipelines.recurrent.has_fast_int8", lambda device: False)
    with pytest.raises(InputError, match="AVX-512 VNNI"):
        load(toy_model, int8_output=True)
    monkeypatch.setattr("parlai_concepts.pipelines.recurrent.has_fast_int8", lambda device: True)
    posts = [post for post, _ in toy_pairs([-1])]
    # Without the temperature, the probabilities all round to 1.
    agents = (load(toy_model, int8_output=on, temperature=3) for on in (False, True))
    exact, rounded = (replies(agent, posts) for agent in agents)
    assert [reply["text"] for reply in rounded] == [reply["text"] for reply in exact]
    assert rounded[0]["beam_texts"] != exact[0]["beam_texts"]


@pytest.mark.parametrize("name", [name for name in STORED if name != "conceptflow"])
def test_every_agent_takes_the_same_step_in_bfloat16(name, toy, small_lists, tmp_path):
    graph = ("--kg", toy.kg) * name.endswith(("memnet", "copynet", "ccm", "concept_lm"))
    if name == "concept_lm":
        from language_models import make_base

        make_base(tmp_path / "base")  # the stored one has no room for a fact
        graph += ("--lm", tmp_path / "base")
    bank = ("--score", "lift", "--hred-model", tmp_path / "hred") * (name == "mask_focus")
    flags = ("--preset", "tiny", *toy.task, "-tstep", 2, *BRIEF, "-opt", "sgd")
    if bank:
        train("-m", "baselines/hred", *flags, "-mf", tmp_path / "hred")
    norms = []
    for precision in ("fp32", "bf16"):
        model = ("-mf", tmp_path / precision, "--precision", precision)
        train("-m", name, *flags, *graph, *bank, *model)
        norms.append(stats(tmp_path / precision)["train_reports"][-1]["gnorm"])
    assert norms[1] == pytest.approx(norms[0], rel=0.1) and norms[1] != norms[0]
