"""The graph from a model's address to its imported ONNX file."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

from toolchain.config.front_ends.base import ArrayTable
from toolchain.config.front_ends.constant import ConstantTable
from toolchain.config.front_ends.picture import InputSettings, PictureTable
from toolchain.config.front_ends.sound import SoundTable
from toolchain.config.front_ends.state import StateTable
from toolchain.config.schema import Model
from toolchain.config.toml_text import toml_key, toml_value
from toolchain.engine.environments import ONNX_HOST, Environment
from toolchain.engine.files import display_path, files_in
from toolchain.engine.graph import Download, Graph, Node, Result, Step, TaskId
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.records.files import MODEL, TFLITE, ModelFiles
from toolchain.records.frozen import Frozen
from toolchain.records.source import Hints, Signature, SourceInfo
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
from toolchain.sources.shapes import InputChoices, PictureShape, Shapes


class Converter(NamedTuple):
    """What turns one format into ONNX."""

    worker: str  # module:function, in workers/
    environment: Environment


CONVERTERS = {
    "timm": Converter("from_torch:timm_model", TORCH),
    "transformers": Converter("from_transformers:convert", TORCH),
    "torchscript": Converter("from_torch:torchscript", TORCH),
    "pickle": Converter("from_torch:pickled", TORCH),
    "ultralytics": Converter("from_ultralytics:export", ULTRALYTICS),
    "keras": Converter("from_keras:saved", TENSORFLOW),
    "saved_model": Converter("from_saved_model:convert", TENSORFLOW),
    "frozen": Converter("from_frozen_graph:convert", TENSORFLOW),
    "tflite": Converter("from_tflite:convert", TENSORFLOW),
}
IMPORTER = replace(BASE, preload=(*BASE.preload, "onnxslim"))
TENTATIVE_SIZE = (224, 224)


class Source(Frozen, kw_only=True):
    """A model's files, and what they are. `add_import` comes second, so that it can wait for checks of the data."""

    graph: Graph
    name: str
    model: Model
    location: Location
    root: Path
    lockfile: Lockfile
    fetched: Node
    identified: Node

    def add_import(
        self,
        after: tuple[Node, ...] = (),
        *,
        tentative: bool = False,
        likely: Shapes | None = None,
        head: str = "model",
        choices: Node | None = None,
    ) -> tuple[Node, Node]:
        """Adds the nodes that convert the source to ONNX and import it, and returns both.

        A `tentative` import is only a first look at the model. It closes open shapes with `likely` ones. Any other
        closes them with the InputChoices that `choices` may give.
        """
        model = self.model
        node = partial(self.graph.node, identified=self.identified, choices=choices)

        def shapes(choices: Result | None) -> Shapes:
            return _tentative_shapes(model, likely) if tentative else _chosen_shapes(model, _read(choices))

        @node(TaskId("convert", self.name), fetched=self.fetched, after=after)
        def converted(fetched: Result, identified: Result, choices: Result | None) -> Step | Result:
            return self._conversion(fetched, identified, shapes(choices))

        @node(TaskId("import", self.name), onnx=converted)
        def imported(onnx: Result, identified: Result, choices: Result | None) -> Step:
            if model.inputs and SourceInfo.load(identified.files).format != "frozen":
                raise BuildError(f"models.toml: models.{self.name}.inputs is only for frozen graphs.", "Remove it.")
            if not tentative:
                _require_resize(self.name, model, Hints.find(onnx.files) or Hints())
            # Other inputs or outputs make it another model than the TFLite file, which is then of no use.
            has_other_ends = bool(model.outputs or _shapes(model).constants)
            if has_other_ends:
                ModelFiles(onnx.files).require_onnx()
            keeps_tflite = TFLITE in onnx.files and not has_other_ends
            request = ImportOrKeep if keeps_tflite else Import
            loading = self.loading(onnx, identified, choices)
            return request(
                model=loading.model,
                main=loading.main,
                title=loading.title,
                outputs=loading.outputs,
                shapes=shapes(choices),
                pool=loading.pool,
                cut=model.cut,
                head=head,
                # A first look runs the model whole, and so does LiteRT with a file that is its own reference.
                spectrogram="model" if tentative or keeps_tflite else model.spectrogram,
            ).step(IMPORTER)

        return converted, imported

    def loading(self, converted: Result, identified: Result, choices: Result | None) -> Load:
        """Returns what a worker needs to load the source's ONNX form."""
        source = SourceInfo.load(identified.files)
        main = source.main if source.format == "onnx" and source.main else MODEL
        return Load(
            model=converted.files,
            main=main,
            title=source.main or "The model",
            shapes=_chosen_shapes(self.model, _read(choices)),
            outputs=self.model.outputs,
            pool=_read(choices).pool,
        )

    def _conversion(self, fetched: Result, identified: Result, shapes: Shapes) -> Step | Result:
        model = self.model
        if self.location.scheme == "keras":
            weights = next(iter(fetched.files.values()))
            return ConvertApplication(application=_application(self.location, shapes), weights=weights).step(TENSORFLOW)
        source = SourceInfo.load(identified.files)
        files = self._own_files(source, fetched, identified)
        if source.format == "onnx":
            return Result(files)

        request = Convert(model=files, main=source.main or "", shapes=shapes, trust=model.trust)
        if source.format == "frozen":
            request = replace(request, inputs=model.inputs, outputs=model.outputs)
        if source.format == "ultralytics":  # It knows its size, so a first look shares the build's export.
            request = replace(request, shapes=_shapes(model), finished=model.decoder == "end2end")
        converter = CONVERTERS[source.format]
        return replace(request.step(converter.environment), worker=f"{__package__}.workers.{converter.worker}")

    def _own_files(self, source: SourceInfo, fetched: Result, identified: Result) -> Files:
        """Returns the files that make up the model, out of all that were fetched or unpacked."""
        unpacked = identified.under(UNPACKED)
        available = unpacked or fetched.under(source.folder)
        is_local_file = not self.location.scheme and not unpacked
        if is_local_file and source.main:  # Only the main file was named, and its weights lie beside it.
            folder = available[source.main].parent
            available |= {name: folder / name for name in source.files if (folder / name).is_file()}
        for name in source.files:
            if name not in available:
                raise BuildError(
                    f"{source.main} keeps its weights in {name}, which is not beside it.",
                    "Keep the two files in one folder, or in one archive for a download.",
                )
        return {name: available[name] for name in source.files}


def add_source(
    graph: Graph, name: str, model: Model, root: Path, lockfile: Lockfile, compiled: tuple[CompiledFormat, ...]
) -> Source:
    """Adds the nodes that fetch a model's files and tell their format."""
    location = parse_location(model.source, root)

    def files_at(place: Location) -> Download | Result:
        if place.scheme:
            return Pinned(locations={"": place}, lockfile=lockfile, sha256=model.sha256)
        return Result(_local_files(place.path(root)))

    if location.scheme == "keras":
        # Only Keras knows where an application's weights are. We ask it, then fetch and pin them ourselves.
        weights = dict(parse_qsl(location.parts["query"])).get("weights", "imagenet")

        @graph.node(TaskId("identify", name), also_in="fetch")
        def identified() -> Step:
            application = _application(location, _tentative_shapes(model, likely=None))
            return LocateWeights(application=application, published=weights == "imagenet").step(TENSORFLOW)

        @graph.node(TaskId("fetch", name), fetches=True, found=identified)
        def fetched(found: Result) -> Download | Result:
            address = SourceInfo.load(found.files).url or weights
            return files_at(parse_location(address, root))

    else:

        @graph.node(TaskId("fetch", name), fetches=True, preflight=True)
        def fetched() -> Download | Result:
            return files_at(location)

        @graph.node(TaskId("identify", name), also_in="fetch", found=fetched, preflight=True)
        def identified(found: Result) -> Step:
            return Identify(
                model=found.files,
                member=location.member,
                sha256=model.sha256,
                trust=model.trust,
                compiled=compiled,
            ).step(ONNX_HOST)

    return Source(
        graph=graph,
        name=name,
        model=model,
        location=location,
        root=root,
        lockfile=lockfile,
        fetched=fetched,
        identified=identified,
    )


def require_constants(name: str, signature: Signature) -> None:
    """Refuses an import that had to guess the value of an input which the model branches on."""
    guessed = signature.guessed_constants
    if not guessed:
        return
    lines = ["Add this to models.toml, with the value that your application gives it:"]
    for tensor, value in guessed.items():
        lines.append(f"  [models.{toml_key(name)}.feed.{toml_key(tensor)}]")
        lines.append(f"  value = {toml_value(value)}")
    inputs = " and ".join(map(repr, guessed))
    raise BuildError(f"{name} branches on its input {inputs}, which has no `value`.", "\n".join(lines))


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


def _shapes(model: Model) -> Shapes:
    """Returns what models.toml says of the inputs' shapes."""
    picture = _picture_shape(model.input)
    tables = model.feed.items()
    return Shapes(
        size=picture.size,
        layout=picture.layout,
        gray=picture.gray,
        given=model.shapes,
        tables=tuple(model.feed),
        constants={name: table.value for name, table in tables if isinstance(table, ConstantTable)},
        windows={name: table.waveform_length or 0 for name, table in tables if isinstance(table, SoundTable)},
        states={name: table.output for name, table in tables if isinstance(table, StateTable)},
        pictures={name: _picture_shape(table) for name, table in tables if isinstance(table, PictureTable)},
        arrays=tuple(name for name, table in tables if isinstance(table, ArrayTable)),
    )


def _picture_shape(settings: InputSettings) -> PictureShape:
    size = (settings.size.height, settings.size.width) if settings.size else None
    return PictureShape(size=size, layout=settings.layout, gray=settings.color == "gray")


def _read(choices: Result | None) -> InputChoices:
    found = InputChoices.find(choices.files) if choices else None
    return found or InputChoices()


def _chosen_shapes(model: Model, choices: InputChoices) -> Shapes:
    return replace(_shapes(model), samples=choices.samples, tokens=choices.tokens)


def _tentative_shapes(model: Model, likely: Shapes | None) -> Shapes:
    """Returns what models.toml says of the inputs' shapes, with guesses for the rest."""
    likely = likely or Shapes()
    shapes = replace(_shapes(model), samples=likely.samples, tokens=likely.tokens)
    if shapes.size:
        return shapes
    return replace(shapes, size=likely.size or TENTATIVE_SIZE, tentative=True)
