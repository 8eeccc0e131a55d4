"""A source that is already full-integer TFLite stays untouched, if its target can take it."""

import shutil
from pathlib import Path

from toolchain.records.contract import Contract
from toolchain.records.files import TFLITE
from toolchain.targets.tflite.workers.conversion.ends import describe_ends, takes_pixels
from toolchain.targets.tflite.workers.flatbuffer import BYTE_TYPES, read_tflite
from toolchain.targets.tflite.workers.readability import faults


def objection_to(original: Path, contract: Contract, ends: str | None, *, has_onnx: bool, strict: bool) -> str | None:
    """Say why a source's own file must be converted again, or return None if it can be kept."""
    model = read_tflite(original)
    shapes = {each.name: each.source_shape for each in contract.inputs}
    for each in model.inputs:
        if list(each.shape) != shapes.get(each.name):
            return f"its input {each.name!r} is not of the size that models.toml asks for"
        if ends and each.dtype != ends:
            return f"its input {each.name!r} is {each.dtype}, and `io_type` is {ends}"
        if has_onnx and each.dtype not in BYTE_TYPES:  # allowed, but the CPU would round every value
            return f"its input {each.name!r} is {each.dtype}"
    if model.misleads_xnnpack:
        return "it has a BATCH_MATMUL that XNNPACK, LiteRT's default on a CPU, computes wrongly"
    return next(faults(model), None) if strict else None


def keep_original(out: Path, original: Path, contract: Contract) -> None:
    """Hand on the source's own file. An SSD's post-processing, which the import made a tail of, stays in it."""
    model = read_tflite(original)
    inputs = {each.name: each for each in model.inputs}
    pixels = set()
    for spec in contract.inputs:
        tensor = inputs[spec.name]
        scale, zero_point = (tensor.scales[0], tensor.zero_points[0]) if any(tensor.scales) else (1, 0)  # a cast
        if spec.picture and takes_pixels(spec, scale, zero_point + (128 if tensor.dtype == "int8" else 0)):
            pixels.add(spec.name)
    channels_last = {each.name for each in contract.inputs if each.channels_last}
    shutil.copyfile(original, out / TFLITE)
    contract.save(out)
    describe_ends(model, contract, pixels, channels_last, {}).save(out)
