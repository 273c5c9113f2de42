"""Data-parallel training on gloo."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from helpers import BRIEF, assert_refused, load, replies, run, stats, toy_pairs, train, write_pairs
from machines import two_machines
from torch.testing import assert_close

from concept_io import InputError
from parlai_concepts.training import processes

SPAWN = ("parlai", "multiprocessing_train", "--distributed-world-size", 2)
TORCHRUN = ("torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1")
TORCHRUN += ("--nproc-per-node", 2, "-m", "parlai", "train_model")
NOTING = """
from parlai.__main__ import main
from parlai_concepts.models.mask_focus.probe import HredScorer

score = HredScorer.__call__
HredScorer.__call__ = lambda *arguments: print("scored a batch", flush=True) or score(*arguments)
main()
"""


@pytest.fixture
def flags(toy, tmp_path):
    """Served in order, so that the second process never sees a concept, and has longer replies."""
    rows = [
        row
        for number, pair in enumerate(toy_pairs(range(4)))
        for row in (pair, (f"hello {number}", "well , " * number + "hello"))
    ]
    write_pairs(tmp_path / "data/train.jsonl", rows)
    write_pairs(tmp_path / "data/valid.jsonl", rows[:5])
    write_pairs(tmp_path / "data/test.jsonl", rows[:1])  # nothing for the second process
    return (
        *(*toy.model, "-t", "dialog_file", "--dialog-source", tmp_path / "data"),
        *("-dt", "train:ordered", "--seed", 1, "--precision", "fp32", "-opt", "sgd", "-lr", 0.3),
        *("--selector-max-train-steps", 2, "--update-freq", 2, "--skip-generation", "true"),
    )


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [SPAWN, TORCHRUN], ids=["multiprocessing_train", "torchrun"])
def test_two_processes_equal_one_with_the_doubled_batch(launcher, flags, tmp_path):
    """Neither may hang, although the second one's batches have no concept."""
    train(*flags, "-mf", tmp_path / "one", "-bs", 6, "-tstep", 5)
    for steps in (3, 5):  # the second run resumes
        result = run(*launcher, *flags, "-mf", tmp_path / "two", "-bs", 3, "-tstep", steps)
        assert result.returncode == 0, result.stderr
    one, two = (torch.load(tmp_path / f"{name}.checkpoint") for name in ("one", "two"))
    assert_close(two["model"], one["model"])
    assert_close(two["selector"]["model"], one["selector"]["model"])
    for report in ("final_valid_report", "final_test_report"):
        found, expected = (stats(tmp_path / name)[report] for name in ("two", "one"))
        assert found["exs"] == expected["exs"]
        assert found["ppl"] == pytest.approx(expected["ppl"], rel=1e-3)
    assert replies(load(tmp_path / "two"), ["hello"])[0]["text"]


@pytest.mark.slow
def test_bad_input_in_one_process_is_one_message(flags, tmp_path):
    (tmp_path / "data/train.jsonl").write_text('{"post": "a", "response": "b"}\n{"post"\n')
    result = run(*SPAWN, *flags, "-mf", tmp_path / "m")
    assert_refused(result, "train.jsonl:2")
    assert result.stderr.count("error:") == 1


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--model-parallel", "true"), "does not support --model-parallel"),
        (("--ddp-backend", "zero2"), "does not support --ddp-backend zero2"),
        (("--distributed-world-size", 0), "must give the processes' number"),
    ],
    ids=str,
)
def test_unsupported_combinations_fail_before_any_process_starts(flags, tmp_path, more, message):
    from parlai.scripts.multiprocessing_train import MultiProcessTrain

    with pytest.raises(InputError, match=message):
        MultiProcessTrain.main(*map(str, (*SPAWN[2:], *flags, "-mf", tmp_path / "m", *more)))


def ranks_of(parent):
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    return [int(c) for c in children if b"spawn_main" in Path(f"/proc/{c}/cmdline").read_bytes()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1, "launcher"])
def test_when_one_dies_the_others_exit_and_the_run_resumes(flags, tmp_path, victim):
    model, stats_file = tmp_path / "m", tmp_path / "m.checkpoint.trainstats"
    command = [*SPAWN, *flags, "-mf", model, "-bs", 3, "-vp", -1, "--lr-scheduler", "none"]
    with (tmp_path / "log").open("w") as log:
        endless = [sys.executable, "-m", *map(str, command)]
        launcher = subprocess.Popen(endless, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while not stats_file.exists():
            assert launcher.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        ranks = ranks_of(launcher.pid)
        assert len(ranks) == 2
        os.kill(launcher.pid if victim == "launcher" else ranks[victim], signal.SIGKILL)
        assert launcher.wait(timeout=90) != 0
        while any(map(is_running, ranks)):
            assert time.monotonic() < deadline
            time.sleep(0.1)
    finally:
        subprocess.run(["kill", "-9", "--", f"-{launcher.pid}"], capture_output=True)
    assert replies(load(f"{model}.checkpoint"), ["hello"])[0]["text"]
    steps = stats(f"{model}.checkpoint")["train_steps"] + 2
    assert run(*command, "-tstep", steps).returncode == 0
    assert stats(model)["train_steps"] == steps


def test_dealt_work_is_done_once_by_all_and_comes_back_in_order(monkeypatch):
    own, offered, meeting = threading.local(), [None] * 3, threading.Barrier(3, timeout=20)

    def all_gather(data):
        offered[own.rank] = data
        meeting.wait()
        gathered = list(offered)
        meeting.wait()
        return gathered

    def process(rank):
        own.rank = rank
        with processes.helping(work := lambda item: (item, rank)) as primary:
            return list(processes.dealt(work, range(50))) if primary else None

    monkeypatch.setattr(processes, "all_gather", all_gather)
    monkeypatch.setattr(processes, "_place", lambda: (own.rank, 3))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(process, range(3)))
    assert found == [[(item, item % 3) for item in range(50)], None, None]


@pytest.fixture
def machines(tmp_path):
    with two_machines(tmp_path) as made:
        yield made


def finished(machines, *flags):
    for machine in machines:
        machine.start(*flags)
    for machine in machines:
        assert machine.wait() == 0, machine.log


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_two_machines_resume_after_one_is_killed_as_one_process(machines, flags, tmp_path, victim):
    flags += ("-vp", -1, "--lr-scheduler", "none", "-lr", 0.05)
    for machine in machines:
        machine.start(*flags, "-mf", tmp_path / "two", "-bs", 3)
    deadline = time.monotonic() + 300
    while not (tmp_path / "two.checkpoint.trainstats").exists():
        assert time.monotonic() < deadline
        assert all(machine.is_running for machine in machines), machines[0].log
        time.sleep(0.05)
    machines[victim].kill()
    assert (survivor := machines[1 - victim]).wait() != 0
    assert "error: another process has stopped" in survivor.log
    steps = stats(tmp_path / "two.checkpoint")["train_steps"] + 4
    finished(machines, *flags, "-mf", tmp_path / "two", "-bs", 3, "-tstep", steps)
    assert "The selector is" not in machines[0].log and "Training the" not in machines[0].log
    train(*flags, "-mf", tmp_path / "one", "-bs", 6, "-tstep", steps)
    one, two = (torch.load(tmp_path / f"{name}.checkpoint") for name in ("one", "two"))
    assert_close(two["model"], one["model"], rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_two_machines_share_the_probe_and_find_the_same_bank(machines, support, tmp_path):
    (tmp_path / "noting.py").write_text(NOTING)
    flags = ("-m", "mask_focus", "--preset", "tiny", *support, "--precision", "fp32", "--seed", 1)
    flags += ("--hred-max-train-steps", 30, "--min-score", -9, "-tstep", 2, *BRIEF)
    for machine in machines:
        machine.program = [tmp_path / "noting.py"]
    finished(machines, *flags, "-mf", tmp_path / "two")
    train(*flags, "-mf", tmp_path / "one", "--hred-model", tmp_path / "two.hred")
    assert (tmp_path / "two.bank.tsv").read_text() == (tmp_path / "one.bank.tsv").read_text()
    first, second = (machine.log.count("scored a batch") for machine in machines)
    assert second > 1 and first - second in (0, 1)


@pytest.mark.slow
def test_machines_that_share_no_folder_are_told_so(machines, flags):
    for machine in machines:
        machine.start(*flags, "-mf", "run/model")
    for machine in machines:
        assert machine.wait() != 0
        assert "process 1 does not see what process 0 writes here" in machine.log
