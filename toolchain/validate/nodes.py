"""Adds a model with its data to the graph, as far as the float model's answers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolchain.config.feed import settings_by_input
from toolchain.data.nodes import Data, Part, SampleSource
from toolchain.data.pictures.nodes import kept_apart
from toolchain.data.requests import SettleContract
from toolchain.data.tiling import runs_for
from toolchain.data.usercode import code_files
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, Step, TaskId, Work
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.choice import decode_settings, fitting_decoder, head_of
from toolchain.kinds.classes import add_class_check
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import (
    MODEL,
    NO_ONNX,
    OUTPUTS,
    REFERENCE,
    SAMPLES,
    TAIL,
    TFLITE,
    EvalFiles,
    FileSet,
    ModelFiles,
)
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE, TENSORFLOW
from toolchain.sources.nodes import Source
from toolchain.validate.levels import add_levels
from toolchain.validate.model import EvalSet, ModelGraph, reading_for, scoring_for
from toolchain.validate.requests import DoubtFloatModel, ProbeImport, RunOnnx, RunTflite
from toolchain.validate.state.nodes import add_state_check
from toolchain.validate.storing import bytes_of_outputs, storing

# From a model's contract and a use, the crops that the stage before it in a pipeline finds, if it has such pictures.
CropsFor = Callable[[Node, str], SampleSource | None]


def add_model(
    source: Source,
    dataset: Callable[[str], Data],
    root: Path,
    *,
    calibrates: bool = True,
    crops_for: CropsFor | None = None,
) -> ModelGraph:
    """Adds a model. With `crops_for`, it calibrates on crops, and is validated on them unless it names a dataset."""
    graph = source.graph
    name = source.name
    model = source.model
    # A metric that the gate gives labels cannot be asked without them.
    metric = model.metric if model.quantize.recover and not model.quantize.tuning else None
    reads_targets = calibrates and _has_use_for_targets(source, dataset)
    read = _add_labels(source, dataset, for_calibration=bool(metric) or reads_targets)
    named_files = _add_named_files(source, root, after=tuple(read.values()))
    parts = _add_parts(source, dataset, calibrates=calibrates, after=named_files)
    checks = tuple(dict.fromkeys(part.node for part in parts.values())) or (named_files,)
    converted, imported = source.add_import(after=checks, head=head_of(model))
    contract = _add_contract(source, imported, list(parts.values()), takes_crops=crops_for is not None)
    if crops_for:
        parts = _with_crops(source, parts, partial(crops_for, contract), calibrates=calibrates)
    calibration = parts.get("calibration")
    validation = parts["validation"]
    tuning = parts.get("tuning")

    scored = [part for part in (validation, tuning) if part]
    labels = {part: add_class_check(source, imported, part, read.get(part.data)) for part in scored}
    if (metric or reads_targets) and calibration and labels[validation]:
        labels[calibration] = add_class_check(source, imported, calibration, read.get(calibration.data))
    metric_labels = labels.get(calibration) if metric and calibration else None
    samples = {part: part.data.add_samples(name, contract, part) for part in parts.values()}
    tried = calibration if calibrates and calibration else validation
    probed = _add_probe(source, converted, imported, contract, samples[tried])
    stateless = add_state_check(source, imported, samples[validation])
    targets = labels.get(tried) if tried is calibration else None
    settled = add_levels(
        source, root, imported=imported, contract=contract, part=tried, samples=samples[tried], labels=targets
    )

    @graph.node(TaskId("loaded", name), imported=imported, contract=settled, after=(probed, stateless))
    def loaded(imported: Result, contract: Result) -> Result:
        files = ModelFiles(imported.files).only(MODEL, TAIL, TFLITE, NO_ONNX) | dict(contract.files)
        return Result(files, warnings=_idle_settings(source, Signature.load(imported.files)))

    @graph.node(TaskId("floats", name), loaded=loaded)
    def floats(loaded: Result) -> Result:
        ModelFiles(loaded.files).require_onnx()
        return loaded

    sets = {part: _add_eval_set(source, root, loaded, part, samples[part], labels[part]) for part in scored}
    return ModelGraph(
        graph=graph,
        name=name,
        model=model,
        root=root,
        source=source,
        parts=parts,
        converted=converted,
        imported=imported,
        contract=contract,
        loaded=loaded,
        floats=floats,
        calibration=samples[calibration] if calibration else None,
        validation=sets[validation],
        tuning=sets[tuning] if tuning else None,
        doubted=_add_doubt(source, root, loaded, validation, sets[validation]),
        recovery_metric=metric if metric_labels or not labels[validation] else None,
        calibration_labels=metric_labels,
    )


def _idle_settings(source: Source, signature: Signature) -> tuple[str, ...]:
    """Warns of the keys of `quantize` that a source which came quantized gives nothing to do."""
    keys = sorted(source.model.quantize.model_fields_set - {"point"})
    if not (keys and signature.quantized):
        return ()
    listed = ", ".join(f"`{key}`" for key in keys)
    return (f"{source.name} came quantized, and keeps its scales. Remove {listed} from its `quantize` table.",)


def _has_use_for_targets(source: Source, dataset: Callable[[str], Data]) -> bool:
    """Tells whether the calibration set's target pictures can show how much error is harmless. Crops have none."""
    name = source.model.calibration
    return bool(installed_kinds()[source.model.task].levels and name and not dataset(name).settings.crops)


def _add_labels(source: Source, dataset: Callable[[str], Data], *, for_calibration: bool) -> dict[SampleSource, Node]:
    """Reads the labels of each whole dataset that is scored, so that bad ones are refused before it is divided."""
    model = source.model
    names = [model.validation or model.calibration]
    if model.quantize.tuning:
        names.append(model.quantize.tuning.dataset)
    if for_calibration and names[0] and dataset(names[0]).settings.labelled:
        names.append(model.calibration)
    form = installed_kinds()[model.task].labels
    datasets = dict.fromkeys(dataset(name) for name in names if name)
    return {data: node for data in datasets if (node := data.add_labels(source.name, form, data.whole))}


def _add_named_files(source: Source, root: Path, *, after: tuple[Node, ...]) -> Node:
    """Reads the files that the model's table names, so that a missing one is heard of before anything is built."""

    @source.graph.node(TaskId("named-files", source.name), after=(source.identified, *after), preflight=True)
    def named_files() -> Result:
        code_files(root, source.model.decoder, source.model.metric)
        decode_settings(source.name, source.model, root)
        return Result({})

    return named_files


def _add_parts(source: Source, dataset: Callable[[str], Data], *, calibrates: bool, after: Node) -> dict[str, Part]:
    """Gives the samples of the model's own datasets for each use, with the validation set last.

    Dividing them needs a toolchain, so it comes `after` every check that does not.
    """
    model = source.model
    tuning = model.quantize.tuning.dataset if model.quantize.tuning else None
    names = {"calibration": model.calibration, "tuning": tuning, "validation": model.validation}
    datasets = {use: dataset(name) for use, name in names.items() if name}
    if not (model.calibration or model.validation):  # it is a later stage of a pipeline
        return {use: data.whole for use, data in datasets.items()}

    unused = {}
    if not calibrates and model.validation and model.calibration:  # it may then hold any pictures
        data = datasets.pop("calibration")
        is_also_validation = data is datasets["validation"]
        unused["calibration"] = (
            replace(data.whole, name=f"{data.name}/calibration") if is_also_validation else data.whole
        )
    return unused | kept_apart(source.graph, TaskId("overlap", source.name), datasets, after=after)


def _with_crops(
    source: Source, own: dict[str, Part], crops_for: Callable[[str], SampleSource | None], *, calibrates: bool
) -> dict[str, Part]:
    """Gives the samples for each use, where crops take the place of the datasets that a model does not name."""
    sources = {
        "calibration": crops_for("calibration") if calibrates else None,
        "tuning": own["tuning"].data if "tuning" in own else None,
        "validation": own["validation"].data if "validation" in own else crops_for("validation"),
    }
    datasets = {use: each for use, each in sources.items() if each}
    if datasets.keys() == own.keys():
        return own
    if not own:  # the pictures were kept apart before they were cut
        return {use: each.whole for use, each in datasets.items()}
    return kept_apart(source.graph, TaskId("overlap", source.name, "crops"), datasets)


def _add_doubt(source: Source, root: Path, loaded: Node, part: Part, validation: EvalSet) -> Node:
    kind = installed_kinds()[source.model.task]

    def doubted(loaded: Result, data: Result, samples: Result, files: Result) -> Step:
        index = DatasetIndex.load(data.files)
        may_resize = index.kind == "images" and Labels.FILE in data.files
        return DoubtFloatModel(
            data=EvalFiles(data.files),
            model=FileSet(loaded.files).only(MODEL, TAIL),
            samples=samples[SAMPLES],
            images={each.file: files[each.file] for each in index.samples} if may_resize else {},
            scoring=scoring_for(source.name, source.model, root),
            movement=Symbol(kind.movement) if kind.movement else None,
        ).step(BASE)

    return source.graph.node(
        TaskId("doubt", source.name),
        loaded=loaded,
        data=validation.files,
        samples=validation.samples,
        files=part.data.files,
    )(doubted)


def _add_contract(source: Source, imported: Node, parts: list[Part], *, takes_crops: bool) -> Node:
    @source.graph.node(TaskId("contract", source.name), imported=imported, indexed={each: each.node for each in parts})
    def contract(imported: Result, indexed: Mapping[Part, Result]) -> Step:
        found = fitting_decoder(source.name, source.model, Signature.load(imported.files))
        kind = installed_kinds()[source.model.task]
        decoder = kind.decoders.get(found or source.model.decoder or "")
        kinds = {part.read(each).kind for part, each in indexed.items()}
        if takes_crops:
            kinds.add("images")
        return SettleContract(
            model=source.name,
            signature=imported[Signature.FILE],
            chosen=source.model.input.preprocessing,
            feed=settings_by_input(source.model.feed),
            anchor=decoder.anchor if decoder else "center",
            decoder=found,
            reads_lines=kind.reads_lines and bool(found or source.model.decoder),
            gives_picture=kind.gives_picture and bool(found or source.model.decoder),
            tiles=decoder is not None and decoder.resize == "tile",
            kinds=sorted(kinds),
            # The validation set comes last, and decides.
            bits=next((part.data.settings.bits for part in reversed(parts) if part.data.settings.bits), None),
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

    task = TaskId("probe", source.name)
    identified = source.identified
    return source.graph.node(
        task, converted=converted, identified=identified, imported=imported, contract=contract, samples=samples
    )(probed)


def _add_eval_set(source: Source, root: Path, loaded: Node, part: Part, samples: Node, labels: Node | None) -> EvalSet:
    node = source.graph.node
    model = source.model
    task = TaskId("reference", source.name, part.name)
    kind = installed_kinds()[model.task]
    masks = part.data.label_files if kind.labels.images else None
    fed = samples if kind.gives_picture else None

    def room(given: Mapping[Node, Result | None]) -> int:
        """For every variant's outputs too, so that a build is refused before it runs any model."""
        settled = given[loaded]
        indexed = given[part.node]
        assert settled and indexed
        stages = "reference", "infer", "twin"
        runs = (each for each in source.graph if each.id.stage in stages and samples in each.needs)
        reading = reading_for(source.name, model, root)
        contract = Contract.load(settled.files)
        return bytes_of_outputs(reading, contract, runs_for(part.read(indexed).samples, part.use, contract), runs)

    @node(task, after=(part.node,), room=room, loaded=loaded, samples=samples, digested=loaded)
    def reference(loaded: Result, samples: Result, digested: Result | None) -> Step:
        files = ModelFiles(loaded.files)
        path = samples[SAMPLES]
        reading = reading_for(source.name, model, root)
        if TFLITE in files:
            how = storing(reading, digested)
            return RunTflite.of(how, model=files.only(TFLITE, Contract.FILE), samples=path).step(TENSORFLOW)
        how = storing(reading, digested, loaded)
        return RunOnnx.of(how, model=files.onnx, contract=files[Contract.FILE], samples=path).step(BASE)

    @node(task.at("exam"), loaded=loaded, answers=reference, indexed=part.node, labels=labels, masks=masks, fed=fed)
    def gathered(
        loaded: Result,
        answers: Result,
        indexed: Result,
        labels: Result | None,
        masks: Result | None,
        fed: Result | None,
    ) -> Result:
        files = EvalFiles(loaded.files).only(Contract.FILE, *([] if TFLITE in loaded.files else [TAIL]))
        files |= {REFERENCE: answers[OUTPUTS], DatasetIndex.FILE: indexed[part.index]}
        if fed:
            files[files.PIXELS] = fed[SAMPLES]
        if labels and masks:
            files |= {files.MASKS + name: masks[name] for name in Labels.load(labels.files).labels}
        files |= labels.files if labels else {}  # with the masks that had to be written again
        code = code_files(root, model.decoder, model.metric)
        return Result(files | {files.CODE + name: path for name, path in code.items()})

    return EvalSet(samples, gathered, reference)
