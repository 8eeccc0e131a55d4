"""`edgekiln inspect`: describes a source by importing it, and an artifact by reading it."""

import gzip
import json
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from toolchain.cli import Commands
from toolchain.config.schema import Model
from toolchain.engine.graph import Graph
from toolchain.errors import abbreviate
from toolchain.records.codec import Json
from toolchain.records.source import Signature, SourceInfo
from toolchain.release.contents import MANIFEST
from toolchain.release.integrity import intact
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.nodes import add_source
from toolchain.targets.base import compiled_formats, installed_targets
from toolchain.terminal.aside import aside
from toolchain.terminal.steps import printable

MANIFEST_START = 4096  # bytes


def register(commands: Commands) -> None:
    command = commands.add_parser("inspect", help="describe a model, a compiled file or a bundle")
    command.add_argument("source", metavar="FILE", help="a path or an address")
    command.add_argument("--json", dest="as_json", action="store_true")
    command.add_argument("--trust", action="store_true", help="allow unpickling and the model's own code")
    command.set_defaults(run=inspect)


def inspect(source: str, as_json: bool, trust: bool) -> None:
    facts = _describe_artifact(Path(source)) or _describe_source(source, trust)
    print(json.dumps(facts, indent=2) if as_json else printable("\n".join(_lines(facts))))


def _describe_source(source: str, trust: bool) -> Json:
    with aside(graph := Graph()) as build:
        model = Model(source=source, trust=trust, validation="none")
        nodes = add_source(graph, "model", model, Path.cwd(), Lockfile(build.scratch), compiled_formats())
        signature = Signature.load(build.make(nodes.add_import(tentative=True)[1]).files)
        return {"format": SourceInfo.load(build.make(nodes.identified).files).format, **signature.to_json()}


def _describe_artifact(path: Path) -> Json | None:
    readers = (*(target.describe for target in installed_targets().values()), _manifest) if path.is_file() else ()
    return next(filter(None, (describe(path) for describe in readers)), None)


def _manifest(path: Path) -> Json | None:
    """Only of a bundle that is whole: the manifest of a damaged one says what it should be, not what it is."""
    try:
        with tarfile.open(path) as tar:
            found = next((each for each in tar if PurePosixPath(each.name).parts[1:] == (MANIFEST,)), None)
            file = tar.extractfile(found) if found else None
            is_bundle = file is not None and b'"edgekiln"' in file.read(MANIFEST_START)
    except (tarfile.TarError, EOFError, KeyError, zlib.error, gzip.BadGzipFile):
        return None
    return {"format": "bundle", **intact(path)[1].to_json()} if is_bundle else None


def _lines(facts: Mapping[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in facts.items():
        if key in ("inputs", "outputs"):
            lines += [f"{indent}{key[:-1]:<14} {_tensor(each)}" for each in value]
        elif key in ("models", "pipelines"):
            lines += [line for each in value for line in ("", *_lines(each, "  "))]
        elif key == "metadata":
            lists = {"names": value.get("names", {}).values(), "alphabet": value.get("alphabet", "").split()}
            lines += _lines({**value, **{name: abbreviate(each, 6) or None for name, each in lists.items()}}, indent)
        elif key.endswith(("_layers", "_ops")):
            lines.append(f"{indent}{key:<14} {abbreviate(value, 12) or 'none'}")
        elif value not in (None, {}, []):
            lines.append(f"{indent}{key:<14} {_plain(value)}")
    return list(dict.fromkeys(lines)) if "metadata" in facts else lines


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
