"""`edgekiln inspect`: describes a source by importing it, and an artifact by reading it."""

import gzip
import json
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from toolchain.cli import Commands
from toolchain.config.schema import Model, ProjectInfo
from toolchain.engine.build import Build
from toolchain.engine.graph import Graph
from toolchain.engine.observer import Record
from toolchain.engine.places import store_folder
from toolchain.engine.store import Store
from toolchain.engine.view import View
from toolchain.errors import BuildError, some
from toolchain.release.contents import MANIFEST
from toolchain.release.integrity import intact
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import Source
from toolchain.targets.base import installed_targets
from toolchain.terminal.steps import StepPrinter, console_on, printable

MANIFEST_START = 4096  # bytes


def register(commands: Commands) -> None:
    command = commands.add_parser("inspect", help="describe a model, a compiled file or a bundle")
    command.add_argument("source", metavar="FILE", help="a path or an address")
    command.add_argument("--json", dest="as_json", action="store_true")
    command.add_argument("--trust", action="store_true", help="allow unpickling and the model's own code")
    command.set_defaults(run=inspect)


class _ProgressOnly(StepPrinter):
    def finished(self, record: Record) -> None:
        pass


def inspect(source: str, as_json: bool, trust: bool) -> None:
    facts = _describe_artifact(Path(source)) or describe_source(source, trust=trust)
    print(json.dumps(facts, indent=2) if as_json else printable("\n".join(_lines(facts))))


def describe_source(source: str, *, trust: bool, lock_in: Path | None = None) -> dict[str, Any]:
    """Runs the same steps as a build, so that one finds them in the store."""
    graph, printer = Graph(), _ProgressOnly(console_on(sys.stderr))
    with tempfile.TemporaryDirectory() as scratch:
        model = Model(source=source, trust=trust, validation="none")
        nodes = Source(graph, "model", model, Path.cwd(), Lockfile(lock_in or Path(scratch)))
        imported = nodes.add_import(tentative=True)
        build = Build(graph, Store(store_folder()), View(Path(scratch)), printer, ProjectInfo().timeout)
        build.open()
        try:
            result, identified = build.make(imported), build.make(nodes.identified)
            if result is None or identified is None:
                reason = next(record.reason for record in build.records.values() if record.status == "failed")
                raise BuildError(reason.partition("\nLog: ")[0])
            return {"format": identified.json("source.json")["format"], **result.json("signature.json")}
        finally:
            build.stop()
            printer.close()
            build.close()


def _describe_artifact(path: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    return next(filter(None, (target.describe(path) for target in installed_targets().values())), None) or _manifest(
        path
    )


def _manifest(path: Path) -> dict[str, Any] | None:
    """Only of a bundle that is whole: the manifest of a damaged one says what it should be, not what it is."""
    try:
        with tarfile.open(path) as tar:
            found = next((each for each in tar if PurePosixPath(each.name).parts[1:] == (MANIFEST,)), None)
            file = tar.extractfile(found) if found else None
            is_bundle = file is not None and b'"edgekiln"' in file.read(MANIFEST_START)
    except (tarfile.TarError, EOFError, KeyError, zlib.error, gzip.BadGzipFile):
        return None
    return {"format": "bundle", **intact(path)[1]} if is_bundle else None


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in facts.items():
        if key in ("inputs", "outputs"):
            lines += [f"{indent}{key[:-1]:<14} {_tensor(each)}" for each in value]
        elif key == "models":
            lines += [line for each in value for line in ("", *_lines(each, "  "))]
        elif key.endswith(("_layers", "_ops")):
            lines.append(f"{indent}{key:<14} {some(value, 12) or 'none'}")
        elif value not in (None, {}, []):
            lines.append(f"{indent}{key:<14} {_plain(value)}")
    return lines


def _tensor(tensor: dict[str, Any]) -> str:
    shape = tensor.get("declared") or tensor.get("source_shape") or tensor["shape"] or tensor.get("chip_shape", [])
    more = {key: tensor[key] for key in ("model", "layout", "image", "normalization", "quantization") if key in tensor}
    return f"{tensor['name']}: {' x '.join(str(size or '?') for size in shape)}, {tensor['dtype']}" + (
        f"; {_plain(more)}" if more else ""
    )


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key} ({_plain(each)})" if isinstance(each, dict) else f"{key} {_plain(each)}"
            for key, each in value.items()
            if each not in (None, {})
        )
    if isinstance(value, list):
        return " ".join(map(_plain, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}" if isinstance(value, float) else str(value)
