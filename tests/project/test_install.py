"""Installs into fresh environments, used from a folder that has nothing to do with ours."""

import hashlib
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import requests
from helpers import COLOURS, ROOT, THINGS, assert_refused
from studies import served

import zoo

pytestmark = pytest.mark.slow

TORCH = os.environ.get("TORCH", "torch==2.13.0")
NO_COMPILER = {"CC": "false", "CXX": "false"}


def call(*command, cwd, stdin="", **environment):
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, input=stdin, capture_output=True, text=True,
        env={**os.environ, **environment},
    )  # fmt: skip
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout + result.stderr


def offline(python, code, *arguments, cwd, stdin=""):
    """With an empty cache, and no way to connect."""
    code = f"import runpy, socket; socket.socket.connect = socket.getaddrinfo = None; {code}"
    cache = {"PARLAI_CONCEPTS_CACHE": str(cwd / "cache")}
    return call(python, "-c", code, *arguments, cwd=cwd, stdin=stdin, **cache)


@pytest.fixture
def repository(tmp_path):
    """A git repository of the working tree."""
    folder = tmp_path / "repository"
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        call("git", *command, cwd=folder)
    return folder


@pytest.fixture
def venv(tmp_path):
    call(sys.executable, "-m", "venv", tmp_path / "venv", cwd=tmp_path)
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv")


def run_tests(venv, name, *flags, cwd):
    """Some of our tests, on the package that is installed in `venv`."""
    call(venv / "bin/pip", "install", "--no-compile", "pytest", "hypothesis", cwd=cwd)
    pytest_ = (venv / "bin/pytest", "-p", "no:cacheprovider", "-q", "--basetemp", cwd / "tests")
    return call(*pytest_, ROOT / "tests" / name, *flags, cwd=cwd)


def train_evaluate_and_chat(venv, toy, folder):
    """Returns what training printed."""
    folder.mkdir()
    parlai = venv / "bin/parlai"
    limits = ("-tstep", 100, "-vp", -1, "--seed", 1)
    printed = call(parlai, "train_model", *toy.flags, "-mf", "run/model", *limits, cwd=folder)
    call(
        parlai, "eval_model", "-mf", "run/model", *toy.task, "--world-logs", "log.jsonl", cwd=folder
    )
    assert '"source": "two_hop"' in (folder / "log.jsonl").read_text()
    call(parlai, "human_eval_prepare", "--study", "study", "--hyp", "log.jsonl", cwd=folder)
    with served(folder / "study", python=venv / "bin/python") as server:
        instructions = requests.post(server.url, {"consent": "yes", "id": "scripted"})
        assert "Page 1 of" in requests.get(instructions.url.replace("instructions", "rate")).text
        assert requests.get(f"{server.url}static/study.js").ok
    post = f"what colour is {THINGS[-2]}?\n"
    chat = call(parlai, "interactive", "-mf", "run/model", cwd=folder, stdin=post)
    assert f"{THINGS[-2]} -HasColour-> {COLOURS[-2]}" in chat
    assert "triples" in call(
        venv / "bin/python", "-m", "kg", "stats", "--kg", "wordnet", cwd=folder
    )
    return printed


def test_a_wheel_works_with_stock_parlai_and_leaves_it_untouched(repository, venv, toy, tmp_path):
    """By the lean route. Stock commands find our agents, and no file of ParlAI's changes."""

    def parlai_files():
        paths = venv.glob("lib/*/site-packages/parlai/**/*.py")
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}

    pip = venv / "bin/pip"
    call(pip, "wheel", "--no-deps", repository, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*-py3-none-*.whl")
    assert "parlai_concepts/ops/libconcept_ops.so" in zipfile.ZipFile(wheel).namelist()
    call(pip, "install", "--no-deps", wheel, cwd=tmp_path)
    assert call(venv / "bin/python", "-c", "print('starts')", cwd=tmp_path) == "starts\n"
    call(pip, "uninstall", "-y", "parlai-concepts", cwd=tmp_path)

    call(pip, "install", "--no-compile", TORCH, "-r", repository / "requirements.txt", cwd=tmp_path)
    call(pip, "install", "--no-deps", "parlai==1.7.2", cwd=tmp_path)
    before = parlai_files()
    call(pip, "install", "--no-deps", wheel, cwd=tmp_path)
    shutil.rmtree(repository)
    assert "twins run" not in train_evaluate_and_chat(venv, toy, tmp_path / "elsewhere")
    (empty := tmp_path / "empty").mkdir()
    parlai = "runpy.run_module('parlai', run_name='__main__')"
    for name in ("conceptflow/chitchat", "mask_focus/ubuntu"):
        chat = ("interactive", "-mf", f"zoo:{name}/model")
        post, reply = zoo.entries()[name].samples[0]
        assert reply in offline(venv / "bin/python", parlai, *chat, cwd=empty, stdin=f"{post}\n")
    lm = [venv / "bin/parlai", "train_model", "-m", "concept_lm", *toy.task, "-mf", empty / "lm"]
    assert_refused(subprocess.run(lm, capture_output=True, text=True), "parlai-concepts[lm]")
    assert "3 passed" in run_tests(
        venv, "project/test_manual.py", "-m", "slow", cwd=empty
    )  # the guides
    call(pip, "uninstall", "-y", "parlai-concepts", cwd=tmp_path)
    assert "train_model" in call(venv / "bin/parlai", "--help", cwd=tmp_path)
    assert len(before) > 500
    assert parlai_files() == before


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="ParlAI's own pins need Python 3.11")
def test_a_plain_install_from_a_git_url_needs_no_compiler(repository, venv, toy, tmp_path):
    """By the full route. No pins conflict, and kernels that fail to build cost one warning."""
    pip = venv / "bin/pip"
    call(
        pip,
        "install",
        "--no-compile",
        f"parlai-concepts[fast,lm] @ git+file://localhost{repository}",
        TORCH,
        cwd=tmp_path,
        **NO_COMPILER,
    )
    call(pip, "check", cwd=tmp_path)
    assert train_evaluate_and_chat(venv, toy, tmp_path / "elsewhere").count("twins run") == 1
    chosen = ("-k", "zero or normalised or batch or lora")  # on transformers 4.35
    tests = "parlai_concepts/models/concept_lm/test_concept_lm.py"
    assert "13 passed" in run_tests(venv, tests, *chosen, cwd=tmp_path)


def test_the_demo_needs_no_network(tmp_path):
    demo = f"runpy.run_path({str(ROOT / 'scripts/demo.py')!r}, run_name='__main__')"
    printed = offline(sys.executable, demo, "demo", cwd=tmp_path)
    assert "Test perplexity" in printed
    printed, answers = printed.split("chat --kg")
    assert "The weight of Aero 13 is 1.1 kg." in answers and "Warranty-> 2 years" in answers
    parts = _, chitchat, ubuntu = printed.split("-mf zoo:")
    assert [part.count("Model: ") for part in parts] == [2, 6, 3]
    assert "heard:     my [wireless] card" in ubuntu and "predicted: wireless" in ubuntu
    assert "-> " in chitchat or " <-" in chitchat


@pytest.mark.rehearsal
def test_the_gpu_check_is_rehearsed_from_a_bundle(real_data, tmp_path):
    """In an environment that has only what a GPU machine must bring."""
    data = ("--reddit-source", real_data / "reddit_2015")
    data += ("--reddit-test", real_data / "ccm_pairs/test.jsonl.gz")
    call(sys.executable, ROOT / "scripts/gpu_bundle.py", "bundle", *data, cwd=tmp_path)
    call(sys.executable, "-m", "venv", "--without-pip", "bare", cwd=tmp_path)
    python = tmp_path / "bare/bin/python"
    brought = ("--no-compile", TORCH, "numpy", "scikit-learn", "pillow", "transformers", "peft")
    if sys.version_info[:2] != (3, 12):
        brought += ("hypothesis",)  # the bundle's is compiled for Python 3.12
    call(sys.executable, "-m", "pip", "--python", python, "install", *brought, cwd=tmp_path)
    check = (python, ROOT / "scripts/gpu_check.py", "bundle", "--device", "cpu", "--seconds", 3000)
    printed = call(*without_network(), *check, cwd=tmp_path, HF_HOME=str(tmp_path / "no_hub"))
    shutil.rmtree(tmp_path / "bare")
    assert printed.count(" passed, 1 skipped") == 2
    for sign in ("| Mask & Focus | 1 | ", "\n| 4 | ", "| `propagate` |", "| beam | 32 |"):
        assert sign in printed


def without_network():
    """What to put before a command so that it has only loopback, where that can be arranged."""
    alone = ("unshare", "--user", "--map-root-user", "--net", "sh", "-c")
    alone += ('ip link set lo up && exec "$@"', "sh")
    return alone if shutil.which("unshare") and not subprocess.call([*alone, "true"]) else ()
