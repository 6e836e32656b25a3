"""The page at /, in headless Chromium. Screenshots are left in pytest's temporary folder."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from rerank import Searcher
from tests.service.conftest import MARKUP
from tests.service.harness import PATIENCE

expect.set_options(timeout=1000 * PATIENCE / 2)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        give_up = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        give_up("no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser, tmp_path):
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.set_default_timeout(1000 * PATIENCE)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.screenshot(path=tmp_path / "page.png")
    page.close()
    assert not errors


def ask(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")


def test_both_orders_and_the_matches_by_keyboard(page, faq_service):
    question, fetched = "how long is the kettle warranty on Mars", []
    answer = faq_service.post("/ask", json={"query": question, "explain": True}).json()
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(str(faq_service.base_url))
    expect(page.get_by_role("status")).to_contain_text("Ask a question")
    expect(page.get_by_label("Question", exact=True)).to_be_focused()
    page.keyboard.type(question)
    page.keyboard.press("Enter")

    expect(page.locator("#before .title")).to_have_text([h["title"] for h in answer["first_stage"]])
    expect(page.locator("#after .title")).to_have_text([h["title"] for h in answer["results"]])
    best = answer["results"][0]
    expect(page.locator("#after .hit").first).to_contain_text(f"relevance {best['relevance']:.2f}")
    expect(page.get_by_role("status")).to_contain_text("re-ranking")
    links = [f"{link['text']} {link['weight']:.2f}" for link in best["explanation"]["alignment"]]
    assert page.locator("td button").all_inner_texts() == links
    scores = [float(text.split()[1]) for text in page.locator("#after .score").all_inner_texts()]
    assert len(scores) > 1 and scores == sorted(scores, reverse=True)
    unmatched = ", ".join(word["query"] for word in best["explanation"]["unmatched"])
    assert page.get_by_text("No match for:").all_inner_texts() == (
        [f"No match for: {unmatched}"] if unmatched else []
    )

    # Ask, Credentials, the answer, its result, BM25's first, its second
    for key in (*["Tab"] * 5, "ArrowDown"):
        page.keyboard.press(key)
    second = answer["first_stage"][1]
    expect(page.locator("#explanation .passage")).to_have_text(second["text"])
    expect(page.locator("#explanation .heading")).to_have_text(second["title"])
    expect(page.get_by_role("button", pressed=True)).to_have_count(2)
    assert all(url.startswith(str(faq_service.base_url)) for url in fetched)


def test_corpus_text_is_never_markup(page, faq_service):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(str(faq_service.base_url))
    ask(page, "crumb tray <i>")
    expect(page.locator("#after .title").first).to_have_text(f"Toaster {MARKUP}")
    assert page.locator("main img, main b, main i").count() == 0
    assert {"crumb", "tray"} <= set(page.locator("mark").all_inner_texts())  # after two emoji
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_narrow_window_keeps_ranks_level_and_shows_the_answer_tapped(page, faq_service):
    page.set_viewport_size({"width": 390, "height": 300})
    page.goto(str(faq_service.base_url))
    ask(page, "kettle warranty password toaster")
    expect(page.locator("#after .hit")).to_have_count(5)
    tops = [
        [hit.bounding_box()["y"] for hit in page.locator(f"#{order} .hit").all()]
        for order in ("before", "after")
    ]
    assert tops[0] == tops[1]
    page.locator("#after .hit").last.click()
    expect(page.locator("#explanation")).to_be_in_viewport()


def test_chinese_is_marked_as_chinese_and_its_characters_are_joined(page, faq_service):
    page.goto(str(faq_service.base_url))
    ask(page, "申请退货 鹦鹉")
    expect(page.locator("#explanation .passage")).to_have_attribute("lang", "zh")
    expect(page.locator("#answer")).to_have_attribute("lang", "zh")
    expect(page.get_by_text("No match for:")).to_contain_text("鹦鹉")


def test_moves_then_empty_and_error_states(page, serve, faq_home):
    class Reverse:
        def score(self, query, texts):
            return [5 * n if query in text.lower() else -9 for n, text in enumerate(texts)]

    service = serve(Reverse(), api_key="s3cret", index="faq", home=faq_home)
    page.goto(str(service.base_url))
    ask(page, " ")
    expect(page.get_by_role("status")).to_have_text("Type a question first.")
    ask(page, "kettle")
    expect(page.get_by_role("alert")).to_contain_text("“Service key” is empty")
    for key, fault in (("s3cret’", "holds ’"), ("wrong", "was not accepted")):
        page.get_by_label("Service key").fill(key)
        ask(page, "kettle")
        expect(page.get_by_role("alert")).to_contain_text(f"“Service key” {fault}")
        expect(page.get_by_label("Service key")).to_be_focused()
    page.get_by_label("Service key").fill("s3cret")
    ask(page, "kettle")
    expect(page.locator(".move")).to_have_text(["▲ up 2", "same place", "▼ down 2"])
    expect(page.get_by_role("alert")).to_be_hidden()
    ask(page, "zebra")
    expect(page.get_by_role("status")).to_contain_text("Nothing in the index matches")
    expect(page.locator("#results")).to_be_hidden()
    page.context.set_offline(True)
    ask(page, "kettle")
    expect(page.get_by_role("alert")).to_contain_text("did not reach the service")


def test_the_address_holds_the_question(page, faq_service):
    page.goto(str(faq_service.base_url))
    for question in ("warranty & #1 退货", "password"):
        ask(page, question)
        expect(page.get_by_role("status")).to_contain_text("re-ranking")
    page.reload()
    expect(page.locator("#after .title").first).to_have_text("I forgot my password")
    page.go_back()
    expect(page.get_by_label("Question", exact=True)).to_have_value("warranty & #1 退货")


def test_a_hung_service_times_out(page, faq_service):
    page.add_init_script("const t = AbortSignal.timeout; AbortSignal.timeout = () => t(100);")
    page.route("**/ask", lambda route: None)
    page.goto(f"{faq_service.base_url}#q=kettle")
    expect(page.get_by_role("alert")).to_contain_text("did not answer in")


@pytest.mark.parametrize("width", [390, 1024, 1440])
def test_a_long_answer_is_in_view_and_choosing_it_moves_nothing(page, serve, home, width):
    title = "A title that is far too long for one line or two in a narrow column, number"
    filler = "Nothing to see here.\n" * 60
    Searcher("long").add(
        {"title": f"{title} {n}", "text": f"{filler * (n % 2)}Descale it with vinegar.\n{filler}"}
        for n in range(8)
    )
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{serve(index='long', home=str(home)).base_url}#q=descale+with+vinegar")
    hits, answer = page.locator("#after .hit"), page.locator(".passage .answer")
    expect(hits).to_have_count(8)
    for order in ("before", "after"):
        expect(page.locator(f"#{order} .title").first).to_be_in_viewport(ratio=1)
    assert page.locator(".title").first.evaluate("e => e.scrollHeight <= e.clientHeight")
    for hit in hits.all():
        hit.focus()
        before = hit.bounding_box()
        page.keyboard.press("Enter")
        assert hit.bounding_box() == before
        expect(answer).to_be_in_viewport()
        expect(page.get_by_role("rowheader", name="descale")).to_be_in_viewport()
    assert "here.\nNothing" in page.locator(".passage").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_answer_leads_and_an_unsure_one_says_so(page, faq_service):
    page.goto(f"{faq_service.base_url}#q=how+long+is+the+warranty")
    lead = page.get_by_role("region", name="Answer", exact=True)
    expect(lead).to_contain_text(re.compile(r"warranty of two years\.confidence \d+%Result 1How"))
    assert lead.bounding_box()["y"] < page.locator("#results").bounding_box()["y"]
    expect(page.locator("#legend")).to_contain_text("The part of the passage that answers best")
    ask(page, "how far is the Andromeda galaxy?")
    expect(page.locator("#lead h2")).to_have_text("Not sure. This comes closest")
    expect(page.locator("#notices")).to_be_hidden()
    expect(page.locator("#after .hit").first).to_be_visible()


def test_a_corrected_word_is_aligned(page, faq_service):
    page.goto(f"{faq_service.base_url}#q=warrenty")
    expect(page.get_by_role("rowheader")).to_have_text(["warranty"])
    expect(page.locator("#notices")).to_contain_text("in place of 'warrenty'")
    expect(page.get_by_text("No match for:")).to_have_count(0)


def test_widened_hits_are_labelled_and_have_no_move(page, serve, home):
    class Even:
        def score(self, query, texts):
            return [float("dishwasher" in text) * 3 for text in texts]

    Searcher("wide").add(["Wash the dish by hand.", "Use the dishwasher.", "A toaster."])
    page.goto(f"{serve(Even(), index='wide', home=str(home)).base_url}#q=dish")
    widened = page.locator("#after .hit", has_text="dishwasher")
    expect(widened.locator(".found")).to_have_text("wider search")
    expect(widened.locator(".move")).to_have_count(0)
    expect(page.locator("#before .text")).to_have_text(["Wash the dish by hand."])


def test_the_panel_opens_at_an_answer_that_holds_no_matched_word(page, faq_service):
    reply = faq_service.post("/ask", json={"query": "kettle", "top_n": 1, "explain": True}).json()
    hit, text = reply["results"][0], "kettle\n" + "Nothing.\n" * 80 + "Use vinegar."
    span = {"text": "Use vinegar.", "start": len(text) - 12, "end": len(text)}
    link = hit["explanation"]["alignment"][0] | {"text": "kettle", "text_span": [0, 6]}
    hit["explanation"] |= {"scored_text": text, "alignment": [link], "window": [0, len(text)]}
    hit |= {"title": "", "text": text, "answer": span}
    reply["answer"] |= span | {"id": hit["id"]}
    page.route("**/ask", lambda route: route.fulfill(json=reply))
    page.goto(f"{faq_service.base_url}#q=kettle")
    expect(page.locator(".passage .answer")).to_be_in_viewport()
    expect(page.locator(".passage mark")).not_to_be_in_viewport()


def test_a_reload_keeps_the_chosen_hit(page, faq_service):
    page.goto(f"{faq_service.base_url}#q=kettle+warranty+password+toaster")
    fifth = page.locator("#after .hit").nth(4)
    fifth.click()
    page.reload()
    expect(fifth).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#explanation .heading")).to_have_text(fifth.locator(".title").inner_text())
    ask(page, "password")
    expect(page.locator("#after .hit").first).to_contain_text("I forgot my password")
    expect(page.locator("#after .hit").first).to_have_attribute("aria-pressed", "true")


def test_a_source_stands_under_its_heading_to_be_opened_or_copied(page, serve, home):
    places = ["https://shop.example/care", "file:///manual.html#care", "javascript:alert(1)"]
    Searcher("sources").add(
        {"title": f"Care {n}", "text": "Descale it.", "url": url} for n, url in enumerate(places)
    )
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{serve(index='sources', home=str(home)).base_url}#q=descale")
    origin = page.locator(".origin")
    for number, place in enumerate(places):
        page.locator("#after .hit", has_text=f"Care {number}").click()
        expect(origin).to_have_text(f"Care {number} Copy{place}")
        assert [a.get_attribute("href") for a in origin.get_by_role("link").all()] == (
            [] if number else [place]
        )
        origin.get_by_label("Copy the source").click()
        expect(origin).to_contain_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == place


@pytest.mark.parametrize(("width", "height"), [(844, 340), (390, 700)])
def test_a_phone_shows_the_answer_and_a_hit_that_nothing_covers(page, faq_service, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(f"{faq_service.base_url}#q=how+long+is+the+warrenty")
    title = page.locator("#after .title").first
    expect(page.locator("#answer")).to_be_in_viewport(ratio=1)
    expect(title).to_be_in_viewport(ratio=1)
    assert title.evaluate(
        "e => { const b = e.getBoundingClientRect();"
        "return document.elementFromPoint(b.x + 5, b.bottom - 5) === e }"
    )
