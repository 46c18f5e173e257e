"""Questions about pycparser's trees."""

from collections.abc import Iterator

from pycparser import c_ast

from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle

ALLOCATORS = ("malloc", "calloc", "alloca", "aligned_alloc")
STEPS = {"++": "+", "--": "-", "p++": "+", "p--": "-"}


def nodes_in(root: c_ast.Node) -> Iterator[c_ast.Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending.extend(reversed(list(node)))


def definitions_in(declaration: c_ast.Node) -> Iterator[tuple[str, c_ast.Node]]:
    """What it defines, other than functions. A struct's name is `struct NAME`; an enumerator has its whole enum."""
    if not isinstance(declaration, c_ast.Decl | c_ast.Typedef):
        return
    for node in nodes_in(declaration.type):
        if isinstance(node, c_ast.Enum) and node.values:
            yield from ((enumerator.name, node) for enumerator in node.values)
        elif isinstance(node, c_ast.Struct) and node.name and node.decls:
            yield f"struct {node.name}", node
    if declaration.name and not isinstance(declaration.type, c_ast.FuncDecl):
        yield declaration.name, declaration


def changed_names(body: c_ast.Node) -> set[str]:
    """The variables that may change after their declarations, other than by getting new memory or none."""
    targets = []
    for node in nodes_in(body):
        if isinstance(node, c_ast.Assignment) and not is_new_or_null(node.rvalue):
            targets.append(node.lvalue)
        elif isinstance(node, c_ast.UnaryOp) and (node.op in STEPS or node.op == "&"):
            targets.append(node.expr)
    return {target.name for target in targets if isinstance(target, c_ast.ID)}


def is_new_or_null(node: c_ast.Node) -> bool:
    match node:
        case c_ast.Cast(expr=inner):
            return is_new_or_null(inner)
        case c_ast.FuncCall(name=c_ast.ID(name=name)):
            return name in ALLOCATORS
    return isinstance(node, c_ast.ID) and node.name == "NULL"


def parameters_of(function: c_ast.FuncDef) -> list[c_ast.Node]:
    listed = function.decl.type.args.params if function.decl.type.args else []
    match listed:
        case [c_ast.Typename(type=c_ast.TypeDecl(type=c_ast.IdentifierType(names=["void"])))]:
            return []
    declared = {declaration.name: declaration for declaration in function.param_decls or ()}
    parameters = [declared.get(each.name) or _int(each) if isinstance(each, c_ast.ID) else each for each in listed]
    if not all(isinstance(each, c_ast.Decl) for each in parameters):
        raise Obstacle(f"'{function.decl.name}' has parameters without names")
    if len({each.name for each in parameters}) < len(parameters):
        raise Mistake(f"two parameters of '{function.decl.name}' have the same name")
    return parameters


def _int(name: c_ast.ID) -> c_ast.Decl:
    """In the old style, a parameter that is not declared is an `int`."""
    written = c_ast.TypeDecl(name.name, [], None, c_ast.IdentifierType(["int"]))
    return c_ast.Decl(name.name, [], [], [], [], written, None, None, coord=name.coord)


def sole_result(function: c_ast.FuncDef) -> c_ast.Node | None:
    """What it returns, if that is all that it does."""
    match function.body.block_items:
        case [c_ast.Return(expr=result)]:
            return result
    return None
