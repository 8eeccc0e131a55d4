"""Checks an import again, on real samples. On noise, many a model gives next to nothing."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import onnx

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.engine.files import write_json
from toolchain.graphs.runtime import Session
from toolchain.graphs.static import rounds_activations
from toolchain.sources.comparison import Comparison
from toolchain.sources.loading import load
from toolchain.sources.probe import Probe
from toolchain.sources.shapes import Shapes

SAMPLES = 3


def probe_import(
    out: Path,
    model: Mapping[str, Path],
    imported: Mapping[str, Path],
    contract: Path,
    samples: Path,
    main: str,
    shapes: dict[str, Any],
    outputs: list[str],
) -> str:
    """The import runs as the reference will, with onnxruntime's optimiser, and the source without it."""
    source = load(model, main, Shapes(**shapes), outputs)
    parts = {name: onnx.load_model_from_string(path.read_bytes()) for name, path in imported.items()}
    # Integer kernels round in their own way, which is for the gate to judge.
    optimize = not rounds_activations(source.model.graph)
    comparison = Comparison(source, parts["model.onnx"], parts.get("tail.onnx"), optimize=optimize)
    original = Session(source.model, optimize=False)
    feed = islice(Feed(samples, Contract.read(contract)), SAMPLES)
    errors = [comparison.check(Probe(inputs, original(inputs))) for inputs in feed]
    write_json(out / "probe.json", {"errors": errors})
    return f"within {max(errors):.0e} of the source on {len(errors)} samples"
