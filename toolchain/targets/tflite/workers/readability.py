"""Finds what the Edge TPU's compiler, the oldest reader of our files, cannot read. Our own files have none of it."""

from collections.abc import Iterator

from toolchain.targets.tflite.workers.flatbuffer import Tflite

# These have been seen to make it refuse the whole file.
UNREADABLE_FROM = {"CONV_2D": 6, "TRANSPOSE_CONV": 4, "QUANTIZE": 3, "EXP": 2}
FIRST_UNKNOWN_CODE = 150


def faults(model: Tflite) -> Iterator[str]:
    """Yields each thing in the file that the compiler cannot read."""
    for op in model.operators:
        is_too_new = op.name in UNREADABLE_FROM and op.version >= UNREADABLE_FROM[op.name]
        if is_too_new or op.code >= FIRST_UNKNOWN_CODE:
            yield f"{op.name} version {op.version} is newer than the compiler"
        if op.name == "FULLY_CONNECTED" and any(len(each.scales) > 1 for each in op.inputs):
            yield "FULLY_CONNECTED has a scale for each channel"
    yield from (f"{each.name} has an open shape" for each in model.tensors if each.is_dynamic)
