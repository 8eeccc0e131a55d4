"""What must happen before doit loads dodo.py. pyproject.toml names a backend here, since doit imports those first.

That import keeps a user's toolchain.py from taking the place of this package.
"""

import sys
from types import TracebackType

_print_traceback = sys.excepthook


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Reports an exception that ends the process. A Ctrl-C before the build has its own handler is no crash."""
    if isinstance(error, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
    else:
        _print_traceback(kind, error, traceback)


sys.excepthook = _report

# Importing doit takes long enough to be interrupted.
from doit.dependency import SqliteDB  # noqa: E402
from doit.doit_cmd import DoitMain  # noqa: E402

__all__ = ["SqliteDB", "main"]


def main() -> None:
    """Runs doit, as `./doit` does."""
    sys.exit(DoitMain().run(sys.argv[1:]))
