"""From an audio file, or a part of one, to a waveform at a model's rate, and from that to Whisper's features."""

import hashlib
import io
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from playground.convert.files import first_bytes
from playground.convert.parts.config import Config
from playground.errors import PlaygroundError
from playground.medium import worded

Waveform = NDArray[np.float32]
DIGEST_DIGITS = 16

# As in a media fragment: #t=30,45 or #t=,15 or #t=1:30.
_TIME = r"(?:\d{1,3}:){0,2}\d{1,6}(?:\.\d*)?"
_PART = re.compile(rf"(?P<name>.*)#t=(?P<start>{_TIME})?(?:,(?P<end>{_TIME}))?", re.DOTALL | re.ASCII)
_FORMATS = "WAV, FLAC, MP3, Ogg or AIFF"
#: In a header, more than these are a sign of damage, and could ask for any amount of memory.
_MOST_CHANNELS, _RATES = 32, range(1000, 768_001)
_MOST_FRAMES = 2**40
_TOP_HERTZ = 8000.0
# Slaney's mel scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27
#: Powers of ten below the loudest value that are kept.
_DYNAMIC_RANGE = 8.0


@dataclass(frozen=True)
class AudioFile:
    """A file, or the part of it from `start` to `end` seconds."""

    name: str
    content: Path | bytes = field(repr=False)
    start: float = 0.0
    end: float | None = None

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        """`clip.wav#t=30,45` is the part of clip.wav from second 30 to second 45."""
        text = os.path.expanduser(path)  # noqa: PTH111  Path's raises on an unknown user.
        is_whole = os.path.isfile(text)  # noqa: PTH113  Path's raises on a long text.
        part = cls(text, b"") if is_whole else cls.labelled(text, b"")
        if not os.path.isfile(file := part.name):  # noqa: PTH113
            raise PlaygroundError(
                f"This model's source is speech, and there is no file {file[:200]!r}. Give the path of an audio file."
            )
        first_bytes(Path(file))  # For its message, if the file cannot be read.
        return replace(part, name=Path(file).name, content=Path(file))

    @classmethod
    def labelled(cls, label: str, content: Path | bytes) -> Self:
        """The reverse of `label`."""
        part = _PART.fullmatch(label)
        name, start, end = part.groups() if part else (label, None, None)
        return cls(name, content, _seconds(start or "0"), _seconds(end) if end else None)

    @property
    def label(self) -> str:
        """Its name, with the part if one was chosen."""
        end = "" if self.end is None else f",{self.end:.10g}"
        return f"{self.name}#t={self.start:.10g}{end}" if self.start or end else self.name

    def digest(self) -> str:
        """The start of the whole file's SHA-256."""
        with self._open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_DIGITS]

    def read(self, rate: int, most_samples: int) -> Waveform:
        """Channels are averaged. A part that is longer than `most_samples` at this rate is refused unread."""
        import soundfile

        try:
            with self._open() as content, soundfile.SoundFile(content) as file:
                own_rate = file.samplerate
                if file.channels > _MOST_CHANNELS or own_rate not in _RATES:
                    raise self._not_audio(f"it claims {file.channels} channels at {own_rate:,} Hz")
                if file.frames > _MOST_FRAMES:
                    raise self._not_audio("its header gives no length")
                first, count = self._frames(file.frames, own_rate, most_samples / rate)
                lead = min(first, own_rate)  # An MP3 frame is decoded with bits from those before it.
                file.seek(first - lead)
                samples = file.read(lead + count, dtype="float32", always_2d=True)[lead:].mean(axis=1)
                if file.format == "MP3" and first + count == file.frames and _has_more_frames(content.read()):
                    raise self._not_audio("it is longer than its header says")
        except soundfile.SoundFileError:
            raise self._not_audio("its format is not known, or it is damaged") from None
        return resampled(samples, own_rate, rate)[:most_samples]

    def _open(self) -> io.BytesIO | io.BufferedReader:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    def _frames(self, total: int, rate: int, window: float) -> tuple[int, int]:
        """The part's first frame and its length."""
        first, stop = round(self.start * rate), total if self.end is None else min(total, round(self.end * rate))
        if stop <= first:
            raise PlaygroundError(f"{self.label} holds no audio: the file lasts {total / rate:,.1f} seconds.")
        if stop - first > window * rate + 1:
            start, end = f"{self.start:.10g}", f"{self.start + window:.10g}"
            raise PlaygroundError(
                f"{self.label} lasts {(stop - first) / rate:,.2f} seconds, and this model hears at most {window:g}. "
                f"Choose a part, such as {worded(f'{self.name}#t={start},{end}', f'from {start} to {end}')}."
            )
        return first, stop - first

    def _not_audio(self, reason: str) -> PlaygroundError:
        return PlaygroundError(
            f"{self.name} is not audio that can be read: {reason}. Give a {_FORMATS} file, "
            "or convert this one: ffmpeg -i FILE clip.wav"
        )


def resampled(samples: Waveform, rate: int, new_rate: int) -> Waveform:
    import soxr

    return samples if rate == new_rate else np.asarray(soxr.resample(samples, rate, new_rate))


def _has_more_frames(unread: bytes) -> bool:
    """libsndfile stops at an MP3's stated or guessed length, which is too short if files were joined or streamed."""
    audio = re.split(rb"APETAGEX|LYRICSBEGIN", unread, maxsplit=1)[0]
    return len(audio.strip(b"\0")) > 4096


def _seconds(time: str) -> float:
    return sum(float(part) * 60**place for place, part in enumerate(reversed(time.split(":"))))


@dataclass(frozen=True)
class LogMel:
    bins: int
    frames: int
    rate: int = 16_000
    fft_size: int = 400
    hop: int = 160

    @property
    def samples(self) -> int:
        """The length of the model's window."""
        return self.frames * self.hop

    @classmethod
    def read(cls, options: Config) -> Self:
        """From preprocessor_config.json."""
        sizes = {"feature_size": 80, "nb_max_frames": 3000, "sampling_rate": cls.rate, "n_fft": cls.fft_size}
        return cls(*(options.size(name, usual) for name, usual in (sizes | {"hop_length": cls.hop}).items()))

    def __call__(self, waveform: Waveform) -> NDArray[np.float32]:
        """[bins, frames]"""
        return scaled(floored_logs(self.filters() @ self.power(waveform)))

    def power(self, waveform: Waveform) -> NDArray[np.float64]:
        """[frequencies, frames]. The waveform is padded with silence first, since zeros as features are not silence."""
        padded = np.pad(waveform.astype(np.float64), (0, self.samples - len(waveform)))
        centred = np.pad(padded, self.fft_size // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(centred, self.fft_size)[:: self.hop][: self.frames]
        return np.abs(np.fft.rfft(frames * np.hanning(self.fft_size + 1)[:-1])).T ** 2

    def filters(self) -> NDArray[np.float64]:
        """[bins, frequencies]: triangles of equal area, evenly spaced in mels."""
        mels = np.linspace(0, _KNEE_MELS + np.log(_TOP_HERTZ / _KNEE_HERTZ) / _LOG_STEP, self.bins + 2)
        edges = _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) * _LOG_STEP))
        return self.triangles(edges) * 2 / (edges[2:, None] - edges[:-2, None])

    def triangles(self, edges: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each rises to 1 from one of these frequencies to the next, and falls until the one after."""
        low, peak, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
        hertz = np.linspace(0, self.rate // 2, self.fft_size // 2 + 1)
        return np.maximum(0, np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)))


def floored_logs(power: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log10(np.maximum(power, 1e-10))


def scaled(logs: NDArray[np.float64]) -> NDArray[np.float32]:
    return ((np.maximum(logs, logs.max() - _DYNAMIC_RANGE) + 4) / 4).astype(np.float32)
