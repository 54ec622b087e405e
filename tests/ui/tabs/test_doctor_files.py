"""What the Doctor tab's reader is told besides the file."""

import numpy as np

from playground.models import load_tokenizer
from tests.support import EXPORTS
from tests.ui.tabs.test_doctor import send


def test_raw_bytes_are_fitted_to_the_chosen_tokenizer(server):
    folder = str(EXPORTS / "safetensors-llama3")
    size = load_tokenizer(folder).size
    data = np.random.default_rng(0).normal(0, 3, (5, size)).astype("<f4").tobytes()
    assert f"“Shape: 5,{size}”" in str(send(server, data, name="dump.bin", tokenizer=folder))
