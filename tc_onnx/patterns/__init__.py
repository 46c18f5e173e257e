"""The dictionary from ONNX to TC: each operator as a few statements, a file for each family."""
