"""`-m suggest`, from a log's file to suggestions, updates and a packed model."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import ROOT, evaluate, load, train
from tickets import NAMES, PROBLEMS, tickets, write_encoder, write_tickets

from concept_io import InputError
from parlai_agents.commands import main
from parlai_concepts import Chatbot
from parlai_concepts.checkpoint import read_checkpoint, write_checkpoint
from parlai_concepts.models.suggest import building, index
from parlai_concepts.models.suggest.config import SuggestConfig
from parlai_concepts.models.suggest.ranking import query_of
from parlai_concepts.models.suggest.reader import Reader, words_of
from parlai_concepts.models.suggest.suggester import stored_in
from parlai_concepts.support.slots import SLOT

SECRET = ["the zebra ate my violin, signed xylophonist", "Quantum marmalade will mend it."]
LOG = tickets(150) | {"T-secret": SECRET}
FIXTURE = ROOT / "tests/fixtures/suggest_v1"


def flags(source, encoder):
    task = ("-t", "dialog_file", "--dialog-source", source, "--dialog-speaker", "agent")
    task += ("--dialog-split", "none", "--reply-metrics", "none")
    return ("-m", "suggest", *task, "--encoder", encoder, "-vme", 2)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suggest")
    log, encoder = write_tickets(folder / "log.csv", LOG), write_encoder(folder / "encoder")
    train(*flags(log, encoder), "-mf", (model := folder / "run/model"))
    return SimpleNamespace(log=log, encoder=encoder, model=model, chatbot=Chatbot.load(model))


@pytest.fixture
def model(built, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(built.model.parent, tmp_path / "run") / "model"


def suggestions(chatbot, text, history=()):
    return chatbot.reply(text, history).details["suggestions"]


def update(capsys, model, *more):
    capsys.readouterr()
    main(["update_replies", "-mf", str(model), *map(str, more), "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("stored", ["plain", "int8"])
def test_an_archive_of_either_engine_serves_both(built, stored, tmp_path, monkeypatch):
    monkeypatch.setenv("PARLAI_CONCEPTS_CACHE", str(tmp_path))
    train(*flags(built.log, built.encoder), "--engine", stored, "-mf", tmp_path / "model")
    assert len(list(tmp_path.glob("engines/*/*.onnx"))) == (stored == "int8")
    for engine in ("plain", "int8"):
        chatbot = Chatbot.load(tmp_path / "model", engine=engine)
        assert chatbot._speaker.pipeline.reader.encoder.in_int8(False) == (engine == "int8")
        for problem in list(PROBLEMS)[:5]:
            assert PROBLEMS[problem] in chatbot.reply(f"please help, {problem}").text


def test_the_words_that_replies_share_are_those_of_their_texts_without_slots(built):
    ranker = built.chatbot._speaker.pipeline.suggester.ranker
    pool = ranker.retrieve(query_of(ranker.archive, ranker.archive.replies[0]))
    words = [set(words_of(SLOT.sub("", text))) for text in pool.texts]
    dice = [[2 * len(a & b) / (len(a) + len(b)) for a in words] for b in words]
    assert any(map(SLOT.search, pool.texts))
    torch.testing.assert_close(pool.same_words, torch.tensor(dice))


@pytest.mark.parametrize("problem", list(PROBLEMS)[:5])
def test_the_best_suggestion_answers_the_problem_and_names_its_source(built, problem):
    reply = built.chatbot.reply(f"please help, {problem}")
    best, *others = found = reply.details["suggestions"]
    assert reply.text == best["text"] and best["text"].startswith(f"Hi [name]. {PROBLEMS[problem]}")
    assert LOG[best["source"]][0] == best["source_message"] and problem in best["source_message"]
    assert len(others) == 2 and not [one for one in others if PROBLEMS[problem] in one["text"]]
    assert 1 >= best["score"] > 0.5 > others[0]["score"] >= others[1]["score"] >= 0
    assert not [word for word in [*NAMES, "*", "^", "Rosalind"] if word in str(found)]


def test_slots_are_filled_from_this_conversation(built):
    history = ["hello, my name is Ines", "How can we help?"]
    best = suggestions(built.chatbot, "my departure is delayed on UA 77, flight 77", history)[0]
    assert best["text"].startswith("Hi Ines. We are sorry that 77 is running late.")
    assert "that [flight] is" in built.chatbot.reply("my departure is delayed").text


def test_the_deciding_words_are_those_whose_absence_lowers_the_score(built):
    words = ["um", "honestly", "suitcase"]
    best = suggestions(built.chatbot, " ".join(words), ())[0]
    assert best["words"] == ["suitcase"]
    assert best["text"] not in [
        one["text"] for one in suggestions(built.chatbot, "um honestly")[:1]
    ]


@pytest.mark.parametrize("text", ["", "completely unrelated gibberish", "@someone"])
def test_it_is_silent_when_nothing_is_close(built, text):
    reply = built.chatbot.reply(text)
    assert (reply.text, reply.details) == ("", {"suggestions": []})
    assert built.chatbot.explain(reply) == ["No past conversation is close to this one."]


def test_a_blocked_phrase_bars_a_reply(built, tmp_path):
    (blocked := tmp_path / "blocked.txt").write_text("Baggage desk\n")
    chatbot = Chatbot.load(built.model, beam_block_list_filename=str(blocked), suggestions=9)
    assert "baggage" not in " ".join(s["text"] for s in suggestions(chatbot, "my suitcase is lost"))


def test_the_agent_ranks_label_candidates_and_agrees_with_the_library(built):
    agent, answers = load(built.model, rank_candidates=True), list(PROBLEMS.values())[:5]
    for problem, answer in zip(PROBLEMS, answers, strict=False):
        signed = [f"Hi Bo. {text} ^Zed" for text in answers]
        agent.observe({"text": problem, "label_candidates": signed, "episode_done": True})
        act = agent.act()
        assert answer in act["text_candidates"][0]
        assert act["suggestions"] == suggestions(built.chatbot, problem)


def test_eval_model_reports_how_often_it_answers_and_feeds_a_study(built, tmp_path):
    problems = ["my suitcase is lost", "i want a refund", "i want a refund now", "unheard of"]
    log = write_tickets(tmp_path / "test.csv", {n: [p, "Sorry."] for n, p in enumerate(problems)})
    logs, study = tmp_path / "suggest.jsonl", tmp_path / "study"
    report = evaluate("-mf", built.model, *flags(log, "")[2:-4], "-bs", 3, "--world-logs", logs)
    assert (report["exs"], float(report["answered"])) == (4, 0.75)
    main(["human_eval_prepare", "--study", str(study), "--hyp", str(logs), "--contexts", "3"])
    assert b"Money returns" in (study / "study.sqlite").read_bytes()


def test_a_removed_conversation_leaves_no_trace(built, model, capsys):
    assert suggestions(built.chatbot, "a zebra ate my violin")[0]["source"] == "T-secret"
    shutil.copy(model, f"{model}.init")  # as a killed build leaves it
    assert update(capsys, model, "--remove", "T-secret")["conversations"] == 150
    for path in model.parent.iterdir():
        for trace in (b"T-secret", b"zebra", b"xylophonist", b"marmalade"):
            assert trace not in path.read_bytes(), path
    order = stored_in(read_checkpoint(model))[1].names
    rest = [(name, building.Conversation(LOG[name], [1])) for name in order]
    never = building.build(Reader(str(built.encoder), False), rest, SuggestConfig(), "")["past"]
    left = read_checkpoint(model)["past"]
    assert left.pop("cleaner") == never.pop("cleaner")
    vectors = [past["archive"].pop("vectors").float() for past in (left, never)]
    torch.testing.assert_close(*vectors, atol=2, rtol=0)
    torch.testing.assert_close(left["archive"], never["archive"])
    torch.testing.assert_close(
        left["bridge"]["concepts"], never["bridge"]["concepts"], atol=0.02, rtol=0
    )


def test_the_teams_phone_number_goes_with_the_last_reply_that_had_it(model, capsys, tmp_path):
    names = [name for name, (_, reply) in LOG.items() if "7300" in reply]
    (listed := tmp_path / "ids.txt").write_text("\r\n".join(names), "utf-8-sig")
    assert b"4337300" in model.read_bytes()
    assert update(capsys, model, "--remove-listed", listed)["removed"] == len(names)
    assert b"4337300" not in model.read_bytes()


def test_adding_encodes_only_the_new_and_replaces_a_grown_ticket(
    model, capsys, tmp_path, monkeypatch
):
    new = {
        "N1": ["quantum quantum", "Hi Ulla. Try the violin. *TJH"],
        "T1": [*LOG["T1"], "ok", "Bye."],
    }
    new["T2"] = ["another ticket with this id", "Both are kept."]
    read, encoded = Reader.read, []
    monkeypatch.setattr(
        Reader, "read", lambda s, texts, *a: encoded.extend(texts) or read(s, texts, *a)
    )
    done = update(capsys, model, "--add", write_tickets(tmp_path / "new.csv", new))
    assert (done["added"], done["replaced"], done["conversations"], len(encoded)) == (2, 1, 153, 8)
    found = {one["source"]: one["text"] for one in suggestions(Chatbot.load(model), "quantum")}
    assert found["N1"] == "Hi [name]. Try the violin."


@pytest.mark.parametrize(
    ("gone", "message"),
    [(["T1", "T999"], "no conversation .T999"), (list(LOG)[10:], "only 10 conversations would be")],
)
def test_a_refused_update_changes_nothing(model, gone, message):
    before = model.read_bytes()
    with pytest.raises(InputError, match=message):
        building.update(str(model), [], gone)
    assert model.read_bytes() == before


def test_an_interrupted_update_leaves_the_old_model(model, monkeypatch):
    def interrupted(content, file):
        file.write(b"half")
        raise KeyboardInterrupt

    before = {path: path.read_bytes() for path in model.parent.iterdir()}
    monkeypatch.setattr(torch, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        building.update(str(model), [], ["T1"])
    assert {path: path.read_bytes() for path in model.parent.iterdir()} == before


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (tickets(20), "has 20 conversations .* needs 30 or more; export"),
        ({n: [turns[0]] for n, turns in LOG.items()}, "no post with a response"),
        ({n: [turns[0], "^Davina"] for n, turns in LOG.items()}, "no reply of an agent"),
    ],
)
def test_a_log_that_cannot_serve_is_refused(built, tmp_path, log, message):
    with pytest.raises(InputError, match=message):
        train(
            *flags(write_tickets(tmp_path / "log.csv", log), built.encoder), "-mf", tmp_path / "m"
        )
    assert not (tmp_path / "m").exists()


def test_a_second_build_does_not_bring_removed_conversations_back(built, model):
    with pytest.raises(InputError, match="already built; change it with"):
        train(*flags(built.log, built.encoder), "-mf", model)


def test_a_missing_or_different_encoder_is_named(built, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="built with another encoder"):
        Chatbot.load(built.model, encoder=str(write_encoder(tmp_path / "other", seed=1)))
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *args: 1 / 0)
    with pytest.raises(InputError, match=r"could not be fetched .* a folder with a copy of it"):
        train(*flags(built.log, "nobody/nothing"), "-mf", tmp_path / "model")


def test_tuning_brings_messages_and_their_replies_together(built, tmp_path):
    def right(model):
        reader = Chatbot.load(model)._speaker.pipeline.reader
        asked, answered = (reader.read(list(t)).float() for t in (PROBLEMS, PROBLEMS.values()))
        return int(((asked @ answered.T).argmax(1) == torch.arange(len(PROBLEMS))).sum())

    train(
        *flags(built.log, built.encoder),
        "-mf",
        tmp_path / "m",
        "-tstep",
        120,
        "-lr",
        0.03,
        "-bs",
        8,
    )
    assert right(built.model) <= 3 and right(tmp_path / "m") >= 5


def test_the_librarys_index_finds_what_a_full_search_finds(built, monkeypatch):
    archive = stored_in(read_checkpoint(built.model))[1]
    exact = index.Index(archive)
    monkeypatch.setattr(index, "EXACT_UP_TO", 0)
    monkeypatch.setattr(index, "_PROBED", 6)
    clustered = index.Index(archive)
    for reply in archive.replies[::15]:
        context = index.blended(*query_of(archive, reply)[:2])[0]
        assert set(clustered.by_meaning(context, 3)) <= set(exact.by_meaning(context, 8))
    rare = np.array([archive.columns[word] for word in ("my", "xylophonist")])
    assert archive.turns[exact.by_words(rare, 5)[0]] == SECRET[1]


def test_packing_says_what_it_holds_and_checks_the_replies(built, tmp_path, capsys):
    command = ["pack_model", "-mf", str(built.model), "--out", str(out := tmp_path / "packed")]
    with pytest.raises((InputError, SystemExit)) as refusal:
        main(command)
    assert "800-433-7300" in f"{refusal.value}{capsys.readouterr().err}"
    (listed := tmp_path / "words.txt").write_text("baggage desk")
    main([*command, "--private-words", "drop", "--drop-words", str(listed)])
    assert "past replies word for word" in capsys.readouterr().out
    assert "past replies word for word" in (out / "README.md").read_text()
    cleaner, archive = stored_in(read_checkpoint(out / "model"))
    held = " ".join([*archive.turns, *archive.words, *archive.names, *cleaner.standing])
    assert not [
        word for word in ("7300", "baggage", "xylophonist", "T1", "bring a") if word in held
    ]
    packed = Chatbot.load(out / "model", encoder=str(built.encoder))
    assert "Small pets" in packed.reply("can i bring a dog").text
    with pytest.raises(InputError, match="is packed"):
        building.update(str(out / "model"), [], ["1"])


def test_a_stored_model_of_version_1_answers_and_takes_updates(tmp_path):
    model, encoder = shutil.copy(FIXTURE / "model", tmp_path), str(FIXTURE / "encoder")
    best = suggestions(Chatbot.load(model, encoder=encoder), "i want a refund")[0]
    assert "Money returns" in best["text"] and "refund" in tickets(40)[best["source"]][0]
    new = [("N1", building.Conversation(SECRET, [1]))]
    assert building.update(model, new, ["T1"], encoder).conversations == 40


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda past: past.update(version=2), "version 2, which needs a newer"),
        (lambda past: past["archive"]["bags"].fill_(10**6), "damaged"),
        (lambda past: past["archive"].update(vectors=torch.zeros(3, 48)), "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(model, damage, message):
    damage((checkpoint := read_checkpoint(model))["past"])
    write_checkpoint(checkpoint, "suggest", model)
    with pytest.raises(InputError, match=message):
        Chatbot.load(model)
