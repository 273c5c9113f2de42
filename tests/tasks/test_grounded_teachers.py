"""The files here are model-written, in the published layouts."""

import gzip
import json
import zipfile

import pytest
from teaching import served, teacher, write

from concept_io import InputError
from kg import Graph
from parlai_concepts.metrics import EntityF1, Example, Grounds, KvretEntities, PathRecall
from tasks.__main__ import main as build_graph

ENTITIES = {
    "time": ["7pm", "9am"],
    "date": ["monday", "friday"],
    "temperature": ["60f", "80f"],
    "weather_attribute": ["rain"],
    "poi": [{"address": "12 Elm Ave", "poi": "Blue Cup", "type": "gas station"}],
}
EVENT = {"event": "chess", "time": "7 pm", "date": "monday", "room": "-", "party": "-"}
TABLES = {
    "schedule": [EVENT, EVENT | {"time": "9 am", "date": "friday"}],
    "weather": [
        {"location": "leeds", "today": "monday", "friday": "rain, low of 60F, high of 80F"}
    ],
    "navigate": [{"poi": "Blue Cup", "poi_type": "gas station", "traffic_info": "slow"}],
}
TURNS = {
    "schedule": ["When is chess? ", "Monday at 7 PM.", "", "Pardon?", "Thanks", "Bye", "Go"],
    "weather": ["And Friday?", "Rain, 60-80F"],
    "navigate": ["I need fuel", "Go to Blue Cup"],
}
FACTS = [
    ["chess|time|7 pm", "chess|date|monday", "chess|second time|9 am", "chess|second date|friday"],
    None,
    ["today|is|monday", "leeds|friday|rain", "leeds|friday low|60F", "leeds|friday high|80F"],
    ["Blue Cup|type|gas station", "Blue Cup|traffic|slow"],
]
GOLD = """#schedule#
0 chess time 7pm
1 when is chess ?\tmonday at 7pm\t['7pm']
2 thanks\tbye\t[]

#weather#
1 and friday ?\train , 60f - 80f\t['rain', '60f', '80f']

#navigate#
1 i need fuel\tgo to blue_cup\t['blue_cup']
"""


@pytest.fixture
def kvret(tmp_path):
    authors, convlab = [], []
    for domain, turns in TURNS.items():
        scenario = {"kb": {"items": TABLES[domain]}, "task": {"intent": domain}}
        authors.append(
            {"dialogue": [{"data": {"utterance": t}} for t in turns]} | {"scenario": scenario}
        )
        said = [{"utterance": text, "db_results": {domain: TABLES[domain]}} for text in turns]
        convlab.append({"data_split": "train", "domains": [domain], "turns": said})
    (tmp_path / "kvret_dev_public.json.gz").write_bytes(gzip.compress(json.dumps(authors).encode()))
    (tmp_path / "kvret_test_public.json").write_text(json.dumps(authors, indent=1))
    (tmp_path / "kvret_entities.json").write_text(json.dumps(ENTITIES))
    (tmp_path / "dev.txt").write_text(GOLD)
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data/dialogues.json", json.dumps(convlab))
    return "--kvret-source", tmp_path


def scored(source, responses):
    for response in responses:
        source.act()
        source.observe(response if isinstance(response, dict) else {"text": response})
    return {name: metric.value() for name, metric in source.report().items()}


@pytest.mark.parametrize("datatype", ["train:ordered", "valid", "test"])
def test_kvret_is_the_same_in_each_layout(kvret, datatype):
    messages = served("kvret", datatype, *kvret)
    assert [m["text"] for m in messages] == [
        "When is chess?",
        "Thanks",
        "And Friday?",
        "I need fuel",
    ]
    assert [m.get("facts") and list(map("|".join, m["facts"])) for m in messages] == FACTS
    assert not any("facts" in m for m in served("kvret", datatype, *kvret, "--dialog-facts", "no"))


def test_entity_f1_on_a_worked_example(kvret):
    replies = ["At 7 pm on Monday", "Bye at 9am", "Rain", "The blue cup: slow, at 12 Elm Avenue"]
    report = scored(teacher("kvret", "valid", *kvret, "--dialog-facts", "no"), replies)
    # Right, wrong and missed: 1 1 0, no gold entity, 1 0 2, and 1 2 0 with the table's `slow`.
    each = {"schedule": 2 / 3, "weather": 2 / 4, "navigate": 2 / 4}
    assert {domain: report[f"entity_f1_{domain}"] for domain in each} == pytest.approx(each)
    assert report["entity_f1"] == pytest.approx(sum(each.values()) / 3)
    assert report["entity_f1_micro"] == 6 / 11
    assert report["unsupported_entities"] == 1 / 6  # the address
    assert "bleu_4" in report and "judge" not in report
    derived = scored(teacher("kvret", "test", *kvret, "--reply-metrics", "grounding"), replies)
    assert derived["entity_f1_schedule"] == 1 and "bleu_4" not in derived
    with pytest.raises(InputError, match="each have an entity_f1"):
        scored(teacher("kvret", "test", *kvret, "--reply-metrics", "grounding,ubuntu"), replies)


def test_the_normaliser_is_no_more_lenient_than_the_published_one():
    entities = KvretEntities(["60f", "80f", "7pm", "dominos", "3_miles", "gas station"])
    assert entities.tokens("Gas stations, 60-80F") == ["gas_station", ",", "60f", "-", "80f"]
    reply = "Domino's is 3 mile away at 7 p.m., in 60 degrees or 80 F"
    example = Example(reply, "", grounds=Grounds(entities=sorted(entities.listed)))
    assert EntityF1.report([EntityF1(entities).observe(example)])["entity_f1"] == 0


def test_bad_kvret_files_are_named(kvret):
    folder = kvret[1]
    (folder / "dev.txt").write_text(GOLD.replace("2 thanks\tbye\t[]\n", ""))
    with pytest.raises(InputError, match=r"dev\.txt: does not have the dialogues and turns"):
        teacher("kvret", "valid", *kvret)
    (folder / "kvret_test_public.json").write_text('[\n{"dialogue": []}]')
    with pytest.raises(InputError, match=r"public\.json:2: .* it has no 'scenario'"):
        teacher("kvret", "valid", *kvret)
    with pytest.raises(InputError, match="expected kvret_train_public"):
        teacher("kvret", "valid", "--kvret-source", folder / "dev.txt")


@pytest.mark.slow
def test_the_real_references_meet_the_published_entities(real_data):
    if not (folder := real_data.parent / "grounded" / "kvret").is_dir():
        pytest.skip("KVRET is not in ../shared/data")
    flags = ("--kvret-source", folder, "--reply-metrics", "grounding")
    labels = [message["eval_labels"][0] for message in served("kvret", "valid", *flags)]
    assert len(labels) == 777
    assert scored(teacher("kvret", "valid", *flags), labels)["entity_f1"] > 0.99


WROTE, GENRE = ["Salt Road", "written_by", "Ana Reyes"], ["Salt Road", "has_genre", "Sea Saga"]
OTHER = ["Iron Tide", "written_by", "Bo Quill"]


def chat(sender, text):
    return {"type": "chat", "sender": sender, "message": text}


def chose(sender, *steps):
    return {"type": "action", "sender": sender, "metadata": {"path": [0.5, steps, "in words"]}}


def walks(path, count=1):
    events = [
        chose("assistant", ["Ana Reyes", "~written_by", "Salt Road"], GENRE),
        {"type": "action", "sender": "user", "metadata": {"text": "still there?"}},
        chat("assistant", "Salt Road,"),
        chat("assistant", "a Sea Saga"),
        chose("user", ["Salt Road", "written_by", "Ana Reyes"]),
        chat("user", "So she wrote that"),
        chat("assistant", "Yes"),
    ]
    openings = (chat("user", f"Ana Reyes? {path.stem} {n}") for n in range(count))
    return write(
        path, [["Messages", "User Rating"], *([json.dumps([o, *events]), "{}"] for o in openings)]
    )


def triples(task, source):
    build_graph([task, str(source), str(out := source.parent / "graph")])
    graph = Graph(out)
    return sorted(list(graph.triple(number)) for number in range(graph.num_triples))


@pytest.fixture
def opendialkg(tmp_path):
    (folder := tmp_path / "data").mkdir()
    walks(folder / "opendialkg.csv")
    rows = [WROTE, GENRE, OTHER, ["", "has_genre", "Blank"]]
    rows += [[tail, f"~{relation}", head] for head, relation, tail in rows]
    (folder / "opendialkg_triples.txt").write_text("".join("\t".join(r) + "\n" for r in rows))
    return "--opendialkg-source", folder, "--dialog-split", "none"


def test_paths_teach_in_the_stored_direction(opendialkg):
    messages = served("opendialkg", "train:ordered", *opendialkg)
    assert {m["labels"][0]: m.get("paths") for m in messages} == {
        "Salt Road,\na Sea Saga": [[WROTE, GENRE]],
        "So she wrote that": [[WROTE]],
        "Yes": None,
    }
    assert triples("opendialkg", opendialkg[1]) == [OTHER, GENRE, WROTE]


@pytest.mark.parametrize("datatype", ["valid", "test:stream", "train:evalmode"])
def test_no_message_of_an_evaluation_shows_a_path(opendialkg, datatype):
    source = teacher("opendialkg", datatype, *opendialkg)
    for _ in range(3):
        message = source.act()
        source.observe({"text": "Iron Tide", "walked": [[OTHER]]})
        assert "written_by" not in repr([dict(message), vars(message), source.opt])
    assert source.report()["path_recall_5"].value() == 0


def test_recall_reads_the_walked_paths_or_else_those_of_the_concepts(opendialkg):
    responses = [
        {"text": "Salt Road is a Sea Saga", "walked": [[WROTE], [WROTE], [OTHER], [WROTE, GENRE]]},
        {"text": "Thank you, Bo Quill"},
        {"text": "", "concepts": [{"path": []}, {"path": [[part.upper() for part in WROTE]]}]},
    ]
    report = scored(teacher("opendialkg", "valid", *opendialkg), responses)
    assert (report["path_recall_1"], report["path_recall_5"]) == (0.5, 1)
    assert report["unsupported_entities"] == 1 / 3
    assert "path_recall_1" not in scored(teacher("opendialkg", "valid", *opendialkg), "abc")


@pytest.mark.parametrize(
    ("path", "reaches"),
    [
        ([["Salt Road", "edited_by", "Ana Reyes"]], True),
        ([["Salt Road", "has_genre", "Sea Saga"]], False),
        ([["Ana Reyes", "knows", "Bo Quill"], ["Salt Road", "praised_by", "Bo Quill"]], True),
        ([["Salt Road", "edited_by", "Ana Reyes"], GENRE], False),
    ],
)
def test_another_path_may_reach_the_same_entity(path, reaches):
    grounds = Grounds(paths=[[WROTE]], ends=["Salt Road"], walked=[path])
    context = ("I like a Sea Saga", "Salt Road too" * (path == [GENRE]), "and Ana Reyes")
    report = PathRecall.report([PathRecall().observe(Example("", "", context, grounds=grounds))])
    assert (report["path_recall_1"], report["path_end_recall_1"]) == (0, reaches)


def test_a_part_of_opendialkg_is_carved_and_its_graph_gains_the_paths(tmp_path):
    (folder := tmp_path / "data").mkdir()
    walks(folder / "valid.csv", 40), walks(folder / "test.csv", 3)
    posts = [
        {m["text"] for m in served("opendialkg", split, "--opendialkg-source", folder)}
        for split in ("train", "valid", "test")
    ]
    train, valid, test = ({t for t in texts if t[-1].isdigit()} for texts in posts)
    assert test == {f"Ana Reyes? test {n}" for n in range(3)}
    assert valid and train ^ valid == {f"Ana Reyes? valid {n}" for n in range(40)}
    with pytest.raises(SystemExit, match="has no graph; expected opendialkg_triples"):
        triples("opendialkg", folder)
    (folder / "entity2id.txt").write_text("2\niron tide\t0\nbo quill\t1\n")
    (folder / "relation2id.txt").write_text("1\n~written_by\t0\n")
    (folder / "opendialkg_entities.txt").write_text("Iron Tide\nBo Quill\n")
    (folder / "test2id.txt").write_text("1\n1\t0\t0\n")
    assert triples("opendialkg", folder) == [OTHER, GENRE, WROTE]
    write(folder / "test.csv", [["Messages"], ["[]"], ['[{"type": "chat"}]']])
    with pytest.raises(InputError, match=r"test\.csv:3: .* it has no 'sender'"):
        teacher("opendialkg", "test", "--opendialkg-source", folder)


def test_kdconv_serves_its_triples_as_paths_and_never_as_facts(tmp_path):
    used = {"film": ["青山", "导演", "林远"], "travel": ["白塔", "Information", "塔" * 600]}
    for domain, triple in used.items():
        (folder := tmp_path / "data" / domain).mkdir(parents=True)
        (folder / f"kb_{domain}.json").write_text(json.dumps({triple[0]: [triple, triple]}))
        attrs = [dict(zip(["name", "attrname", "attrvalue"], triple, strict=True))]
        for split in ("train", "dev", "test"):
            messages = [{"message": f"{triple[0]}{split}"}, {"message": "知道", "attrs": attrs}]
            (folder / f"{split}.json").write_text(json.dumps([{"messages": messages}]))
    flags, cut = (
        ("--kdconv-source", tmp_path / "data"),
        [[*t[:2], t[2][:500]] for t in used.values()],
    )
    training, valid = (served("kdconv", split, *flags) for split in ("train:ordered", "valid"))
    assert [m["paths"] for m in training] == [[[triple]] for triple in cut]
    assert [m["text"] for m in valid] == ["青山dev", "白塔dev"]
    assert not any({"facts", "paths"} & set(m) for m in valid) and "facts" not in training[0]
    assert triples("kdconv", flags[1]) == sorted(cut)
