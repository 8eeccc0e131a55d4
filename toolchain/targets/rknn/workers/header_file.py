"""The C program of a bundle: predict.c and its Makefile as they are, and the header that describes one model."""

import io
import math
import zipfile
from pathlib import Path
from string import Template

from numpy.lib import format as npy

from toolchain.records.artifact import ImageSpec
from toolchain.records.files import read_class_names
from toolchain.records.packed import Packed
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.workers.candidates import NOTHING, find_layout


def c_program(model: Packed) -> dict[str, str]:
    """Nothing for a model that does not take one image, or whose outputs vary in length."""
    entry, image = model.entry, model.entry.inputs[0].image
    if len(entry.inputs) > 1 or image is None or any(None in each.shape for each in entry.outputs):
        return {}
    chip, test = str(entry.runtime.extra["chip"]), entry.self_test
    layout, offsets = find_layout(model) or NOTHING, _offsets(model.files[test.file])
    outputs = [
        (
            *(each.name, each.shape or [1], math.prod(filter(None, each.shape))),
            *((each.native.scale, each.native.zero_point) if each.native else (0, 0)),
            (test.tolerances[each.name] or 0) if each.dtype == "float32" else 0,
            [offsets[f"output{at}_sample{number}"] for number in range(test.samples)],
        )
        for at, each in enumerate(entry.outputs)
    ]
    values = {
        "chip": chip,
        "native_buffers": not CHIPS[chip].has_python,
        "model_file": f"../{Path(entry.file).name}",
        "model_bytes": model.files[entry.file].stat().st_size,
        "self_test_inputs": [offsets[f"input0_sample{number}"] for number in range(test.samples)],
        "samples": test.samples,
        "outputs": outputs,
        "labels": read_class_names(model.files.get(entry.labels or "")) or [""],
        **_input(image),
        **layout._asdict(),
    }
    words = {"coding": layout.coding, "resize": _resize(image)}
    texts = {name: path.read_text() for name, path in model.sources.items()}
    header = Template(texts.pop("model.h.in")).substitute({key: _in_c(each) for key, each in values.items()} | words)
    library = (
        "ARCH ?= aarch64\nRUNTIME ?= rknnrt\n"
        if CHIPS[chip].has_python
        else "ARCH ?= armhf-uclibc\nRUNTIME ?= rknnmrt\n"
    )
    return {f"c/{name}": text for name, text in (texts | {"model.h": header, "chip.mk": library}).items()}


def _input(image: ImageSpec) -> dict[str, object]:
    return {
        "width": image.width,
        "height": image.height,
        "channels": 1 if image.color == "gray" else 3,
        "is_bgr": image.color == "bgr",
        "crop_fraction": image.crop_fraction or 1.0,
        "pad": image.pad or 0,
        "kernel_reach": 2 if image.interpolation in ("bicubic", "lanczos") else 1,
        "antialias": image.antialias,
    }


def _resize(image: ImageSpec) -> str:
    return {"center": "CENTRE", "top-left": "TOP_LEFT"}.get(image.anchor or "", image.resize.upper())


def _offsets(path: Path) -> dict[str, int]:
    """Of each array's values, which are stored uncompressed."""
    content, found = io.BytesIO(path.read_bytes()), {}
    for member in zipfile.ZipFile(path).infolist():
        content.seek(content.getvalue().index(npy.MAGIC_PREFIX, member.header_offset))
        npy.read_magic(content)
        npy.read_array_header_1_0(content)
        found[member.filename.removesuffix(".npy")] = content.tell()
    return found


def _in_c(value: object) -> str:
    """Text has octal escapes for all that could end it, or form a trigraph."""
    if isinstance(value, str):
        data = value.encode(errors="replace")
        return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data) + '"'
    if isinstance(value, list) and isinstance(value[0], str | tuple):
        return "{\n" + "".join(f"    {_in_c(each)},\n" for each in value) + "}"
    if isinstance(value, list | tuple):
        return "{" + ", ".join(map(_in_c, value)) + "}"
    return repr(int(value) if isinstance(value, bool) else value)
