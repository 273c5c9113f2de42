import functools
import hashlib
import http.server
import logging
import os
import pickle
import shutil
import threading

import pytest
import torch
from filelock import FileLock
from helpers import (
    ROOT,
    SEEN,
    THINGS,
    TOY_TRIPLES,
    pack,
    toy_pairs,
    train,
    write_pairs,
    write_triples,
)
from hypothesis import settings
from parlai.utils.logging import logger
from posts import ASK_MOOD
from support import write_support

from concept_io import Download
from parlai_concepts.metrics import word_lists

FEW_VALIDATIONS = ("-vp", -1, "-veps", 6, "--skip-generation", "true")

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest file starts first, so that two workers end together."""
    items.sort(key=lambda item: item.path.name != "test_install.py")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    os.environ["PARLAI_CONCEPTS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PARLAI_DATAPATH"] = str(tmp_path_factory.mktemp("parlai_data"))
    for name in ("ENGINE", "MIRROR", "TOKEN", "ZOO"):
        os.environ.pop(f"PARLAI_CONCEPTS_{name}", None)
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture
def real_data(monkeypatch):
    """The folder of real Reddit data, with the mirror that holds the paper's graph."""
    data = ROOT.parent / "shared" / "data"
    if not (data / "reddit").is_dir():
        pytest.skip("the real data is not in ../shared/data")
    monkeypatch.setenv("PARLAI_CONCEPTS_MIRROR", str(data / "mirror"))
    return data / "reddit"


@pytest.fixture
def hub():
    """For tests on distilgpt2."""
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("distilbert/distilgpt2", "config.json")
    except Exception as error:
        pytest.skip(f"the hub is out of reach: {type(error).__name__}")


@pytest.fixture
def ubuntu(real_data):
    """The folder of real Ubuntu data, with the mirror that holds the metrics' word lists."""
    return real_data.parent / "ubuntu"


@pytest.fixture
def parlai_log():
    """A function that returns what ParlAI has logged so far."""
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler)
    yield lambda: "\n".join(lines)
    logger.removeHandler(handler)


@pytest.fixture
def server(tmp_path):
    """A web server on loopback, for the files in its `folder`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            output.write(source.read(httpd.cut_at))

        def log_message(self, *args):
            pass

    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        httpd.folder, httpd.url, httpd.cut_at = folder, f"http://127.0.0.1:{httpd.server_port}", -1
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def small_lists(server, monkeypatch, tmp_path):
    """Model-written lists in the published files' formats, behind a local server."""
    contents = [
        pickle.dumps({"vlc": "vlc", "firefox": "firefox", "ff": "firefox", "grub": "grub"}, 0),
        b"\tinstall\tinstalling\n\ttry\n\tremove\tdelete\n",
        b"\tinstalled\n\ttried\n\t\n",
        b"ls\nsudo\napt-get\ncat\n",
        b"cat\n",
    ]
    downloads = []
    for published, content in zip(word_lists.DOWNLOADS, contents, strict=True):
        (server.folder / published.name).write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        downloads.append(Download(published.name, f"{server.url}/{published.name}", digest))
    monkeypatch.setattr(word_lists, "DOWNLOADS", downloads)
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def once(tmp_path_factory, _isolated):
    """Gives a folder that all workers share, and that the first one to ask fills with `make`."""
    own = tmp_path_factory.getbasetemp()
    root = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "shared"
    root.mkdir(exist_ok=True)

    def folder_of(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (done := root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                (root / name).mkdir()
                make(root / name)
                done.touch()
        return root / name

    return folder_of


@pytest.fixture(scope="session")
def toy(once):
    """Flags for a task that only the graph can solve: its names are all outside the dictionary."""

    def write(folder):
        write_pairs(folder / "data/train.jsonl", toy_pairs(range(SEEN)))
        write_pairs(folder / "data/valid.jsonl", toy_pairs(range(SEEN, SEEN + 10)))
        write_pairs(folder / "data/test.jsonl", toy_pairs(range(SEEN + 10, len(THINGS))))
        write_triples(folder / "graph.tsv", TOY_TRIPLES)

    folder = once("toy", write)
    graph = folder / "graph.tsv"

    class Toy:
        kg = graph
        task = ("-t", "dialog_file", "--dialog-source", folder / "data")
        model = ("-m", "conceptflow", "--preset", "tiny", "--kg", graph)
        flags = (*model, *task, "--dict-minfreq", 10, "--min-concept-count", 50)

    return Toy


@pytest.fixture(scope="session")
def toy_model(toy, once):
    flags = (*toy.flags, "-tstep", 150, *FEW_VALIDATIONS, "--two-hop-size", 3)
    return once("toy_model", lambda folder: train(*flags, "-mf", folder / "model")) / "model"


@pytest.fixture(scope="session")
def packed(toy, toy_model, once):
    """The toy model, as an entry of a zoo."""

    def make(folder):
        (posts := folder / "posts.txt").write_text(f"{ASK_MOOD}\n\n<b>|\n")
        card = ("--licence", "MIT", "--sample-posts", posts, "--beam-block-ngram", 3)
        pack("-mf", toy_model, "--out", folder / "toy", *toy.task, *card)

    return once("packed", make) / "toy"


@pytest.fixture(scope="session")
def lm_model(toy, once):
    """A `concept_lm` for the toy task. Its base lies beside it."""
    from language_models import make_base

    def make(folder):
        make_base(folder / "base")
        flags = ("-m", "concept_lm", "--preset", "tiny", "--lm", folder / "base", "--kg", toy.kg)
        flags += ("--lm-tuning", "full", "--lm-learningrate", 3e-3, "--precision", "fp32")
        limits = ("-tstep", 150, *FEW_VALIDATIONS, "--lr-scheduler", "linear")
        train(*flags, *toy.task, *limits, "-mf", folder / "model")

    return once("lm_model", make) / "model"


@pytest.fixture(scope="session")
def support(once):
    """The task flags of the conversations in `support.py`."""
    folder = once("support", write_support)
    return ("-t", "dialog_file", "--dialog-source", folder, "--dialog-speaker", "agent")


@pytest.fixture(scope="session")
def focus_model(support, once):
    """Trained by one command. Its HRED and its bank lie beside it."""
    flags = ("-m", "mask_focus", "--preset", "tiny", *support, "--min-score", 0.5)
    flags += ("--hred-max-train-steps", 200, "-tstep", 100, "--lr-scheduler", "linear")
    flags += FEW_VALIDATIONS
    return once("focus_model", lambda folder: train(*flags, "-mf", folder / "model")) / "model"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=os.getuid() != 0)
