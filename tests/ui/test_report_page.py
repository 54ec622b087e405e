"""The HTML export in a browser with no network."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.views.reports import export, saved_run


@pytest.fixture
def open_export(new_page, tiny, tmp_path):
    def open_page(run, **options):
        path = tmp_path / "run.html"
        path.write_text(export(run, tiny)[0], "utf-8")
        page = new_page(offline=True, **options)
        page.goto(path.as_uri())
        return page

    return open_page


def sampler_probs(page):
    return page.locator(".cell.sampler").evaluate_all("cells => cells.map(cell => Number(cell.dataset.value))")


def test_the_sliders_redraw_the_chart_and_reset_brings_the_run_back(open_export, tiny):
    run = saved_run(tiny, "the </script><img src=x onerror=alert(1)>", {"seed": 3, "top_p": 0.9}, 3)
    page = open_export(run)
    recorded = sampler_probs(page)
    for name, value in (("top-p", "1"), ("temperature", "0.5"), ("top-k", "3")):
        page.get_by_role("slider", name=name).fill(value)
    best = np.sort(tiny.start().feed([node.id for node in run.nodes]).logits[0, -1])[::-1][:3]
    weights = np.exp((best - best[0]) / 0.5)
    assert sampler_probs(page) == pytest.approx([*weights / weights.sum(), *[0] * 8], abs=1e-4)

    page.get_by_test_id("token").last.click()
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("heading", name=f"Position {len(run.nodes) - 2}")).to_be_visible()
    expect(page.locator("#lines")).to_contain_text("3 of ")
    page.get_by_role("button", name="next", exact=True).click()
    page.get_by_role("button", name="Reset").click()
    assert sampler_probs(page) == recorded


def test_a_run_with_a_bug_says_why_its_sliders_are_off_and_fits_a_dark_phone(open_export, tiny):
    run = saved_run(tiny, "the cat", {"seed": 3}, 3, bugs=["double-softmax"])
    page = open_export(run, viewport={"width": 390, "height": 800}, color_scheme="dark")
    expect(page.get_by_role("slider", name="temperature")).to_be_disabled()
    expect(page.get_by_role("status")).to_contain_text("cannot apply the bug double-softmax")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("getComputedStyle(document.body).colorScheme") == "dark"
