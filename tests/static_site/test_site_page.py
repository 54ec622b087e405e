"""A site with a tiny model, written by the command, served under a path prefix, and driven in Chromium."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import playground
from playground.cli import app
from playground.lessons.basics.course import basics, own_lessons
from playground.lessons.pitfalls import PITFALLS
from playground.sampling import ENGINES, SPECS
from playground.sampling.draw import MAX_SEED
from playground.ui.routes import TABS
from tests.static_site.every_route import MODEL, REFUSED, RUN, UNLIKE_A_SERVERS, UPLOADS, every_request
from tests.static_site.host import hosting
from tests.static_site.site_page import SitePage
from tests.support import SAMPLES
from tests.ui.explore_page import Explore
from tests.ui.fixtures import PATIENCE
from tests.ui.support import CLIENT, charted, serving

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("static site")]
PREFIX = "a course/week-1/"
OWN_LESSON = "coffee-or-tea"


@pytest.fixture(scope="module")
def root(tiny_chat, tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    options = ["--model", str(tiny_chat), "--lessons", str(SAMPLES / "lessons-v1")]
    app(["site", str(root / PREFIX), *options], standalone_mode=False)
    return root


@pytest.fixture
def host(root):
    with hosting(root) as running:
        yield running


@pytest.fixture(scope="module")
def tiny_server(tiny_chat):
    with serving(str(tiny_chat), hosted=True, lessons=own_lessons(SAMPLES / "lessons-v1")) as running:
        yield running


@pytest.fixture(scope="module")
def with_model(root, browser):
    """One page with the model loaded, for the tests that do not mind what came before."""
    with hosting(root) as host, browser.new_context() as context:
        context.set_default_timeout(PATIENCE)
        requested, errors = [], []
        context.on("request", lambda request: requested.append(request.url))
        context.on("weberror", lambda event: errors.append(event.error))
        site = SitePage(context.new_page(), host.url + PREFIX)
        site.load_model()
        yield site
        assert not errors
        assert any(url.endswith("python.zip") for url in requested), "The worker's requests must be seen too."
        assert [url for url in requested if not url.startswith((host.url + "a%20course/week-1/", "blob:"))] == []


def refusing(part_of_path, status=404):
    def interfere(handler):
        if part_of_path in handler.path:
            handler.send_error(status)
        return part_of_path in handler.path

    return interfere


def model_requests(host):
    return [path for path in host.requested if "/model/" in path]


def lesson_is_drawn(page):
    """Until its charts and texts are whole."""
    expect(page.locator(".lp.learn").locator(".main-svg, .candidate, .token").first).to_be_visible()
    expect(page.locator(".lp.learn [aria-busy=true]:visible")).to_have_count(0)
    expect(page.locator(".lp.learn :is(.guarded-message, .outdated):visible")).to_have_count(0)


def test_without_python_the_first_screen_and_both_kinds_of_lesson_are_drawn_and_a_slider_says_why_not(host, page):
    """If this fails, playground/static_site/recording.py no longer sends the requests that the page sends."""
    host.interfere = refusing("/runtime/")
    site = SitePage(page, host.url + PREFIX)
    expect(page.get_by_label("The text so far")).to_have_text("Once upon a time")
    expect(page.locator(".notice.error, .guarded-message:visible")).to_have_count(0)
    for lesson in ("temperature", "double-softmax"):
        page.goto(f"{host.url}{PREFIX}?lesson={lesson}&question=off")
        lesson_is_drawn(page)
    page.goto(host.url + PREFIX)
    expect(site.candidates.first).to_be_visible()
    site.slide("temperature", 1.5)
    expect(page.locator(".guarded-message:visible")).to_contain_text("Python did not start in this browser")


def test_before_the_model_every_slider_of_every_lesson_is_live(host, page):
    site = SitePage(page, host.url + PREFIX)
    site.wait_for_python()
    site.slide("temperature", 1.5)
    expect(site.chart).to_contain_text("temperature 1.5")
    site.slide("temperature", 0.8)
    site.step(2)

    page.get_by_role("tab", name="Learn").click()
    for lesson in (OWN_LESSON, *(lesson.id for lesson in basics()), *PITFALLS):
        view = site.call("pitfalls/lesson", lesson=lesson)
        if view["kind"] == "markdown":
            # No such request was recorded, so Python answers it.
            moved = [
                {name: value + 1 if name in ("seed", "top_k", "steps") else value + 0.001}
                for name, value in view["values"].items()
            ]
            answers = [site.call("pitfalls/experiment", lesson=lesson, model=MODEL, values=each) for each in moved]
        else:
            request = {"lesson": lesson, "model": MODEL, "amount": view["dial"] and view["dial"]["high"]}
            answers = [site.call("pitfalls/compare", **request, variant=each["name"]) for each in view["variants"]]
        assert [answer for answer in answers if "error" in answer] == [], lesson
    assert model_requests(host) == []


def test_ones_own_prompt_offers_the_model_which_survives_failures_and_a_reload(host, page):
    site = SitePage(page, host.url + PREFIX)
    site.wait_for_python()
    site.type("My own words")
    stale = page.locator(".explore .guarded-message:visible")
    expect(stale).to_contain_text("That needs the model")
    expect(page.get_by_label("The text so far")).to_have_text("My own words")
    expect(site.load_button).to_have_text(re.compile(r"\(\d+ MB\)"))

    host.interfere = refusing("/model/", 503)
    site.load_button.click()
    site.expect_status("The download failed: the host answered 503.")

    host.interfere = lambda handler: "/model/" in handler.path and handler.rfile.read(1) == b""  # Until it hangs up.
    site.load_button.click()
    site.expect_status("Downloading the model")
    site.button("Cancel").click()
    site.expect_status("Showing recorded logits.")

    host.interfere = damaging_once()
    site.load_button.click()
    site.expect_status("A part of the download is damaged.")
    host.requested.clear()
    site.load_model()
    assert len(model_requests(host)) == 1
    expect(stale).to_have_count(0)
    site.step(2)
    text = page.get_by_label("The text so far")
    expect(text).to_contain_text("My own words")

    host.requested.clear()
    count = site.tokens.count()
    page.reload()
    site.expect_status("The model runs in your browser.")
    expect(site.tokens).to_have_count(count)
    site.step()
    assert model_requests(host) == []

    # As if the system ended the page, with no event, while it opened the model.
    page.add_init_script("addEventListener('pagehide', (event) => event.stopImmediatePropagation())")
    host.interfere = lambda handler: "ort-wasm" in handler.path and handler.rfile.read(1) == b""
    page.route("**/ort-wasm*", lambda route: route.continue_())  # Any route switches the browser's cache off.
    page.reload()
    site.expect_status("Opening the model")
    page.reload()
    site.expect_status("probably for lack of memory")
    expect(site.tokens).to_have_count(count + 1)
    expect(site.load_button).to_be_visible()


def damaging_once():
    damaged = []

    def interfere(handler):
        if damaged or "/model/" not in handler.path:
            return False
        with handler.send_head() as file:
            damaged.append(bytearray(file.read()))
        damaged[0][-1] ^= 1
        handler.wfile.write(damaged[0])
        return True

    return interfere


def test_with_a_full_store_and_too_little_memory_the_visitor_is_told_and_keeps_the_text(host, page, root):
    page.add_init_script("IDBObjectStore.prototype.put = () => { throw new DOMException('', 'QuotaExceededError'); }")
    index = (root / PREFIX / "index.html").read_text(encoding="utf-8")
    # Weights that no browser can allocate.
    huge, changed = re.subn(r'("model\.onnx\.data": \{"parts": \[.*?\], "size": )\d+', r"\g<1>" + str(2**50), index)
    assert changed == 1
    (root / PREFIX / "huge.html").write_text(huge, encoding="utf-8")
    site = SitePage(page, f"{host.url}{PREFIX}huge.html")
    site.wait_for_python()
    site.step()
    count = site.tokens.count()
    site.load_button.click()
    site.expect_status("There is too little memory for the model")
    expect(page.locator(".notice", has_text="storage is full")).to_be_visible()
    site.button("Step").click()
    expect(site.tokens).to_have_count(count + 1)


def test_a_browser_without_webassembly_is_told_why_and_gets_the_lessons(host, page):
    page.add_init_script("delete globalThis.WebAssembly")
    page.goto(f"{host.url}{PREFIX}?lesson=top-k&question=off")
    site = SitePage(page)
    site.expect_status("This browser cannot run the model: WebAssembly is switched off.")
    expect(site.load_button).to_have_count(0)
    lesson_is_drawn(page)


def test_a_lessons_snippet_shows_it_alone_on_another_origin(host, page, tmp_path):
    page.goto(f"{host.url}{PREFIX}?lesson=double-softmax")
    expect(page.get_by_role("slider", name="softmax")).to_be_visible()
    page.get_by_role("button", name="Embed this lesson").click()
    snippet = page.get_by_label("The HTML to paste").input_value()
    assert "?lesson=double-softmax&embed" in snippet
    (tmp_path / "index.html").write_text(snippet, encoding="utf-8")
    with hosting(tmp_path) as course:
        page.goto(course.url)
        frame = page.frame_locator("iframe")
        frame.get_by_role("slider", name="softmax").fill("3")
        damage = frame.get_by_test_id("damage")
        expect(damage).to_contain_text("%")
        expect(frame.get_by_role("tab", name="Explore")).to_be_hidden()
        assert page.frames[1].evaluate("crossOriginIsolated") is False
        frame.get_by_role("button", name="New seed").click()
        texts = frame.locator(".sample .note").first
        expect(texts).to_contain_text("That needs the model")
        frame.get_by_role("button", name=re.compile("^Load the model")).click()
        expect(texts).to_contain_text("Seed")


def unequal_parts(here, there):
    """Two runtimes round differently, so numbers need only be close, and decimals within a text are not compared."""
    if isinstance(here, dict) and isinstance(there, dict) and here.keys() == there.keys():
        return [part for key in here for part in unequal_parts(here[key], there[key])]
    if isinstance(here, list) and isinstance(there, list) and len(here) == len(there):
        return [part for pair in zip(here, there, strict=True) for part in unequal_parts(*pair)]
    if isinstance(here, str) and isinstance(there, str):
        here, there = (re.sub(r"-?\d*\.\d+(e[-+]?\d+)?|\d+e-\d+", "#", text) for text in (here, there))
    is_equal = here == (pytest.approx(there, rel=0.002, abs=0.002) if isinstance(there, float) else there)
    return [] if is_equal else [f"{here!r:.150} in place of {there!r:.150}"]


def assert_as_on_a_server(site, server, requests):
    """The same code may not do the same: a browser lacks some libraries, and its numpy has 32-bit indices."""
    problems = []
    for name, request, file in requests:
        here = site.call(name, file, **request)
        if isinstance(here, dict) and "error" in here:
            problems.append(f"{name} {request}: {here['error']}")
        elif name not in UNLIKE_A_SERVERS and (parts := unequal_parts(here, ask(server, name, request, file))):
            problems.append(f"{name} {request}: {parts[0]}")
    assert not problems, "\n".join(problems)


def ask(server, name, request, file):
    if file is None:
        return server.call(name, **request)
    headers = {"content-type": "application/octet-stream"}
    return CLIENT.post(
        f"{server.url}live/{name}", params={"q": json.dumps(request)}, content=file, headers=headers
    ).json()


def test_every_route_answers_as_a_server_does(with_model, tiny_server):
    site, earlier = with_model, {"link": with_model.call("explore/link", run=RUN)}
    for field, file in UPLOADS.items():
        earlier[field] = site.call("doctor/read", file)["key"]
        ask(tiny_server, "doctor/read", {}, file)
    assert_as_on_a_server(site, tiny_server, every_request(earlier))
    for name, request in REFUSED.items():
        assert "install Logit Playground" in site.call(name, **request)["error"]


def test_every_setting_draws_as_on_a_server(with_model, tiny_server):
    place = {"model": MODEL, "ids": [4, 5, 6, 4, 5, 6, 4, 5], "prompt_length": 2}
    chosen = [{"preset": name, "repetition_penalty": 1.3, "frequency_penalty": 0.5} for name in ENGINES]
    for name, spec in SPECS.items():
        if spec.slider and spec.stage:
            low, high, step = spec.slider
            chosen.append({name: low + step * ((high - low) // step // 3)})
    chosen = [{"seed": MAX_SEED - index} | each for index, each in enumerate([*chosen, {"logit_bias": {"7": 9}}])]
    assert_as_on_a_server(
        with_model, tiny_server, [("explore/step", place | {"settings": each}, None) for each in chosen]
    )


def test_every_pitfall_runs_on_ones_own_prompt_as_on_a_server(with_model, tiny_server):
    requests = [
        ("pitfalls/compare", {"lesson": name, "variant": variant.name, "model": MODEL, "prompt": "the cat the"}, None)
        for name, pitfall in PITFALLS.items()
        for variant in pitfall.taught_variants
    ]
    assert_as_on_a_server(with_model, tiny_server, requests)


def test_every_tab_starts(with_model):
    page = with_model.page
    for tab, title in reversed(TABS.items()):
        page.get_by_role("tab", name=title, exact=True).click()
        expect(page.locator(f".lp.tab.{tab}").get_by_role("button").first).to_be_visible()
        expect(page.locator("[aria-busy=true]:visible")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)


def test_the_logits_are_the_servers(with_model, tiny_server):
    ids = np.random.default_rng(0).integers(300, size=100).tolist()
    for length in (1, 99, 100, 70):  # A first pass, chunks, a cached step, and a cache that is cut back.
        request = {"model": MODEL, "ids": ids[:length], "prompt_length": 1, "top": 100, "scale": "logit"}
        here, there = (charted(side.call("explore/view", **request), "model") for side in (with_model, tiny_server))
        assert len(here) >= 100
        assert here == pytest.approx(there, abs=0.002)


def test_a_seed_writes_the_same_chat_and_the_run_passes_to_a_server_and_back(with_model, tiny_server, tiny_chat, page):
    site, model = with_model, playground.load(str(tiny_chat))
    site.page.locator(".explore").get_by_role("radio", name="chat").check(force=True)
    site.type("Hello")
    expect(site.page.get_by_label("The text so far")).to_contain_text("u: Hello")
    site.step(6)
    saved = site.download("Save run")
    settings = playground.Settings(**json.loads(saved)["sampler"]["settings"])
    expected = playground.generate(model, "Hello", settings, 6, chat=True)
    assert [node["id"] for node in json.loads(saved)["nodes"][-6:]] == list(expected.token_ids)

    served = Explore(page, tiny_server.url + "#" + site.share().partition("#")[2])
    expect(served.tokens).to_have_text(site.tokens.all_text_contents())
    served.step(2)
    site.open_run(served.download("Save run"))
    expect(site.tokens).to_have_text(served.tokens.all_text_contents())


def test_what_a_browser_cannot_do_says_how_to_get_it(with_model):
    place = {"model": MODEL, "ids": [4], "prompt_length": 1}
    for request in (
        place | {"settings": {"regex": "a+"}},
        place | {"settings": {"json_schema": {"type": "null"}}},
        place | {"model": "gpt2"},
    ):
        assert "install Logit Playground" in with_model.call("explore/view", **request)["error"]
    lesson = with_model.call("pitfalls/compare", lesson="wrong-start-token", model=MODEL)
    assert "install Logit Playground" in lesson["hidden"]["why"]
    page = with_model.page
    page.get_by_role("tab", name="Compare", exact=True).click()
    page.get_by_role("radio", name="Two models").check(force=True)
    expect(page.get_by_text("To compare two, install Logit Playground")).to_be_visible()
    page.get_by_role("tab", name="Explore", exact=True).click()


def test_a_large_paste_is_read(with_model):
    logits = "\n".join(map(str, np.random.default_rng(0).normal(size=20_000)))
    assert with_model.call("doctor/view", logits=with_model.call("doctor/read", logits)["key"]).get("error") is None


def test_a_chat_template_that_never_ends_is_stopped_and_the_site_goes_on(with_model):
    stopped = with_model.call("explore/prompt", model=MODEL, text="loop", chat=True)
    assert "was still being read after 20 seconds" in stopped["error"]
    assert with_model.call("explore/view", model=MODEL, ids=[9, 8, 7], prompt_length=3)["rows"]
