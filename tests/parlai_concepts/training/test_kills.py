"""A killed run resumes with its step count, optimiser, schedule and stage."""

import subprocess
import sys
import time

import pytest
import torch
from helpers import evaluate, run, stats

pytestmark = pytest.mark.slow


def kill_once_it_writes(command, path):
    before = path.stat().st_mtime_ns if path.exists() else None
    arguments = [sys.executable, "-m", *map(str, command)]
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while not path.exists() or path.stat().st_mtime_ns == before:
            assert process.poll() is None, f"it ended without writing {path}"
            time.sleep(0.002)
        process.kill()


def test_training_killed_in_either_stage_resumes(toy, tmp_path):
    model = tmp_path / "model"
    limits = (
        "-tstep",
        150,
        "--selector-max-train-steps",
        60,
        "-vp",
        -1,
        "--lr-scheduler",
        "linear",
    )
    command = ("parlai", "train_model", *toy.flags, "-mf", model, *limits, "--seed", 1)
    kill_once_it_writes(command, tmp_path / "model.selector.checkpoint.trainstats")
    assert 0 < stats(f"{model}.selector.checkpoint")["train_steps"] < 60
    assert not model.exists()
    # The last three fall between the files of one save.
    for name in ("model.checkpoint.trainstats", "model.opt", "model", "model.checkpoint"):
        kill_once_it_writes(command, tmp_path / name)
        assert evaluate("-mf", model, *toy.task, "-ne", 1)["exs"] == 1
    resumed_at = torch.load(f"{model}.checkpoint")["number_training_updates"]
    assert 0 < resumed_at < 150

    result = run(*command)
    assert result.returncode == 0, result.stderr
    assert "Reading" not in result.stderr and "Training the selector" not in result.stdout
    for name, steps in (("model.selector", 60), ("model", 150)):
        saved = torch.load(tmp_path / f"{name}.checkpoint")
        assert saved["number_training_updates"] == saved["optimizer"]["state"][0]["step"] == steps
        validated = [
            r["train_steps"] for r in stats(tmp_path / f"{name}.checkpoint")["valid_reports"]
        ]
        assert validated == sorted(set(validated))
    assert evaluate("-mf", model, *toy.task, "-dt", "test")["accuracy"] == 1


def test_mask_and_focus_killed_in_every_stage_resumes(support, tmp_path):
    model = tmp_path / "model"
    limits = ("--hred-max-train-steps", 200, "-tstep", 100, "-vstep", 25, "-vp", -1)
    command = ("parlai", "train_model", "-m", "mask_focus", "--preset", "tiny", *support, *limits)
    # Without a least score, words that tell nothing fill the bank, and success is luck.
    command += ("--lr-scheduler", "linear", "--seed", 1, "--min-score", 0.5, "-mf", model)
    kill_once_it_writes(command, tmp_path / "model.hred.checkpoint.trainstats")
    assert 0 < stats(f"{model}.hred.checkpoint")["train_steps"] < 200
    kill_once_it_writes(command, tmp_path / "model.bank.tsv.progress")
    assert not (tmp_path / "model.bank.tsv").exists()
    kill_once_it_writes(command, tmp_path / "model.checkpoint.trainstats")
    assert 0 < stats(f"{model}.checkpoint")["train_steps"] < 100

    result = run(*command)
    assert result.returncode == 0, result.stderr
    assert "Probing" not in result.stdout and "Training the hred" not in result.stdout
    for name, steps in (("model.hred", 200), ("model", 100)):
        saved = torch.load(tmp_path / f"{name}.checkpoint")
        assert saved["number_training_updates"] == saved["optimizer"]["state"][0]["step"] == steps
    assert evaluate("-mf", model, *support, "-dt", "test")["accuracy"] == 1
