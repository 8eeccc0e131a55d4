"""Holds the plain file to the int8 graph that it was converted from."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import onnx

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.data.records import Records
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import warn
from toolchain.targets.parity import Parting, first_parting


def compare(out: Path, int8: Mapping[str, Path], samples: Path, run: Mapping[str, Path]) -> str:
    parting = _parting(int8, samples, run, {})
    write_json(out / "parted.json", parting is not None)
    return "it parts from its int8 graph" if parting else "within rounding of its int8 graph"


def locate(
    out: Path, int8: Mapping[str, Path], samples: Path, run: Mapping[str, Path], trace: Mapping[str, Path], name: str
) -> str:
    parting = _parting(int8, samples, run, trace)
    (out / "parting.txt").write_text(str(parting), encoding="utf-8")
    warn(
        f"The TFLite file of {name} parts from its int8 graph at {parting}. The gate judges the file as it is. "
        "To avoid that node, `cut` the model before it."
    )
    return f"from {parting and parting.layer} on"


def _parting(
    int8: Mapping[str, Path], samples: Path, run: Mapping[str, Path], trace: Mapping[str, Path]
) -> Parting | None:
    trace = trace if "outputs.bin" in trace else {}
    outputs = list(Records(run["outputs.bin"]))
    feed = list(islice(Feed(samples, Contract.read(int8["contract.json"])), len(outputs)))
    steps = (read_json(trace["steps.json"]) if trace else {}) | read_json(run["steps.json"])
    graph = onnx.load_model_from_string(int8["model.onnx"].read_bytes())
    return first_parting(graph, feed, outputs, lambda: list(Records(trace["outputs.bin"])) if trace else [], steps)
