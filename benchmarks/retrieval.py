"""Posts a second on one core, from text to subgraph, beside a plain breadth-first search."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from _common import argument_parser, pairs
from _timing import Ratio, interleaved

from kg import Graph, Limits, Retriever, open_graph
from kg._coverage import response_prior

ROUNDS, POSTS = 5, 400  # in each round


def plain_search(graph: Graph, prior: Sequence[float], two_hop: int) -> Callable[[str], object]:
    """The same cuts with Python's sets, and neighbours sorted beforehand."""
    edges = defaultdict(list)
    for triple in map(graph.triple, range(graph.num_triples)):
        edges[triple[0]].append((triple[2], triple))
        edges[triple[2]].append((triple[0], triple))
    rank = {name: (-count, name) for name, count in zip(graph.concepts, prior, strict=True)}
    best = {c: sorted({far for far, _ in edges[c]}, key=rank.__getitem__)[:25] for c in edges}

    def search(post: str) -> object:
        zero_hop = rank.keys() & post.split()
        central = zero_hop.union(*(best[concept] for concept in zero_hop))
        outer = {far for concept in central - zero_hop for far, _ in edges[concept]} - central
        kept = central.union(sorted(outer, key=rank.__getitem__)[:two_hop])
        return [triple for concept in central for far, triple in edges[concept] if far in kept]

    return search


def rounds_of(serve: Callable[[str], object], posts: Sequence[str]) -> Callable[[], None]:
    """Each call serves posts that it has not seen."""
    starts = iter(range(0, len(posts), POSTS))

    def one_round() -> None:
        for post in posts[next(starts) :][:POSTS]:
            serve(post)

    return one_round


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    graph = open_graph("conceptnet")
    prior = response_prior(graph, pairs(args, "train"), exact=False)
    posts = [post for post, _ in pairs(args, "test")][: (1 + ROUNDS) * POSTS]
    print("| Two-hop limit | Central | Two-hop | Edges | Posts/s | Against plain search |")
    print("|---|---|---|---|---|---|")
    for limit in (100, 800):
        retriever = Retriever(graph, Limits(two_hop=limit), prior=prior)
        both = {"ours": retriever.retrieve, "plain": plain_search(graph, prior.tolist(), limit)}
        seconds = interleaved({name: rounds_of(one, posts) for name, one in both.items()}, ROUNDS)
        rate = POSTS / statistics.median(seconds["ours"])
        ratio = Ratio.of(seconds["plain"], seconds["ours"])
        sizes = [
            (s.num_central, len(s.two_hop), len(s.central_edges) + len(s.outer_edges))
            for s in map(retriever.retrieve, posts)
        ]
        means = " | ".join(f"{mean:,.1f}" for mean in np.mean(sizes, 0))
        print(f"| {limit} | {means} | {rate:,.0f} | {ratio} |")


if __name__ == "__main__":
    main()
