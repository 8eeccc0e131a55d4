"""Drives rknn-toolkit2 as far as a built network, which can then be exported or simulated."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rknn.api import RKNN

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json
from toolchain.errors import BuildError
from toolchain.quantize.workers.exporting import Exportable
from toolchain.quantize.workers.unpacking import ROUNDING, unpack, unrounded
from toolchain.records.contract import Contract, Input, Output
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.requests import Approach
from toolchain.targets.rknn.workers import hybrid, patches
from toolchain.targets.rknn.workers.matching import TensorMatcher
from toolchain.targets.rknn.workers.network import Network
from toolchain.targets.rknn.workers.ranges import Ranges
from toolchain.targets.workers.isolation import AttemptError, printed

NATIVE_LOG = Path("native.log")
MODEL = Path("model.onnx")
DATASET = Path("dataset.txt")
# Rules that change values, and the operators on which they would.
WRONG_REWRITES = {
    "convert_maxpool_to_maxpool_tile": {"MaxPool"},  # takes any window that is larger than its map for a global one
    "fuse_pad_into_maxpool": {"Pad", "MaxPool"},  # forgets the zeros. Import has fused those that make no difference
}
UNSCALED_REWRITE = "fuse_concat_conv"  # in a QDQ graph it makes tensors that have no scale, which then run in float16
# These fold a float scale or offset back into the int8 layer before it, in each form that a dense layer takes.
UNSMOOTHING_REWRITES = (
    "fuse_mul_into_gemm",
    "fuse_add_into_gemm",
    "fuse_exmatmul_mul",
    "fuse_exmatmul_add",
    "fuse_mul_into_conv",
    "fuse_add_into_conv",
    "fuse_bn_into_conv",
)
REWRITE = re.compile(r"^D +(\w+): remove node = (\[.*?\])(?:, add node|$)", re.MULTILINE)
ALGORITHMS = {"kl": "kl_divergence", "mmse": "mmse"}


class Built:
    """A network in the toolkit. It leaves its files in the working folder, and if `to_export`, NATIVE_LOG."""

    def __init__(self, network: Network, approach: Approach, *, to_export: bool) -> None:
        if to_export:
            patches.compile_apart(NATIVE_LOG)
        else:
            patches.compile_nothing()
        patches.keep_to_one_thread()
        self._contract = network.contract
        self._rknn = _by_hybrid(network, approach) if approach.route == "hybrid" else _directly(network, approach)
        self._started = False

    def export(self, path: Path) -> None:
        _call(self._rknn.export_rknn, str(path))

    def simulate(self, record: Tensors) -> Tensors:
        """Returns the simulator's outputs for one stored sample."""
        if not self._started:
            _call(self._rknn.init_runtime)
            self._started = True
        inputs = self._contract.inputs
        outputs = self._contract.outputs
        layouts = ["nhwc" if each.picture else "nchw" for each in inputs]
        values = _call(self._rknn.inference, [record[each.name] for each in inputs], data_format=layouts)
        return {each.name: _shaped(value, each) for each, value in zip(outputs, values, strict=True)}

    def trace(self, record: Tensors, tensors: Iterable[str]) -> Tensors:
        """Returns the values of those of these inner tensors that the simulator still has."""
        try:
            _call(self._rknn.accuracy_analysis, _save(record, self._contract, "traced"), "trace")
        except AttemptError:  # as for any QDQ graph, in 2.3.2
            return {}
        rows = (line.split() for line in Path("trace/map_name_to_file.txt").read_text().splitlines())
        files = {row[0]: Path("trace/simulator/npy", row[1]).with_suffix(".npy") for row in rows if len(row) == 2}
        return {name: np.load(files[name]) for name in tensors if name in files and files[name].exists()}


def _directly(network: Network, approach: Approach) -> Any:
    graph = network.graph
    if approach.route == "qdq":
        graph = network.for_qdq_reader()
    elif approach.route == "float16" and any(node.op_type in ROUNDING for node in graph.graph.node):
        graph = unpack(unrounded(graph)).floats
    MODEL.write_bytes(graph.SerializeToString())
    rknn = _loaded(network, approach)
    calibrates = approach.route not in ("qdq", "float16")
    _call(rknn.build, do_quantization=calibrates, dataset=_dataset(network) if calibrates else None)
    return rknn


def _by_hybrid(network: Network, approach: Approach) -> Any:
    if hybrid.FUSED in network.fused and network.fused_by == approach:
        hybrid.take_up(network.fused, network.chip)
    else:
        write_fused(network, approach)
    patches.keep_table_in_json()
    rknn = RKNN(verbose=False)
    _call(rknn.hybrid_quantization_step2, *hybrid.FILES)
    return rknn


def write_fused(network: Network, approach: Approach) -> None:
    """Writes the hybrid route's files, with our ranges in them."""
    assert network.samples and network.extremes
    patches.keep_to_one_thread()
    patches.keep_table_in_json()
    patches.skip_surveys(network.config)
    model = network.model
    MODEL.write_bytes(model.floats.SerializeToString())
    _call(_loaded(network, approach).hybrid_quantization_step1, _dataset(network))
    integer_nodes = model.encodings.integer_nodes.difference(approach.float_nodes)
    matching = hybrid.impose(
        model,
        Ranges(model, read_json(network.extremes)),
        TensorMatcher(model.floats, Feed(network.samples, network.contract)),
        integer_nodes=integer_nodes if CHIPS[network.chip].scheme.has_float else None,
    )
    matching.save(Path())


def rewrites_of(node: str, network: Network, approach: Approach) -> list[str]:
    """Returns the rules by which the toolkit replaces this node."""
    patches.compile_nothing()
    MODEL.write_bytes(network.model.floats.SerializeToString())
    rknn = _configured(network, approach, verbose=True)
    _call(rknn.load_onnx, str(MODEL))
    _call(rknn.build, do_quantization=False)
    return list(dict.fromkeys(rule for rule, nodes in REWRITE.findall(printed()) if repr(node) in nodes))


def check_config(network: Network) -> None:
    """Refuses a `config` that the toolkit does not take, before any route is tried with it."""
    try:
        _configured(network, Approach("float16"))
    except (AttemptError, TypeError) as error:
        raise BuildError(
            f"models.toml: rknn-toolkit2 refuses `config` of the target rknn, for the {network.chip}: {error}",
            "Its keys are the arguments of `rknn.config`.",
        ) from None


def _configured(network: Network, approach: Approach, *, verbose: bool = False) -> Any:
    contract = network.contract
    options = dict[str, Any](network.config)
    if contract.picture:
        means, deviations = zip(*map(_normalisation, contract.inputs), strict=True)
        options["mean_values"] = list(means)
        options["std_values"] = list(deviations)
    if approach.route in ALGORITHMS:
        options["quantized_algorithm"] = ALGORITHMS[approach.route]
    options["disable_rules"] = [*options.get("disable_rules", ()), *_disabled_rules(network, approach)]
    rknn = RKNN(verbose=verbose)
    _call(rknn.config, target_platform=network.chip, **options)
    return rknn


def _disabled_rules(network: Network, approach: Approach) -> list[str]:
    present = {node.op_type for node in network.graph.graph.node}
    rules = [rule for rule, operators in WRONG_REWRITES.items() if operators <= present]
    rules += approach.disabled_rules
    if approach.route == "qdq":
        rules.append(UNSCALED_REWRITE)
    if approach.route in ("hybrid", "qdq") and _scales_in_float(network.model):
        rules += UNSMOOTHING_REWRITES
    return rules


def _scales_in_float(model: Exportable) -> bool:
    """Says whether a dense layer's result is rounded, and only then multiplied by a constant, as after smoothing."""
    graph = model.structure
    constants = {each.name for each in graph.initializer}
    products = {node.output[0] for node in graph.node if node.op_type == "Gemm"}
    scaled = {node.input[0] for node in graph.node if node.op_type == "Mul" and node.input[1] in constants}
    return not (scaled & products).isdisjoint(model.encodings.rounded)


def _loaded(network: Network, approach: Approach) -> Any:
    rknn = _configured(network, approach)
    _call(rknn.load_onnx, str(MODEL))
    return rknn


def _call(method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Calls the toolkit, and raises AttemptError if it fails.

    It fails by returning -1, or by raising with a whole traceback as the text.
    """
    try:
        answer = method(*arguments, **options)
    except ValueError as error:
        lines = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip().splitlines()
        last_frame = max((at for at, line in enumerate(lines) if line.startswith("  File ")), default=-1)
        said = [line for line in lines[last_frame + 1 :] if not line.startswith("    ")] or lines[-1:]
        raise AttemptError(" ".join(" ".join(said).split()).rpartition("ValueError: ")[2]) from None
    if isinstance(answer, int) and answer != 0:
        raise AttemptError
    return answer


def _normalisation(spec: Input) -> tuple[list[float], list[float]]:
    """Returns an input's mean and deviation on the scale of pixels. They are compiled in, so the file takes uint8."""
    if spec.picture is None:
        channels = spec.shape[1] if len(spec.shape) > 1 else 1
        return [0.0] * channels, [1.0] * channels
    return [mean / spec.scale for mean in spec.mean], [std / spec.scale for std in spec.std]


def _dataset(network: Network) -> str:
    assert network.samples
    lines = []
    for row, record in enumerate(TensorFile(network.samples)):
        files = _save(record, network.contract, f"sample-{row}")
        lines.append(" ".join(files) + "\n")
    DATASET.write_text("".join(lines))
    return str(DATASET)


def _save(record: Tensors, contract: Contract, stem: str) -> list[str]:
    """Writes a sample as .npy files, so that the toolkit decodes and resizes nothing. Returns their names."""
    files = [f"{stem}-{position}.npy" for position in range(len(contract.inputs))]
    for file, spec in zip(files, contract.inputs, strict=True):
        np.save(file, record[spec.name].transpose(0, 3, 1, 2) if spec.picture else record[spec.name])
    return files


def _shaped(value: Array, spec: Output) -> Array:
    if None in spec.shape:
        return value.astype(spec.dtype)
    if list(value.shape) != (spec.shape or [1]) and value.size > 1:
        raise AttemptError(f"its simulator gives {spec.name!r} the shape {list(value.shape)}, not {spec.shape}")
    return value.reshape([size or 1 for size in spec.shape]).astype(spec.dtype)
