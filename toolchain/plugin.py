"""All that a plugin imports.

A name is imported only when it is asked for. A plan must not bring numpy into the doit process, and a worker's
toolchain may lack pydantic or onnxruntime.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolchain.board.state import Carrier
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

_MODULES = {
    "add_compilation": "toolchain.targets.groups",
    "Artifact": "toolchain.records.artifact",
    "BASE": "toolchain.sources.environments",
    "BuildError": "toolchain.errors",
    "by_recovery": "toolchain.targets.ways_out",
    "Carrier": "toolchain.board.state",
    "Case": "toolchain.kinds.workers.metric",
    "Check": "toolchain.kinds.workers.checks",
    "CompiledFormat": "toolchain.sources.requests",
    "CompileGroup": "toolchain.targets.requests",
    "CompilerOptions": "toolchain.targets.groups",
    "CostModel": "toolchain.quantize.workers.cost_model",
    "Decoder": "toolchain.records.reading",
    "Difference": "toolchain.kinds.workers.difference",
    "Differences": "toolchain.kinds.workers.difference",
    "Disagreement": "toolchain.records.explanation",
    "Environment": "toolchain.engine.environments",
    "Files": "toolchain.records.codec",
    "float_mac_share": "toolchain.onnx_graph.cost",
    "Found": "toolchain.data.workers.labels.labelling",
    "grouped": "toolchain.targets.groups",
    "input_specs": "toolchain.targets.workers.artifact",
    "Int8Options": "toolchain.quantize.nodes",
    "Kind": "toolchain.kinds.base",
    "LabelForm": "toolchain.data.nodes",
    "Labelling": "toolchain.data.workers.labels.labelling",
    "LayerCost": "toolchain.records.cost",
    "Loss": "toolchain.kinds.workers.loss",
    "Measure": "toolchain.kinds.workers.metric",
    "MetricInput": "toolchain.kinds.workers.metric",
    "MIRRORED": "toolchain.kinds.workers.views",
    "ModelFiles": "toolchain.records.files",
    "ModelGraph": "toolchain.validate.model",
    "Node": "toolchain.engine.graph",
    "one_by_one": "toolchain.targets.base",
    "output_specs": "toolchain.targets.workers.artifact",
    "OutputReader": "toolchain.kinds.workers.reader",
    "PORTABLE": "toolchain.records.scheme",
    "Pricing": "toolchain.records.cost",
    "quantized": "toolchain.quantize.choice",
    "QuantScheme": "toolchain.records.scheme",
    "read_texts": "toolchain.data.workers.labels.reading",
    "Record": "toolchain.records.codec",
    "Request": "toolchain.engine.step",
    "Result": "toolchain.engine.graph",
    "run_on_host": "toolchain.targets.workers.host",
    "RunInfo": "toolchain.records.artifact",
    "RunSamples": "toolchain.targets.requests",
    "share_folder": "toolchain.targets.workers.groups",
    "ship_tail": "toolchain.targets.workers.artifact",
    "Software": "toolchain.records.artifact",
    "Step": "toolchain.engine.graph",
    "Symbol": "toolchain.records.codec",
    "Target": "toolchain.targets.base",
    "TargetOptions": "toolchain.config.schema",
    "TaskId": "toolchain.engine.graph",
    "TensorFile": "toolchain.data.workers.tensor_file",
    "TensorSpec": "toolchain.records.artifact",
    "Timing": "toolchain.records.cost",
    "Tool": "toolchain.engine.tools",
    "ToolRequest": "toolchain.engine.step",
    "tracked": "toolchain.engine.worker",
    "Variant": "toolchain.targets.base",
    "Verdict": "toolchain.kinds.workers.verdict",
    "Views": "toolchain.kinds.workers.views",
    "warn": "toolchain.engine.worker",
    "WayOut": "toolchain.targets.ways_out",
    "write_tensors": "toolchain.data.workers.tensor_file",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"{__name__} has no {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
