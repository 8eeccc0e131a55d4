"""All that a plugin imports. A name is imported when it is asked for, since a plan must not bring numpy into the doit
process, and a toolchain has no pydantic.
"""

import importlib
from pathlib import Path

from toolchain.engine.keys.code import imports_of

_LAZY = True
if not _LAZY:  # type checkers read these, and so do keys
    from toolchain.config.schema import TargetOptions
    from toolchain.data.nodes import LabelForm
    from toolchain.data.workers.labels.labelling import Found, Labelling
    from toolchain.data.workers.labels.reading import read_texts
    from toolchain.data.workers.tensor_file import TensorFile, write_tensors
    from toolchain.engine.environments import Environment
    from toolchain.engine.graph import Node, Result, Step, TaskId
    from toolchain.engine.step import Request, ToolRequest
    from toolchain.engine.tools import Tool
    from toolchain.engine.worker import tracked, warn
    from toolchain.errors import BuildError
    from toolchain.kinds.base import Kind
    from toolchain.kinds.workers.checks import Check
    from toolchain.kinds.workers.difference import Difference, Differences
    from toolchain.kinds.workers.loss import Loss
    from toolchain.kinds.workers.metric import Case, Measure, MetricInput
    from toolchain.kinds.workers.reader import OutputReader
    from toolchain.kinds.workers.verdict import Verdict
    from toolchain.kinds.workers.views import MIRRORED, Views
    from toolchain.onnx_graph.cost import float_mac_share
    from toolchain.quantize.choice import quantized
    from toolchain.quantize.nodes import Int8Options
    from toolchain.quantize.workers.cost_model import CostModel
    from toolchain.records.artifact import Artifact, RunInfo, Software, TensorSpec
    from toolchain.records.codec import Files, Record, Symbol
    from toolchain.records.cost import LayerCost, Pricing, Timing
    from toolchain.records.explanation import Disagreement
    from toolchain.records.files import ModelFiles
    from toolchain.records.reading import Decoder
    from toolchain.records.scheme import PORTABLE, QuantScheme
    from toolchain.sources.environments import BASE
    from toolchain.sources.requests import CompiledFormat
    from toolchain.targets.base import Target, Variant, one_by_one
    from toolchain.targets.groups import CompilerOptions, add_compilation, grouped
    from toolchain.targets.requests import CompileGroup, RunSamples
    from toolchain.targets.ways_out import WayOut, by_recovery
    from toolchain.targets.workers.artifact import input_specs, output_specs, ship_tail
    from toolchain.targets.workers.groups import share_folder
    from toolchain.targets.workers.host import run_on_host
    from toolchain.validate.model import ModelGraph

_HOMES = {name: module for module, _, name in (each.rpartition(".") for each in imports_of(Path(__file__)))}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"{__name__} has no {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
