"""What the Edge TPU's compiler, the oldest reader of our files, cannot read. No converted file holds any of it."""

from collections.abc import Iterator

from toolchain.targets.tflite.workers.flatbuffer import Tflite

# These have been seen to make it refuse the whole file.
UNREADABLE_FROM = {"CONV_2D": 6, "TRANSPOSE_CONV": 4, "QUANTIZE": 3, "EXP": 2}
FIRST_UNKNOWN_CODE = 150


def faults(model: Tflite) -> Iterator[str]:
    """Yield each thing in the file that the compiler cannot read."""
    for op in model.operators:
        if op.code >= FIRST_UNKNOWN_CODE or op.version >= UNREADABLE_FROM.get(op.name, op.version + 1):
            yield f"{op.name} version {op.version} is newer than the compiler"
        if op.name == "FULLY_CONNECTED" and any(len(each.scales) > 1 for each in op.inputs):
            yield "FULLY_CONNECTED has a scale for each channel"
    yield from (f"{each.name} has an open shape" for each in model.tensors if each.is_dynamic)
