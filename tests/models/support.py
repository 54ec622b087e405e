"""What the tests of loading and converting share."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import playground
from playground.cli import main
from tests.support import EXPORTS

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """An empty cache and catalogue, so that a test neither reads nor litters the user's."""
    home = tmp_path_factory.mktemp("home")
    (home / "models.yaml").touch()
    monkeypatch.setenv("LOGIT_PLAYGROUND_CACHE", str(home / "cache"))
    monkeypatch.setenv("LOGIT_PLAYGROUND_MODELS", str(home / "models.yaml"))
    return home / "cache"


def sample(name):
    return EXPORTS / name if (EXPORTS / name).exists() else SAMPLES / name


def copied(name, parent):
    return Path(shutil.copytree(sample(name), parent / name, copy_function=shutil.copyfile))


def expected(name):
    """transformers' ids, logits and hidden states."""
    with np.load(sample(name) / "expected.npz") as arrays:
        return arrays["ids"], arrays["logits"], arrays["hidden"]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | changes), encoding="utf-8")


def add_entry(cache, **fields):
    """Make the user's catalogue hold one model, called "mine"."""
    document = {"version": 1, "models": [{"name": "mine", **fields}]}
    (cache.parent / "models.yaml").write_text(json.dumps(document, default=str), encoding="utf-8")
    return "mine"


def refusal(*arguments, **options):
    with pytest.raises(playground.PlaygroundError) as raised:
        playground.load(*arguments, **options)
    return str(raised.value)


def command(capsys, *arguments):
    """The exit code, stdout and stderr."""
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code, *capsys.readouterr()


def assert_roughly_like(model, ids, logits):
    """For 8 bits: the error is under a tenth of the logits' spread, in one pass and token by token."""
    context = model.start()
    for found in (model.logits(ids), np.stack([context.feed([token]).logits[0, 0] for token in ids])):
        assert 0 < (found - logits).std() < logits.std() / 10


def assert_steps_like(model, ids, logits, hidden=None, tolerance=1e-3):
    """In one pass, token by token, after going back, on a branch, and as one row among several."""

    def close(found, wanted):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, wanted, atol=tolerance, rtol=0)

    close(model.logits(ids), logits)
    if hidden is not None:
        close(model.hidden_states(ids), hidden)

    context = model.start()
    close(np.stack([context.feed([token]).logits[0, 0] for token in ids]), logits)

    half, other = len(ids) // 2, (ids + 1) % model.vocab_size
    branch = context.copy()
    branch.truncate(half)
    assert np.abs(branch.feed(other[half:]).logits[0, 0] - logits[-1]).max() > 2 * tolerance
    context.truncate(len(ids) - 1)
    close(context.feed(ids[-1:]).logits[0, 0], logits[-1])
    branch.truncate(half)
    close(branch.feed(ids[half:], all_logits=True).logits[0], logits[half:])

    context.truncate(half)
    context.select([0, 0, 0])
    context.feed([[other[half]], [other[half]], [ids[half]]])
    context.select([2, 0])
    close(context.feed([ids[half + 1 :], other[half + 1 :]], all_logits=True).logits[0], logits[half + 1 :])
    close(model.start().feed([other, ids]).logits[1, 0], logits[-1])
