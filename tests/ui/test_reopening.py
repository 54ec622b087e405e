"""One name, several models: an export that is written over, two folders of one name, and a restarted server."""

import re
import shutil
from contextlib import ExitStack

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from playground import load
from playground.ui.model_list import fingerprint_of, matches
from playground.ui.services import Services
from playground.ui.uploads import tokenizer_of
from tests.engines import required
from tests.processes import free_port, started
from tests.support import EXPORTS, ROOT, SAMPLES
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


def test_explore_shows_the_new_model_whichever_tab_opened_it(page, folder):
    with serving(str(folder)) as server:
        explore = Explore(page, server.url)
        stages = explore.view("Stages")
        expect(stages).to_contain_text("%")
        for seed, tab in enumerate(["Explore", "Search"]):
            top, table = explore.candidates.first.get_attribute("aria-label"), stages.text_content()
            export_again(folder, seed)
            page.get_by_role("tab", name=tab, exact=True).click()
            explore.open_model(folder)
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


@pytest.fixture
def versions(folder, tmp_path):
    """Two folders named "onnx", with other weights."""
    folders = [shutil.copytree(folder, tmp_path / version / "onnx") for version in ("v1", "v2")]
    export_again(folders[1], 1)
    return folders


@pytest.mark.parametrize(
    ("other", "is_same"),
    [("- 1.004 -2", True), ("- 1.02 -2", False), ("ab 5 5", True), ("cd 1 -2", True), ("cd", False), ("- x y", False)],
)
def test_a_model_is_the_same_if_its_origin_or_its_logits_are(other, is_same):
    assert matches("ab 1 -2", other) is is_same


def test_an_int8_model_is_itself_whatever_a_processor_makes_of_its_logits_and_a_fine_tune_is_not(tmp_path):
    """pythia-70m's logits in int8 differ by 0.3 between two of onnxruntime's kernels."""
    folders = [shutil.copytree(EXPORTS / "safetensors-gpt2", tmp_path / name) for name in ("here", "there", "tuned")]
    file = folders[2] / "model.safetensors"
    file.chmod(0o644)
    with file.open("r+b") as weights:
        weights.seek(8 + int.from_bytes(weights.read(8), "little"))
        start, values = weights.tell(), np.frombuffer(weights.read(), np.float32)
        weights.seek(start)
        weights.write((values * np.float32(1.02)).tobytes())
    here, there, tuned = (fingerprint_of(load(folder, "int8"), None) for folder in folders)
    digest, *logits = there.split()
    assert matches(here, " ".join([digest, *(str(float(logit) + 0.3) for logit in logits)]))
    assert not matches(here, tuned)


def test_logits_near_a_thousand_keep_their_thousandths():
    def fingerprint(logit):
        return fingerprint_of(load(lambda ids: np.full(16, logit, np.float32)), None)

    assert matches(fingerprint(1055.896), fingerprint(1055.894))
    assert not matches(fingerprint(1055.896), fingerprint(1055.884))


@pytest.mark.parametrize("version", [1, 4])
def test_a_stored_link_opens_on_the_catalogues_model_and_on_a_copy_of_it(server, distilgpt2, version):
    run = server.call("explore/open_link", link=(SAMPLES / f"link-v{version}.txt").read_text().strip())
    assert len(server.call("explore/admit", run=run)) >= len({node["id"] for node in run["nodes"]})
    assert matches(run.get("fingerprint", "-"), fingerprint_of(distilgpt2, None))


def test_a_run_finds_its_model_under_another_number_and_no_other_model_answers_for_it(versions):
    with serving(*map(str, versions)) as server:
        first, second = (server.call("shell/model", model=name) for name in ("onnx", "onnx #2"))
        assert [first["detail"], second["detail"]] == list(map(str, versions))
        assert server.call("shell/model", model="onnx", fingerprint=second["fingerprint"])["name"] == "onnx #2"
        text = {"model": "onnx", "ids": [5, 6], "prompt_length": 2}
        assert server.call("explore/view", **text, fingerprint=first["fingerprint"])["rows"]
        assert server.post("explore/view", **text, fingerprint=second["fingerprint"]).json()["kind"] == "other-model"


def test_a_run_reopens_on_its_own_model_after_a_restart_or_says_that_it_cannot(page, tiny, versions):
    port, (v1, v2) = free_port(), map(str, versions)
    picker = page.get_by_role("combobox", name="Model", exact=True)
    with serving(tiny.info.source, port=port) as server:
        explore = Explore(page, server.url)
        for source, name in [(v1, "onnx"), (v2, "onnx #2")]:
            explore.open_model(source)
            expect(picker).to_have_value(name)
            expect(explore.view("Model").get_by_role("heading")).to_have_text(name)
            explore.view("Model")
            explore.step(2)
        tokens, top = explore.tokens.all_inner_texts(), explore.candidates.first.get_attribute("aria-label")
    with serving(tiny.info.source, port=port):
        page.reload()
        expect(explore.tokens).to_have_text(tokens)
        expect(explore.candidates.first).to_have_attribute("aria-label", top)
        expect(picker).to_have_value("onnx #2")
    with serving(v2, v1, port=port):  # The numbers are swapped, and the page is not reloaded.
        explore.button("Step").click()
        expect(picker).to_have_value("onnx")
        expect(explore.candidates.first).to_have_attribute("aria-label", top)
    export_again(versions[1], 2)
    with serving(v2, port=port):
        page.reload()
        expect(explore.error).to_contain_text("than the one that wrote this run")
        explore.button("Read the text with this model").click()
        expect(explore.tokens).to_have_text(tokens)
        expect(explore.tokens.last).to_contain_class("forced")


@pytest.mark.engine
def test_llama_server_is_named_in_the_picker_and_another_file_on_its_port_is_noticed(page, tmp_path):
    port, sample = free_port(), ROOT / "tests/convert/gguf/samples/llama.gguf"

    def llama_server(name):
        command = [required("llama-server"), "--model", str(shutil.copyfile(sample, tmp_path / name)), "--offline"]
        return started([*command, "--host", "127.0.0.1", "--port", str(port), "--threads", "1"], port, ready="/health")

    chosen = page.get_by_role("combobox", name="Model", exact=True).locator("option:checked")
    with ExitStack() as stack:
        with llama_server("tiny-F16.gguf"):
            explore = Explore(page, stack.enter_context(serving(f"http://127.0.0.1:{port}")).url)
            expect(chosen).to_have_text(re.compile(r"tiny-F16\.gguf on llama-server"))
            explore.step()
        count = explore.tokens.count()
        with llama_server("tiny-Q4.gguf"):
            explore.button("Step").click()
            expect(explore.error).to_contain_text("is now another model (tiny-Q4.gguf on llama-server)")
            expect(page.get_by_role("alert").filter(has_text="out of date")).to_be_visible()
            expect(explore.tokens).to_have_count(count)
            explore.button("Read the text with this model").click()
            expect(explore.error).to_have_count(0)
            explore.step()
