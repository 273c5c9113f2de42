"""Build the graph of a data set, for `--kg`."""

import argparse
import sys
from collections.abc import Sequence

from concept_io import InputError, atomic_folder
from kg import Graph

from ._kdconv_files import KdConv
from ._opendialkg_files import OpenDialKG

_DATA_SETS: dict[str, type[KdConv | OpenDialKG]] = {"kdconv": KdConv, "opendialkg": OpenDialKG}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tasks", description=__doc__)
    parser.add_argument("task", choices=_DATA_SETS, help="The data set.")
    parser.add_argument("source", help="The folder of its files.")
    parser.add_argument("out", help="The folder to write the graph to.")
    args = parser.parse_args(argv)
    try:
        data = _DATA_SETS[args.task](args.source)
        with atomic_folder(args.out, "graph.json") as draft:
            data.write_graph(draft)
    except InputError as error:
        sys.exit(f"error: {error}")
    graph = Graph(args.out)
    print(f"Wrote {graph.num_concepts:,} concepts and {graph.num_triples:,} triples to {args.out}.")


if __name__ == "__main__":
    main()
