"""Tensor Comprehensions: the IR, its text form, its index algebra and its reference meaning."""
