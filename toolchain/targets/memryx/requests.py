from pathlib import Path

from toolchain.engine.step import ToolRequest
from toolchain.records.codec import Files, Record
from toolchain.targets.requests import CompileGroup
from toolchain.validate.requests import Storing


class ModelSettings(Record):
    """Holds the settings in which the models of a group may differ."""

    cut_inputs: tuple[str, ...]
    cut_outputs: tuple[str, ...]
    layer_bits: dict[str, int]


class Compile(CompileGroup, worker=".workers.compiler:compile_models"):
    own: list[ModelSettings]
    chips: int
    effort: str
    autocrop: bool | None
    weight_bits: int | str
    extensions: tuple[str, ...]
    simulate: bool
    arguments: tuple[str, ...] = ()


class Simulate(ToolRequest, Storing, worker=".workers.simulation:simulate"):
    files: Files
    artifact: Path
    samples: Path
    code: Files  # the modules that run in the SDK's Python
    wanted: bool
