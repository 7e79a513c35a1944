"""Builds the ONNX graphs and their int8 weights."""
