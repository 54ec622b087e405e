"""Running a decoder's graph on onnxruntime or OpenVINO, with its KV cache."""
