"""What differs between two bundles, from their manifests."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

Entry = Mapping[str, Any]

# What a program that uses a model relies on.
CONTRACT = (
    *("task", "decoder", "file", "segments", "model_index", "runtime", "inputs", "outputs", "ports"),
    *("host_pre", "host_post", "host_tail", "host_outputs", "join"),
)
GIVEN = ("source", "datasets", "code", "settings", "target_settings", "toolchains")  # of the lineage


@dataclass(frozen=True)
class Change:
    key: str
    old: Any  # None where there was none
    new: Any


@dataclass(frozen=True)
class Accuracy:
    old: Entry  # the `validation` of each manifest
    new: Entry
    basis: str | None  # `score`; `drop` from float where the data differ; None where nothing compares
    loss: float | None  # on that basis. Less than 0 is a gain
    regression: bool


@dataclass(frozen=True)
class ModelChanges:
    name: str
    status: str  # added, removed, changed or unchanged
    bytes: tuple[int | None, int | None]
    accuracy: Accuracy | None = None
    contract: list[Change] = field(default_factory=list)
    inputs: list[Change] = field(default_factory=list)  # of the build
    files: list[str] = field(default_factory=list)

    @property
    def breaks_contract(self) -> bool:
        return self.status == "removed" or bool(self.contract)

    @property
    def regresses(self) -> bool:
        return self.accuracy is not None and self.accuracy.regression


def compare(old: Entry, new: Entry, tolerance: float) -> list[ModelChanges]:
    before, after = ({each["name"]: each for each in side["models"]} for side in (old, new))
    tools = list(_differences("edgekiln", old.get("edgekiln"), new.get("edgekiln")))
    return [_model(name, before.get(name), after.get(name), tools, tolerance) for name in before | after]


def _model(name: str, old: Entry | None, new: Entry | None, tools: list[Change], tolerance: float) -> ModelChanges:
    sizes = _size(old), _size(new)
    if old is None or new is None:
        return ModelChanges(name, "added" if old is None else "removed", sizes)
    digests = [{each["path"]: each["sha256"] for each in side["files"]} for side in (old, new)]
    files = [path for path in digests[0] | digests[1] if digests[0].get(path) != digests[1].get(path)]
    contract = list(_differences("", _contract(old, digests[0]), _contract(new, digests[1])))
    known = "lineage" in old and "lineage" in new
    inputs = [*(_differences("", _given(old), _given(new)) if known else ()), *tools]
    status = "unchanged" if old == new and not tools else "changed"
    return ModelChanges(name, status, sizes, _accuracy(old, new, tolerance), contract, inputs, files)


def _contract(model: Entry, digests: Mapping[str, str]) -> dict[str, Any]:
    """Without the scales inside the accelerator, which every calibration moves and the runtime hides."""
    ends = {side: [each | {"native": None} for each in model[side]] for side in ("inputs", "outputs")}
    return {key: model.get(key) for key in CONTRACT} | ends | {"labels": digests.get(model.get("labels", ""))}


def _given(model: Entry) -> dict[str, Any]:
    licence = model["license"] and model["license"]["name"]
    return {key: model["lineage"][key] for key in GIVEN} | {"compiler": model.get("compiler"), "license": licence}


def _size(model: Entry | None) -> int | None:
    """Of what is deployed, without the notes and the self-test."""
    if model is None:
        return None
    beside = {model.get(key) for key in ("labels", "license_file")} | {model.get("self_test", {}).get("file")}
    deployed = (each for each in model["files"] if each["path"] not in beside and "/frigate/" not in each["path"])
    return sum(each["bytes"] for each in deployed)


def _accuracy(old: Entry, new: Entry, tolerance: float) -> Accuracy:
    before, after = old["validation"], new["validation"]
    if before["value"] is None or after["value"] is None or before["metric"] != after["metric"]:
        return Accuracy(before, after, None, None, regression=before["value"] is not None)
    data = [side.get("lineage", {}).get("datasets", {}).get("validation", {}) for side in (old, new)]
    alike = all(data[0].get(key) == data[1].get(key) for key in ("sha256", "labels")) or not all(data)
    loss = before["value"] - after["value"]
    if not alike:
        loss -= before["reference"] - after["reference"]
    return Accuracy(before, after, "score" if alike else "drop", round(loss, 6), round(loss, 6) > tolerance)


def _differences(key: str, old: Any, new: Any) -> Iterator[Change]:
    if all(isinstance(side, dict | None) for side in (old, new)):
        for name in (old or {}) | (new or {}):
            yield from _differences(f"{key}.{name}".lstrip("."), (old or {}).get(name), (new or {}).get(name))
    elif key in ("inputs", "outputs", "host_outputs") and old and new:
        names = [[each["name"] for each in side] for side in (old, new)]
        if names[0] != names[1]:
            yield Change(key, *names)
        else:
            for name, before, after in zip(names[0], old, new, strict=True):
                yield from _differences(f"{key}[{name}]", before, after)
    elif old != new:
        yield Change(key, old, new)
