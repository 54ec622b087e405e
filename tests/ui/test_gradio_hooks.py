"""The parts of Gradio's page that assets/js/lib/gradio.js and assets/css/gradio.css rely on."""

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from tests.support import EXPORTS
from tests.ui.support import serving

#: What each hook is for, and a selector that matches while it works. The page is dark, and Explore is open.
ON_LOAD = {
    "js_on_load runs with `element`": "#tab-explore .lp.explore",
    "the dark theme is a class on the body": "body.dark",
    "the page's frame": ".gradio-container .app",
    "the footer's divider": ".gradio-container footer .divider",
    "the masthead's column": ".column:has(> #masthead)",
    "the masthead's padding": "#masthead .html-container",
    "a tab's padding": "#tabs .tabitem .block .html-container",
    "the row of tab buttons": "#tabs > .tab-wrapper",
    "a tab button has its id": "#tabs [role=tab][data-tab-id=doctor]",
    "the open tab's button is marked": "#tabs [role=tab][data-tab-id=explore][aria-selected=true]",
}
AFTER_A_SWITCH = {
    "a scripted click switches tabs": "#tabs [role=tab][data-tab-id=doctor][aria-selected=true]",
}


def require(page, hooks):
    for purpose, selector in hooks.items():
        try:
            page.wait_for_selector(selector, state="attached")
        except PlaywrightTimeout:
            pytest.fail(
                f"This Gradio has dropped a hook ({purpose}): nothing matches `{selector}`. "
                "Update assets/js/lib/gradio.js or assets/css/gradio.css.",
                pytrace=False,
            )


def test_gradio_still_has_the_hooks_that_the_page_uses(new_page):
    with serving(str(EXPORTS / "optimum-past"), hosted=True) as server:
        page = new_page(color_scheme="dark")
        page.goto(server.url)
        require(page, ON_LOAD)
        page.eval_on_selector("[role=tab][data-tab-id=doctor]", "tab => tab.click()")
        require(page, AFTER_A_SWITCH)
