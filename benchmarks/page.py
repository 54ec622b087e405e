"""The page in Chromium, with the default model: start-up, sliders, steps, long prompts and the server's memory."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, expect, sync_playwright

import playground
from benchmarks.common import HEADERS, STORY, print_table, row, server
from playground.models import read_catalogue
from playground.models.readers import CHUNK
from tests.browser import launch_chromium
from tests.ui.explore_page import Explore

TIMER = Path(__file__).with_suffix(".js").read_text(encoding="utf-8").rstrip().removesuffix(";")
STEPS = 20


def new_page(browser: Browser) -> Page:
    """With an empty browser cache."""
    return browser.new_context(viewport={"width": 1366, "height": 768}).new_page()


def starts(browser: Browser) -> Iterator[list[str]]:
    seconds = []
    for _ in range(5):
        page, start = new_page(browser), time.perf_counter()
        with server() as running:
            page.goto(running.url)
            # Not `expect`, which soon looks only twice a second.
            page.wait_for_function("document.querySelector('.candidate')?.checkVisibility()", polling=20)
            seconds.append(time.perf_counter() - start)
            page.close()
    yield row("Warm start to the first chart, median of 5", float(np.median(seconds)), "s", 5)


def write_up_to(explore: Explore, length: int) -> None:
    count = length - explore.tokens.count()
    explore.page.get_by_label("Tokens to run").fill(str(count))
    explore.button(f"Run {count}").click()
    explore.page.wait_for_function(
        "length => document.querySelectorAll('[data-testid=token]').length == length",
        arg=length,
        polling=500,
        timeout=0,
    )


def writing(browser: Browser) -> Iterator[list[str]]:
    """Every token after the example's seven is written by a step, so its logits have been through the cache."""
    with server() as running:
        page = new_page(browser)
        explore = Explore(page, running.url)
        page.get_by_text("More samplers").click()
        page.get_by_label("(min_new_tokens), exact value").fill("9999")
        page.get_by_text("More samplers").click()
        for length, most_gigabytes in ((40, 1.3), (400, 1.3), (4000, 2.5)):
            write_up_to(explore, length - STEPS)
            steps = np.array(page.evaluate(TIMER, {"kind": "step", "times": STEPS}))
            drawn, painted = np.array(page.evaluate(TIMER, {"kind": "slider", "times": 200})).T
            explore.slide("temperature", 0.8)
            has_target, size = length < 4000, f"{length:,} tokens"
            yield row(f"Slider to redrawn chart, {size}, p50", np.median(drawn), "ms", 17 if has_target else None)
            yield row("the same, p95", np.percentile(drawn, 95), "ms", 33 if has_target else None)
            yield row("the same until painted, p50", np.median(painted), "ms")
            yield row(f"Step to redrawn chart, {size}, p50", np.median(steps[:, 0]), "ms", 25 if has_target else None)
            yield row(f"Peak resident memory, {size}", running.peak_gigabytes, "GB", most_gigabytes)
        page.close()


def reading(browser: Browser, model: playground.Model) -> Iterator[list[str]]:
    for length in (500, 4000):
        ids = model.encode(STORY * 80)[:length]
        context, start = model.start(), time.perf_counter()
        for first in range(0, length, CHUNK):
            context.feed(ids[first : first + CHUNK], all_logits=True)
        own = time.perf_counter() - start
        with server() as running:
            explore = Explore(new_page(browser), running.url)
            explore.page.evaluate("document.querySelector('.summary').textContent = ''")
            start = time.perf_counter()
            explore.type(model.decode(ids))
            explore.page.wait_for_function("document.querySelector('.summary').textContent", polling=50, timeout=0)
            seconds = time.perf_counter() - start
            expect(explore.tokens).to_have_count(length)
            yield row(f"Scoring a prompt of {length:,} tokens, against the model's {own:.1f} s", seconds / own, "×")
            explore.page.close()
    yield row(f"Peak resident memory, prompt of {length:,} tokens", running.peak_gigabytes, "GB", 2.5)


def main() -> None:
    model = playground.load(read_catalogue()[0].name)
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        print_table(HEADERS, [*starts(browser), *writing(browser), *reading(browser, model)])


if __name__ == "__main__":
    main()
