"""Compiles the float model into one shared library, weights included."""

import traceback
from pathlib import Path
from typing import Any

import tvm
from tvm.target.codegen import llvm_is_valid_cpu

from toolchain.engine.worker import announce, warn
from toolchain.errors import BuildError, abbreviate, summarise
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.layout import TO_NHWC, transpose_input
from toolchain.records.artifact import Artifact, Software, TensorSpec
from toolchain.records.codec import Record
from toolchain.records.inherited import inherited
from toolchain.targets.tvm.boards import Board
from toolchain.targets.tvm.requests import Compile, Kernels
from toolchain.targets.tvm.workers.kernels.graph import fuse_kernels, import_graph, kernels_of
from toolchain.targets.tvm.workers.kernels.schedules import schedule_kernel
from toolchain.targets.tvm.workers.kernels.vectors import Vectors
from toolchain.targets.tvm.workers.linker import export_library
from toolchain.targets.tvm.workers.tuning.database import AGAIN, Database, replay
from toolchain.targets.workers.artifact import input_specs, output_specs, ship_tail

SIZED_BY_DATA = ("Compress", "Loop", "NonMaxSuppression", "NonZero", "Unique")


class Library(Record, kw_only=True):
    """What the file says of itself."""

    board: str
    machine: str
    precision: str
    tuned_kernels: int
    runtime: Software
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]


class LibraryArtifact(Artifact, Library, kw_only=True):
    pass


def compile_model(out: Path, request: Compile) -> str:
    contract = request.model.contract
    board = request.board
    name = request.name
    with target_of(board) as target:
        module = load_graph(request)
        tuned = 0
        if not board.has_gpu:  # TVM's own pipeline schedules a GPU's kernels
            module = fuse_kernels(module, Vectors.of(target))
            database = Database(board=board, path=request.database, name=request.database_name)
            tuned = _schedule(module, Vectors.of(target), database, request.database_name)
    announce("compiling")
    executable = tvm.compile(module, target)

    device = target.kind.name if board.has_gpu else "cpu"
    facts = Library(
        board=board.name,
        machine=board.machine,
        precision=request.precision,
        tuned_kernels=tuned,
        runtime=Software(
            name="tvm",
            version=tvm.__version__,
            extra={"device": device, "target": board.target, "cpu_flags": board.cpu_flags},
        ),
        inputs=input_specs(contract, source_layout=True),
        outputs=output_specs(contract),
    )
    library = out / "dist" / f"{name}.so"
    library.parent.mkdir()
    export_library(executable, library, {"type": "edgekiln", "schema": 1, **facts.to_json()})
    tail = ship_tail(library.parent, name, request.model.tail)
    LibraryArtifact(**inherited(facts, Library), file=library.name, float_mac_share=1.0, host_tail=tail).save(out)
    processor = target.kind.name if board.has_gpu else board.cpu.get("mcpu", board.machine)
    summary = f"{processor}, {library.stat().st_size / 1e6:.1f} MB"
    if tuned:
        summary += f", {tuned} kernels tuned"
    return summary


def _schedule(module: Any, vectors: Vectors, database: Database, name: str) -> int:
    """Schedules every kernel, and returns the number that the database had a schedule for."""
    tuned = 0
    for symbol, kernel in kernels_of(module).items():
        record = database.record_for(kernel)
        if record is None:
            schedule = schedule_kernel(kernel, vectors)
        else:
            schedule = replay(record, kernel)
            tuned += 1
        module[symbol] = schedule.mod["main"]
    if tuned < len(database):
        warn(f"{len(database) - tuned} of the {len(database)} kernels in {name} are not in this model. {AGAIN}")
    return tuned


def target_of(board: Board) -> Any:
    """Returns TVM's target for a board. It refuses a CPU that LLVM does not know."""
    cure = f"Correct tvm.custom.{board.name} in models.toml."
    try:
        # TVM would fall back on a generic CPU, and say so only in the log.
        known = "mcpu" not in board.cpu or llvm_is_valid_cpu(board.cpu["mcpu"], board.cpu["mtriple"])
        target = tvm.target.Target(dict(board.target), None if board.has_gpu else dict(board.cpu))
    except Exception as error:  # TVM raises whichever of Python's errors its C++ names
        raise BuildError(f"TVM refuses the target of {board.name}: {summarise(error)}", cure) from None
    if not known:
        raise BuildError(f"LLVM knows no CPU {board.cpu['mcpu']!r} for {board.cpu['mtriple']}.", cure)
    return target


def load_graph(request: Kernels) -> Any:
    """Imports the model into Relax, with the input layout that the source had."""
    announce("importing")
    graph = read_model(request.model.onnx)
    if any(node.op_type == "QuantizeLinear" for node in graph.graph.node):
        warn("The source is quantized, and TVM computes it in float. Its float original would be faster and better.")
    for each in request.model.contract.inputs:
        if each.channels_last:
            transpose_input(graph.graph, each.name, to=TO_NHWC)
    try:
        return import_graph(graph, request.precision)
    except Exception as error:
        traceback.print_exc()
        suspects = [f"{node.name} ({node.op_type})" for node in graph.graph.node if node.op_type in SIZED_BY_DATA]
        hint = f"\nThe size of a result depends on the data in {abbreviate(suspects)}." if suspects else ""
        raise BuildError(
            f"TVM cannot import the model: {summarise(error)}{hint}",
            "`cut` the model before that operator, and what follows it runs in onnxruntime.",
        ) from None
