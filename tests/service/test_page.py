"""The page at /, in headless Chromium. Screenshots are left in pytest's temporary folder."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from rerank import Searcher
from tests.service.conftest import FAQ, MARKUP
from tests.service.harness import PATIENCE, running

expect.set_options(timeout=1000 * PATIENCE / 2)

LONG_FOLDER = "appliances/kitchen/electric-kettles/second-generation/maintenance"
CODE = f"kettlectl descale --minutes 60 | tee log\n  {MARKUP}"
CARE = f"""# Kettle

## Limits

| setting | maximum |
|---|---|
| 🙂 `--volume` | 1.7 litres |
| `--temperature` | 100 degrees |
| `a\\|b` | `<b>bold</b>` |

## Automation

Start the descaling program with this command:

```
{CODE}
```
"""
FILLER = "Nothing to see here.\n" * 60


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
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(1000 * PATIENCE)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.screenshot(path=tmp_path / "page.png")
    page.close()
    assert not errors


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The address of a service over two folders of documents, and some records."""
    folder, home = tmp_path_factory.mktemp("manual") / "guides", tmp_path_factory.mktemp("home")
    urn = "# Urn\n\nThe maximum temperature of the urn is 95 degrees.\n"
    for path, text in ((f"{LONG_FOLDER}/care.md", CARE), ("urns/urn.md", urn)):
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_text(text, "utf-8")
    searcher = Searcher("manual", home=home)
    searcher.add(folder)
    title = "A title that is far too long for one line or two in a narrow column, number"
    searcher.add(
        {"title": f"{title} {n}", "text": f"{FILLER * (n % 2)}Soak it in vinegar.\n{FILLER}"}
        for n in range(8)
    )
    searcher.add([" ".join(["A filter is a filter, and each filter is next to a filter."] * 4)])
    searcher.add(["Update the firmware with `<i>flash</i>`."])
    with running(index="manual", home=str(home)) as service:
        yield str(service.base_url)


def ask(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")


def words(page, group):
    return page.locator(f"dt:text-is('{group}') + dd > *")


def test_a_first_visit_says_what_is_indexed_and_offers_its_questions(page, faq_service):
    page.goto(str(faq_service.base_url))
    expect(page.locator("#welcome")).to_contain_text("Ask faq a question This index holds 6 pass")
    expect(page.get_by_label("Question", exact=True)).to_be_focused()
    examples = page.get_by_role("list", name="Try one of these").get_by_role("link")
    assert len({title for _, title, _ in FAQ}.intersection(examples.all_inner_texts())) >= 3
    page.get_by_role("link", name="How long is the warranty?").click()
    expect(page.locator("#answer")).to_have_text("The kettle has a warranty of two years.")
    # No word of the trade, no bare number, and no box for a login that nothing asks for.
    shown = page.locator("body").inner_text()
    assert not re.search(r"BM25|now \d|\d\.\d\d|Credentials|Service key|Elasticsearch", shown)


def test_both_orders_and_the_reasons_by_keyboard(page, faq_service):
    question, fetched = "how long is the kettle warranty on Mars", []
    reply = faq_service.post("/ask", json={"query": question, "explain": True}).json()
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(str(faq_service.base_url))
    page.keyboard.type(question)
    page.keyboard.press("Enter")

    expect(page.locator("#before .title")).to_have_text([h["title"] for h in reply["first_stage"]])
    expect(page.locator("#after .title")).to_have_text([h["title"] for h in reply["results"]])
    expect(page.get_by_role("status")).to_contain_text("re-ranking")
    best = reply["answer"]["result"]
    expect(page.locator(".reasons")).to_contain_text(f"{best['relevance']:.0%} relevant")
    assert {"kettle", "warranty"} <= set(words(page, "Same words").all_inner_texts())
    expect(words(page, "Not found").last).to_have_text("Mars")
    expect(page.locator("dt:has-text('model') + dd")).to_have_text("above average")

    # Ask, API, the answer, its result, the first result, the second
    for key in (*["Tab"] * 5, "ArrowDown"):
        page.keyboard.press(key)
    second = reply["results"][1]
    expect(page.locator(".passage")).to_have_text(second["text"])
    expect(page.locator(".origin h2")).to_have_text(second["title"])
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


def test_tables_and_code_are_drawn_as_such_and_stay_text(page, manual):
    page.goto(f"{manual}#q=what+is+the+maximum+of+--volume")
    expect(page.locator("#answer th")).to_have_text(["setting", "maximum"])
    expect(page.locator("#answer td")).to_have_text(["🙂 --volume", "1.7 litres"])
    expect(page.locator("#lead .place")).to_have_text(f"{LONG_FOLDER}/care.md:7")
    expect(page.locator(".passage th")).to_have_text(["setting", "maximum"])
    expect(page.locator(".passage td:first-child")).to_have_text(
        ["🙂 --volume", "--temperature", "a|b"]
    )
    expect(page.locator(".passage td").last).to_have_text("<b>bold</b>")
    expect(page.locator(".passage th mark")).to_have_text("maximum")
    assert page.locator("main b").count() == 0
    ask(page, "which command starts the descaling program?")
    for box in ("#answer", ".passage"):
        assert page.locator(f"{box} pre").text_content() == CODE
        assert "`" not in page.locator(box).inner_text()
    assert page.locator("main img, main b").count() == 0
    ask(page, "firmware")  # a record that is Markdown itself
    expect(page.locator(".passage code")).to_have_text(["<i>flash</i>"])


def test_a_repeated_exact_match_looks_stronger_than_a_related_word(page, manual):
    page.goto(f"{manual}#q=Does+it+have+a+filter")
    expect(words(page, "Same words").last).to_have_text("filter")
    blueness = "e => +getComputedStyle(e).backgroundColor.match(/\\d+/g)[2]"  # amber has little
    exact = [m.evaluate(blueness) for m in page.locator("mark", has_text="filter").all()]
    related = [m.evaluate(blueness) for m in page.locator("mark.related").all()]
    assert max(exact) < min(related)


def test_a_folder_narrows_the_search_and_stays_in_the_address(page, manual):
    page.goto(f"{manual}#q=maximum+temperature")
    expect(page.locator("#after .hit")).to_have_count(2)
    page.get_by_label("Folder").select_option("urns")
    expect(page.locator("#after .title")).to_have_text(["Urn"])
    page.reload()
    expect(page.locator("#after .title")).to_have_text(["Urn"])
    expect(page.get_by_label("Folder")).to_have_value("urns")


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (1024, 700)])
def test_the_reasons_for_a_long_hit_are_in_view_on_a_laptop(page, manual, width, height):
    page.set_viewport_size({"width": width, "height": height})
    page.goto(f"{manual}#q=how+long+do+I+soak+the+thing+in+white+vinegar")
    hits = page.locator("#after .hit", has_text="A title")
    expect(hits).to_have_count(8)
    for order in ("before", "after"):
        expect(page.locator(f"#{order} .title").first).to_be_in_viewport(ratio=1)
    for hit in hits.all()[::3]:
        hit.focus()
        before = hit.bounding_box()
        page.keyboard.press("Enter")
        assert hit.bounding_box() == before
        expect(page.locator(".reasons")).to_be_in_viewport(ratio=1)
        expect(page.locator(".passage .answer").first).to_be_in_viewport()
        assert page.locator(".passage").bounding_box()["height"] > height / 4
    assert "here.\nNothing" in page.locator(".passage").inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize(("width", "height"), [(360, 640), (844, 340)])
def test_a_link_shared_to_a_phone_opens_at_the_answer(page, manual, width, height):
    page.goto(f"{manual}#q=soak+in+vinegar")
    page.locator("#after .hit").nth(6).click()
    page.set_viewport_size({"width": width, "height": height})
    page.reload()
    seventh, last = page.locator("#after .hit").nth(6), page.locator("#after .hit").last
    expect(seventh).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#answer")).to_be_in_viewport(ratio=1)

    last.evaluate("e => e.scrollIntoView()")
    last.click()
    expect(last).to_be_in_viewport()
    expect(page.locator("#after li").last.locator(".reasons")).to_be_in_viewport()

    ask(page, "what is the maximum of --volume")
    name = page.locator("#lead .file")
    expect(name).to_have_text("care.md:7")
    expect(name).to_be_in_viewport(ratio=1)
    assert name.evaluate("e => e.scrollWidth <= e.clientWidth")
    sizes = page.locator("button:visible, a:visible, select:visible").evaluate_all(
        "all => all.map(e => Math.min(e.offsetWidth, e.offsetHeight))"
    )
    assert min(sizes) >= 44
    assert page.get_by_role("button", name="Ask").evaluate("e => e.scrollHeight == e.clientHeight")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_chinese_is_marked_as_chinese_and_its_characters_are_joined(page, faq_service):
    page.goto(str(faq_service.base_url))
    ask(page, "申请退货 鹦鹉")
    expect(page.locator(".passage")).to_have_attribute("lang", "zh")
    expect(page.locator("#answer")).to_have_attribute("lang", "zh")
    expect(words(page, "Same words")).to_have_text(["申请退货"])
    expect(words(page, "Not found")).to_have_text(["鹦鹉"])


def test_other_languages_are_named_and_arabic_runs_from_the_right(page, serve, home):
    german = "Die Garantie für den Wasserkocher gilt zwei Jahre."
    arabic = "Wi-Fi لا يعمل إلا بعد إعادة تشغيل الجهاز من القائمة."
    Searcher("world").add([german, arabic, "مدة ضمان الجهاز سنتان من تاريخ الشراء."])
    page.goto(str(serve(index="world", home=str(home)).base_url))
    for question, text, word, name, code, direction in (
        ("Wie lange gilt die Garantie?", german, "Garantie", "German", "de", "ltr"),
        ("كيف يمكن إعادة تشغيل الجهاز؟", arabic, "تشغيل", "Arabic", "ar", "rtl"),
    ):
        ask(page, question)
        expect(page.locator("#answer")).to_have_text(text)
        expect(page.get_by_role("status")).to_contain_text(f"Read as {name}")
        expect(page.locator("#answer")).to_have_attribute("lang", code)
        for part in ("#question", "#answer p", ".passage p", "#after .text"):
            expect(page.locator(part).first).to_have_css("direction", direction)
        assert word in page.locator("mark.same").all_inner_texts()


def test_the_key_then_moves_then_empty_and_error_states(page, serve, faq_home):
    class Reverse:
        def score(self, query, texts):
            return [5 * n if query in text.lower() else -9 for n, text in enumerate(texts)]

    service = serve(Reverse(), api_key="s3cret", index="faq", home=faq_home)
    page.goto(str(service.base_url))
    expect(page.get_by_role("alert")).to_have_text("This service needs its key.")
    expect(page.get_by_label("Elasticsearch user")).to_be_hidden()
    assert "faq" not in page.content()
    for key, fault in (("s3cret’", "holds ’"), ("wrong", "was not accepted")):
        page.get_by_label("Service key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(fault)
        expect(page.get_by_label("Service key")).to_be_focused()
    page.get_by_label("Service key").fill("s3cret")
    page.keyboard.press("Enter")
    expect(page.locator("#contents")).to_contain_text("6 passages")
    ask(page, " ")
    expect(page.get_by_role("status")).to_have_text("Type a question first.")
    ask(page, "kettle")
    expect(page.locator(".move")).to_have_text(["▲ up from 3rd", "same place", "▼ down from 1st"])
    expect(page.get_by_role("alert")).to_be_hidden()
    ask(page, "zebra")
    expect(page.get_by_role("status")).to_contain_text("Nothing in the index matches")
    expect(page.locator("#results")).to_be_hidden()
    expect(page.locator("#examples")).to_be_visible()
    page.context.set_offline(True)
    ask(page, "kettle")
    expect(page.get_by_role("alert")).to_contain_text("did not reach the service")


def test_the_address_holds_the_question_and_the_chosen_hit(page, faq_service):
    page.goto(str(faq_service.base_url))
    for question in ("warranty & #1 退货", "kettle warranty password toaster"):
        ask(page, question)
        expect(page.get_by_role("status")).to_contain_text("re-ranking")
    fifth = page.locator("#after .hit").nth(4)
    fifth.click()
    page.reload()
    expect(fifth).to_have_attribute("aria-pressed", "true")
    page.go_back()
    expect(page.get_by_label("Question", exact=True)).to_have_value("warranty & #1 退货")


def test_a_hung_service_times_out(page, faq_service):
    page.add_init_script("const t = AbortSignal.timeout; AbortSignal.timeout = () => t(100);")
    page.route("**/ask", lambda route: None)
    page.goto(f"{faq_service.base_url}#q=kettle")
    expect(page.get_by_role("alert")).to_contain_text("did not answer in")


def test_the_answer_leads_and_an_unsure_one_says_so(page, faq_service):
    page.goto(f"{faq_service.base_url}#q=how+long+is+the+warranty")
    lead = page.get_by_role("region", name="Answer", exact=True)
    expect(lead).to_contain_text(re.compile(r"\d+% likely to be right.*two years\.From result 1"))
    assert lead.bounding_box()["y"] < page.locator("#orders").bounding_box()["y"]
    ask(page, "how far is the Andromeda galaxy?")
    expect(page.locator("#lead h2")).to_have_text("No sure answer. This comes closest")
    expect(page.locator("#notices")).not_to_contain_text("Not sure")
    expect(page.locator("#after .hit").first).to_be_visible()


def test_the_question_is_shown_as_it_was_read(page, faq_service):
    page.goto(f"{faq_service.base_url}#q=warrenty")
    expect(page.get_by_role("status")).to_contain_text("Showing results for warranty.")
    expect(words(page, "Same words")).to_have_text(["warranty"])
    expect(words(page, "Not found")).to_have_count(0)


def test_hits_of_a_relaxed_query_are_labelled_and_have_no_move(page, serve, home):
    class Even:
        def score(self, query, texts):
            return [float("dishwasher" in text) * 3 for text in texts]

    Searcher("wide").add(["Wash the dish by hand.", "Use the dishwasher.", "A toaster."])
    page.goto(f"{serve(Even(), index='wide', home=str(home)).base_url}#q=dish")
    relaxed = page.locator("#after .hit", has_text="dishwasher")
    expect(relaxed.locator(".found")).to_have_text("found by a looser match of your words")
    expect(relaxed.locator(".move")).to_have_count(0)
    expect(page.locator("#before .text")).to_have_text(["Wash the dish by hand."])


def test_somebody_elses_index_is_shown_whole(page, serve, es_url, es_client, es_index):
    bodies = ["Descale it with vinegar.", "Descale the caf\\u00e9\\u2019s urn with acid."]
    for number, body in enumerate(bodies):
        document = {
            "title": f"Care {number}",
            "body": body,
            "url": f"https://shop.example/{number}",
        }
        es_client.index(index=es_index, document=document, refresh=True)
    page.goto(str(serve(es=es_url, index=es_index, field=("body",)).base_url))
    expect(page.locator("#examples a")).to_have_count(2)
    ask(page, "descale")
    for number, body in enumerate(bodies):
        page.locator("#after .hit", has_text=f"Care {number}").click()
        expect(page.locator(".origin")).to_have_text(f"Care {number}shop.example/{number}Copy")
        expect(page.locator(".passage")).to_have_text(body)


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
        expect(origin).to_have_text(f"Care {number} {place.removeprefix('https://')}Copy")
        assert [a.get_attribute("href") for a in origin.get_by_role("link").all()] == (
            [] if number else [place]
        )
        origin.get_by_label("Copy the source").click()
        expect(origin).to_contain_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == place


def test_the_api_is_described_with_no_internet(page, faq_service):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(str(faq_service.base_url))
    page.get_by_role("link", name="API").click()
    paths = faq_service.get("/openapi.json").json()["paths"]
    routes = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    expect(page.get_by_role("heading", level=2)).to_have_text(routes)
    read = page.locator("section", has_text="POST /read")
    expect(read.get_by_role("rowheader")).to_have_text(["id", "before", "after"])
    expect(read.locator("pre")).to_contain_text(f"curl {faq_service.base_url.join('/read')} --json")
    assert all(url.startswith(str(faq_service.base_url)) for url in fetched)
