"""Writing, reading and editing ONNX graphs."""
