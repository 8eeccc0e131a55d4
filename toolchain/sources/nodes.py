"""The graph from a model's address to its imported ONNX file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from toolchain.config.schema import Model
from toolchain.engine.environments import HOST, Environment
from toolchain.engine.files import files_in, shown
from toolchain.engine.graph import Download, Files, Graph, Node, Result, Step
from toolchain.errors import BuildError
from toolchain.graphs.environment import BASE
from toolchain.sources.archives import is_litter
from toolchain.sources.identify import UNPACKED
from toolchain.sources.kept import KEPT, require_onnx
from toolchain.sources.locations import Location, parse_location
from toolchain.sources.lockfile import Lockfile
from toolchain.sources.pinned import Pinned

LOCKS = Path(__file__).parent / "locks"
TORCH = Environment("torch", "PyTorch, timm and transformers", LOCKS / "torch.txt", megabytes=4700, preload=("torch",))
TENSORFLOW = Environment("tensorflow", "TensorFlow, Keras and tf2onnx", LOCKS / "tensorflow.txt", "3.12", 2200)
IMPORTER = replace(BASE, preload=(*BASE.preload, "onnxslim"))

CONVERTERS = {
    "timm": ("from_torch:timm_model", TORCH),
    "transformers": ("from_torch:transformers_model", TORCH),
    "torchscript": ("from_torch:torchscript", TORCH),
    "pickle": ("from_torch:pickled", TORCH),
    "keras": ("from_keras:saved", TENSORFLOW),
    "saved_model": ("from_tensorflow:saved_model", TENSORFLOW),
    "frozen": ("from_tensorflow:frozen", TENSORFLOW),
    "tflite": ("from_tflite:convert", TENSORFLOW),
}
TENTATIVE_SIZE = (224, 224)


class Source:
    """One model's nodes. `add_import` comes second, so that it can wait for checks of the data."""

    def __init__(self, graph: Graph, name: str, model: Model, root: Path, lockfile: Lockfile) -> None:
        self._graph, self._name, self._model, self._root, self._lockfile = graph, name, model, root, lockfile
        self._location = parse_location(model.source, root)
        if self._location.scheme == "keras":
            self.fetched, self.identified = self._add_application()
        else:
            self.fetched, self.identified = self._add_files()

    def add_import(self, after: tuple[Node, ...] = (), *, tentative: bool = False) -> Node:
        model, shapes = self._model, _shapes(self._model, tentative)

        @self._graph.node(f"convert:{self._name}", self.fetched, self.identified, after=after)
        def converted(fetched: Result, identified: Result) -> Step | Result:
            if self._location.scheme == "keras":
                options = {**self._application, "shapes": shapes}
                weights = next(iter(fetched.files.values()), None)
                return Step("toolchain.sources.from_keras:application", TENSORFLOW, {"weights": weights}, options)
            source = identified.json("source.json")
            files = self._own_files(fetched, identified)
            if source["format"] == "onnx":
                return Result(files)
            worker, environment = CONVERTERS[source["format"]]
            options = {"main": source["main"], "shapes": shapes, "trust": model.trust}
            options |= model.pick("inputs", "outputs") if source["format"] == "frozen" else {}
            return Step(f"toolchain.sources.{worker}", environment, {"model": files}, options)

        @self._graph.node(f"import:{self._name}", converted, self.identified)
        def imported(onnx: Result, identified: Result) -> Step:
            if model.inputs and identified.json("source.json")["format"] != "frozen":
                raise BuildError(f"models.toml: models.{self._name}.inputs is only for frozen graphs.", "Remove it.")
            options = self.loading(identified) | {"shapes": shapes, **model.pick("cut")}
            if model.outputs:  # these make it another model than its source
                require_onnx(onnx.files)
            worker = (
                "full_integer:import_or_keep" if KEPT in onnx.files and not model.outputs else "importer:import_model"
            )
            return Step(f"toolchain.sources.{worker}", IMPORTER, {"model": onnx.files}, options)

        self.converted = converted
        return imported

    def loading(self, identified: Result) -> dict[str, Any]:
        """The options with which a worker loads the files of `converted`."""
        source = identified.json("source.json")
        main = source["main"] if source["format"] == "onnx" else "model.onnx"
        return {"main": main, "shapes": _shapes(self._model, False), **self._model.pick("outputs")}

    def _add_files(self) -> tuple[Node, Node]:
        model, location = self._model, self._location

        @self._graph.node(f"fetch:{self._name}", preflight=True)
        def fetched() -> Download | Result:
            if location.scheme:
                return Pinned({"": location}, self._lockfile, model.sha256)
            return Result(_local_files(location.path(self._root)))

        @self._graph.node(f"identify:{self._name}", fetched, preflight=True)
        def identified(found: Result) -> Step:
            options = {"member": location.member, **model.pick("sha256", "trust")}
            return Step("toolchain.sources.identify:identify", HOST, {"model": found.files}, options)

        return fetched, identified

    def _own_files(self, fetched: Result, identified: Result) -> Files:
        source = identified.json("source.json")
        at_hand = identified.under(UNPACKED) or fetched.under(source["folder"])
        if not self._location.scheme and not identified.under(UNPACKED) and source["main"]:
            beside = at_hand[source["main"]].parent
            at_hand |= {name: beside / name for name in source["files"] if (beside / name).is_file()}
        for name in source["files"]:
            if name not in at_hand:
                raise BuildError(
                    f"{source['main']} keeps its weights in {name}, which is not beside it.",
                    "Keep the two files in one folder, or in one archive for a download.",
                )
        return {name: at_hand[name] for name in source["files"]}

    @property
    def _application(self) -> dict[str, Any]:
        arguments = dict(parse_qsl(self._location.parts["query"]))
        arguments.pop("weights", None)
        return {"name": self._location.parts["application"], "arguments": arguments}

    def _add_application(self) -> tuple[Node, Node]:
        """Only Keras knows where an application's weights are. We ask it, then fetch and pin them ourselves."""
        weights = dict(parse_qsl(self._location.parts["query"])).get("weights", "imagenet")

        @self._graph.node(f"identify:{self._name}")
        def identified() -> Step:
            options = {
                **self._application,
                "shapes": _shapes(self._model, True),
                "published": weights == "imagenet",
            }
            return Step("toolchain.sources.from_keras:locate", TENSORFLOW, options=options)

        @self._graph.node(f"fetch:{self._name}", identified)
        def fetched(found: Result) -> Download | Result:
            location: Location = parse_location(found.json("source.json")["url"] or weights, self._root)
            if location.scheme:
                return Pinned({"": location}, self._lockfile, self._model.sha256)
            return Result(_local_files(location.path(self._root)))

        return fetched, identified


def _local_files(path: Path) -> Mapping[str, Path]:
    if path.name == "saved_model.pb" and path.is_file():
        path = path.parent
    if path.is_file():
        return {path.name: path}
    files = {name: file for name, file in files_in(path).items() if not is_litter(name)}
    if not files:
        problem = "is an empty folder" if path.is_dir() else "does not exist"
        raise BuildError(f"The model {shown(path)} {problem}.", "Correct `source`. Paths are relative to models.toml.")
    return files


def _shapes(model: Model, tentative: bool) -> dict[str, Any]:
    size = model.input.size
    return {
        "size": (size.height, size.width) if size else TENTATIVE_SIZE if tentative else None,
        "layout": model.input.layout,
        "gray": model.input.color == "gray",
        "given": model.shapes,
        "tentative": tentative and not size,
    }
