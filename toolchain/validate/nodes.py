"""Adds a model with its data to the graph, as far as the float model's answers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolchain.config.feed import settings_by_input
from toolchain.config.front_ends.state import StateTable
from toolchain.data.nodes import Data, Part, SampleSource
from toolchain.data.pictures.nodes import kept_apart
from toolchain.data.playback_nodes import add_playback
from toolchain.data.requests import SettleContract
from toolchain.data.usercode import code_files
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, Step, TaskId, Work
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.choice import decode_settings, fitting_decoder, head_of
from toolchain.kinds.classes import add_class_check
from toolchain.records.contract import Contract
from toolchain.records.files import (
    FED_SAMPLES,
    MODEL,
    NO_ONNX,
    SAMPLES,
    SPECTROGRAM,
    TAIL,
    TFLITE,
    ModelFiles,
)
from toolchain.records.source import Signature
from toolchain.sources.environments import BASE
from toolchain.sources.nodes import Source, require_constants
from toolchain.validate.input_choices import add_input_choices
from toolchain.validate.levels import add_levels
from toolchain.validate.model import ModelGraph
from toolchain.validate.reference import add_doubt, add_eval_set
from toolchain.validate.requests import ProbeImport
from toolchain.validate.state.nodes import add_float_state, add_state_check
from toolchain.validate.state.unfed import refuse_unfed_state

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

    # What can be refused without a toolchain comes first: labels, then the files that the model's table names.
    recovery_metric = model.metric if model.quantize.recover and not model.quantize.tuning else None
    reads_targets = calibrates and _has_use_for_targets(source, dataset)
    wants_calibration_labels = bool(recovery_metric) or reads_targets
    whole_labels = _add_labels(source, dataset, for_calibration=wants_calibration_labels)
    named_files = _add_named_files(source, root, after=tuple(whole_labels.values()))
    parts = _add_parts(source, dataset, calibrates=calibrates, after=named_files)
    data_checks = tuple(dict.fromkeys(part.node for part in parts.values())) or (named_files,)

    tokenizer, choices = add_input_choices(source, parts)
    converted, imported = source.add_import(after=data_checks, head=head_of(model), choices=choices)
    contract = _add_contract(
        source,
        imported,
        list(parts.values()),
        tokenizer=tokenizer,
        takes_crops=crops_for is not None,
    )
    if crops_for:
        parts = _with_crops(source, parts, partial(crops_for, contract), calibrates=calibrates)
    played = {
        use: add_playback(graph, name, part, use=use, imported=imported, contract=contract)
        for use, part in parts.items()
    }
    calibration = played.get("calibration")
    validation = played["validation"]
    tuning = played.get("tuning")

    scored = [part for part in (validation, tuning) if part]
    labels = {part: add_class_check(source, imported, part, whole_labels.get(part.data)) for part in scored}
    calibration_labels = None
    if calibration:
        if wants_calibration_labels and labels[validation]:
            labels[calibration] = add_class_check(source, imported, calibration, whole_labels.get(calibration.data))
        calibration_labels = labels.get(calibration)
    if labels[validation] and not calibration_labels:  # a metric that the gate gives labels cannot do without them
        recovery_metric = None

    prepared = {part: part.data.add_samples(name, contract, part) for part in played.values()}
    samples = {
        part: add_float_state(source, part, imported=imported, contract=contract, samples=node)
        for part, node in prepared.items()
    }
    probed_part = calibration if calibrates and calibration else validation
    probed = _add_probe(
        source,
        converted=converted,
        choices=choices,
        imported=imported,
        contract=contract,
        prepared=prepared[probed_part],
        samples=samples[probed_part],
    )
    stateless = add_state_check(source, imported, samples[validation])
    final_contract = add_levels(
        source,
        root,
        imported=imported,
        contract=contract,
        part=probed_part,
        samples=samples[probed_part],
        labels=calibration_labels if probed_part is calibration else None,
    )

    @graph.node(TaskId("loaded", name), imported=imported, contract=final_contract, after=(probed, stateless))
    def loaded(imported: Result, contract: Result) -> Result:
        files = ModelFiles(imported.files).only(MODEL, TAIL, TFLITE, NO_ONNX) | dict(contract.files)
        return Result(files, warnings=_idle_settings(source, Signature.load(imported.files)))

    @graph.node(TaskId("floats", name), loaded=loaded)
    def floats(loaded: Result) -> Result:
        ModelFiles(loaded.files).require_onnx()
        return loaded

    eval_sets = {
        part: add_eval_set(source, root, loaded=loaded, part=part, samples=samples[part], labels=labels[part])
        for part in scored
    }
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
        validation=eval_sets[validation],
        tuning=eval_sets[tuning] if tuning else None,
        doubted=add_doubt(source, root, loaded=loaded, part=validation, validation=eval_sets[validation]),
        recovery_metric=recovery_metric,
        calibration_labels=calibration_labels if recovery_metric else None,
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
        unused["calibration"] = data.whole
        if data is datasets["validation"]:
            unused["calibration"] = replace(data.whole, name=f"{data.name}/calibration")
    has_state = any(isinstance(table, StateTable) for table in model.feed.values())
    return unused | kept_apart(source.graph, TaskId("overlap", source.name), datasets, after=after, has_clips=has_state)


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


def _add_contract(source: Source, imported: Node, parts: list[Part], *, tokenizer: Node, takes_crops: bool) -> Node:
    indexed = {each: each.node for each in parts}

    @source.graph.node(TaskId("contract", source.name), imported=imported, indexed=indexed, tokenizer=tokenizer)
    def contract(imported: Result, indexed: Mapping[Part, Result], tokenizer: Result) -> Step:
        signature = Signature.load(imported.files)
        require_constants(source.name, signature)
        refuse_unfed_state(source, signature, [part.read(each) for part, each in indexed.items()])
        found = fitting_decoder(source.name, source.model, signature)
        kind = installed_kinds()[source.model.task]
        decoder = kind.decoders.get(found or source.model.decoder or "")
        indexes = {part.data.name: part.read(each) for part, each in indexed.items()}
        kinds = {index.kind for index in indexes.values() if not index.columns}
        if takes_crops:
            kinds.add("images")
        return SettleContract(
            model=source.name,
            signature=imported[Signature.FILE],
            spectrogram=imported.files.get(SPECTROGRAM),
            chosen=source.model.input.preprocessing,
            feed=settings_by_input(source.model.feed),
            anchor=decoder.anchor if decoder else "center",
            decoder=found,
            reads_lines=kind.reads_lines and bool(found or source.model.decoder),
            gives_picture=kind.gives_picture and bool(found or source.model.decoder),
            tiles=decoder is not None and decoder.resize == "tile",
            kinds=sorted(kinds),
            columns={name: index.columns for name, index in indexes.items() if index.columns},
            has_places=kind.labels.places or kind.labels.images,
            tokenizer=tokenizer.files,
            # The validation set comes last, and decides.
            bits=next((part.data.settings.bits for part in reversed(parts) if part.data.settings.bits), None),
        ).step(HOST)

    return contract


def _add_probe(
    source: Source, *, converted: Node, choices: Node, imported: Node, contract: Node, prepared: Node, samples: Node
) -> Node:
    """Adds the step that holds the imported graph to its source, on real samples. The `prepared` ones lack state."""

    @source.graph.node(
        TaskId("probe", source.name),
        converted=converted,
        identified=source.identified,
        choices=choices,
        imported=imported,
        contract=contract,
        prepared=prepared,
        samples=samples,
    )
    def probed(
        converted: Result,
        identified: Result,
        choices: Result,
        imported: Result,
        contract: Result,
        prepared: Result,
        samples: Result,
    ) -> Work:
        if TFLITE in imported.files:  # it is its own reference, so the gate compares the two
            return Result({})
        if installed_kinds()[source.model.task].is_generic and not source.model.metric:
            _refuse_outputs_of_varying_length(Signature.load(imported.files))
        original = source.loading(converted, identified, choices)
        return ProbeImport(
            model=original.model,
            main=original.main,
            shapes=original.shapes,
            outputs=original.outputs,
            pool=original.pool,
            imported=ModelFiles({**imported.files, **contract.files}).only(MODEL, TAIL, SPECTROGRAM, Contract.FILE),
            samples=samples[SAMPLES],
            fed_samples=prepared.files.get(FED_SAMPLES),
        ).step(BASE)

    return probed


def _refuse_outputs_of_varying_length(signature: Signature) -> None:
    if not signature.unsettled_outputs:
        return
    output, node = next(iter(signature.unsettled_outputs.items()))
    raise BuildError(
        f"The node {node} gives the output {output!r} another length for each sample, "
        "so it cannot be compared value by value.",
        "Set a `task` and `decoder`, or your own `metric`: that node then runs on the host, as after a "
        "`cut`. Or set `outputs` to the tensors before it.",
    )
