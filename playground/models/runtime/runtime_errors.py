"""A runtime's error message as a sentence, without the C++ source locations that come before the cause."""

import re

_MAX_CHARACTERS = 400
_PREFIX = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed: ?")
# A file and line, and then a function's name and parameters.
_LOCATION = re.compile(r"\S+\.(cc|cpp|h|hpp):\d+ ([^()]{0,300}::[^()]{0,300}\(.*?\)( const)? (\[with .*?\] )?)?")
_UPGRADE = "Upgrade onnxruntime (pip install -U onnxruntime)"


def plain_cause(error: object) -> str:
    text = _LOCATION.sub("", _PREFIX.sub("", " ".join(str(error).split())[:10_000])).strip()
    text = text if len(text) <= _MAX_CHARACTERS else f"{text[: _MAX_CHARACTERS // 2]}…{text[-_MAX_CHARACTERS // 2 :]}"
    return text if text.endswith(".") else f"{text}."


def why_it_cannot_open(error: object, provider: str, version: str) -> str:
    """The cause and the way out, for an error from opening a graph with this `version` of onnxruntime."""
    text = " ".join(str(error).split())
    if found := re.search(r"IR version: (\d+), max supported IR version: (\d+)", text):
        return (
            f"The model is too new: its file has ONNX IR version {found[1]}, and onnxruntime {version} reads up to "
            f"{found[2]}. {_UPGRADE}, or save the model with ir_version={found[2]}."
        )
    if found := re.search(r"Opset (\d+) is under development.* domain (\S+) is till opset (\d+)", text):
        return (
            f"The model is too new: it uses opset {found[1]} of {found[2]}, and onnxruntime {version} runs up to "
            f"{found[3]}. {_UPGRADE}, or export the model with opset {found[3]} or lower."
        )
    if found := re.search(r"No Op registered for (\S+) with|(\S+)\(-?\d+\) is not a registered function/op", text):
        return (
            f"The model uses the operator {found[1] or found[2]}, which onnxruntime {version} does not have. "
            f"{_UPGRADE}, or export the model with standard operators."
        )
    return (
        f"onnxruntime cannot open the model on {provider}: {plain_cause(error)} "
        "Export it again for this provider, or choose another with --provider."
    )
