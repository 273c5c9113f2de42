"""`python -m kg`: build, inspect, embed and serve knowledge graphs."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from concept_io import (
    Conversation,
    InputError,
    add_server_flags,
    at_least,
    atomic_folder,
    corpus_files,
    read_conversations,
)

from . import _transe
from ._coverage import HOPS, coverage, response_prior
from ._retrieval import Limits, Retriever
from ._sources import build_graph, open_graph
from ._store import Graph

Result = dict[str, Any]
_MOST_SHOWN = 60


def _build(args: argparse.Namespace) -> Result:
    graph = build_graph(args.source, args.out, language=args.language, min_weight=args.min_weight)
    return _describe(graph)


def _stats(args: argparse.Namespace) -> Result:
    return _describe(open_graph(args.kg))


def _describe(graph: Graph) -> Result:
    degrees = np.diff(graph._offsets)
    uses = graph._relation_counts()
    return {
        "concepts": graph.num_concepts,
        "triples": graph.num_triples,
        "relations": len(graph.relations),
        "fingerprint": graph.fingerprint,
        "hubs": {
            graph.concepts[c]: int(degrees[c]) for c in np.argsort(-degrees, kind="stable")[:10]
        },
        "triples_by_relation": {
            graph.relations[r]: int(uses[r]) for r in np.argsort(-uses, kind="stable")
        },
    }


def _subgraph(args: argparse.Namespace) -> Result:
    retriever = _retriever(args)
    return retriever.retrieve(" ".join(args.text))._named(retriever.graph)


def _coverage(args: argparse.Namespace) -> Result:
    return coverage(_retriever(args), _conversations(args.corpus)[: args.max_conversations])


def _embed(args: argparse.Namespace) -> Result:
    graph = open_graph(args.kg)
    with atomic_folder(args.out, _transe.MANIFEST) as draft:
        vectors = _transe.train_transe(graph, args.dim, args.epochs, args.seed)
        _transe.write_transe(vectors, draft)
    return {"concepts": len(vectors.concepts), "relations": len(vectors.relations), "dim": args.dim}


def _serve(args: argparse.Namespace) -> Result:
    from ._service import serve

    graph = open_graph(args.kg)
    corpus = _conversations(args.prior) if args.prior else []
    serve(
        graph, response_prior(graph, corpus, exact=False), args.host, args.port, args.max_per_minute
    )
    return {}


def _conversations(source: str) -> list[Conversation]:
    return list(
        read_conversations([path for part in corpus_files(source).values() for path in part])
    )


def _retriever(args: argparse.Namespace) -> Retriever:
    graph = open_graph(args.kg)
    limits = Limits(neighbours=args.neighbours, two_hop=args.two_hop_size)
    prior = response_prior(graph, _conversations(args.prior), args.exact) if args.prior else None
    return Retriever(
        graph, Limits(None, None, None) if args.no_limits else limits, prior=prior, exact=args.exact
    )


def _show(result: Result) -> None:
    for key, value in result.items():
        if isinstance(value, dict):
            value = [f"{name} {count:,}" for name, count in value.items()]
        if isinstance(value, list):
            items = [
                item if isinstance(item, str) else "{} -{}-> {}".format(*item)
                for item in value[:_MOST_SHOWN]
            ]
            print(
                f"{key} ({len(value):,}): {', '.join(items)}{', ...' * (len(value) > _MOST_SHOWN)}"
            )
        else:
            print(f"{key}: {value}")


def _show_coverage(result: Result) -> None:
    print(
        f"{result['pairs']:,} pairs; {result['linked_posts']:.1%} of the posts mention a concept; "
        f"{result['response_concepts']:.2f} concepts a response\n"
    )
    print(f"{'Depth':<12}{'Amount':>10}{'Ratio':>10}{'Number':>10}")
    labels = ("Zero-hop", "+ One-hop", "+ Two-hop", "+ Three-hop", "Subgraph")
    for label, key in zip(labels, (*HOPS, "subgraph"), strict=True):
        print(f"{label:<12}" + "{amount:>10.1f}{ratio:>10.2%}{number:>10.3f}".format(**result[key]))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m kg", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[..., Result], text: str, show: Callable[..., None] = _show) -> Any:
        sub = commands.add_parser(run.__name__.lstrip("_"), help=text, description=text)
        sub.set_defaults(run=run, show=show)
        sub.add_argument("--json", action="store_true", help="Print only JSON.")
        if run is not _build:
            sub.add_argument(
                "--kg", required=True, help="conceptnet, wordnet, a store, a file or a URL."
            )
        return sub.add_argument

    def retrieval_flags(add: Any, two_hop: int) -> None:
        add("--exact", action="store_true", help="Link single tokens as they stand.")
        add("--no-limits", action="store_true", help="Keep every concept within two hops.")
        add("--neighbours", type=at_least(0), default=25, help="Kept for each post concept.")
        add("--two-hop-size", type=at_least(0), default=two_hop, help="Two-hop concepts to keep.")
        add("--prior", metavar="CORPUS", help="Cut by frequency in its responses, not by degree.")

    add = command(_build, "Import a source into a graph store.")
    add("source", help="A triple table, ConceptNet assertions, resource.txt or a WordNet folder.")
    add("--out", required=True, help="The store's folder.")
    add("--language", default="en", help="ConceptNet languages, separated by commas, or all.")
    add("--min-weight", type=float, default=0.0, help="Drop triples that weigh less.")
    command(_stats, "Count a graph's concepts, triples and relations.")
    add = command(_subgraph, "Show the subgraph of a text.")
    add("text", nargs="+", help="A post.")
    retrieval_flags(add, two_hop=800)
    add = command(_coverage, "Measure how much of the responses the graph reaches.", _show_coverage)
    add("corpus", help="A file or folder of conversations, as for --dialog-source.")
    add("--max-conversations", type=at_least(1), help="Use only the first so many.")
    retrieval_flags(add, two_hop=100)
    add = command(_embed, "Train TransE vectors, for --concept-embeddings.")
    add("--out", required=True, help="The vectors' folder.")
    add("--dim", type=at_least(1), default=100, help="Their width.")
    add("--epochs", type=at_least(1), default=_transe.DEFAULT_EPOCHS, help="Of the triples.")
    add("--seed", type=at_least(0), default=0, help="Seed of the first vectors and the draws.")
    add = command(_serve, "Serve a graph over HTTP.")
    add("--prior", metavar="CORPUS", help="Cut by frequency in its responses, not by degree.")
    add_server_flags(add, port=8001, per_minute=60_000)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        result = args.run(args)
    except InputError as error:
        sys.exit(f"error: {error}")
    if args.json:
        print(json.dumps(result))
    else:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        args.show(result)


if __name__ == "__main__":
    main()
