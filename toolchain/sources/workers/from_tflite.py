"""Converts a float or quantized TFLite file to ONNX. Quantized tensors keep their scales, as Q/DQ."""

import shutil
import struct
from dataclasses import replace
from pathlib import Path

import tf2onnx
from ai_edge_litert.interpreter import Interpreter
from onnx import ModelProto

from toolchain.board.arrays import Tensors
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, summarise
from toolchain.records.files import NO_ONNX, TFLITE
from toolchain.records.source import Declared, Hints
from toolchain.sources.metadata import leading_classes
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.converted import OPSET, save_converted
from toolchain.sources.workers.litert import is_full_integer, operators_of, plain_interpreter, signature_of
from toolchain.sources.workers.probe import QUANTIZED_TOLERANCE, Probe, probe_inputs
from toolchain.sources.workers.tflite_metadata import tflite_metadata
from toolchain.sources.workers.tflite_repairs import repaired
from toolchain.sources.workers.tflite_state import refuse_state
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
        refuse_state(original)
        dense = repaired(original)
        content = with_float_weights(dense)
        interpreter = plain_interpreter(content, keep_tensors=True)
        declared = _declared_shapes(interpreter)
        values = _probe_for(interpreter, request.shapes)
        answers = _run(interpreter, values)
        if content != dense:  # The original rounds its activations, so it can only be near.
            rounded = Probe(inputs=values, outputs=_run(Interpreter(model_content=original), values))
            rounded.check(answers, QUANTIZED_TOLERANCE, steps={})
        elif content != original:  # XNNPACK can run the original, so the repair is checked too.
            answers = _run(Interpreter(model_content=original), values)
    except UNREADABLE as error:
        raise BuildError(
            f"LiteRT cannot run {title}: {summarise(error)}", "Use a whole file that has only built-in operators."
        ) from None

    raw_detections = _before_postprocessing(interpreter)
    probe = Probe(inputs=values, outputs=answers | raw_detections)
    noted = tflite_metadata(original)
    is_kept = is_full_integer(interpreter)
    if is_kept:
        shutil.copyfile(request.model[title], out / TFLITE)
        signature = signature_of(interpreter, request.shapes, declared)
        replace(signature, task=noted.task if noted else None, classes=leading_classes(noted), metadata=noted).save(out)
    try:
        save_converted(
            out,
            _to_onnx(content, title),
            inputs=list(probe.inputs),
            outputs=list(probe.outputs),
            probe=probe,
            hints=Hints(declared=declared, cut=tuple(raw_detections), metadata=noted),
        )
    except BuildError as error:
        if not is_kept:
            raise
        (out / NO_ONNX).write_text(str(error), encoding="utf-8")


def _declared_shapes(interpreter: Interpreter) -> dict[str, Declared | None]:
    return {
        tensor["name"]: [int(size) if size > 0 else None for size in tensor["shape_signature"]]
        for tensor in interpreter.get_input_details()
    }


def _probe_for(interpreter: Interpreter, shapes: Shapes) -> Tensors:
    declared = _declared_shapes(interpreter)
    shapes.check_names(declared)
    dtypes = {tensor["name"]: tensor["dtype"] for tensor in interpreter.get_input_details()}
    return probe_inputs((name, shapes.close(name, shape, "nhwc"), dtypes[name]) for name, shape in declared.items())


def _run(interpreter: Interpreter, values: Tensors) -> Tensors:
    inputs = interpreter.get_input_details()
    for tensor in inputs:
        interpreter.resize_tensor_input(tensor["index"], values[tensor["name"]].shape)
    interpreter.allocate_tensors()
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
    return converted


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
