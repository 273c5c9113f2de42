"""What only a GPU can show. `make gpu-check DEVICE=cpu` rehearses it."""

import os

import pytest
import torch
from helpers import load, replies, toy_pairs, train
from posts import MODES, POSTS
from support import CONTEXTS, answers
from torch.testing import assert_close

from parlai_concepts.ops import GraphOps, Segments
from parlai_concepts.ops._trials import TOLERANCES, trials

DEVICE = os.environ.get("GPU_CHECK_DEVICE", "cuda")
ON_CPU = DEVICE == "cpu"
needs_gpu = pytest.mark.skipif(ON_CPU, reason="cannot be rehearsed on a CPU")
pytestmark = [
    pytest.mark.skipif(not ON_CPU and not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error:CUDA graphs failed", "error:The native graph kernels"),
]


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(
    "size", [(1, 0, 3), (3, 5, 1), (500, 4000, 100), (9, 600, 512), (2, 20_000, 133)], ids=str
)
def test_kernels_match_their_twins_and_repeat_their_bits(size, dtype):
    ops = GraphOps("native")
    for name, trial in trials(0, *size, DEVICE).items():
        assert trial.error(ops, dtype) < TOLERANCES[dtype], name
        first, second = (trial.run(ops, dtype, torch.float32) for _ in range(2))
        assert all(map(torch.equal, first, second)), name


@needs_gpu
def test_kernels_run_on_the_current_stream_without_synchronising():
    ops, segments = GraphOps("native"), Segments([0, 0], 1).to(DEVICE)
    scores = torch.tensor([0.0, 9.0], device=DEVICE)
    ops.segment_softmax(scores, segments)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(1_000_000_000)
        weights = ops.segment_softmax(scores.zero_(), segments)
        assert not stream.query()
    stream.synchronize()
    assert weights.tolist() == [0.5, 0.5]


def test_auto_takes_the_kernels():
    assert all(GraphOps().is_native(DEVICE, dtype) for dtype in (torch.float32, torch.bfloat16))


@pytest.mark.parametrize("mode", MODES[:2], ids=str)
def test_decoding_matches_the_cpus(toy_model, mode):
    """Off a rehearsal, `toy_model` has been through both stages on the GPU, with its defaults."""
    learned = list(toy_pairs([-1]))
    posts, options = [post for post, _ in learned] + POSTS, {"two_hop_size": 1, **mode}
    found = replies(load(toy_model, no_cuda=ON_CPU, **options), posts)
    expected = replies(load(toy_model, no_cuda=True, graph_ops="torch", **options), posts)
    assert [reply["text"] for reply in found[:3]] == [response for _, response in learned]
    assert [reply["text"] for reply in found] == [reply["text"] for reply in expected]
    scores = [[reply["beam_texts"][0][1] for reply in side] for side in (found, expected)]
    assert_close(*scores, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("model", ["toy_model", "focus_model"])
@pytest.mark.parametrize("mode", MODES[2:], ids=str)
def test_every_sampling_mode_writes_words(model, mode, request):
    """No mode may index a GPU's tensor with the CPU's ids."""
    agent = load(request.getfixturevalue(model), no_cuda=ON_CPU, beam_block_ngram=2, **mode)
    assert all(reply["text"] and "__" not in reply["text"] for reply in replies(agent, POSTS))


def test_fp16_pads_no_dictionary_and_the_model_loads_on_a_cpu(toy, toy_model, tmp_path):
    flags = ("--fp16", "true", "--two-hop", "frequency", "--skip-generation", "true", "-tstep", 2)
    train(*toy.flags, *flags, *["--no-cuda"] * ON_CPU, "-mf", tmp_path / "model")
    agent = load(tmp_path / "model", no_cuda=True)
    assert agent.dict.tok2ind == load(toy_model).dict.tok2ind
    assert not any("__" in reply["text"] for reply in replies(agent, POSTS))


@pytest.mark.parametrize("stage", ["", ".hred"], ids=["mask_focus", "hred"])
@pytest.mark.parametrize("mode", MODES[:2], ids=str)
def test_hierarchical_decoding_matches_the_cpus(focus_model, stage, mode):
    """Off a rehearsal, all three stages of `focus_model` have run on the GPU."""
    agents = (load(f"{focus_model}{stage}", no_cuda=cpu, **mode) for cpu in (ON_CPU, True))
    found, expected = (answers(agent, CONTEXTS, eval_labels=["try cups"]) for agent in agents)
    assert found[2]["text"] == "install /etc/fstab | less"
    for ours, theirs in zip(found, expected, strict=True):
        assert ours["text"] == theirs["text"]
        losses = (float(reply["metrics"]["loss"]) for reply in (ours, theirs))
        assert_close(*losses, rtol=0.02, atol=0.02)
