"""The zoo's model with its real encoder, and the sources that it is trained on."""

import importlib
import re
from itertools import islice
from random import Random

import pytest
from helpers import ROOT, train
from walks import PRODUCTS, TRIPLES, write_catalogue

import zoo
from concept_io import Unavailable
from parlai_concepts import Chatbot
from parlai_concepts.nn.encoder import DEFAULT_ENCODER, encoder_files
from parlai_concepts.walking.scoring import SUBJECT

SCRIPTS = ROOT / "scripts/graph_chat"


@pytest.fixture(scope="module")
def chatbot(tmp_path_factory):
    try:
        encoder_files(DEFAULT_ENCODER)
    except Unavailable:
        pytest.skip("the hub is out of reach")
    graph = write_catalogue(
        tmp_path_factory.mktemp("zoo"), [("Volt Lite", "Max rider weight", "110 kg")]
    )
    return Chatbot.load("zoo:graph_chat/base/model", kg=graph)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("Where is the maker of the Volt Pro based?", ["Netherlands"]),
        ("How long do I have to leave the Volt Pro plugged in?", ["5 hours"]),
        ("How heavy is the Volt Lite?", ["17.2"]),
        ("how much is a zip s1", ["$449"]),
        ("How many products does Urbane make?", ["3"]),
        ("Is the Zip S1 made by Voltra?", ["no"]),
        ("What is your cheapest moped?", ["CityFold 20"]),
        ("How long does the Trail Pro take to charge?", []),
        ("What is the top speed of the Volt Pro?", []),
    ],
)
def test_it_answers_questions_that_do_not_name_their_relations(chatbot, question, answers):
    details = chatbot.reply(question).details
    assert details["answers"] == answers
    assert set(map(tuple, details["evidence"])) <= set(TRIPLES)


@pytest.mark.slow
def test_tuning_teaches_a_wording_and_does_not_make_it_the_answer_to_everything(chatbot, tmp_path):
    lines = [f"whats the damage for a {name}\t{row[2]}\n" for name, row in PRODUCTS.items()]
    (tmp_path / "questions.tsv").write_text("question\tanswer\n" + "".join(lines[:-1]))
    task = ("-t", "graph_questions", "--questions", tmp_path / "questions.tsv")
    model = ("-m", "graph_chat", "--kg", write_catalogue(tmp_path), "-mf", tmp_path / "model")
    train(*model, *task, "-tstep", 20, "-veps", 100)
    questions = ["whats the damage for a Kids Helmet", "how heavy is the Kids Helmet"]
    questions += ["what is the warranty of the Kids Helmet"]
    replies = Chatbot.load(tmp_path / "model").replies([[question] for question in questions])
    assert [reply.details["answers"] for reply in replies] == [["$35"], ["0.21"], []]
    assert not chatbot.reply(questions[0]).details["answers"]


def test_the_entry_is_small_and_has_the_card_beside_its_sources():
    entry = zoo.entries()["graph_chat/base"]
    assert entry.size <= 10e6
    assert (entry.home / zoo.CARD).read_text() == (SCRIPTS / "card.md").read_text()


def test_the_sources_give_the_same_lessons_for_a_seed_and_none_about_football(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    domains, properties = importlib.import_module("domains").read_domains()
    lessons = importlib.import_module("questions").lessons
    first, second = (list(islice(lessons(domains, properties, Random(3)), 300)) for _ in range(2))
    assert first == second
    assert all(lesson.right and lesson.right <= set(lesson.paths) for lesson in first)
    assert sum(SUBJECT in lesson.question for lesson in first) > 250
    for source in (SCRIPTS / "sources").glob("*.txt"):
        assert not re.search("football|soccer|plays for|plays at|goalkeeper", source.read_text())
