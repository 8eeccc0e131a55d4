"""`edgekiln schema`: the files that edgekiln reads and writes, described from the types that read them."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, TypeAdapter

from toolchain.cli import Commands
from toolchain.config import schema as tables
from toolchain.config.bench import Bench, Sharing
from toolchain.config.devices import DeviceSettings
from toolchain.config.feed import TABLES
from toolchain.config.front_ends.picture import InputSettings, PictureTable
from toolchain.config.front_ends.sound import SoundTable, SpectrogramTable
from toolchain.config.gate import Gate
from toolchain.config.heads import HeadTable
from toolchain.config.loading import document_type, model_type
from toolchain.config.pipelines import JoinSettings, PipelineGate, PipelineSettings
from toolchain.config.release import Release
from toolchain.project_graph import schema_parts
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Json, Record
from toolchain.records.manifest import Manifest
from toolchain.records.report import Report
from toolchain.targets.base import installed_targets

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
WRITTEN: dict[str, type[Record]] = {"artifact": Artifact, "manifest": Manifest, "report": Report}


def register(commands: Commands) -> None:
    command = commands.add_parser("schema", help="print the JSON Schema of models.toml, or of a file that it writes")
    command.add_argument("file", nargs="?", choices=("models", *WRITTEN), default="models")
    command.add_argument("--markdown", action="store_true", help="the keys of models.toml, as reference tables")
    command.set_defaults(run=schema)


def schema(file: str, markdown: bool) -> None:
    if markdown:
        print("\n".join(reference_tables()).strip())
    else:
        print(json.dumps(json_schema(file), indent=2))


def json_schema(file: str = "models") -> Json:
    """Returns the JSON Schema of models.toml, or of one of the files that are `WRITTEN`."""
    if file not in WRITTEN:
        read = _as_toml(document_type(*schema_parts()).model_json_schema())
        return {**DIALECT, **read, "title": "edgekiln models.toml"}
    written = TypeAdapter(WRITTEN[file]).json_schema()
    for record in (written, *written["$defs"].values()):
        record["properties"].pop("extra", None)  # its keys stand beside the others
        for about in record["properties"].values():
            about.pop("title", None)
    return {**DIALECT, **written, "title": f"edgekiln {WRITTEN[file].FILE}"}


def reference_tables() -> Iterator[str]:
    """Yields the lines of a table in Markdown for each table of models.toml."""
    sections: dict[str, type[BaseModel]] = {
        "project": tables.ProjectInfo,
        "datasets.NAME": tables.Dataset,
        "models.NAME": model_type(schema_parts()[1]),
        "models.NAME.input": InputSettings,
        "models.NAME.decode": tables.Decode,
        "models.NAME.decode.head": HeadTable,
        "models.NAME.gate": Gate,
        "models.NAME.quantize": tables.Quantize,
        "models.NAME.quantize.tuning": tables.Tuning,
        "pipelines.NAME": PipelineSettings,
        "pipelines.NAME.join.STAGE": JoinSettings,
        "pipelines.NAME.gate": PipelineGate,
        **{f"targets.{name}": target.options for name, target in installed_targets().items()},
        "release": Release,
        "devices.NAME": DeviceSettings,
        "bench": Bench,
        "bench.sharing.NAME": Sharing,
    }
    for title, kind in sections.items():
        yield from _reference_table(f"`[{title}]`", kind)
        if kind is InputSettings:
            yield from _feed_tables()


def _feed_tables() -> Iterator[str]:
    for table in TABLES:
        if table is not PictureTable:  # its keys are those of `input`
            yield from _reference_table(f"`[models.NAME.feed.INPUT]` for {table.FEEDS}", table)
        if table is SoundTable:
            yield from _reference_table("`[models.NAME.feed.INPUT.spectrogram]`", SpectrogramTable)


def _reference_table(heading: str, kind: type[BaseModel]) -> Iterator[str]:
    yield from (f"## {heading}", "", "| Key | Default | Meaning |", "|---|---|---|")
    properties = _as_toml(kind.model_json_schema())["properties"]
    for name, field in kind.model_fields.items():
        if not field.description:
            continue
        key = field.alias or name
        default = "required" if field.is_required() else _as_code(properties[key].get("default"))
        meaning = field.description
        choices = [f"`{each}`" for each in properties[key].get("enum", ())]
        if not all(choice in meaning for choice in choices):
            meaning += f" Choices: {', '.join(choices)}."
        yield f"| `{key}` | {default} | {meaning} |"
    yield ""


def _as_code(default: object) -> str:
    return "" if default in (None, []) else f"`{json.dumps(default)}`"


def _as_toml(node: Any) -> Any:
    """Fits a JSON Schema to models.toml, which has no null, and may give one item wherever a list is taken."""
    if isinstance(node, list):
        return [_as_toml(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _as_toml(value) for key, value in node.items() if (key, value) != ("default", None)}
    node.pop("title", None)
    if {"type": "null"} in node.get("anyOf", ()):
        node |= next(each for each in node.pop("anyOf") if each != {"type": "null"})
    if node.get("type") == "array" and node["items"].get("type") != "integer":
        as_list = {key: node.pop(key) for key in ("type", "items", "minItems") if key in node}
        node["anyOf"] = [as_list, as_list["items"]]
    if "oneOf" in node:  # one value now fits its own choice, and that of a list too
        node["anyOf"] = node.pop("oneOf")
    return node
