"""Adds the state of a TFLite source to each stored row, where the source has no ONNX form."""

from pathlib import Path

from toolchain.data.workers.carrying import carrier_for
from toolchain.records.files import TFLITE
from toolchain.sources.workers.litert import TfliteModel
from toolchain.validate.state.requests import AddTfliteState
from toolchain.validate.state.workers.rows import write_with_state


def add_state(out: Path, request: AddTfliteState) -> str:
    contract = request.model.contract
    source = TfliteModel(request.model[TFLITE], contract)
    return write_with_state(out, request, contract, run=source, carrier=carrier_for(contract.inputs))
