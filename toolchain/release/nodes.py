"""The nodes that follow the gates: one bundle for each variant, and what the report needs of each model."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from toolchain.config.project import Project
from toolchain.config.schema import TargetOptions
from toolchain.engine.graph import DIST, Graph, Node, Result, Step, lineage, warnings_in
from toolchain.errors import BuildError
from toolchain.graphs.environment import BASE
from toolchain.release.attestations.nodes import add_toolchains
from toolchain.release.candidate import Candidate
from toolchain.release.explain.nodes import add_explanation
from toolchain.release.frigate.nodes import add_frigate_check
from toolchain.release.origin.nodes import add_origin
from toolchain.sources.kept import KEPT, is_kept
from toolchain.sources.nodes import TENSORFLOW
from toolchain.targets.base import installed_targets
from toolchain.version import VERSION

HERE = Path(__file__).parent
TENSORS, SELF_TEST = HERE.parent / "board/tensors.py", HERE / "selftest.py"
ONNX_FILES = ("model.onnx", "contract.json", "tail.onnx")
LONGEST_NAME = 255  # of a file
# Options that belong to one machine, or to other variants.
UNRECORDED = {"optional", "device", "compiler", "groups", "custom"}


class ReleaseNodes:
    def __init__(self, graph: Graph, project: Project, candidates: list[Candidate]) -> None:
        self.project, self.candidates, self._graph = project, candidates, graph
        by_model, by_variant = defaultdict(list), defaultdict(list)
        for each in candidates:
            by_model[each.model].append(each)
            if not each.skipped:
                by_variant[each.variant.name].append(each)
        self.origins = {name: add_origin(each[0].variant.subject, project) for name, each in by_model.items()}
        self.explanations = {
            name: add_explanation(each, self.origins[name], project.release[name]) for name, each in by_model.items()
        }
        # By its gate, all the steps that a variant's result stands on.
        self.grounds = {each.gate: lineage([each.goal, self.origins[each.model]]) for each in candidates}
        self.bundles = {self._add_bundle(each): each for each in by_variant.values()}
        self.goals = [*(each.goal for each in candidates), *self.bundles, *self.explanations.values()]

    def _add_bundle(self, candidates: list[Candidate]) -> Node:
        """`candidates` are all of one variant."""
        target, variant = candidates[0].target, candidates[0].variant.name
        name = f"bundle:{target}:{variant.removeprefix(f'{target}-')}"
        header = {
            "project": self.project.info.model_dump(include={"name", "version"}),
            "target": target,
            "variant": variant,
            "edgekiln": VERSION,
        }
        if len(f"{self.project.info.name}-{self.project.info.version}-{variant}.tar.gz.sig".encode()) > LONGEST_NAME:
            raise BuildError(
                f"models.toml: the bundle for {variant} would have a name of over {LONGEST_NAME} bytes.",
                "Shorten `name` or `version` under [project].",
            )

        @self._graph.node(name, *map(self._add_passed, candidates), folder="release", tolerant=True)
        def bundle(*results: Result | None) -> Step:
            shipped: dict[str, Path] = {}
            facts: dict[str, Path] = {}
            models = {}
            for candidate, result in zip(candidates, results, strict=True):
                if result:
                    models[candidate.model] = self._about(candidate) | {"warnings": result.warnings}
                    for file, path in result.files.items():
                        side = shipped if file.startswith(DIST) else facts
                        side[f"{candidate.model}/{file.removeprefix(DIST)}"] = path
            script = {"tensors": TENSORS, "runtime": installed_targets()[target].runtime, "selftest": SELF_TEST}
            inputs = {"shipped": shipped, "facts": facts, "script": script}
            return Step("toolchain.release.bundle:pack", BASE, inputs, {"header": header, "models": models})

        return bundle

    def _add_passed(self, candidate: Candidate) -> Node:
        """Hands on all that the bundle needs of one model, if it passed its gate and suits Frigate where it must."""
        variant, origin = candidate.variant, self.origins[candidate.model]
        frigate = add_frigate_check(candidate, origin) if self.project.release[candidate.model].frigate else None
        answers = self._add_answers(candidate) if installed_targets()[candidate.target].takes_tflite else None
        self.grounds[candidate.gate] += [frigate] if frigate else []
        whole = (
            self._add_warnings(candidate),
            candidate.gate,
            origin,
            frigate,
            answers,
            variant.subject.validation.samples,
            add_toolchains(candidate),
        )
        name = f"passed:{candidate.model}:{variant.name}"

        @self._graph.node(name, variant.compiled, variant.model, candidate.made_from, variant.outputs, *whole)
        def passed(
            compiled: Result, model: Result, made_from: Result, outputs: Result, *others: Result | None
        ) -> Result:
            files = {file: path for file, path in compiled.files.items() if file.startswith(DIST)}
            for result, wanted in (
                (compiled, ("artifact.json",)),
                (model, (KEPT, "contract.json")) if is_kept(model.files) else (made_from, ONNX_FILES),
                (outputs, ("outputs.bin",)),
            ):
                files |= {file: result[file] for file in wanted if file in result.files}
            for other in filter(None, others):
                files |= other.files
            return Result(files, warnings=tuple(warnings_in(others)))

        return passed

    def _add_warnings(self, candidate: Candidate) -> Node:
        """Hands on the warnings of all that a variant stands on, and the indexes of the samples that they may name."""

        @self._graph.node(f"warnings:{candidate.model}:{candidate.variant.name}", *self.grounds[candidate.gate])
        def gathered(*results: Result) -> Result:
            warnings = warnings_in(results)
            indexes = (each["index.json"] for each in results if warnings and "index.json" in each.files)
            return Result({f"indexes/{path.name}": path for path in indexes}, warnings=tuple(warnings))

        return gathered

    def _add_answers(self, candidate: Candidate) -> Node:
        variant, options = candidate.variant, {"inputs": self.project.release[candidate.model].self_test}

        @self._graph.node(
            f"answers:{candidate.model}:{variant.name}", variant.model, variant.subject.validation.samples
        )
        def answers(model: Result, samples: Result) -> Step | Result:
            if not is_kept(model.files):
                return Result({})
            inputs = {"model": model[KEPT], "contract": model["contract.json"], "samples": samples["samples.bin"]}
            return Step("toolchain.release.source_answers:answer", TENSORFLOW, inputs, options)

        return answers

    def _about(self, candidate: Candidate) -> dict[str, Any]:
        model, options = self.project.models[candidate.model], self.project.options[candidate.model][candidate.target]
        subject = candidate.variant.subject
        own_steps = {*lineage([candidate.variant.compiled])} - {*lineage([subject.floats])}  # the import only probes
        return {
            "task": model.task,
            "decoder": model.decoder,
            "options": target_settings(options, candidate.variant.name),
            "self_test": self.project.release[candidate.model].self_test,
            "calibrated": any(subject.calibration in step.needs for step in own_steps),
        }


def target_settings(options: TargetOptions, variant: str) -> dict[str, Any]:
    """Those that are not defaults, without paths, and without the lists from which variants are made."""

    def counts(key: str, value: object) -> bool:
        if isinstance(value, list):
            return key != "precision" and not any(f"-{each}-" in f"{variant}-" for each in value)
        return not (isinstance(value, str) and "/" in value)

    chosen = options.model_dump(mode="json", exclude_defaults=True, exclude=UNRECORDED)
    return {key: value for key, value in chosen.items() if counts(key, value)}
