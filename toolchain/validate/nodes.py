"""A model with its data: the nodes that every target builds on, and the gate that each must pass."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolchain.config.schema import Model
from toolchain.data.nodes import Data, Part
from toolchain.data.usercode import code_files
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Graph, Node, Result, Step
from toolchain.errors import BuildError
from toolchain.graphs.environment import BASE
from toolchain.sources.kept import KEPT, NO_ONNX, require_onnx
from toolchain.sources.nodes import TENSORFLOW, Source


@dataclass(frozen=True)
class Trial:
    """A dataset that is ready to score a model on."""

    samples: Node
    exam: Node  # hands on all the files that a Judge reads


class Subject:
    def __init__(
        self,
        graph: Graph,
        name: str,
        model: Model,
        source: Source,
        dataset: Callable[[str], Data],
        root: Path,
    ) -> None:
        self.graph, self.name, self.model, self.root = graph, name, model, root
        self.source = source
        self.rules = model.pick("task", "decoder", "metric")

        calibration = dataset(model.calibration).whole if model.calibration else None
        if model.validation:
            validation = dataset(model.validation).whole
        else:
            assert calibration is not None
            calibration, validation = calibration.data.halves
        tuning = dataset(model.quantize.tuning.dataset).whole if model.quantize.tuning else None
        seen = {use: part for use, part in (("calibration", calibration), ("tuning", tuning)) if part}
        parts = list(dict.fromkeys([*seen.values(), validation]))
        labels = {part: part.data.add_labels(name, model.task, part) for part in (validation, tuning) if part}
        # A metric that the gate gives labels cannot be asked without them.
        self.recovery_metric: str | None = None
        self.calibration_labels: Node | None = None
        if model.metric and calibration and model.quantize.recover and not tuning:
            if not labels[validation]:
                self.recovery_metric = model.metric
            elif calibration.data.settings.labelled:
                self.recovery_metric = model.metric
                self.calibration_labels = labels.get(calibration) or calibration.data.add_labels(
                    name, model.task, calibration
                )

        checks = (
            *(part.node for part in parts),
            *filter(None, labels.values()),
            self._add_checks(validation, seen),
        )
        self.imported = source.add_import(after=checks)
        self.contract = self._add_contract(parts)
        samples = {part: part.data.add_samples(name, self.contract, part) for part in parts}
        self.calibration = samples[calibration] if calibration else None
        probed = self._add_probe(self.calibration or samples[validation])
        self._loaded = self._add_loaded(probed)
        self.floats = self._add_floats()  # model.onnx, contract.json and any tail.onnx
        self.validation = self._add_trial(validation, samples[validation], labels[validation])
        self.tuning = self._add_trial(tuning, samples[tuning], labels[tuning]) if tuning else None

    def add_gate(
        self,
        name: str,
        model: Node,
        compiled: Node,
        outputs: Node,
        evidence: str | None,
        *,
        binding: bool = True,
        after: Node | None = None,
    ) -> Node:
        """A gate that is not `binding` gives its figures, and fails nothing."""

        traits = {"verdict": _verdict if binding else None, "after": (after,) if after else ()}

        trial = (self.validation.exam, self.validation.samples, self._loaded)

        @self.graph.node(name, model, compiled, outputs, *trial, **traits)
        def scored(
            made_from: Result, artifact: Result, inferred: Result, exam: Result, samples: Result, loaded: Result
        ) -> Step:
            variant = {file: path for file, path in made_from.files.items() if file in ("tail.onnx", "recovery.json")}
            # A compiler may have left more to the host than the model that it was given did.
            variant |= {file: path for file, path in artifact.files.items() if file in ("tail.onnx", "artifact.json")}
            inputs: dict[str, Any] = {"run": inferred.files, "variant": variant, "exam": exam.files}
            inputs["source"] = {file: path for file, path in loaded.files.items() if file.endswith(".onnx")}
            inputs["source"]["samples.bin"] = samples["samples.bin"]
            options = {"rules": self.rules, "evidence": evidence, **self.model.pick("gate")}
            return Step("toolchain.validate.gate:apply_gate", BASE, inputs, options)

        return scored

    def without_need_of_onnx(self) -> "Subject":
        """For a target that takes full-integer TFLite: its `floats` may have that source in place of model.onnx."""
        lenient = copy(self)
        lenient.floats = self._loaded
        return lenient

    def code(self, *functions: str | None) -> dict[str, Path]:
        return code_files(self.root, *functions)

    def calibration_samples(self, samples: Result | None) -> Path:
        if samples is None:
            raise BuildError(
                f"models.toml: {self.name} is a float model, and has no `calibration` set to quantize it with.",
                "Name a dataset of 100 or so images like those that it will see.",
            )
        return samples["samples.bin"]

    def _add_checks(self, validation: Part, seen: dict[str, Part]) -> Node:
        @self.graph.node(
            f"overlap:{self.name}", validation.node, *(part.node for part in seen.values()), preflight=True
        )
        def compared(checked: Result, *others: Result) -> Step:
            self.code(self.model.decoder, self.model.metric)  # a missing file should be heard of now
            indexes = {use: other[part.index] for (use, part), other in zip(seen.items(), others, strict=True)}
            inputs: dict[str, Any] = {"validation": checked[validation.index], "others": indexes}
            return Step("toolchain.data.inventory:compare", HOST, inputs, {"dataset": validation.name})

        return compared

    def _add_contract(self, parts: list[Part]) -> Node:
        @self.graph.node(f"contract:{self.name}", self.imported, *(part.node for part in parts))
        def contract(imported: Result, *indexed: Result) -> Step:
            options = {
                "settings": self.model.input.model_dump(exclude={"size", "layout"}),
                "top_left": self.model.decoder == "yolox",
                "kinds": sorted({part.summary(each)[0] for part, each in zip(parts, indexed, strict=True)}),
                "model": self.name,
            }
            return Step("toolchain.data.settle:settle", HOST, {"signature": imported["signature.json"]}, options)

        return contract

    def _add_probe(self, samples: Node) -> Node:
        source, model = self.source, self.model

        @self.graph.node(
            f"probe:{self.name}", source.converted, source.identified, self.imported, self.contract, samples
        )
        def probed(
            converted: Result, identified: Result, imported: Result, contract: Result, prepared: Result
        ) -> Step | Result:
            if KEPT in imported.files:  # it is its own reference, so the gate compares the two
                return Result({})
            unsettled = imported.json("signature.json").get("unsettled_outputs", {})
            if unsettled and model.task == "generic" and not model.metric:
                output, node = next(iter(unsettled.items()))
                raise BuildError(
                    f"The node {node} gives the output {output!r} another length for each sample, "
                    "so it cannot be compared value by value.",
                    "Set a `task` and `decoder`, or your own `metric`: that node then runs on the host, as after a "
                    "`cut`. Or set `outputs` to the tensors before it.",
                )
            inputs: dict[str, Any] = {
                "model": converted.files,
                "imported": {name: path for name, path in imported.files.items() if name.endswith(".onnx")},
                "contract": contract["contract.json"],
                "samples": prepared["samples.bin"],
            }
            return Step("toolchain.validate.probe:probe_import", BASE, inputs, source.loading(identified))

        return probed

    def _add_loaded(self, probed: Node) -> Node:
        @self.graph.node(f"loaded:{self.name}", self.imported, self.contract, after=(probed,))
        def loaded(imported: Result, contract: Result) -> Result:
            names = [name for name in imported.files if name.endswith(".onnx") or name in (KEPT, NO_ONNX)]
            return Result({name: imported[name] for name in names} | {**contract.files})

        return loaded

    def _add_floats(self) -> Node:
        @self.graph.node(f"floats:{self.name}", self._loaded)
        def floats(loaded: Result) -> Result:
            require_onnx(loaded.files)
            return Result(loaded.files)

        return floats

    def _add_trial(self, part: Part, samples: Node, labels: Node | None) -> Trial:
        @self.graph.node(f"reference:{self.name}:{part.name}", self._loaded, samples)
        def reference(loaded: Result, prepared: Result) -> Step:
            if KEPT not in loaded.files:
                return run_onnx(loaded["model.onnx"], loaded, prepared)
            inputs = {"model": loaded[KEPT], "contract": loaded["contract.json"], "samples": prepared["samples.bin"]}
            return Step("toolchain.validate.infer_tflite:run_tflite", TENSORFLOW, inputs)

        masks = part.data.label_files if self.model.task == "segmentation" else None

        @self.graph.node(f"exam:{self.name}:{part.name}", self._loaded, reference, part.node, labels, masks)
        def exam(
            loaded: Result, answers: Result, indexed: Result, labelled: Result | None, drawn: Result | None
        ) -> Result:
            wanted = (
                ("contract.json",) if KEPT in loaded.files else ("contract.json", "tail.onnx")
            )  # a source runs whole
            files = {name: path for name, path in loaded.files.items() if name in wanted}
            files |= {"reference.bin": answers["outputs.bin"], "index.json": indexed[part.index]}
            files |= labelled.files if labelled else {}
            if labelled and drawn:
                # Masks that had to be written again come with the labels.
                files = {f"masks/{name}": drawn[name] for name in labelled.json("labels.json")["labels"]} | files
            code = self.code(self.model.decoder, self.model.metric)
            return Result(files | {f"code/{name}": path for name, path in code.items()})

        return Trial(samples, exam)


def run_onnx(model: Path, contract: Result, samples: Result, *, source_layout: bool = False) -> Step:
    inputs = {"model": model, "contract": contract["contract.json"], "samples": samples["samples.bin"]}
    return Step("toolchain.validate.infer:run_onnx", BASE, inputs, {"source_layout": source_layout})


def _verdict(scored: Result) -> None:
    score = scored.json("score.json")
    if score["objections"]:
        judged = score.get("accuracy") in ("kept", "lost")
        raise BuildError(("The gate failed: " if judged else "") + "\n".join(score["objections"]))
