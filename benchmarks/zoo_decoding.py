"""How the zoo's recurrent models decode: greedy search against `--inference rerank`.

Each model answers seeded draws from a split, and the ten conversations of `zoo_posts`, or on
validation the last three. A setting is a change to the model's defaults, such as
`rerank_echo=0,rerank_mmi=0.5`, or `default`. The first is tested against the others. All replies
stay in `--out`, and are not written twice.
"""

import argparse
import hashlib
import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

from _zoo import MODELS, POSTS, task_of

from concept_io import atomic_file, progress, read_json
from kg import FUNCTION_WORDS
from parlai_concepts import Chatbot
from parlai_concepts.chatbot import _OwnSpeaker
from parlai_concepts.loading import load_model
from parlai_concepts.metrics import compare
from parlai_concepts.packing.samples import Script, played, read_scripts

STUCK = 4  # of a conversation's ten replies
PRONOUNS = {"he", "him", "his", "she", "her", "they", "them", "their"}


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower().replace("n't", " not"))


def content(text: str) -> set[str]:
    return {word.removesuffix("s") for word in words(text) if word not in FUNCTION_WORDS}


def echoes(post: str, reply: str) -> bool:
    """Whether half of the reply's words, or more, are one run of the post's."""
    own = words(reply)
    run = SequenceMatcher(None, own, words(post), autojunk=False).find_longest_match()
    return 2 * run.size >= len(own)


def stuck_on(replies: Sequence[str]) -> list[str]:
    said = (content(reply) | PRONOUNS.intersection(words(reply)) for reply in replies)
    counts = Counter(word for own in said for word in own)
    return [word for word, count in counts.items() if count >= STUCK]


def kept(path: Path, make: Any) -> Any:
    if not path.exists():
        with atomic_file(path) as draft:
            draft.write_text(json.dumps(make(), indent=1))
    return read_json(path)


def drawn(args: argparse.Namespace, name: str) -> list[tuple[int, list[str], str]]:
    """Each turn's conversation, its context, and the response."""
    from parlai.core.params import ParlaiParser

    from parlai_agents.training.corpus import conversations

    chats = conversations(ParlaiParser().parse_args(task_of(name, args.data)), args.split)
    turns = [(n, c.turns[:r], c.turns[r]) for n, c in enumerate(chats) for r in c.responses]
    return random.Random(1).sample(turns, args.turns)


def answered(chatbot: Chatbot, contexts: list[list[str]], scripts: list[Script]) -> dict[str, Any]:
    batches = progress(range(0, len(contexts), 10), "Replying", "batches")
    replies = [one.text for at in batches for one in chatbot.replies(contexts[at : at + 10])]
    start = time.process_time()
    chats = [played(chatbot, script) for script in scripts]
    seconds = (time.process_time() - start) / sum(map(len, chats))
    return {"replies": replies, "chats": chats, "seconds": seconds}


def rows(args: argparse.Namespace, name: str) -> Iterator[str]:
    folder = args.out / name / f"{args.split}-{args.turns}"
    ids, contexts, golds = zip(*kept(folder / "turns.json", lambda: drawn(args, name)), strict=True)
    (pipeline, default), found = load_model(f"zoo:{name}/model"), {}
    scripts = read_scripts(POSTS / MODELS[name].conversations)
    scripts = scripts if args.split == "test" else scripts[-3:]
    for setting in args.settings:
        pairs = (part.split("=") for part in setting.split(",") if part != "default")
        decoding = replace(default, **{k: type(getattr(default, k))(v) for k, v in pairs})
        chatbot, key = (
            Chatbot(_OwnSpeaker(pipeline, decoding)),
            hashlib.sha256(repr(decoding).encode()),
        )
        make = partial(answered, chatbot, list(contexts), scripts)
        found[setting] = kept(folder / f"{key.hexdigest()[:12]}.json", make)
    systems = {setting: own["replies"] for setting, own in found.items()} | {"people": golds}
    scored = compare(systems, golds, contexts=contexts, metrics=["judge"], conversations=ids)
    for setting, replies in systems.items():
        gain, seen = "", ""
        if test := scored[setting].differences.get("judge"):
            gain = f"{test.difference:+.3f} ({test.interval[0]:+.3f} to {test.interval[1]:+.3f})"
        exchanges = list(zip(contexts, replies, strict=True))
        new = sum(len(content(reply) - content(" ".join(turns))) for turns, reply in exchanges)
        echoed = sum(echoes(turns[-1], reply) for turns, reply in exchanges)
        if own := found.get(setting):
            stuck = sum(bool(stuck_on(chat)) for chat in own["chats"])
            seen = f"{stuck} | {1000 * own['seconds']:.0f}"
        yield (
            f"| `{name}` | {setting} | {scored[setting]['judge']:.3f} | {gain} "
            f"| {sum(len(words(reply)) for reply in replies) / len(replies):.1f} "
            f"| {new / len(replies):.1f} | {echoed / len(replies):.1%} | {seen or '|'} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with the Reddit and Ubuntu data.")
    recurrent = [name for name in MODELS if not name.startswith("concept_lm")]
    parser.add_argument("--models", nargs="+", choices=recurrent, default=recurrent)
    parser.add_argument("--settings", nargs="+", default=["inference=greedy", "default"])
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--out", type=Path, default=Path("run/zoo_decoding"))
    args = parser.parse_args()
    print("| Model | Setting | `judge` | Gain | Words | New words | Echoes | Stuck | ms |")
    print("|---" * 9 + "|")
    for name in args.models:
        print(*rows(args, name), sep="\n", flush=True)


if __name__ == "__main__":
    main()
