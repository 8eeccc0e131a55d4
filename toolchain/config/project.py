"""A project's settings, once models.toml has been read and checked."""

from collections.abc import Mapping
from pathlib import Path

from toolchain.config.bench import Bench
from toolchain.config.devices import DeviceSettings
from toolchain.config.pipelines import PipelineSettings
from toolchain.config.release import BUNDLE_FILES, REPORTS, Release
from toolchain.config.schema import Dataset, Model, ProjectInfo, TargetOptions
from toolchain.records.frozen import Frozen
from toolchain.records.reading import Reading

FILE = "models.toml"
# No model may have one of these names, since its folder stands beside them in artifacts/ or in a bundle.
RESERVED = {name.casefold() for name in ("release", "logs", "last-run.json", *REPORTS, *BUNDLE_FILES)}

TargetTables = Mapping[str, type[TargetOptions]]  # the class of each installed target's table
Tasks = Mapping[str, Reading]  # how each installed task reads a model's outputs


class Project(Frozen, kw_only=True):
    root: Path
    info: ProjectInfo
    datasets: Mapping[str, Dataset]
    models: Mapping[str, Model]
    pipelines: Mapping[str, PipelineSettings]
    options: Mapping[str, Mapping[str, TargetOptions]]  # by model, then target
    release: Mapping[str, Release]  # by model
    devices: Mapping[str, DeviceSettings]
    bench: Bench

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def history(self) -> Path:
        return self.root / Path(self.bench.history).expanduser()
