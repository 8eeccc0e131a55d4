"""manifest.json: all that a bundle says of itself, for programs."""

from dataclasses import field
from typing import Literal

from toolchain.records.artifact import Artifact, Interface, TensorSpec
from toolchain.records.codec import Json, Record
from toolchain.records.contract import Output
from toolchain.records.pipeline import Join
from toolchain.records.reading import Decoding
from toolchain.records.score import Validation

SCHEMA = 1
JudgedOn = Literal["pixels", "tensors"]


class ProjectName(Record):
    name: str
    version: str


class Licence(Record):
    name: str
    spdx: bool
    stated_by: str


class SourceLineage(Record):
    format: str
    files: dict[str, str]  # the SHA-256 of each, by name
    address: str | None = None
    revision: str | None = None


class DatasetLineage(Record):
    name: str
    samples: int
    sha256: str
    labels: str | None = None  # their SHA-256


class Lineage(Record):
    source: SourceLineage
    imported: str
    datasets: dict[str, DatasetLineage]  # by use
    code: dict[str, str]
    settings: Json
    target_settings: Json | None = None  # these three are of one variant
    compiled_from: str | None = None
    toolchains: dict[str, str | None] | None = None


class Origin(Record, file="origin.json", kw_only=True):
    """What holds for all the variants of a model."""

    description: str | None
    license: Licence | None
    lineage: Lineage


class SelfTest(Record):
    file: str
    inputs: str
    samples: int
    expected_from: str
    tolerances: dict[str, float | None]


class BundledFile(Record):
    path: str
    sha256: str
    bytes: int


class ModelInterface(Interface, kw_only=True):
    task: str
    decoder: str | None
    host_outputs: list[Output] | None = None
    join: list[Json] | None = None
    fed_inputs: list[TensorSpec] | None = None  # the source's own, of which `host_spectrogram` makes the `inputs`

    @property
    def given_inputs(self) -> list[TensorSpec]:
        """The inputs that a program feeds, before any spectrogram on the host."""
        return self.fed_inputs or self.inputs


class _Named(Record, kw_only=True):
    name: str


class BundledModel(Origin, Artifact, ModelInterface, _Named, kw_only=True):
    """Files are named from the bundle's root."""

    decoding: Decoding | None = None
    judged_on: JudgedOn | None = None  # where the gate saw arrays that predict.py would not make of a file
    host_steps: str | None = None  # the tail for numpy, where it can run it
    host_spectrogram: str | None = None  # the steps for numpy that come before the compiled file
    labels: str | None = None
    tokenizer: str | None = None
    license_file: str | None = None
    frigate: str | None = None
    companion_note: str | None = None  # what the target's further files, such as a C program, can do with this model
    validation: Validation
    warnings: list[str] = field(default_factory=list)
    self_test: SelfTest
    files: list[BundledFile]


class BundledPipeline(Record, kw_only=True):
    """Models of the bundle that are joined by crops."""

    name: str
    stages: list[str]  # the names of its models, in order
    joins: dict[str, Join]  # by the later stages' names
    validation: Validation


class Manifest(Record, file="manifest.json", kw_only=True):
    schema: int = SCHEMA
    project: ProjectName
    target: str
    variant: str
    edgekiln: str
    reproducible: bool
    models: list[BundledModel]
    pipelines: list[BundledPipeline] | None = None
    files: list[BundledFile] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
