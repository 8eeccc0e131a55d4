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
from toolchain.records.contract import Contract
from toolchain.records.files import CLASS_NAMES, SPECTROGRAM, ModelFiles
from toolchain.records.inherited import inherited
from toolchain.records.manifest import BundledFile, BundledModel, Origin, SelfTest
from toolchain.records.reading import Decoding
from toolchain.records.score import Score, Validation
from toolchain.records.tokens import TOKENIZER
from toolchain.release.redaction import redact_sentences
from toolchain.release.requests import Member
from toolchain.release.workers.toolchains import toolchains_of
from toolchain.targets.workers.artifact import input_specs

ARRANGING = {"Concat", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Split", "Identity", "Sigmoid"}


def model_entry(
    name: str,
    about: Member,
    *,
    facts: Files,
    own: Files,
    paths: Mapping[str, str],
    self_test: SelfTest,
    decoding: Decoding,
) -> BundledModel:
    """Returns a model's entry, which lists no files yet. `paths` says where in the bundle its `own` files are."""
    artifact = Artifact.load(facts)
    origin = Origin.load(facts)
    used = {use: each for use, each in origin.lineage.datasets.items() if about.calibrated or use == "validation"}
    lineage = replace(
        origin.lineage,
        datasets=used,
        target_settings=about.options,
        compiled_from=sha256_of(ModelFiles(facts).graph),
        toolchains={each.name: each.lock for each in toolchains_of(facts)},
    )
    tail = read_model(own[artifact.host_tail]).graph if artifact.host_tail else None
    contract = Contract.load(facts)
    fed_inputs = input_specs(replace(contract, inputs=contract.fed_inputs)) if contract.fed_inputs else None
    return BundledModel(
        **inherited(_in_bundle(artifact, paths), Artifact),
        name=name,
        description=origin.description,
        license=origin.license,
        lineage=lineage,
        task=about.task,
        decoder=about.decoder,
        decoding=decoding,
        host_outputs=outputs_of(tail) if tail else None,
        join=_spelt_out(tail) if tail else None,
        fed_inputs=fed_inputs,
        host_spectrogram=paths.get(SPECTROGRAM),
        labels=paths.get(CLASS_NAMES),
        tokenizer=paths.get(TOKENIZER),
        license_file=paths.get("LICENSE"),
        frigate=paths.get("frigate/model.yml"),
        validation=public_validation(facts),
        warnings=list(about.warnings),
        self_test=self_test,
        files=[],
    )


def public_validation(facts: Files) -> Validation:
    """Gives a gate's figures, without any private name in their sentences."""
    validation = Validation(**inherited(Score.load(facts), Validation))
    return Validation.from_json(redact_sentences(validation.to_json()))


def listing(files: Files) -> list[BundledFile]:
    """Returns the hash and the size of each file."""
    return [BundledFile(path=name, sha256=sha256_of(path), bytes=path.stat().st_size) for name, path in files.items()]


def _in_bundle(artifact: Artifact, paths: Mapping[str, str]) -> Artifact:
    """Names an artifact's files from the bundle's root."""
    return replace(
        artifact,
        file=_located(artifact.file, paths),
        segments=_located(artifact.segments, paths),
        host_pre=_located(artifact.host_pre, paths),
        host_post=_located(artifact.host_post, paths),
        host_tail=_located(artifact.host_tail, paths),
        extra=_located(artifact.extra, paths),
        runtime=replace(artifact.runtime, extra=_located(artifact.runtime.extra, paths)),
    )


def _located(value: Any, paths: Mapping[str, str]) -> Any:
    """Replaces each file's name in some JSON with its path from the bundle's root."""
    if isinstance(value, dict):
        return {key: _located(each, paths) for key, each in value.items()}
    if isinstance(value, list):
        return [_located(each, paths) for each in value]
    return paths.get(value, value) if isinstance(value, str) else value


def _spelt_out(graph: GraphProto) -> list[Json] | None:
    """Lists the steps of a tail that only puts split outputs together, for programs that have no onnxruntime."""
    if not all(node.op_type in ARRANGING for node in graph.node):
        return None
    index = Index(graph)

    def operand(name: str) -> object:
        constant = index.constant(name)
        return name if constant is None else constant.tolist()

    return [
        {
            "op": node.op_type,
            "inputs": [operand(name) for name in node.input],
            "outputs": list(node.output),
            **{each.name: helper.get_attribute_value(each) for each in node.attribute},
        }
        for node in graph.node
    ]
