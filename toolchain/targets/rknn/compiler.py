"""Compiles for one chip, and records what the compiler did."""

from pathlib import Path
from typing import Any

from toolchain.contract import Contract, Input, nhwc
from toolchain.engine.files import write_json
from toolchain.errors import BuildError
from toolchain.targets.interface import add_tail, describe_image, describe_outputs
from toolchain.targets.rknn.header import describe, int8_ends
from toolchain.targets.rknn.layers import placement, read_layers
from toolchain.targets.rknn.toolkit import NATIVE_LOG, build, call


def compile_model(
    out: Path,
    model: Path,
    contract: Path,
    calibration: Path | None,
    tail: Path | None,
    chip: str,
    mode: str,
    name: str,
) -> str:
    settled, compiled = Contract.read(contract), Path("model.rknn")
    call(build(model, settled, calibration, chip, mode, to_export=True).export_rknn, str(compiled))
    header = describe(compiled) if compiled.exists() else None
    if header is None:
        raise BuildError("rknn-toolkit2 reported success, but wrote no RKNN file.")
    names = [[each["name"] for each in header[side]] for side in ("inputs", "outputs")]
    if names != [[each.name for each in settled.inputs], [each.name for each in settled.outputs]]:
        raise BuildError(f"rknn-toolkit2 changed the model's inputs or outputs to {names}.", "Set `outputs` or `cut`.")

    in_int8 = {each["name"] for side in ("inputs", "outputs") for each in header[side] if each["dtype"] == "int8"}
    native = {tensor: {"native": grid} for tensor, grid in int8_ends(compiled).items() if tensor in in_int8}
    (out / "dist").mkdir()
    size = compiled.replace(out / "dist" / f"{name}.rknn").stat().st_size
    where = placement(read_layers(NATIVE_LOG.read_text(errors="replace")))
    artifact = {
        "file": f"{name}.rknn",
        "precision": "float16" if mode == "float16" else "int8",
        "runtime": {"name": "rknn", "chip": chip, "version": header["toolkit"]},
        "inputs": [_describe_input(each) | native.get(each.name, {}) for each in settled.inputs],
        "outputs": [each | native.get(each["name"], {}) for each in describe_outputs(settled)],
    }
    write_json(out / "artifact.json", artifact | where | add_tail(out / "dist", name, tail))
    on_cpu, in_float = len(where["cpu_layers"]), len(where["float_layers"])
    return f"{size / 1e6:.1f} MB, {where['layers']} layers: {on_cpu} on the CPU, {in_float} in float"


def _describe_input(spec: Input) -> dict[str, Any]:
    """The runtime takes every four-dimensional input channels last."""
    described: dict[str, Any] = {
        "name": spec.name,
        "shape": spec.shape,
        "dtype": "uint8" if spec.picture else spec.dtype,
    }
    if len(spec.shape) == 4:
        described |= {"shape": nhwc(spec.shape), "layout": "NHWC"}
    return described | describe_image(spec, baked_in=True)
