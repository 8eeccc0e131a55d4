"""Compiles the float model into one shared library, weights included."""

import traceback
from pathlib import Path
from typing import Any

import onnx
import tvm
from tvm.target.codegen import llvm_is_valid_cpu

from toolchain.contract import Contract
from toolchain.engine.files import write_json
from toolchain.engine.worker import announce, gist, warn
from toolchain.errors import BuildError, some
from toolchain.graphs.layout import TO_NHWC, transpose_input
from toolchain.targets.interface import add_tail, describe_image, describe_outputs
from toolchain.targets.tvm.boards import Board
from toolchain.targets.tvm.kernels.graph import fuse_kernels, import_graph, kernels_of
from toolchain.targets.tvm.kernels.schedules import schedule_kernel
from toolchain.targets.tvm.kernels.vectors import Vectors
from toolchain.targets.tvm.linker import export_library
from toolchain.targets.tvm.tuning.database import AGAIN, Database, replay

SIZED_BY_DATA = ("Compress", "Loop", "NonMaxSuppression", "NonZero", "Unique")


def compile_model(
    out: Path,
    model: Path,
    contract: Path,
    tail: Path | None,
    database: Path | None,
    database_name: str,
    name: str,
    board: dict[str, Any],
    precision: str,
) -> str:
    settled, chosen = Contract.read(contract), Board(**board)
    with target_of(chosen) as target:
        module, tuned = load_graph(model, settled, precision), 0
        if not chosen.has_gpu:  # for which TVM's own pipeline has rules
            module = fuse_kernels(module, Vectors.of(target))
            tuned = _schedule(module, Vectors.of(target), Database(chosen, database, database_name), database_name)
    announce("compiling")
    executable = tvm.compile(module, target)

    inputs = [
        {"name": each.name, "shape": each.source_shape, "dtype": each.dtype}
        | ({"layout": "NHWC" if each.channels_last else "NCHW"} if each.picture or each.channels_last else {})
        | describe_image(each, baked_in=False)
        for each in settled.inputs
    ]
    facts = {
        "board": chosen.name,
        "machine": chosen.machine,
        "precision": precision,
        "tuned_kernels": tuned,
        "runtime": {
            "name": "tvm",
            "version": tvm.__version__,
            "device": target.kind.name if chosen.has_gpu else "cpu",
            "target": chosen.target,
            "cpu_flags": chosen.cpu_flags,
        },
        "inputs": inputs,
        "outputs": describe_outputs(settled),
    }
    library = out / "dist" / f"{name}.so"
    library.parent.mkdir()
    export_library(executable, library, {"type": "edgekiln", "schema": 1, **facts})
    artifact = {"file": library.name, "float_mac_share": 1.0, **facts, **add_tail(library.parent, name, tail)}
    write_json(out / "artifact.json", artifact)
    code = target.kind.name if chosen.has_gpu else chosen.cpu.get("mcpu", chosen.machine)
    return f"{code}, {library.stat().st_size / 1e6:.1f} MB" + (f", {tuned} kernels tuned" if tuned else "")


def _schedule(module: Any, vectors: Vectors, database: Database, name: str) -> int:
    """Gives the number of kernels that the database had a schedule for."""
    tuned = 0
    for symbol, kernel in kernels_of(module).items():
        record = database.record_for(kernel)
        schedule = schedule_kernel(kernel, vectors) if record is None else replay(record, kernel)
        module[symbol] = schedule.mod["main"]
        tuned += record is not None
    if tuned < len(database):
        warn(f"{len(database) - tuned} of the {len(database)} kernels in {name} are not in this model. {AGAIN}")
    return tuned


def target_of(board: Board) -> Any:
    cure = f"Correct tvm.custom.{board.name} in models.toml."
    try:
        # TVM would fall back on a generic CPU, and say so only in the log.
        known = "mcpu" not in board.cpu or llvm_is_valid_cpu(board.cpu["mcpu"], board.cpu["mtriple"])
        target = tvm.target.Target(dict(board.target), None if board.has_gpu else dict(board.cpu))
    except Exception as error:  # TVM raises whichever of Python's errors its C++ names
        raise BuildError(f"TVM refuses the target of {board.name}: {gist(error)}", cure) from None
    if not known:
        raise BuildError(f"LLVM knows no CPU {board.cpu['mcpu']!r} for {board.cpu['mtriple']}.", cure)
    return target


def load_graph(model: Path, contract: Contract, precision: str) -> Any:
    """With the input layout that the source had."""
    announce("importing")
    graph = onnx.load_model_from_string(model.read_bytes())
    if any(node.op_type == "QuantizeLinear" for node in graph.graph.node):
        warn("The source is quantized, and TVM computes it in float. Its float original would be faster and better.")
    for each in contract.inputs:
        if each.channels_last:
            transpose_input(graph.graph, each.name, to=TO_NHWC)
    try:
        return import_graph(graph, precision)
    except Exception as error:
        traceback.print_exc()
        suspects = [f"{node.name} ({node.op_type})" for node in graph.graph.node if node.op_type in SIZED_BY_DATA]
        hint = f"\nThe size of a result depends on the data in {some(suspects)}." if suspects else ""
        raise BuildError(
            f"TVM cannot import the model: {gist(error)}{hint}",
            "`cut` the model before that operator, and what follows it runs in onnxruntime.",
        ) from None
