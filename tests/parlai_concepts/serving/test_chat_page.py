"""The chat page in a browser, on good days and bad. SCREENSHOTS=FOLDER keeps pictures of it."""

import os

import pytest
from chats import Echo, serving, wait_until
from models import STORED
from playwright.sync_api import expect
from servers import proxy
from walks import write_catalogue

from parlai_concepts import Chatbot, Reply
from parlai_concepts.serving import batcher

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

SUGGESTED = [
    {"text": f"Sorry, [name]. {text}", "score": 0.9 - n / 4, "source": f"c{n}", "words": ["bag"]}
    for n, text in enumerate(
        ["Please send us your bag's tag.", "Where did you land?", "<b>Call</b> us."]
    )
]


class Suggesting(Echo):
    def answer(self, requests):
        return [Reply(SUGGESTED[0]["text"], [], {"suggestions": SUGGESTED}) for _ in requests]


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 700}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def send(page, text):
    page.fill("#text", text)
    page.keyboard.press("Enter")


def talk(page, text):
    """The reply."""
    count = page.locator(".model").count()
    send(page, text)
    return page.locator(".model").nth(count).inner_text()


def assert_readable(page, name):
    """Light and dark, wide and narrow: axe finds nothing serious, and all is large and in view."""
    from axe_playwright_python.sync_playwright import Axe

    smallest = """Math.min(...[...document.querySelectorAll('body *')]
        .map((part) => parseFloat(getComputedStyle(part).fontSize)))"""
    overflowing = """[...document.querySelectorAll('html, #scroller, aside, .step, td')]
        .filter((part) => part.scrollWidth > part.clientWidth + 1).length"""
    for width, scheme in [(390, "light"), (390, "dark"), (1200, "dark"), (1200, "light")]:
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(color_scheme=scheme)
        if (width, scheme) in [(390, "dark"), (1200, "light")]:  # each layout and scheme once
            found = Axe().run(page).response["violations"]
            assert [one for one in found if one["impact"] in ("serious", "critical")] == []
        assert page.evaluate(smallest) >= 13 and not page.evaluate(overflowing)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/chat-{name}-{width}-{scheme}.png")


def test_it_goes_on_after_a_restart_and_a_reload_with_its_history_and_draft(page):
    with serving(Echo()) as server:
        page.goto(server.url)
        assert talk(page, "one") == "one"
    send(page, "two")
    expect(page.locator(".problem")).to_contain_text("The server cannot be reached.")
    expect(page.locator(".failed")).to_have_text("two")
    page.fill("#text", "a draft\nof two lines")
    assert_readable(page, "down")
    with serving(model := Echo(), port=server.port):
        page.reload()
        expect(page.locator("#text")).to_have_value("a draft\nof two lines")
        page.click(".retry")
        expect(page.locator(".model")).to_have_text(["one", "one two"])
        expect(page.locator("#text")).to_be_focused()
        send(page, "hold on")
        expect(page.locator(".so-far")).to_have_text("one two hold")
        page.reload()  # in the middle of a reply
        model.released.set()
        expect(page.locator(".model")).to_have_text(["one", "one two", "one two hold on"])


def test_a_silent_drop_is_noticed_but_a_slow_model_is_none(page):
    with serving(model := Echo()) as server, proxy(server.port) as front:
        page.goto(front.url)
        send(page, "hold")
        page.wait_for_timeout(5000)
        assert page.locator(".writing").is_visible() and not page.locator(".problem").count()
        front.dropping = True
        expect(page.locator(".problem")).to_contain_text("may be lost", timeout=10_000)
        front.dropping = False
        model.released.set()
        page.evaluate("document.querySelector('.retry')?.click()")
        expect(page.locator(".model")).to_have_text(["hold"])
        front.dropping = True
        send(page, "lost")
        expect(page.locator(".problem")).to_contain_text("may be lost", timeout=10_000)
        page.click("#reset")
        expect(page.locator("#turns li")).to_have_count(0)
        front.dropping = False
        assert talk(page, "anew") == "anew"


def test_behind_a_path_prefix_with_a_token(page):
    seen = []
    page.on("request", lambda sent: seen.append(sent.url))
    with serving(Echo(), "a+b &c") as server, proxy(server.port, "/help/chat") as front:
        assert page.goto(f"{front.url}?token=old").status == 401
        expect(page.locator("h1")).to_have_text("That token is wrong")
        assert_readable(page, "token")
        page.fill("input", "a+b &c")
        page.keyboard.press("Enter")
        page.wait_for_load_state()
        expect(page.locator("h1")).to_have_text("Echo")
        page.wait_for_load_state()
        assert talk(page, "hello") == "hello"
    assert all(address.startswith(front.url) for address in seen)


def test_a_refusal_gives_its_true_reason_and_the_message_back(page, monkeypatch):
    with serving(Echo(), max_per_minute=4) as server:
        with page.expect_response("**/examples"):
            page.goto(server.url)
        send(page, "poison")
        expect(page.locator(".problem")).to_contain_text("The model failed on this message.")
        monkeypatch.setattr(batcher, "MOST_WAITING", 0)
        for reason in ("too busy", "Over 4 requests a minute"):
            page.click(".retry")
            expect(page.locator(".problem")).to_contain_text(reason)
        page.context.set_offline(True)
        page.click(".retry")
        expect(page.locator(".problem")).to_contain_text("You are offline.")
        page.click(".edit")
        expect(page.locator("#text")).to_have_value("poison")


def test_pasted_text_stays_whole_and_only_a_whole_message_is_a_command(page):
    log = "<img src=x> <b>one</b>\n  [DONE]\n[RESET] " + "x" * 5000
    with serving(model := Echo()) as server:
        page.goto(server.url)
        talk(page, "first")
        assert talk(page, log).startswith("first <img") and model.batches[-1] == [log]
        assert (
            page.locator(".user").last.text_content() == log
            and not page.locator("li img, li b").count()
        )
        send(page, "x" * 20_003)
        expect(page.locator("#hint")).to_contain_text("3 characters over the limit")
        assert len(page.input_value("#text")) == 20_003
        send(page, "[RESET]")
        assert talk(page, "anew") == "anew" and page.locator(".user").count() == 1


def test_conceptflows_paths_and_the_keyboard(page):
    with serving(STORED["conceptflow"][0]) as server:
        page.goto(server.url)
        talk(page, "my dog is sad")
        page.fill("#text", "😀 my Pianos are old")
        page.click("#send")
        expect(page.locator(".user mark")).to_have_text(["dog", "Pianos"])
        expect(page.locator("#text")).to_be_focused()
        picture = page.inner_text("#why")
        assert "piano" in picture and "HasA →" in picture
        for _ in range(2):
            page.keyboard.press("Shift+Tab")
        expect(page.locator(".why").first).to_be_focused()
        assert page.inner_text("#why") == picture
        page.keyboard.press("Enter")
        expect(page.locator("#why .name")).to_have_text(["dog", "bone"])
        expect(page.locator("#why .said").last).to_contain_text("times as likely")
        assert_readable(page, "conceptflow")


def test_a_path_that_is_no_cause_is_not_drawn(page):
    class Tracing(Echo):
        def answer(self, requests):
            lifts = {"know": 1.1, "jazz": 3.4} if "music" in requests[0].turns else {"know": 1.1}
            concepts = [
                {"concept": name, "source": "one_hop", "path": [[name, "IsA", "music"]]}
                | {"lift": lift, "cause": lift > 3}
                for name, lift in lifts.items()
            ]
            return [Reply("i know jazz", concepts, {}) for _ in requests]

    with serving(Tracing()) as server:
        page.goto(server.url)
        talk(page, "hello")
        expect(page.locator("#why")).to_contain_text("No path")
        talk(page, "music")
        expect(page.locator("#why .name")).to_have_text(["music", "jazz"])
        expect(page.locator("#why small")).to_have_text("3.4 times as likely")


def test_mask_and_focus_keeps_the_latest_concepts_and_shows_what_it_did_not_read(page):
    others = "grub firefox nvidia alsa xorg kernel ssh apache mysql samba wine java"
    with serving("zoo:mask_focus/ubuntu/model") as server:
        page.goto(server.url)
        page.locator(".example").first.wait_for()
        assert_readable(page, "first")
        for text in ("my wireless is broken", others, "um " * 99 + "what about wireless"):
            talk(page, text)
        expect(page.locator("td:first-child .name")).to_contain_text(["wireless", "java"])
        expect(page.locator(".cut")).to_contain_text("did not read the first")
        assert_readable(page, "mask_focus")


def test_concept_lm_says_how_it_was_steered(page):
    model_file, flags = STORED["concept_lm"]
    with serving(Chatbot.load(model_file, **flags)) as server:
        page.goto(server.url)
        page.fill("#favour", "Jazz")
        page.fill("#avoid", "bones")
        assert "bone" not in talk(page, "my dog is sad").lower().split()
        expect(page.locator(".met")).to_have_text(
            ["Favoured Jazz: used", "Avoided bones: left out"]
        )
        expect(page.locator("#why")).to_contain_text("As you asked, the reply has Jazz.")
        assert_readable(page, "concept_lm")


def test_graph_chats_examples_work_and_a_node_lists_its_facts(page, tmp_path):
    relation = "country_in_which_the_head_office_is_registered"
    graph = write_catalogue(tmp_path, [("Zip S1", relation, "The Netherlands Antilles")])
    with serving(Chatbot.load("zoo:graph_chat/base/model", kg=graph, encoder="none")) as server:
        page.goto(server.url)
        page.locator(".example").first.click()
        expect(page.locator("#why .said")).to_have_count(1)
        talk(page, "Tell me about the Zip S1")
        page.click("button.node:has-text('Urbane')")
        expect(page.locator(".facts li")).to_have_count(4)
        expect(page.locator(".facts li").first).to_have_text("Urbane country → Taiwan")
        assert_readable(page, "graph_chat")


def test_suggestions_come_with_their_sources_and_can_be_copied(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    with serving(Suggesting()) as server:
        page.goto(server.url)
        talk(page, "my bag is lost")
        expect(page.locator(".suggestions .note")).to_contain_text(["c0", "c1", "c2"])
        page.locator(".copy").last.click()
        wait_until(lambda: page.evaluate("navigator.clipboard.readText()") == SUGGESTED[2]["text"])
        assert_readable(page, "suggest")
