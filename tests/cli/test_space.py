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


def test_a_folder_of_the_users_named_playground_is_never_replaced(cli, tmp_path):
    (tmp_path / "playground").mkdir()
    (tmp_path / "playground" / "thesis.py").write_text("mine")
    code, _, err = cli("space", tmp_path, "--force")
    assert (code, "not written by this command" in err) == (2, True)
    assert [path.name for path in tmp_path.rglob("*")] == ["playground", "thesis.py"]


def test_only_what_somebody_else_wrote_gets_a_backup(cli, tmp_path):
    assert cli("space", tmp_path)[0] == 0
    (tmp_path / "playground" / "__pycache__").mkdir()
    (tmp_path / "playground" / "__pycache__" / "errors.pyc").write_text("left by python app.py")
    assert cli("space", tmp_path, "--force", "--model", "gpt2")[0] == 0
    assert not list(tmp_path.glob("replaced*"))
    (tmp_path / "app.py").write_text("my edit")
    (tmp_path / "playground" / "lesson.md").write_text("my lesson")
    code, _, err = cli("space", tmp_path, "--force")
    backup = tmp_path / "replaced-1"
    assert (code, str(backup) in err) == (0, True)
    assert sorted(path.name for path in backup.iterdir()) == [".gitignore", "app.py", "playground"]
    assert (backup / "app.py").read_text() == "my edit"
    assert (backup / "playground" / "lesson.md").read_text() == "my lesson"
    assert "distilgpt2" in (tmp_path / "app.py").read_text()
