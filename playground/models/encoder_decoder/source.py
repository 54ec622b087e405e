"""From what a user gives as a source to the encoder's input."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from playground.errors import PlaygroundError
from playground.lazy import lazy
from playground.models.config import ModelConfig
from playground.models.encoder_decoder.audio import DIGEST_DIGITS, AudioFile, LogMel, Waveform
from playground.models.model import as_rows
from playground.models.runtime.session import Array, Session
from playground.models.tokenization.tokenizer import MAX_CHARACTERS_PER_TOKEN, Tokenizer

#: T5 has no table of positions to run out of. Attention's memory grows with the square of the length.
UNLIMITED_LENGTH = 2048
# Resampling and lossy formats overshoot 1 a little. Far beyond it, the numbers are whole-number samples.
_LOUDEST = 16


@dataclass(frozen=True, eq=False)
class EncoderSource:
    kind: Literal["text", "audio"]
    #: The text, or the name of the audio.
    label: str
    #: Token ids, or [mel, frames] features.
    values: Array = field(repr=False)
    #: Of the file that it was read from.
    file_digest: str | None = None
    #: What the features were computed from, and how.
    waveform: Waveform | None = field(default=None, repr=False)
    log_mel: LogMel | None = None
    #: The file on this machine that it was read from.
    file: AudioFile | None = None
    #: For an experiment with padding: the encoder's mask and the decoder's, where they are not all ones.
    masks: tuple[Array, Array] | None = field(default=None, repr=False)

    @property
    def rate(self) -> int:
        return self.log_mel.rate if self.log_mel else 0

    @property
    def nbytes(self) -> int:
        return len(self.label) + self.values.nbytes + (0 if self.waveform is None else self.waveform.nbytes)

    @property
    def reference(self) -> str:
        """How a saved run holds it: text as it is, and audio by its name and digest."""
        return self.label if self.kind == "text" else f"{self.label} sha256:{self.digest}"

    @lazy
    def digest(self) -> str:
        """Tells sources of one label apart. A file's is the same on every machine, which its features are not."""
        read = b"".join(array.tobytes() for array in (self.values, *(self.masks or ())))
        return self.file_digest or hashlib.sha256(read).hexdigest()[:DIGEST_DIGITS]


@dataclass(frozen=True)
class TextSourceReader:
    vocab_size: int
    most_tokens: int
    kind: Literal["text"] = "text"
    seconds = 0.0
    log_mel = None

    def __call__(self, given: Any, tokenizer: Tokenizer) -> EncoderSource:
        if isinstance(given, os.PathLike | AudioFile):
            raise PlaygroundError("This model's source is text, not a file. Give the text itself, or its token ids.")
        if isinstance(given, str) and len(given) > self.most_tokens * MAX_CHARACTERS_PER_TOKEN:
            raise self._too_long(f"{len(given):,} characters")
        ids = given
        if isinstance(given, str):
            ids = tokenizer.encode(given) if given.strip() else []
        if hasattr(ids, "__len__") and not len(ids):
            raise PlaygroundError("The source is empty. Give the text that the model is to translate or answer.")
        values, *others = as_rows(ids, "A source's token ids", self.vocab_size)
        if others:
            raise PlaygroundError(f"Give the ids of one source as a flat list, not {len(others) + 1} rows.")
        if len(values) > self.most_tokens:
            raise self._too_long(f"{len(values):,} tokens")
        return EncoderSource("text", given if isinstance(given, str) else _text_of(values, tokenizer), values.copy())

    def trial(self) -> Array:
        return np.array([5, 3, 7, 4])

    def __str__(self) -> str:
        return f"text of up to {self.most_tokens:,} tokens"

    def _too_long(self, size: str) -> PlaygroundError:
        return PlaygroundError(f"The source has {size}, and this model reads {self}. Shorten it.")


@dataclass(frozen=True)
class SpeechSourceReader:
    log_mel: LogMel
    kind: Literal["audio"] = "audio"

    def __call__(self, given: Any, tokenizer: Tokenizer) -> EncoderSource:
        mel = self.log_mel
        if isinstance(given, str) and not given.strip():
            raise PlaygroundError("The source is empty. Give an audio file.")
        if isinstance(given, str | os.PathLike):
            given = AudioFile.at(given)
        if isinstance(given, AudioFile):
            heard = self._heard(given.read(mel.rate, mel.samples), given.label, given.digest())
            return heard if isinstance(given.content, bytes) else replace(heard, file=given)
        array = self._numbers(given)
        if array.shape[-2:] == (mel.bins, mel.frames) and array.size == mel.bins * mel.frames:
            return EncoderSource("audio", "log-mel features", _finite(array.reshape(mel.bins, mel.frames)))
        if array.size != max(array.shape, default=0):
            raise self._not_speech(f"an array of shape {list(array.shape)}")
        return self._heard(array.ravel(), "a waveform")

    @property
    def seconds(self) -> float:
        return self.log_mel.samples / self.log_mel.rate

    def trial(self) -> Array:
        return self.log_mel(np.sin(np.arange(self.log_mel.samples, dtype=np.float32) / 4))

    def __str__(self) -> str:
        return f"speech of up to {self.seconds:g} s"

    def _numbers(self, given: Any) -> Array:
        try:
            array = np.asarray(given)
        except (ValueError, TypeError, RuntimeError):
            raise self._not_speech(f"a {type(given).__name__}") from None
        if array.dtype == np.int16:
            return array / np.float32(2**15)
        if array.dtype.kind != "f":
            raise self._not_speech("whole numbers" if array.dtype.kind in "iu" else f"a {type(given).__name__}")
        return array

    def _heard(self, samples: Array, label: str, file_digest: str | None = None) -> EncoderSource:
        mel, waveform = self.log_mel, _finite(samples)
        if not waveform.size:
            raise PlaygroundError("The source is empty: its audio has no samples.")
        if len(waveform) > mel.samples:
            raise PlaygroundError(
                f"The waveform has {len(waveform):,} samples, and this model hears at most {mel.samples:,}: {self}, "
                f"at {mel.rate:,} Hz. Resample it to that rate, or give a part of it."
            )
        if (peak := np.abs(waveform).max()) > _LOUDEST:
            raise PlaygroundError(
                f"The audio reaches {peak:,.0f}, and must lie between -1 and 1. Divide 16-bit samples by 32,768."
            )
        return EncoderSource("audio", label, mel(waveform), file_digest, waveform, mel)

    def _not_speech(self, found: str) -> PlaygroundError:
        mel = self.log_mel
        return PlaygroundError(
            f"This model's source is the path of an audio file, one channel of floats at {mel.rate:,} Hz, or log-mel "
            f"features of shape [{mel.bins}, {mel.frames}]. It was given {found}."
        )


def source_reader(encoder: Session, config: ModelConfig, width: int | None) -> TextSourceReader | SpeechSourceReader:
    """`width` is how many logits the decoder gives, if it says."""
    options, audio = config.file(), config.file("preprocessor_config.json")
    takes = [name for name in encoder.inputs if name != "attention_mask"]
    if takes == ["input_ids"]:
        return TextSourceReader(
            options.size("vocab_size", width), options.size("max_position_embeddings", UNLIMITED_LENGTH)
        )
    if takes != ["input_features"]:
        raise PlaygroundError(
            f"The encoder takes {', '.join(encoder.inputs)}. Only one that takes input_ids, as T5's does, or "
            "input_features, as Whisper's does, can be run."
        )
    if (kind := audio.get("feature_extractor_type", "WhisperFeatureExtractor")) != "WhisperFeatureExtractor":
        raise PlaygroundError(f"The encoder reads the features of {kind!s:.60}, and only Whisper's can be computed.")
    bins, frames = ("", "", *encoder.inputs["input_features"].shape)[-2:]
    bins = bins if isinstance(bins, int) else options.size("num_mel_bins", 80)
    frames = frames if isinstance(frames, int) else 2 * options.size("max_source_positions", 1500)
    return SpeechSourceReader(replace(LogMel.read(audio), bins=bins, frames=frames))


def target_length(config: ModelConfig) -> int:
    """The decoder's context length."""
    return config.context_length or config.file().size("max_target_positions", UNLIMITED_LENGTH)


def _text_of(ids: Array, tokenizer: Tokenizer) -> str:
    """Without the special tokens at its ends, which encoding would add again."""
    own = [place for place, token in enumerate(ids.tolist()) if not tokenizer.is_special(token)] or [0]
    return tokenizer.decode(ids[own[0] : own[-1] + 1])


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise PlaygroundError("The source holds NaN or infinity. Check how the audio was scaled.")
    return values.astype(np.float32)
