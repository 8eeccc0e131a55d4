"""Where every quantization starts: the user's own choices, and Neural Compressor's ranges."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import onnx
from onnx import ModelProto

from toolchain.data.workers.feed import Feed
from toolchain.errors import BuildError, suggest
from toolchain.onnx_graph.cost import mac_share
from toolchain.onnx_graph.files import read_parts
from toolchain.onnx_graph.index import names_of, with_shapes
from toolchain.onnx_graph.rewrites.recurrent import unrolled
from toolchain.onnx_graph.rewrites.strides import with_short_strides
from toolchain.quantize.requests import Quantizing
from toolchain.quantize.workers.attention import attention_nodes
from toolchain.quantize.workers.calibration import Calibration
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.grids import Range
from toolchain.quantize.workers.recurrence import recurrence_nodes

# The share of multiply-adds that may stay in float, unless the user sets it.
USUAL_BUDGET = 0.2
TRANSFORMER_BUDGET = 0.48  # attention alone takes 0.3 of a transformer


def calibrated(request: Quantizing, feed: Feed) -> tuple[Candidate, Calibration]:
    """Calibrates here and now, for a quantization that no search will change."""
    floats, tail = _graph_of(request)
    calibration = Calibration(floats, feed)
    ranges = calibration.ranges(request.method or "minmax")
    return _candidate(request, floats, tail, ranges), calibration


def plain_candidate(request: Quantizing, ranges: Mapping[str, Range]) -> Candidate:
    """Gives the quantization with these ranges, before any remedy."""
    floats, tail = _graph_of(request)
    return _candidate(request, floats, tail, ranges)


def _graph_of(request: Quantizing) -> tuple[ModelProto, ModelProto | None]:
    head, tail = read_parts(request.model)
    floats = with_short_strides(with_shapes(head), request.scheme.longest_stride)
    # A streaming model's recurrent layers may be most of its work, which would otherwise stay in float.
    if not request.scheme.has_float or request.model.contract.state_outputs:
        floats = unrolled(floats)
    return floats, tail


def _candidate(
    request: Quantizing, floats: ModelProto, tail: ModelProto | None, ranges: Mapping[str, Range]
) -> Candidate:
    scheme = request.scheme
    float_nodes = _float_nodes(floats, scheme.float_ops, request.float_layers)
    if request.float_budget != 0 and scheme.float_attention:
        float_nodes |= attention_nodes(floats.graph)
    states = request.model.contract.state_outputs
    if request.float_budget != 0:
        float_nodes |= recurrence_nodes(floats.graph, states)
    encodings = Encodings.plain(floats.graph, ranges, scheme=scheme, float_nodes=float_nodes)
    return Candidate(
        floats=floats,
        encodings=replace(encodings, state_outputs=states),
        tail=tail,
        calibrators=dict.fromkeys(ranges, request.method or "minmax"),
    )


def float_budget(request: Quantizing, model: ModelProto) -> float:
    """Gives the share of multiply-adds that recovery may leave in float."""
    if request.float_budget is not None:
        return request.float_budget
    attention = attention_nodes(model.graph)
    share = mac_share((node for node in model.graph.node if node.name in attention), model.graph)
    return TRANSFORMER_BUDGET if share > USUAL_BUDGET / 2 else USUAL_BUDGET


def _float_nodes(model: ModelProto, op_types: Sequence[str], patterns: Sequence[str]) -> frozenset[str]:
    """Names the nodes that the user's `float_ops` and `float_layers` choose."""
    nodes = model.graph.node
    chosen = set()
    for op_type in op_types:
        if not any(onnx.defs.has(name) for name in (op_type, op_type.title())):
            known = {schema.name for schema in onnx.defs.get_all_schemas()}
            raise BuildError(
                f"`float_ops` in models.toml: {op_type!r} is no operator. {suggest(op_type, sorted(known))}"
            )
        chosen |= {node.name for node in nodes if node.op_type.lower() == op_type.lower()}
    for pattern in patterns:
        matched = {
            node.name for node in nodes for name in names_of(node) if name == pattern or fnmatchcase(name, pattern)
        }
        if not matched:
            names = [node.name for node in nodes]
            raise BuildError(f"`float_layers` in models.toml: no node is named {pattern!r}. {suggest(pattern, names)}")
        chosen |= matched
    return frozenset(chosen)
