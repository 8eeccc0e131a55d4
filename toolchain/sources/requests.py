"""The arguments of the workers that identify, convert and import a model."""

from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Record
from toolchain.records.tokens import Pool
from toolchain.sources.shapes import Shapes


class CompiledFormat(Record):
    """How to recognise the files that a compiler writes, which are no source."""

    accelerator: str
    start: str  # a pattern for their first bytes
    content: str = ""  # text that they hold somewhere


class Identify(Request, worker=".workers.identify:identify"):
    model: Files
    member: str | None = None
    sha256: str | None = None
    trust: bool = False
    compiled: tuple[CompiledFormat, ...] = ()


class Load(Request):
    """A model's files, and how models.toml wants its ends."""

    model: Files  # with a converter's probe.npz and hints.json
    main: str
    title: str = "The model"  # what messages call it, since a converter's file is not one that the user knows
    shapes: Shapes
    outputs: tuple[str, ...] = ()
    pool: Pool | None = None


class Convert(Load):
    """A conversion to ONNX. Its worker depends on the format."""

    inputs: tuple[str, ...] = ()
    trust: bool = False
    finished: bool = False  # a model that can choose among its boxes itself is to do so


class Import(Load, worker=".workers.importer:import_model"):
    cut: tuple[str, ...] = ()
    head: str = "model"
    spectrogram: str = "model"


class ImportOrKeep(Import, worker=".workers.full_integer:import_or_keep"):
    """An import of a full-integer TFLite file, which is kept as it is too."""


class Application(Record):
    """One of keras.applications."""

    name: str
    arguments: dict[str, str]
    shapes: Shapes


class LocateWeights(Request, worker=".workers.keras_applications:locate"):
    application: Application
    published: bool


class ConvertApplication(Request, worker=".workers.keras_applications:convert"):
    application: Application
    weights: Path


class ReadTokenizer(Request, worker=".workers.tokenizer:read_tokenizer"):
    files: Files  # tokenizer.json, and those that came with it
    title: str


class ConvertTokenizer(Request, worker=".workers.tokenizer:convert_tokenizer"):
    files: Files
    title: str
