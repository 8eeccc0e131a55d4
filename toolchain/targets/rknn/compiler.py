"""Compiles for one chip, and records what the compiler did, and what it took to get it there."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx

from toolchain.contract import Input, nhwc
from toolchain.engine.files import write_json
from toolchain.engine.worker import warn
from toolchain.errors import some
from toolchain.targets.interface import add_tail, describe_image, describe_outputs
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.fitting import Fitted, Fitting
from toolchain.targets.rknn.header import describe, int8_ends
from toolchain.targets.rknn.layers import placement
from toolchain.targets.rknn.network import Network, Route
from toolchain.targets.rknn.toolkit import check_config


def compile_model(
    out: Path,
    model: Mapping[str, Path],
    calibration: Mapping[str, Path],
    chip: str,
    config: dict[str, object],
    routes: list[Route],
    cpu_operators: list[str],
    all_int8: bool,
    name: str,
) -> str:
    """Besides the artifact, writes the part of the model that was compiled, its tail, and how to build it again."""
    network = Network.read(model, calibration, chip, config)
    check_config(network)
    tail = onnx.load_model_from_string(model["tail.onnx"].read_bytes()) if "tail.onnx" in model else None
    fitting = Fitting(network, tail, routes, cpu_operators, all_int8=all_int8)
    fitted = fitting.run()
    compiled, contract = fitted.compiled, fitted.network.contract

    compiled.approach.write(out / "approach.json")
    contract.write(out / "contract.json")
    (out / "model.onnx").write_bytes(fitted.network.graph.SerializeToString())
    if fitted.tail:
        (out / "tail.onnx").write_bytes(fitted.tail.SerializeToString())
    for folder in ("dist", "fused"):
        (out / folder).mkdir()
    for stored, content in compiled.fused.items():
        (out / "fused" / stored).write_bytes(content)
    file = out / "dist" / f"{name}.rknn"
    file.write_bytes(compiled.content)

    header, where = describe(file), placement(compiled.table.layers)
    assert header is not None
    in_int8 = {each["name"] for side in ("inputs", "outputs") for each in header[side] if each["dtype"] == "int8"}
    native = {tensor: {"native": grid} for tensor, grid in int8_ends(file).items() if tensor in in_int8}
    integers = "int16" if "a16i" in str(config.get("quantized_dtype")) else "int8"
    artifact = {
        "file": file.name,
        "precision": "float16" if compiled.approach.route == "float16" else integers,
        "runtime": {"name": "rknn", "chip": chip, "version": header["toolkit"]},
        "inputs": [_describe_input(each) | native.get(each.name, {}) for each in contract.inputs],
        "outputs": [each | native.get(each["name"], {}) for each in describe_outputs(contract)],
        **where,
        "estimates": compiled.table.estimates,
        "compilation": {
            **asdict(compiled.approach),
            "host_nodes": [node.name for node in fitted.moved],
            "config": config,
            "setbacks": fitting.attempts.setbacks,
        },
        **add_tail(out / "dist", name, out / "tail.onnx" if fitted.tail else None),
        **({"unrunnable": _unrunnable(fitted, chip)} if fitted.unrunnable else {}),
        "setup": CHIPS[chip].setup,
    }
    write_json(out / "artifact.json", artifact)
    _warn_of(fitted, f"{name} for the {chip}")

    on_cpu, in_float = len(where["cpu_layers"]), len(where["float_layers"])
    summary = (
        f"{len(compiled.content) / 1e6:.1f} MB, {where['layers']} layers: {on_cpu} on the CPU, {in_float} in float"
    )
    summary += f"; by the {compiled.approach.route} route" if compiled.approach.route != routes[0] else ""
    rules = compiled.approach.disabled_rules
    return summary + (f"; without the toolkit's {some(rules)}" if rules else "")


def _warn_of(fitted: Fitted, title: str) -> None:
    if fitted.moved:
        nodes = some(f"{node.name} ({node.op_type})" for node in fitted.moved)
        warn(f"In {title}, {nodes} cannot run in the RKNN file, and moved to the host's tail with all that follows.")
    if in_float := fitted.compiled.approach.float_nodes:
        warn(f"In {title}, the toolkit cannot build {some(in_float)} in int8, so that is in float16.")
    if fitted.compiled.parting:
        warn(f"In the simulator, {title} parts from its int8 graph at {fitted.compiled.parting}.")


def _unrunnable(fitted: Fitted, chip: str) -> str:
    """What the gate says, unless a board has run the file."""
    operators = list(dict.fromkeys(layer.op for layer in fitted.unrunnable))
    cures = ["Replace that operator."]
    if cut := fitted.cut:
        cures += [f"Or set cut = {json.dumps(cut.cut)}, which leaves {cut.share:.0%} of the multiply-adds to the host."]
    cures += [f"If your runtime has it, set cpu_operators = {json.dumps(operators)} under [targets.rknn]."]
    return (
        f"The {chip} would not load this file: its runtime is not known to have {some(operators)} on the CPU, where "
        f"the compiler has put {some(map(str, fitted.unrunnable))}.\n{' '.join(cures)}"
    )


def _describe_input(spec: Input) -> dict[str, Any]:
    """The runtime takes every four-dimensional input channels last, and no scalar."""
    described: dict[str, Any] = {
        "name": spec.name,
        "shape": spec.shape or [1],
        "dtype": "uint8" if spec.picture else spec.dtype,
    }
    if len(spec.shape) == 4:
        described |= {"shape": nhwc(spec.shape), "layout": "NHWC"}
    return described | describe_image(spec, baked_in=True)
