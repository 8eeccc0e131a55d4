"""Parses the command line, and is the one place where an error becomes a message."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from toolchain.cli import cache, doctor, init, inspect, legacy, reference, why
from toolchain.errors import BuildError
from toolchain.terminal.steps import printable
from toolchain.version import VERSION


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="edgekiln", description="Builds are run with `doit build`. This does the rest.")
    root.add_argument("--version", action="version", version=f"edgekiln {VERSION}")
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("init", help="start a project in this folder")
    command.add_argument("model", help="a path, or an https://, hf://, pypi:// or keras:// address")
    command.add_argument("--images", required=True, metavar="DIR", help="a folder, list, archive or array of samples")
    command.add_argument("--trust", action="store_true", help="allow unpickling and the model's own code")
    command.set_defaults(run=init.init)

    command = commands.add_parser("inspect", help="describe a model, a compiled file or a bundle")
    command.add_argument("source", metavar="FILE", help="a path or an address")
    command.add_argument("--json", dest="as_json", action="store_true")
    command.add_argument("--trust", action="store_true", help="allow unpickling and the model's own code")
    command.set_defaults(run=inspect.inspect)

    command = commands.add_parser("why", help="say what a build would run, and which input changed")
    command.add_argument("task", nargs="?", default="build", help="a task's name or pattern (default: build)")
    command.set_defaults(run=why.why)

    command = commands.add_parser("doctor", help="check this machine, and list the toolchains")
    command.add_argument("--install", nargs="+", default=[], metavar="TOOLCHAIN", help="install these now")
    command.set_defaults(run=doctor.doctor)

    command = commands.add_parser("cache", help="show the store's size, or prune it")
    command.add_argument("action", nargs="?", choices=("show", "prune"), default="show")
    command.add_argument("--max-size", type=cache.parse_size, metavar="SIZE", help="such as 20GB; 0 empties the store")
    command.add_argument(
        "--max-age",
        type=cache.parse_days,
        metavar="DAYS",
        help="since last use (default: 30, without a size)",
    )
    command.add_argument("--toolchains", action="store_true", help="also remove those that this version does not use")
    command.set_defaults(run=cache.cache)

    command = commands.add_parser("import-yaml", help="turn a Neural Compressor YAML file into models.toml tables")
    command.add_argument("file", type=Path)
    command.add_argument("--model", default="NAME", help="the model's name in models.toml")
    command.set_defaults(run=legacy.import_yaml)

    command = commands.add_parser("schema", help="print the JSON Schema of models.toml")
    command.add_argument("--markdown", action="store_true", help="as reference tables")
    command.set_defaults(run=reference.schema)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    try:
        return options.pop("run")(**options) or 0
    except (BuildError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
