"""An in-toto statement with SLSA provenance. It has no times, which would make equal builds differ."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

BUILD_TYPE = "urn:edgekiln:build:v1"
BUILDER = "urn:edgekiln:builder:local"


def provenance(manifest: Mapping[str, Any], files: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    models = manifest["models"]
    parameters = {key: manifest[key] for key in ("project", "target", "variant")}
    parameters["models"] = {
        each["name"]: {key: each["lineage"][key] for key in ("settings", "target_settings")} for each in models
    }
    dependencies = {each["name"]: each for model in models for each in _dependencies(model)}
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": each["path"], "digest": {"sha256": each["sha256"]}} for each in files],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": parameters,
                "resolvedDependencies": list(dependencies.values()),
            },
            "runDetails": {"builder": {"id": BUILDER, "version": {"edgekiln": manifest["edgekiln"]}}},
        },
    }


def _dependencies(model: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    name, lineage = model["name"], model["lineage"]
    source = lineage["source"]
    where = {"uri": source["address"]} if "address" in source else {}
    where |= {"annotations": {"revision": source["revision"]}} if "revision" in source else {}
    for file, digest in source["files"].items():
        yield _resource(f"{name}/source/{file}", digest) | where
    for use, dataset in lineage["datasets"].items():
        about = {"dataset": dataset["name"], "samples": dataset["samples"]}
        yield _resource(f"{name}/{use}", dataset["sha256"]) | {"annotations": about}
        if "labels" in dataset:
            yield _resource(f"{name}/{use}/labels", dataset["labels"])
    for file, digest in lineage["code"].items():
        yield _resource(f"code/{file}", digest)
    for toolchain, lock in lineage["toolchains"].items():
        yield _resource(f"toolchain/{toolchain}", lock)
    if compiler := model.get("compiler"):
        yield _resource(f"compiler/{compiler['name']}", None) | {"annotations": {"version": compiler["version"]}}


def _resource(name: str, digest: str | None) -> dict[str, Any]:
    """in-toto demands a digest or a URI. What was the user's own installation has no digest."""
    return {"name": name} | ({"digest": {"sha256": digest}} if digest else {"uri": f"urn:edgekiln:{quote(name)}"})
