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
from toolchain.starter.importing import import_without_samples
from toolchain.targets.base import compiled_formats, installed_targets
from toolchain.terminal.aside import aside
from toolchain.terminal.steps import printable

MANIFEST_START = 4096  # bytes
TENSOR_DETAILS = ("model", "layout", "image", "sound", "tokens", "state", "normalization", "quantization")


def register(commands: Commands) -> None:
    command = commands.add_parser("inspect", help="describe a model, a compiled file or a bundle")
    command.add_argument("source", metavar="FILE", help="a path or an address")
    command.add_argument("--json", dest="as_json", action="store_true")
    command.add_argument("--trust", action="store_true", help="allow unpickling and the model's own code")
    command.set_defaults(run=inspect)


def inspect(source: str, as_json: bool, trust: bool) -> None:
    facts = _describe_artifact(Path(source)) or _describe_source(source, trust)
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        print(printable("\n".join(_lines(facts))))


def _describe_source(source: str, trust: bool) -> Json:
    graph = Graph()
    with aside(graph) as build:
        model = Model(source=source, trust=trust, validation="none")
        nodes = add_source(
            graph,
            name="model",
            model=model,
            root=Path.cwd(),
            lockfile=Lockfile(build.scratch),
            compiled=compiled_formats(),
        )
        signature = Signature.load(import_without_samples(nodes, build.make).files)
        identified = SourceInfo.load(build.make(nodes.identified).files)
        return {"format": identified.format, **signature.to_json()}


def _describe_artifact(path: Path) -> Json | None:
    """Describes a file that some target has compiled, or a bundle."""
    if not path.is_file():
        return None
    for target in installed_targets().values():
        if facts := target.describe(path):
            return facts
    return _manifest(path)


def _manifest(path: Path) -> Json | None:
    """Returns a bundle's manifest. It refuses a damaged bundle, whose manifest says only what it should be."""
    try:
        with tarfile.open(path) as tar:
            found = next((each for each in tar if PurePosixPath(each.name).parts[1:] == (MANIFEST,)), None)
            file = tar.extractfile(found) if found else None
            is_bundle = file is not None and b'"edgekiln"' in file.read(MANIFEST_START)
    except (tarfile.TarError, EOFError, KeyError, zlib.error, gzip.BadGzipFile):
        return None
    if not is_bundle:
        return None
    _, manifest = intact(path)
    return {"format": "bundle", **manifest.to_json()}


def _lines(facts: Mapping[str, Any], indent: str = "") -> list[str]:
    """Lays out a description with one key in each line."""
    lines = []
    for key, value in facts.items():
        if key in ("inputs", "fed_inputs", "network_inputs", "outputs"):
            lines += [f"{indent}{key.removesuffix('s'):<14} {_tensor(each)}" for each in value]
        elif key in ("models", "pipelines"):
            for each in value:
                lines += ["", *_lines(each, "  ")]
        elif key == "validation":  # its `pictures` count the different samples of any kind
            figures = {"different" if name == "pictures" else name: each for name, each in value.items()}
            lines.append(f"{indent}{key:<14} {_plain(figures)}")
        elif key == "files" and isinstance(value, list):  # a bundle's, whose digests are left to --json
            paths = [each["path"] for each in value]
            lines.append(f"{indent}{key:<14} {abbreviate(paths, 6)}")
        elif key == "metadata":
            lines += _lines(_shortened(value), indent)
        elif key.endswith(("_layers", "_ops")):
            lines.append(f"{indent}{key:<14} {abbreviate(value, 12) or 'none'}")
        elif value not in (None, {}, []):
            lines.append(f"{indent}{key:<14} {_plain(value)}")
    if "metadata" in facts:  # which may repeat what the graph says
        return list(dict.fromkeys(lines))
    return lines


def _shortened(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Cuts the long lists in a model's metadata down to their first few members."""
    names = abbreviate(metadata.get("names", {}).values(), 6)
    alphabet = abbreviate(metadata.get("alphabet", "").split(), 6)
    return {**metadata, "names": names or None, "alphabet": alphabet or None}


def _tensor(tensor: dict[str, Any]) -> str:
    shape = tensor.get("declared") or tensor.get("source_shape") or tensor["shape"] or tensor.get("chip_shape", [])
    sides = " x ".join(str(size or "?") for size in shape)
    text = f"{tensor['name']}: {sides}, {tensor['dtype']}"
    details = {key: tensor[key] for key in TENSOR_DETAILS if key in tensor}
    if "state" in details:  # whose first values may be thousands
        details["state"] = {"from": details["state"]["output"]}
    if details:
        text += f"; {_plain(details)}"
    return text


def _plain(value: Any) -> str:
    """Writes any JSON in a few words."""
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
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value)
