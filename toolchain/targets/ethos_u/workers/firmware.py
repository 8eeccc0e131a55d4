"""The folder c/ of an Ethos-U bundle: the compiled file as a header, a self-test, the library, and an example."""

from collections.abc import Mapping

import numpy as np

from toolchain.board.arrays import Array
from toolchain.records.artifact import TensorSpec
from toolchain.records.packed import Packed
from toolchain.targets.c.workers.model_files import UNREADABLE, CModel, has_c
from toolchain.targets.c.workers.syntax import INDENT, Code, integers, literal, numbers
from toolchain.targets.c.workers.tensors import as_fed
from toolchain.targets.ethos_u.requests import Memory
from toolchain.targets.ethos_u.workers.micro import MicroNeeds, micro_needs

EXAMPLE_CANDIDATES = 1000  # a microcontroller has no room for the 30,000 that the gate looks at
SELF_TEST_BYTES = 128 * 1024  # of flash, past which the self-test takes no further sample


def firmware_files(packed: Packed) -> dict[str, str]:
    """Gives the files by name, and a note for the card on what they can do with this model."""
    entry = packed.entry
    if not has_c(entry):
        return {Packed.NOTE: UNREADABLE}
    model = CModel(packed)
    needs = micro_needs(packed.files[entry.file])
    samples = _self_test_samples(packed)
    files = {
        "ek_tflm.h": packed.sources["ek_tflm.h"].read_text(),
        "network.h": _network(packed, model, needs),
        "self_test.h": _self_test(packed, model, samples),
        "example.cc": _example(model),
    }
    note = (
        f"{entry.name}/c/network.h has the file for firmware, its operators, and an arena of "
        f"{needs.planned_bytes + needs.own_bytes:,} bytes. example.cc sets it up and runs the self-test, "
        f"which takes {sum(map(_size_of, samples)):,} bytes of flash."
    )
    return model.files(files, note)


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
        variables=needs.variables,
        additions=f" &&\n{INDENT}       ".join(additions),
        bytes=integers(packed.files[entry.file].read_bytes()),
    )


def _example(model: CModel) -> str:
    image = model.image_input.image if model.image_input else None
    return model.written(
        "example.cc.in",
        candidates=min(EXAMPLE_CANDIDATES, model.decoding.max_candidates if model.decoding else 0),
        width=image.width if image else 0,
        height=image.height if image else 0,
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
        names = [(f"{side}{at}", number) for number in range(len(samples)) for at in range(count)]
        return literal([Code(symbol(*name) if name[0] in samples[0] else "nullptr") for name in names])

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
    if flat.dtype.kind not in "iu":  # booleans and float16 go by their bits
        flat = flat.view(f"u{flat.itemsize}")
    return f"static const {flat.dtype.name}_t {name}[] = {integers(flat.tolist())};"
