"""The Doctor tab's headline when one case is too little to go by."""

import re

from playwright.sync_api import expect

from tests.ui.tabs.test_doctor import Doctor


def test_a_few_draws_are_too_little_to_tell_and_the_whole_advice_is_in_view(page, server):
    doctor = Doctor(page, server)
    doctor.logits.fill("1 2 0 0.5")
    expect(doctor.output).to_have_value("")
    doctor.tab.get_by_role("button", name="All off").click()
    doctor.tab.get_by_role("slider", name="top-k").fill("2")
    doctor.tab.get_by_label("The output is").select_option(label="drawn token ids")
    doctor.output.fill("1 1 1")
    expect(doctor.verdict).to_contain_text("Too little to tell. 3 draws cannot rule out a bug. About")
    expect(doctor.tab.get_by_role("region", name="Verdict")).to_contain_text(re.compile("Not ruled out: .*argmax"))
    assert doctor.verdict.locator("span").first.evaluate("span => span.scrollWidth <= span.clientWidth")
    doctor.output.fill("1 " * 100)
    expect(doctor.verdict).to_contain_text("token 0 came up in 0 of 100 draws, where its chance is 26.9%")
