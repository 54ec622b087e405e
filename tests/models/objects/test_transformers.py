"""transformers models, against their own passes over the whole text and their own `generate`."""

import numpy as np
import pytest

import playground
from playground import Settings
from tests.models.support import assert_steps_like, expected, refusal, sample

IDS = np.random.default_rng(0).integers(3, 50, 14)
SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
ATTENTION = {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 32, "initializer_range": 0.2}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 100.0}
CONFIGS = {
    "gpt2": {"num_attention_heads": 4, "initializer_range": 0.2},
    "mistral": ATTENTION | {"sliding_window": 4},
    "mixtral": ATTENTION | {"num_local_experts": 2},
    "mamba": {"state_size": 4, "initializer_range": 0.5},
    "lfm2": ATTENTION | {"layer_types": ["conv", "full_attention"]},
    "phi3": ATTENTION
    | {"original_max_position_embeddings": 10, "max_position_embeddings": 40, "rope_parameters": LONG_ROPE},
}


def built(torch, transformers, family):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **CONFIGS[family])
    return transformers.AutoModelForCausalLM.from_config(config)


@pytest.mark.parametrize("family", ["gpt2", "mistral", "mixtral", "mamba", "lfm2"])
def test_any_architecture_steps_through_its_cache(torch, transformers, family):
    module = built(torch, transformers, family)
    model, lengths = playground.load(module), []
    assert (model.warnings, model.can("cache"), model.eos_ids, module.training) == ((), True, (2,), True)
    with torch.no_grad():
        whole = module.eval()(torch.tensor(IDS[None]), output_hidden_states=True)
        beams = module.generate(torch.tensor(IDS[None]), num_beams=3, max_new_tokens=5, min_new_tokens=5)
    assert_steps_like(model, IDS, whole.logits[0].numpy(), whole.hidden_states[-1][0].numpy())
    module.get_input_embeddings().register_forward_pre_hook(lambda _, given: lengths.append(given[0].shape[1]))
    run = playground.generate(model, IDS, Settings(strategy="beam", num_beams=3, min_new_tokens=5), max_new_tokens=5)
    assert (list(run.token_ids), lengths) == (beams[0, 14:].tolist(), [14, 1, 1, 1, 1])


def test_the_step_that_crosses_long_ropes_threshold_reads_the_text_again(torch, transformers):
    module = built(torch, transformers, "phi3").eval()
    context = playground.load(module).start()
    for end, token in enumerate(IDS, 1):
        whole = module(torch.tensor(IDS[None, :end])).logits[0, -1].detach().numpy()
        np.testing.assert_allclose(context.feed([token]).logits[0, -1], whole, atol=1e-3)


def test_it_brings_its_tokenizer_and_agrees_with_its_conversion(transformers, tiny):
    folder = sample("safetensors-llama3")
    module = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    for model in (
        playground.load(module),
        playground.load(module, tokenizer=transformers.AutoTokenizer.from_pretrained(folder)),
    ):
        assert model.encode("the cat") == tiny.encode("the cat")
        assert_steps_like(model, *expected("safetensors-llama3"))
        assert playground.compare(model, tiny, "the cat")
    assert playground.compare(model, None, "the cat", cache=True)


def test_a_tokenizer_written_in_python(transformers):
    model = playground.load(lambda ids: np.cos(np.arange(384) * sum(ids)), tokenizer=transformers.ByT5Tokenizer())
    # ByT5's ids are the bytes and 3, and it ends a text with 1.
    assert (model.encode("aé"), model.tokenizer.label(0xC3 + 3), model.eos_ids) == ([100, 198, 172, 1], "<0xC3>", (1,))


def test_an_encoder_is_a_finding_and_a_model_with_no_head_is_refused(transformers):
    config = transformers.BertConfig(**SIZES, **ATTENTION)
    assert "sees later tokens" in playground.load(transformers.BertForMaskedLM(config)).warnings[0]
    assert "no LM head" in refusal(transformers.BertModel(config))


SEQ2SEQ = {
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 4, "initializer_factor": 3.0},
    "bart": {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "init_std": 0.5, "forced_eos_token_id": None},
    "whisper": {
        "d_model": 24,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "init_std": 0.5,
        "begin_suppress_tokens": None,
    },
}


@pytest.mark.parametrize("family", SEQ2SEQ)
def test_an_encoder_decoder_is_bound_to_a_source(torch, transformers, family):
    torch.manual_seed(0)
    ids = {"vocab_size": 50, "decoder_start_token_id": 1, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    kind = transformers.AutoModelForSpeechSeq2Seq if family == "whisper" else transformers.AutoModelForSeq2SeqLM
    module = kind.from_config(transformers.AutoConfig.for_model(family, **ids, **SEQ2SEQ[family]))
    source = np.random.default_rng(0).normal(size=(80, 3000)).astype("f4") if family == "whisper" else IDS[::-1].copy()
    bound, lengths = playground.load(module).with_source(source), []
    with torch.no_grad():
        whole = module.eval()(torch.tensor(source[None]), decoder_input_ids=torch.tensor(IDS[None])).logits[0].numpy()
    assert_steps_like(bound, IDS, whole, tolerance=2e-3)
    module.get_decoder().register_forward_pre_hook(
        lambda _, __, given: lengths.append(given["input_ids"].shape[1]), with_kwargs=True
    )
    run = playground.generate(bound, IDS, Settings(temperature=0, min_new_tokens=3), max_new_tokens=3)
    assert (run.token_ids[0], lengths) == (whole[-1].argmax(), [14, 1, 1])


def test_a_module_around_one_is_a_plain_module(torch, transformers):
    class Around(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner, self.config = inner, inner.config

        def forward(self, ids):
            return self.inner(ids)

    inner = built(torch, transformers, "gpt2")
    assert playground.compare(Around(inner), inner, IDS.tolist())
