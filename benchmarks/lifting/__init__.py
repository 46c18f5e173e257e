"""Loop kernels in Python, C and MLIR, and what lifting makes of them."""
