"""Runs a full-integer TFLite source on every sample, and stores its outputs as the reference."""

from pathlib import Path

from toolchain.data.workers.carrying import carrier_for
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import tracked
from toolchain.records.files import TFLITE
from toolchain.sources.workers.litert import TfliteModel
from toolchain.validate.requests import RunTflite
from toolchain.validate.workers.stored import store_outputs


def run_tflite(out: Path, request: RunTflite) -> str:
    contract = request.model.contract
    source = TfliteModel(request.model[TFLITE], contract)
    feed = Feed(request.samples, contract)
    samples = TensorFile(request.samples)
    carrier = carrier_for(contract.inputs)
    store_outputs(
        out,
        request,
        names=source.outputs,
        count=len(feed),
        outputs=tracked(carrier.along(source, feed, samples.starts), "running", len(feed)),
        cuts=samples.cuts,
        recordings=samples.recordings,
        has_own_state=carrier.has_state,
    )
    return f"{len(feed):,} samples in LiteRT"
