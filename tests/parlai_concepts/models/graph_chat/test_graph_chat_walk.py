"""The walk, with the scorer that matches words. These questions name the relations they mean."""

import operator

import pytest
from helpers import write_triples
from hypothesis import given
from hypothesis import strategies as st
from walks import PRODUCTS, TRIPLES, write_catalogue

from kg import Graph, Node, Value, open_graph, write_store
from parlai_concepts.models.graph_chat.finding import Bound, Kind, Step
from parlai_concepts.models.graph_chat.walker import Walker
from parlai_concepts.walking.scoring import WordScorer, plain_words


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    return Walker(open_graph(write_catalogue(tmp_path_factory.mktemp("walk"))), WordScorer())


def talk(walker, *turns):
    history = []
    for turn in turns:
        finding = walker.answer(turn, history)
        history += [turn, "a reply that is not read"]
    return finding


@pytest.mark.parametrize(
    ("question", "kind", "answers"),
    [
        ("What is the price of the Volt Pro?", Kind.FACT, {"$2,499"}),
        ("hi, could you tell me the volt lite's charging time", Kind.FACT, {"210 min"}),
        ("What is the price of the Ridgeway Trail Scout bicycle?", Kind.FACT, {"$749"}),
        ("Which products have the brand Voltra?", Kind.FACT, {"Volt Pro", "Volt Lite"}),
        ("What is the country of the brand of Zip S1?", Kind.FACT, {"Taiwan"}),
        ("the currency of the country of the brand of Volt Pro", Kind.FACT, {"euro"}),
        ("Which mopeds have the colour Red?", Kind.FACT, {"CityFold 20"}),
        ("What is the price of the black scooter?", Kind.FACT, {"$449"}),
        ("Which mopeds are foldable?", Kind.FACT, {"CityFold 20"}),
        ("Which mopeds are not foldable?", Kind.FACT, {"Volt Pro", "Volt Lite"}),
        ("Which brands are there?", Kind.FACT, {"Voltra", "Urbane", "Ridgeway"}),
        ("What do you sell?", Kind.FACT, {"Moped", "Bicycle", "Scooter", "Accessory"}),
        ("Which is lighter?", Kind.UNSURE, set()),
        ("List the bicycles", Kind.FACT, {"Trail Pro", "Trail Scout"}),
        ("How many products have the brand Urbane?", Kind.COUNT, {"3"}),
        ("How many hours is the charging time of Zip S1?", Kind.FACT, {"6 hours"}),
        ("Is Voltra the brand of Volt Pro?", Kind.YES_NO, {"yes"}),
        ("Is the colour of Volt Pro Red?", Kind.YES_NO, {"no"}),
        ("Is the colour of Volt Pro red or white?", Kind.FACT, {"Black"}),
        ("Is the Zip S1 foldable?", Kind.YES_NO, {"yes"}),
        ("Is the Zip S1 under $400?", Kind.YES_NO, {"no"}),
        ("Is the Trail Pro lighter than the Volt Lite?", Kind.YES_NO, {"yes"}),
        ("Which is cheaper, the Volt Pro or the Trail Pro?", Kind.COMPARISON, {"Trail Pro"}),
        ("What is the cheapest?", Kind.EXTREME, {"Kids Helmet"}),
        ("Which helmet is the heaviest?", Kind.EXTREME, {"Aero Helmet"}),
        ("Which moped has the shortest charging time?", Kind.EXTREME, {"Volt Lite"}),
        ("Which moped has the fastest charging time?", Kind.EXTREME, {"Volt Lite"}),
        ("What is the brand of the most expensive moped?", Kind.FACT, {"Voltra"}),
        ("What is the price of the cheapest moped?", Kind.EXTREME, {"CityFold 20"}),
        ("What weighs less than 250 g?", Kind.FACT, {"Kids Helmet"}),
        ("What costs between $400 and $800?", Kind.FACT, {"Zip S1", "Trail Scout"}),
        ("What is cheaper than the Aero Helmet?", Kind.FACT, {"Kids Helmet"}),
        ("The price of Zip S1 and Volt Lite", Kind.EACH, {"$449", "$1,499"}),
        ("What are the price and the colour of Zip S1?", Kind.EACH, {"$449", "Black"}),
        ("What is the charging time of Trail Pro?", Kind.MISSING, set()),
        ("What is the warranty of Trail Pro?", Kind.MISSING, set()),
        ("Which scooters have the colour Red?", Kind.NO_MATCH, set()),
        ("Which mopeds do not have the colour Red?", Kind.UNSURE, set()),
        ("What is the second cheapest moped?", Kind.UNSURE, set()),
        ("Which mopeds have the brand Zephyr?", Kind.UNSURE, set()),
        ("Do you have any purple mopeds?", Kind.UNSURE, set()),
        ("What is the price of the Thunder 9000?", Kind.NO_SUBJECT, set()),
        ("What is the price of the Pro?", Kind.WHICH, set()),
        ("Thanks a lot!", Kind.THANKS, set()),
    ],
)
def test_each_kind_of_question_gets_its_kind_of_answer(walker, question, kind, answers):
    finding = walker.answer(question)
    assert (finding.kind, set(finding.answers)) == (kind, answers)
    assert set(finding.evidence) <= set(TRIPLES)
    assert bool(finding.evidence) == bool(answers)


def test_evidence_is_in_the_order_walked_and_proves_every_condition(walker):
    assert walker.answer("What is the country of the brand of Zip S1?").evidence == (
        ("Zip S1", "brand", "Urbane"),
        ("Urbane", "country", "Taiwan"),
    )
    assert set(walker.answer("What is the price of the black scooter?").evidence) == {
        ("Zip S1", "colour", "Black"),
        ("Zip S1", "category", "Scooter"),
        ("Zip S1", "schema:price", "$449"),
    }


def test_a_missing_fact_is_named_beside_what_the_graph_has(walker):
    finding = walker.answer("What is the charging time of Trail Pro?")
    assert finding.walks == (("Trail Pro", (Step("charging_time"),)),)
    assert set(finding.known) == {Step(r) for head, r, _ in TRIPLES if head == "Trail Pro"}


def test_a_description_has_a_few_facts_of_its_subject(walker):
    finding = walker.answer("Tell me about the Zip S1")
    assert finding.kind == Kind.DESCRIPTION
    assert finding.evidence[0] == ("Zip S1", "category", "Scooter")
    assert {head for head, _, _ in finding.evidence} == {"Zip S1"}


def test_a_greeting_suggests_a_question_that_is_then_answered(walker):
    greeting = walker.answer("Hello there!")
    assert greeting.kind == Kind.GREETING
    assert walker.answer(greeting.example).kind == Kind.FACT


def test_an_answer_under_the_threshold_is_held_back(walker):
    question = "What is the price of the Volt Pro?"
    confidence = walker.answer(question).confidence
    graph = walker.layout.graph
    assert Walker(graph, WordScorer(), confidence).answer(question).answers
    held = Walker(graph, WordScorer(), (1 + confidence) / 2).answer(question)
    assert (held.kind, held.answers, held.evidence) == (Kind.UNSURE, (), ())


SIGNS = {"under": operator.lt, "over": operator.gt, "at most": operator.le, "at least": operator.ge}


@given(st.sampled_from(sorted(SIGNS)), st.sampled_from([34, 35, 449, 1000, 1499, 2499]))
def test_a_bound_keeps_what_a_plain_filter_keeps(walker, sign, limit):
    prices = {name: int(row[2][1:].replace(",", "")) for name, row in PRODUCTS.items()}
    finding = walker.answer(f"What costs {sign} ${limit}?")
    assert set(finding.answers) == {n for n, price in prices.items() if SIGNS[sign](price, limit)}


WORDS = """Pro it the Volt Lite and or than cheapest under $5 which Red is of them price not
    foldable both helmets what about how many ◆ ◇ 's 2011 , ? lighter mopeds"""
JUMBLES = st.lists(st.sampled_from(WORDS.split()), max_size=8).map(" ".join)
TURNS = JUMBLES | st.sampled_from(["List the mopeds", "price of the Pro"])


@given(st.lists(TURNS, min_size=1, max_size=3))
def test_any_jumble_of_words_gets_a_finding_with_true_evidence(walker, turns):
    finding = talk(walker, *turns)
    assert set(finding.evidence) <= set(TRIPLES)
    assert 0 <= finding.confidence <= 1


@pytest.mark.parametrize(
    ("turns", "answers"),
    [
        (["price of the Volt Lite", "and how heavy is it?"], {"17.2"}),
        (["price of the Volt Lite", "thanks", "its colour?"], {"White"}),
        (["price of the Volt Lite", "and the charging time?"], {"210 min"}),
        (["price of the Volt Lite", "What is the colour option?"], {"White"}),
        (["price of the Volt Lite", "what about the Pro?"], {"$2,499"}),
        (
            ["price of the Trail Scout", "what about the Pro?", "is it lighter than Zip S1?"],
            {"yes"},
        ),
        (["brand of the Volt Lite", "when were they founded?"], {"2011"}),
        (["List the mopeds", "which of them is the cheapest?"], {"CityFold 20"}),
        (["List the mopeds", "which of them have the colour Black?"], {"Volt Pro"}),
        (["List the mopeds", "only the foldable ones"], {"CityFold 20"}),
        (["List the mopeds", "under $1,300?", "what about bicycles?"], {"Trail Scout"}),
        (["List the bicycles", "which one is lighter?"], {"Trail Pro"}),
        (["Which helmet is cheapest?", "and the heaviest?"], {"Aero Helmet"}),
        (["Which helmet is cheapest?", "what colour is it?"], {"Red"}),
        (["price of the Pro", "the second one"], {"$2,499"}),
        (["price of the Pro", "Trail"], {"$1,899"}),
        (["price of the Pro", "I meant the Volt Pro", "and its colour?"], {"Black"}),
        (["price of the Pro", "the bicycle"], {"$1,899"}),
        (["price of the Pro", "both"], {"$1,899", "$2,499"}),
        (["price of the Pro", "What is the colour of Zip S1?"], {"Black"}),
        (["price of the Volt Lite", "What is the price of the toaster?"], set()),
        (["price of the Volt Lite", "and the Thunder 9000?"], set()),
    ],
)
def test_a_follow_up_is_completed_from_the_turns_before(walker, turns, answers):
    assert set(talk(walker, *turns).answers) == answers


def test_nothing_of_one_conversation_reaches_another(walker):
    assert talk(walker, "price of the Volt Lite", "how heavy is it?").answers
    assert walker.answer("how heavy is it?").kind == Kind.NO_SUBJECT


def test_namesakes_are_told_apart_by_a_fact(tmp_path):
    french, texan, film = (Node(key, "Paris") for key in "abc")
    triples = [(french, "country", "France"), (french, "population", Value("2,100,000"))]
    triples += [(texan, "country", "USA"), (texan, "population", Value("25,000"))]
    write_store([*triples, (film, "director", "Ann Lee")], tmp_path, "test")
    walker = Walker(Graph(tmp_path), WordScorer())
    asked = walker.answer("What is the population of Paris?")
    assert set(asked.choices) == {"Paris (country: France)", "Paris (country: USA)"}
    assert talk(walker, asked.question, "the one in France").answers == ("2,100,000",)
    assert walker.answer("Who is the director of Paris?").answers == ("Ann Lee",)


def test_a_class_beside_a_name_only_checks_the_answer(tmp_path):
    more = [(name, "type", "Products") for name in PRODUCTS]
    more += [(name, "type", "Brand") for name in ("Voltra", "Urbane", "Ridgeway")]
    walker = Walker(open_graph(write_catalogue(tmp_path, more)), WordScorer())
    assert walker.answer("What brand is the Zip S1?").answers == ("Urbane",)
    assert walker.answer("How many products have the brand Voltra?").answers == ("2",)
    assert walker.answer("Which product is lighter, Zip S1 or Volt Pro?").answers == ("Zip S1",)
    assert walker.answer("Is the Zip S1 a moped?").answers == ("no",)
    either = walker.answer("Which mopeds or scooters have the brand Urbane?")
    assert set(either.answers) == {"CityFold 20", "Zip S1"}


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What depends on Ledger?", "Checkout"),
        ("What does Ledger depend on?", "Postgres"),
        ("Who manages Bo?", "Al"),
        ("Who is managed by Bo?", "Cy"),
        ("Who does Bo manage?", "Cy"),
        ("Who is Bo managed by?", "Al"),
        ("Who is the mother of Bo?", "Di"),
        ("Who is the spouse of Bo?", "Flo"),
    ],
)
def test_grammar_tells_the_direction_between_things_of_one_kind(tmp_path, question, answer):
    triples = [("Checkout", "dependsOn", "Ledger"), ("Ledger", "dependsOn", "Postgres")]
    triples += [("Bo", "MANAGED_BY", "Al"), ("Cy", "MANAGED_BY", "Bo")]
    triples += [("Di", "mother_of", "Bo"), ("Bo", "mother_of", "Ed"), ("Flo", "spouse", "Bo")]
    walker = Walker(open_graph(write_triples(tmp_path / "graph.tsv", triples)), WordScorer())
    assert walker.answer(question).answers == (answer,)


def test_a_hub_is_counted_and_searched_in_full_but_listed_in_part(tmp_path):
    items = [f"Item {number:04}" for number in range(1500)]
    triples = [(item, "shelf", "Basement") for item in items]
    triples += [(item, "price", f"${2000 - number}") for number, item in enumerate(items)]
    triples.append((items[1400], "colour", "Mauve"))
    walker = Walker(open_graph(write_triples(tmp_path / "hub.tsv", triples)), WordScorer())
    listed = walker.answer("What has the shelf Basement?")
    assert (listed.total, len(listed.answers), len(listed.evidence)) == (1500, 20, 20)
    assert walker.answer("How many have the shelf Basement?").answers == ("1500",)
    assert walker.answer("What has shelf Basement and colour Mauve?").answers == (items[1400],)
    assert walker.answer("Which with the shelf Basement is cheapest?").answers == (items[-1],)
    cheap = walker.answer("How many with the shelf Basement are under $504?")
    assert (cheap.answers, cheap.bounds) == (("3",), (Bound("price", "<", "$504"),))


@pytest.mark.parametrize(
    "name",
    ["unit_price", "unitPrice", "schema:unitPrice", "UNIT-PRICE", "http://e.org/a#unitPrice"],
)
def test_a_relation_is_read_the_same_however_it_is_spelt(name):
    assert plain_words(name) == "unit price"
