"""Runs a full-integer TFLite source on every sample, and stores its outputs as the reference."""

from pathlib import Path

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.data.records import write_records
from toolchain.engine.worker import tracked
from toolchain.sources.litert import TfliteModel


def run_tflite(out: Path, model: Path, contract: Path, samples: Path) -> str:
    settled = Contract.read(contract)
    source, feed = TfliteModel(model, settled), Feed(samples, settled)
    write_records(out / "outputs.bin", source.outputs, len(feed), tracked(map(source, feed), "running", len(feed)))
    return f"{len(feed):,} samples in LiteRT"
