"""What the steps that follow the gates are asked to do."""

from dataclasses import field
from pathlib import Path

from toolchain.engine.step import Request
from toolchain.pipelines.requests import StageRun
from toolchain.records.codec import Files, Json, Record, Symbol
from toolchain.records.files import EvalFiles, ModelFiles
from toolchain.records.manifest import ProjectName
from toolchain.records.reading import Decoding, Reading
from toolchain.records.source import Metadata

CHECKED = "checked/"  # among a model's facts, the validation files on which its bundle is checked
STAGES = "stages/"  # among a pipeline's facts, what its stages gave in its gate
FLOAT_MODEL = "floats.onnx"  # among a variant's files for the explanation
ANSWERED = 4  # the first samples, whose outputs are always stored whole


class Describe(Request, worker=".workers.origin.description:describe"):
    """A request for a model's origin, its licence and its class names."""

    model: Files  # as fetched
    identified: Files
    imported: Path
    indexes: Files  # of the datasets, by their use
    data: EvalFiles  # of the validation set
    classes: Path | None
    labels: Path | None
    license_file: Path | None
    description: str | None
    license: str | None
    hub_license: str | None
    address: str | None
    revision: str | None
    datasets: dict[str, str]  # their names, by their use
    label_offset: int
    class_count: int | None
    metadata: Metadata | None
    settings: Json


class Explain(Request, worker=".workers.explain.explanation:explain"):
    """A request for the layers and the samples on which a model's variants lose most."""

    variant: Files  # with a folder for each
    data: EvalFiles
    samples: Path
    calibration: Path
    labels: Path | None
    reading: Reading
    difference: Symbol
    pictures: bool


class SettleDecoding(Request, worker=".workers.decoding:settle_decoding"):
    """A request to write down how the gate read a model's outputs."""

    data: EvalFiles
    reading: Reading
    answers: Symbol | None
    decoder_code: Files  # of a user's decoder: its modules and their data
    private_functions: list[str]  # the metrics and loaders that have some of those files too
    private_code: Files  # theirs


class ShippedCode(Record, file="shipped-code.json"):
    """What a bundle holds of a user's decoder."""

    files: list[str]
    rewritten: dict[str, str]  # the source of those modules that are cut down


class Show(Request, worker=".workers.show:show"):
    """What a variant and the float model make of some samples."""

    image: Files  # the samples' files, if they have any images
    index: Path
    samples: Path  # as they were fed
    texts: Path | None
    tokenizer: Path | None
    task: str
    run: Files  # the variant's outputs, and any tail
    reference: ModelFiles  # the float model's, with its contract
    decoding: Decoding
    code: Files
    labels: Path | None
    variant: str
    min_score: float


class ShowPipeline(Request, worker=".workers.show_pipeline:show_pipeline"):
    """What a pipeline makes of some images: in float, and as one variant."""

    index: Path
    images: Files
    stages: list[StageRun]
    floats: Files
    built: Files
    class_names: Files  # by stage
    variant: str
    min_score: float  # of the first stage's objects, beside the least that its joins ask for


class AnswerSelfTest(Request, worker=".workers.selftest_tflite:answer"):
    """A request for a TFLite source's outputs for the self-test's inputs."""

    model: ModelFiles
    samples: Path
    inputs: str


class Member(Record, kw_only=True):
    """What the project says of one model of a bundle."""

    task: str
    decoder: str | None
    output_format: str | None  # in the decoder's words
    options: Json
    self_test: str
    calibrated: bool
    warnings: tuple[str, ...]
    reading: Reading  # the gate's
    runs_here: bool  # its runtime works in the toolchain that packs
    has_loader: bool  # its validation set is read by the user's code


class PipelineMember(Record):
    """What the project says of one pipeline of a bundle."""

    stages: list[StageRun]
    runs_here: bool


class Pack(Request, worker=".workers.bundle:pack"):
    """A request for one variant's bundle."""

    shipped: Files  # these two have a folder for each model
    facts: Files
    script: Files  # all the board code that it may need
    companion: Symbol | None = None
    companion_sources: Files = field(default_factory=dict)
    about_companion: str | None = None
    project: ProjectName
    target: str
    variant: str
    edgekiln: str
    models: dict[str, Member]
    pipelines: dict[str, PipelineMember] = field(default_factory=dict)  # each has a folder in `facts` too


class RunPacked(Request, worker=".workers.packed_run:run_packed"):
    """A request to run a packed bundle in its target's own toolchain."""

    packed: Files  # all that Pack made
    facts: Files  # for each model, the validation samples and its outputs
