"""Compiles for one chip, and records what the compiler did, and what it took to get it there."""

import json
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from toolchain.engine.files import copy_files
from toolchain.engine.worker import warn
from toolchain.errors import abbreviate
from toolchain.onnx_graph.files import read_model, write_parts
from toolchain.onnx_graph.heads import decoding
from toolchain.onnx_graph.index import reads
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.saving import save
from toolchain.records.artifact import Artifact, Software, TensorSpec
from toolchain.records.codec import Json
from toolchain.records.contract import Input, nhwc
from toolchain.records.files import TAIL
from toolchain.records.log import LogEnd
from toolchain.sources.workers.cutting import move_to_tail
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.header import int8_ends, read_header
from toolchain.targets.rknn.requests import Compile
from toolchain.targets.rknn.workers.fitting import Product, fit
from toolchain.targets.rknn.workers.layers import chip_mapping
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.rknn.workers.timing.estimate import with_times
from toolchain.targets.rknn.workers.toolkit import check_config
from toolchain.targets.workers.artifact import output_specs, ship_tail, with_front_end
from toolchain.targets.workers.fitting import Fitted


def compile_model(out: Path, request: Compile) -> str:
    """Writes the artifact, the part of the model that was compiled, its tail, and how to build it again."""
    chip = request.chip
    name = request.name
    network = Network.read(request, request.fused)
    tail = read_model(request.model.tail) if request.model.tail else None
    if request.head_on_host:
        network, tail = _without_decoding(network, tail)
    check_config(network)
    fitted = fit(network, tail, request)
    product = fitted.build.product
    compiled = product.compiled
    approach = compiled.approach
    contract = product.network.contract

    approach.save(out)
    LogEnd(compiled.printed_table).save(out)
    _write_model(out, request, fitted)
    for folder in ("dist", "fused"):
        (out / folder).mkdir()
    for stored, content in compiled.fused.items():
        (out / "fused" / stored).write_bytes(content)
    file = out / "dist" / f"{name}.rknn"
    file.write_bytes(compiled.content)

    header = read_header(file)
    where = with_times(
        chip_mapping(compiled.table),
        compiled.table,
        chip=chip,
        speed=request.speed or CHIPS[chip].speed,
        floats=None if approach.route == "float16" else read_model(request.floats or request.model.onnx),
    )
    assert header is not None
    in_int8 = {each.name for each in (*header.inputs, *header.outputs) if each.dtype == "int8"}
    native = {tensor: params for tensor, params in int8_ends(file).items() if tensor in in_int8}
    integers = "int16" if "a16i" in str(request.config.get("quantized_dtype")) else "int8"
    Artifact(
        accelerated_mac_share=where.accelerated_mac_share,
        layers=where.layers,
        cpu_layers=where.cpu_layers,
        float_layers=where.float_layers,
        estimates=where.estimates,
        estimated_ms=where.estimated_ms,
        float16_ms=where.float16_ms,
        timing=where.timing,
        compilation=_compilation(fitted, request.config),
        file=file.name,
        precision="float16" if approach.route == "float16" else integers,
        float_mac_share=round(compiled.table.share(lambda layer: layer.is_float), 4),
        runtime=Software(name="rknn", version=header.toolkit, extra={"chip": chip}),
        inputs=[replace(_input_spec(each), native=native.get(each.name)) for each in contract.inputs],
        outputs=[replace(each, native=native.get(each.name)) for each in output_specs(contract)],
        host_tail=ship_tail(out / "dist", name, out / TAIL if fitted.tail else None),
        unrunnable=_unrunnable(fitted, chip) if product.unrunnable else None,
        miscompiled=_miscompiled(fitted, chip) if compiled.divergence else None,
        setup=CHIPS[chip].setup(header.toolkit),
        scripts_run_on=None if CHIPS[chip].has_python else "nothing",
    ).save(out)
    _warn_of(fitted, f"{name} for the {chip}")

    on_cpu = len(where.cpu_layers or ())
    in_float = len(where.float_layers or ())
    summary = f"{len(compiled.content) / 1e6:.1f} MB, {where.layers} layers: {on_cpu} on the CPU, {in_float} in float"
    if approach.route != request.routes[0]:
        summary += f"; by the {approach.route} route"
    if approach.disabled_rules:
        summary += f"; without the toolkit's {abbreviate(approach.disabled_rules)}"
    return summary


def _without_decoding(network: Network, tail: ModelProto | None) -> tuple[Network, ModelProto | None]:
    """Moves a detector's last nodes to the tail, as Rockchip's own examples do.

    The toolkit's quantizers would give boxes in pixels and scores up to 1 the same scale, which leaves no score.
    """
    graph = network.graph.graph
    nodes = decoding(graph)
    inputs = {each.name for each in graph.input}
    if not nodes or any(name in inputs for node in nodes for name in reads(node)):
        return network, tail
    head, tail = move_to_tail(network.graph, tail, nodes)
    return network.with_graph(head), tail


def _write_model(out: Path, request: Compile, fitted: Fitted[Product]) -> None:
    """Writes the part of the model that was compiled, in the files that it came in."""
    network = fitted.build.product.network
    model = network.model
    if model.given is None:
        write_parts(out, model.graph, fitted.tail, network.contract)
    elif fitted.moved and fitted.tail:
        save(
            out,
            Candidate(floats=model.graph, encodings=model.given, tail=model.with_own_constants(fitted.tail)),
            network.contract,
        )
    else:
        copy_files(request.model, out)


def _compilation(fitted: Fitted[Product], config: Json) -> Json:
    """Says how the file was built, and what went wrong on the way."""
    product = fitted.build.product
    how = product.compiled.approach.to_json()
    how["host_nodes"] = [node.name for node in fitted.moved]
    how["config"] = config
    how["setbacks"] = product.setbacks
    if matching := product.compiled.matching:
        how["matched_tensors"] = matching.matched
        how["widened_tensors"] = matching.widened
    return how


def _warn_of(fitted: Fitted[Product], title: str) -> None:
    if fitted.moved:
        nodes = abbreviate(f"{node.name} ({node.op_type})" for node in fitted.moved)
        warn(f"In {title}, {nodes} cannot run in the RKNN file, and moved to the host's tail with all that follows.")
    if in_float := fitted.build.product.compiled.approach.float_nodes:
        warn(f"In {title}, the toolkit cannot build {abbreviate(in_float)} rightly in int8, so that is in float16.")


def _unrunnable(fitted: Fitted[Product], chip: str) -> str:
    """Returns what the gate says of a file that a board would refuse, unless one has run it."""
    layers = fitted.build.product.unrunnable
    operators = list(dict.fromkeys(layer.op for layer in layers))
    cures = [
        "Replace that operator.",
        *_cut_as_cure(fitted),
        f"If your runtime has it, set cpu_operators = {json.dumps(operators)} under [targets.rknn].",
    ]
    return (
        f"The {chip} would not run this file: its runtime is not known to have {abbreviate(operators)} on the CPU "
        f"for {abbreviate(map(str, layers))}, which the compiler has put there.\n{' '.join(cures)}"
    )


def _miscompiled(fitted: Fitted[Product], chip: str) -> str:
    """Returns what the gate says of a file that no route and no remedy made right."""
    cures = ["Replace that operator.", *_cut_as_cure(fitted)]
    if CHIPS[chip].scheme.has_float:
        cures.append('Or set precision = "float16" under [targets.rknn].')
    return (
        f"rknn-toolkit2 builds this model wrongly for the {chip}. In its simulator, it parts from its int8 graph at "
        f"{fitted.build.product.compiled.divergence}.\n{' '.join(cures)}"
    )


def _cut_as_cure(fitted: Fitted[Product]) -> list[str]:
    if not (split := fitted.cut):
        return []
    return [f"Or set cut = {json.dumps(split.cut)}, which leaves {split.share:.0%} of the multiply-adds to the host."]


def _input_spec(spec: Input) -> TensorSpec:
    """Describes an input as the runtime takes it: channels last if it has four axes, and never as a scalar."""
    tensor = TensorSpec(name=spec.name, shape=list(spec.shape or [1]), dtype="uint8" if spec.picture else spec.dtype)
    if len(spec.shape) == 4:
        tensor = replace(tensor, shape=list(nhwc(spec.shape)), layout="NHWC")
    return with_front_end(tensor, spec, baked_in=True)
