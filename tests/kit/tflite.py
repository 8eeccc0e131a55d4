"""Writes small TFLite files, plain and in the form that edgetpu_compiler gives them."""

import zlib

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers
from tflite import BUILTIN_OPCODE2NAME

from toolchain.targets.tflite.workers.flatbuffer import ACCELERATED, TYPES, Operator, Tensor

BUILTINS = list(BUILTIN_OPCODE2NAME.values())
NUMBERS = {"b": "Int8", "h": "Int16", "i": "Int32", "I": "Uint32", "Q": "Uint64"}
CODES = {name: code for code, name in TYPES.items()}


def pack(root, identifier=None):
    """A table is a dict by slot. A number is a pair of its struct code and its value."""
    builder = flatbuffers.Builder()

    def put(value):
        if isinstance(value, str | bytes):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            items = [put(each) for each in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        fields = {slot: each if isinstance(each, tuple) else put(each) for slot, each in value.items()}
        builder.StartObject(max(fields, default=0) + 1)
        for slot, each in fields.items():
            if isinstance(each, tuple):
                getattr(builder, f"Prepend{NUMBERS[each[0]]}Slot")(slot, each[1], None)
            else:
                builder.PrependUOffsetTRelativeSlot(slot, each, 0)
        return builder.EndObject()

    builder.Finish(put(root), identifier)
    return bytes(builder.Output())


def tensor(name, shape, dtype="uint8", data=b"", scales=(0.5,)):
    return Tensor(0, name, tuple(shape), dtype, scales, (0,) * len(scales), memoryview(data), False, False)


def operator(name, inputs, outputs, version=1, options=b""):
    code = BUILTINS.index(name if name in BUILTINS else "CUSTOM")
    return Operator(name, code, version, tuple(inputs), tuple(outputs), memoryview(options))


def write(operators, inputs, outputs, description="", metadata=None):
    tensors = {each.name: each for op in operators for each in (*op.inputs, *op.outputs)}

    def indexes(some):
        return np.array([list(tensors).index(each.name) for each in some], np.int32)

    def described(position, each):
        grid = {2: np.array(each.scales, np.float32), 3: np.array(each.zero_points, np.int64)}
        return {
            0: np.array(each.shape, np.int32),
            1: ("b", CODES[each.dtype]),
            2: ("I", position + 1),
            3: each.name,
            4: grid,
        }

    kinds = [{1: "" if op.name in BUILTINS else op.name, 2: ("i", op.version), 3: ("i", op.code)} for op in operators]
    graph = {
        0: [described(*each) for each in enumerate(tensors.values())],
        1: indexes(inputs),
        2: indexes(outputs),
        3: [
            {0: ("I", at), 1: indexes(op.inputs), 2: indexes(op.outputs), 5: bytes(op.custom_options)}
            for at, op in enumerate(operators)
        ],
    }
    buffers = [{}, *({0: bytes(each.data)} for each in tensors.values())]
    model = {1: kinds, 2: [graph], 3: description, 4: buffers}
    for name, content in (metadata or {}).items():
        model.setdefault(6, []).append({0: name, 1: ("I", len(buffers))})
        buffers.append({0: content})
    return pack(model, b"TFL3")


def chain(*names, versions=None, channels=4):
    """Each operator reads the last one's output."""
    values = [tensor(f"t{at}", (1, 8, 8, channels)) for at in range(len(names) + 1)]
    weights = [tensor(f"w{at}", (channels, 1, 1, channels), data=bytes(channels**2)) for at in range(len(names))]
    operators = [
        operator(
            name,
            [values[at], *([weights[at]] if "CONV" in name else [])],
            [values[at + 1]],
            (versions or {}).get(name, 1),
        )
        for at, name in enumerate(names)
    ]
    return write(operators, values[:1], values[-1:])


def accelerated(operators, needed, token_of, runtime):
    """One operator in place of these. `needed` names the tensors that others read."""
    made = {each.name for op in operators for each in op.outputs}
    reads = {each.name: each for op in operators for each in op.inputs if each.is_activation and each.name not in made}
    writes = [each for op in operators for each in op.outputs if each.name in needed]
    token = ("Q", 2**63 + zlib.crc32(token_of.encode()))
    weights = bytes(sum(len(each.data) for op in operators for each in op.inputs))
    programs = [pack({13: ("h", 2), 14: token}), pack({6: weights, 13: ("h", 1), 14: token})]
    package = pack({0: ("i", runtime), 1: pack({0: programs})}, b"DWN1")
    options = flexbuffers.Builder()
    with options.Map():
        options.Int("1", 0)
        options.String("4", "#" * len(package))  # it is typed as text, but is not
    return operator(
        ACCELERATED, reads.values(), writes, options=bytes(options.Finish()).replace(b"#" * len(package), package)
    )
