"""The page at /, in headless Chromium. Screenshots are left in pytest's temporary folder."""

import os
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

    for key in ("Tab", "Tab", "Tab", "ArrowDown"):  # Ask, Credentials, BM25's first, its second
        page.keyboard.press(key)
    second = answer["first_stage"][1]
    expect(page.locator("#explanation .passage")).to_have_text(second["explanation"]["scored_text"])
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
