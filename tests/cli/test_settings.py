"""`settings --for`, and the settings that come with a model."""

import json

import pytest

import playground
from playground import Settings
from tests.convert.gguf.support import edited
from tests.models.support import copied

RECOMMENDED = {"do_sample": True, "temperature": 0.6, "top_k": 3, "top_p": 0.95, "max_length": 4096}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = copied("safetensors-qwen2", tmp_path_factory.mktemp("recommending"))
    (folder / "generation_config.json").write_text(json.dumps(RECOMMENDED))
    return folder


def test_only_what_can_be_pasted_goes_to_stdout(cli):
    code, out, err = cli("settings", "--for", "ollama", "--temperature", 0.7, "--top-p", 0.9)
    assert (code, json.loads(out)["options"]["top_k"]) == (0, 0)
    assert "Not carried: Ollama runs top-p before temperature" in err
    document = json.loads(cli("settings", "--for", "llama.cpp", "--temperature", 0.7, "--top-p", 0.9, "--json")[1])
    assert (document["parameters"]["samplers"], document["not_carried"]) == (["temperature", "top_p"], [])


def test_a_models_settings_are_shown_and_apply_only_when_asked_for(cli, folder):
    model = playground.load(folder)
    assert model.recommended_settings == Settings(temperature=0.6, top_k=3, top_p=0.95)
    assert dict(model.info.rows())["Recommended settings"].startswith("temperature=0.6, top_k=3, top_p=0.95, from gen")

    def text(*flags):
        return json.loads(cli("generate", "--model", folder, "--prompt", "a", "--seed", 1, "--json", *flags)[1])["text"]

    assert text() == playground.generate(model, "a", Settings(seed=1), 20).text != text("--settings-from-model")
    assert text("--settings-from-model") == text("--temperature", 0.6, "--top-k", 3, "--top-p", 0.95)


def test_a_flag_overrides_the_models_value_even_with_off(cli, folder):
    _, out, err = cli("settings", "--for", "vllm", "--model", folder, "--settings-from-model", "--top-p", 1)
    assert json.loads(out).items() >= {"temperature": 0.6, "top_k": 3, "top_p": 1}.items()
    assert "The model recommends temperature=0.6" in err


def test_a_gguf_file_recommends_its_own(tmp_path):
    file = edited("llama", tmp_path, {"general.sampling.temp": 0.6, "general.sampling.top_k": 20})
    assert playground.load(file).recommended_settings == Settings(preset="llama.cpp", temperature=0.6, top_k=20)
