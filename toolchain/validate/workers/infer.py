"""Runs an ONNX model on every sample, and stores its outputs."""

from pathlib import Path

from toolchain.data.workers.carrying import carrier_for
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.layout import TO_NHWC
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract
from toolchain.records.files import TAIL
from toolchain.validate.requests import RunOnnx
from toolchain.validate.workers.stored import store_outputs


def run_onnx(out: Path, request: RunOnnx) -> str:
    contract = Contract.read(request.contract)
    session = Session(request.model, plain=request.plain)
    samples = TensorFile(request.samples)
    moved = [each.name for each in contract.inputs if request.source_layout and each.channels_last]
    feed = Feed(request.samples, contract)
    inputs = (each | {name: each[name].transpose(TO_NHWC) for name in moved} for each in feed)
    carrier = carrier_for(contract.inputs, request.read_with.get(TAIL))
    outputs = carrier.along(session, inputs, samples.starts) if carrier.has_state else session.outputs_for(inputs)
    store_outputs(
        out,
        request,
        names=session.outputs,
        count=len(feed),
        outputs=tracked(outputs, "running", len(feed)),
        cuts=samples.cuts,
        recordings=samples.recordings,
        has_own_state=carrier.has_state,
    )
    return f"{len(feed):,} samples in onnxruntime"
