"""Neural Compressor's accuracy-aware tuning, with each trial written and scored as the real model will be."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neural_compressor import PostTrainingQuantConfig, quantization
from neural_compressor.adaptor import FRAMEWORKS
from neural_compressor.adaptor.onnxrt import ONNXRUNTIMEAdaptor
from neural_compressor.config import AccuracyCriterion, TuningCriterion
from neural_compressor.model.onnx_model import ONNXModel
from onnx import ModelProto

from toolchain.board.arrays import Tensors
from toolchain.data.workers.carrying import carrier_for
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
from toolchain.validate.workers.recording_evaluator import evaluator_for

DEFAULT_RELATIVE_LOSS = 0.01
ADAPTORS = ("onnxruntime", "onnxrt_qdq")  # the names under which Neural Compressor looks for its own


@dataclass(frozen=True)
class Recipe:
    """What one of Neural Compressor's proposals changes of the plain quantization."""

    float_nodes: frozenset[str]
    methods: Mapping[str, str]  # the calibrator of each tensor that has another than min-max

    def applied_to(self, plain: Candidate, calibration: Calibration) -> Candidate:
        ranges = {tensor: calibration.ranges(method)[tensor] for tensor, method in self.methods.items()}
        return plain.with_ranges(ranges).with_float_nodes(self.float_nodes)


class Loader:
    """The calibration samples, in the form of Neural Compressor's data loaders."""

    batch_size = 1

    def __init__(self, feed: Feed) -> None:
        self._feed = feed

    def __iter__(self) -> Iterator[tuple[Tensors, None]]:
        return ((inputs, None) for inputs in self._feed)


def quantize_tuned(out: Path, request: QuantizeTuned) -> str:
    """Writes the first quantization that meets the criterion on the tuning set, within the budget for float."""
    plain, calibration = calibrated(request, Feed(request.samples, request.model.contract))
    evaluator = evaluator_for(request.data, request.scoring)
    feed = Feed(request.tuning_samples, request.model.contract)

    def score(trial: ModelProto) -> float:
        runs = run_tail(plain.tail, _outputs_of(trial, plain.tail, feed))
        return evaluator.score(by_sample(runs, evaluator.cuts)).headline

    trials = Trials(plain=plain, calibration=calibration, score=score, request=request)
    trials.attempt(Recipe(float_nodes=plain.encodings.float_nodes, methods={}))
    if not trials.passing():
        _try_proposals(trials, feed)
    recipe, value = trials.first_passing()
    summary = f"tuned in {len(trials.scored)} trials to {value:.3f}, float {trials.baseline:.3f}"
    return f"{summary}, {save(out, recipe.applied_to(plain, calibration), feed.contract)}"


def _outputs_of(model: ModelProto, tail: ModelProto | None, feed: Feed) -> Iterator[Tensors]:
    """Runs a trial on every row. One with state is fed its own."""
    session = Session(model)
    if not feed.contract.state_outputs:
        return session.outputs_for(feed)
    carrier = carrier_for(feed.contract.inputs, Session(tail) if tail else None)
    return carrier.along(session, feed, feed.starts())


class Trials:
    """The recipes that have been scored, and the criterion that one of them must meet."""

    def __init__(
        self,
        *,
        plain: Candidate,
        calibration: Calibration,
        score: Callable[[ModelProto], float],
        request: QuantizeTuned,
    ) -> None:
        self.plain = plain
        self._calibration = calibration
        self._score = score
        self.most = request.max_trials
        self.baseline = score(plain.floats)
        self.allowed = _allowed_loss(request, self.baseline)
        self._budget = float_budget(request, plain.floats)
        self._most_in_float = max(self._budget, float_mac_share(plain.quantized()))  # the user's own choices stand
        self._beyond_budget = 0
        self.scored: list[tuple[Recipe, float]] = []

    def model_for(self, recipe: Recipe) -> ModelProto:
        return recipe.applied_to(self.plain, self._calibration).quantized()

    def attempt(self, recipe: Recipe) -> float:
        """Scores a recipe, once. One that is past the last trial or the budget scores zero."""
        for tried, value in self.scored:
            if tried == recipe:
                return value
        if len(self.scored) == self.most:
            return 0.0
        model = self.model_for(recipe)
        if float_mac_share(model) > self._most_in_float:
            self._beyond_budget += 1
            return 0.0
        value = self._score(model)
        self.scored.append((recipe, value))
        return value

    def passing(self) -> list[tuple[Recipe, float]]:
        return [(recipe, value) for recipe, value in self.scored if round(self.baseline - value, 6) <= self.allowed]

    def first_passing(self) -> tuple[Recipe, float]:
        """Gives the first recipe that meets the criterion, with its score, or fails the step."""
        if passing := self.passing():
            return passing[0]
        cure = "Raise `max_trials`, or accept a larger loss."
        if self._beyond_budget:
            cure += (
                f" {self._beyond_budget} more would leave over {self._budget:.0%} in float: "
                "see `float_budget` and `all_int8`."
            )
        best = max(value for _, value in self.scored)
        raise BuildError(
            f"Tuning did not meet its criterion in {len(self.scored)} trials: the best scored {best:.3f}, "
            f"against {self.baseline:.3f} in float, and {self.allowed:.3g} may be lost.",
            cure,
        )


def _allowed_loss(request: QuantizeTuned, baseline: float) -> float:
    if request.absolute is not None:
        return request.absolute
    if request.relative is not None:
        return request.relative * baseline
    return DEFAULT_RELATIVE_LOSS * baseline


def _try_proposals(trials: Trials, feed: Feed) -> None:
    """Lets Neural Compressor's strategy propose recipes. Its adaptor is replaced, so that we write each trial."""
    proposals: list[Recipe] = []
    crashes: list[Exception] = []

    class Adaptor(ONNXRUNTIMEAdaptor):  # type: ignore[misc]
        def quantize(self, tune_cfg: Mapping[str, Any], *_: Any, **__: Any) -> Any:
            recipe = _as_recipe(tune_cfg["op"], trials.plain)
            proposals.append(recipe)
            return ONNXModel(trials.model_for(recipe))

    def evaluate(_: ModelProto) -> float:
        if not proposals:
            return trials.baseline
        try:
            return trials.attempt(proposals[-1])
        except Exception as error:  # `fit` would log it and report an unmet criterion
            crashes.append(error)
            raise

    assert "quantize" in vars(ONNXRUNTIMEAdaptor), "Neural Compressor's adaptor has no `quantize` to replace"
    for name in ADAPTORS:
        assert issubclass(FRAMEWORKS[name], ONNXRUNTIMEAdaptor), f"{name} is not the adaptor for onnxruntime"
        FRAMEWORKS[name] = Adaptor
    config = _config(trials.allowed, trials.most)
    quantization.fit(copy_of(trials.plain.floats), config, calib_dataloader=Loader(feed), eval_func=evaluate)
    if crashes:
        raise crashes[0]
    if not proposals:
        raise BuildError("Neural Compressor could not tune this model.")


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
    """Reads a trial's choices for the multiplying nodes: which stay in float, and how their outputs are calibrated."""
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
