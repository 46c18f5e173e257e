"""Comprehensions and schedules become loops, source and binaries. Nothing here knows of ONNX."""
