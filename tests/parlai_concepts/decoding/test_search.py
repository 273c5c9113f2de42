"""Our search against ParlAI's own, which is its independent twin."""

import random
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from models import batch_of, opened
from parlai.core.torch_generator_agent import BeamSearch, TorchGeneratorAgent
from posts import MODES, POSTS

from concept_io import InputError
from parlai_concepts.decoding import Blocks, Decoding, Network, Step, also_blocking, search
from parlai_concepts.ops import MASKED
from parlai_concepts.vocabulary import END, NULL, START, UNKNOWN

EXAMPLES, STATES, WIDTH = 5, 1009, 17
STOPS = {".": 4, "?": 5, "!": 6}
CONTEXTS = torch.randint(4, WIDTH, (EXAMPLES, 30), generator=torch.Generator().manual_seed(0))
LISTED = [[7], [8, 9], [9, 8], [4, 10], [11, 12, 13], [5, 5, 5, 5]]


class Seen(NamedTuple):
    examples: torch.Tensor
    digests: torch.Tensor  # of the reply so far

    def select(self, rows):
        return Seen(self.examples[rows], self.digests[rows])


class Table(Network):
    """Its probabilities depend on the example and on all earlier words, so a mixed-up row shows."""

    def __init__(self, seed=0, ending=1.5):
        super().__init__()
        draws = torch.Generator().manual_seed(seed)
        logits = 1.5 * torch.randn(EXAMPLES, STATES, WIDTH, generator=draws)
        logits[..., END] += ending
        logits[..., [NULL, START, UNKNOWN]] = -torch.inf
        self.probs = torch.nn.Parameter(logits.softmax(2), requires_grad=False)

    def encoder(self):
        return torch.arange(EXAMPLES)

    def select(self, encoded, rows):
        return encoded[np.asarray(rows)]

    def step(self, words, encoded, state):
        seen = Seen(encoded, (WIDTH * (state.digests if state else 0) + words) % STATES)
        return Step(self.probs[seen], seen, seen)

    def force(self, encoded, replies):
        raise NotImplementedError


class Stock(TorchGeneratorAgent):
    """Just enough of an agent for ParlAI's loop and its `TreeSearch` classes to run."""

    NULL_IDX, START_IDX, END_IDX = NULL, START, END
    build_model = None

    def __init__(self, network, encoded, decoding, listed=(), stops=STOPS):
        def decoder(prefixes, encoded, state):
            probs, _, state = network.step(prefixes[:, -1], encoded, state)
            return probs.log().clamp_min(MASKED)[:, None], state

        vars(self).update(vars(decoding))
        self.opt, self.show_token_details = vars(decoding), decoding.token_details
        self.dict = SimpleNamespace(txt2vec=lambda mark: [stops[mark]])
        self.beam_block_list = {n: [ids for ids in listed if len(ids) == n] for n in range(1, 5)}
        self.model = SimpleNamespace(
            encoder=lambda _: encoded,
            decoder=decoder,
            output=lambda scores: scores,
            reorder_encoder_states=network.select,
            reorder_decoder_incremental_state=lambda state, rows: state.select(rows),
        )

    def _treesearch_factory(self, *args, **kwargs):
        tree = super()._treesearch_factory(*args, **kwargs)
        tree.min_length = max(1, tree.min_length)  # our replies are never empty
        return tree

    @torch.no_grad()
    def ranked(self, contexts, longest):
        torch.manual_seed(0)
        batch = SimpleNamespace(text_vec=contexts, full_text_vec=contexts, batchsize=len(contexts))
        _, trees = self._generate(batch, self.beam_size, longest)
        return [tree.get_rescored_finished() for tree in trees]


def ours(table, decoding, longest=12, listed=(), **more):
    own, run = decoding.beam_block_ngram, decoding.beam_context_block_ngram
    blocks = [Blocks(also_blocking({}, listed), own, row, run) for row in CONTEXTS.tolist()]
    torch.manual_seed(0)
    stops = list(STOPS.values())
    return search(table, table.encoder(), decoding, blocks, longest, full_stops=stops, **more)


def assert_same(found, expected):
    for own, stock in zip(found, expected, strict=True):
        assert [[START, *one.ids] for one in own] == [ids.tolist() for ids, _, _ in stock]
        scores = [score.item() for _, score, _ in stock]
        assert [one.score for one in own] == pytest.approx(scores, rel=1e-4, abs=1e-4)


FURTHER = [
    {"inference": "nucleus", "topp": 0.6, "beam_size": 3},
    {"inference": "factual_nucleus", "lambda_decay": 0.6, "omega_bound": 0.2, "beam_size": 2},
]
LIMITS = [
    {},
    {"beam_block_ngram": 1},
    {"beam_block_ngram": 2, "beam_min_length": 8},
    {"beam_context_block_ngram": 2, "beam_block_ngram": 3},
    {"beam_context_block_ngram": 3, "beam_min_length": 5},
    {"temperature": 2.0, "beam_length_penalty": 1.5},
]


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("mode", MODES + FURTHER, ids=str)
def test_every_mode_gives_parlais_replies_and_scores(mode, limits):
    decoding = Decoding.of(mode | limits)
    for seed, listed in enumerate([(), LISTED]):
        table = Table(seed)
        expected = Stock(table, table.encoder(), decoding, listed).ranked(CONTEXTS, 12)
        assert_same(ours(table, decoding, listed=listed), expected)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_vocabulary_that_is_wider_than_what_a_step_fetches_gives_parlais_replies(mode):
    """Its probabilities are flat, so a nucleus has over a thousand tokens."""
    table, decoding = Table(), Decoding.of(mode | {"beam_block_ngram": 1})
    logits = torch.randn(1, STATES, 2500, generator=torch.Generator().manual_seed(0))
    logits[..., [NULL, START, UNKNOWN]] = -torch.inf
    table.probs.data = logits.softmax(2).expand(EXAMPLES, -1, -1)
    expected = Stock(table, table.encoder(), decoding).ranked(CONTEXTS, 4)
    assert_same(ours(table, decoding, longest=4), expected)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_reply_that_does_not_end_is_cut_off_as_parlai_cuts_it(mode):
    table, decoding = Table(ending=-20), Decoding.of(mode)
    found = ours(table, decoding, longest=6)
    assert [[len(one.ids) for one in ranked] for ranked in found] == [[6]] * EXAMPLES
    assert_same(found, Stock(table, table.encoder(), decoding).ranked(CONTEXTS, 6))


def test_without_p_reset_a_full_stop_is_a_word_like_any_other():
    """ParlAI ignores this flag, so its twin is given no full stops."""
    table, flags = Table(ending=-1), {"inference": "factual_nucleus", "lambda_decay": 0.6}
    found = ours(table, decoding := Decoding(**flags, p_reset=False))
    stock = Stock(table, table.encoder(), decoding, stops=dict.fromkeys(STOPS, NULL))
    assert_same(found, stock.ranked(CONTEXTS, 12))
    assert [r[0].ids for r in found] != [r[0].ids for r in ours(table, Decoding(**flags))]


@pytest.mark.parametrize("mode", [*MODES[:2], {**MODES[1], "temperature": 2.0}], ids=str)
def test_a_trained_model_gives_parlais_replies(toy_model, mode):
    flags = {"two_hop": "frequency", "beam_block_ngram": 2, "label_truncate": 12}
    pipeline, decoding = opened(toy_model, **flags, **mode)
    pipeline.network.head.words.bias.data[[NULL, START, UNKNOWN]] = MASKED  # ParlAI allows these
    encoded, found = pipeline.search(batch := batch_of(pipeline, POSTS), decoding)
    assert len({len(ranked[0].ids) for ranked in found}) > 1
    assert_same(found, Stock(pipeline.network, encoded, decoding).ranked(batch.inputs[0], 12))


@pytest.mark.parametrize("mode", MODES[:2], ids=str)
def test_each_tokens_notes_and_details_are_those_of_its_own_beam(mode):
    table = Table()
    table.probs[:, START, END] = 0  # so that the ban on an empty reply changes nothing
    for example, ranked in enumerate(ours(table, Decoding(**mode, token_details=True))):
        for one in ranked:
            digest = START
            for time, token in enumerate(one.ids[:-1]):
                assert one.notes(time) == (example, digest)
                probs = table.probs[example, digest]
                assert one.details[time] == {
                    "token_logprob": pytest.approx(
                        (probs[token] / probs.sum()).log().item(), abs=1e-4
                    ),
                    "token_rank": probs.argsort(descending=True).tolist().index(token),
                }
                digest = (WIDTH * digest + token) % STATES


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_a_reply_begins_with_its_opening(mode):
    openings = CONTEXTS[:, :3].tolist()
    found = ours(Table(), Decoding.of(mode), openings=openings)
    assert [list(ranked[0].ids[:3]) for ranked in found] == openings


@pytest.mark.parametrize("width", [9, 40, 500])
def test_tied_beams_go_to_the_lowest_ids_at_any_width(width):
    """Five words tie at the first step, and so the three beams at the second, which ends them."""
    table = Table()
    table.probs.data = torch.zeros(EXAMPLES, STATES, width)
    table.probs[:, :, END], table.probs[:, START, 4:9] = 1, 0.2
    for ranked in ours(table, Decoding(inference="beam", beam_size=3)):
        assert [one.ids for one in ranked] == [(4, END), (5, END), (6, END)]


def test_a_block_list_blocks_what_parlais_does():
    rng = random.Random(0)
    spellings = [rng.choices(range(6), k=rng.randint(2, 4)) for _ in range(40)] + [[5]]
    by_length = {n: [s for s in spellings if len(s) == n] for n in range(1, 5)}
    tree, blocks = BeamSearch(50).set_block_list(by_length), Blocks(also_blocking({}, spellings), 0)
    for length in (1, 2, 7):
        tree.partial_hyps = torch.tensor([rng.choices(range(6), k=length) for _ in range(50)])
        found = [set(blocks.after(tuple(ids))) for ids in tree.partial_hyps.tolist()]
        stock = tree._block_block_list(torch.zeros(50, 6))
        assert found == [set(row.nonzero()[:, 0].tolist()) for row in stock]
        assert 50 < sum(map(len, found)) < 300


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"beam_size": 2}, "--beam-size 2 needs --inference beam"),
        ({"temperature": 0}, "must be above 0"),
        ({"inference": "best"}, "--inference must be one of greedy, beam, .*not best"),
    ],
)
def test_settings_that_cannot_work_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        Decoding.of(flags)
