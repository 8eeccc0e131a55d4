"""Runs an ONNX model on every sample, and stores its outputs."""

from pathlib import Path

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.data.records import write_records
from toolchain.engine.worker import tracked
from toolchain.graphs.layout import TO_NHWC
from toolchain.graphs.runtime import Session


def run_onnx(out: Path, model: Path, contract: Path, samples: Path, source_layout: bool) -> str:
    """`source_layout` is for a model that takes NHWC again wherever its source did."""
    settled = Contract.read(contract)
    session, feed = Session(model), Feed(samples, settled)
    moved = [each.name for each in settled.inputs if source_layout and each.channels_last]
    outputs = session.outputs_for(each | {name: each[name].transpose(TO_NHWC) for name in moved} for each in feed)
    write_records(out / "outputs.bin", session.outputs, len(feed), tracked(outputs, "running", len(feed)))
    return f"{len(feed):,} samples in onnxruntime"
