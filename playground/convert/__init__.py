"""Checkpoints to ONNX, and edits to ONNX graphs. Nothing here runs a model or touches the network."""
