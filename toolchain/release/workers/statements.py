"""Tells which top-level statements of a user's modules a function depends on."""

import ast
import builtins
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True, kw_only=True)
class Statement:
    file: str
    lines: range
    gives: frozenset[str]  # the names that it binds, or whose values it may change
    uses: frozenset[str]
    texts: frozenset[str]  # its string literals
    is_import: bool


def statements_of(sources: Mapping[str, str]) -> list[Statement]:
    """Lists the top-level statements of some modules.

    Names are matched across the files, so a function may be given a statement too many, which does no harm.
    """
    statements = []
    for file, source in sources.items():
        module = ast.parse(source)
        imported = set(_imported_names(module))
        statements += [_statement(file, node, imported) for node in module.body]
    return statements


def needed_by(names: Iterable[str], statements: list[Statement], without: Set[str] = frozenset()) -> set[Statement]:
    """Returns the statements that give these names, and those that they need in turn, but for what gives `without`."""
    wanted = {*names, "annotations", "*"}  # imports that nothing names
    needed: set[Statement] = set()
    while more := {each for each in statements if each not in needed and each.gives & (wanted - without)}:
        needed |= more
        wanted.update(*(each.uses for each in more))
    return needed


def with_only(source: str, kept: Iterable[Statement]) -> str:
    """Blanks all but the `kept` statements of a source, so that line numbers stay those of the user's file."""
    numbers = {number for each in kept for number in each.lines}
    lines = [line if number in numbers else "" for number, line in enumerate(source.split("\n"), 1)]
    return "\n".join(lines).rstrip() + "\n"


def _statement(file: str, node: ast.stmt, imported: Set[str]) -> Statement:
    decorators: list[ast.expr] = getattr(node, "decorator_list", [])
    first = decorators[0].lineno if decorators else node.lineno
    uses = frozenset(_global_names(node, imported))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        # A decorator of the user's may register it somewhere.
        gives = {node.name, *(name for each in decorators for name in _global_names(each, set()))} - imported
    elif isinstance(node, ast.Assign) and all(isinstance(each, ast.Name) for each in node.targets):
        gives = {each.id for each in node.targets if isinstance(each, ast.Name)}
    else:
        changed = set(_changed_names(node)) - imported - vars(builtins).keys()
        gives = changed | set(_imported_names(node))
    return Statement(
        file=file,
        lines=range(first, (node.end_lineno or first) + 1),
        gives=frozenset(gives),
        uses=uses,
        texts=frozenset(
            each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)
        ),
        is_import=isinstance(node, ast.Import | ast.ImportFrom),
    )


def _imported_names(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.alias):
            yield each.asname or each.name.partition(".")[0]


def _changed_names(node: ast.stmt) -> Iterator[str]:
    """Yields the names that a statement assigns to or into, and those whose methods it calls for their effect."""
    for each in ast.walk(node):
        if isinstance(each, ast.FunctionDef | ast.ClassDef):
            yield each.name
        elif isinstance(each, ast.Name | ast.Subscript | ast.Attribute) and isinstance(each.ctx, ast.Store):
            yield from _root(each)
        elif isinstance(each, ast.Expr) and isinstance(each.value, ast.Call):
            called = each.value.func
            if isinstance(called, ast.Attribute):
                yield from _root(called)


def _root(node: ast.expr) -> Iterator[str]:
    """Yields the name with which an expression such as `a.b[0].c` starts, if it starts with one."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id


def _global_names(node: ast.AST, imported: Set[str]) -> set[str]:
    """Returns the names that some code reads of its own module or, as in `helpers.name`, of another."""
    names = {name for each in ast.iter_child_nodes(node) for name in _global_names(each, imported)}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        names.add(node.id)
    elif isinstance(node, ast.Attribute) and set(_root(node)) & imported:
        names.add(node.attr)
    elif isinstance(node, ast.ImportFrom):
        names.update(each.name for each in node.names)
    elif isinstance(node, FUNCTIONS + COMPREHENSIONS):
        names -= _local_names(node)
    elif isinstance(node, ast.For):
        names -= _local_names(node.target)
    elif isinstance(node, ast.With):
        names -= {name for each in node.items for name in _local_names(each)}
    return names


def _local_names(scope: ast.AST) -> set[str]:
    inside = list(ast.walk(scope))
    stored = {each.id for each in inside if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    parameters = {each.arg for each in inside if isinstance(each, ast.arg)}
    declared_global = {name for each in inside if isinstance(each, ast.Global) for name in each.names}
    return (stored - declared_global) | parameters
