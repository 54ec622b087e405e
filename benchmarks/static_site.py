"""The static site in Chromium, from a plain file host on loopback and with an empty browser cache."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Browser, sync_playwright

import playground
from benchmarks.common import HEADERS, STORY, print_table, row
from benchmarks.page import TIMER, new_page
from playground.convert.names import quiet
from playground.static_site.recording import lesson_ids
from playground.static_site.writer import write_site
from playground.ui.model_list import ModelSpec
from tests.browser import launch_chromium
from tests.static_site.host import Host, hosting
from tests.static_site.site_page import SitePage
from tests.ui.support import charted

#: Notes when the first bar is in the page.
FIRST_CHART = """new MutationObserver((_, observer) => {
    if (!document.querySelector(".candidate")) return;
    globalThis.firstChart = performance.now();
    observer.disconnect();
}).observe(document, { subtree: true, childList: true });"""


def first_charts(browser: Browser, host: Host, times: int) -> Iterator[list[str]]:
    """The runtime's files are refused, so no chart can have come from Python."""
    host.interfere = lambda handler: "/runtime/" in handler.path
    seconds = []
    for _ in range(times):
        page = new_page(browser)
        page.add_init_script(FIRST_CHART)
        page.goto(host.url)
        seconds.append(page.wait_for_function("globalThis.firstChart").json_value() / 1000)
        page.context.close()
    host.interfere = lambda handler: False
    yield row(f"First chart, without Python, median of {times}", float(np.median(seconds)), "s", 2)


def visit(browser: Browser, host: Host, model: playground.Model, name: str, steps: int) -> Iterator[list[str]]:
    host.sent.clear()
    start = time.perf_counter()
    site = SitePage(new_page(browser), host.url)
    page = site.page
    site.wait_for_python()
    yield row("Until the sliders are live", time.perf_counter() - start, "s")
    drawn, _ = np.array(page.evaluate(TIMER, {"kind": "slider", "times": 5 * steps})).T
    yield row("Slider to redrawn chart, before the model, p50", np.median(drawn), "ms", 33)
    visit_every_lesson(site, name)
    yield row("Downloaded before the model, after every lesson", sum(host.sent) / 1e6, "MB", 60)

    host.sent.clear()
    start = time.perf_counter()
    site.load_model()
    yield row("Loading the model", time.perf_counter() - start, "s")
    yield row("Downloaded for the model", sum(host.sent) / 1e6, "MB")
    page.get_by_role("tab", name="Explore").click()
    page.get_by_text("More samplers").click()
    page.get_by_label("(min_new_tokens), exact value").fill("999")
    site.prompt(STORY[:100])
    clicks = np.array(page.evaluate(TIMER, {"kind": "step", "times": steps}))[:, 0]
    yield row("Step to redrawn chart, p50", np.median(clicks), "ms", 150)
    drawn, _ = np.array(page.evaluate(TIMER, {"kind": "slider", "times": 5 * steps})).T
    yield row("Slider to redrawn chart, with the model, p50", np.median(drawn), "ms", 33)
    yield from against_the_server(site, model, name, steps)
    largest = max(process.memory_info().rss for process in psutil.Process().children(recursive=True))
    yield row("The page's resident memory", largest / 1e9, "GB")


def visit_every_lesson(site: SitePage, name: str) -> None:
    """With another seed than the recorded one, so that Python reads each lesson's logits."""
    site.page.get_by_role("tab", name="Learn").click()
    for lesson in lesson_ids(site.call("pitfalls/contents")):
        view = site.call("pitfalls/lesson", lesson=lesson)
        if view["kind"] == "markdown":
            site.call("pitfalls/experiment", lesson=lesson, model=name)
        else:
            site.call("pitfalls/compare", lesson=lesson, model=name, settings={"seed": 12345})


def against_the_server(site: SitePage, model: playground.Model, name: str, steps: int) -> Iterator[list[str]]:
    """Steps with no pause between them, so that none is computed ahead."""
    prompt = model.encode(STORY[100:200])
    settings = {"seed": 1, "temperature": 0.8, "min_new_tokens": steps}
    ids, seconds, gap = list(prompt), [], 0.0
    place = {"model": name, "prompt_length": len(prompt), "settings": settings}
    for _ in range(steps):
        start = time.perf_counter()
        ids.append(site.call("explore/step", **place, ids=ids)["id"])
        seconds.append(time.perf_counter() - start)
    yield row("A step that was not computed ahead, p50", np.median(seconds) * 1000, "ms", 150)
    for length, logits in enumerate(model.logits(ids)[len(prompt) :], len(prompt) + 1):
        shown = charted(site.call("explore/view", **place, ids=ids[:length], top=100), "logit")
        gap = max(gap, *(abs(logit - logits[token]) for token, logit in shown.items()))
    yield ["Largest difference from the server's logits", f"{gap:.5f}", "≤ 0.002", "met" if gap <= 0.002 else "MISSED"]
    written = playground.generate(model, prompt, playground.Settings(**settings), steps).token_ids
    is_same = list(written) == ids[len(prompt) :]
    yield ["A seed writes the server's text", "yes" if is_same else "no", "yes", "met" if is_same else "MISSED"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="Default: the first listed.")
    parser.add_argument("--steps", type=int, default=20, help="Clicks on Step. The slider moves five times as often.")
    asked = parser.parse_args()
    spec = ModelSpec.of(asked.model)
    with tempfile.TemporaryDirectory() as folder, hosting(folder) as host, sync_playwright() as playwright:
        start = time.perf_counter()
        write_site(Path(folder), asked.model, (), quiet)
        sizes = [path.stat().st_size / 1e6 for path in Path(folder).rglob("*") if path.is_file()]
        rows = [
            row("Writing the site", time.perf_counter() - start, "s"),
            row("Its size", sum(sizes), "MB"),
            row("Its largest file", max(sizes), "MB", 100),
        ]
        browser = launch_chromium(playwright)
        rows += first_charts(browser, host, times=min(5, asked.steps))
        rows += visit(browser, host, spec.load(None), spec.name, asked.steps)
        print_table(HEADERS, rows)


if __name__ == "__main__":
    main()
