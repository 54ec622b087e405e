"""Writes the `random-*` checkpoints of encoder-decoders/, and texts.json and speech-features.npy there.

Run it with transformers 5.27, sentencepiece, soundfile and soxr: `python tests/reference/make_encoder_decoders.py`.
assets/audio/speech.flac is not made again. It is SPOKEN, from `espeak-ng -s 140 -v en-us`, at 22,050 Hz.
"""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import sentencepiece
import soundfile
import soxr
import torch
import transformers
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoModelForSpeechSeq2Seq, AutoTokenizer, MarianTokenizer

HOME = Path(__file__).parent / "encoder-decoders"
SPOKEN = "The weather is nice today, so we will walk to the station."
TOKENS = {"vocab_size": 64, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "decoder_start_token_id": 0}
T5 = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 3, "num_layers": 3, "num_decoder_layers": 2}
BART = {"d_model": 16, "encoder_layers": 3, "decoder_layers": 2, "encoder_ffn_dim": 20, "decoder_ffn_dim": 24}
BART |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
TEXT = BART | {"max_position_embeddings": 160, "scale_embedding": True, "forced_eos_token_id": 2}
SPEECH = {"num_mel_bins": 8, "max_source_positions": 20, "max_target_positions": 160}
# For each: its family, its config, and what is added to its generation config.
CHECKPOINTS = {
    "random-t5": ("t5", T5, {}),
    "random-t5-gated": (
        "t5",
        T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "relative_attention_max_distance": 40},
        {},
    ),
    "random-bart": ("bart", TEXT | {"decoder_start_token_id": 2}, {"forced_bos_token_id": 1}),
    "random-marian": ("marian", TEXT | {"activation_function": "swish"}, {"bad_words_ids": [[0], [9, 9]]}),
    "random-whisper": (
        "whisper",
        BART | SPEECH | {"decoder_start_token_id": 50},
        {"lang_to_id": {"<|en|>": 51, "<|de|>": 52, "<|fr|>": 53}, "task_to_id": {"transcribe": 54, "translate": 55}}
        | {"forced_decoder_ids": [[1, None], [2, 54]], "no_timestamps_token_id": 63, "is_multilingual": True}
        | {"suppress_tokens": list(range(3, 30)), "begin_suppress_tokens": [2, *range(30, 45)]},
    ),
}
SOURCES = [
    "translate English to German: The house is wonderful, but the garden needs some work.",
    "summarize: The council met on Monday to discuss the new bridge. Building starts in May and will take two years.",
]
SEARCHES = [{}, {"num_beams": 4}, {"num_beams": 3, "length_penalty": 2.0, "no_repeat_ngram_size": 2}]


def write_checkpoint(name, family, options, generation):
    torch.manual_seed(0)
    random, folder = np.random.default_rng(0), HOME / name
    kind = AutoModelForSpeechSeq2Seq if family == "whisper" else AutoModelForSeq2SeqLM
    model = kind.from_config(AutoConfig.for_model(family, **TOKENS | options)).eval()
    if options.get("tie_word_embeddings") is False:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    with torch.no_grad():
        for key, weights in [*model.named_parameters(), *model.named_buffers()]:
            if not (family == "marian" and "embed_positions" in key):
                weights.normal_(float("norm.weight" in key or "norm_embedding.weight" in key), 0.3)
    # Both are longer than T5's farthest bucket, and the decoder's than one of our forward passes.
    source = random.normal(size=(8, 40)).astype(np.float32) if family == "whisper" else random.integers(3, 64, 140)
    ids, given = random.integers(3, 64, 140), torch.tensor(source[None])
    with torch.no_grad():
        logits = model(given, decoder_input_ids=torch.tensor(ids[None])).logits[0].numpy()
    model.save_pretrained(folder)
    file = folder / "generation_config.json"
    saved = json.loads(file.read_text()) | generation | {"_from_model_config": False}
    file.write_text(json.dumps(saved))
    model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    greedy = model.generate(given, max_length=12, return_dict_in_generate=True).sequences[0].numpy()
    np.savez(folder / "expected.npz", source=source, ids=ids, logits=logits, greedy=greedy)


def write_marian_tokenizer(folder):
    """Returns the ids of some texts, as a source and as a translation."""
    vocab = ["<pad>", "<unk>", "</s>", ">>deu<<"]
    with tempfile.TemporaryDirectory() as scratch:
        for side, text in (("source", "the cat sat on the mat"), ("target", "die katze ist auf der matte")):
            proto = io.BytesIO()
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter([text] * 9), model_writer=proto, vocab_size=30, model_type="bpe",
                normalization_rule_name="identity", minloglevel=2,
            )  # fmt: skip
            (folder / f"{side}.spm").write_bytes(proto.getvalue())
            pieces = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
            vocab += [piece for piece in map(pieces.id_to_piece, range(3, 30)) if piece not in vocab]
        vocab += [f"unused{token}" for token in range(len(vocab), 64)]
        (folder / "vocab.json").write_text(json.dumps({piece: token for token, piece in enumerate(vocab)}))
        tokenizer = MarianTokenizer(*(str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")))
        tokenizer.save_pretrained(scratch)
        (folder / "tokenizer_config.json").write_text(Path(scratch, "tokenizer_config.json").read_text())
    texts = ["the cat sat", ">>deu<< the  mat?", "die katze ist</s>"]
    return [
        {"text": text, "source": tokenizer(text).input_ids, "target": tokenizer(text_target=text).input_ids[:-1]}
        for text in texts
    ]


def real_texts():
    samples, rate = soundfile.read(HOME.parents[2] / "assets/audio/speech.flac", dtype="float32")
    extractor = transformers.WhisperFeatureExtractor.from_pretrained("openai/whisper-tiny")
    features = extractor(soxr.resample(samples, rate, 16000), sampling_rate=16000, return_tensors="pt").input_features
    np.save(HOME / "speech-features.npy", features[0, :, ::25].numpy())
    for repo in ("google-t5/t5-small", "google/flan-t5-small", "openai/whisper-tiny"):
        is_speech, tokenizer = "whisper" in repo, AutoTokenizer.from_pretrained(repo)
        model = (AutoModelForSpeechSeq2Seq if is_speech else AutoModelForSeq2SeqLM).from_pretrained(repo).eval()
        for source in ["speech.flac"] if is_speech else SOURCES:
            given = features if is_speech else tokenizer(source, return_tensors="pt").input_ids
            for settings in SEARCHES:
                ids = model.generate(given, max_new_tokens=30, return_dict_in_generate=True, **settings).sequences[0]
                text = tokenizer.decode(ids, skip_special_tokens=True)
                yield {"model": repo, "source": source, "settings": settings, "ids": ids.tolist(), "text": text}


if __name__ == "__main__":
    for name, recipe in CHECKPOINTS.items():
        write_checkpoint(name, *recipe)
    lines = {"marian": write_marian_tokenizer(HOME / "random-marian"), "searches": list(real_texts())}
    parts = (f'"{name}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for name, rows in lines.items())
    (HOME / "texts.json").write_text("{" + ",\n".join(parts) + "}\n")
