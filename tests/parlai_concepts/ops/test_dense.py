"""The kernels that only a CPU has, against torch in double precision."""

import pytest
import torch
from graph_cases import padded
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence
from torch.testing import assert_close

from parlai_concepts.nn import TimeMajor, _products, copy_head
from parlai_concepts.nn.recurrent import run_gru
from parlai_concepts.ops import GraphOps, _cpu, dense

avx512 = pytest.mark.skipif(not hasattr(_cpu.library(), "multiply"), reason="needs AVX-512")
LAYOUTS = {
    "rows": lambda rows, columns: torch.randn(rows, columns + 3)[:, 3:],
    "columns": lambda rows, columns: torch.randn(columns, rows).T,
    "spread": lambda rows, columns: torch.randn(rows, columns, 2)[:, :, 0],
    "repeated": lambda rows, columns: torch.randn(columns).expand(rows, columns),
}


def gradients(outputs, inputs):
    given = [torch.arange(o.numel()).view(o.shape).cos().to(o) for o in outputs]
    return [x.double() for x in (*outputs, *torch.autograd.grad(outputs, inputs, given))]


@avx512
@given(
    rows=st.integers(1, 60) | st.just(1001),
    depth=st.integers(1, 40) | st.integers(190, 400),
    width=st.integers(1, 140) | st.just(531),
    layouts=st.tuples(*[st.sampled_from(list(LAYOUTS))] * 2),
    biased=st.booleans(),
)
def test_products_of_any_shape_and_layout(rows, depth, width, layouts, biased):
    left, right = LAYOUTS[layouts[0]](rows, depth), LAYOUTS[layouts[1]](depth, width)
    bias = torch.randn(width) if biased else None
    expected = left.double() @ right.double() + (bias if biased else 0)
    found = dense.multiply(left, right, bias)
    assert_close(found.double(), expected, rtol=1e-4, atol=1e-3)
    assert torch.equal(dense.Panels(right, bias)(left), found)
    assert torch.equal(dense.multiply(left[-1:], right, bias), found[-1:])


@avx512
def test_products_give_the_same_bits_on_any_number_of_threads():
    left, right = torch.randn(200, 131).T, torch.randn(200, 70)
    single = dense.multiply(left, right)
    torch.set_num_threads(3)
    try:
        assert torch.equal(dense.multiply(left, right), single)
        assert torch.equal(dense.Panels(right)(left), single)
    finally:
        torch.set_num_threads(1)


@avx512
def test_factors_that_do_not_fit_are_refused():
    left, right = torch.zeros(2, 3), torch.zeros(3, 4)
    for call in [
        lambda: dense.multiply(left, right.T),
        lambda: dense.multiply(left, right.double()),
        lambda: dense.multiply(left, right, torch.zeros(3)),
        lambda: dense.Panels(right)(right),
        lambda: dense.Panels(right)(left.bfloat16()),
    ]:
        with pytest.raises(ValueError, match="need float32"):
            call()


@pytest.mark.parametrize("own", [pytest.param(True, marks=avx512), False])
def test_linear_maps_with_our_products_and_without(own, monkeypatch):
    monkeypatch.setattr(dense, "has_products", lambda: own)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((13, 700), (800, 700), (800,))]
    found, wide = _products.linear(*inputs), [x.double() for x in inputs]
    assert ("_Linear" in found.grad_fn.name()) == own
    expected = gradients([F.linear(*wide)], wide)
    assert_close(gradients([found], inputs), expected, rtol=1e-4, atol=1e-3)
    for width in (5, 800):
        packed = _products.PackedWeight(inputs[1][:width], inputs[2][:width])
        for rows in (1, 13, 1):
            found = packed(inputs[0].detach()[:rows]).double()
            assert_close(found, expected[0][:rows, :width], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("words", [1, 15, 16, 77])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.04)])
@pytest.mark.parametrize("fused", [True, False])
def test_the_softmax_over_the_words(words, dtype, tolerance, fused):
    torch.manual_seed(0)
    inputs = [
        torch.randn(shape).to(dtype).requires_grad_() for shape in ((11, 2), (words, 2), words)
    ]
    picks, wide = torch.randint(words, (11, 6)), [x.double() for x in inputs]
    *found, peaks = copy_head._WordLogits.apply(*inputs, picks, fused)
    logits = F.linear(*wide)
    expected = gradients([logits.logsumexp(1, keepdim=True), logits.gather(1, picks)], wide)
    assert_close(peaks[:, 0].double(), logits.amax(1), rtol=tolerance, atol=tolerance)
    for ours, exact in zip(gradients(found, inputs), expected, strict=True):
        assert (ours - exact).abs().max() <= tolerance * exact.abs().max()


def test_spent_logits_give_no_second_gradient():
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((2, 3), (4, 3), (4,))]
    total = copy_head._WordLogits.apply(*inputs, torch.zeros(2, 1).long(), True)[0].sum()
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("size", [5, 37])
def test_a_gru_over_packed_rows_equals_torchs(backend, size):
    gru, layout = torch.nn.GRU(3, size, 2), TimeMajor(padded([[1], [1] * 4, [1, 1], [1] * 4]))
    inputs, start = (torch.randn(shape, requires_grad=True) for shape in ((11, 3), (2, 4, size)))
    tops, _, last = run_gru(GraphOps(backend), gru, inputs, layout, list(start))
    assert ("_Layer" in tops.grad_fn.name()) == (backend == "native")
    order = torch.from_numpy(layout.order)
    packed = PackedSequence(inputs, torch.tensor(layout.step_sizes), order, order.argsort())
    expected, wanted = gru(packed, start), [inputs, start, *gru.parameters()]
    found = gradients([tops, torch.stack(last)], wanted)
    assert_close(found, gradients([expected[0].data, expected[1]], wanted), rtol=1e-4, atol=1e-5)
