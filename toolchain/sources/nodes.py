"""The graph from a model's address to its imported ONNX file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

from toolchain.config.schema import Model
from toolchain.engine.environments import ONNX_HOST
from toolchain.engine.files import display_path, files_in
from toolchain.engine.graph import Download, Graph, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.records.files import MODEL, TFLITE, ModelFiles
from toolchain.records.source import Hints, SourceInfo
from toolchain.sources.archives import is_litter
from toolchain.sources.environments import BASE, TENSORFLOW, TORCH, ULTRALYTICS
from toolchain.sources.formats import UNPACKED
from toolchain.sources.locations import Location, parse_location
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.pinned import Pinned
from toolchain.sources.requests import (
    Application,
    CompiledFormat,
    Convert,
    ConvertApplication,
    Identify,
    Import,
    ImportOrKeep,
    Load,
    LocateWeights,
)
from toolchain.sources.shapes import Shapes

IMPORTER = replace(BASE, preload=(*BASE.preload, "onnxslim"))

CONVERTERS = {
    "timm": ("from_torch:timm_model", TORCH),
    "transformers": ("from_torch:transformers_model", TORCH),
    "torchscript": ("from_torch:torchscript", TORCH),
    "pickle": ("from_torch:pickled", TORCH),
    "ultralytics": ("from_ultralytics:export", ULTRALYTICS),
    "keras": ("from_keras:saved", TENSORFLOW),
    "saved_model": ("from_tensorflow:saved_model", TENSORFLOW),
    "frozen": ("from_tensorflow:frozen", TENSORFLOW),
    "tflite": ("from_tflite:convert", TENSORFLOW),
}
TENTATIVE_SIZE = (224, 224)


@dataclass(frozen=True)
class Source:
    """A model's files, and what they are. `add_import` comes second, so that it can wait for checks of the data."""

    graph: Graph
    name: str
    model: Model
    location: Location
    fetched: Node
    identified: Node

    def add_import(
        self,
        after: tuple[Node, ...] = (),
        *,
        tentative: bool = False,
        likely: Shapes | None = None,
        head: str = "model",
    ) -> tuple[Node, Node]:
        """The source in ONNX, and the imported model. A `tentative` import closes open shapes with `likely` ones."""
        model = self.model
        shapes = _shapes(model, tentative, likely)
        node = self.graph.node

        @node(TaskId("convert", self.name), fetched=self.fetched, identified=self.identified, after=after)
        def converted(fetched: Result, identified: Result) -> Step | Result:
            if self.location.scheme == "keras":
                application = _application(self.location, shapes)
                return ConvertApplication.of(application, weights=next(iter(fetched.files.values()))).step(TENSORFLOW)
            source = SourceInfo.load(identified.files)
            files = self._own_files(source, fetched, identified)
            if source.format == "onnx":
                return Result(files)
            request = Convert(model=files, main=source.main or "", shapes=shapes, trust=model.trust)
            if source.format == "frozen":
                request = replace(request, inputs=model.inputs, outputs=model.outputs)
            if source.format == "ultralytics":  # it knows its size, so a first look shares the build's export
                request = replace(request, shapes=_shapes(model, False), finished=model.decoder == "end2end")
            worker, environment = CONVERTERS[source.format]
            return replace(request.step(environment), worker=f"{__package__}.workers.{worker}")

        @node(TaskId("import", self.name), onnx=converted, identified=self.identified)
        def imported(onnx: Result, identified: Result) -> Step:
            if model.inputs and SourceInfo.load(identified.files).format != "frozen":
                raise BuildError(f"models.toml: models.{self.name}.inputs is only for frozen graphs.", "Remove it.")
            if not tentative:
                _require_resize(self.name, model, Hints.find(onnx.files) or Hints())
            if model.outputs:  # these make it another model than its source
                ModelFiles(onnx.files).require_onnx()
            kind = ImportOrKeep if TFLITE in onnx.files and not model.outputs else Import
            return kind.of(self.loading(onnx, identified), shapes=shapes, cut=model.cut, head=head).step(IMPORTER)

        return converted, imported

    def loading(self, converted: Result, identified: Result) -> Load:
        source = SourceInfo.load(identified.files)
        main = source.main if source.format == "onnx" and source.main else MODEL
        return Load(model=converted.files, main=main, shapes=_shapes(self.model, False), outputs=self.model.outputs)

    def _own_files(self, source: SourceInfo, fetched: Result, identified: Result) -> Files:
        at_hand = identified.under(UNPACKED) or fetched.under(source.folder)
        if not self.location.scheme and not identified.under(UNPACKED) and source.main:
            beside = at_hand[source.main].parent
            at_hand |= {name: beside / name for name in source.files if (beside / name).is_file()}
        for name in source.files:
            if name not in at_hand:
                raise BuildError(
                    f"{source.main} keeps its weights in {name}, which is not beside it.",
                    "Keep the two files in one folder, or in one archive for a download.",
                )
        return {name: at_hand[name] for name in source.files}


def add_source(
    graph: Graph, name: str, model: Model, root: Path, lockfile: Lockfile, compiled: tuple[CompiledFormat, ...]
) -> Source:
    location = parse_location(model.source, root)
    fetch = TaskId("fetch", name)
    identify = TaskId("identify", name)

    def files_at(place: Location) -> Download | Result:
        return Pinned({"": place}, lockfile, model.sha256) if place.scheme else Result(_local_files(place.path(root)))

    def look_at(found: Result) -> Step:
        settings = Identify(model=found.files, member=location.member, sha256=model.sha256, trust=model.trust)
        return replace(settings, compiled=compiled).step(ONNX_HOST)

    if location.scheme != "keras":
        fetched = graph.node(fetch, preflight=True)(partial(files_at, location))
        identified = graph.node(identify, found=fetched, preflight=True)(look_at)
        return Source(graph, name, model, location, fetched, identified)

    # Only Keras knows where an application's weights are. We ask it, then fetch and pin them ourselves.
    weights = dict(parse_qsl(location.parts["query"])).get("weights", "imagenet")
    asking = LocateWeights.of(_application(location, _shapes(model, True)), published=weights == "imagenet")
    identified = graph.node(identify)(partial(asking.step, TENSORFLOW))
    fetched = graph.node(fetch, found=identified)(
        lambda found: files_at(parse_location(SourceInfo.load(found.files).url or weights, root))
    )
    return Source(graph, name, model, location, fetched, identified)


def _require_resize(name: str, model: Model, hints: Hints) -> None:
    if hints.unmatched_processor and model.input.preprocessing.resize is None:
        raise BuildError(
            f"The {hints.unmatched_processor} of {name} prepares a picture in a way that edgekiln cannot repeat.",
            f'Set the nearest `resize` under [models.{name}.input]: "crop" with its `crop_fraction`, "stretch" or '
            '"letterbox". The model is then judged and shipped with that.',
        )


def _application(location: Location, shapes: Shapes) -> Application:
    arguments = {key: value for key, value in parse_qsl(location.parts["query"]) if key != "weights"}
    return Application(name=location.parts["application"], arguments=arguments, shapes=shapes)


def _local_files(path: Path) -> Mapping[str, Path]:
    if path.name == "saved_model.pb" and path.is_file():
        path = path.parent
    if path.is_file():
        return {path.name: path}
    files = {name: file for name, file in files_in(path).items() if not is_litter(name)}
    if not files:
        problem = "is an empty folder" if path.is_dir() else "does not exist"
        raise BuildError(
            f"The model {display_path(path)} {problem}.", "Correct `source`. Paths are relative to models.toml."
        )
    return files


def _shapes(model: Model, tentative: bool, likely: Shapes | None = None) -> Shapes:
    shapes = Shapes(
        layout=model.input.layout,
        gray=model.input.color == "gray",
        given=model.shapes,
        samples=likely.samples if likely else {},
    )
    if size := model.input.size:
        return replace(shapes, size=(size.height, size.width))
    if tentative:
        return replace(shapes, size=likely.size if likely and likely.size else TENTATIVE_SIZE, tentative=True)
    return shapes
