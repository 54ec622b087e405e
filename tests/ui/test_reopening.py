"""People export over a model that they are debugging, and open it again under the same name."""

import shutil

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from playground.ui.services import Services
from playground.ui.tabs.doctor.files import tokenizer_of
from tests.support import EXPORTS
from tests.ui.explore_page import Explore
from tests.ui.support import serving


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIT_PLAYGROUND_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(EXPORTS / "optimum-past", tmp_path / "mine", copy_function=shutil.copyfile)


def export_again(folder, seed):
    model, random = onnx.load(folder / "model.onnx"), np.random.default_rng(seed)
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT:
            weights = random.normal(0, 0.3, tensor.dims).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))
    onnx.save(model, folder / "model.onnx")


def open_in_picker(page, folder):
    page.get_by_role("combobox", name="Model", exact=True).select_option(label="Open another model…")
    page.get_by_label("Folder, file or Hugging Face repo id").fill(str(folder))
    page.get_by_role("dialog").get_by_role("button", name="Open", exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_explore_shows_the_new_model_whichever_tab_opened_it(page, folder):
    with serving(str(folder)) as server:
        explore = Explore(page, server.url)
        stages = explore.view("Stages")
        expect(stages).to_contain_text("%")
        for seed, tab in enumerate(["Explore", "Search"]):
            top, table = explore.candidates.first.get_attribute("aria-label"), stages.text_content()
            export_again(folder, seed)
            page.get_by_role("tab", name=tab, exact=True).click()
            open_in_picker(page, folder)
            page.get_by_role("tab", name="Explore", exact=True).click()
            expect(explore.candidates.first).not_to_have_attribute("aria-label", top)
            expect(stages).not_to_have_text(table)
            expect(stages.get_by_role("table")).to_be_visible()


def test_the_doctor_reads_a_tokenizer_again_when_its_file_changes(folder):
    services, file = Services.create([]), folder / "tokenizer.json"
    first = tokenizer_of(str(folder), services)
    assert tokenizer_of(str(folder), services) is first
    file.write_bytes(file.read_bytes() + b"\n")
    assert tokenizer_of(str(folder), services) is not first
