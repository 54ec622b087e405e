import pytest

from playground.models import find_entry
from playground.models.sources.resolving import resolve
from tests.models.support import refusal

SITES = ["https://huggingface.co/", "http://www.huggingface.co/", " HF.co/", "www.huggingface.co/"]


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize(
    ("rest", "revision", "file"),
    [
        ("", None, None),
        ("/", None, None),
        ("/tree/main", None, None),
        ("/tree/main/\n", None, None),
        ("?library=transformers&text=a/b", None, None),
        ("#how-to-use", None, None),
        ("/discussions/3", None, None),
        ("/blob/main/README.md", None, None),
        ("/tree/v1.0", "v1.0", None),
        ("/commit/0123abc", "0123abc", None),
        ("/tree/refs%2Fpr%2F7", "refs/pr/7", None),
        ("/tree/refs/pr/7/onnx", "refs/pr/7", "onnx"),
        ("/tree/main/onnx/", "main", "onnx"),
        ("/resolve/main/my%20model.gguf?download=true", "main", "my model.gguf"),
        ("/tree/main?show_file_info=m-Q4_0.gguf", "main", "m-Q4_0.gguf"),
        (":Q4_K_M", None, "Q4_K_M"),
        ("/onnx/model.onnx", None, "onnx/model.onnx"),
    ],
)
def test_a_link_names_its_repo(site, rest, revision, file):
    entry = resolve(f"{site}owner/name{rest}")
    assert (entry.url, entry.repo, entry.revision, entry.file) == (None, "owner/name", revision, file)
    assert resolve(entry.name) == entry


@pytest.mark.parametrize(
    "text", ["hf.co/openai-community/gpt2/tree/main", "https://huggingface.co/gpt2/tree/main", "openai-community/gpt2/"]
)
def test_a_link_to_a_model_of_the_catalogue_opens_its_entry(text):
    assert resolve(text) is find_entry("gpt2")


@pytest.mark.parametrize("path", ["", "/", "/owner", "/datasets/owner/name", "/spaces/owner/name", "/models?q=a/b"])
def test_a_link_to_another_page_is_refused(path):
    assert "not to a model" in refusal(f"https://huggingface.co{path}")


def test_a_server_whose_name_only_starts_like_the_hubs_is_a_server():
    assert resolve("https://huggingface.co.example.test/v1").url
