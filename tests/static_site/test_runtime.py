"""The pinned files: fetching them, and what they leave the browser without."""

import hashlib
import random
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest

from playground import PlaygroundError
from playground.convert.files import read_json
from playground.convert.names import quiet
from playground.models.tokenization.codecs import JsonCodec
from playground.models.tokenization.prefix_space import with_llama_rule
from playground.resources import ASSETS
from playground.static_site import runtime
from tests.node import run_node
from tests.static_site.host import hosting
from tests.support import DISTILGPT2, PYTHIA, ROOT, SMOL


def test_a_file_is_checked_by_its_hash_and_downloaded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIT_PLAYGROUND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with hosting(tmp_path) as host:
        package = runtime.Package("a", "1", host.url + "a.whl", "sha256:" + hashlib.sha256(b"right").hexdigest())
        with pytest.raises(PlaygroundError, match=r"a\.whl could not be downloaded \(status 404\)"):
            package.fetch(quiet)
        (tmp_path / "a.whl").write_bytes(b"wrong")
        with pytest.raises(PlaygroundError, match="without the pinned hash"):
            package.fetch(quiet)
        assert not (tmp_path / "cache").exists()
        (tmp_path / "a.whl").write_bytes(b"right")
        package.fetch(quiet).write_bytes(b"damaged in the cache")
        assert package.fetch(quiet).read_bytes() == package.fetch(quiet).read_bytes() == b"right"
        assert len(host.requested) == 4


def test_every_pinned_file_comes_over_https():
    assert all(package.url.startswith("https://") for kind in ("npm", "wheels") for package in runtime.locked(kind))


def test_absent_libraries_are_found_wherever_they_are_imported():
    source = b"import os, numpy.linalg\ndef later():\n    from psutil import virtual_memory\n    import pandas.api"
    absent = runtime.absent_libraries({"playground/a.py": source, "numpy/__init__.py": b""})
    assert absent == ["pandas", "pandas.api", "psutil"]


@pytest.mark.process
def test_the_handlers_can_be_imported_with_only_the_browsers_libraries():
    """The top of a module may import any library, but may call only one that the lock file has."""
    pinned = {package.name.lower().replace("_", "-") for package in runtime.locked("wheels")}
    shipped = {
        f"{module}.py": b""
        for module, names in packages_distributions().items()
        if any(name.lower().replace("_", "-") in pinned for name in names)
    }
    program = (
        "import sys; from playground.static_site.browser import libraries; libraries.install(sys.argv[1:]); "
        "sys.modules['browser_host'] = sys; import playground.static_site.browser.handlers"
    )
    absent = runtime.absent_libraries(dict(runtime.own_files()) | shipped)
    assert "onnxruntime" in absent
    subprocess.run([sys.executable, "-c", program, *absent], cwd=ROOT, check=True)


TOKENIZE = """
const { Tokenizer } = await import(input.library);
const { openTokenizer } = await import(input.script);
const tokenizer = openTokenizer(Tokenizer, JSON.stringify(input.spec));
return [input.texts.map((text) => JSON.parse(tokenizer.encode(text, true))),
        input.ids.map((ids) => tokenizer.decode(JSON.stringify(ids), false))];
"""
PIECES = [
    *" \n\t\r\x85\xa0\ufeff\u2003.,'!-_", "  ", "'s", "'LL", "the", "Cat", "12345",
    "x²", "٣٤", "½", "é", "e\u0301", "日本語", "😀",
    "<|endoftext|>", "<|im_end|>", "</s>", "constructor", "__proto__",
]  # fmt: skip


@pytest.mark.model
@pytest.mark.parametrize("source", [SMOL, DISTILGPT2, PYTHIA, "llama"])
def test_the_browsers_tokenizer_agrees_with_the_servers(source, tmp_path):
    from playground.models.sources.artifacts import fetch_tokenizer

    files = fetch_tokenizer(ROOT / "tests/models/tokenization/llama" if source == "llama" else source)
    spec = with_llama_rule(read_json(files["tokenizer.json"]), read_json(files["tokenizer_config.json"]), None)
    codec, rng = JsonCodec(spec), random.Random(0)
    texts = ["", *("".join(rng.choices(PIECES, k=rng.randrange(1, 9))) for _ in range(1000))]
    encoded = [codec.encode(text, add_special=True) for text in texts]
    ids = [each[rng.randrange(2) : rng.randrange(1, 12)] for each in encoded]  # Some end inside a character.
    (library := tmp_path / "tokenizers.mjs").write_bytes(runtime.browser_libraries(quiet)["tokenizers.min.js"])
    script = (ASSETS / "js/site/tokenizer.js").as_uri()
    found, decoded = run_node(
        TOKENIZE, {"library": library.as_uri(), "script": script, "spec": spec, "texts": texts, "ids": ids}
    )
    assert [text for text, a, b in zip(texts, found, encoded, strict=True) if a != b] == []
    assert [(text, each) for text, each in zip(decoded, ids, strict=True) if text != codec.decode(each)] == []
