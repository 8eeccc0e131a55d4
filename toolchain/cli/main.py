"""Parses the command line, and is the one place where an error becomes a message."""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from toolchain import cli
from toolchain.errors import BuildError
from toolchain.records.codec import Symbol
from toolchain.version import VERSION

# The exit statuses that a shell gives a program which these signals have ended.
INTERRUPTED = 130
BROKEN_PIPE = 141


def parser() -> argparse.ArgumentParser:
    """Returns the parser of all subcommands: ours, and those of the installed targets."""
    from toolchain.targets.base import installed_targets  # slow, so `main` must be there to catch a Ctrl-C

    root = argparse.ArgumentParser(prog="edgekiln", description="Builds are run with `doit build`. This does the rest.")
    root.add_argument("--version", action="version", version=f"edgekiln {VERSION}")
    commands = root.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(cli.__path__):
        module = importlib.import_module(f"{cli.__name__}.{found.name}")
        if hasattr(module, "register"):
            module.register(commands)
    for target in installed_targets().values():
        if target.commands:
            Symbol(target.commands).load()(commands)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a subcommand, which is called with its options by name, and returns the exit status."""
    try:
        options = vars(parser().parse_args(arguments))
        command = options.pop("run")
        return command(**options) or 0
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (BuildError, OSError) as error:
        from toolchain.terminal.steps import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
