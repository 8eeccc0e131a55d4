"""The node that gathers where a model comes from, and what of that may be published."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from toolchain.addresses import without_secrets
from toolchain.config.project import Project
from toolchain.config.schema import Model
from toolchain.engine.environments import ONNX_HOST
from toolchain.engine.files import display_path
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.classes import classes_of, metadata_for
from toolchain.records.codec import Json
from toolchain.records.files import REFERENCE, EvalFiles, ModelFiles
from toolchain.records.source import Signature
from toolchain.release.requests import Describe
from toolchain.sources.locations import Location, local_path
from toolchain.sources.lockfile import Lockfile, Pin
from toolchain.validate.model import ModelGraph

# The keys of a model's table that decide what is built. Its source and its data count by their hashes.
SETTINGS = set(Model.model_fields) - {"source", "sha256", "trust", "calibration", "validation", "targets"}
# Where models are published. What these hosts give out without a password or a token, anyone can fetch.
PUBLIC_HOSTS = {
    "download.pytorch.org",
    "download.tensorflow.org",
    "github.com",
    "gitlab.com",
    "huggingface.co",
    "media.githubusercontent.com",
    "raw.githubusercontent.com",
    "zenodo.org",
}


def add_origin(subject: ModelGraph, project: Project) -> Node:
    """Adds the node that has origin.json, and under dist/ the files that go with every variant."""
    name = subject.name
    location = subject.source.location
    checked_on = subject.parts["validation"].data
    model = project.models[name]
    release = project.release[name]

    def own_file(key: str, written: str | None) -> Path | None:
        if written is None:
            return None
        path = local_path(written, project.root)
        if not path.is_file():
            raise BuildError(
                f"models.toml: the `{key}` of {name}, {display_path(path)}, is not a file.",
                "Correct it. Paths are relative to models.toml.",
            )
        return path

    def described(
        fetched: Result,
        identified: Result,
        imported: Result,
        data: Result,
        indexed: Mapping[str, Result],
        classes: Result | None,
    ) -> Step:
        pin = Lockfile(project.root).read().get(location.identity) if location.scheme == "hf" else None
        signature = Signature.load(imported.files)
        return Describe(
            model=fetched.files,
            identified=identified.files,
            imported=ModelFiles(imported.files).graph,
            indexes={use: indexed[use][part.index] for use, part in subject.parts.items()},
            data=EvalFiles({file: path for file, path in data.files.items() if file != REFERENCE}),
            classes=next(iter(classes.files.values()), None) if classes else None,
            labels=own_file("labels", release.labels),
            license_file=own_file("license_file", release.license_file),
            description=release.description,
            license=release.license,
            hub_license=pin.license if pin else None,
            address=without_secrets(release.source_url) if release.source_url else public_address(location, pin),
            revision=pin.revision if pin else None,
            datasets={use: part.data.name for use, part in subject.parts.items()},
            label_offset=checked_on.settings.label_offset,
            class_count=classes_of(name, model, signature).count,
            metadata=metadata_for(signature, installed_kinds()[model.task]),
            settings=public_settings(model),
        ).step(ONNX_HOST)

    return subject.graph.node(
        TaskId("describe", name),
        fetched=subject.source.fetched,
        identified=subject.source.identified,
        imported=subject.imported,
        data=subject.validation.files,
        indexed={use: part.node for use, part in subject.parts.items()},
        classes=checked_on.class_files if checked_on.settings.labelled else None,
    )(described)


def public_address(location: Location, pin: Pin | None = None) -> str | None:
    """Returns the source's address, if it is known to be public.

    A bundle goes to strangers, and owes such a source credit.
    """
    if location.scheme in ("http", "https"):
        is_public = location.url == location.address and urlsplit(location.address).hostname in PUBLIC_HOSTS
    else:
        is_public = bool(location.scheme) and not (pin and pin.private)
    return location.address if is_public else None


def public_settings(model: Model) -> Json:
    """Returns the settings that are not defaults, without the names of files."""
    settings = model.model_dump(mode="json", include=SETTINGS, exclude={"decode": {"alphabet"}}, exclude_defaults=True)
    if model.metric:
        settings["metric"] = model.metric.partition(":")[2]
    return settings
