"""The folder c/ of a Rockchip bundle: the library with its model, what drives the runtime, and an example program."""

import io
import zipfile
from pathlib import Path

from numpy.lib import format as npy

from toolchain.records.packed import Packed
from toolchain.targets.c.workers.model_files import UNREADABLE, CModel, has_c
from toolchain.targets.c.workers.syntax import literal
from toolchain.targets.rknn.chips import CHIPS


def c_program(packed: Packed) -> dict[str, str]:
    """Gives the files by name, and a note for the card on what they can do with this model."""
    entry = packed.entry
    if not has_c(entry):
        return {Packed.NOTE: UNREADABLE}
    model = CModel(packed)
    chip = str(entry.runtime.extra["chip"])
    library = CHIPS[chip].library
    only_library = f"{entry.name}/c has the library and the model's description, but no program"
    if library is None:
        return model.files({}, f"{only_library}, since this chip's runtime is not published.")
    if len(entry.inputs) > 1 or model.image_input is None:
        return model.files({}, f"{only_library}, since the example cannot feed this model.")

    can_predict = model.can_fill and model.decoding is not None
    files = {
        "Makefile": packed.sources["Makefile"].read_text(),
        "chip.mk": f"ARCH ?= {library.architecture}\nRUNTIME ?= {library.name}\nCC = {library.compiler}\n",
        "ek_rknn.h": packed.sources["ek_rknn.h"].read_text(),
        "ek_rknn.c": model.written("ek_rknn.c.in", native_buffers=int(not CHIPS[chip].has_python), chip=literal(chip)),
        "predict.c": _example(packed, model, can_predict=can_predict),
    }
    with_an_image = f"prints {model.decoding.gives}" if model.decoding and can_predict else "refuses"
    note = (
        f"The C program in {entry.name}/c builds with {library.compiler}. "
        f"./predict runs the self-test, and ./predict IMAGE {with_an_image}."
    )
    return model.files(files, note)


def _example(packed: Packed, model: CModel, *, can_predict: bool) -> str:
    entry = packed.entry
    test = entry.self_test
    offsets = _offsets(packed.files[test.file])
    samples = range(test.samples)
    outputs = range(len(entry.outputs))
    return model.written(
        "predict.c.in",
        model_file=literal(f"../{Path(entry.file).name}"),
        can_predict=literal(can_predict),
        has_boxes=literal(model.decoding is not None and model.decoding.has_boxes),
        samples=test.samples,
        input_offsets=literal([offsets[f"input0_sample{sample}"] for sample in samples]),
        output_offsets=literal([[offsets[f"output{at}_sample{sample}"] for at in outputs] for sample in samples]),
        is_compared=literal([bool(test.tolerances[each.name]) and each.dtype == "float32" for each in entry.outputs]),
    )


def _offsets(path: Path) -> dict[str, int]:
    """Finds where each array's values start in an .npz file that is not compressed."""
    data = path.read_bytes()
    content = io.BytesIO(data)
    offsets = {}
    for member in zipfile.ZipFile(content).infolist():
        content.seek(data.index(npy.MAGIC_PREFIX, member.header_offset))
        npy.read_magic(content)
        npy.read_array_header_1_0(content)
        offsets[member.filename.removesuffix(".npy")] = content.tell()
    return offsets
