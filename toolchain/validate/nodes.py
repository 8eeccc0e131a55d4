"""Adds a model with its data to the graph, as far as the float model's answers."""

from collections.abc import Callable, Mapping
from pathlib import Path

from toolchain.config.schema import Model
from toolchain.data.nodes import Data, Part
from toolchain.data.requests import FindOverlap, SettleContract
from toolchain.data.usercode import code_files
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, Step, TaskId, Work
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.choice import decode_settings, fitting_decoder, head_of
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import MODEL, NO_ONNX, OUTPUTS, REFERENCE, SAMPLES, TAIL, TFLITE, EvalFiles, ModelFiles
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE, TENSORFLOW
from toolchain.sources.nodes import Source
from toolchain.validate.model import EvalSet, ModelGraph, reading_for
from toolchain.validate.requests import ProbeImport, RunOnnx, RunTflite
from toolchain.validate.storing import bytes_of_outputs, storing


def add_model(source: Source, dataset: Callable[[str], Data], root: Path, *, calibrates: bool = True) -> ModelGraph:
    graph, name, model, kind = source.graph, source.name, source.model, installed_kinds()[source.model.task]
    parts = _parts(model, dataset)
    scored = dict.fromkeys(part for use in ("validation", "tuning") if (part := parts.get(use)))
    labels = {part: part.data.add_labels(name, kind.labels, part) for part in scored}
    calibration, validation, tuning = parts.get("calibration"), parts["validation"], parts.get("tuning")
    # A metric that the gate gives labels cannot be asked without them.
    metric = model.metric if model.quantize.recover and not tuning else None
    if metric and calibration and labels[validation] and calibration not in labels:
        labels[calibration] = calibration.data.add_labels(name, kind.labels, calibration)
    metric_labels = labels.get(calibration) if metric and calibration and labels[validation] else None

    distinct = list(dict.fromkeys(parts.values()))
    checks = (*(part.node for part in distinct), *filter(None, labels.values()), _add_overlap(source, parts, root))
    converted, imported = source.add_import(after=checks, head=head_of(model))
    contract = _add_contract(source, imported, distinct)
    samples = {part: part.data.add_samples(name, contract, part) for part in distinct}
    probed = _add_probe(source, converted, imported, contract, samples[(calibrates and calibration) or validation])

    @graph.node(TaskId("loaded", name), imported=imported, contract=contract, after=(probed,))
    def loaded(imported: Result, contract: Result) -> Result:
        return Result(ModelFiles(imported.files).only(MODEL, TAIL, TFLITE, NO_ONNX) | dict(contract.files))

    @graph.node(TaskId("floats", name), loaded=loaded)
    def floats(loaded: Result) -> Result:
        ModelFiles(loaded.files).require_onnx()
        return loaded

    sets = {part: _add_eval_set(source, root, loaded, part, samples[part], labels[part]) for part in scored}
    return ModelGraph(
        *(graph, name, model, root, source, parts, converted, imported, contract, loaded, floats),
        calibration=samples[calibration] if calibration else None,
        validation=sets[validation],
        tuning=sets[tuning] if tuning else None,
        recovery_metric=metric if metric_labels or not labels[validation] else None,
        calibration_labels=metric_labels,
    )


def _parts(model: Model, dataset: Callable[[str], Data]) -> dict[str, Part]:
    tuning = model.quantize.tuning.dataset if model.quantize.tuning else None
    names = {"calibration": model.calibration, "tuning": tuning, "validation": model.validation}
    parts = {use: dataset(name).whole for use, name in names.items() if name}
    if not model.validation:
        parts["calibration"], parts["validation"] = parts["calibration"].data.halves
    return parts


def _add_overlap(source: Source, parts: Mapping[str, Part], root: Path) -> Node:
    needs = {use: part.node for use, part in parts.items()}

    @source.graph.node(TaskId("overlap", source.name), indexed=needs, preflight=True)
    def compared(indexed: Mapping[str, Result]) -> Step:
        code_files(root, source.model.decoder, source.model.metric)  # a missing file should be heard of now
        decode_settings(source.name, source.model, root)
        others = {use: indexed[use][part.index] for use, part in parts.items()}
        validation = others.pop("validation")
        return FindOverlap(validation=validation, others=others, dataset=parts["validation"].name).step(HOST)

    return compared


def _add_contract(source: Source, imported: Node, parts: list[Part]) -> Node:
    @source.graph.node(TaskId("contract", source.name), imported=imported, indexed={each: each.node for each in parts})
    def contract(imported: Result, indexed: Mapping[Part, Result]) -> Step:
        found = fitting_decoder(source.name, source.model, Signature.load(imported.files))
        decoder = installed_kinds()[source.model.task].decoders.get(found or source.model.decoder or "")
        return SettleContract(
            model=source.name,
            signature=imported[Signature.FILE],
            chosen=source.model.input.preprocessing,
            anchor=decoder.anchor if decoder else "center",
            decoder=found,
            kinds=sorted({part.read(each).kind for part, each in indexed.items()}),
        ).step(HOST)

    return contract


def _add_probe(source: Source, converted: Node, imported: Node, contract: Node, samples: Node) -> Node:
    def probed(converted: Result, identified: Result, imported: Result, contract: Result, samples: Result) -> Work:
        if TFLITE in imported.files:  # it is its own reference, so the gate compares the two
            return Result({})
        if installed_kinds()[source.model.task].is_generic and not source.model.metric:
            for output, node in (Signature.load(imported.files).unsettled_outputs or {}).items():
                raise BuildError(
                    f"The node {node} gives the output {output!r} another length for each sample, "
                    "so it cannot be compared value by value.",
                    "Set a `task` and `decoder`, or your own `metric`: that node then runs on the host, as after a "
                    "`cut`. Or set `outputs` to the tensors before it.",
                )
        files = ModelFiles({**imported.files, **contract.files}).only(MODEL, TAIL, Contract.FILE)
        return ProbeImport.of(source.loading(converted, identified), imported=files, samples=samples[SAMPLES]).step(
            BASE
        )

    task, identified = TaskId("probe", source.name), source.identified
    return source.graph.node(
        task, converted=converted, identified=identified, imported=imported, contract=contract, samples=samples
    )(probed)


def _add_eval_set(source: Source, root: Path, loaded: Node, part: Part, samples: Node, labels: Node | None) -> EvalSet:
    node, model, task = source.graph.node, source.model, TaskId("reference", source.name, part.name)
    masks = part.data.label_files if installed_kinds()[model.task].labels.images else None

    def room(given: Mapping[Node, Result | None]) -> int:
        """For every variant's outputs too, so that a build is refused before it runs any model."""
        settled, indexed = given[loaded], given[part.node]
        assert settled and indexed
        stages = "reference", "infer", "twin"
        runs = (each for each in source.graph if each.id.stage in stages and samples in each.needs)
        reading, contract = reading_for(source.name, model, root), Contract.load(settled.files)
        return bytes_of_outputs(reading, contract, len(part.read(indexed).samples), runs)

    @node(task, after=(part.node,), room=room, loaded=loaded, samples=samples, digested=loaded)
    def reference(loaded: Result, samples: Result, digested: Result | None) -> Step:
        files, path = ModelFiles(loaded.files), samples[SAMPLES]
        reading = reading_for(source.name, model, root)
        if TFLITE in files:
            how = storing(reading, digested)
            return RunTflite.of(how, model=files.only(TFLITE, Contract.FILE), samples=path).step(TENSORFLOW)
        how = storing(reading, digested, loaded)
        return RunOnnx.of(how, model=files.onnx, contract=files[Contract.FILE], samples=path).step(BASE)

    @node(task.at("exam"), loaded=loaded, answers=reference, indexed=part.node, labels=labels, masks=masks)
    def gathered(
        loaded: Result, answers: Result, indexed: Result, labels: Result | None, masks: Result | None
    ) -> Result:
        files = EvalFiles(loaded.files).only(Contract.FILE, *([] if TFLITE in loaded.files else [TAIL]))
        files |= {REFERENCE: answers[OUTPUTS], DatasetIndex.FILE: indexed[part.index]}
        if labels and masks:
            files |= {files.MASKS + name: masks[name] for name in Labels.load(labels.files).labels}
        files |= labels.files if labels else {}  # with the masks that had to be written again
        code = code_files(root, model.decoder, model.metric)
        return Result(files | {files.CODE + name: path for name, path in code.items()})

    return EvalSet(samples, gathered, reference)
