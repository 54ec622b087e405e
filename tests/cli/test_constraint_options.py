import json

import pytest

from tests.support import EXPORTS

TINY = ("generate", "--model", EXPORTS / "safetensors-llama3", "--prompt", "the cat")


@pytest.mark.parametrize(
    ("flags", "texts"),
    [
        (["--choices", "yes,no"], ["yes", "no"]),
        (["--choices", "a,b", "--choices", "c"], ["a,b", "c"]),
        (["--choices", '["a,b"]'], ["a,b"]),
        (["--regex", "a[bc]"], ["ab", "ac"]),
        (["--grammar", 'start: "a" "b"'], ["ab"]),
        (["--json-schema", '{"type": "boolean"}'], ["true", "false"]),
    ],
)
def test_each_flag_constrains_the_text(cli, flags, texts):
    assert json.loads(cli(*TINY, *flags, "--json")[1])["text"] in texts


def test_a_schema_from_a_file_and_a_text_that_is_cut_off(cli, tmp_path):
    (path := tmp_path / "schema.json").write_text('\ufeff{"const": "a long string"}', encoding="utf-8")
    code, out, err = cli(*TINY, "--json-schema", path, "--max-new-tokens", 2)
    assert (code, out[0], (out + err).count("cut off")) == (0, '"', 1)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize(("flag", "text"), [("--json-schema", '{\n"const": "é"}'), ("--grammar", 'start: A\nA: "é"\n')])
def test_a_file_as_windows_saves_it(cli, tmp_path, flag, text, encoding):
    (path := tmp_path / "file").write_text(text, encoding=encoding, newline="\r\n")
    assert json.loads(cli(*TINY, flag, path, "--json")[1])["text"].strip('"') == "é"


def test_a_missing_file_is_named(cli):
    code, _, err = cli(*TINY, "--json-schema", "missing.json")
    assert code != 0
    assert "--json-schema takes text or a file. Cannot read missing.json" in err
