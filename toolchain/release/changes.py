"""What differs between two bundles, from their manifests."""

from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from typing import Any

from toolchain.records.codec import Json, Record, encoded, null
from toolchain.records.cost import Timing
from toolchain.records.inherited import inherited
from toolchain.records.manifest import BundledModel, BundledPipeline, Manifest, ModelInterface
from toolchain.records.score import Validation

OWN_CONTRACT = ("model_index", "ports")  # of a target's own fields, those that a program relies on
GIVEN = ("source", "datasets", "code", "settings", "target_settings", "toolchains")  # of the lineage
TENSOR_LISTS = ("inputs", "fed_inputs", "outputs", "host_outputs")  # whose members are compared by name


class Change(Record):
    key: str
    old: Any  # None where there was none
    new: Any


class Accuracy(Record, kw_only=True):
    old: Validation
    new: Validation
    basis: str | None  # `score`; `drop` from float where the data differ; None where nothing compares
    loss: float | None  # on that basis. Less than 0 is a gain
    regression: bool


class Time(Record, kw_only=True):
    """The estimated milliseconds on the chip. Each is None for a bundle that gives none."""

    old: float | None
    new: float | None
    old_timing: Timing | None  # what stands behind each
    new_timing: Timing | None
    change: float | None  # as a share of the old time. Less than 0 is faster
    slower: bool


class Tolerances(Record, kw_only=True):
    accuracy: float = 0.0  # in a metric from 0 to 1
    decibels: float = 0.0  # in a metric that has that unit
    time: float = 0.0  # as a share of the old time


class ModelChanges(Record, kw_only=True):
    """How one model or pipeline differs between two bundles."""

    name: str
    status: str  # added, removed, changed or unchanged
    bytes: tuple[int | None, int | None]
    is_pipeline: bool | None = None
    accuracy: Accuracy | None = null()
    time: Time | None = null()
    contract: list[Change] = field(default_factory=list)
    inputs: list[Change] = field(default_factory=list)  # of the build
    files: list[str] = field(default_factory=list)

    @property
    def breaks_contract(self) -> bool:
        return self.status == "removed" or bool(self.contract)

    @property
    def regresses(self) -> bool:
        return self.accuracy is not None and self.accuracy.regression

    @property
    def is_slower(self) -> bool:
        return self.time is not None and self.time.slower


def compare(old: Manifest, new: Manifest, tolerances: Tolerances) -> list[ModelChanges]:
    """Returns the changes of each model that either bundle has, and then of each pipeline."""
    before = {each.name: each for each in old.models}
    after = {each.name: each for each in new.models}
    tools = list(_differences("edgekiln", old.edgekiln, new.edgekiln))
    models = [
        _model(name, old=before.get(name), new=after.get(name), tools=tools, tolerances=tolerances)
        for name in before | after
    ]
    pipeline_names = dict.fromkeys(each.name for side in (old, new) for each in side.pipelines or ())
    pipelines = [_pipeline(name, old=old, new=new, models=models, tolerances=tolerances) for name in pipeline_names]
    return models + pipelines


def _pipeline(
    name: str, *, old: Manifest, new: Manifest, models: list[ModelChanges], tolerances: Tolerances
) -> ModelChanges:
    """Compares a pipeline. A program relies on its stages' names, and on which of them holds which."""
    before, old_stages = _with_stages(name, old)
    after, new_stages = _with_stages(name, new)
    sizes = (_size_of_all(old_stages), _size_of_all(new_stages))
    if before is None or after is None:
        return ModelChanges(name=name, status="added" if before is None else "removed", bytes=sizes, is_pipeline=True)
    stages = [each for each in models if each.name in after.stages]
    is_unchanged = before == after and all(each.status == "unchanged" for each in stages)
    is_same_data = _is_same_data(old_stages[0], new_stages[0])
    return ModelChanges(
        name=name,
        status="unchanged" if is_unchanged else "changed",
        bytes=sizes,
        is_pipeline=True,
        accuracy=_accuracy(before.validation, after.validation, tolerances, is_same_data=is_same_data),
        contract=list(_differences("parents", _parents(before), _parents(after))),
        inputs=list(_differences("joins", encoded(before.joins), encoded(after.joins))),
        files=[path for each in stages for path in each.files],
    )


def _parents(pipeline: BundledPipeline) -> dict[str, str]:
    return {stage: join.parent for stage, join in pipeline.joins.items()}


def _with_stages(name: str, manifest: Manifest) -> tuple[BundledPipeline | None, list[BundledModel]]:
    pipeline = next((each for each in manifest.pipelines or () if each.name == name), None)
    if pipeline is None:
        return None, []
    models = {each.name: each for each in manifest.models}
    return pipeline, [models[stage] for stage in pipeline.stages]


def _size_of_all(models: list[BundledModel]) -> int | None:
    return sum(_size(each) or 0 for each in models) or None


def _model(
    name: str, *, old: BundledModel | None, new: BundledModel | None, tools: list[Change], tolerances: Tolerances
) -> ModelChanges:
    sizes = (_size(old), _size(new))
    if old is None or new is None:
        return ModelChanges(name=name, status="added" if old is None else "removed", bytes=sizes)
    old_hashes = {each.path: each.sha256 for each in old.files}
    new_hashes = {each.path: each.sha256 for each in new.files}
    files = [path for path in old_hashes | new_hashes if old_hashes.get(path) != new_hashes.get(path)]
    contract = list(_differences("", _contract(old, old_hashes), _contract(new, new_hashes)))
    inputs = [*_differences("", _given(old), _given(new)), *tools]
    status = "unchanged" if old == new and not tools else "changed"
    return ModelChanges(
        name=name,
        status=status,
        bytes=sizes,
        accuracy=_accuracy(old.validation, new.validation, tolerances, is_same_data=_is_same_data(old, new)),
        time=_time(old, new, tolerances.time),
        contract=contract,
        inputs=inputs,
        files=files,
    )


def _contract(model: BundledModel, hashes: Mapping[str, str]) -> Json:
    """Returns what a program that uses the model relies on.

    It leaves out the scales inside the accelerator, which every calibration moves and the runtime hides.
    """
    interface = replace(
        ModelInterface(**inherited(model, ModelInterface)),
        inputs=[replace(each, native=None) for each in model.inputs],
        outputs=[replace(each, native=None) for each in model.outputs],
    )
    own = {key: model.extra.get(key) for key in OWN_CONTRACT}
    named = {"labels": model.labels, "tokenizer": model.tokenizer, "host_spectrogram": model.host_spectrogram}
    files = {key: hashes.get(path or "") for key, path in named.items()}
    return interface.to_json() | own | files


def _given(model: BundledModel) -> Json:
    """Returns what the model's build was given."""
    others = {"compiler": encoded(model.compiler), "license": model.license and model.license.name}
    return {key: encoded(getattr(model.lineage, key)) for key in GIVEN} | others


def _size(model: BundledModel | None) -> int | None:
    """Returns the bytes of what is deployed, without the notes and the self-test."""
    if model is None:
        return None
    beside = {model.labels, model.license_file, model.self_test.file}
    return sum(each.bytes for each in model.files if each.path not in beside and "/frigate/" not in each.path)


def _is_same_data(old: BundledModel, new: BundledModel) -> bool:
    datasets = [side.lineage.datasets.get("validation") for side in (old, new)]
    return len({(each.sha256, each.labels) for each in datasets if each}) < 2


def _accuracy(before: Validation, after: Validation, tolerances: Tolerances, *, is_same_data: bool) -> Accuracy:
    if before.value is None or after.value is None or before.metric != after.metric:
        return Accuracy(old=before, new=after, basis=None, loss=None, regression=before.value is not None)
    if is_same_data:
        basis = "score"
        loss = round(before.value - after.value, 6)
    else:
        basis = "drop"
        loss = round(after.drop - before.drop, 6)
    tolerance = tolerances.decibels if after.unit == "dB" else tolerances.accuracy
    return Accuracy(old=before, new=after, basis=basis, loss=loss, regression=loss > tolerance)


def _time(old: BundledModel, new: BundledModel, tolerance: float) -> Time | None:
    """Compares the estimated times. A model that has lost its estimate counts as slower."""
    if old.estimated_ms is None and new.estimated_ms is None:
        return None
    if old.estimated_ms and new.estimated_ms is not None:
        change = round(new.estimated_ms / old.estimated_ms - 1, 6)
        slower = change > tolerance
    else:
        change = None
        slower = new.estimated_ms is None
    return Time(
        old=old.estimated_ms,
        new=new.estimated_ms,
        old_timing=old.timing,
        new_timing=new.timing,
        change=change,
        slower=slower,
    )


def _differences(key: str, old: Any, new: Any) -> Iterator[Change]:
    """Yields each value that differs between two pieces of JSON, under its dotted key."""
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old_values = old or {}
        new_values = new or {}
        for name in old_values | new_values:
            yield from _differences(f"{key}.{name}".lstrip("."), old_values.get(name), new_values.get(name))
    elif key in TENSOR_LISTS and old and new:
        old_names = [each["name"] for each in old]
        new_names = [each["name"] for each in new]
        if old_names != new_names:
            yield Change(key=key, old=old_names, new=new_names)
        else:
            for name, before, after in zip(old_names, old, new, strict=True):
                yield from _differences(f"{key}[{name}]", before, after)
    elif old != new:
        yield Change(key=key, old=old, new=new)
