"""Runs the validation samples in the toolkit's simulator.

The simulator cannot load an exported file, so the network is built again from the same inputs, up to the native
compiler.
"""

from itertools import islice
from pathlib import Path

import onnx

from toolchain.contract import Contract, Output
from toolchain.data.feed import Feed
from toolchain.data.records import Array, Records, Tensors, write_records
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.graphs.activations import warn_of_float16_overflow
from toolchain.targets.rknn.toolkit import build, call


def simulate(
    out: Path, model: Path, contract: Path, calibration: Path | None, samples: Path, chip: str, mode: str
) -> str:
    settled, records = Contract.read(contract), Records(samples)
    if mode == "float16":
        floats = onnx.load_model_from_string(model.read_bytes())
        warn_of_float16_overflow(floats, islice(Feed(samples, settled), 8), (node.name for node in floats.graph.node))
    rknn = build(model, settled, calibration, chip, mode, to_export=False)
    call(rknn.init_runtime)
    layouts = ["nhwc" if each.picture else "nchw" for each in settled.inputs]

    def run(record: Tensors) -> Tensors:
        values = call(rknn.inference, [record[each.name] for each in settled.inputs], data_format=list(layouts))
        return {each.name: _checked(value, each) for each, value in zip(settled.outputs, values, strict=True)}

    outputs = tracked(map(run, records), "simulating", len(records))
    write_records(out / "outputs.bin", [each.name for each in settled.outputs], len(records), outputs)
    return f"{len(records):,} samples in the simulator"


def _checked(value: Array, spec: Output) -> Array:
    if None not in spec.shape and list(value.shape) != (spec.shape or [1]) and value.size > 1:
        raise BuildError(f"The simulator gave {spec.name!r} the shape {list(value.shape)}, not {spec.shape}.")
    return (
        value.astype(spec.dtype)
        if None in spec.shape
        else value.reshape([size or 1 for size in spec.shape]).astype(spec.dtype)
    )
