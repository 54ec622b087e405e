"""Audio on the page, where a speech model's prompt is a reference to a file that was uploaded.

A reference is the file's name, any part of it, and the start of its digest: `talk.mp3#t=30,45 sha256:0123456789abcdef`.
It is never a path on the server. The example clip needs no upload, and no digest.
"""

import base64
import io
import re
import wave
from dataclasses import dataclass
from typing import Any

import numpy as np

from playground.child_process import ChildError, ChildLimits, call_in_child
from playground.errors import PlaygroundError
from playground.lru_cache import MEGABYTE, LRUCache
from playground.models.encoder_decoder.audio import DIGEST_DIGITS, AudioFile, Waveform
from playground.models.encoder_decoder.source import EncoderSource
from playground.resources import SPEECH
from playground.ui.errors import RequestError

_REFERENCE = re.compile(rf"(?P<label>.*) sha256:(?P<digest>[0-9a-f]{{{DIGEST_DIGITS}}})", re.DOTALL)
_EXAMPLE_SECONDS = 4.28
_LIMITS = ChildLimits(wall_seconds=60, cpu_seconds=20, memory_bytes=2048 * MEGABYTE)


@dataclass(frozen=True)
class UploadedAudio(AudioFile):
    """A child process reads it, since a damaged file could crash the decoder, which is written in C."""

    def read(self, rate: int, most_samples: int) -> Waveform:
        try:
            return call_in_child(_read, AudioFile(**vars(self)), rate, most_samples, limits=_LIMITS)
        except ChildError:
            raise PlaygroundError(f"{self.name} could not be read. Save it again as WAV or FLAC.") from None


def _read(file: AudioFile, rate: int, most_samples: int) -> Waveform:
    return file.read(rate, most_samples)


def example_audio(longest: float) -> str:
    """A reference to the example clip, or to its start if a model hears less."""
    return AudioFile(SPEECH.name, SPEECH, end=longest if longest < _EXAMPLE_SECONDS else None).label


def keep_upload(memo: LRUCache[Any], content: bytes) -> str:
    """Returns the digest by which a reference finds it."""
    if len(content) > memo.budget // 2:
        raise PlaygroundError(f"That file is over {memo.budget // 2 // MEGABYTE} MB. Save the part that you need.")
    digest = AudioFile("", content).digest()
    memo.put(("audio", digest), content, len(content))
    return digest


def keep_source(memo: LRUCache[Any], source: EncoderSource) -> None:
    """For audio that was read in Python, so that the page can open a run of it."""
    memo.put(("read audio", source.reference), source, source.nbytes)


def audio_of(memo: LRUCache[Any], reference: str) -> AudioFile | EncoderSource:
    if source := memo.get(("read audio", reference)):
        return source
    parts = _REFERENCE.fullmatch(reference)
    label, digest = parts.groups() if parts else (reference, None)
    if digest and (content := memo.get(("audio", digest))) is not None:
        return UploadedAudio.labelled(label, content)
    example = AudioFile.labelled(label, SPEECH)
    if example.digest() == digest or (digest is None and example.name == SPEECH.name):
        return example
    if not reference:
        raise PlaygroundError("The source is empty. Choose an audio file.")
    if digest is None:
        raise PlaygroundError("This model's source is speech, not text. Choose an audio file.")
    raise RequestError(
        f"This needs the audio file {example.name[:200]}, which the server lacks. Choose it again.", "missing-audio"
    )


def as_wav(waveform: Waveform, rate: int) -> str:
    """Base64 of a 16-bit WAV file, which every browser plays."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes((np.clip(waveform, -1, 1) * (2**15 - 1)).astype(np.int16).tobytes())
    return base64.b64encode(file.getvalue()).decode()
