"""An in-toto statement with SLSA provenance. It has no times, which would make equal builds differ."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from toolchain.records.codec import Json, encoded
from toolchain.records.manifest import BundledFile, BundledModel, Manifest

BUILD_TYPE = "urn:edgekiln:build:v1"
BUILDER = "urn:edgekiln:builder:local"


def provenance(manifest: Manifest, files: Sequence[BundledFile]) -> Json:
    """Returns the content of provenance.json, whose subjects are these files."""
    models = manifest.models
    parameters = {key: encoded(getattr(manifest, key)) for key in ("project", "target", "variant")}
    parameters["models"] = {
        each.name: {"settings": each.lineage.settings, "target_settings": each.lineage.target_settings}
        for each in models
    }
    dependencies = {each["name"]: each for model in models for each in _dependencies(model)}
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [_resource(each.path, each.sha256) for each in files],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": parameters,
                "resolvedDependencies": list(dependencies.values()),
            },
            "runDetails": {"builder": {"id": BUILDER, "version": {"edgekiln": manifest.edgekiln}}},
        },
    }


def _dependencies(model: BundledModel) -> Iterator[Json]:
    name = model.name
    lineage = model.lineage
    source = model.lineage.source
    where: dict[str, object] = {}
    if source.address:
        where["uri"] = source.address
    if source.revision:
        where["annotations"] = {"revision": source.revision}
    for file, sha256 in source.files.items():
        yield _resource(f"{name}/source/{file}", sha256) | where
    for use, data in lineage.datasets.items():
        yield _resource(f"{name}/{use}", data.sha256) | {"annotations": {"dataset": data.name, "samples": data.samples}}
        if data.labels:
            yield _resource(f"{name}/{use}/labels", data.labels)
    for file, sha256 in lineage.code.items():
        yield _resource(f"code/{file}", sha256)
    for toolchain, lock in (lineage.toolchains or {}).items():
        yield _resource(f"toolchain/{toolchain}", lock)
    if compiler := model.compiler:
        yield _resource(f"compiler/{compiler.name}", None) | {"annotations": {"version": compiler.version}}


def _resource(name: str, sha256: str | None) -> dict[str, object]:
    """Describes a resource by its hash, or else by a URI, since in-toto demands one of them.

    What was the user's own installation has no hash.
    """
    if sha256:
        return {"name": name, "digest": {"sha256": sha256}}
    return {"name": name, "uri": f"urn:edgekiln:{quote(name)}"}
