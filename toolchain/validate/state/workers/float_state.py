"""Adds the float model's state to each stored row, for the steps that look at single rows, such as calibration."""

from pathlib import Path

from toolchain.data.workers.carrying import carrier_for
from toolchain.onnx_graph.runtime import Session
from toolchain.validate.state.requests import AddState
from toolchain.validate.state.workers.rows import write_with_state


def add_state(out: Path, request: AddState) -> str:
    model = request.model
    carrier = carrier_for(model.contract.inputs, model.tail)
    return write_with_state(out, request, model.contract, run=Session(model.onnx), carrier=carrier)
