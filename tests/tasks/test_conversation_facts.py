import json
from typing import ClassVar

import pytest
import torch
from helpers import train, write_jsonl
from parlai.core.agents import Agent, register_agent
from parlai.core.message import Message
from parlai.core.torch_agent import TorchAgent
from parlai.core.worlds import create_task
from teaching import served, teacher, write

from concept_io import InputError

LAMP, DESK = [["order 5", "item", "lamp"], ["lamp", "price", "20"]], [["order 6", "item", "desk"]]
CHATS = {"a": ["Where is it?", "Soon", "Thanks", "Bye"], "b": ["Hello", "Hi"], "c": ["Oh", "Yes"]}
FACTS = {"a": LAMP, "b": DESK}
EXPECTED = {"Where is it?": LAMP, "Thanks": None, "Hello": DESK, "Oh": None}
RECORDS = [{"id": n, "messages": turns, "facts": FACTS.get(n)} for n, turns in CHATS.items()]
LOG = [(n, "ua"[i % 2], text) for n, turns in CHATS.items() for i, text in enumerate(turns)]
ROWS = [("Conversation ID", "Head", "Relation", "Tail")] + [
    (name, *fact) for name, facts in FACTS.items() for fact in facts
]


def flags(path, *more):
    return "--dialog-source", path, "--dialog-split", "none", *more


def facts(path, *more):
    return {m["text"]: m.get("facts") for m in served("dialog_file", "valid", *flags(path, *more))}


def test_facts_come_from_a_key_or_a_column(tmp_path):
    assert facts(write_jsonl(tmp_path / "a.jsonl", RECORDS)) == EXPECTED
    rows = [(json.dumps(FACTS[n]) if n in FACTS else "", json.dumps(CHATS[n])) for n in CHATS]
    assert facts(write(tmp_path / "a.csv", [("Facts", "messages"), *rows])) == EXPECTED
    other = write(tmp_path / "b.csv", [("KB", "messages"), *rows])
    assert facts(other, "--dialog-facts-column", "kb") == EXPECTED
    with pytest.raises(InputError, match="has no facts under 'kg'"):
        facts(other, "--dialog-facts-column", "kg")
    pair = {"post": "How much?", "response": "20", "facts": [["lamp", "price", 20]]}
    assert facts(write_jsonl(tmp_path / "pair.json", [pair])) == {"How much?": LAMP[1:]}


def test_any_row_of_a_log_may_bring_facts(tmp_path):
    header = ("ticket", "speaker", "text", "facts")
    rows = [(*row, LAMP[:1] if row[2] == "Soon" else None) for row in LOG]
    rows += [("a", "", "", LAMP), ("b", "", "", DESK)]
    lines = write_jsonl(tmp_path / "log.jsonl", [dict(zip(header, r, strict=True)) for r in rows])
    cells = [(*row[:3], json.dumps(row[3]) if row[3] else "") for row in rows]
    for path in lines, write(tmp_path / "log.csv", [header, *cells]):
        assert facts(path, "--dialog-speaker", "a") == EXPECTED
        assert facts(path) == EXPECTED | {"Where is it?\nSoon": LAMP}  # the other side's episode


def test_a_table_of_facts_names_conversations_by_their_ids(tmp_path):
    (folder := tmp_path / "export").mkdir()
    table = ("--dialog-facts-file", write(folder / "facts.csv", ROWS, delimiter=";"))
    write(folder / "log.csv", [("ticket", "speaker", "text"), *LOG])
    assert facts(folder, *table, "--dialog-speaker", "a") == EXPECTED
    bare = [{"id": name, "messages": turns} for name, turns in CHATS.items()]
    assert facts(write_jsonl(tmp_path / "a.jsonl", bare), *table) == EXPECTED
    assert facts(write_jsonl(tmp_path / "keyed.json", [CHATS]), *table) == EXPECTED
    with pytest.warns(UserWarning, match="no conversation was read for the facts of 'b'"):
        facts(write_jsonl(tmp_path / "some.jsonl", bare[:1]), *table)
    with pytest.raises(InputError, match="names no conversation of the source; its ids are 'a'"):
        facts(write_jsonl(tmp_path / "none.jsonl", bare[2:]), *table)
    write_jsonl(folder / "more.jsonl", [{"id": "b", "messages": ["Another", "customer"]}])
    with pytest.raises(InputError, match=r"facts.csv:4: .* both have a conversation 'b'"):
        facts(folder, *table)
    write(table[1], [ROWS[0], ("7.0", *DESK[0])])
    seventh = write_jsonl(tmp_path / "7.jsonl", [{"id": 7, "messages": CHATS["b"]}])
    assert facts(seventh, *table) == {"Hello": DESK}
    write(table[1], [*ROWS, ("a", "lamp", "", "red")])
    with pytest.raises(InputError, match=r"facts\.csv:5: the fact has no relation"):
        facts(tmp_path / "a.jsonl", *table)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([["lamp", "price"]], r"`facts\[0\]` must be three texts"),
        ([DESK[0], ["lamp", " ", "20"]], r"each part of `facts\[1\]` must have 1 to 500"),
        ({"lamp": 20}, "must be a list"),
        ("The lamp is red", "must be JSON such as"),
        ([["lamp", "part", n] for n in range(1001)], "1,000 at most"),
    ],
)
def test_malformed_facts_are_named_or_left_unread(tmp_path, bad, cause):
    path = write_jsonl(tmp_path / "a.jsonl", [RECORDS[0], RECORDS[1] | {"facts": bad}])
    with pytest.raises(InputError, match=rf"a\.jsonl:2: .*{cause}"):
        facts(path)
    assert not any(facts(path, "--dialog-facts-column", "none").values())


def test_redaction_covers_facts_before_they_are_cached(tmp_path):
    given = [
        ["customer", "name", "Zeynep Okafor"],
        ["customer", "mail", "zo@example.com"],
        ["booking", "code", "QWXRTZ"],
        ["product", "name", "Aurora Lamp"],
    ]
    turns = ["It is for Okafor. Booking QWXRTZ is late", "Sorry"]
    path = write_jsonl(tmp_path / "a.jsonl", [{"messages": turns, "facts": given}])
    source = teacher("dialog_file", "valid", *flags(path, "--redact"))
    message = source.act()
    assert message["text"] == "It is for __name__. Booking __id__ is late"
    assert [tail for *_, tail in message["facts"]] == [
        *("__name__", "__email__", "__id__", "Aurora Lamp")
    ]
    cached = b"".join(file.read_bytes() for file in source.data.shelf.path.parent.iterdir())
    assert not any(word in cached for word in (b"Zeynep", b"Okafor", b"example.com", b"QWXRTZ"))


def test_the_fingerprint_covers_facts_and_nothing_new_without_them(tmp_path):
    def fingerprint(given, *more):
        path = write_jsonl(tmp_path / "a.jsonl", [{"messages": ["Hi", "Hello"], **given}])
        return teacher("dialog_file", "valid", *flags(path, *more)).fingerprint

    released = "dialog_file-dabf1e84e3db1df5b7535a70"
    assert fingerprint({}) == fingerprint({"facts": []}) == released
    withheld = fingerprint({"facts": LAMP}, "--dialog-facts", "false")
    assert len({released, withheld, *(fingerprint({"facts": f}) for f in (LAMP, DESK))}) == 4


class Reciter(Agent):
    """Says the tails of the facts that it was given in this episode."""

    heard = ()

    def act(self):
        self.heard = heard = [*self.heard, *self.observation.get("facts", ())]
        if self.observation.get("episode_done"):
            self.heard = ()
        return {"text": " ".join(tail for *_, tail in heard)}


def many(tmp_path):
    """Of uneven lengths, so that a batch's episodes overlap. A third of them have no facts."""
    records = [
        {"messages": [f"post {n}", f"code{n}"] * (1 + n % 4), "facts": [["it", "is", f"code{n}"]]}
        for n in range(30)
    ]
    bare = [{"messages": record["messages"]} for record in records]
    return write_jsonl(tmp_path / "a.jsonl", [*records[:20], *bare[20:]])


@pytest.mark.parametrize("more", [(), ("-bs", 4)])
def test_facts_stay_in_their_conversation_and_so_do_those_of_the_metrics(tmp_path, more):
    source = flags(many(tmp_path), "--reply-metrics", "grounding", *more)
    opt = teacher("dialog_file", "valid", *source).opt
    world = create_task(opt, Reciter(opt))
    while not world.epoch_done():
        world.parley()
    report = world.report()
    assert report["unsupported_entities"].value() == 0
    assert report["accuracy"].value() == report["entities_per_reply"].value() == 50 / 73


@register_agent("fact_keeper")
class FactKeeper(TorchAgent):
    """Workers note the facts of each example's episode, and training collects their notes."""

    seen: ClassVar[list] = []

    def __init__(self, opt, shared=None):
        super().__init__(opt, shared)
        self.model, self.criterion, self.kept = self.build_model(), None, []

    def build_model(self):
        return torch.nn.Identity()

    def observe(self, observation):
        fresh = not self.history.history_strings
        self.kept = [*([] if fresh else self.kept), *observation.get("facts", ())]
        return super().observe(Message(observation, kept=self.kept))

    def batchify(self, observations, sort=False):
        batch = super().batchify(observations, sort)
        batch.notes = [(o["labels"][0], o["kept"]) for o in observations if "labels" in o]
        return batch

    def train_step(self, batch):
        self.seen.extend(batch.notes)

    def eval_step(self, batch):
        pass


@pytest.mark.slow
def test_background_workers_serve_each_conversation_with_its_own_facts(tmp_path):
    source = ("-t", "dialog_file", *flags(many(tmp_path)), "--reply-metrics", "none")
    workers = ("-dt", "train:stream", "--num-workers", 2, "-bs", 3, "-eps", 4, "--truncate", 20)
    (tmp_path / "model.dict").write_text("post\t1\n")  # ParlAI's workers cannot build one
    train("-m", "fact_keeper", *source, *workers, "-mf", tmp_path / "model")
    assert len(dict(FactKeeper.seen)) > 20
    for label, kept in FactKeeper.seen:
        assert kept == [["it", "is", label]] * (int(label[4:]) < 20)


def test_names_from_other_conversations_and_made_up_numbers_are_unsupported(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", RECORDS)
    more = ("--reply-metrics", "grounding", "--dialog-facts", "false")
    source = teacher("dialog_file", "valid", *flags(path, *more))
    assert "facts" not in source.act()
    source.observe({"text": "Order 5 is a LAMP for $20, and a desk for 35."})
    assert source.report()["unsupported_entities"].value() == 2 / 5
    plain = teacher("dialog_file", "valid", *flags(path, *more, "--dialog-facts-column", "none"))
    plain.act()
    with pytest.raises(InputError, match="grounding needs a teacher whose data has facts"):
        plain.observe({"text": "A lamp"})
