"""Toy data and ways of running commands, for all tests."""

import io
import itertools
import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
import torch
from parlai.core.agents import create_agent_from_model_file
from parlai.scripts.eval_model import EvalModel
from parlai.scripts.train_model import TrainModel

ROOT = Path(__file__).parents[2]
# For a run that need not learn. ParlAI copies its options for each row of each world's batch.
BRIEF = ("-bs", 4, "-vme", 4, "--short-final-eval", "true", "--skip-generation", "true")

# Made-up names. Each thing has a colour (one hop), and each colour has a mood (two hops).
_NAMES = ["".join(parts) for parts in itertools.product("bdfgklmnpr", "aiou", "tvz", "aiou", "x")]
THINGS, COLOURS, MOODS = _NAMES[0::3], _NAMES[1::3], _NAMES[2::3]
SEEN = 140  # the rest is never in training
TOY_TRIPLES = [
    *((thing, "HasColour", colour) for thing, colour in zip(THINGS, COLOURS, strict=True)),
    *((mood, "MoodOf", colour) for mood, colour in zip(MOODS, COLOURS, strict=True)),
    ("Ice Cream", "IsA", THINGS[-1] + "s of old"),
    ("cone", "HasColour", "Pale Green"),
    *(("hub", "Near", name) for name in ["left", "right", "up high", "far"]),
]


def toy_pairs(things):
    for i in things:
        yield f"what colour is {THINGS[i]} ?", f"it is {COLOURS[i]} , i think"
        yield f"how does {THINGS[i]} feel ?", f"rather {MOODS[i]} today"
        yield f"please repeat {THINGS[i]}", f"{THINGS[i]} !"


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_pairs(path, pairs):
    return write_jsonl(path, ({"post": post, "response": response} for post, response in pairs))


def write_triples(path, triples):
    path.write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return path


def train(*flags):
    """`parlai train_model` in this process. Returns the last validation and test reports.

    Where a CPU has bfloat16, a tiny model takes longer in it, and learns other weights.
    """
    exact = ("--precision", "fp32") * ("tiny" in flags and not torch.cuda.is_available())
    return TrainModel.main("--seed", "1", *exact, *map(str, flags))


def evaluate(*flags):
    return EvalModel.main(*map(str, flags))


def pack(*flags):
    from parlai.scripts.pack_model import PackModel

    return PackModel.main(*map(str, flags))


def load(model_file, **options):
    return create_agent_from_model_file(str(model_file), options)


def replies(agent, posts, **fields):
    """The replies to `posts`, made in one batch."""
    messages = [{"text": post, "episode_done": True, **fields} for post in posts]
    return agent.batch_act([agent.clone().observe(message) for message in messages])


def stats(model_file):
    return json.loads(Path(f"{model_file}.trainstats").read_text())


def run(*command, stdin="", cwd=None, python=sys.executable, **environment):
    """`python -m COMMAND` in a process of its own."""
    return subprocess.run(
        [python, "-m", *map(str, command)],
        input=stdin,
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **environment},
        timeout=900,  # processes that wait for each other must fail and not hang
    )


def chat(model_file, typed, *flags):
    """What `parlai interactive` prints in this process, apart from its log."""
    from parlai.scripts.interactive import Interactive

    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as printed:
        patch.setattr(sys, "stdin", io.StringIO(typed))
        Interactive.main(*map(str, ("-mf", model_file, *flags)))
    return printed.getvalue()


class Trap:
    """Unpickling it makes the folder `path`."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def assert_refused(result, *phrases):
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    for phrase in phrases:
        assert phrase in result.stderr


def run_sanitized(source, library, defines, *arguments, checks="address,bounds"):
    """Build `source` with AddressSanitizer, and run Python with that library loaded."""
    build = ["g++", "-std=c++17", "-O1", "-g1", "-shared", "-fPIC", "-Wno-psabi", source]
    build += [f"-fsanitize={checks}", "-fno-sanitize-recover=all"]
    build += ["-o", library, f"-Wl,-soname,{library.name}"]
    subprocess.run([*build, *(f"-D{key}={value}" for key, value in defines.items())], check=True)
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = os.environ | {
        "LD_PRELOAD": " ".join([*runtimes, str(library)]),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:malloc_context_size=0",
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)
