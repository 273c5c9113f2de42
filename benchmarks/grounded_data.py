"""Checks of the grounded data sets: KVRET's protocol, OpenDialKG's part, and KdConv's linking."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from kg import Linker, Triple, concept_key
from parlai_concepts.metrics import EntityF1, Example, KvretEntities, Unsupported
from tasks._kdconv_files import KdConv
from tasks._kvret_files import Source
from tasks._opendialkg_files import OpenDialKG


def kvret(folder: Path, split: str) -> dict[str, float]:
    """The references as replies, and DF-Net's gold entities beside those that we would derive."""
    source = Source.at(folder)
    entities = KvretEntities.read(source.entities or folder)
    examples = [
        Example(record.turns[i], record.turns[i], tuple(record.turns[:i]), grounds=grounds)
        for record in source.records(split)
        for i, grounds in zip(record.responses, record.grounds(0), strict=True)
    ]
    found: dict[str, float] = {"responses": len(examples)}
    for family in EntityF1(entities), Unsupported(entities):
        found |= family.report(family.observe_all(examples))
    derived = (entities.gold(Example("", example.reference)) for example in examples)
    same = [own == entities.gold(example) for own, example in zip(derived, examples, strict=True)]
    return found | {"responses whose derived entities are DF-Net's": sum(same)}


def opendialkg(folder: Path, split: str) -> dict[str, float]:
    """How much of a partial graph is there only because a path of this file has it."""

    def keyed(triple: Triple) -> tuple[str, ...]:
        return tuple(map(concept_key, triple))

    data = OpenDialKG(folder)
    graph, published = data.graph(), set(map(keyed, data.published()))
    (path,) = data.dialogues[split if split in data.dialogues else "train"]
    walks = [w for found in data.conversations(path) for said in found for w in said.walks]
    triples = [keyed(triple) for walk in walks for triple in walk.triples]
    annotated = set(map(keyed, data.annotated()))
    degrees = Counter(name for t in published | annotated for name in t[::2])
    walked = Counter(name for t in annotated for name in t[::2])
    starts = [keyed(walk.triples[0])[::2] for walk in walks if len(walk.triples) == 1]
    ends = [concept_key(walk.end) for walk in walks if len(walk.triples) == 1]
    firsts = [pair[pair[0] == end] for pair, end in zip(starts, ends, strict=True)]
    return {
        "triples": graph.num_triples,
        "annotated share of the graph": len(annotated) / len(published | annotated),
        "steps that RHO's triples lack": float(np.mean([t not in published for t in triples])),
        "median triples at a start": float(np.median([degrees[name] for name in firsts])),
        "annotated share at a start": float(np.mean([walked[n] / degrees[n] for n in firsts])),
    }


def kdconv(folder: Path, split: str) -> dict[str, float]:
    """A turn spells out a name of its annotated triples if it holds those very characters."""
    data = KdConv(folder)
    graph, heads = data.graph(), {head for head, _, _ in data.triples()}
    linker, counts = Linker(graph), Counter[str]()
    for path in data.dialogues[split if split in data.dialogues else "train"]:
        for _, text, walks in (said for found in data.conversations(path) for said in found):
            linked = {concept_key(graph.concepts[concept]) for concept in linker.link(text)}
            annotated = {name for walk in walks for name in walk.triples[0][::2] if name in text}
            searched = {name for name in heads if name in text}
            kinds = {
                "annotated entities": annotated & heads,
                "annotated values": annotated - heads,
                "any entities": {n for n in searched if not any(n in o for o in searched - {n})},
            }
            for kind, names in kinds.items():
                missed = set(map(concept_key, names)) - linked
                counts[kind] += len(names)
                counts[f"{kind} found"] += len(names) - len(missed)
                counts[f"{kind} inside a longer name that was found"] += sum(
                    any(name in longer for longer in linked) for name in missed
                )
    return {**counts, **{f"{k} share": counts[f"{k} found"] / counts[k] for k in kinds}}


def main() -> None:
    checks = {check.__name__: check for check in (kvret, opendialkg, kdconv)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=checks)
    parser.add_argument("source", type=Path, help="The folder of the data set.")
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    args = parser.parse_args()
    for name, value in checks[args.task](args.source, args.split).items():
        print(f"{name}: {round(value, 4):,}")


if __name__ == "__main__":
    main()
