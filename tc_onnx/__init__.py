"""tc-onnx."""
