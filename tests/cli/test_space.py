import gradio
import pytest
import yaml

from tests.support import DISTILGPT2, EXPORTS, ROOT


def test_the_front_matter_has_what_spaces_need(cli, tmp_path):
    assert cli("space", tmp_path, "--model", "DistilGPT2", "--model", "someone/their-model")[0] == 0
    facts = yaml.safe_load((tmp_path / "README.md").read_text(encoding="utf-8").split("---")[1])
    assert (facts["sdk"], facts["sdk_version"]) == ("gradio", gradio.__version__)
    assert tuple(map(int, facts["python_version"].split("."))) >= (3, 11)
    assert facts["models"] == [DISTILGPT2, "someone/their-model"]
    assert '["distilgpt2", "someone/their-model"]' in (tmp_path / facts["app_file"]).read_text()


def test_files_are_replaced_only_when_asked_and_others_never(cli, tmp_path):
    for name in ("README.md", "notes.txt"):
        (tmp_path / name).write_text("mine")
    code, _, err = cli("space", tmp_path)
    assert (code, (tmp_path / "README.md").read_text()) == (2, "mine")
    assert "--force" in err
    assert cli("space", tmp_path, "--force")[0] == 0
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert (tmp_path / "playground" / "models.yaml").read_bytes() == (ROOT / "models.yaml").read_bytes()


@pytest.mark.parametrize("folder", [ROOT, ROOT / "playground" / "space", ROOT / "assets"])
def test_the_package_is_never_written_over(cli, folder):
    assert "Logit Playground itself" in cli("space", folder)[2]


def test_a_local_model_is_refused(cli, tmp_path):
    assert "upload the model" in cli("space", tmp_path, "--model", EXPORTS / "genai")[2]
    assert not any(tmp_path.iterdir())
