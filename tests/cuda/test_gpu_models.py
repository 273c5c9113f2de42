"""Every model on a GPU, against itself on the CPU. None needs a network.

`make gpu-check` runs this on a GPU, and `make cuda-check` on the device of `simulated.py`.
"""

import functools
import os
from types import SimpleNamespace

import pytest
import torch
from helpers import BRIEF, ROOT, train, write_jsonl
from language_models import make_base
from models import STORED
from posts import MODES
from tickets import PROBLEMS, tickets, write_encoder, write_tickets
from torch.testing import assert_close
from walks import PRODUCTS, make_encoder, write_catalogue

from parlai_concepts import Chatbot
from parlai_concepts.checkpoint import read_checkpoint, write_checkpoint
from parlai_concepts.loading import in_our_zoo
from parlai_concepts.metrics.judging.network import JudgeNetwork
from parlai_concepts.metrics.judging.reading import SURFACE
from parlai_concepts.walking.model import PathModel

DEVICE = os.environ.get("GPU_CHECK_DEVICE", "cuda")
ON_CPU = DEVICE == "cpu"
if DEVICE == "simulated":
    import simulated

    simulated.install()
pytestmark = [
    pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error:CUDA graphs failed", "error:The native graph kernels"),
]

SAMPLES = ROOT / "tests/fixtures/agents_v1"
TINY = ("--preset", "tiny", "-t", "dialog_file", "--dialog-source", SAMPLES / "chats.jsonl")
TINY += ("--dialog-split", "none", "--reply-metrics", "none")
CHATS = [(["i play the guitar"], "do you like jazz ?"), (["hello", "hi", "i like pizza"], "soup")]
TOLERANCES = {"fp32": 0.01, "bf16": 0.1}
BASELINES = [name for name in STORED if name.startswith("baselines/")]
# A model, and the flags that take another way through it.
TRAINED = [
    "conceptflow",
    "conceptflow --two-hop frequency --cuda-graphs true",
    "mask_focus --concept-bank words.tsv",
    PHRASAL := "mask_focus --concept-bank phrases.tsv --concept-loss weighted",
    "concept_lm --lm-tuning lora",
    "concept_lm --lm-graph gate",
    "graph_chat",
    *BASELINES,
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Tiny pretrained models with random weights, and data for those that read no chats."""
    folder = tmp_path_factory.mktemp("models")
    make_base(folder / "base", "Llama", window=256, spread=0.3)
    make_encoder(folder / "encoder")
    write_catalogue(folder)
    for name, last in (("words", "cream"), ("phrases", "ice cream")):
        (folder / f"{name}.tsv").write_text(f"concept\njazz\nmusic\npiano\nsoup\ndog\n{last}\n")
    asked = (
        {"question": f"what is the shade of {name}", "answers": [row[5]]}
        for name, row in PRODUCTS.items()
    )
    write_jsonl(folder / "questions.jsonl", asked)
    scorer = PathModel(str(folder / "encoder"))
    start = read_checkpoint(in_our_zoo("zoo:graph_chat/base/model"))
    start.update(model=scorer.state_dict(), encoder=scorer.encoder.fingerprint)
    start["settings"]["encoder"] = str(folder / "encoder")
    write_checkpoint(start, "graph_chat", folder / "graph_chat")
    return folder


@pytest.fixture(autouse=True)
def _same_draws(monkeypatch, small_lists):
    """A GPU's generator gives other numbers than the CPU's."""
    rand = torch.rand
    monkeypatch.setattr(torch, "rand", lambda *a, device=None, **k: rand(*a, **k).to(device))
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda inputs, *_, **__: inputs)
    monkeypatch.setenv("PARLAI_CONCEPTS_ENGINE", "plain")


def flags_of(case, folder):
    name, *flags = (folder / word if word.endswith(".tsv") else word for word in case.split())
    if name == "graph_chat":
        flags += ("-t", "graph_questions", "--questions", folder / "questions.jsonl")
        flags += ("--kg", folder / "catalogue.tsv", "--init-model", folder / "graph_chat")
        return "-m", name, *flags
    flags += TINY
    if name.endswith(("conceptflow", "concept_lm", "memnet", "copynet", "ccm")):
        flags += ("--kg", SAMPLES / "triples.tsv")
    own = {
        "conceptflow": ("--selector-max-train-steps", 1),
        "mask_focus": ("--hred-model", SAMPLES / "hred/model"),
        "concept_lm": ("--lm", folder / "base"),
    }
    return "-m", name, *flags, *own.get(name, ())


@pytest.fixture(scope="module")
def trained(folder, tmp_path_factory):
    """The file and the weights after two steps of plain descent."""

    @functools.cache
    def trained(case, rate, precision, on_cpu):
        path = tmp_path_factory.mktemp("step") / "model"
        steps = ("-tstep", 2, "-opt", "sgd", "-lr", rate, "--lr-scheduler", "none", *BRIEF)
        steps += ("--warmup-updates", -1, "--num-workers", 0, "--precision", precision)
        train(*flags_of(case, folder), *steps, *["--no-cuda"] * on_cpu, "-mf", path)
        return SimpleNamespace(path=path, weights=read_checkpoint(path)["model"])

    return trained


def flat(weights):
    return torch.cat([tensor.float().flatten() for tensor in weights.values()])


def both(model_file, **flags):
    """A chatbot on the device, and one on the CPU."""
    chatbots = [Chatbot.load(model_file, no_cuda=cpu, **flags) for cpu in (ON_CPU, True)]
    assert next(chatbots[0]._speaker.pipeline.network.parameters()).device.type == DEVICE
    return chatbots


def assert_same_chat(model_file, chats=CHATS, **flags):
    ours, theirs = both(model_file, **flags)
    for (*history, text), response in chats:
        found, expected = (chatbot.reply(text, history) for chatbot in (ours, theirs))
        assert found.text == expected.text
        assert [c["concept"] for c in found.concepts] == [c["concept"] for c in expected.concepts]
        scores = (chatbot.score(text, [response, "no"], history) for chatbot in (ours, theirs))
        assert_close(*scores, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("precision", ["fp32"] if DEVICE == "simulated" else TOLERANCES)
@pytest.mark.parametrize("case", TRAINED)
def test_training_steps_match_the_cpus(trained, case, precision):
    start, expected = (flat(trained(case, rate, "fp32", True).weights) for rate in (0, 0.1))
    found = flat(trained(case, 0.1, precision, ON_CPU).weights)
    assert (found - expected).norm() < TOLERANCES[precision] * (expected - start).norm()


def test_the_probe_finds_the_cpus_scores(tmp_path):
    flags = ("-m", "mask_focus", *TINY, *BRIEF, "--hred-model", SAMPLES / "hred/model", "-tstep", 1)
    flags += ("--score", "pmi", "--min-conversations", 1, "--min-score", -9, "--precision", "fp32")
    flags += ("--predicted-share", 0.5)
    scores = []
    for name, on_cpu in (("found", ON_CPU), ("expected", True)):
        train(*flags, "--num-workers", 0, *["--no-cuda"] * on_cpu, "-mf", tmp_path / name)
        lines = (tmp_path / f"{name}.bank.tsv").read_text().splitlines()
        _, *rows = (line.split("\t") for line in lines if not line.startswith("#"))
        scores.append({row[0]: float(row[1]) for row in rows})
    assert any(scores[1].values())
    assert_close(*scores, rtol=0.02, atol=2e-4)


@pytest.mark.parametrize("mode", MODES[:2], ids=["greedy", "beam"])
@pytest.mark.parametrize("name", STORED)
def test_stored_models_chat_as_on_the_cpu(name, mode):
    model_file, flags = STORED[name]
    assert_same_chat(model_file, **flags, **mode, label_truncate=8)


def test_a_bank_of_phrases_chats_as_on_the_cpu(trained):
    assert_same_chat(trained(PHRASAL, 0.1, "fp32", ON_CPU).path, label_truncate=8)


@pytest.mark.parametrize("name", ["conceptflow", "mask_focus", "concept_lm"])
def test_every_way_of_sampling_writes_words(name):
    model_file, flags = STORED[name]
    for mode in MODES[2:]:
        flags = {**flags, "beam_block_ngram": 2, "beam_min_length": 2, "label_truncate": 6}
        assert Chatbot.load(model_file, no_cuda=ON_CPU, **flags, **mode).reply("i like jazz").text


@pytest.mark.parametrize("case", [case for case in TRAINED if case.startswith("concept_lm")])
def test_concept_lm_chats_as_on_the_cpu_and_also_on_a_base_in_bfloat16(trained, case):
    model_file = trained(case, 0.1, "fp32", ON_CPU).path
    assert_same_chat(model_file, label_truncate=8)
    narrow = Chatbot.load(model_file, no_cuda=ON_CPU, lm_precision="bf16", label_truncate=8)
    wide = Chatbot.load(model_file, no_cuda=True, label_truncate=8)
    scores = (chatbot.score("i play the guitar", ["music is good"]) for chatbot in (narrow, wide))
    assert_close(*scores, rtol=0.05, atol=0)
    reply = narrow.reply("what is kettle ?", facts=[["kettle", "IsA", "pot"]], favour=["pot"])
    assert reply.text


def test_graph_chat_answers_as_on_the_cpu(trained):
    asked = ["What is the price of Zip S1?"], ["Who makes Volt Pro?", "Voltra", "and its colour?"]
    model_file = trained("graph_chat", 0.1, "fp32", ON_CPU).path
    assert_same_chat(model_file, [(turns, "$449, Black") for turns in asked], threshold=0)


@pytest.mark.parametrize("tuning", [(), ("-tstep", 2)], ids=["untuned", "tuned"])
def test_suggest_is_built_on_the_device_and_suggests_as_on_the_cpu(tmp_path, tuning):
    flags = ("-m", "suggest", "--encoder", write_encoder(tmp_path / "encoder"), "-vme", 2)
    flags += (
        "-t",
        "dialog_file",
        "--dialog-source",
        write_tickets(tmp_path / "t.csv", tickets(90)),
    )
    flags += ("--dialog-speaker", "agent", "--dialog-split", "none", "--reply-metrics", "none")
    train(*flags, *tuning, *["--no-cuda"] * ON_CPU, "-mf", tmp_path / "model")
    for chatbot in both(tmp_path / "model"):
        for problem, answer in list(PROBLEMS.items())[:4]:
            assert answer in chatbot.reply(f"please help, {problem}").text


@torch.no_grad()
def test_the_judges_network_scores_as_on_the_cpu(folder):
    """Scoring keeps it on the CPU, but a program may move it."""
    network, surface = JudgeNetwork(str(folder / "encoder")).eval(), torch.rand(2, SURFACE)
    texts = [[("what", "price"), ("of",)], [(), ("brand",)], [("the", "price"), ("colour",)]]
    expected = network.score(*map(network.encode, texts), surface)
    found = network.to(DEVICE).score(*map(network.encode, texts), surface.to(DEVICE))
    assert_close(found.cpu(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.skipif(ON_CPU, reason="cannot be rehearsed on a CPU")
def test_the_device_refuses_what_these_tests_look_for():
    there, here = torch.ones(2, device=DEVICE), torch.ones(2)
    faults = [there.numpy, lambda: there + here, lambda: here[there.long()]]
    faults.append(lambda: there.index_select(0, here.long()))
    for fault in faults:
        with pytest.raises((RuntimeError, TypeError), match=r"device|convert"):
            fault()
