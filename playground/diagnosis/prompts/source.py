"""What a loop gave its encoder, against the text or the audio that it was meant to be."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from playground.diagnosis.prompts.check import check_prompt_ids
from playground.diagnosis.prompts.difference import difference
from playground.diagnosis.report import Finding, listed
from playground.models import Tokenizer
from playground.models.encoder_decoder.audio import LogMel, floored_logs, resampled, scaled
from playground.models.encoder_decoder.source import EncoderSource
from playground.models.runtime.session import Array
from playground.sampling.formatting import plural

MASK_SOURCE = "Give the encoder and the decoder the same mask of the source, with 1 for text and 0 for padding."
#: Mean differences over the audio's frames. Resamplers differ by less than the first, and the second is no rounding.
_SAME, _DIFFERENT = 0.03, 0.15
#: A mistake explains the features if it leaves at most this share of their difference from ours.
_LEFT_OVER = 0.25
#: Samples that are ten times as large add this to every feature.
_LOUDER = 0.5
_RATES = (8_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_WHISPERS_BINS = (80, 128)
#: On Whisper's scale, features span at most 2, from -1.5 for silence to below 2.2 for the loudest sound.
_SPAN, _LOWEST, _HIGHEST = 2.02, -1.52, 2.2
_SCALE = "Take log10 of the mel power, raise it to at least its maximum less 8, add 4 and divide by 4."
_FILTERS = "Use Slaney's mel scale and filters of equal area, as librosa does by default."
_ZERO_PADDING = Finding(
    "The features are padded with zeros, which the model hears as a steady noise.",
    input_name="input_features",
    expected="the features of silence after the audio",
    fix="Pad the waveform with zeros to the model's window, and then compute the features.",
)


def mask_finding(name: str, fed: Array, right: Array) -> Finding:
    """For a mask of the source, [rows, positions], that is not the right one."""
    if fed.shape != right.shape:
        cause = f"The source's mask has the shape {list(fed.shape)}, and the source {list(right.shape)}."
        actual, expected = (f"the shape {list(each.shape)}" for each in (fed, right))
        return Finding(cause, input_name=name, actual=actual, expected=expected, fix=MASK_SOURCE)
    row = int((fed != right).any(axis=1).argmax())
    mine, theirs = fed[row].astype(int), right[row].astype(int)
    if hidden := int((theirs > mine).sum()):
        cause = f"The source's mask hides {plural(hidden, 'token')} of its text."
    elif shown := int(mine[theirs == 0].astype(bool).sum()):
        cause = f"The source's mask shows {plural(shown, 'token')} of padding."
    else:
        cause = "The source's mask is not made of ones and zeros."
    actual = listed(mine.tolist()) + (f" in sequence {row}" if len(fed) > 1 else "")
    return Finding(cause, input_name=name, actual=actual, expected=listed(theirs.tolist()), fix=MASK_SOURCE)


def check_source(fed: Array, tokenizer: Tokenizer | None, meant: EncoderSource | None) -> list[Finding | str]:
    """`fed` is ids without their padding, or [mel, frames] features. A sentence in the result is a doubt."""
    if fed.ndim > 1:
        return _check_features(fed, meant)
    ids = fed.tolist()
    if tokenizer is None or tokenizer.is_ids_only:
        return []
    if meant:
        bugs = [] if ids == meant.values.tolist() else [difference(tokenizer, ids, meant.values.tolist())]
    else:
        bugs = [] if all(map(tokenizer.is_special, ids)) else check_prompt_ids(tokenizer, ids).bugs
    return [replace(bug, cause=f"The encoder's source is wrong. {bug.cause}", position=None) for bug in bugs]


def faulty_features(source: EncoderSource) -> Iterator[tuple[Finding, Array]]:
    """What each known mistake makes of this source, if its audio is known."""
    mel, waveform, file = source.log_mel, source.waveform, source.file
    if mel is None or waveform is None:
        return
    right, power, filters = source.values, mel.power(waveform), mel.filters()
    logs, equally_high = floored_logs(filters @ power), filters / (filters.max(axis=1, keepdims=True) + 1e-30)
    yield _ZERO_PADDING, np.where(np.arange(mel.frames) < len(waveform) // mel.hop, right, 0)
    for cause, fix, features in (
        ("are not scaled: they are log10 of the mel power", _SCALE, logs),
        ("lack the last step of their scaling", _SCALE, 4 * right - 4),
        ("are the natural logarithm of the mel power", _SCALE, logs * np.log(10)),
        ("use the natural logarithm in place of log10", _SCALE, scaled(logs * np.log(10))),
        ("are in decibels", _SCALE, 10 * (4 * right - 4)),
        ("have no floor at 8 below their maximum", _SCALE, (logs + 4) / 4),
        ("come from samples that run to 32,768", "Divide 16-bit samples by 32,768.", mel(waveform * 2**15)),
        ("come from the spectrum's magnitude", "Square the magnitude.", scaled(floored_logs(filters @ np.sqrt(power)))),
        ("use the HTK mel scale", _FILTERS, scaled(floored_logs(_htk_filters(mel) @ power))),
        ("use filters of equal height", _FILTERS, scaled(floored_logs(equally_high @ power))),
        ("are laid out frame by frame", "Lay them out as [mel, frames].", right.T.reshape(right.shape)),
        (
            "come from frames that are not centred",
            f"Reflect {mel.fft_size // 2} samples at each end of the waveform before cutting it into frames.",
            mel(waveform[mel.fft_size // 2 :]),
        ),
    ):
        yield _finding(f"The features {cause}.", fix), features
    for rate in _RATES:
        cause = f"The features come from audio at {rate:,} samples a second, which is read as if it had {mel.rate:,}."
        found = _finding(cause, f"Average the channels, and resample the audio to {mel.rate:,} Hz.")
        # The file has the high frequencies that our waveform has lost.
        misread = file.read(rate, mel.samples * rate // mel.rate) if file else resampled(waveform, mel.rate, rate)
        yield found, mel(misread[: mel.samples])


def _check_features(fed: Array, meant: EncoderSource | None) -> list[Finding | str]:
    if meant is None or meant.log_mel is None or meant.waveform is None:
        return _on_their_own(fed)
    mel, right, heard = meant.log_mel, meant.values, len(meant.waveform) // meant.log_mel.hop + 1
    end = _unpadded_length(fed)
    found: list[Finding | str] = [_ZERO_PADDING] if end < mel.frames else []

    def distance(features: Array) -> float:
        """The silence after the audio is most of the window, and would hide a difference in the rest."""
        gaps = np.abs(fed - features)[:, : max(end, 1)]
        return float(max(gaps[:, :heard].mean(), gaps.mean()))

    if (error := distance(right)) < _SAME:
        return found
    seen = f"they differ from ours by {error:.2g} on average, on a scale that spans 2"
    tried = ((distance(features), mistake) for mistake, features in faulty_features(meant))
    left, mistake = min(tried, key=lambda each: each[0])
    if left < _LEFT_OVER * error:
        return [*found, replace(mistake, symptom=f"{seen}, and by {left:.2g} from ours with that mistake")]
    if abs(shift := float(fed.max() - right.max())) < _LOUDER and distance(right + shift) < _SAME:
        return [*found, f"The features are those of this audio with its samples multiplied by {10 ** (2 * shift):.2g}."]
    if error < _DIFFERENT:
        return [*found, f"The features are nearly right: {seen}. A rough resampler does that."]
    fix = f"Check that the audio is the same, in one channel at {mel.rate:,} Hz. {_SCALE}"
    return [*found, replace(_finding("The features are not those of this audio.", fix), symptom=seen)]


def _on_their_own(fed: Array) -> list[Finding | str]:
    """What no audio could give."""
    if len(fed) not in _WHISPERS_BINS:
        return []
    end = _unpadded_length(fed)
    found: list[Finding | str] = [_ZERO_PADDING] if end < fed.shape[1] else []
    low, high = (float(extreme(fed[:, : max(end, 1)])) for extreme in (np.min, np.max))
    if not (high - low <= _SPAN and _LOWEST <= low <= high <= _HIGHEST):
        cause = f"The features run from {low:.3g} to {high:.3g}. Whisper's lie from -1.5 to about 2, at most 2 apart."
        found.append(_finding(cause, f"Use samples between -1 and 1. {_SCALE}"))
    return found


def _finding(cause: str, fix: str) -> Finding:
    return Finding(cause, input_name="input_features", expected="the log-mel features of the audio", fix=fix)


def _unpadded_length(features: Array) -> int:
    return len(np.trim_zeros(np.abs(features).max(axis=0), "b"))


def _htk_filters(mel: LogMel) -> Array:
    """torchaudio's by default."""
    top = np.log1p(mel.rate / 2 / 700)
    return mel.triangles(700 * np.expm1(np.linspace(0, top, mel.bins + 2)))
