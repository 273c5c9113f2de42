"""graph_chat's speed in int8 beside float32, and on a large graph beside a small one.

python benchmarks/graph_chat_speed.py FOLDER

FOLDER holds the graphs and questions of graph_questions.py. The two engines have all threads, and
are timed by the clock. For the graphs' sizes, and beside a language model (`--only prompted`), each
system has a process and one thread, and they take turns question by question, in processor time.
"""

import argparse
import multiprocessing
import os
import random
import resource
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from _graph_baselines import GRAPHS, Outcome, PromptedModel, read_lines
from _timing import Ratio, interleaved, record
from graph_questions import GraphChat, is_right

from concept_io import atomic_folder, progress

SMALL, LARGE, HUB = 4_000, 3_000_000, 200_000
ROUNDS = 9
_FACTS = 6  # of a product
_SYLLABLES = ["ka", "lor", "ven", "tu", "mis", "bra", "dol", "fe", "nix", "ro", "sul", "pa"]
# The brand Acme is the hub.
KINDS = {
    "One fact": "What is the price of the {product}?",
    "One fact, which is the hub": "What is the brand of the {product}?",
    "Two hops, through the hub": "What is the country of the brand of the {product}?",
    "Yes or no, about the hub": "Is the brand of the {product} Acme?",
    "A description": "Tell me about the {product}.",
    "A fact of the hub": "What is the country of Acme?",
    "The hub's list": "Which products have the brand Acme?",
    "The hub's count": "How many products have the brand Acme?",
    "Two conditions, one the hub": "Which products have the brand Acme and the series {series}?",
    "The cheapest of the hub": "Which product of the brand Acme has the lowest price?",
    "The cheapest of all": "Which product has the lowest price?",
}

_answer: Callable[[str], Any]  # of this process's system


def _load(graph: str, precision: str | None) -> None:
    global _answer
    if precision:
        model = PromptedModel(precision)
        _answer = lambda question: model.answer(Path(graph), [question])[0]  # noqa: E731
    else:
        from parlai_concepts import Chatbot

        chatbot = Chatbot.load("zoo:graph_chat/base/model", kg=graph)
        _answer = lambda question: chatbot.reply(question).details  # noqa: E731


def _timed(question: str) -> tuple[float, bool, float]:
    """Seconds, whether it answered, and the peak memory so far in GB."""
    start = time.process_time()
    outcome = _answer(question)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, bool(outcome.get("answers", True)), peak * 1024 / 1e9


def process(*system: object) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _load if system else None, system)  # type: ignore[arg-type]


def int8_against_plain(folder: Path, out: Path) -> None:
    """Each round has its own share of the `valid` questions of each kind."""
    files = {name: read_lines(folder / f"{name}.valid.jsonl") for name in GRAPHS}
    found: dict[str, dict[str, list[Outcome]]] = defaultdict(partial(defaultdict, list))

    def rounds(engine: str) -> Iterator[None]:
        system = GraphChat(engine=engine)
        for first in range(ROUNDS + 1):
            for name, lines in files.items():
                own = lines[first :: ROUNDS + 1]
                given = system.answer(folder / GRAPHS[name], [line["question"] for line in own])
                for line, outcome in zip(own, given, strict=True):
                    found[engine][name].append({"expected": line["answers"], **outcome})
            yield

    seconds = interleaved({one: rounds(one).__next__ for one in ("plain", "int8")}, ROUNDS)
    each, ratio = sum(map(len, files.values())) / (ROUNDS + 1), Ratio.of(*seconds.values())
    print(f"| Engine | Questions a second | Ratio | {' | '.join(files)} | Right, of all |")
    print("|---" * (len(files) + 4) + "|")
    every = {
        engine: [one for kind in own.values() for one in kind] for engine, own in found.items()
    }
    for engine, own in seconds.items():
        parts = (*found[engine].values(), every[engine])
        right = " | ".join(f"{statistics.mean(map(is_right, part)):.1%}" for part in parts)
        shown = ratio if engine == "int8" else ""
        print(f"| {engine} | {each / statistics.median(own):.0f} | {shown} | {right} |")
    differing = sum(a["answers"] != b["answers"] for a, b in zip(*every.values(), strict=True))
    print(f"\nThe answers differ for {differing} of {len(every['int8']):,} questions.\n")
    record(out, "graph_chat", "graph_chat in int8, against float32", {"questions": ratio})


def against_the_prompted_model(folder: Path, each: int, precision: str) -> None:
    names = [name for name, graph in GRAPHS.items() if graph == "worldcup.tsv"]
    files = [read_lines(folder / f"{name}.valid.jsonl")[: each + 1] for name in names]
    questions = [line["question"] for lines in zip(*files, strict=True) for line in lines]
    graph, runs = str(folder / "worldcup.tsv"), defaultdict(list)
    with process(graph, None) as ours, process(graph, precision) as theirs:
        for question in progress(questions, "Asking", "questions"):
            for name, system in (("graph_chat", ours), (f"Prompted model, {precision}", theirs)):
                runs[name].append(system.submit(_timed, question).result())
    print("| System | Questions a second | Peak memory |\n|---|---|---|")
    rates = []
    for name, found in runs.items():
        rates.append(1 / statistics.mean(run[0] for run in found[len(names) :]))  # once warm
        print(f"| {name} | {rates[-1]:.2f} | {found[-1][2]:.2f} GB |")
    print(f"\ngraph_chat answers {rates[0] / rates[1]:.0f} times as many.\n")


def _word(number: int) -> str:
    return "".join(_SYLLABLES[number // 12**place % 12] for place in range(3)).capitalize()


def product(number: int) -> str:
    return f"{_word(number)} {100 + number // 12**3}"


def series(number: int) -> str:
    return f"{_word(number // 20)}{_word(number // 20 // 12**3).lower()}"


def catalogue(triples: int) -> Iterator[tuple[Any, str, Any]]:
    """Two in five products are Acme's, which in the large graph is `HUB` of them."""
    from kg import Value

    rng, brands = random.Random(0), ["Acme", *(f"{_word(n)} Works" for n in range(30))]
    for number in range(triples // _FACTS):
        name, acme = product(number), number % (LARGE // _FACTS * 2 // HUB) < 2
        yield name, "brand", "Acme" if acme else rng.choice(brands[1:])
        yield name, "series", series(number)
        yield name, "price", Value(f"${rng.randrange(500, 500_000) / 100:,.2f}")
        yield name, "weight", Value(f"{rng.randrange(1, 900) / 10} kg")
        yield name, "colour", Value(rng.choice(["red", "blue", "green", "black", "white"]))
        yield name, "warranty", Value(f"{rng.randrange(2, 6)} years")
    yield from ((brand, "country", rng.choice(["Norway", "Japan", "Peru"])) for brand in brands)


def _build(folder: Path, triples: int) -> None:
    """Also the indexes, which are made once for a graph, and kept."""
    from kg import Graph, Hops, Names, write_store

    if not folder.exists():
        with atomic_folder(folder) as draft:
            write_store(catalogue(triples), draft, "a generated catalogue")
    Hops(graph := Graph(folder)).steps(0)
    Names(graph).find("Acme")


def large_against_small(out: Path, each: int) -> None:
    stores = {size: out / f"catalogue-{size}" for size in (SMALL, LARGE)}
    with process() as builder:
        list(builder.map(_build, stores.values(), stores))
    runs, rng = defaultdict(list), random.Random(0)
    with process(str(stores[SMALL]), None) as small, process(str(stores[LARGE]), None) as large:
        for _ in progress(range(each + 1), "Asking", "rounds"):
            for kind, template in KINDS.items():
                for size, system in ((SMALL, small), (LARGE, large)):
                    number = rng.randrange(0, size // _FACTS, 5)  # one of Acme's
                    question = template.format(product=product(number), series=series(number))
                    runs[kind, size].append(system.submit(_timed, question).result())
    print(f"| Question | {SMALL:,} triples | {LARGE:,} | Ratio | Answered |\n|---|---|---|---|---|")
    for name, kinds in [*((kind, [kind]) for kind in KINDS), ("All", list(KINDS))]:
        warm = [[run for kind in kinds for run in runs[kind, size][1:]] for size in stores]
        few, many = (1000 * statistics.mean(run[0] for run in found) for found in warm)
        rounds = [np.reshape([run[0] for run in own], (len(kinds), -1)).sum(0) for own in warm]
        ratio = Ratio.of(rounds[1].tolist(), rounds[0].tolist())
        answered = statistics.mean(run[1] for found in warm for run in found)
        print(f"| {name} | {few:.1f} ms | {many:.1f} ms | {ratio} | {answered:.0%} |")
    peaks = (f"{runs[list(KINDS)[-1], size][-1][2]:.2f} GB" for size in stores)
    print(f"\nPeak memory: {' and '.join(peaks)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=10, help="Time this many of each kind.")
    parser.add_argument("--only", choices=["engines", "large", "prompted"])
    parser.add_argument("--precision", default="bfloat16", choices=["bfloat16", "float32"])
    parser.add_argument("--out", type=Path, default=Path("run/benchmarks"))
    args = parser.parse_args()
    if args.only in (None, "engines"):
        int8_against_plain(args.folder, args.out)
    os.environ |= {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    if args.only == "prompted":
        against_the_prompted_model(args.folder, args.each, args.precision)
    if args.only in (None, "large"):
        large_against_small(args.out, args.each)


if __name__ == "__main__":
    main()
