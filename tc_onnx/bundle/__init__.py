"""The bundle: a rewritten model, and the small C library that ONNX Runtime loads for it."""
