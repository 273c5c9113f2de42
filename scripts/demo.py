"""Train a tiny ConceptFlow for a minute on chats and WordNet, evaluate it, and let it reply.

Then the zoo's two offline models reply, and graph_chat answers from a model-written catalogue.

python scripts/demo.py FOLDER
"""

import sys
import tempfile
import warnings
from importlib.resources import files
from pathlib import Path

from parlai.scripts.train_model import TrainModel

from parlai_concepts import Chatbot
from parlai_concepts.serving.terminal import PROMPT, show

POSTS = [
    "What kind of music do you like?",
    "I am studying computer science.",
    "Do you like to dance?",
    "My family lives in a small town.",
    "I love to eat pizza with my friends.",
    "School has been hard this semester.",
]
UBUNTU_POSTS = [
    "My wireless card stopped working after the upgrade.",
    "How do I reinstall grub after installing windows?",
    "I have no sound from my headphones.",
]
QUESTIONS = [
    "What is the charging time of the Aero 13?",
    "And its weight?",
    "Which laptop has the lowest price?",
    "What is the warranty of the Pro?",
    "The Boulder.",
    "What is the charging time of the Hearth One?",
]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model_file = str(Path(tempfile.mkdtemp(prefix="", dir=folder), "model"))
    print("Training for a minute, then evaluating ...", flush=True)
    _, test = TrainModel.main(
        *("-m", "conceptflow", "--preset", "tiny", "--kg", "wordnet", "-t", "concept_demo"),
        *("-mf", model_file, "--max-train-time", "60", "--seed", "1", "--loglevel", "success"),
        *("--history-size", "1", "--text-truncate", "24", "--label-truncate", "24"),
        *("--two-hop", "frequency", "--two-hop-size", "30", "--validation-every-n-steps", "-1"),
        *("--validation-max-exs", "500", "--short-final-eval", "true"),
    )
    print(
        f"\nTest perplexity {test['ppl'].value():.1f} on {test['exs'].value():.0f} turns, "
        f"with {test['unk_rate'].value():.1%} unknown words."
    )
    chat(model_file, POSTS[:2], inference="topk", topk=5, beam_min_length=8, beam_block_ngram=2)
    print("\nA minute's training gives poor replies. The zoo's models trained for longer.")
    chat("zoo:conceptflow/chitchat/model", POSTS, inference="greedy")
    chat("zoo:mask_focus/ubuntu/model", UBUNTU_POSTS, inference="greedy")
    answer(str(files("parlai_concepts.models.graph_chat") / "example.csv"))


def answer(graph: str) -> None:
    """Without a network or a kept copy of its encoder, it says that it matches by words."""
    print("\ngraph_chat needs no training. It answers from a table that it has never seen.")
    print(f"\n{Path(sys.executable).with_name('parlai-concepts')} chat --kg {graph}\n", flush=True)
    with warnings.catch_warnings(record=True) as notes:
        chatbot, turns = Chatbot.load("zoo:graph_chat/base/model", kg=graph), list[str]()
    for note in notes:
        print(f"Note: {note.message}\n")
    for question in QUESTIONS:
        turns += [question, exchange(chatbot, question, turns)]


def chat(model_file: str, posts: list[str], **decoding: object) -> None:
    chatbot = Chatbot.load(model_file, **decoding)
    print(f"\n{Path(sys.executable).with_name('parlai')} interactive -mf {model_file}\n")
    for post in posts:
        exchange(chatbot, post, [])


def exchange(chatbot: Chatbot, post: str, history: list[str]) -> str:
    reply = chatbot.reply(post, history)
    print(PROMPT + post)
    show(reply.text, chatbot.explain(reply, post))
    return reply.text


if __name__ == "__main__":
    main(Path(sys.argv[1]))
