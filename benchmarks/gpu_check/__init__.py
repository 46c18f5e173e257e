"""`make gpu-check`: the CUDA tests on a real GPU, and then our bundles timed beside PyTorch and ONNX Runtime.

Each case has a process of its own, so that a crash loses only that case. The cases run in waves: those of a wave are
built side by side, and then timed one by one while the others rest.
"""
