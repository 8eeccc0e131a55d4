"""Runs an ONNX model on every sample, and stores its outputs."""

from pathlib import Path

from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import tracked
from toolchain.onnx_graph.layout import TO_NHWC
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract
from toolchain.validate.requests import RunOnnx
from toolchain.validate.workers.stored import store_outputs


def run_onnx(out: Path, request: RunOnnx) -> str:
    contract = Contract.read(request.contract)
    session = Session(request.model, plain=request.plain)
    feed = Feed(request.samples, contract)
    moved = [each.name for each in contract.inputs if request.source_layout and each.channels_last]
    inputs = (each | {name: each[name].transpose(TO_NHWC) for name in moved} for each in feed)
    outputs = tracked(session.outputs_for(inputs), "running", len(feed))
    cuts = TensorFile(request.samples).cuts
    store_outputs(out, request, names=session.outputs, count=len(feed), outputs=outputs, cuts=cuts)
    return f"{len(feed):,} samples in onnxruntime"
