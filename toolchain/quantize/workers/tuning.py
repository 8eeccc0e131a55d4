"""Neural Compressor's accuracy-aware tuning, with each trial written and scored as the real model will be."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neural_compressor import PostTrainingQuantConfig, quantization
from neural_compressor.adaptor import FRAMEWORKS
from neural_compressor.adaptor.onnxrt import ONNXRUNTIMEAdaptor
from neural_compressor.config import AccuracyCriterion, TuningCriterion
from neural_compressor.model.onnx_model import ONNXModel
from onnx import ModelProto

from toolchain.data.workers.feed import Feed
from toolchain.data.workers.pieces import by_sample
from toolchain.errors import BuildError
from toolchain.onnx_graph.cost import float_mac_share
from toolchain.onnx_graph.index import Index, copy_of
from toolchain.onnx_graph.runtime import Session, run_tail
from toolchain.quantize.requests import QuantizeTuned
from toolchain.quantize.workers.baseline import calibrated, float_budget
from toolchain.quantize.workers.calibration import Calibration
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.saving import save
from toolchain.quantize.workers.selection import WEIGHTED
from toolchain.validate.workers.evaluator import Evaluator

DEFAULT_RELATIVE_LOSS = 0.01


@dataclass(frozen=True)
class Recipe:
    """What one of Neural Compressor's proposals changes of the plain quantization."""

    float_nodes: frozenset[str]
    methods: Mapping[str, str]  # the calibrator of each tensor that has another than min-max

    def applied_to(self, plain: Candidate, calibration: Calibration) -> Candidate:
        ranges = {tensor: calibration.ranges(method)[tensor] for tensor, method in self.methods.items()}
        return plain.with_ranges(ranges).with_float_nodes(self.float_nodes)


class Loader:
    batch_size = 1

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def __iter__(self) -> Any:
        return ((inputs, None) for inputs in self._feed)


def quantize_tuned(out: Path, request: QuantizeTuned) -> str:
    plain, calibration = calibrated(request, Feed(request.samples, request.model.contract))
    evaluator = Evaluator(request.data, request.scoring)
    feed = Feed(request.tuning_samples, request.model.contract)

    def score(trial: ModelProto) -> float:
        runs = run_tail(plain.tail, Session(trial).outputs_for(feed))
        return evaluator.score(by_sample(runs, evaluator.cuts)).headline

    recipe, summary = tune(plain, calibration, feed, score, request)
    return f"{summary}, {save(out, recipe.applied_to(plain, calibration), feed.contract)}"


def tune(
    plain: Candidate, calibration: Calibration, feed: Feed, score: Callable[[ModelProto], float], request: QuantizeTuned
) -> tuple[Recipe, str]:
    """The first recipe that meets the criterion within the budget, and a summary of the search."""
    model = plain.floats
    start = Recipe(float_nodes=plain.encodings.float_nodes, methods={})
    baseline = score(model)
    budget = float_budget(request, model)
    relative = request.relative if request.relative is not None else DEFAULT_RELATIVE_LOSS
    allowed = request.absolute if request.absolute is not None else relative * baseline
    trials: list[tuple[Recipe, float]] = []
    crashes: list[Exception] = []
    most_in_float = max(budget, float_mac_share(plain.quantized()))  # the user's own choices stand
    too_dear: list[Recipe] = []

    def attempt(recipe: Recipe) -> float:
        known = [value for tried, value in trials if tried == recipe]
        if known or len(trials) == request.max_trials:
            return known[0] if known else 0.0
        trial = recipe.applied_to(plain, calibration).quantized()
        if float_mac_share(trial) > most_in_float:
            too_dear.append(recipe)
            return 0.0
        trials.append((recipe, score(trial)))
        return trials[-1][1]

    def passing() -> list[tuple[Recipe, float]]:
        return [trial for trial in trials if round(baseline - trial[1], 6) <= allowed]

    attempt(start)
    if not passing():
        proposals: list[Recipe] = []

        class Adaptor(ONNXRUNTIMEAdaptor):  # type: ignore[misc]
            def quantize(self, tune_cfg: Mapping[str, Any], *_: Any, **__: Any) -> Any:
                proposals.append(_as_recipe(tune_cfg["op"], plain))
                return ONNXModel(proposals[-1].applied_to(plain, calibration).quantized())

        def evaluate(_: ModelProto) -> float:
            try:
                return attempt(proposals[-1]) if proposals else baseline
            except Exception as error:  # `fit` would log it and report an unmet criterion
                crashes.append(error)
                raise

        FRAMEWORKS.update(dict.fromkeys(("onnxruntime", "onnxrt_qdq"), Adaptor))
        config = _config(allowed, request.max_trials)
        quantization.fit(copy_of(model), config, calib_dataloader=Loader(feed), eval_func=evaluate)
        if crashes or not proposals:
            raise crashes[0] if crashes else BuildError("Neural Compressor could not tune this model.")

    if not passing():
        beyond = f" {len(too_dear)} more would leave over {budget:.0%} in float: see `float_budget` and `all_int8`."
        raise BuildError(
            f"Tuning did not meet its criterion in {len(trials)} trials: the best scored "
            f"{max(value for _, value in trials):.3f}, against {baseline:.3f} in float, and {allowed:.3g} may be lost.",
            "Raise `max_trials`, or accept a larger loss." + (beyond if too_dear else ""),
        )
    recipe, value = passing()[0]
    return recipe, f"tuned in {len(trials)} trials to {value:.3f}, float {baseline:.3f}"


def _config(allowed: float, max_trials: int) -> Any:
    fixed = {"weight": {"granularity": ["per_channel"]}, "activation": {"algorithm": ["minmax", "percentile"]}}
    return PostTrainingQuantConfig(
        approach="static",
        quant_format="QDQ",
        quant_level=1,  # "auto" can succeed by leaving everything in float
        reduce_range=False,  # its default depends on the CPU
        excluded_precisions=["bf16", "fp16"],
        recipes={"gemm_to_matmul": False, "graph_optimization_level": "DISABLE_ALL"},
        op_type_dict={"Conv": fixed},
        accuracy_criterion=AccuracyCriterion(criterion="absolute", tolerable_loss=allowed + 1e-9),
        # Many of its proposals come to the same model here, and are not counted.
        tuning_criterion=TuningCriterion(strategy="basic", max_trials=3 * max_trials + 10),
    )


def _as_recipe(choices: Mapping[tuple[str, str], Any], plain: Candidate) -> Recipe:
    """A trial's choices for the multiplying nodes: which stay in float, and how their outputs are calibrated."""
    index = Index(plain.floats.graph)
    nodes = {node.name: node for node in plain.floats.graph.node}
    float_nodes = set(plain.encodings.float_nodes)
    methods = {}
    for (name, op_type), choice in choices.items():
        if op_type not in WEIGHTED or name not in nodes:
            continue
        if choice["activation"]["dtype"] == "fp32":
            float_nodes.add(name)
        elif (method := choice["activation"].get("algorithm", "minmax")) != "minmax":
            output = nodes[name].output[0]
            for tensor in (output, *(reader.output[0] for reader in index.consumers[output])):
                if tensor in plain.encodings.grids:
                    methods[tensor] = method
    return Recipe(float_nodes=frozenset(float_nodes), methods=methods)
