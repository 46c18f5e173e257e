"""Layers that users write in TC, and call on their own arrays.

A layer that is in the cache runs without importing the compiler, so only `planning` and its users may import that.
"""
