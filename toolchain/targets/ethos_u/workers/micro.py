"""Finds what TensorFlow Lite Micro needs to run a compiled file: its kernels, and an arena."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tflite

from toolchain.targets.tflite.workers.flatbuffer import Operator, Tensor, builtin_code, read_tflite

ON_THE_NPU = "ethos-u"
# What MicroMutableOpResolver can add, each by the method of this name after "Add".
KERNELS = """
    Abs Add AddN ArgMax ArgMin AssignVariable AveragePool2D BatchMatMul BatchToSpaceNd BroadcastArgs BroadcastTo
    CallOnce Cast Ceil CircularBuffer Concatenation Conv2D Cos CumSum DepthToSpace DepthwiseConv2D Dequantize Div
    DynamicUpdateSlice Elu EmbeddingLookup Equal Exp ExpandDims Fill Floor FloorDiv FloorMod FullyConnected Gather
    GatherNd Greater GreaterEqual HardSwish If L2Normalization L2Pool2D LeakyRelu Less LessEqual Log LogicalAnd
    LogicalNot LogicalOr Logistic LogSoftmax Maximum MaxPool2D Mean Minimum MirrorPad Mul Neg NotEqual Pack Pad PadV2
    Prelu Quantize ReadVariable ReduceAll ReduceMax ReduceMin Relu Relu6 Reshape ResizeBilinear ResizeNearestNeighbor
    ReverseV2 Round Rsqrt SelectV2 Shape Sin Slice Softmax SpaceToBatchNd SpaceToDepth Split SplitV Sqrt Square
    SquaredDifference Squeeze StridedSlice Sub Sum Svdf Tanh Transpose TransposeConv UnidirectionalSequenceLSTM Unpack
    VarHandle While ZerosLike
""".split()  # noqa: SIM905
BY_OPERATOR = {kernel.lower(): kernel for kernel in KERNELS} | {
    ON_THE_NPU: "EthosU",
    "tflitedetectionpostprocess": "DetectionPostprocess",
}
TAKING_UINT8 = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "REVERSE_V2")  # Its other kernels fail when they run.

PLAN = b"OfflineMemoryAllocation"  # the metadata in which Vela places each tensor
PLAN_HEADER = 3  # integers before the tensors' offsets
ALIGNMENT = 16

# What the interpreter keeps in the arena besides the planned tensors. These are generous, and hold for 64 bits too.
FIXED_BYTES = 2048
BYTES_FOR_A_TENSOR = 64
BYTES_FOR_AN_END = 256  # an input or an output
BYTES_FOR_AN_OPERATOR = 512
BYTES_FOR_A_CHANNEL = 12  # of a layer on the CPU: a multiplier, a shift and a sum of weights
ACCUMULATOR_BYTES = 4


@dataclass(frozen=True, kw_only=True)
class MicroNeeds:
    """What firmware must give the interpreter for one file."""

    kernels: list[str]
    missing: list[str]  # the operators that it has no kernel for
    planned_bytes: int  # of the arena, as Vela has laid it out
    own_bytes: int  # of the arena too, for the interpreter. An estimate from above


def micro_needs(path: Path) -> MicroNeeds:
    graph = read_tflite(path)
    model = tflite.Model.GetRootAs(path.read_bytes())
    operators = _operator_names(model)
    kernels = {name: BY_OPERATOR.get(name.lower().replace("_", "")) for name in operators}

    offsets = _planned_offsets(model)
    in_arena = [each for each in graph.tensors if not each.data]  # A constant's offset is its place in flash.
    planned = [each for each in in_arena if offsets.get(each.index, -1) >= 0]
    unplanned = [each for each in in_arena if offsets.get(each.index, -1) < 0]
    on_cpu = [each for each in graph.operators if each.name != ON_THE_NPU]
    unknown = [name for name, kernel in kernels.items() if kernel is None]
    unsigned = [f"{each.name} of uint8" for each in on_cpu if each.name not in TAKING_UINT8 and _has_uint8(each)]
    subgraphs = [model.Subgraphs(at) for at in range(model.SubgraphsLength())]
    own_bytes = (
        FIXED_BYTES
        + BYTES_FOR_A_TENSOR * sum(each.TensorsLength() for each in subgraphs)
        + BYTES_FOR_AN_END * (len(graph.inputs) + len(graph.outputs))
        + BYTES_FOR_AN_OPERATOR * sum(each.OperatorsLength() for each in subgraphs)
        + sum(map(_kept_bytes, on_cpu))
        + sum(map(_bytes_of, unplanned))
        + max(map(_scratch_bytes, on_cpu), default=0)
    )
    return MicroNeeds(
        kernels=sorted(filter(None, kernels.values())),
        missing=list(dict.fromkeys([*unknown, *unsigned])),
        planned_bytes=max((offsets[each.index] + _bytes_of(each) for each in planned), default=0),
        own_bytes=_aligned(own_bytes),
    )


def _operator_names(model: tflite.Model) -> list[str]:
    """Lists the operators of all the file's graphs. A loop has graphs of its own."""
    codes = (model.OperatorCodes(at) for at in range(model.OperatorCodesLength()))
    names = ((code.CustomCode() or b"").decode(errors="replace") or _builtin_name(code) for code in codes)
    return list(dict.fromkeys(names))


def _builtin_name(code: tflite.OperatorCode) -> str:
    number = builtin_code(code)
    return str(tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}"))


def _planned_offsets(model: tflite.Model) -> dict[int, int]:
    """Gives each tensor's place in the arena by its index, or -1 where the interpreter is to find one."""
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == PLAN:
            plan = np.frombuffer(model.Buffers(entry.Buffer()).DataAsNumpy(), np.int32)
            return dict(enumerate(plan[PLAN_HEADER:].tolist()))
    return {}


def _has_uint8(operator: Operator) -> bool:
    return any(each.dtype == "uint8" for each in (*operator.inputs, *operator.outputs))


def _kept_bytes(operator: Operator) -> int:
    """Bounds what a kernel keeps between runs."""
    has_weights = any(each.data and len(each.shape) > 1 for each in operator.inputs)
    if has_weights and operator.outputs and operator.outputs[0].shape:
        return BYTES_FOR_A_CHANNEL * operator.outputs[0].shape[-1]
    return 0


def _scratch_bytes(operator: Operator) -> int:
    """Bounds what a kernel borrows while it runs."""
    if operator.name in ("CONV_2D", "DEPTHWISE_CONV_2D"):  # CMSIS-NN unrolls a few windows.
        weights = operator.inputs[1]
        return 2 * ACCUMULATOR_BYTES * weights.size // weights.shape[0]
    if operator.name in ("TRANSPOSE_CONV", "MEAN", "SUM", "AVERAGE_POOL_2D", "SVDF"):
        return ACCUMULATOR_BYTES * operator.outputs[0].size
    if operator.name in ("BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM", "TFLite_Detection_PostProcess"):
        return 2 * ACCUMULATOR_BYTES * sum(each.size for each in operator.inputs)
    return 0


def _bytes_of(tensor: Tensor) -> int:
    value_bytes = ACCUMULATOR_BYTES if tensor.dtype == "other" else np.dtype(tensor.dtype).itemsize
    return _aligned(tensor.size * value_bytes)


def _aligned(size: int) -> int:
    return math.ceil(size / ALIGNMENT) * ALIGNMENT
