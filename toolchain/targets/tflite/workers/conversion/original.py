"""Leaves a source that is already full-integer TFLite untouched, if its target can take it."""

import shutil
from pathlib import Path

from toolchain.records.contract import Contract, Input
from toolchain.records.files import TFLITE
from toolchain.targets.tflite.workers.conversion.ends import describe_ends, takes_pixels
from toolchain.targets.tflite.workers.flatbuffer import BYTE_TYPES, Tensor, read_tflite
from toolchain.targets.tflite.workers.readability import faults


def objection_to(original: Path, contract: Contract, ends: str | None, *, has_onnx: bool, strict: bool) -> str | None:
    """Says why a source's own file must be converted again, or returns None if it can be kept."""
    model = read_tflite(original)
    shapes = {each.name: each.source_shape for each in contract.inputs}
    for each in model.inputs:
        if list(each.shape) != shapes.get(each.name):
            return f"its input {each.name!r} is not of the size that models.toml asks for"
        if ends and each.dtype != ends:
            return f"its input {each.name!r} is {each.dtype}, and `io_type` is {ends}"
        if has_onnx and each.dtype not in BYTE_TYPES:  # It is allowed, but the CPU would round every value.
            return f"its input {each.name!r} is {each.dtype}"
    if model.misleads_xnnpack:
        return "it has a BATCH_MATMUL that XNNPACK, LiteRT's default on a CPU, computes wrongly"
    return next(faults(model), None) if strict else None


def keep_original(out: Path, original: Path, contract: Contract) -> None:
    """Hands on the source's own file. An SSD's post-processing, which the import made a tail of, stays in it."""
    model = read_tflite(original)
    inputs = {each.name: each for each in model.inputs}
    shutil.copyfile(original, out / TFLITE)
    contract.save(out)
    describe_ends(
        model,
        contract,
        pixels={spec.name for spec in contract.inputs if spec.picture and _reads_pixels(inputs[spec.name], spec)},
        channels_last={spec.name for spec in contract.inputs if spec.channels_last},
        transposes={},
    ).save(out)


def _reads_pixels(tensor: Tensor, spec: Input) -> bool:
    """Says whether an input's bytes are the pixels themselves, shifted by 128 if they are signed."""
    is_only_cast = not any(tensor.scales)
    scale = 1 if is_only_cast else tensor.scales[0]
    zero_point = 0 if is_only_cast else tensor.zero_points[0]
    if tensor.dtype == "int8":
        zero_point += 128
    return takes_pixels(spec, scale, zero_point)
