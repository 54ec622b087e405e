"""PyTorch modules as people write them. The expected logits are the module's own, in eval mode."""

import copy
import importlib
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Settings
from tests.models.support import assert_steps_like, command, sample
from tests.support import ROOT

LETTERS = list("abcdefghij ")
IDS = np.random.default_rng(0).integers(0, 11, 16)


@pytest.fixture
def modules(torch):
    return importlib.import_module("tests.models.objects.modules")


def stepped(torch, module):
    """As its author's own `generate` would: each position from the last block of the text up to it."""
    module = copy.deepcopy(module).eval()
    with torch.no_grad():
        hidden = torch.stack([module.hidden(torch.tensor(IDS[None, :end][:, -12:]))[0, -1] for end in range(1, 17)])
        return module.head(hidden).float().numpy(), hidden.float().numpy()


@pytest.mark.parametrize(
    "returns",
    [
        lambda logits: logits,
        lambda logits: (logits, None),
        lambda logits: (logits[:, [-1]], None),
        lambda logits: (logits.flatten(0, 1), logits.sum()),
        lambda logits: logits[:, -1],
        lambda logits: (logits.sum(), logits),
        lambda logits: SimpleNamespace(logits=logits),
    ],
)
def test_whatever_it_returns_it_is_cropped_to_the_block_size_that_its_tables_show(torch, modules, returns):
    module = modules.GPT(returns)
    model = playground.load(module, tokenizer=LETTERS)
    assert model.warnings == ()
    assert "block size is 12 tokens" in playground.generate(model, "a", max_new_tokens=20).notes[0]
    assert_steps_like(model, IDS, *stepped(torch, module))


def test_a_module_that_crops_by_itself(torch, modules):
    module = modules.CropsByItself()
    assert_steps_like(playground.load(module), IDS, stepped(torch, module)[0])


def test_a_stated_block_size_wins(modules):
    module = modules.GPT()
    module.config = SimpleNamespace(block_size=5)
    assert "is 5 tokens" in playground.load(module).info.limit.note
    assert "is 7 tokens" in playground.load(module, block_size=7).info.limit.note


def test_a_bug_is_not_taken_for_a_block_size(modules):
    model = playground.load(modules.TakesOneTokenByMistake())
    assert model.info.limit is None
    with pytest.raises(PlaygroundError, match=r"RuntimeError at line \d+ of modules.py"):
        model.logits([1, 2, 3])


def test_it_is_handed_back_as_it_came_even_after_an_exception(torch, modules):
    module = modules.GPT()
    module.attention.eval()
    before, random_state = [part.training for part in module.modules()], torch.get_rng_state()
    model = playground.load(module, tokenizer=LETTERS)
    playground.generate(model, "abc", Settings(strategy="contrastive", top_k=3, penalty_alpha=0.5), max_new_tokens=4)
    module.returns = lambda logits: 1 / 0
    with pytest.raises(PlaygroundError, match="ZeroDivisionError"):
        model.hidden_states([1])
    assert [part.training for part in module.modules()] == before
    assert not any(part._forward_pre_hooks for part in module.modules())
    assert torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"is_masked": False}, "sees later tokens"),
        ({"always_drops": True}, "other logits each time"),
        ({"returns": lambda logits: logits.softmax(-1)}, "ends in a softmax"),
    ],
)
def test_a_students_mistake_is_a_finding(modules, options, finding):
    assert [finding in warning for warning in playground.load(modules.GPT(**options)).warnings] == [True]


def test_a_bigram_table_ignores_its_context(torch):
    assert ["ignores its context" in each for each in playground.load(torch.nn.Embedding(9, 9)).warnings] == [True]


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_recurrent_model_in_either_layout(torch, modules, batch_first):
    model = playground.load(modules.Recurrent(batch_first))
    assert (model.info.limit, ["[tokens, batch]" in each for each in model.warnings]) == (
        None,
        [] if batch_first else [True],
    )
    assert_steps_like(model, IDS, modules.Recurrent(True)(torch.tensor(IDS[None]), None)[0][0].detach().numpy())


def test_bfloat16(torch, modules):
    module = modules.GPT().bfloat16()
    model = playground.load(module)
    assert (model.info.precision, model.warnings) == ("bf16", ())
    np.testing.assert_allclose(model.logits(IDS), stepped(torch, module)[0], atol=0.05)


def test_a_function_may_return_a_tensor(torch, modules):
    module = modules.GPT().eval()
    model = playground.load(lambda ids: module(torch.tensor([ids])), block_size=12)
    assert_steps_like(model, IDS, stepped(torch, module)[0])


def test_the_example_learns_its_sentences(torch, capsys):
    file = ROOT / "examples" / "char_model.py"
    flags = "--model", f"{file}:model", "--tokenizer", f"{file}:chars", "--temperature", "0", "--max-new-tokens", "6"
    code, out, _ = command(capsys, "generate", *flags, "--prompt", "a small bird runs", "--json")
    assert (code, json.loads(out)["text"]) == (0, " under")


def test_the_product_does_not_import_pytorch_by_itself(torch):
    script = f"""
import sys, numpy as np, playground, playground.cli, playground.serving.app
for source in lambda ids: np.cos(np.arange(9) * sum(ids)), {str(sample("safetensors-llama3"))!r}:
    playground.generate(playground.load(source), [1], max_new_tokens=2)
playground.doctor(lambda logits: 1 / 0)
print(sorted({{"torch", "transformers"}} & set(sys.modules)))
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert ran.stdout == "[]\n"
