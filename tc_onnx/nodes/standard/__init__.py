"""The way back: a comprehension as standard ONNX operators. `function.as_function` is the door."""
