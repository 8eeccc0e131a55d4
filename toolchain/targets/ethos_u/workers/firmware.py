"""Writes the folder c/ of an Ethos-U bundle: the compiled file as a header, a self-test, the library and an example."""

from collections.abc import Mapping

import numpy as np

from toolchain.board.arrays import Array
from toolchain.records.artifact import TensorSpec
from toolchain.records.packed import Packed
from toolchain.targets.c.workers.model_files import UNREADABLE, CModel, has_c
from toolchain.targets.c.workers.syntax import INDENT, Code, integers, literal, numbers
from toolchain.targets.c.workers.tensors import as_fed
from toolchain.targets.ethos_u.requests import Memory
from toolchain.targets.ethos_u.workers.example import example, listener
from toolchain.targets.ethos_u.workers.inputs import inputs_header, state_bytes, state_obstacle
from toolchain.targets.ethos_u.workers.micro import MicroNeeds, micro_needs

SELF_TEST_BYTES = 128 * 1024  # of flash, past which the self-test takes no further sample


def firmware_files(packed: Packed) -> dict[str, str]:
    """Gives the files by name, and a note for the card on what they can do with this model."""
    entry = packed.entry
    if not has_c(entry):
        return {Packed.NOTE: UNREADABLE}
    model = CModel(packed)
    if obstacle := state_obstacle(entry, model):
        return {Packed.NOTE: f"There is no C, since {obstacle}."}
    needs = micro_needs(packed.files[entry.file])
    samples = _self_test_samples(packed)
    files = {
        "ek_tflm.h": packed.sources["ek_tflm.h"].read_text(),
        "ek_stream.h": packed.sources["ek_stream.h"].read_text(),
        "inputs.h": inputs_header(entry, model),
        "network.h": _network(packed, model, needs),
        "self_test.h": _self_test(packed, model, samples),
        "example.cc": example(entry, model),
    }
    note = (
        f"{entry.name}/c/network.h has the file for firmware, its operators, and an arena of "
        f"{needs.planned_bytes + needs.own_bytes:,} bytes. example.cc sets it up and runs the self-test, "
        f"which takes {sum(map(_size_of, samples)):,} bytes of flash."
    )
    if size := state_bytes(entry):
        note += f" Run the model through ek_stream_step, which carries its state in a further {size:,} bytes."
    if listening := listener(entry, model):
        files["listener.h"] = listening
        note += " listener.h makes its input of a microphone's samples."
    return model.files(files, note, carries_state=True, hears=listening is not None)


def _network(packed: Packed, model: CModel, needs: MicroNeeds) -> str:
    entry = packed.entry
    additions = (f"resolver.Add{kernel}() == kTfLiteOk" for kernel in needs.kernels)
    return model.written(
        "network.h.in",
        chip=entry.runtime.extra["chip"],
        planned_bytes=needs.planned_bytes,
        own_bytes=needs.own_bytes,
        fast_bytes=Memory.from_json(entry.extra["memory"]).fast_bytes,
        operators=len(needs.kernels),
        additions=f" &&\n{INDENT}       ".join(additions),
        bytes=integers(packed.files[entry.file].read_bytes()),
    )


def _self_test_samples(packed: Packed) -> list[dict[str, Array]]:
    """Gives each sample's arrays by their names in C, in the file's own types."""
    entry = packed.entry
    samples: list[dict[str, Array]] = []
    with np.load(packed.files[entry.self_test.file]) as known:
        for number in range(entry.self_test.samples):
            sample = {}
            for at, spec in enumerate(entry.inputs):
                sample[f"input{at}"] = as_fed(spec, known[f"input{at}_sample{number}"])
            for at, spec in enumerate(entry.outputs):
                if entry.self_test.tolerances[spec.name]:
                    sample[f"output{at}"] = _rounded(spec, known[f"output{at}_sample{number}"])
            if samples and (len(samples) + 1) * _size_of(sample) > SELF_TEST_BYTES:
                break
            samples.append(sample)
    return samples


def _size_of(sample: Mapping[str, Array]) -> int:
    return sum(each.nbytes for each in sample.values())


def _rounded(output: TensorSpec, values: Array) -> Array:
    if grid := output.quantization:
        limits = np.iinfo(output.dtype)
        values = (np.rint(values / grid.scale) + grid.zero_point).clip(limits.min, limits.max)
    return values.astype(output.dtype)


def _self_test(packed: Packed, model: CModel, samples: list[dict[str, Array]]) -> str:
    entry = packed.entry

    def symbol(tensor: str, number: int) -> str:
        return f"{model.name}_{tensor}_sample{number}"

    def table(side: str, count: int) -> str:
        pointers = []
        for number, sample in enumerate(samples):
            for tensor in (f"{side}{at}" for at in range(count)):
                pointers.append(Code(symbol(tensor, number) if tensor in sample else "nullptr"))
        return literal(pointers)

    arrays = [
        _definition(symbol(tensor, number), values)
        for number, sample in enumerate(samples)
        for tensor, values in sample.items()
    ]
    return model.written(
        "self_test.h.in",
        arrays="\n\n".join(arrays),
        samples=len(samples),
        input_count=len(entry.inputs),
        input_bytes=literal([samples[0][f"input{at}"].nbytes for at in range(len(entry.inputs))]),
        inputs=table("input", len(entry.inputs)),
        expected=table("output", len(entry.outputs)),
    )


def _definition(name: str, values: Array) -> str:
    flat = values.ravel()
    if flat.dtype == np.float32:
        return f"static const float {name}[] = {numbers(flat.tolist())};"
    if flat.dtype.kind not in "iu":  # Booleans and float16 go by their bits.
        flat = flat.view(f"u{flat.itemsize}")
    return f"static const {flat.dtype.name}_t {name}[] = {integers(flat.tolist())};"
