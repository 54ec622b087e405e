"""A tiny graph of each kind: rotary, with learned positions, and dynamically quantised."""

import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from tests.diagnosis.loops.edited_loop import LEARNED, ROTARY
from tests.diagnosis.loops.hand_loop import opened


@pytest.fixture(scope="module", params=["rotary", "learned", "quantised"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def graph(kind, tmp_path_factory):
    if kind != "quantised":
        return opened(ROTARY if kind == "rotary" else LEARNED)
    # Given a path, the quantiser keeps a scratch file beside it, which two workers would share.
    quantize_dynamic(onnx.load(ROTARY), path := tmp_path_factory.mktemp("int8") / "model.onnx")
    return opened(path)
