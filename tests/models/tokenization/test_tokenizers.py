import io
import json
import shutil
from pathlib import Path

import pytest
import sentencepiece

import playground
from playground.models import load_tokenizer
from tests.models.support import copied, edit_json, refusal, sample
from tests.support import DISTILGPT2, MODELS

AWKWARD = ["<img src=x onerror=alert(1)>", "C:\\users ${6*7}", "🦉 猫が好き", "  two\n\n\tlines "]


@pytest.mark.parametrize("text", AWKWARD)
def test_text_comes_back_as_typed(text, smol, distilgpt2):
    for model in (smol, distilgpt2):
        ids = model.encode(text)
        assert model.decode(ids) == text
        assert b"".join(map(model.tokenizer.piece, ids)) == text.encode()


def test_labels_show_blanks_and_parts_of_characters(distilgpt2):
    def labels(text):
        return [distilgpt2.tokenizer.label(token) for token in distilgpt2.encode(text)]

    assert labels(" the\n") == ["·the", "↵"]
    assert "".join(labels("🦉")) == "<0xF0><0x9F><0xA6><0x89>"


def test_vocab_and_merges(tmp_path, monkeypatch, distilgpt2):
    from playground.convert.names import quiet
    from playground.models.sources.artifacts import fetch
    from playground.models.sources.resolving import entry_for

    monkeypatch.delenv("LOGIT_PLAYGROUND_CACHE")
    whole = fetch(entry_for(DISTILGPT2, "fp32", None, None), "fp32", quiet).tokenizer["tokenizer.json"]
    model = json.loads(whole.read_bytes())["model"]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    (tmp_path / "vocab.json").write_text(json.dumps(model["vocab"]), encoding="utf-8")
    (tmp_path / "merges.txt").write_text(" \r\n".join(["#version: 0.2", *merges, "", ""]), encoding="utf-8")
    tokenizer = load_tokenizer(tmp_path)
    for case in MODELS[DISTILGPT2]:
        assert tokenizer.encode(case["prompt"]) == case["ids"]
    assert tokenizer.encode("<|endoftext|>") == [50256]
    assert tokenizer.mismatch(distilgpt2.tokenizer) is None


def test_sentencepiece(tmp_path):
    folder, trained = copied("safetensors-llama3", tmp_path), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the cat sat on the mat", "a dog and the other cats ran home"] * 20),
        model_writer=trained,
        model_type="bpe",
        vocab_size=300,
        byte_fallback=True,
        minloglevel=2,
    )
    for file in folder.glob("tokenizer*"):
        file.unlink()
    (folder / "tokenizer.model").write_bytes(trained.getvalue())
    model, library = playground.load(folder), sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    ids = model.encode("the cat 猫")
    assert ids == [library.bos_id(), *library.encode("the cat 猫")]
    assert model.decode(ids[1:]) == "the cat 猫"
    assert [model.tokenizer.label(token) for token in (ids[1], ids[-1])] == ["·the", "<0xAB>"]
    assert model.encode("the</s>")[-1] == library.eos_id()
    for legacy, text in ((True, " the"), (False, "the")):
        (folder / "tokenizer_config.json").write_text(json.dumps({"legacy": legacy}))
        tokenizer = load_tokenizer(folder)
        assert b"".join(map(tokenizer.piece, tokenizer.encode("</s>the")[2:])).decode() == text


@pytest.mark.parametrize("special", [False, True])
def test_an_added_tokens_piece_is_what_it_decodes_to(special, tmp_path):
    spec = json.loads((Path(__file__).parent / "llama" / "tokenizer.json").read_bytes())
    token = 1 + max(*spec["model"]["vocab"].values(), *(added["id"] for added in spec["added_tokens"]))
    spec["added_tokens"].append(spec["added_tokens"][0] | {"id": token, "content": "▁" * 23, "special": special})
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    tokenizer, letter = load_tokenizer(tmp_path), spec["model"]["vocab"]["a"]
    assert tokenizer.piece(token) == b" " * 23
    assert tokenizer.decode([letter, token]) == "a" + " " * 23


def test_with_no_tokenizer_text_is_ids_and_one_can_be_lent(tmp_path):
    shutil.copy(sample("static-32") / "model.onnx", tmp_path)
    model = playground.load(tmp_path)
    assert (model.encode("[5, 17 299]"), model.decode([5, 17])) == ([5, 17, 299], "5 17")
    assert "No tokenizer" in model.info.notes[0]
    with pytest.raises(playground.PlaygroundError, match="--tokenizer"):
        model.encode("the cat")
    lent = playground.load(tmp_path, tokenizer=sample("genai") / "tokenizer.json")
    assert lent.decode(lent.encode("the cat")) == "the cat"
    assert "has no tokenizer" in refusal(tmp_path, tokenizer=tmp_path)


def test_several_ids_end_a_text(tmp_path):
    folder = copied("optimum-past", tmp_path)
    greedy = playground.Settings(strategy="greedy")
    first = playground.generate(playground.load(folder), "the cat", greedy, max_new_tokens=1).token_ids[0]
    edit_json(folder / "generation_config.json", eos_token_id=[0, first])
    assert list(playground.generate(playground.load(folder), "the cat", greedy).token_ids) == [first]


def test_a_chat_template_is_rendered_in_a_sandbox(tmp_path):
    folder = copied("genai", tmp_path)
    template = folder / "chat_template.jinja"
    template.write_text("Q: {{ messages[0].content }}{% if add_generation_prompt %} A:{% endif %}")
    tokenizer = load_tokenizer(folder)
    assert tokenizer.decode(tokenizer.encode("{{ 6*7 }}", chat=True)) == "Q: {{ 6*7 }} A:"
    template.write_text("{{ messages.__class__.__name__ }}")
    with pytest.raises(playground.PlaygroundError, match="chat template failed"):
        load_tokenizer(folder).encode("hello", chat=True)
