"""Whisper's log-mel features of a waveform."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from playground.convert.parts.config import Config
from playground.models.encoder_decoder.audio import Waveform

_TOP_HERTZ = 8000.0
# Slaney's mel scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27
#: Powers of ten below the loudest value that are kept.
_RANGE = 8.0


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
    return ((np.maximum(logs, logs.max() - _RANGE) + 4) / 4).astype(np.float32)
