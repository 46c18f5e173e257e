"""Loop programs as comprehensions, and those as NumPy or StableHLO. It knows nothing of ONNX."""
