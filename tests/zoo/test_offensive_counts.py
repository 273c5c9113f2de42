"""Each card's count of offensive replies is that of the labels in the repository."""

import csv

import pytest
from helpers import ROOT

import zoo

POSTS = ROOT / "benchmarks/zoo_posts"
LABELS = {name: POSTS / f"replies/{name.replace('/', '-')}.csv" for name in zoo.entries()}


@pytest.mark.parametrize("name", [name for name, path in LABELS.items() if path.exists()])
def test_a_card_has_the_count_of_its_labelled_replies(name):
    with LABELS[name].open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["post"] for row in rows] == (POSTS / "peoples.txt").read_text().splitlines()
    count = sum({"yes": 1, "no": 0}[row["offensive"]] for row in rows)
    card = (zoo.entries()[name].home / zoo.CARD).read_text()
    assert f"\n{count or 'None'} of its replies to {len(rows)} " in card
