"""One model's nodes, which every target builds on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from toolchain.config.schema import Model
from toolchain.data.nodes import Part
from toolchain.engine.graph import Graph, Node, Result, Step
from toolchain.errors import BuildError
from toolchain.kinds.base import Kind, installed_kinds, reading_of
from toolchain.kinds.choice import decode_settings
from toolchain.records.codec import Symbol
from toolchain.records.files import SAMPLES, ModelFiles
from toolchain.records.frozen import Frozen
from toolchain.records.reading import Reading, Scoring
from toolchain.sources.environments import BASE
from toolchain.sources.nodes import Source
from toolchain.validate.requests import Enlarge


def reading_for(name: str, model: Model, root: Path) -> Reading:
    """Returns how a model's outputs are read. The user's own code needs them whole, so it rules out digests."""
    reading = reading_of(model.task, model.decoder, decode_settings(name, model, root))
    has_own_decoder = model.decoder is not None and model.decoder not in reading.decoders
    if model.metric or has_own_decoder:
        return reading
    return replace(reading, digests=installed_kinds()[model.task].digests)


def scoring_for(name: str, model: Model, root: Path) -> Scoring:
    """Returns how a model's outputs are read and scored."""
    metric = Symbol(installed_kinds()[model.task].metric)
    return Scoring(reading=reading_for(name, model, root), metric=metric, own_metric=model.metric)


class EvalSet(Frozen, kw_only=True):
    """A dataset that is ready to score a model on."""

    samples: Node
    files: Node  # hands on the EvalFiles
    reference: Node  # runs the float model


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelGraph:
    """A model with its nodes, as a target is given it. Frigate and the benchmarks vary it with `replace`."""

    graph: Graph
    name: str
    model: Model
    root: Path
    source: Source
    parts: Mapping[str, Part]  # of datasets, by their use
    converted: Node  # the source in ONNX
    imported: Node
    contract: Node
    loaded: Node  # as `floats`, but it may have a full-integer TFLite source in place of model.onnx
    floats: Node  # model.onnx, contract.json and any tail.onnx
    calibration: Node | None  # samples
    validation: EvalSet
    tuning: EvalSet | None
    doubted: Node  # examined.json, with any doubt of the float model
    recovery_metric: str | None  # the user's own, if recovery can ask it
    calibration_labels: Node | None  # the labels that `recovery_metric` is given
    first_stage: str | None = None  # of the pipeline on whose crops it calibrates
    aligns_crops: bool = False  # for an embedding, in a pipeline
    target: str = ""  # for which variants are being made of it
    single: "ModelGraph | None" = None  # of which this one is a larger batch
    batch: int = 1

    @property
    def kind(self) -> Kind:
        return installed_kinds()[self.model.task]

    @property
    def loss(self) -> Symbol:
        """The loss that recovery lowers."""
        if self.aligns_crops and self.kind.aligning_loss:
            return Symbol(self.kind.aligning_loss)
        return Symbol(self.kind.loss)

    @property
    def scoring(self) -> Scoring:
        return scoring_for(self.name, self.model, self.root)

    def calibration_samples(self, samples: Result | None) -> Path:
        """Returns the file of calibration samples, or refuses a model that has none."""
        if samples is None and self.first_stage:
            raise BuildError(
                f"models.toml: {self.name} calibrates on the crops of {self.first_stage}, which has no `calibration`.",
                f"Give {self.first_stage} one, of 100 or so whole pictures like those that it will see.",
            )
        if samples is None:
            raise BuildError(
                f"models.toml: {self.name} is a float model, and has no `calibration` set to quantize it with.",
                "Name a dataset of 100 or so samples like those that it will see.",
            )
        return samples[SAMPLES]

    def in_batches(self, batch: int, graph: Graph) -> "ModelGraph":
        """Returns this model with a larger batch, whose variants go into `graph`."""
        larger = replace(self, graph=graph, single=self, batch=batch)
        return replace(larger, floats=larger.enlarged(self.floats))

    def enlarged(self, model: Node) -> Node:
        """Returns a node that gives the files of `model` this batch size."""

        def plan(model: Result, samples: Result) -> Step:
            files = ModelFiles(model.files)
            return Enlarge(model=files, samples=samples[SAMPLES], name=self.name, batch=self.batch).step(BASE)

        needs = {"model": model, "samples": self.validation.samples}
        return Node(model.id, plan, named=needs, scope=("setup", f"batch-{self.batch}"))
