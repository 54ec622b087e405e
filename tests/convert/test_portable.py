"""The graph that users take away, run on onnxruntime alone in a padded batch, against transformers' logits."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic

import playground
from playground.lessons.pitfalls.bugs.model_call import padded_rows
from tests.models.support import SAMPLES, command, expected, sample
from tests.support import DISTILGPT2, EXPORTS

CHECKPOINTS = sorted(
    path.parent.name
    for folder in (SAMPLES, EXPORTS)
    for path in folder.glob("*/model.safetensors")
    if "lora" not in path.parent.name
)


class Loop:
    """Feeds a batch as transformers' and Optimum's `generate` do."""

    def __init__(self, path):
        self.session, self.past, self.mask = onnxruntime.InferenceSession(path), None, None

    def feed(self, ids, mask):
        ports = [port for port in self.session.get_inputs() if port.name.startswith("past")]
        if self.past is None:
            self.past = [np.zeros((len(ids), port.shape[1], 0, port.shape[3]), np.float32) for port in ports]
        self.mask = np.array(mask) if self.mask is None else np.hstack([self.mask, mask])
        positions = np.where(self.mask, self.mask.cumsum(1) - 1, 1)[:, -len(ids[0]) :]
        feeds = {"input_ids": np.array(ids), "attention_mask": self.mask, "position_ids": positions}
        feeds |= {port.name: past for port, past in zip(ports, self.past, strict=True)}
        names = [port.name.replace("past_key_values", "present") for port in ports]
        logits, *self.past = self.session.run(["logits", *names], feeds)
        return logits


def converted(capsys, source, folder, *flags):
    assert command(capsys, "convert", source, folder, *flags)[0] == 0
    return folder / "model.onnx"


def assert_left_padding_changes_nothing(path, ids, logits, tolerance=1e-3):
    lengths = [len(ids) - 3, len(ids) - 5, 1]
    width, loop = max(lengths), Loop(path)
    mask = [[0] * (width - length) + [1] * length for length in lengths]
    found = loop.feed([[7] * (width - length) + list(ids[:length]) for length in lengths], mask)
    for row, length in enumerate(lengths):
        np.testing.assert_allclose(found[row, -length:], logits[:length], atol=tolerance)
    for step in range(3):
        places = np.array(lengths) + step
        found = loop.feed(ids[places][:, None], [[1]] * 3)
        np.testing.assert_allclose(found[:, 0], logits[places], atol=tolerance)


@pytest.mark.parametrize("name", [name for name in CHECKPOINTS if name != "phi3-longrope"])
def test_a_batch_padded_on_the_left_gives_each_texts_own_logits(name, tmp_path, capsys):
    assert_left_padding_changes_nothing(converted(capsys, sample(name), tmp_path), *expected(name)[:2])


@pytest.mark.parametrize(("name", "flags"), [("phi3-longrope", []), ("safetensors-qwen3", ["--precision", "int8"])])
def test_so_do_longrope_and_eight_bits(name, flags, tmp_path, capsys):
    model, ids = playground.load(sample(name), *flags[1:]), expected(name)[0][:8]
    path = converted(capsys, sample(name), tmp_path, *flags)
    assert_left_padding_changes_nothing(path, ids, model.logits(ids), 0.05 if flags else 1e-3)


@pytest.mark.parametrize("name", ["safetensors-gpt2", "safetensors-llama3"])
def test_padding_on_the_right_stays_unseen_by_later_tokens(name, tmp_path, capsys):
    (ids, logits, _), loop = expected(name), Loop(converted(capsys, sample(name), tmp_path))
    found = loop.feed([ids[:6], [*ids[:3], 7, 7, 7]], [[1] * 6, [1, 1, 1, 0, 0, 0]])
    np.testing.assert_allclose(found[1, :3], logits[:3], atol=1e-3)
    np.testing.assert_allclose(loop.feed([[ids[6]], [ids[3]]], [[1], [1]])[:, 0], logits[[6, 3]], atol=1e-3)


def test_a_baked_checkpoint_honours_its_mask_too(tmp_path, capsys):
    assert command(capsys, "bake", sample("safetensors-qwen2"), tmp_path / "baked.onnx")[0] == 0
    assert_left_padding_changes_nothing(tmp_path / "baked.onnx", *expected("safetensors-qwen2")[:2])


def test_converting_a_released_folder_mends_it_and_converting_again_changes_nothing(tmp_path, capsys):
    ids = np.arange(3, 12)
    first = converted(capsys, sample("converted-v1"), tmp_path / "first")
    assert_left_padding_changes_nothing(first, ids, playground.load(sample("converted-v1")).logits(ids))
    assert converted(capsys, first.parent, tmp_path / "second").read_bytes() == first.read_bytes()


def test_hidden_states_are_outputs_only_when_asked_for(tmp_path, capsys):
    def outputs(folder, *flags):
        path = converted(capsys, sample("safetensors-qwen2"), tmp_path / folder, *flags)
        return [output.name for output in onnx.load(path, load_external_data=False).graph.output]

    usual = ["logits", "present.0.key", "present.0.value", "present.1.key", "present.1.value"]
    assert outputs("plain") == usual
    assert outputs("more", "--hidden-states") == [*usual, "hidden_states", "residual.0", "residual.1"]


@pytest.mark.parametrize("repo", [DISTILGPT2])
def test_a_real_model_writes_the_same_text_in_a_padded_batch(repo, tmp_path, capsys):
    loop = Loop(converted(capsys, repo, tmp_path))
    model = playground.load(tmp_path)
    prompts = [model.encode(text) for text in ("Hello, my name is", "The lighthouse keeper climbed the stairs and")]
    width = len(prompts[1])
    ids = [[50256] * (width - len(prompt)) + prompt for prompt in prompts]
    mask, written = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], []
    for _ in range(8):
        ids, mask = loop.feed(ids, mask)[:, -1:].argmax(-1), [[1], [1]]
        written.append(ids[0, 0])
    assert written == playground.generate(model, prompts[0], playground.Settings(strategy="greedy"), 8).token_ids


def test_several_tokens_for_several_rows_after_a_cache_fail_loudly(tmp_path, capsys):
    loop = Loop(converted(capsys, sample("safetensors-qwen2"), tmp_path))
    loop.feed([[7, 5], [6, 5]], [[0, 1], [1, 1]])
    with pytest.raises(Exception, match="batch_size must be 1"):
        loop.feed([[3, 4], [3, 4]], [[1, 1], [1, 1]])


def test_the_cached_graph_reads_a_prompt_padded_on_the_right_as_the_portable_one_does(tmp_path, capsys):
    name = "safetensors-gpt2"
    ids, loop = expected(name)[0][:3].tolist(), Loop(converted(capsys, sample(name), tmp_path))
    wanted = loop.feed([[*ids, 7, 7]], [[1, 1, 1, 0, 0]])[0, 3:]
    found = padded_rows(playground.load(sample(name)), ids, pad=7, length=5, is_masked=True, position=1)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("name", ["safetensors-gpt2", "safetensors-llama3"])
def test_onnxruntime_can_quantise_it(tmp_path, capsys, name):
    quantize_dynamic(converted(capsys, sample(name), tmp_path / "float"), tmp_path / "int8.onnx")
    ids, logits, *_ = expected(name)
    assert any(node.op_type == "MatMulInteger" for node in onnx.load(tmp_path / "int8.onnx").graph.node)
    found = Loop(tmp_path / "int8.onnx").feed([ids], [[1] * len(ids)])[0]
    assert np.corrcoef(found.ravel(), logits.ravel())[0, 1] > 0.99
