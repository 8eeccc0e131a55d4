"""The nodes that follow the gates: one bundle for each variant, and what the report needs of each model."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from toolchain.config.project import Project
from toolchain.engine.graph import DIST, Graph, Node, Result, Step, lineage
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
        self.bundles = {self._add_bundle(each): each for each in by_variant.values()}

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

        @self._graph.node(name, *map(self._add_passed, candidates), folder="release", tolerant=True)
        def bundle(*results: Result | None) -> Step:
            shipped: dict[str, Path] = {}
            facts: dict[str, Path] = {}
            models = {}
            for candidate, result in zip(candidates, results, strict=True):
                if result:
                    models[candidate.model] = self._about(candidate)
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
        whole = (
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
            return Result(files)

        return passed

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
        # Lists name the other variants, and paths and devices belong to one machine. None of them is this variant's.
        chosen = {
            key: value
            for key, value in options
            if value != type(options).model_fields[key].default and key not in ("optional", "device", "compiler")
            if isinstance(value, int | float) or (isinstance(value, str) and "/" not in value)
        }
        return {
            "task": model.task,
            "decoder": model.decoder,
            "options": chosen,
            "self_test": self.project.release[candidate.model].self_test,
            "calibrated": candidate.variant.subject.calibration in lineage([candidate.variant.compiled]),
        }
