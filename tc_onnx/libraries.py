"""What ONNX Runtime's own libraries do at least as well on a GPU, as far as can be told without timing it."""

from collections.abc import Collection, Iterator, Mapping

from tc_onnx.compilation import Compiler
from tc_onnx.fuse.plan import KernelCall
from tc_onnx.graph.model import Node
from tc_onnx.kernels.structure import as_contraction

_PRODUCT = "a large plain product is left to cuBLAS and cuDNN"
_LEFTOVER = "beside such a product, a kernel for this alone would save no launch"


def left_to_libraries(compiler: Compiler) -> dict[Node, str]:
    """Large plain products, and their leftovers. Each refusal changes what is fused, and so may leave more over."""
    left: dict[Node, str] = {}
    while found := dict(_refusals(compiler, left)):
        left |= found
    return {node: left[node] for node in compiler.graph.nodes if node in left}


def _refusals(compiler: Compiler, left: Mapping[Node, str]) -> Iterator[tuple[Node, str]]:
    statements = compiler.translation.statements
    numbered = {node.number: node for node in statements}
    for call in compiler.calls(left):
        nodes = [numbered[number] for number in call.origins]
        if compiler.tuner.backend.is_for_a_library(call.workload):
            yield from ((node, _PRODUCT) for node in nodes if any(map(as_contraction, statements[node])))
        elif _is_bare(call) and _are_adjacent(nodes, left):
            yield from ((node, _LEFTOVER) for node in nodes)


def _is_bare(call: KernelCall) -> bool:
    """Whether it maps one tensor to another, or stands for one pointwise node.

    ONNX Runtime folds a bias, a norm's constants, a scale or a change of layout into the product beside it, and has
    one kernel for the usual activations. So ours could at best tie. A kernel that reduces or joins tensors can gain.
    """
    workload = call.workload
    if any(statement.reduction for statement in workload.comprehension.statements):
        return False
    return len(workload.comprehension.inputs) - len(workload.constants) == 1 or len(call.origins) == 1


def _are_adjacent(some: Collection[Node], others: Collection[Node]) -> bool:
    return _feeds(some, others) or _feeds(others, some)


def _feeds(writers: Collection[Node], readers: Collection[Node]) -> bool:
    written = {name for node in writers for name in node.outputs}
    return any(name in written for node in readers for name in node.inputs)
