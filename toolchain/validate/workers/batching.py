"""Gives a model of batch 1 a larger batch, and proves that each sample still gets its own answer."""

from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, numpy_helper

from toolchain.data.workers.feed import Feed
from toolchain.engine.files import copy_files
from toolchain.engine.worker import warn
from toolchain.errors import summarise
from toolchain.onnx_graph.files import read_model, write_parts
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract
from toolchain.records.files import ENCODINGS
from toolchain.validate.requests import Enlarge

SHAPE_INPUTS = {"Reshape": 1, "Expand": 1, "Resize": 3}  # where an operator may have the batch written out
TOLERANCE = 0.01  # of the outputs' mean size: another kernel may round an int8 value the other way


def enlarge(out: Path, request: Enlarge) -> str:
    """Writes the model with a larger batch. One that resists is handed on as it is, and its requests are queued."""
    model = request.model
    contract = request.model.contract
    name = request.name
    batch = request.batch
    copy_files(model, out)
    try:
        shapes = [each.shape for each in contract.inputs] + [each.shape for each in contract.outputs]
        if any(shape[:1] != [1] for shape in shapes):
            raise ValueError("not every input and output starts with a dimension of 1")
        larger = onnx.shape_inference.infer_shapes(_with_batch(read_model(model.onnx), batch), strict_mode=True)
        _check(model.onnx, larger, Feed(request.samples, contract), batch)
    except Exception as error:  # onnx and onnxruntime have many kinds, and no common one
        print(summarise(error))
        warn(f"The graph of {name} only works for one sample, so its batches are queued, one call for each sample.")
        return "stays at batch 1"
    inputs = [replace(each, shape=[batch, *each.shape[1:]]) for each in contract.inputs]
    write_parts(out, larger, None, Contract(inputs=inputs, outputs=[]))
    if ENCODINGS in model:
        # The encodings hold for any batch. Their float graph is stored without some weights, so it borrows its shapes.
        encoded = _with_batch(read_model(model[ENCODINGS]), batch)
        computed = {name for node in encoded.graph.node for name in node.output}
        encoded.graph.value_info.extend(each for each in larger.graph.value_info if each.name in computed)
        (out / ENCODINGS).write_bytes(encoded.SerializeToString())
    return f"batch {batch}"


def _with_batch(model: ModelProto, batch: int) -> ModelProto:
    graph = model.graph
    constants = {each.name: each for each in graph.initializer}
    batched = {each.name for each in graph.input} - constants.keys()
    fed_inputs = [each for each in graph.input if each.name in batched]
    for value in [*fed_inputs, *graph.output]:
        value.type.tensor_type.shape.dim[0].dim_value = batch
    for node in graph.node:
        if batched.isdisjoint(node.input):
            continue
        batched.update(node.output)
        position = SHAPE_INPUTS.get(node.op_type)
        if position is not None and position < len(node.input) and node.input[position] in constants:
            shape = numpy_helper.to_array(constants[node.input[position]]).copy()
            if shape.size and shape[0] == 1:
                shape[0] = batch
                node.input[position] = f"{node.output[0]}_batch_shape"  # others may share the old one
                graph.initializer.append(numpy_helper.from_array(shape, node.input[position]))
    del graph.value_info[:]
    return model


def _check(single: Path, larger: ModelProto, feed: Feed, batch: int) -> None:
    """Raises a ValueError unless a batch of samples gets the answers that each gets alone."""
    samples = list(islice(cycle(feed), batch))
    session = Session(single)
    answers = [session(sample) for sample in samples]
    together = Session(larger)({name: np.concatenate([each[name] for each in samples]) for name in samples[0]})
    for name, values in together.items():
        expected = np.concatenate([each[name] for each in answers]).astype(np.float64)
        allowed_error = TOLERANCE * np.abs(expected).mean()
        is_close = values.shape == expected.shape and np.abs(values - expected).mean() <= allowed_error
        if not is_close:
            raise ValueError(f"the output {name} differs in a batch")
