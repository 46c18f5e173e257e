"""Which statements share a kernel. Decisions go by indices alone; nothing here knows of ONNX."""
