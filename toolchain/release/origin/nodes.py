from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolchain.config.project import Project
from toolchain.config.schema import Model
from toolchain.engine.environments import HOST
from toolchain.engine.files import shown
from toolchain.engine.graph import Node, Result, Step
from toolchain.errors import BuildError
from toolchain.sources.kept import graph_file
from toolchain.sources.locations import Location, local_path, parse_location
from toolchain.sources.lockfile import Lockfile
from toolchain.validate.nodes import Subject

# The keys of a model's table that decide what is built. Its source and its data count by their digests.
SETTINGS = set(Model.model_fields) - {"source", "sha256", "trust", "calibration", "validation", "targets"}


def add_origin(subject: Subject, project: Project) -> Node:
    """With origin.json, and under dist/ the files that go with every variant."""
    name, nodes = subject.name, subject.graph.nodes
    model, release = project.models[name], project.release[name]
    location = parse_location(model.source, project.root)
    checked_on = model.validation or model.calibration or ""
    tuning = model.quantize.tuning.dataset if model.quantize.tuning else None
    uses = {"calibration": model.calibration, "tuning": tuning, "validation": checked_on}
    needs = (
        *(nodes[f"{stage}:{name}"] for stage in ("fetch", "identify", "convert")),
        subject.imported,
        subject.validation.exam,
        nodes.get(f"data:{model.calibration}" if model.validation else f"split:{checked_on}")
        if model.calibration
        else None,
        nodes[f"data:{tuning}"] if tuning else None,
        nodes.get(f"unpack:data/{checked_on}/classes"),
    )

    def own_file(key: str) -> Path | None:
        if (written := getattr(release, key)) is None:
            return None
        if not (path := local_path(written, project.root)).is_file():
            raise BuildError(
                f"models.toml: the `{key}` of {name}, {shown(path)}, is not a file.",
                "Correct it. Paths are relative to models.toml.",
            )
        return path

    @subject.graph.node(f"describe:{name}", *needs)
    def described(
        fetched: Result,
        identified: Result,
        converted: Result,
        imported: Result,
        exam: Result,
        calibration: Result | None,
        tuned_on: Result | None,
        classes: Result | None,
    ) -> Step:
        facts = {
            **identified.files,
            "imported": graph_file(imported.files),
            "signature.json": imported["signature.json"],
            "hints.json": converted.files.get("hints.json"),
            "calibration.json": calibration and calibration["index.json" if model.validation else "calibration.json"],
            "tuning.json": tuned_on and tuned_on["index.json"],
            "classes": classes and next(iter(classes.files.values())),
        }
        inputs: dict[str, Any] = {
            "model": fetched.files,
            "facts": {file: path for file, path in facts.items() if path},
            "exam": {file: path for file, path in exam.files.items() if file != "reference.bin"},
            "labels": own_file("labels"),
            "license_file": own_file("license_file"),
        }
        pin = Lockfile(project.root).read().get(location.address) if location.scheme == "hf" else None
        about = {
            "description": release.description,
            "license": release.license,
            "hub_license": pin and pin.license,
            "source": public_address(location) | ({"revision": pin.revision} if pin and pin.revision else {}),
            "datasets": {use: {"name": dataset} for use, dataset in uses.items() if dataset},
            "label_offset": project.datasets[checked_on].label_offset,
            "settings": model.model_dump(mode="json", include=SETTINGS, exclude_defaults=True),
        }
        return Step("toolchain.release.origin.worker:describe", HOST, inputs, {"about": about})

    return described


def public_address(location: Location) -> dict[str, str]:
    """A bundle goes to strangers. So it names no local path, and no password or token in a URL."""
    if location.scheme in ("http", "https"):
        parts = urlsplit(location.address)
        return {"address": f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"}
    if location.scheme == "keras":
        return {"address": location.address.partition("?")[0]}
    return {"address": location.address} if location.scheme else {}
