"""The snapshots that replying uses, against the layers that training uses."""

import pytest
import torch
from graph_cases import Case, padded
from models import generated, opened
from posts import POSTS
from torch.testing import assert_close

from parlai_concepts.nn import Candidates, CopyHead, frozen, has_fast_int8
from parlai_concepts.ops import MASKED, GraphOps

needs_int8 = pytest.mark.skipif(not has_fast_int8(torch.device("cpu")), reason="needs AVX-512 VNNI")


def scores(case, learning):
    with torch.set_grad_enabled(learning):
        return case.model(padded(case.posts), case.packed, padded(case.replies)).log_probs


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_a_snapshot_scores_as_the_layers_do_and_follows_their_weights(tmp_path, backend):
    case = Case(tmp_path, True, backend, torch.float32, extras=True)
    model = case.model.eval()

    def halve():
        model.load_state_dict({name: value / 2 for name, value in model.state_dict().items()})

    def learn():
        model.train().post_encoder.weight_hh_l0.data.neg_()
        model.eval()

    for change in (model.eval, halve, learn):
        change()
        assert_close(scores(case, False), scores(case, True), rtol=1e-3, atol=1e-3)
        assert model._snapshot


@needs_int8
@pytest.mark.parametrize("width", [3010, 4000])
@pytest.mark.parametrize("boost", [False, True])
@torch.no_grad()
def test_screening_is_exact_where_it_matters_and_ignores_other_rows(boost, width):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_words": 3000, "num_sources": 1}
    head = CopyHead(GraphOps(), **sizes, tied=None, boost=boost).eval()
    head.words.bias -= torch.arange(1, 3001).log()
    features, wanted = torch.randn(4, 64) * torch.tensor([[3, 2, 0, 1]]).T, torch.full((4, 1), 2900)
    offer = (
        torch.tensor([[2.0, 1, 0, 1, MASKED]] * 4),
        torch.tensor([[5, 2500, width - 1, 5, -1]] * 4),
    )
    exact = head.distribution(features, [Candidates(*offer)], width)[0]
    screened = frozen.ScreenedHead(head)
    found = screened.distribution(features, [Candidates(*offer)], width, wanted)[0]
    assert not found[:, width:].any() and found.sum(1).tolist() == pytest.approx([1] * 4, abs=1e-5)
    errors = (found[:, :width] / exact).log().nan_to_num().abs()
    matter = torch.cat([exact.topk(8).indices, wanted, offer[1][:, :3]], 1)
    assert errors.gather(1, matter).max() < 0.002 and 0.02 < errors.max() < 0.1
    alone = screened.distribution(
        features[:1], [Candidates(*(p[:1] for p in offer))], width, wanted[:1]
    )
    assert_close(alone[0], found[:1], rtol=1e-4, atol=0)


@needs_int8
def test_a_screened_model_gives_the_same_replies_and_lifts(monkeypatch):
    posts = ["What music do you like?", "my dog ate the pizza", *POSTS[:2]]
    search = {"inference": "beam", "beam_size": 3, "label_truncate": 12}
    monkeypatch.setattr(frozen, "_FEWEST_SCREENED", 0)
    pipeline, _ = model = opened("zoo:conceptflow/chitchat/model", screen_output=False, **search)
    exact = generated(model, posts)
    pipeline.network.screening = True
    found = generated(model, posts)
    assert [one.reply.text for one in found] == [one.reply.text for one in exact]
    ours, theirs = ([one.fields["beam_texts"][0][1] for one in own] for own in (found, exact))
    assert ours == pytest.approx(theirs, abs=0.01) and ours != theirs
    ours, theirs = (
        [c["lift"] for one in own for c in one.reply.concepts] for own in (found, exact)
    )
    assert ours == pytest.approx(theirs, abs=0.11) and ours
