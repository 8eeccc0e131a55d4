from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Record
from toolchain.sources.shapes import Shapes


class CompiledFormat(Record):
    """Tells a compiler's files, which are no source, from models."""

    accelerator: str
    start: str  # a pattern for their first bytes
    content: str = ""


class Identify(Request, worker=".workers.identify:identify"):
    model: Files
    member: str | None = None
    sha256: str | None = None
    trust: bool = False
    compiled: tuple[CompiledFormat, ...] = ()


class Load(Request):
    model: Files  # with a converter's probe.npz and hints.json
    main: str
    shapes: Shapes
    outputs: tuple[str, ...] = ()


class Convert(Load):
    """To ONNX, by the worker that the format needs."""

    inputs: tuple[str, ...] = ()
    trust: bool = False
    finished: bool = False  # a model that can choose among its boxes itself is to do so


class Import(Load, worker=".workers.importer:import_model"):
    cut: tuple[str, ...] = ()
    head: str = "model"


class ImportOrKeep(Import, worker=".workers.full_integer:import_or_keep"):
    pass


class Application(Request):
    """One of keras.applications."""

    name: str
    arguments: dict[str, str]
    shapes: Shapes


class LocateWeights(Application, worker=".workers.from_keras:locate"):
    published: bool


class ConvertApplication(Application, worker=".workers.from_keras:application"):
    weights: Path
