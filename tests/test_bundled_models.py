"""The models inside the package, against their cards."""

import codecs
import gzip
import json
import re
from collections import Counter
from itertools import islice

import pytest
from helpers import ROOT
from parlai.core.params import ParlaiParser

import zoo
from concept_io import tokenize
from parlai_agents.chat import Chatbot
from parlai_agents.mask_focus._bank import read_bank
from parlai_agents.packing._card import _literal
from parlai_agents.training import conversations

TASKS = {
    "conceptflow/chitchat": "concept_demo",
    "conceptflow/reddit": "reddit_conceptnet --reddit-test {data}/reddit/ccm_pairs/test.jsonl.gz",
    "mask_focus/ubuntu": "ubuntu_dialogs --ubuntu-source {data}/ubuntu/dialogues",
}
SLURS = codecs.decode(
    "avttre avttn snttbg snt xvxr puvax fcvp genaal ergneq qlxr phag", "rot13"
).split()


@pytest.fixture(params=TASKS)
def bundled(request):
    if request.param == "conceptflow/reddit":
        request.getfixturevalue("real_data")  # for its graph
    return zoo.entries()[request.param], Chatbot.load(f"zoo:{request.param}/model")


def test_a_card_has_the_replies_of_its_model_which_knows_no_slur(bundled):
    entry, chatbot = bundled
    card = (entry.home / zoo.CARD).read_text()
    assert entry.size <= 10_000_000 and len(entry.samples) >= 8
    for post, reply in entry.samples:
        assert chatbot.reply(post).text == reply
        assert f"| {_literal(post)} | {_literal(reply)} |" in card

    slurs = {slur + ending for slur in SLURS for ending in ("", "s")}
    assert slurs.isdisjoint(
        token for word in chatbot.agent.dict.tok2ind for token in tokenize(word)
    )
    if entry.agent == "conceptflow":
        assert slurs & set(chatbot.agent.knowledge.retriever.graph.concepts)
        subgraph = chatbot.subgraph(" ".join(["an ethnic slur, a homosexual, an insult", *SLURS]))
        assert subgraph["one_hop"]
        assert slurs.isdisjoint(subgraph["zero_hop"] + subgraph["one_hop"] + subgraph["two_hop"])


def test_most_replies_to_200_test_posts_are_distinct(bundled, request):
    entry, chatbot = bundled
    task = TASKS[entry.name]
    data = request.getfixturevalue("real_data").parent if "{data}" in task else None
    flags = ["-t", *(word.format(data=data) for word in task.split())]
    chats = conversations(ParlaiParser().parse_args(flags), "test")
    replies = chatbot.replies([chat.turns[:1] for chat in islice(chats, 200)])
    assert len(replies) == 200
    assert len({reply.text for reply in replies}) >= 120


def test_the_ubuntu_model_knows_none_of_the_busiest_nicknames(ubuntu):
    with gzip.open(ubuntu / "dialogues/train.jsonl.gz", "rt", encoding="utf-8") as lines:
        speakers = Counter(
            m["from"].lower() for line in lines for m in json.loads(line)["messages"]
        )
    ordinary = {"cast", "computer", "gdb", "meet", "modifier", "sw", "whoever", "xorg"}
    nicknames = {name for name, _ in speakers.most_common(300)} - ordinary
    home = zoo.entries()["mask_focus/ubuntu"].home
    dictionary = [line.split("\t")[0] for line in (home / "model.dict").read_text().splitlines()]
    for listed in (dictionary, read_bank(home / "model.bank.tsv")):
        words = set(map(str.lower, listed))
        assert "grub" in words
        assert not words & nicknames


@pytest.mark.parametrize("page", ["README.md", "docs/serving.md"])
def test_the_python_examples_run(page, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec(code, {})
    assert "'music'" in capsys.readouterr().out.splitlines()[-1]
