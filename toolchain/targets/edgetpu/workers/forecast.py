"""Predicts what compiler 16 will make of a plain TFLite file. It cannot know the limits on sizes."""

import math
import struct
from collections.abc import Callable

from toolchain.records.codec import Record
from toolchain.targets.tflite.workers.flatbuffer import BYTE_TYPES, Operator, Tflite

Objection = Callable[[Operator], str | None]

# The operators that it is known to map, under the newest version of each that existed when it was made.
_BY_VERSION = {
    1: "RESHAPE EXPAND_DIMS PRELU RELU_N1_TO_1",
    2: "QUANTIZE L2_NORMALIZATION RSQRT SPACE_TO_DEPTH SQUARED_DIFFERENCE SQUEEZE SUM",
    3: "ADD AVERAGE_POOL_2D CONCATENATION LOGISTIC MAX_POOL_2D MEAN PACK PAD REDUCE_MAX REDUCE_MIN RELU RELU6 "
    "SOFTMAX TANH TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM",
    4: "BATCH_MATMUL MAXIMUM MINIMUM MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPLIT",
    5: "CONV_2D SLICE STRIDED_SLICE SUB TRANSPOSE",
    6: "DEPTHWISE_CONV_2D",
    9: "FULLY_CONNECTED",
}
NEWEST_VERSION = {name: version for version, names in _BY_VERSION.items() for name in names.split()}

WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
REFUSED_AT_SOME_SIZES = ("RESIZE_BILINEAR", "TRANSPOSE")
LONGEST_SOFTMAX = 16_000
LARGEST_CACHE = 8 * 2**20
SMALLEST_CACHE = 6.85 * 2**20  # the program takes its share of the chip's memory first


class Blocker(Record):
    """An operator that may not map, with the shape of its output and the reason."""

    op: str
    output: str
    reason: str


class Prediction(Record):
    cpu_ops: list[str]
    blockers: list[Blocker]
    doubtful_ops: list[str]
    undocumented: list[Blocker]  # beyond Coral's table of operators, but reported to map
    accelerated_mac_share: float
    documented_mac_share: float  # the same, if none of the undocumented operators maps
    weight_bytes: int
    weights_fit: str


def forecast(model: Tflite, *, several_parts: bool = False) -> Prediction:
    """Predicts which operators will run on the chip, and whether their weights fit its cache."""
    on_cpu = _left_on_cpu(model, _objection, several_parts)
    on_cpu_as_documented = _left_on_cpu(model, lambda op: _objection(op) or _beyond_the_table(op), several_parts)
    on_cpu_ids = {id(op) for op in on_cpu}
    mapped = [op for op in model.operators if id(op) not in on_cpu_ids]
    bytes_by_tensor = {each.index: len(each.data) for op in mapped for each in op.inputs}
    weights = sum(bytes_by_tensor.values())
    if weights <= SMALLEST_CACHE:
        weights_fit = "yes"
    elif weights <= LARGEST_CACHE:
        weights_fit = "perhaps"
    else:
        weights_fit = "no"
    return Prediction(
        cpu_ops=[op.name for op in on_cpu],
        blockers=_blockers(on_cpu, _objection),
        doubtful_ops=[op.name for op in mapped if op.name in REFUSED_AT_SOME_SIZES or _beyond_the_table(op)],
        undocumented=_blockers(mapped, _beyond_the_table),
        accelerated_mac_share=accelerated_share(model, on_cpu),
        documented_mac_share=accelerated_share(model, on_cpu_as_documented),
        weight_bytes=weights,
        weights_fit=weights_fit,
    )


def accelerated_share(plain: Tflite, on_cpu: list[Operator]) -> float:
    """Returns the chip's share of the multiply-adds, or of the operators where none multiplies."""
    total = sum(op.macs for op in plain.operators)
    left = sum(op.macs for op in on_cpu) / total if total else len(on_cpu) / max(len(plain.operators), 1)
    return round(max(0, 1 - left), 4)


def _left_on_cpu(model: Tflite, objection: Objection, several_parts: bool) -> list[Operator]:
    """Returns the operators that do not map, and unless `several_parts`, all that follow once the chip is left."""
    on_cpu = []
    accelerated: set[int] = set()  # tensors from the chip
    stranded: set[int] = set()  # those that left it for good
    for op in model.operators:
        read = {each.index for each in op.inputs}
        written = {each.index for each in op.outputs}
        if objection(op) is None and read.isdisjoint(stranded):
            accelerated |= written
            continue
        on_cpu.append(op)
        if not several_parts and not read.isdisjoint(accelerated | stranded):
            stranded |= written
    return on_cpu


def _blockers(operators: list[Operator], objection: Objection) -> list[Blocker]:
    return [Blocker(op=op.name, output=_output(op), reason=why) for op in operators if (why := objection(op))]


def _objection(op: Operator) -> str | None:
    """Says why the compiler will not map an operator, or returns None if it should."""
    if op.name not in NEWEST_VERSION:
        return "is not among the supported operators"
    if op.version > NEWEST_VERSION[op.name]:
        return f"is of version {op.version}, which is newer than the compiler"
    activations = [each for each in (*op.inputs, *op.outputs) if each.is_activation]
    if other := next((each.dtype for each in activations if each.dtype not in BYTE_TYPES), None):
        return f"works on {other}"
    if any(size > 1 for each in activations for size in each.shape[:-3]):
        return "has more than three dimensions above 1"
    if op.name in WEIGHTED and any(each.is_activation for each in op.inputs[1:2]):
        return "has weights that are not constant"
    if len(set(op.dilations)) > 1:
        return "is dilated more one way than the other"
    result = activations[-1] if activations else None
    if result and op.name == "FULLY_CONNECTED" and result.size > max(result.shape, default=1):
        return "has more than one row"
    if result and op.name == "SOFTMAX" and math.prod(result.shape[-1:]) > LONGEST_SOFTMAX:
        return f"has more than {LONGEST_SOFTMAX:,} values"
    if op.name == "STRIDED_SLICE":
        strides = op.inputs[-1].data
        all_ones = struct.pack("<i", 1) * (len(strides) // 4)
        if strides != all_ones:
            return "has a stride other than 1"
    if op.name == "CONCATENATION" and any(each.data for each in op.inputs):
        return "joins a constant"
    return None


def _beyond_the_table(op: Operator) -> str | None:
    """Says how an operator goes beyond Coral's table, if it does.

    Users' logs show compiler 16 mapping both of these in a YOLO's attention.
    """
    if op.name == "BATCH_MATMUL":
        return "is not in Coral's table"
    if op.name == "SOFTMAX" and any(each.size > max(each.shape, default=1) for each in op.outputs):
        return "has more than one row"
    return None


def _output(op: Operator) -> str:
    return "x".join(map(str, op.outputs[0].shape)) if op.outputs else ""
