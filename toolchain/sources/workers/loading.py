"""Loads a source that is, or was converted to, ONNX, and gives it the ends that every later step expects."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from onnx import ModelProto, ValueInfoProto

from toolchain.board.arrays import Tensors
from toolchain.errors import BuildError, summarise
from toolchain.onnx_graph.branches import fold_fixed_branches
from toolchain.onnx_graph.index import Index, copy_of, dtype_of, opset_of, set_shape, shape_of
from toolchain.onnx_graph.layout import TO_NCHW, layout_read, transpose_input
from toolchain.onnx_graph.runtime import Session
from toolchain.onnx_graph.static import rounds_activations
from toolchain.records.source import Constant, Declared, Hints, Metadata
from toolchain.records.state import State
from toolchain.sources.external_data import as_text
from toolchain.sources.metadata import metadata_from
from toolchain.sources.requests import Load
from toolchain.sources.shapes import Shapes, plain
from toolchain.sources.state_names import are_named_alike
from toolchain.sources.workers import cutting
from toolchain.sources.workers.bit_widths import keep_only_eight_bits
from toolchain.sources.workers.boundaries import Affine, open_byte_inputs, open_byte_outputs, to_float32
from toolchain.sources.workers.constants import constant_array, fold_inputs, likely_constants
from toolchain.sources.workers.onnx_file import read_onnx
from toolchain.sources.workers.opsets import IR_VERSION, to_supported_opset
from toolchain.sources.workers.probe import FLOAT_TOLERANCE, HALF_TOLERANCE, QUANTIZED_TOLERANCE, Probe, probe_inputs
from toolchain.sources.workers.token_ends import add_pooling, take_ids_as_integers

OLDEST_RUNNABLE_OPSET = 7  # in onnxruntime


@dataclass(frozen=True, kw_only=True)
class Loaded:
    """A source with fixed inputs, float32 at both ends and images as NCHW.

    Its constant inputs are folded, with the branches that the data has no say in. Otherwise it is as it was written.
    """

    model: ModelProto
    probe: Probe  # what the source itself computes, in the terms of `model`
    tolerance: float
    declared: Mapping[str, Declared | None]  # each input's shape, before it was closed
    channels_last: list[str]  # the inputs that were NHWC
    pixels: Mapping[str, Affine]  # how each input of bytes was read, with the bytes counted from 0
    steps: Mapping[str, float]  # the scales of outputs that were integers
    metadata: Metadata | None
    guessed_constants: dict[str, Constant]  # of inputs that it branches on, and that models.toml gives no `value`
    variables: dict[str, State]  # the inputs that were made of the source's variables


def load(request: Load) -> Loaded:
    model = read_onnx(request.model, request.main, request.title)
    model.ir_version = min(model.ir_version, IR_VERSION + 1)  # the newest that onnxruntime is sure to read
    hints = Hints.find(request.model) or Hints()
    metadata = hints.metadata or metadata_from(_notes_of(model))
    declared = {value.name: _declared_shape(value) for value in model.graph.input}
    shapes = _with_noted_size(request.shapes, metadata or Metadata())
    variables = {name: state.output for name, state in hints.states.items()}
    shapes = replace(shapes, states=shapes.states | variables)
    guessed = likely_constants(model, shapes)
    shapes = replace(shapes, constants=guessed | shapes.constants)
    # With fixed shapes, onnxruntime may refuse a branch that is never taken. So the probe runs this copy.
    with_branches = copy_of(model) if any(node.op_type == "If" for node in model.graph.node) else None
    channels_last = _close_inputs(model, shapes, declared)
    _forget_computed_shapes(model)

    constants = _constants_of(model, shapes)
    if constants:
        fold_inputs(model.graph, constants)
    noise = _noise_for(model)
    with _run_by_onnxruntime(request.title, guessed):
        fold_fixed_branches(model, noise)
    if request.outputs:
        chosen = cutting.find_tensors(model, request.outputs, "outputs")
        cutting.set_outputs(model, _with_next_values(chosen, variables, model))
    if request.pool:
        add_pooling(model, request.pool)
    expected = _stored_probe(request, model, constants)
    if expected is None:
        source = with_branches if with_branches and not (request.outputs or request.pool) else model
        with _run_by_onnxruntime(request.title, guessed):
            expected = _run_probe(source, _noise_for(model), constants)

    was_half = to_float32(model.graph)
    if rounds_activations(model.graph):
        tolerance = QUANTIZED_TOLERANCE
    elif was_half:
        tolerance = HALF_TOLERANCE
    else:
        tolerance = FLOAT_TOLERANCE
    keep_only_eight_bits(model)
    model = to_supported_opset(model)
    byte_inputs = open_byte_inputs(model.graph)
    byte_outputs = open_byte_outputs(model.graph)
    del model.graph.value_info[:]

    id_types = take_ids_as_integers(model.graph)
    for name in channels_last:
        transpose_input(model.graph, name, to=TO_NCHW)

    def as_imported(step: Probe) -> Probe:
        feed = _real_values(step.inputs, byte_inputs)
        for name, dtype in id_types.items():
            feed[name] = feed[name].astype(dtype)
        for name in channels_last:
            feed[name] = feed[name].transpose(TO_NCHW)
        return Probe(inputs=feed, outputs=_real_values(step.outputs, byte_outputs))

    inputs = {value.name for value in model.graph.input}
    fed_bytes = {name: affine for name, affine in byte_inputs.items() if not shapes.output_for(name)}
    return Loaded(
        model=model,
        probe=Probe.of_stream([as_imported(step) for step in expected.stream]),
        tolerance=tolerance,
        declared=declared,
        channels_last=channels_last,
        pixels=_pixel_scales(fed_bytes, expected.inputs),
        steps={name: affine.scale for name, affine in byte_outputs.items()},
        metadata=metadata,
        guessed_constants=guessed,
        variables={name: state for name, state in hints.states.items() if name in inputs},
    )


def _declared_shape(value: ValueInfoProto) -> Declared | None:
    return shape_of(value) if value.type.tensor_type.HasField("shape") else None


def _notes_of(model: ModelProto) -> dict[str, str]:
    return {as_text(each.key): as_text(each.value) for each in model.metadata_props}


def _with_noted_size(shapes: Shapes, noted: Metadata) -> Shapes:
    """Takes the size that the exporter noted, unless the user gave one. That must then fit the noted stride."""
    if noted.size and (shapes.size is None or shapes.tentative):
        return replace(shapes, size=(noted.size[0], noted.size[1]), tentative=True)
    if noted.stride and shapes.size and any(side % noted.stride for side in shapes.size):
        raise BuildError(
            "`size` in models.toml does not fit the model's strides.", f"Make both sides multiples of {noted.stride}."
        )
    return shapes


def _close_inputs(model: ModelProto, shapes: Shapes, declared: Mapping[str, Declared | None]) -> list[str]:
    """Gives every input a fixed shape, and returns the names of those that are NHWC."""
    shapes.check_names(declared)
    channels_last = []
    for value in model.graph.input:
        shown = layout_read(model.graph, value.name)
        known = _with_sizes_of_output(declared[value.name], shapes.output_for(value.name), model)
        if _looks_like_state(value.name, known, model, shapes):
            known = [size or 1 for size in known or ()]  # so that it is asked for its `from`, and not for its shape
        set_shape(value, shapes.close(value.name, known, shown_layout=shown))
        if shapes.is_fed_as_it_is(value.name):
            continue
        own = shapes.for_input(value.name)
        if replace(own, layout=own.layout or shown).settled_layout(value.name, shape_of(value)) == "nhwc":
            channels_last.append(value.name)
    return channels_last


def _looks_like_state(name: str, declared: Declared | None, model: ModelProto, shapes: Shapes) -> bool:
    """Tells whether an input that nothing describes is layers x batch x size, and is named like an output."""
    if shapes.has_table(name) or shapes.given or shapes.of_samples(name, declared) or name == model.graph.input[0].name:
        return False
    is_open_in_the_middle = declared is not None and [size is None for size in declared] == [False, True, False]
    return is_open_in_the_middle and any(are_named_alike(name, each.name) for each in model.graph.output)


def _with_sizes_of_output(declared: Declared | None, output: str | None, model: ModelProto) -> Declared | None:
    """Fills a state's open dimensions from the output that feeds it. Any other input's are left as they are."""
    feeding = [value for value in model.graph.output if output and plain(value.name) == plain(output)]
    known = _declared_shape(feeding[0]) if feeding else None
    if declared is None:
        return known
    if known is None or len(known) != len(declared):
        return declared
    return [own or other for own, other in zip(declared, known, strict=True)]


def _with_next_values(outputs: list[str], variables: Mapping[str, str], model: ModelProto) -> list[str]:
    """Adds the next value of each variable that these outputs depend on, at once or in a later step."""
    read = Index(model.graph).upstream(outputs)
    missing = [following for name, following in variables.items() if name in read and following not in outputs]
    return _with_next_values(outputs + missing, variables, model) if missing else outputs


def _constants_of(model: ModelProto, shapes: Shapes) -> Tensors:
    """Returns the array of each input that has a `value`. The inputs must have fixed shapes."""
    constants = {}
    for each in model.graph.input:
        value = shapes.constant_for(each.name)
        if value is not None:
            constants[each.name] = constant_array(each.name, value, _sizes(each), dtype_of(each))
    return constants


def _sizes(value: ValueInfoProto) -> list[int]:
    return [size or 1 for size in shape_of(value)]


def _forget_computed_shapes(model: ModelProto) -> None:
    """Drops the shapes that the exporter noted for inner tensors and outputs, which may hold for another size."""
    del model.graph.value_info[:]
    for value in model.graph.output:
        rank = len(shape_of(value))
        set_shape(value, [None] * rank)
        if rank == 0:
            value.type.tensor_type.ClearField("shape")


def _stored_probe(request: Load, model: ModelProto, constants: Tensors) -> Probe | None:
    """Returns the converter's probe, unless it fed other constants or `outputs` chose tensors that it lacks."""
    if Probe.FILE not in request.model:
        return None
    probe = Probe.read(request.model[Probe.FILE])
    if not all(value.name in probe.outputs for value in model.graph.output):
        return None
    if not all(np.array_equal(probe.inputs[name], array) for name, array in constants.items()):
        return None
    return replace(probe, inputs={name: array for name, array in probe.inputs.items() if name not in constants})


def _noise_for(model: ModelProto) -> Tensors:
    return probe_inputs((value.name, _sizes(value), dtype_of(value)) for value in model.graph.input)


def _run_probe(model: ModelProto, inputs: Tensors, constants: Tensors) -> Probe:
    runnable = model if opset_of(model) >= OLDEST_RUNNABLE_OPSET else to_supported_opset(model)
    return Probe(inputs=inputs, outputs=Session(runnable, optimize=False)(inputs | constants))


@contextmanager
def _run_by_onnxruntime(title: str, guessed: Mapping[str, Constant]) -> Iterator[None]:
    """Turns a failure to run the source into an error with a cure."""
    try:
        yield
    except BuildError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class.
        cure = "Check `size`, `shapes` and `window`, or export the model with standard operators at opset 13 to 19."
        for name in guessed:
            cure += f"\nIt branches on its input {name!r}, so set a `value` under [models.NAME.feed.{name}]."
        raise BuildError(f"{title} does not run in onnxruntime: {summarise(error)}", cure) from None


def _pixel_scales(byte_inputs: Mapping[str, Affine], stored: Tensors) -> dict[str, Affine]:
    """Returns how each input of bytes is read, with its lowest byte counted as 0."""
    scales = {}
    for name, affine in byte_inputs.items():
        lowest = np.iinfo(stored[name].dtype).min
        scales[name] = replace(affine, zero_point=affine.zero_point - lowest)
    return scales


def _real_values(tensors: Tensors, affines: Mapping[str, Affine]) -> Tensors:
    """Returns quantized and float tensors as float32, and other integers as they are."""
    real = {}
    for name, value in tensors.items():
        if name in affines:
            real[name] = affines[name].real(value)
        elif value.dtype.kind == "f":
            real[name] = value.astype(np.float32)
        else:
            real[name] = value
    return real
