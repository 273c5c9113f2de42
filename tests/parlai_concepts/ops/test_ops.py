import math
import subprocess
import sys
import warnings

import pytest
import torch
from helpers import ROOT, run_sanitized, train
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from parlai_concepts.ops import MASKED, GraphOps, PackedEdges, Segments, _backends, _cpu
from parlai_concepts.ops._trials import TOLERANCES, Trial, trials

NAMES = list(trials(0, 1, 1, 1))
BACKENDS = ["native", "torch", pytest.param("torch_scatter", marks=pytest.mark.scatter)]


@pytest.fixture(params=BACKENDS)
def ops(request):
    return GraphOps(request.param)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("backend", [b for b in BACKENDS if b != "torch"])
@given(
    seed=st.integers(0, 999),
    nodes=st.integers(1, 9),
    edges=st.integers(0, 60),
    dim=st.integers(1, 140),
)
def test_operator_matches_its_twin_in_double_precision(backend, name, seed, nodes, edges, dim):
    trial = trials(seed, nodes, edges, dim)[name]
    expected = trial.run(GraphOps("torch"), torch.float64, torch.float64)
    actual = trial.run(GraphOps(backend), torch.float32, torch.float32)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_types_are_summed_in_float32(ops, name, dtype):
    assert trials(seed=0, nodes=2, edges=5000, dim=5)[name].error(ops, dtype) < TOLERANCES[dtype]


@pytest.mark.parametrize("name", NAMES)
def test_hubs_give_the_same_bits_on_any_number_of_threads(name):
    trial = trials(seed=0, nodes=2, edges=20_000, dim=19)[name]
    single = trial.run(GraphOps("native"), torch.float32, torch.float32)
    expected = trial.run(GraphOps("torch"), torch.float64, torch.float64)
    torch.set_num_threads(3)
    try:
        threaded = trial.run(GraphOps("native"), torch.float32, torch.float32)
    finally:
        torch.set_num_threads(1)
    assert_close(threaded, single, rtol=0, atol=0)
    assert_close(single, expected, rtol=1e-3, atol=1e-3)


def test_the_kernels_for_processors_without_avx512(monkeypatch, request):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    _cpu.library.cache_clear()
    request.addfinalizer(_cpu.library.cache_clear)
    assert not hasattr(_cpu.library(), "multiply")
    for dim in (3, 8, 37, 100):
        for trial in trials(seed=0, nodes=3, edges=dim, dim=dim).values():
            assert trial.error(GraphOps("native"), torch.float32) < 1e-4


@pytest.mark.parametrize("size", [1, 7, 16, 17, 50])
def test_softmax_over_consecutive_items(size):
    segments = Segments.from_sizes([size, 0, 3, size])
    trial = Trial(lambda ops, x: ops.segment_softmax(x, segments), [torch.randn(2 * size + 3)], 0)
    assert trial.error(GraphOps("native"), torch.float32) < 1e-5


def test_a_second_derivative_is_refused():
    scores = torch.randn(2, requires_grad=True)
    weights = GraphOps("native").segment_softmax(scores, Segments([0, 0], 1))
    (grad,) = torch.autograd.grad(weights.square().sum(), scores, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        grad.sum().backward()


@pytest.mark.slow
@pytest.mark.parametrize("wide", [False, True])
def test_the_kernels_stay_in_bounds_at_every_width(tmp_path, wide):
    if wide and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("needs AVX-512")
    program = """
import ctypes, torch
from parlai_concepts.ops import _cpu, _native, _trials, dense
library = ctypes.CDLL("libsanitized.so")
_cpu.library = lambda: library
torch.use_deterministic_algorithms(True)  # fills new tensors with NaN
for dim in range(1, 140):
    for trial in _trials.trials(dim, 1 + dim % 5, dim % 23 * 40, dim).values():
        assert trial.error(_native, torch.float32) < 1e-4
    for logits in (torch.randn(9, dim), torch.randn(9, dim).bfloat16()):
        partitions, picks = dense.log_partitions(logits)[0], torch.randint(dim, (9, 2))
        sums = dense.logit_gradients(logits, partitions, torch.ones(9, 1), picks, torch.ones(9, 2))
        assert abs(sums.sum() - 27) < 1e-3
    left, right = torch.randn(dim % 53 + 1, 3 * dim), torch.randn(3 * dim, 5 * dim)
    for a, b in [(left, right), (right.T, left.T)] * hasattr(library, "multiply"):
        bias = torch.ones(b.shape[1])
        for found in (dense.multiply(a, b, bias), dense.Panels(b, bias)(a)):
            assert (found - a @ b - 1).abs().max() < 1e-3
"""
    names = ["cpu", "logits", *["edges", "products"] * wide]
    sources = [f'"{ROOT}/parlai_concepts/ops/csrc/{name}.cpp"' for name in names]
    (flags := tmp_path / "flags").write_text(" ".join(sources + ["-march=x86-64-v4"] * wide))
    result = run_sanitized(f"@{flags}", tmp_path / "libsanitized.so", {}, "-c", program)
    assert result.returncode == 0, result.stderr


def test_gru_gates_complete_torchs_cell(ops):
    cell, inputs, state = torch.nn.GRUCell(3, 4), torch.randn(2, 3), torch.randn(2, 4)
    products = inputs @ cell.weight_ih.T + cell.bias_ih, state @ cell.weight_hh.T + cell.bias_hh
    assert_close(ops.gru_gates(*products, state), cell(inputs, state))


def test_softmax_by_hand(ops):
    scores = torch.tensor([0.0, 1000.0, math.log(3), -1000.0, 5.0])
    weights = ops.segment_softmax(scores, Segments([0, 2, 0, 2, 3], 4))
    assert weights.tolist() == pytest.approx([0.25, 1, 0.75, 0, 1])


def test_attention_by_hand(ops):
    values = torch.tensor([[1.0, 0.0], [0.0, 2.0], [5.0, 7.0]])
    memory = ops.memory(values, Segments.from_offsets([0, 2, 2, 3]))
    queries, rows = (
        torch.tensor([[1.0, 1.0], [math.log(3), 0.0], [4.0, 4.0]]),
        Segments([2, 0, 1], 3),
    )
    assert_close(memory.read(queries, rows), torch.tensor([[5, 7], [0.75, 0.5], [0, 0]]))
    scores = torch.tensor([[12, MASKED], [math.log(3), 0], [MASKED, MASKED]])
    assert_close(memory.scores(queries, rows), scores)


def test_edge_operators_by_hand(ops):
    edges = PackedEdges(Segments([0, 0, 1], 3), Segments([1, 2, 2], 3), Segments([0, 1, 0], 2))
    nodes, relations = torch.tensor([[1.0], [-3.0], [9.0]]), torch.tensor([[1.0], [2.0]])
    weights = torch.tensor([0.25, 0.75, 1.0])
    sums, inflow = ops.propagate(nodes, relations, weights, torch.tensor([2.0, 1.0, 0.0]), edges)
    assert (sums[:, 0].tolist(), inflow.tolist()) == ([0, 1, 4.5], [0, 0.5, 2.5])
    assert ops.gather_sum(nodes, weights, edges)[:, 0].tolist() == [6, 9, 0]
    scores = ops.triple_scores(nodes, nodes, relations, edges)
    assert scores.tolist() == pytest.approx([math.tanh(-2), 2 * math.tanh(10), math.tanh(6)])


def test_copying_sums_every_source_of_a_word(ops):
    words, copies = torch.tensor([[0.25, 0.25]]), torch.tensor([[0.125, 0.25, 0.125, 9.0]])
    mixed = ops.scatter_copy(words, copies, torch.tensor([[1, 3, 1, -1]]), 4)
    assert mixed.tolist() == [[0.25, 0.5, 0, 0.25]]


def test_not_a_number_is_not_hidden(ops):
    weights = ops.segment_softmax(torch.tensor([math.nan, 1.0, 1.0]), Segments([0, 0, 1], 2))
    assert weights.isnan().tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Segments([0, 3], 3), "index 3 is out of range"),
        (lambda: Segments([-1], 3), "index -1 is out of range"),
        (lambda: Segments([0.5], 3), "integers"),
        (lambda: Segments.from_offsets([0, 3, 2]), "never fall"),
        (lambda: Segments.from_offsets([1, 3]), "start at 0"),
        (lambda: PackedEdges(Segments([0], 1), Segments([0], 1), Segments([], 1)), "must match"),
    ],
)
def test_bad_graphs_are_refused_where_they_are_built(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_mismatches_are_refused_at_the_call(ops):
    segments = Segments([0, 1, 1], 2)
    memory = ops.memory(torch.zeros(3, 5), segments)
    for call, message in [
        (lambda: ops.segment_softmax(torch.zeros(4), segments), r"shape \[4\], not \[3\]"),
        (lambda: ops.segment_softmax(torch.zeros(3).long(), segments), "floating-point"),
        (lambda: ops.segment_softmax(torch.zeros(3, device="meta"), segments), "on meta"),
        (lambda: memory.read(torch.zeros(3, 4), segments), "shape"),
        (lambda: memory.read(torch.zeros(4, 5), segments), "shape"),
        (lambda: memory.read(torch.zeros(3, 5).double(), segments), "float64"),
        (lambda: memory.read(torch.zeros(1, 5), Segments([6], 7)), "7 segments"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_kernels_are_the_default_on_a_cpu():
    weights = GraphOps().segment_softmax(torch.zeros(1, requires_grad=True), Segments([0], 1))
    assert "SegmentSoftmax" in weights.grad_fn.name()


def test_missing_kernels_give_one_warning_and_the_twins(monkeypatch, request):
    monkeypatch.setattr(_cpu, "_LIBRARY", "absent.so")
    monkeypatch.setattr(_backends, "_warned", set())
    for cached in (_cpu.library, _backends.choose, _backends._problem):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            weights = GraphOps().segment_softmax(torch.zeros(2), Segments([0, 0], 1))
    assert weights.tolist() == [0.5, 0.5]
    assert ["twins run" in str(warning.message) for warning in caught] == [True]
    with pytest.raises(ValueError, match="Install a C"):
        GraphOps("native").is_native("cpu")


def test_a_missing_torch_scatter_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_scatter", None)
    _backends.choose.cache_clear()
    with pytest.raises(ValueError, match="pip install --no-build-isolation torch-scatter"):
        GraphOps("torch_scatter").is_native("cpu")


@pytest.mark.scatter
def test_training_on_torch_scatter_equals_training_on_the_kernels(toy, tmp_path):
    flags = (*toy.flags, "-tstep", 3, "-opt", "sgd", "--precision", "fp32", "-vme", 1)
    for backend in ("native", "torch_scatter"):
        train(
            *flags, "--skip-generation", "true", "--graph-ops", backend, "-mf", tmp_path / backend
        )
    assert_close(*(torch.load(tmp_path / name)["model"] for name in ("native", "torch_scatter")))


def test_importing_compiles_nothing():
    program = "import sys, parlai_concepts.ops; sys.exit('cuda.bindings.nvrtc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
