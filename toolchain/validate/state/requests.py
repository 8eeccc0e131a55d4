"""The arguments of the steps that concern a model's state."""

from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.files import ModelFiles


class CheckState(Request, worker=".workers.evident:check_state"):
    model: ModelFiles  # signature.json, and model.onnx if the source has an ONNX form
    samples: Path
    name: str


class AddingState(Request):
    samples: Path
    index: Path
    name: str


class AddState(AddingState, worker=".workers.float_state:add_state"):
    model: ModelFiles  # contract.json and model.onnx, with any tail.onnx


class AddTfliteState(AddingState, worker=".workers.tflite_state:add_state"):
    model: ModelFiles  # contract.json, and a source that has no ONNX form
