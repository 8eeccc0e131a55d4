"""Joins modules into one script, for a machine without edgekiln."""

from __future__ import annotations

import ast
from pathlib import Path

from toolchain.board import arrays, entries, hints

MAIN = '\n\nif __name__ == "__main__":\n    raise SystemExit(main(Runtime))\n'


def join(*modules: Path) -> str:
    """Each module comes after those of ours that it imports. The last one's docstring heads the script."""
    imports: dict[str, None] = {}
    bodies = []
    heading = ""
    for module in (Path(hints.__file__), Path(arrays.__file__), Path(entries.__file__), *modules):
        source = module.read_text(encoding="utf-8")
        lines = source.splitlines(keepends=True)
        start = 0
        for node in ast.parse(source).body:
            if not isinstance(node, (ast.Import, ast.ImportFrom, ast.Expr)):
                break
            text = "".join(lines[node.lineno - 1 : node.end_lineno])
            start = node.end_lineno or 0
            if isinstance(node, ast.Expr):
                heading = text
            elif not text.startswith(("from toolchain.", "from __future__")):
                imports[text] = None
        bodies.append("".join(lines[start:]).strip("\n") + "\n")
    return "\n\n".join([f"{heading}\nfrom __future__ import annotations\n\n{''.join(imports)}", *bodies])
