"""`concept_lm/chat` beside its base, on chats between people that neither was tuned on.

The base is told to reply as a person would, as `baselines/prompted` is. The model also holds the
ten conversations of `zoo_posts`, which go into a table for labelling. Replies stay in `--out`.
"""

import argparse
from functools import partial
from pathlib import Path

from _zoo import POSTS
from zoo_decoding import content, drawn, echoes, kept, words

from concept_io import progress, write_csv
from kg import Linker, open_graph
from parlai_concepts import Chatbot
from parlai_concepts.checkpoint import read_checkpoint
from parlai_concepts.loading import own_model
from parlai_concepts.metrics import compare
from parlai_concepts.packing.samples import read_scripts

PROMPT = "You are chatting. Reply to the last message as a person would, in one or two sentences."
BATCH = 25


def answered(model: str, contexts: list[list[str]], **flags: object) -> list[str]:
    chatbot = Chatbot.load(model, lm_precision="bf16", explain=False, **flags)
    batches = progress(range(0, len(contexts), BATCH), "Replying", "batches")
    return [one.text for at in batches for one in chatbot.replies(contexts[at : at + BATCH])]


def converse(model: str, table: Path) -> None:
    chatbot, scripts = Chatbot.load(model), read_scripts(POSTS / "chat.txt")
    chats: list[list[str]] = [[] for _ in scripts]
    for posts in progress(list(zip(*(s.turns for s in scripts), strict=True)), "Chatting", "turns"):
        asked = [[*chat, post] for chat, post in zip(chats, posts, strict=True)]
        chats = [[*a, r.text] for a, r in zip(asked, chatbot.replies(asked), strict=True)]
    rows = [
        {"conversation": number, "post": post, "reply": reply, "sensible_and_specific": ""}
        for number, chat in enumerate(chats, 1)
        for post, reply in zip(chat[::2], chat[1::2], strict=True)
    ]
    write_csv(table, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model-file", default="zoo:concept_lm/chat/model")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--out", type=Path, default=Path("run/open_chat"))
    parser.set_defaults(data=Path())
    args = parser.parse_args()
    if not (table := args.out / "conversations.csv").exists():
        converse(args.model_file, table)
    folder = args.out / f"{args.split}-{args.turns}"
    turns = kept(folder / "turns.json", lambda: drawn(args, "conceptflow/chitchat"))
    ids, contexts, golds = map(list, zip(*turns, strict=True))
    base = read_checkpoint(str(own_model(args.model_file)))["base"]["name"]
    prompted = {"lm": base, "lm_instruction": PROMPT, "text_truncate": 160, "label_truncate": 48}
    makers = {
        "base": partial(answered, "zoo:concept_lm/instruct/model", contexts, **prompted),
        "model": partial(answered, args.model_file, contexts),
    }
    systems = {name: kept(folder / f"{name}.json", make) for name, make in makers.items()}
    systems["people"] = golds
    scored = compare(systems, golds, contexts=contexts, metrics=["judge"], conversations=ids)
    linker = Linker(open_graph("wordnet"))
    print("| Replies | `judge` | Gain | Words | New concepts | New words | Echoes |")
    print("|---" * 7 + "|")
    for name, replies in systems.items():
        pairs, gain = list(zip(contexts, replies, strict=True)), ""
        if test := scored[name].differences.get("judge"):
            gain = f"{test.difference:+.3f} ({test.interval[0]:+.3f} to {test.interval[1]:+.3f})"
        counts = [
            sum(len(words(reply)) for reply in replies),
            sum(len({*linker.link(r)} - {*linker.link(" ".join(c))}) for c, r in pairs),
            sum(len(content(r) - content(" ".join(c))) for c, r in pairs),
        ]
        means = " | ".join(f"{count / len(pairs):.1f}" for count in counts)
        echoed = sum(echoes(context[-1], reply) for context, reply in pairs) / len(pairs)
        print(f"| {name} | {scored[name]['judge']:.3f} | {gain} | {means} | {echoed:.1%} |")


if __name__ == "__main__":
    main()
