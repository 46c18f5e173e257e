"""A stand-in for NVIDIA's driver that runs kernels in the PTX interpreter, so that the code above it runs unchanged.

It is stricter than the driver about streams and capture. Its times are invented: never show or record them.
"""
