"""One bundle for each variant, of the models that passed their gates."""

from dataclasses import dataclass
from pathlib import Path

from toolchain.config.schema import Model, ProjectInfo
from toolchain.engine.environments import HOST
from toolchain.engine.graph import DIST, Graph, Node, Result, Step
from toolchain.targets.base import Variant
from toolchain.version import VERSION


@dataclass(frozen=True)
class Candidate:
    """A model's variant, on its way to a release."""

    model: str
    settings: Model
    target: str
    variant: Variant
    gate: Node
    skipped: str | None = None  # why an optional target is not built here
    rehearsal: Node | None = None  # like `gate`, for what the host can measure while the compiler is missing


def add_bundle(graph: Graph, project: ProjectInfo, candidates: list[Candidate]) -> Node:
    """`candidates` are all of one variant."""
    target, variant = candidates[0].target, candidates[0].variant.name

    def add_passed(candidate: Candidate) -> Node:
        @graph.node(f"passed:{candidate.model}:{variant}", candidate.variant.compiled, candidate.gate)
        def passed(compiled: Result, scored: Result) -> Result:
            return Result({**compiled.files, **scored.files})

        return passed

    name = f"bundle:{target}:{variant.removeprefix(f'{target}-')}"

    @graph.node(name, *map(add_passed, candidates), folder="release", tolerant=True)
    def bundle(*results: Result | None) -> Step:
        shipped: dict[str, Path] = {}
        facts: dict[str, Path] = {}
        models = {}
        for candidate, result in zip(candidates, results, strict=True):
            if result:
                shipped |= {f"{candidate.model}/{file}": path for file, path in result.under(DIST).items()}
                facts |= {f"{candidate.model}/{file}": result[file] for file in ("artifact.json", "score.json")}
                models[candidate.model] = candidate.settings.pick("task", "decoder")
        header = {
            "project": project.model_dump(include={"name", "version"}),
            "target": target,
            "variant": variant,
            "edgekiln": VERSION,
        }
        return Step(
            "toolchain.release.bundle:pack",
            HOST,
            {"shipped": shipped, "facts": facts},
            {"header": header, "models": models},
        )

    return bundle
