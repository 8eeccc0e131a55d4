"""Runs in the TensorFlow toolchain: rewrites small TFLite files, and prints how each then differs from its source."""

import json

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from toolchain.errors import BuildError
from toolchain.sources.workers.litert import plain_interpreter
from toolchain.sources.workers.tflite_editing import BUILTIN, add_buffer, add_tensor, new_operator, pack
from toolchain.sources.workers.tflite_state import with_explicit_state
from toolchain.sources.workers.tflite_weights import with_float_weights

RANDOM = np.random.default_rng(0)
TYPES = schema.TensorType
TANH = schema.ActivationFunctionType.TANH


class Sketch:
    """A model with one float input `x` and one float output `y`, to which operators are added."""

    def __init__(self, taking, giving):
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.start_graph()
        self.x = self.tensor(taking)
        self.y = self.tensor(giving)
        self.graph.inputs = [self.x]
        self.graph.outputs = [self.y]

    def start_graph(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape, kind=TYPES.FLOAT32, **fields):
        index = add_tensor(self.graph, name=f"t{len(self.graph.tensors)}", kind=kind, shape=shape)
        vars(self.graph.tensors[index]).update(fields)
        return index

    def constant(self, values, **fields):
        kind = getattr(TYPES, values.dtype.name.upper())
        return self.tensor(values.shape, kind, buffer=add_buffer(self.model, values), **fields)

    def weights(self, *shape):
        return self.constant(RANDOM.normal(0, 0.5, shape).astype(np.float32))

    def bytes_with_scales(self, shape, count, dtype=np.int8):
        grid = schema.QuantizationParametersT(scale=RANDOM.uniform(0.002, 0.02, count).tolist(), zeroPoint=[0] * count)
        return self.constant(RANDOM.integers(-127, 128, shape, np.int8).view(dtype), quantization=grid)

    def apply(self, builtin, inputs, outputs=(), options=None):
        self.graph.operators.append(new_operator(self.model, builtin, inputs=inputs, outputs=outputs, options=options))
        return outputs[0] if outputs else None

    def handle(self, name):
        options = schema.VarHandleOptionsT(container="", sharedName=name)
        return self.apply(BUILTIN.VAR_HANDLE, [], [self.tensor([], TYPES.RESOURCE)], options)

    def read(self, name):
        return self.apply(BUILTIN.READ_VARIABLE, [self.handle(name)], [self.tensor([1, 3])])

    def assign(self, name, value):
        self.apply(BUILTIN.ASSIGN_VARIABLE, [self.handle(name), value])

    def add(self, left, right, result=None):
        return self.apply(BUILTIN.ADD, [left, right], [result or self.tensor([1, 3])], schema.AddOptionsT())


def resource_variables():
    """Has a delay, a sum that is read again and is the answer too, a weight, and a temporary."""
    sketch = Sketch([1, 3], [1, 3])
    sketch.apply(BUILTIN.CALL_ONCE, [], options=schema.CallOnceOptionsT(initSubgraphIndex=1))
    delayed = sketch.read("delay")
    sketch.assign("delay", sketch.x)
    sketch.assign("temporary", sketch.add(delayed, sketch.read("weight")))
    sketch.assign("sum", sketch.add(sketch.read("sum"), sketch.read("temporary")))
    sketch.assign("sum", sketch.add(sketch.read("sum"), sketch.x, sketch.y))
    sketch.start_graph()
    for name, values in {"delay": [2, 2, 2], "sum": [1, 2, 3], "weight": [4, 5, 6]}.items():
        sketch.assign(name, sketch.constant(np.array([values], np.float32)))
    return sketch


def lstm(shape, *, time_major=False, peepholes=False):
    sketch = Sketch([*shape, 3], [*shape, 4])
    batch = shape[1] if time_major else shape[0]
    inputs = [sketch.x]
    inputs += [sketch.weights(4, 3) for _ in range(4)]
    inputs += [sketch.weights(4, 4) for _ in range(4)]
    inputs += [sketch.weights(4) if peepholes else -1 for _ in range(3)]
    inputs += [sketch.weights(4) for _ in range(4)]
    inputs += [-1, -1]
    inputs += [sketch.tensor([batch, 4], isVariable=True) for _ in range(2)]
    options = schema.UnidirectionalSequenceLSTMOptionsT(TANH, cellClip=0.5, timeMajor=time_major)
    sketch.apply(BUILTIN.UNIDIRECTIONAL_SEQUENCE_LSTM, inputs, [sketch.y], options)
    return sketch


def rnn():
    sketch = Sketch([2, 3], [2, 4])
    constants = [sketch.weights(4, 3), sketch.weights(4, 4), sketch.weights(4)]
    state = sketch.tensor([2, 4], isVariable=True)
    sketch.apply(BUILTIN.RNN, [sketch.x, *constants, state], [sketch.y], schema.RNNOptionsT(TANH))
    return sketch


def svdf():
    sketch = Sketch([2, 3], [2, 4])
    constants = [sketch.weights(8, 3), sketch.weights(8, 5), sketch.weights(4)]
    state = sketch.tensor([2, 40], isVariable=True)
    options = schema.SVDFOptionsT(rank=2, fusedActivationFunction=schema.ActivationFunctionType.RELU)
    sketch.apply(BUILTIN.SVDF, [sketch.x, *constants, state], [sketch.y], options)
    return sketch


def dynamic_range(scales, dtype=np.int8):
    sketch = Sketch([1, 16], [1, 4])
    options = schema.FullyConnectedOptionsT(asymmetricQuantizeInputs=True)
    weights = sketch.bytes_with_scales([4, 16], scales, dtype)
    sketch.apply(BUILTIN.FULLY_CONNECTED, [sketch.x, weights, -1], [sketch.y], options)
    return sketch


def lookup():
    sketch = Sketch([1, 3], [1, 3])
    table = sketch.bytes_with_scales([5, 3], 1)
    row = sketch.tensor([1, 3], TYPES.INT8, quantization=sketch.graph.tensors[table].quantization)
    sketch.apply(BUILTIN.GATHER, [table, sketch.constant(np.array([2], np.int32))], [row], schema.GatherOptionsT())
    sketch.add(sketch.x, sketch.apply(BUILTIN.DEQUANTIZE, [row], [sketch.tensor([1, 3])]), sketch.y)
    return sketch


def run(interpreter, feed):
    for tensor in interpreter.get_input_details():
        interpreter.set_tensor(tensor["index"], feed[tensor["name"]])
    interpreter.invoke()
    return {tensor["name"]: interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()}


def compare(sketch):
    content = pack(sketch.model)
    try:
        stateless = with_explicit_state(with_float_weights(content))
    except BuildError as error:
        return {"refusal": str(error)}
    source = plain_interpreter(content)
    rewritten = plain_interpreter(stateless.content)
    source.allocate_tensors()
    rewritten.allocate_tensors()

    state = {each.name: each.first_value for each in stateless.state_inputs}
    errors = []
    for _ in range(6):
        given = {"t0": RANDOM.normal(size=source.get_input_details()[0]["shape"]).astype(np.float32)}
        if not state:
            source.reset_all_variables()
        expected = run(source, given)["t1"]
        found = run(rewritten, given | state)
        state = {name: found[each.output] for name, each in stateless.states.items()}
        errors.append(np.linalg.norm(found["t1"] - expected) / np.linalg.norm(expected))
    graph = schema.ModelT.InitFromPackedBuf(stateless.content).subgraphs[0]
    read = [graph.tensors[index] for operator in graph.operators for index in operator.inputs if index >= 0]
    return {
        "error": float(np.max(errors)),
        "initial": {name: each.initial for name, each in stateless.states.items()},
        "is_plain": all(each.type in (TYPES.FLOAT32, TYPES.INT32) and not each.isVariable for each in read),
    }


CASES = {
    "resource variables": resource_variables(),
    "lstm step": lstm([2, 1]),
    "lstm sequence": lstm([2, 3]),
    "lstm sequence by time": lstm([3, 2], time_major=True),
    "lstm step with peepholes": lstm([1, 1], peepholes=True),
    "rnn": rnn(),
    "svdf": svdf(),
    "one scale": dynamic_range(1),
    "a scale for each channel": dynamic_range(4),
    "labelled unsigned": dynamic_range(1, np.uint8),
    "lookup": lookup(),
}
print(json.dumps({name: compare(sketch) for name, sketch in CASES.items()}))
