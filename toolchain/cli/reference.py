"""`edgekiln schema`: models.toml's keys, for editors and for people, from the types that read them."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from toolchain.cli import Commands
from toolchain.config import schema as tables
from toolchain.config.bench import Bench, Sharing
from toolchain.config.devices import Device
from toolchain.config.project import document_type
from toolchain.config.release import Release
from toolchain.targets.base import installed_targets


def register(commands: Commands) -> None:
    command = commands.add_parser("schema", help="print the JSON Schema of models.toml")
    command.add_argument("--markdown", action="store_true", help="as reference tables")
    command.set_defaults(run=schema)


def schema(markdown: bool) -> None:
    print("\n".join(reference_tables()).strip() if markdown else json.dumps(json_schema(), indent=2))


def json_schema() -> dict[str, Any]:
    document = document_type({name: target.options for name, target in installed_targets().items()})
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return header | _as_toml(document.model_json_schema()) | {"title": "edgekiln models.toml"}  # type: ignore[no-any-return]


def reference_tables() -> Iterator[str]:
    sections: dict[str, type[BaseModel]] = {
        "project": tables.ProjectInfo,
        "datasets.NAME": tables.Dataset,
        "models.NAME": tables.Model,
        "models.NAME.input": tables.InputSettings,
        "models.NAME.gate": tables.Gate,
        "models.NAME.quantize": tables.Quantize,
        "models.NAME.quantize.tuning": tables.Tuning,
        **{f"targets.{name}": target.options for name, target in installed_targets().items()},
        "release": Release,
        "devices.NAME": Device,
        "bench": Bench,
        "bench.sharing.NAME": Sharing,
    }
    for title, kind in sections.items():
        yield from (f"## `[{title}]`", "", "| Key | Default | Meaning |", "|---|---|---|")
        properties = _as_toml(kind.model_json_schema())["properties"]
        for key, field in kind.model_fields.items():
            if field.description:
                default = properties[key].get("default")
                shown = (
                    "required" if field.is_required() else "" if default in (None, []) else f"`{json.dumps(default)}`"
                )
                choices = ", ".join(f"`{each}`" for each in properties[key].get("enum", ()))
                yield f"| `{key}` | {shown} | {choices + '. ' if choices else ''}{field.description} |"
        yield ""


def _as_toml(node: Any) -> Any:
    """TOML has no null, and wherever we take a list we also take its one item."""
    if isinstance(node, list):
        return [_as_toml(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _as_toml(value) for key, value in node.items() if (key, value) != ("default", None)}
    node.pop("title", None)
    if {"type": "null"} in node.get("anyOf", ()):
        node |= next(each for each in node.pop("anyOf") if each != {"type": "null"})
    if node.get("type") == "array" and node["items"].get("type") != "integer":
        node["anyOf"] = [{key: node.pop(key) for key in ("type", "items", "minItems") if key in node}]
        node["anyOf"].append(node["anyOf"][0]["items"])
    return node
