"""ONNX models: reading them, pinning and folding their shapes, running them, and cutting them into regions."""
