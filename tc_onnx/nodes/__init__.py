"""The ONNX node that carries a layer's TC source, and the body of standard operators with which any runtime runs it."""
