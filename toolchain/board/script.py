"""Joins modules into one script, for a machine without edgekiln."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import NamedTuple

from toolchain.board import arrays, entries, hints, runtime

MAIN = '\n\nif __name__ == "__main__":\n    raise SystemExit(main(Runtime))\n'
# Any module may use the types that these define.
COMMON = [Path(each.__file__ or "") for each in (hints, arrays, entries, runtime)]


class _Parts(NamedTuple):
    docstring: str
    imports: list[str]  # of other modules than ours
    body: str


def join(*modules: Path) -> str:
    """Returns the source of one script, which is headed by the last module's docstring.

    Each module must come after those of ours that it imports.
    """
    parts = [_parts_of(module) for module in [*COMMON, *modules]]
    docstrings = [each.docstring for each in parts if each.docstring]
    imports = dict.fromkeys(statement for each in parts for statement in each.imports)
    heading = f"{docstrings[-1]}\nfrom __future__ import annotations\n\n{''.join(imports)}"
    return "\n\n".join([heading, *(each.body for each in parts)])


def _parts_of(module: Path) -> _Parts:
    source = module.read_text(encoding="utf-8")
    lines = source.splitlines(keepends=True)
    docstring = ""
    imports = []
    body_start = 0
    for node in ast.parse(source).body:
        if not isinstance(node, (ast.Import, ast.ImportFrom, ast.Expr)):
            break
        text = "".join(lines[node.lineno - 1 : node.end_lineno])
        body_start = node.end_lineno or 0
        if isinstance(node, ast.Expr):
            docstring = text
        elif not text.startswith(("from toolchain.", "from __future__")):
            imports.append(text)
    body = "".join(lines[body_start:]).strip("\n") + "\n"
    return _Parts(docstring=docstring, imports=imports, body=body)
