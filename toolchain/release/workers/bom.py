"""A CycloneDX 1.6 ML-BOM: the models with their cards, the data, the runtime and the tools."""

import json
import uuid
from collections.abc import Iterable, Iterator

from toolchain.records.artifact import TensorSpec
from toolchain.records.codec import Json
from toolchain.records.manifest import BundledModel, Licence, Manifest
from toolchain.records.score import Validation
from toolchain.release.workers.toolchains import Toolchain

Component = dict[str, object]


def bill_of_materials(manifest: Manifest, toolchains: Iterable[Toolchain]) -> Json:
    """Returns the content of bom.cdx.json."""
    models = manifest.models
    project = manifest.project
    needs = {f"model:{each.name}": [_runtime(each), *_datasets(each)] for each in models}
    shared = {each["bom-ref"]: each for components in needs.values() for each in components}
    tools = {each.name: _toolchain(each) for each in toolchains}
    tools |= {
        each.compiler.name: _program(each.compiler.name, each.compiler.version) for each in models if each.compiler
    }
    bundle = {"type": "application", "bom-ref": "bundle", "name": f"{project.name}-{manifest.variant}"}
    components = [_model(each, project.version) for each in models]
    components += shared.values()
    dependencies = [{"ref": "bundle", "dependsOn": list(needs)}]
    dependencies += [{"ref": ref, "dependsOn": _references_to(needed)} for ref, needed in needs.items()]
    content = {
        "metadata": {
            "component": bundle | {"version": project.version},
            "tools": {"components": [_program("edgekiln", manifest.edgekiln), *tools.values()]},
        },
        "components": components,
        "dependencies": dependencies,
    }
    serial = uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(content))  # from the content, so that equal builds are equal
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial.urn, "version": 1, **content}


def _references_to(components: Iterable[Component]) -> list[str]:
    return sorted({str(each["bom-ref"]) for each in components})


def _model(model: BundledModel, version: str) -> Component:
    parameters = {
        "task": model.task,
        "datasets": [{"ref": ref} for ref in _references_to(_datasets(model))],
        "inputs": [{"format": _tensor(each)} for each in model.inputs],
        "outputs": [{"format": _tensor(each)} for each in model.outputs],
    }
    return {
        "type": "machine-learning-model",
        "bom-ref": f"model:{model.name}",
        "name": model.name,
        "version": version,
        **_if_known("description", model.description),
        **_licences(model.license),
        "pedigree": {"ancestors": [_source(model)]},
        "components": [_file(each.path, each.sha256) for each in model.files],
        "modelCard": {
            "modelParameters": parameters,
            "quantitativeAnalysis": {"performanceMetrics": list(_metrics(model.validation))},
        },
        "properties": [
            {"name": "edgekiln:precision", "value": model.precision},
            {"name": "edgekiln:evidence", "value": model.validation.evidence or "unmeasured"},
        ],
    }


def _source(model: BundledModel) -> Component:
    source = model.lineage.source
    return {
        "type": "machine-learning-model",
        "name": source.address or model.name,
        **_if_known("version", source.revision),
        **_licences(model.license),
        "components": [_file(name, sha256) for name, sha256 in source.files.items()],
    }


def _if_known(key: str, value: str | None) -> Component:
    return {key: value} if value else {}


def _metrics(validation: Validation) -> Iterator[Json]:
    if validation.drop_interval:
        metric = validation.metric
        reference = validation.reference
        least, most = validation.drop_interval
        yield {"type": metric, "value": f"{validation.value:g}", "slice": "compiled"}
        yield {"type": metric, "value": f"{reference:g}", "slice": "float"}
        yield {
            "type": f"{metric} drop",
            "value": f"{validation.drop:.6f}",
            "confidenceInterval": {"lowerBound": f"{least:g}", "upperBound": f"{most:g}"},
        }


def _datasets(model: BundledModel) -> Iterator[Component]:
    for each in model.lineage.datasets.values():
        yield {
            "type": "data",
            "bom-ref": f"data:{each.name}:{each.sha256}",
            "name": each.name,
            "hashes": _hashes(each.sha256),
            "data": [{"type": "dataset", "name": each.name, "description": f"{each.samples} samples"}],
        }


def _runtime(model: BundledModel) -> Component:
    name = model.runtime.name
    version = model.runtime.version
    runtime: Component = {"type": "library", "bom-ref": f"runtime:{name}:{version}", "name": name}
    if version:
        runtime["version"] = str(version)
    return runtime


def _toolchain(toolchain: Toolchain) -> Component:
    packages = [
        {"type": "library", "name": name, "version": version, "purl": f"pkg:pypi/{name}@{version.replace('+', '%2B')}"}
        for name, version in dict.fromkeys(toolchain.packages)
    ]
    locked = {"hashes": _hashes(toolchain.lock), "components": packages} if toolchain.lock else {}
    return {"type": "application", "name": f"{toolchain.name} toolchain", **locked}


def _program(name: str, version: object) -> Component:
    return {"type": "application", "name": name, "version": version}


def _file(name: str, sha256: str) -> Component:
    return {"type": "file", "name": name, "hashes": _hashes(sha256)}


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _licences(licence: Licence | None) -> Component:
    if licence is None:
        return {}
    if licence.spdx:
        return {"licenses": [{"expression": licence.name}]}
    return {"licenses": [{"license": {"name": licence.name}}]}


def _tensor(spec: TensorSpec) -> str:
    return " ".join(filter(None, (spec.name, spec.dtype, json.dumps(spec.shape), spec.layout)))
