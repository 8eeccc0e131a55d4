"""An in-toto statement with SLSA provenance. It has no times, which would make equal builds differ."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from toolchain.records.codec import Json, encoded
from toolchain.records.manifest import BundledFile, BundledModel, Manifest

BUILD_TYPE = "urn:edgekiln:build:v1"
BUILDER = "urn:edgekiln:builder:local"


def provenance(manifest: Manifest, files: Sequence[BundledFile]) -> Json:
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
    where: dict[str, object] = {"uri": source.address} if source.address else {}
    where |= {"annotations": {"revision": source.revision}} if source.revision else {}
    for file, digest in source.files.items():
        yield _resource(f"{name}/source/{file}", digest) | where
    for use, data in lineage.datasets.items():
        yield _resource(f"{name}/{use}", data.sha256) | {"annotations": {"dataset": data.name, "samples": data.samples}}
        if data.labels:
            yield _resource(f"{name}/{use}/labels", data.labels)
    for file, digest in lineage.code.items():
        yield _resource(f"code/{file}", digest)
    for toolchain, lock in (lineage.toolchains or {}).items():
        yield _resource(f"toolchain/{toolchain}", lock)
    if compiler := model.compiler:
        yield _resource(f"compiler/{compiler.name}", None) | {"annotations": {"version": compiler.version}}


def _resource(name: str, digest: str | None) -> dict[str, object]:
    """in-toto demands a digest or a URI. What was the user's own installation has no digest."""
    return {"name": name} | ({"digest": {"sha256": digest}} if digest else {"uri": f"urn:edgekiln:{quote(name)}"})
