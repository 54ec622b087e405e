"""Text and audio, as people give them."""

import io

import numpy as np
import pytest
import soundfile

from playground import PlaygroundError
from playground.models.encoder_decoder.audio import AudioFile, LogMel
from playground.models.encoder_decoder.source import SpeechSourceReader
from playground.resources import SPEECH
from tests.models.encoder_decoder.support import SAMPLES, load

WHISPER = SpeechSourceReader(LogMel(80, 3000))
#: Its window is one second.
SHORT = SpeechSourceReader(LogMel(80, 100))


def tone(rate, seconds=0.5, hertz=440):
    return (0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)).astype(np.float32)


def features(given):
    return SHORT(given, None).values


def test_the_features_are_transformers():
    found = WHISPER(SPEECH, None)
    assert (found.kind, found.label) == ("audio", "speech.flac")
    np.testing.assert_allclose(found.values[:, ::25], np.load(SAMPLES / "speech-features.npy"), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 16_000, 1, "FLOAT"),
        ("a.wav", 44_100, 2, "PCM_16"),
        ("a.flac", 48_000, 6, "PCM_24"),
        ("no suffix é", 8000, 1, "PCM_32"),
        ("a.mp3", 44_100, 2, "MPEG_LAYER_III"),
        ("a.ogg", 48_000, 1, "VORBIS"),
    ],
)
def test_any_rate_format_and_number_of_channels(name, rate, channels, subtype, tmp_path):
    kind = name.rpartition(".")[2] if "." in name else "wav"
    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate, subtype, format=kind)
    found = AudioFile.at(tmp_path / name).read(16_000, 16_000)
    np.testing.assert_allclose(found[800:7200], tone(16_000)[800:7200], atol=0.03)


def test_a_waveform_or_features_in_their_usual_forms():
    wave = tone(16_000)
    wanted = features(wave)
    for given in (wave.tolist(), wave[None], wave[:, None], wave.astype(np.float64), wanted, wanted[None]):
        np.testing.assert_array_equal(features(given), wanted)
    np.testing.assert_allclose(features(np.round(wave * 2**15).astype(np.int16)), wanted, atol=0.05)


def test_long_audio_is_refused_until_a_part_is_chosen(tmp_path):
    parts = [tone(16_000, 1, hertz) for hertz in (300, 900, 2000)]
    soundfile.write(path := tmp_path / "long.wav", np.concatenate(parts), 16_000, "FLOAT")
    with pytest.raises(PlaygroundError, match=r"long.wav lasts 3.00 seconds.* at most 1\..* long.wav#t=0,1\."):
        features(path)
    for part, wave in (
        ("0,1", parts[0]),
        (",1", parts[0]),
        ("0:01,0:02", parts[1]),
        ("2", parts[2]),
        ("2,9", parts[2]),
    ):
        np.testing.assert_array_equal(features(f"{path}#t={part}"), features(wave))
    assert SHORT(f"{path}#t=1,1.5", None).label == "long.wav#t=1,1.5"
    for part in ("3,4", "2,1"):
        with pytest.raises(PlaygroundError, match=r"holds no audio: the file lasts 3\.0 seconds"):
            features(f"{path}#t={part}")


def test_an_mp3_is_never_cut_short_by_its_header():
    file = io.BytesIO()
    soundfile.write(file, *soundfile.read(SPEECH), format="mp3")
    mp3 = file.getvalue()
    whole = AudioFile("a.mp3", mp3 + b"TAG" + bytes(125)).read(22_050, 10**6)
    assert len(whole) == soundfile.info(SPEECH).frames
    np.testing.assert_allclose(AudioFile("a.mp3", mp3, 2, 3).read(22_050, 10**6), whole[44_100:66_150], atol=1e-4)
    with pytest.raises(PlaygroundError, match="longer than its header says"):
        AudioFile("joined.mp3", mp3 * 2).read(22_050, 10**6)


@pytest.mark.parametrize("content", [b"", b"Good morning.", b"RIFF\x00\x00\x00\x00WAVEfmt ", SPEECH.read_bytes()[:30]])
def test_a_file_that_is_not_audio(content, tmp_path):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(PlaygroundError, match=r"a\.wav is not audio"):
        features(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "The source is empty"),
        ([], "The source is empty"),
        ("Good morning.", "there is no file 'Good morning.'"),
        ("x" * 5000 + "\0", "there is no file"),
        (np.zeros(16_001), "16,001 samples.* at most 16,000"),
        (np.zeros((800, 2)), r"shape \[800, 2\]"),
        (np.zeros((80, 60)), r"shape \[80, 100\].*shape \[80, 60\]"),
        (np.full(800, np.nan), "NaN"),
        (np.full(800, 9000.0), "Divide 16-bit samples"),
        ([5, 6, 7], "whole numbers"),
        (None, "a NoneType"),
    ],
    ids=range(11),
)
def test_what_is_not_speech(given, message):
    with pytest.raises(PlaygroundError, match=message):
        features(given)


def test_what_is_not_a_text_source():
    model = load("safetensors-bart")
    for given, message in [
        *((empty, "The source is empty") for empty in ("", " \n", [], np.zeros(0, int))),
        ([5] * 65, "65 tokens, and this model reads text of up to 64 tokens"),
        ("a" * 10**6, "1,000,000 characters"),
        ([300], "run from 0 to 299"),
        ([[5], [6]], "one source"),
        (np.zeros(80), "whole numbers"),
        (SPEECH, "text, not a file"),
    ]:
        with pytest.raises(PlaygroundError, match=message):
            model.with_source(given)
