"""The nodes that run the float model on a dataset, gather what scoring needs, and doubt the float model."""

from collections.abc import Mapping
from pathlib import Path

from toolchain.data.nodes import Part
from toolchain.data.tiling import runs_for
from toolchain.data.usercode import code_files
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.kinds.base import installed_kinds
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import MODEL, OUTPUTS, REFERENCE, SAMPLES, TAIL, TFLITE, EvalFiles, FileSet, ModelFiles
from toolchain.sources.environments import BASE, TENSORFLOW
from toolchain.sources.nodes import Source
from toolchain.validate.model import EvalSet, reading_for, scoring_for
from toolchain.validate.requests import DoubtFloatModel, RunOnnx, RunTflite
from toolchain.validate.storing import bytes_of_outputs, storing

STAGES_WITH_OUTPUTS = ("reference", "infer", "twin")


def add_eval_set(
    source: Source, root: Path, *, loaded: Node, part: Part, samples: Node, labels: Node | None
) -> EvalSet:
    """Adds the float model's run on a part of a dataset, and the node that hands on all that scoring reads."""
    model = source.model
    kind = installed_kinds()[model.task]
    reference = _add_reference(source, root, loaded=loaded, part=part, samples=samples)

    @source.graph.node(
        reference.id.at("eval-files"),
        loaded=loaded,
        answers=reference,
        indexed=part.node,
        labels=labels,
        masks=part.data.label_files if kind.labels.images else None,
        fed=samples,
    )
    def gathered(
        loaded: Result,
        answers: Result,
        indexed: Result,
        labels: Result | None,
        masks: Result | None,
        fed: Result,
    ) -> Result:
        files = EvalFiles(loaded.files).only(Contract.FILE, TAIL)
        if TFLITE in loaded.files:  # that file ran whole
            files.pop(TAIL, None)
        files[REFERENCE] = answers[OUTPUTS]
        files[DatasetIndex.FILE] = indexed[part.index]
        if kind.gives_picture:
            files[files.PIXELS] = fed[SAMPLES]
        if any(each.tokens and each.tokens.outputs for each in files.contract.inputs):
            files[files.TOKENS] = fed[SAMPLES]
        if labels and masks:
            files |= {files.MASKS + name: masks[name] for name in Labels.load(labels.files).labels}
        if labels:
            files |= labels.files  # with the masks that had to be written again
        code = code_files(root, model.decoder, model.metric)
        files |= {files.CODE + name: path for name, path in code.items()}
        return Result(files)

    return EvalSet(samples=samples, files=gathered, reference=reference)


def add_doubt(source: Source, root: Path, *, loaded: Node, part: Part, validation: EvalSet) -> Node:
    """Adds the step that asks whether the float model is fed and read rightly."""
    kind = installed_kinds()[source.model.task]

    @source.graph.node(
        TaskId("doubt", source.name),
        loaded=loaded,
        data=validation.files,
        samples=validation.samples,
        files=part.data.files,
    )
    def doubted(loaded: Result, data: Result, samples: Result, files: Result) -> Step:
        index = DatasetIndex.load(data.files)
        may_resize = Labels.FILE in data.files
        return DoubtFloatModel(
            data=EvalFiles(data.files),
            model=FileSet(loaded.files).only(MODEL, TAIL),
            samples=samples[SAMPLES],
            images={each.file: files[each.file] for each in index.image_files} if may_resize else {},
            scoring=scoring_for(source.name, source.model, root),
            movement=Symbol(kind.movement) if kind.movement else None,
        ).step(BASE)

    return doubted


def _add_reference(source: Source, root: Path, *, loaded: Node, part: Part, samples: Node) -> Node:
    def room(given: Mapping[Node, Result | None]) -> int:
        """Counts every variant's outputs too, so that a full disk refuses a build before it runs any model."""
        settled = given[loaded]
        indexed = given[part.node]
        assert settled and indexed
        contract = Contract.load(settled.files)
        runs = [each for each in source.graph if each.id.stage in STAGES_WITH_OUTPUTS and samples in each.needs]
        rows = runs_for(part.read(indexed).samples, part.use, contract)
        return bytes_of_outputs(reading_for(source.name, source.model, root), contract, rows, runs)

    task = TaskId("reference", source.name, part.name)

    @source.graph.node(task, after=(part.node,), room=room, loaded=loaded, samples=samples, digested=loaded)
    def reference(loaded: Result, samples: Result, digested: Result | None) -> Step:
        files = ModelFiles(loaded.files)
        reading = reading_for(source.name, source.model, root)
        if TFLITE in files:
            stored = storing(reading, digested)
            return RunTflite(
                model=files.only(TFLITE, Contract.FILE),
                samples=samples[SAMPLES],
                reading=stored.reading,
                read_with=stored.read_with,
            ).step(TENSORFLOW)
        stored = storing(reading, digested, loaded)
        return RunOnnx(
            model=files.onnx,
            contract=files[Contract.FILE],
            samples=samples[SAMPLES],
            reading=stored.reading,
            read_with=stored.read_with,
        ).step(BASE)

    return reference
