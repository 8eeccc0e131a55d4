"""Checks an import again, on real samples. On noise, many a model gives next to nothing."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from toolchain.board.host_spectrogram import HostSpectrogram
from toolchain.data.workers.feed import Feed
from toolchain.engine.files import write_json
from toolchain.onnx_graph.files import read_parts
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import rounds_activations
from toolchain.records.files import SPECTROGRAM
from toolchain.sources.workers.comparison import Comparison
from toolchain.sources.workers.loading import load
from toolchain.sources.workers.probe import Probe
from toolchain.validate.requests import ProbeImport

PROBED_SAMPLES = 3


def probe_import(out: Path, request: ProbeImport) -> str:
    """Compares the imported graph with its source on the first samples.

    The import runs as the reference will, with onnxruntime's optimiser, and the source without it.
    """
    source = load(request)
    # Integer kernels round in their own way, which is for the gate to judge.
    optimize = not rounds_activations(source.model.graph)
    model, tail = read_parts(request.imported)
    on_host = HostSpectrogram.read(request.imported[SPECTROGRAM]) if request.fed_samples else None
    comparison = Comparison(source=source, head=model, tail=tail, spectrogram=on_host, optimize=optimize)
    original = Session(source.model, optimize=False)
    feed = list(islice(Feed(request.samples, request.imported.contract), PROBED_SAMPLES))
    if request.fed_samples:
        contract = request.imported.contract
        fed = replace(contract, inputs=[each for each in contract.fed_inputs or () if not each.state])
        feed = [with_state | own for with_state, own in zip(feed, Feed(request.fed_samples, fed), strict=False)]
    # The import has dropped any input that no output depends on, and the source must still be given it.
    feed = [source.probe.inputs | inputs for inputs in feed]
    errors = [comparison.check(Probe(inputs, original(inputs))) for inputs in feed]
    write_json(out / "probe.json", {"errors": errors})
    return f"within {max(errors):.0e} of the source on {len(errors)} samples"
