"""Whether explanations are causes: delete what each one shows, and score its concept again.

A path's triples leave the graph and the conversation's facts. A concept that Mask & Focus predicted
leaves its bank, and one that it took from the context leaves the text. The model then reads the
conversation afresh, and scores the concept after the same beginning of the reply.

Other flags choose the task, as in `-t concept_demo -dt test`.
"""

import argparse
import json
import logging
import math
import random
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from parlai.core.params import ParlaiParser
from parlai.core.teachers import create_task_agent_from_taskname
from tqdm import tqdm

from concept_io import atomic_file
from kg import Graph, concept_key
from parlai_agents.text import turns_of
from parlai_concepts.explanations import describe
from parlai_concepts.loading import load_model
from parlai_concepts.models.mask_focus.bank import write_names
from parlai_concepts.pipelines import Batch, Pipeline
from parlai_concepts.replies import Facts, Reply, Span, facts_of
from parlai_concepts.vocabulary import NULL, UNKNOWN

BATCH = 16
ROUNDING = 1e-3  # nats; a smaller fall does not count


@dataclass(frozen=True)
class Post:
    turns: tuple[str, ...]
    facts: Facts


class Lacking(Graph):
    """`graph`, with no edge that follows one of these triples."""

    def __init__(self, graph: Graph, triples: Sequence[int]) -> None:
        vars(self).update(vars(graph), _base=graph, _indexes={})
        gone = np.flatnonzero(np.isin(graph._edges, triples))
        self._edges, self._neighbours = (
            np.delete(a, gone) for a in (graph._edges, graph._neighbours)
        )
        self._offsets = graph._offsets - gone.searchsorted(graph._offsets)
        self.fingerprint = self._digest = f"{graph.fingerprint} without {triples}"


def posts_of(task_flags: Sequence[str]) -> list[Post]:
    """Every turn that the task asks to answer, after the task's own earlier replies."""
    opt, posts = ParlaiParser(True, False).parse_args(["-dt", "valid", *task_flags]), []
    for teacher in create_task_agent_from_taskname(opt):
        post = Post((), ())
        for _ in range(teacher.num_examples()):
            message = teacher.act()
            facts = tuple(dict.fromkeys((*post.facts, *facts_of(message.get("facts")))))
            posts.append(post := Post((*post.turns, *turns_of(message)), facts))
            label = (message.get("eval_labels") or message["labels"])[0]
            post = Post((), ()) if message["episode_done"] else Post((*post.turns, label), facts)
    return posts


def batch_of(pipeline: Pipeline[Any], cases: Sequence[tuple[Post, str | None]]) -> Batch:
    examples = []
    for post, response in cases:
        (history := pipeline.history(post.turns)).learn(post.facts)
        examples.append(pipeline.featurise(history, response))
    return pipeline.collate(examples)


@torch.no_grad()
def log_prob(pipeline: Pipeline[Any], post: Post, text: str, span: Span) -> float:
    """Of a part of a reply, after what precedes it. A name is copied whole where it can be."""
    batch = batch_of(pipeline, [(post, text[:end].rstrip()) for end in (span.start, span.end)])
    targets = batch.targets if batch.named_targets is None else batch.named_targets
    assert targets is not None
    batch.targets, batch.named_targets = targets, None
    start, end = ((targets != NULL).sum(1) - 1).tolist()  # without the end token
    if (targets[1, start:end] == UNKNOWN).any():
        return -math.inf
    log_probs = pipeline.loss(batch).log_probs
    assert log_probs is not None
    return float(log_probs[1, start:end].sum())


def without_path(
    pipeline: Pipeline[Any], post: Post, path: Sequence[Sequence[str]]
) -> tuple[Pipeline[Any], Post]:
    def key(triple: Sequence[str]) -> tuple[str, ...]:
        return tuple(map(concept_key, triple))

    wanted = set(map(key, path))
    found = wanted.intersection(map(key, post.facts))
    if graph := pipeline.graph:
        heads = np.array([c for head, *_ in path for c in graph._named(head)], int)
        near = np.unique(graph._edges[graph._edge_places(heads)[0]]).tolist()
        if triples := [triple for triple in near if key(graph.triple(triple)) in wanted]:
            found |= {key(graph.triple(triple)) for triple in triples}
            pipeline = pipeline.on_graph(Lacking(graph, triples))
    if missing := wanted - found:
        raise SystemExit(f"A shown triple is in neither the graph nor the facts: {missing}")
    return pipeline, replace(post, facts=tuple(f for f in post.facts if key(f) not in wanted))


def without_concept(
    args: argparse.Namespace, pipeline: Any, post: Post, concept: dict[str, Any]
) -> tuple[Pipeline[Any], Post]:
    """For Mask & Focus."""
    name, saved = concept["concept"], pipeline.checkpoint
    if concept["source"] == "context":
        turns = list(post.turns)
        for number, turn in enumerate(turns):
            for start, end, _ in reversed(pipeline._spans(turn, [name])):
                turns[number] = turns[number][:start] + turns[number][end:]
        return pipeline, replace(post, turns=tuple(turns))
    with tempfile.TemporaryDirectory() as folder:
        bank = [other for other in saved["bank"] if other != name]
        write_names(file := Path(folder, "bank.tsv"), bank, saved.get("variants", {}))
        return opened(args, concept_bank=str(file))[0], post


def opened(args: argparse.Namespace, **more: Any) -> tuple[Pipeline[Any], Any]:
    pipeline, decoding = load_model(args.model_file, **args.options, **more)
    if hasattr(pipeline.config, "elbo"):
        pipeline.config = replace(pipeline.config, elbo=False)
    return pipeline, replace(decoding, chat=True)


def replies(pipeline: Pipeline[Any], decoding: Any, posts: Sequence[Post]) -> Iterator[Reply]:
    for first in range(0, len(posts), BATCH):
        batch = batch_of(pipeline, [(post, None) for post in posts[first : first + BATCH]])
        yield from (generated.reply for generated in pipeline.generate(batch, decoding))


def checked(args: argparse.Namespace, posts: Sequence[Post]) -> list[dict[str, Any]]:
    """An entry for each path. All shown ones are checked, and the first `--others` of all."""
    (pipeline, decoding), entries = opened(args), list[dict[str, Any]]()
    found = zip(posts, replies(pipeline, decoding, posts), strict=True)
    for post, reply in tqdm(found, "Checking", len(posts), unit="posts", mininterval=10):
        for concept in reply.concepts:
            if not (concept["path"] or concept["source"] in ("predicted", "context")):
                continue
            entries.append(entry := {"post": post.turns[-1], "reply": reply.text, **concept})
            entry["sampled"] = len(entries) <= args.others
            spans = [span for span in pipeline.said(reply) if span.concept == concept["concept"]]
            if spans and (entry["sampled"] or concept.get("cause", True)):
                if concept["path"]:
                    changed = without_path(pipeline, post, concept["path"])
                else:
                    changed = without_concept(args, pipeline, post, concept)
                entry["with"] = log_prob(pipeline, post, reply.text, spans[0])
                entry["without"] = log_prob(*changed, reply.text, spans[0])
    return entries


def figures(entries: Sequence[dict[str, Any]]) -> str:
    """A concept that could not be found in its reply, or scored there, counts as a failure."""
    if not entries:
        return "0 | | |"
    scored = [one for one in entries if one.get("with", -math.inf) > -math.inf]
    falls = [one["with"] - one["without"] for one in scored] + [0.0] * (len(entries) - len(scored))
    lower, halved = (statistics.mean(f > least for f in falls) for least in (ROUNDING, math.log(2)))
    median = math.exp(min(statistics.median(falls), math.log(1000)))
    return f"{len(entries):,} | {lower:.1%} | {halved:.1%} | {median:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model_file")
    parser.add_argument("--posts", type=int, default=1000, help="How many to draw from the task.")
    parser.add_argument("--others", type=int, default=300, help="Paths to check, shown or not.")
    parser.add_argument(
        "--options", type=json.loads, default={}, help="The model's flags, as JSON."
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--out", type=Path, help="Write each path and its scores as a line of JSON."
    )
    args, task_flags = parser.parse_known_args()
    posts = posts_of(task_flags)
    posts = random.Random(args.seed).sample(posts, min(args.posts, len(posts)))
    logging.disable(logging.WARNING)  # each changed bank would be announced
    torch.manual_seed(args.seed)
    entries = checked(args, posts)
    if args.out:
        with atomic_file(args.out) as draft:
            draft.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    shown = [entry for entry in entries if entry.get("cause", True)]
    for entry in shown[:20]:
        print(f"{entry['post'][-100:]}\n    {entry['reply']}\n    {describe(entry)}")
    print(f"\n{len(posts):,} replies have {len(entries):,} paths, and {len(shown):,} are shown.\n")
    print("| Paths | Checked | Less likely without | Half as likely or less | Median lift |")
    print("|---|---|---|---|---|")
    print(f"| Shown | {figures(shown)} |")
    print(f"| Shown or not | {figures([entry for entry in entries if entry['sampled']])} |")


if __name__ == "__main__":
    main()
