"""Holds a bundle against the original model in unoptimised ONNX Runtime, and finds the kernel at fault."""
