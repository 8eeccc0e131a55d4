"""A model's entry in manifest.json: all that someone needs to feed the compiled file and read its outputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onnx import GraphProto, helper

from toolchain.engine.keys.hashes import sha256_of
from toolchain.onnx_graph.files import outputs_of, read_model
from toolchain.onnx_graph.index import Index
from toolchain.records.artifact import Artifact
from toolchain.records.codec import Files, Json
from toolchain.records.files import CLASS_NAMES, ModelFiles
from toolchain.records.manifest import BundledFile, BundledModel, Origin
from toolchain.records.score import Score, Validation
from toolchain.release.redaction import redact_sentences
from toolchain.release.requests import Member
from toolchain.release.workers.toolchains import toolchains_of

ARRANGING = {"Concat", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Split", "Identity", "Sigmoid"}


NAMING_FILES = ("file", "segments", "host_pre", "host_post", "host_tail", "extra")


def model_entry(about: Member, facts: Files, own: Files, paths: Mapping[str, str], **more: object) -> BundledModel:
    """`paths` says where in the bundle each of the model's `own` files is."""
    artifact = Artifact.load(facts)
    origin = Origin.load(facts)
    lineage = replace(
        origin.lineage,
        datasets={
            use: each for use, each in origin.lineage.datasets.items() if about.calibrated or use == "validation"
        },
        target_settings=about.options,
        compiled_from=sha256_of(ModelFiles(facts).graph),
        toolchains={each.name: each.lock for each in toolchains_of(facts)},
    )
    tail = read_model(own[artifact.host_tail]).graph if artifact.host_tail else None
    return BundledModel.of(
        *(about, origin, artifact),
        **{key: _located(getattr(artifact, key), paths) for key in NAMING_FILES},
        runtime=replace(artifact.runtime, extra=_located(artifact.runtime.extra, paths)),
        host_outputs=tail and outputs_of(tail),
        join=tail and _spelt_out(tail),
        labels=paths.get(CLASS_NAMES),
        license_file=paths.get("LICENSE"),
        frigate=paths.get("frigate/model.yml"),
        validation=public_validation(facts),
        warnings=list(about.warnings),
        lineage=lineage,
        **more,
    )


def public_validation(facts: Files) -> Validation:
    """Gives a gate's figures, without any private name in their sentences."""
    return Validation.from_json(redact_sentences(Validation.of(Score.load(facts)).to_json()))


def listing(files: Files) -> list[BundledFile]:
    return [BundledFile(name, sha256_of(path), path.stat().st_size) for name, path in files.items()]


def _located(value: Any, paths: Mapping[str, str]) -> Any:
    """Files' names become paths from the bundle's root, also among a target's own fields."""
    if isinstance(value, dict):
        return {key: _located(each, paths) for key, each in value.items()}
    if isinstance(value, list):
        return [_located(each, paths) for each in value]
    return paths.get(value, value) if isinstance(value, str) else value


def _spelt_out(graph: GraphProto) -> list[Json] | None:
    """A tail that only puts split outputs together is also spelt out, for programs that have no onnxruntime."""
    if not all(node.op_type in ARRANGING for node in graph.node):
        return None
    index = Index(graph)
    return [
        {
            "op": node.op_type,
            "inputs": [name if (fixed := index.constant(name)) is None else fixed.tolist() for name in node.input],
            "outputs": list(node.output),
            **{each.name: helper.get_attribute_value(each) for each in node.attribute},
        }
        for node in graph.node
    ]
