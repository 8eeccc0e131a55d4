"""A source that is already full-integer TFLite goes to the compiler untouched, if the compiler can take it."""

import shutil
from pathlib import Path

import onnx

from toolchain.contract import Contract
from toolchain.engine.files import write_json
from toolchain.targets.edgetpu.conversion.ends import describe_ends, takes_pixels
from toolchain.targets.edgetpu.files.tflite import BYTE_TYPES, read_tflite
from toolchain.targets.edgetpu.forecast import WEIGHTED, faults


def keep_original(out: Path, original: Path, contract: Contract, tail: Path | None, ends: str | None) -> bool:
    """An SSD's post-processing, which the import made a tail of, stays in the file."""
    model = read_tflite(original)
    finals = onnx.load_model_from_string(tail.read_bytes()).graph.output if tail else contract.outputs
    inputs = {each.name: each for each in model.inputs}
    fits = (
        [each.name for each in model.outputs] == [each.name for each in finals]
        and {name: list(each.shape) for name, each in inputs.items()}
        == {each.name: each.source_shape for each in contract.inputs}
        and all(each.dtype in ((ends,) if ends else BYTE_TYPES) for each in model.inputs)
        and all(op.outputs[0].dtype in BYTE_TYPES for op in model.operators if op.name in WEIGHTED)
    )
    if not fits or any(faults(model)):
        return False
    pixels = set()
    for spec in contract.inputs:
        tensor = inputs[spec.name]
        scale, zero_point = (tensor.scales[0], tensor.zero_points[0]) if any(tensor.scales) else (1, 0)  # a cast
        if spec.picture and takes_pixels(spec, scale, zero_point + (128 if tensor.dtype == "int8" else 0)):
            pixels.add(spec.name)
    channels_last = {each.name for each in contract.inputs if each.channels_last}
    shutil.copyfile(original, out / "model.tflite")
    write_json(out / "ends.json", describe_ends(model, contract, pixels, channels_last, {}))
    return True
