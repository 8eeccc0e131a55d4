"""Converts a float or quantized TFLite file to ONNX. Quantized tensors keep their scales, as Q/DQ."""

import shutil
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import tf2onnx
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from toolchain.board.arrays import Tensors
from toolchain.engine.worker import announce
from toolchain.errors import BuildError, summarise
from toolchain.records.files import NO_ONNX, TFLITE
from toolchain.records.source import Declared, Hints
from toolchain.sources.metadata import leading_classes
from toolchain.sources.requests import Convert
from toolchain.sources.workers.from_tensorflow import OPSET, save
from toolchain.sources.workers.litert import is_full_integer, signature_of
from toolchain.sources.workers.probe import Probe, probe_inputs
from toolchain.sources.workers.tflite_metadata import tflite_metadata
from toolchain.sources.workers.tflite_repairs import repaired
from toolchain.sources.workers.tflite_state import refuse_state

SSD_POSTPROCESSING = "TFLite_Detection_PostProcess"


def convert(out: Path, request: Convert) -> None:
    announce("converting")
    model = request.model
    main = request.main
    sizes = request.shapes
    path = Path("repaired.tflite")
    original = model[main].read_bytes()
    try:
        refuse_state(original)
        path.write_bytes(repaired(original))
        interpreter = Interpreter(
            model_content=path.read_bytes(),
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
        inputs = interpreter.get_input_details()
        sizes.check_names(each["name"] for each in inputs)
        declared: dict[str, Declared | None] = {
            each["name"]: [int(size) if size > 0 else None for size in each["shape_signature"]] for each in inputs
        }
        values = probe_inputs(
            (each["name"], sizes.close(each["name"], declared[each["name"]], "nhwc"), each["dtype"]) for each in inputs
        )
        answers = _answers(interpreter, values)
        if path.read_bytes() != original:  # XNNPACK runs what was repaired, so the repair is checked too
            answers = _answers(Interpreter(model_content=original), values)
    except (ValueError, RuntimeError, struct.error, TypeError, IndexError) as error:
        raise BuildError(
            f"LiteRT cannot run {main}: {summarise(error)}", "Use a whole file that has only built-in operators."
        ) from None

    raw = _before_postprocessing(interpreter)
    noted = tflite_metadata(original)
    answers |= raw
    if kept := is_full_integer(interpreter):
        shutil.copyfile(model[main], out / TFLITE)
        facts = signature_of(interpreter, sizes, declared)
        replace(facts, task=noted.task if noted else None, classes=leading_classes(noted), metadata=noted).save(out)
    try:
        hints = Hints(declared, cut=tuple(raw), metadata=noted)
        save(out, _to_onnx(path, main), Probe(values, answers), hints, (list(values), list(answers)))
    except BuildError as error:
        if not kept:
            raise
        (out / NO_ONNX).write_text(str(error), encoding="utf-8")


def _answers(interpreter: Any, values: Tensors) -> Tensors:
    inputs = interpreter.get_input_details()
    for each in inputs:
        interpreter.resize_tensor_input(each["index"], values[each["name"]].shape)
    interpreter.allocate_tensors()
    for each in inputs:
        interpreter.set_tensor(each["index"], values[each["name"]])
    interpreter.invoke()
    return {each["name"]: interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()}


def _to_onnx(path: Path, title: str) -> Any:
    try:
        return tf2onnx.convert.from_tflite(str(path), opset=OPSET)[0]
    except Exception as error:  # it raises whatever its operator handlers do
        raise BuildError(
            f"{title} cannot be converted to ONNX: {summarise(error)}", "Name the model that it was converted from."
        ) from None


def _before_postprocessing(interpreter: Any) -> Tensors:
    """An SSD's raw boxes and scores. No accelerator suppresses boxes, so the model is cut there."""
    details = {each["index"]: each for each in interpreter.get_tensor_details()}
    operators = [each for each in interpreter._get_ops_details() if each["op_name"] == SSD_POSTPROCESSING]
    raw = {}
    for tensor in (tensor for operator in operators for tensor in operator["inputs"][:2]):
        scale, zero_point = details[tensor]["quantization"]
        raw[details[tensor]["name"]] = (interpreter.get_tensor(tensor).astype("float32") - zero_point) * (scale or 1)
    return raw
