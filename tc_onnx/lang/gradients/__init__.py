"""Reverse-mode differentiation, from a comprehension to a comprehension.

`statements` walks the program backwards. In each statement `chain_rule` carries the gradient down to the reads,
`solving` turns each read around so that it is indexed by the element that it read, and `sums` tidies what is left,
in `phases` where the read has a stride.
"""

from tc_onnx.lang.gradients.statements import backward

__all__ = ["backward"]
