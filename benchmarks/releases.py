"""This checkout's speed beside another install's, such as a release's, on the same work.

Each install gets a process of its own, and the two take turns, round by round. A figure is the
other's processor time over ours, on one thread, so above 1 means that this checkout is faster.
The work uses only what is public, and both read the same checkpoints, which the other one wrote.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stdout
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

Round = Callable[[], object]

TOKENS = 20
QUICK = ("-tstep", "1", "--skip-generation", "true", "-vme", "1", "--short-final-eval", "true")


def _agent(model_file: str, **options: Any) -> Any:
    from parlai.core.agents import create_agent_from_model_file

    return create_agent_from_model_file(model_file, {"no_cuda": True, **options})


def training(model_file: str, **options: Any) -> Round:
    """A step of `train_model`'s own loop, which goes on from a copy of the model."""
    from parlai.core.opt import Opt
    from parlai.scripts.train_model import TrainLoop, setup_args

    saved, folder = Opt.load(f"{model_file}.opt"), tempfile.mkdtemp(dir=Path(model_file).parent)
    data = {key: saved[key] for key in saved if key.startswith(("task", "reddit_", "ubuntu_"))}
    setup_args().parse_args(["-m", saved["model"]])
    opt = setup_args().parse_kwargs(
        **{key: value for key, value in data.items() if value is not None},
        **options,
        model=saved["model"],
        init_model=model_file,
        model_file=f"{folder}/model",
        seed=1,
        log_every_n_steps=1,
        no_cuda=True,
    )
    return partial(next, TrainLoop(opt).train_steps())


def decoding(posts: Iterator[str], model_file: str, batch: int, **options: Any) -> Round:
    agent = _agent(model_file, datatype="test", skip_generation=False, **options)
    copies = [agent.clone() for _ in range(batch)]

    def reply() -> None:
        for copy in copies:
            copy.reset()
        agent.batch_act([c.observe({"text": next(posts), "episode_done": True}) for c in copies])

    return reply


def serving(posts: Iterator[str], batch: int) -> Round:
    """What the chat server does for this many visitors in their second exchange."""
    from parlai_agents.chat import Chatbot

    chatbot = Chatbot.load("zoo:mask_focus/ubuntu/model", inference="greedy")
    return lambda: chatbot.replies([list(islice(posts, 3)) for _ in range(batch)])


def retrieval(posts: Iterator[str]) -> Round:
    from kg import Retriever, open_graph

    retriever = Retriever(open_graph("conceptnet"))
    return lambda: [retriever.retrieve(post) for post in islice(posts, 1000)]


def command(*words: str) -> Round:
    arguments = [sys.executable, "-m", "parlai", *words]
    return partial(subprocess.run, arguments, input=b"hello\n", capture_output=True, check=True)


def workloads(folder: Path, ubuntu: str) -> dict[str, tuple[int, Callable[[], Round]]]:
    """By name: how many rounds are timed, and how to set one up."""
    posts = cycle((folder / "post").read_text().splitlines())
    paper, hred, focus = (str(folder / name) for name in ("paper", "focus.hred", "focus"))
    found: dict[str, tuple[int, Callable[[], Round]]] = {}
    for precision in ("fp32", "bf16"):
        work = partial(training, paper, two_hop="frequency", precision=precision)
        found[f"Training ConceptFlow, {precision}"] = 7, work
    found["Training HRED"] = 15, partial(training, hred, precision="fp32")
    bank = {"hred_max_train_steps": 1, "concept_bank": f"{focus}.bank.tsv"}
    found["Training Mask & Focus"] = 11, partial(training, focus, precision="fp32", **bank)
    variants: dict[str, dict[str, Any]] = {
        "": {"two_hop": "frequency"},
        ", int8": {"two_hop": "frequency", "int8_output": True},
        ", selector": {},
    }
    for variant, options in variants.items():
        for search, beams in (("greedy", 1), ("beam", 5)):
            for batch, rounds in ((1, 15), (32, 3)):
                flags = {"inference": search, "beam_size": beams, "label_truncate": TOKENS}
                work = partial(decoding, posts, f"{paper}-endless", batch, **options, **flags)
                found[f"ConceptFlow, {search}, batch {batch}{variant}"] = rounds, work
    for batch, rounds in ((1, 9), (16, 3)):
        work = partial(decoding, posts, "zoo:concept_lm/reddit/model", batch, label_truncate=TOKENS)
        found[f"concept_lm, batch {batch}"] = rounds, work
    for batch, rounds in ((1, 41), (32, 11)):
        found[f"Serving Mask & Focus, batch {batch}"] = rounds, partial(serving, posts, batch)
    found["Retrieval"] = 9, partial(retrieval, posts)
    files = [word for flag in ("hyp", "ref") for word in (f"--{flag}", str(folder / flag))]
    probe = ["-mf", hred, "-t", "ubuntu_dialogs", "--ubuntu-source", ubuntu, "--min-score", "-1"]
    probe += ["--min-conversations", "300", "--out", str(folder / f"{os.getpid()}.tsv")]
    commands = {
        "score_responses": (*files, "--reply-metrics", "overlap,rouge,variety"),
        "learn_concepts": probe,
        "interactive": ("-mf", "zoo:mask_focus/ubuntu/model", "--inference", "greedy"),
    }
    return found | {name: (3, partial(command, name, *flags)) for name, flags in commands.items()}


def _seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def work(folder: Path, ubuntu: str) -> None:
    """In each install: time one round of the work that each line of the input names."""
    answers, known, current = sys.stdout, workloads(folder, ubuntu), None
    with redirect_stdout(sys.stderr):
        for name in map(str.strip, sys.stdin):
            if name != current:
                current, one_round = name, known[name][1]()
            start = _seconds()
            one_round()
            print(_seconds() - start, file=answers, flush=True)


def prepare(args: argparse.Namespace, folder: Path, log: Any) -> None:
    import torch
    from _common import PAPER, pairs, task_flags

    posts, references = zip(*pairs(args, "test"), strict=True)
    for name, lines in (("post", posts), ("hyp", posts[::-1]), ("ref", references)):
        (folder / name).write_text("\n".join(lines), "utf-8")
    ubuntu = ("-t", "ubuntu_dialogs", "--ubuntu-source", args.ubuntu_source, "--score", "lift")
    for name, flags in (
        ("paper", (*PAPER, *task_flags(args))),
        ("focus", ("-m", "mask_focus", *ubuntu)),
    ):
        train = [args.other, "-m", "parlai", "train_model", *flags, *QUICK, "-mf", folder / name]
        subprocess.run(train, stdout=log, stderr=log, check=True, cwd=folder)
    endless = torch.load(folder / "paper", weights_only=True)
    endless["model"]["head.words.bias"][2] = -100  # the end token's, so every reply is as long
    torch.save(endless, folder / "paper-endless")
    (folder / "paper-endless.opt").write_bytes((folder / "paper.opt").read_bytes())


def main() -> None:
    from _common import argument_parser

    parser = argument_parser(__doc__)
    parser.add_argument("--other", required=True, help="The Python of the other install.")
    parser.add_argument("--ubuntu-source", required=True)
    parser.add_argument("--only", default="", help="A part of the names of the work to time.")
    args = parser.parse_args()
    for name in ("reddit_source", "reddit_test", "ubuntu_source", "other"):
        setattr(args, name, os.path.abspath(getattr(args, name)))
    os.environ["OMP_NUM_THREADS"] = "1"
    (folder := args.out.absolute() / "releases").mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        if not (folder / "paper-endless.opt").exists():
            prepare(args, folder, log)
        pipes: dict[str, Any] = {"stdin": -1, "stdout": -1, "stderr": log, "text": True}
        words = [os.path.abspath(__file__), "--work", json.dumps([str(folder), args.ubuntu_source])]
        processes = [
            stack.enter_context(subprocess.Popen([python, *words], cwd=folder, **pipes))
            for python in (args.other, sys.executable)
        ]

        def seconds(process: Any, name: str) -> float:
            print(name, file=process.stdin, flush=True)
            return float(process.stdout.readline() or sys.exit(f"{name} failed; see {log.name}"))

        print("| Work | Our speed | Least, most | Rounds |\n|---|---|---|---|")
        for name, (rounds, _) in workloads(folder, args.ubuntu_source).items():
            if args.only in name:
                times = [[seconds(p, name) for p in processes] for _ in range(1 + rounds)]
                ratios = sorted(other / ours for other, ours in times[1:])  # the first warms up
                spread = f"{ratios[0]:.2f}, {ratios[-1]:.2f}"
                print(
                    f"| {name} | {statistics.median(ratios):.2f} | {spread} | {rounds} |",
                    flush=True,
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        place, source = json.loads(sys.argv[2])
        work(Path(place), source)
    else:
        main()
