"""All that the pages are made from. Large things are stored files, read only when a page is rendered."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from toolchain.engine.files import read_json, under
from toolchain.records.frozen import Frozen
from toolchain.records.manifest import ProjectName
from toolchain.records.report import VariantResult

STATUSES = ("passed", "failed", "undecided", "unmeasured", "skipped")


class Bundle(Frozen, kw_only=True):
    name: str
    variant: str
    sha256: str
    size: int
    models: list[str]


@dataclass
class Facts:
    """A project's results, and the stored files that explain them."""

    project: ProjectName
    planned: list[tuple[str, str]] = field(default_factory=list)  # each model and variant
    results: list[VariantResult] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by the task that failed
    warnings: list[str] = field(default_factory=list)
    origins: dict[str, Path] = field(default_factory=dict)  # by model
    explanations: dict[str, Path] = field(default_factory=dict)
    galleries: dict[str, Path] = field(default_factory=dict)  # those that are on this machine
    pictured: list[str] = field(default_factory=list)  # the models whose galleries may be published
    sources: dict[str, str] = field(default_factory=dict)  # as models.toml names them
    gates: dict[str, str] = field(default_factory=dict)  # by model/variant: the task
    compiled: dict[str, Mapping[str, Path]] = field(default_factory=dict)
    made_from: dict[str, str] = field(default_factory=dict)  # the hash of the ONNX file
    bundles: dict[str, Mapping[str, Path]] = field(default_factory=dict)  # by variant
    history: Path | None = None  # of the benchmarks
    is_private: bool = True

    @property
    def failed(self) -> bool:
        return bool(self.problems) or any(each.has_failed for each in self.results)

    @property
    def status(self) -> Literal["passed", "failed", "incomplete"]:
        if self.failed:
            return "failed"
        return "passed" if len(self.results) == len(self.planned) else "incomplete"

    @property
    def verdict(self) -> str:
        """The status, as a heading."""
        return self.status.capitalize()

    @property
    def tally(self) -> str:
        """How many variants have each status, in words."""
        counts = Counter[str](each.status for each in self.results)
        parts = [f"{counts[status]} {status}" for status in STATUSES if counts[status]]
        waiting = len(self.planned) - len(self.results)
        if waiting:
            parts.append(f"{waiting} not validated yet")
        return ", ".join(parts) or "nothing was built"

    def size_of(self, result: VariantResult) -> int | None:
        """Returns the bytes of a variant's compiled files, if it has any."""
        files = self.compiled.get(f"{result.model}/{result.variant}")
        if not (result.files and files):
            return None
        return sum(path.stat().st_size for path in files.values())

    def released(self) -> list[Bundle]:
        """Lists the bundles. A stored file's name is its hash."""
        return [
            Bundle(
                name=name,
                variant=variant,
                sha256=path.name,
                size=path.stat().st_size,
                models=read_json(files["models.json"]),
            )
            for variant, files in self.bundles.items()
            for name, path in under(files, "dist/").items()
        ]
