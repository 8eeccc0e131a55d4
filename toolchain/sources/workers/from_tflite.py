"""Converts a float or quantized TFLite file to ONNX. Quantized tensors keep their scales, as Q/DQ."""

import struct
from dataclasses import replace
from pathlib import Path

import tf2onnx
from ai_edge_litert.interpreter import Interpreter
from onnx import GraphProto, ModelProto

from toolchain.board.arrays import Tensors
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, summarise
from toolchain.onnx_graph.index import attribute
from toolchain.records.files import NO_ONNX, TFLITE
from toolchain.records.source import Declared, Hints
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.constants import with_constants
from toolchain.sources.workers.converted import OPSET, save_converted
from toolchain.sources.workers.litert import is_full_integer, operators_of, plain_interpreter, signature_of
from toolchain.sources.workers.probe import FLOAT_TOLERANCE, QUANTIZED_TOLERANCE, Probe, probe_inputs
from toolchain.sources.workers.state import stream_inputs
from toolchain.sources.workers.tflite_metadata import tflite_metadata
from toolchain.sources.workers.tflite_repairs import repaired
from toolchain.sources.workers.tflite_state import Stateless, with_explicit_state
from toolchain.sources.workers.tflite_weights import with_float_weights

SSD_POSTPROCESSING = "TFLite_Detection_PostProcess"
# LiteRT and the flatbuffer reader raise these for a file that is damaged or has custom operators.
UNREADABLE = (ValueError, RuntimeError, struct.error, TypeError, IndexError)


def convert(out: Path, request: Convert) -> None:
    """Writes the ONNX form. A full-integer file is kept too, and then need have none."""
    announce("converting")
    title = request.main
    original = request.model[title].read_bytes()
    try:
        dense = repaired(original)
        floats = with_float_weights(dense)
        stateless = with_explicit_state(floats)
        source = plain_interpreter(floats, keep_tensors=True)
        probe = _observe(source, stateless, request.shapes)
        raw_detections = _before_postprocessing(source)
        if floats != original and not raw_detections:  # Near ties decide an SSD's answers.
            is_exact = floats == dense and not is_full_integer(source)
            _check_against_original(probe, original, FLOAT_TOLERANCE if is_exact else QUANTIZED_TOLERANCE)
        rewritten = source
        if stateless.content != floats:
            rewritten = plain_interpreter(stateless.content)
            for step in probe.stream:
                step.check(_run(rewritten, step.inputs), FLOAT_TOLERANCE, steps={})
    except UNREADABLE as error:
        raise BuildError(
            f"LiteRT cannot run {title}: {summarise(error)}", "Use a whole file that has only built-in operators."
        ) from None

    hints = Hints(
        declared=_declared_shapes(rewritten),
        cut=tuple(raw_detections),
        metadata=tflite_metadata(original),
        states=stateless.states,
    )
    is_kept = is_full_integer(rewritten)
    if is_kept:
        (out / TFLITE).write_bytes(stateless.content if stateless.content != floats else original)
        signature_of(rewritten, request.shapes, hints).save(out)
    probe = replace(probe, outputs=probe.outputs | raw_detections)
    try:
        converted = _to_onnx(stateless.content, title)
        save_converted(out, converted, inputs=list(probe.inputs), outputs=list(probe.outputs), probe=probe, hints=hints)
    except BuildError as error:
        if not is_kept:
            raise
        (out / NO_ONNX).write_text(str(error), encoding="utf-8")


def _observe(source: Interpreter, stateless: Stateless, shapes: Shapes) -> Probe:
    """Runs the source on seeded inputs. One that keeps state runs along a stream, and its variables are noted too."""
    values = _probe_for(source, shapes)
    if not stateless.state_inputs:
        return Probe(inputs=values, outputs=_run(source, values))
    steps = []
    present = {each.name: each.first_value for each in stateless.state_inputs}
    for given in stream_inputs(values, shapes):
        outputs = _run(source, given)
        steps.append(Probe(inputs=given | present, outputs=outputs))
        for each in stateless.state_inputs:
            present[each.name] = source.get_tensor(each.source_tensor)
            outputs[each.state.output] = present[each.name]
    return Probe.of_stream(steps)


def _check_against_original(probe: Probe, original: bytes, tolerance: float) -> None:
    """Checks the repairs and the float weights. XNNPACK can run the file as it came."""
    first = probe.stream[0]
    answers = _run(Interpreter(model_content=original), first.inputs)
    # Wider integers are classes or positions, which a near tie may change.
    values = {name: value for name, value in answers.items() if value.dtype.kind == "f" or value.itemsize == 1}
    if values:
        first.check(values, tolerance, steps={})


def _declared_shapes(interpreter: Interpreter) -> dict[str, Declared | None]:
    return {
        tensor["name"]: [int(size) if size > 0 else None for size in tensor["shape_signature"]]
        for tensor in interpreter.get_input_details()
    }


def _probe_for(interpreter: Interpreter, shapes: Shapes) -> Tensors:
    declared = _declared_shapes(interpreter)
    shapes.check_names(declared)
    dtypes = {tensor["name"]: tensor["dtype"] for tensor in interpreter.get_input_details()}
    noise = probe_inputs((name, shapes.close(name, shape, "nhwc"), dtypes[name]) for name, shape in declared.items())
    return with_constants(noise, shapes)


def _run(interpreter: Interpreter, values: Tensors) -> Tensors:
    inputs = interpreter.get_input_details()
    for tensor in inputs:
        if tuple(tensor["shape"]) != values[tensor["name"]].shape:
            interpreter.resize_tensor_input(tensor["index"], values[tensor["name"]].shape)
    interpreter.allocate_tensors()  # With no new shapes this does nothing, and so resets no variable.
    for tensor in inputs:
        interpreter.set_tensor(tensor["index"], values[tensor["name"]])
    interpreter.invoke()
    return {tensor["name"]: interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()}


def _to_onnx(content: bytes, title: str) -> ModelProto:
    path = Path("repaired.tflite")
    path.write_bytes(content)
    try:
        converted: ModelProto = tf2onnx.convert.from_tflite(str(path), opset=OPSET)[0]
    except Exception as error:  # It raises whatever its operator handlers do.
        raise BuildError(
            f"{title} cannot be converted to ONNX: {summarise(error)}", "Name the model that it was converted from."
        ) from None
    for node in converted.graph.node:
        if node.op_type == "Loop":
            _forget_shapes(attribute(node, "body"))
    return converted


def _forget_shapes(body: GraphProto) -> None:
    """Drops the shapes that tf2onnx notes in a loop's body. They are wrong where one loop reads another's result."""
    del body.value_info[:]
    for value in (*body.input[2:], *body.output[1:]):  # The counter and the condition are right.
        value.type.tensor_type.ClearField("shape")


def _before_postprocessing(interpreter: Interpreter) -> Tensors:
    """Returns an SSD's raw boxes and scores. No accelerator suppresses boxes, so the model is cut there."""
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    raw = {}
    for operator in operators_of(interpreter):
        if operator["op_name"] != SSD_POSTPROCESSING:
            continue
        for index in operator["inputs"][:2]:
            scale, zero_point = tensors[index]["quantization"]
            stored = interpreter.get_tensor(index).astype("float32")
            raw[tensors[index]["name"]] = (stored - zero_point) * (scale or 1)
    return raw
