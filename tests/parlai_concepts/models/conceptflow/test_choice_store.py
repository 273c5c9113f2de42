"""The choices of the paper's selector are kept on disk, which changes no result."""

import sqlite3

import pytest
import torch
from helpers import THINGS, stats, train, write_pairs, write_triples
from torch.testing import assert_close

from parlai_concepts.models.conceptflow._choice_store import ChoiceStore


@pytest.fixture
def selecting(tmp_path, monkeypatch):
    """Trains on eight posts that each have a choice to make, and counts the selector's runs."""
    things = THINGS[:8]
    triples = [(name, "Near", "hub") for name in THINGS[:20]]
    pairs = [
        (f"see {thing}", f"and {other}") for thing, other in zip(things, THINGS[9:17], strict=True)
    ]
    flags = ["-m", "conceptflow", "--preset", "tiny", "--two-hop-size", 3, "-bs", 4, "-opt", "sgd"]
    flags += ["--kg", write_triples(tmp_path / "graph.tsv", triples), "-t", "dialog_file"]
    flags += ["--dialog-source", write_pairs(tmp_path / "data.jsonl", pairs)]
    flags += ["--dialog-split", "none", "--skip-generation", "true", "-veps", -1]
    flags += ["--selector-max-train-steps", 1, "--lr-scheduler", "none"]
    flags += ["--selector-distilled", "false"]
    read, misses = ChoiceStore.read, set()

    def counting(self, keys):
        found = read(self, keys)
        misses.update(set(keys) - set(found))
        return found

    monkeypatch.setattr(ChoiceStore, "read", counting)

    def run(name, *more):
        misses.clear()
        train(*flags, "-mf", tmp_path / name, *more)
        return len(misses), torch.load(tmp_path / f"{name}.checkpoint")["model"]

    return run


def test_the_selectors_choices_outlive_a_restart(selecting, tmp_path, parlai_log):
    assert selecting("kept", "-tstep", 2)[0] == 8
    misses, from_store = selecting("kept", "-tstep", 4)
    assert misses == 0
    assert selecting("kept", "-tstep", 6, "--two-hop-size", 4)[0] == 8

    (tmp_path / "damaged.choices").write_bytes(b"not a database" * 99)
    assert_close(selecting("damaged", "-tstep", 4)[1], from_store, rtol=0, atol=0)
    assert parlai_log().count("damaged.choices: file is not a database") == 1


def test_background_workers_use_the_stored_choices(selecting, tmp_path):
    selecting("m", "-tstep", 30, "--num-workers", 2)
    assert stats(tmp_path / "m")["train_reports"][-1]["two_hop"] == 3
    with sqlite3.connect(tmp_path / "m.choices") as database:
        assert database.execute("SELECT count(*) FROM choices_v1").fetchall() == [(8,)]
