"""Builds the C library for this machine, under the address and undefined-behaviour sanitizers, and calls it."""

import json
import shutil
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from toolchain.engine.files import files_in
from toolchain.records.artifact import ImageSpec, Quantization, Software, TensorSpec
from toolchain.records.manifest import SelfTest
from toolchain.records.packed import Packed
from toolchain.targets.c import C_SOURCES
from toolchain.targets.c.workers.model_files import CModel

WARNINGS = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
DECODE, RUN_TAIL, FILL_INPUT, CROP = range(4)
COLORS = ("rgb", "bgr", "rgba", "bgra", "gray")
SMALL_ROOM = 3  # candidates, in a workspace that is asked to be small
LISTING = """{includes}
extern const ek_model *const MODELS[] = {{{models}}};
extern const ek_join *const JOINS[] = {{{joins}}};
extern const size_t WORKSPACES[][2] = {{{workspaces}}};
"""


def compiled(*words, cwd):
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    ended = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[:5000]


def library_objects(folder):
    compiled(
        "gcc", "-std=c99", *WARNINGS, "-Wconversion", *SANITIZERS, "-c", *C_SOURCES.glob("edgekiln/*.c"), cwd=folder
    )
    driver = Path(__file__).with_name("driver.cc")
    compiled("g++", "-std=c++11", *WARNINGS, *SANITIZERS, f"-I{C_SOURCES}", "-c", driver, cwd=folder)
    return sorted(folder.glob("*.o"))


def image_input(picture, **more):
    image = ImageSpec(**vars(picture) | {"anchor": picture.anchor if picture.resize == "letterbox" else None})
    fields = {"name": "x", "shape": [1, picture.height, picture.width, picture.channels], "dtype": "uint8"} | more
    return TensorSpec(image=image, **fields)


def entry_for(name, **fields):
    """Gives as much of a manifest's entry as the C is made from."""
    tolerances = {each.name: 0.02 for each in fields["outputs"]}
    usual = {
        "name": name,
        "task": "generic",
        "file": "m.rknn",
        "runtime": Software("rknn", "2.3.2", {"chip": "rk3588"}),
        "inputs": [],
        "self_test": SelfTest("selftest.npz", "synthetic", 3, "host", tolerances),
        "decoding": None,
        "host_tail": None,
        "judged_on": None,
        "labels": None,
    }
    return SimpleNamespace(**usual | fields)


class Stored:
    """An output in a type and an order that a runtime may give it in, both drawn by lot."""

    def __init__(self, name, values, dice, dtype=None):
        values = np.asarray(values, np.float32)
        dtype = dtype or dice.choice(["int8", "int8", "int8", "uint8", "uint8", "int16", "float16", "float32"])
        grid = None
        if "int" in dtype:
            limits = np.iinfo(dtype)
            low = min(values.min(), 0)
            scale = np.float32((max(values.max(), 0) - low) / (limits.max - limits.min) or 1)
            grid = Quantization(float(scale), int(limits.min - np.rint(low / scale)))
            held = (np.rint(values / scale) + grid.zero_point).clip(limits.min, limits.max).astype(dtype)
            self.values = (held.astype(np.float32) - grid.zero_point) * scale
        else:
            held = values.astype(dtype)
            self.values = held.astype(np.float32)

        self.blocks = (0, 0, 0)
        transpose = None
        order = dice.choice(["packed", "transposed", "blocks"]) if values.ndim > 2 else "packed"
        if order == "transposed":
            transpose = dice.permutation(values.ndim).tolist()
            held = held.transpose(np.argsort(transpose))
        self.spec = TensorSpec(name, list(held.shape), str(dtype), quantization=grid, transpose=transpose)
        if order == "blocks":
            held = self._in_blocks(held, int(dice.choice([8, 16, held.shape[1]])))
        self.data = held.tobytes()

    def _in_blocks(self, held, size):
        """Lays it out as Rockchip's NC1HWC2, with padding that would pass any threshold."""
        items, channels = held.shape[:2]
        cells = held[0, 0].size
        self.blocks = (-(-channels // size), -(-cells // 4) * 4, size)
        padded = np.full((items, self.blocks[0] * size, self.blocks[1]), held.max(), held.dtype)
        padded[:, :channels, :cells] = held.reshape(items, channels, cells)
        return padded.reshape(items, -1, size, self.blocks[1]).transpose(0, 1, 3, 2)


class Driver:
    """One program that holds many models. Ask it first, and then `run` gives a reply to each question."""

    def __init__(self, folder, objects):
        self._folder = folder
        self._objects = objects
        self._names = []
        self._joins = []
        self._requests = []

    def add(self, files=None, join=None, **fields):
        """Adds a model, to which the next questions go."""
        entry = entry_for(f"m{len(self._names)}", **fields)
        model = CModel(Packed(entry, files or {}, None, files_in(C_SOURCES), {"p": join} if join else {}))
        texts = model.files({}, "")
        (self._folder / entry.name).mkdir()
        for name in ("model.h", "model.c"):
            (self._folder / entry.name / name).write_text(texts[f"c/{name}"])
        self._names.append(entry.name)
        self._joins.append(f"&{entry.name}_in_p" if join else "nullptr")
        return model

    def decode(self, outputs, width, height, min_score, *, small=False):
        self._ask(DECODE, self._outputs(outputs, small), struct.pack("iif", width, height, min_score))

    def run_tail(self, outputs):
        self._ask(RUN_TAIL, self._outputs(outputs, small=False))

    def fill_input(self, rows, width, color, input_bytes):
        """`rows` are bytes, and may be padded."""
        self._ask(FILL_INPUT, self._image(rows, width, color), struct.pack("i", input_bytes))

    def crop(self, rgb, answer):
        self._ask(
            CROP,
            self._image(rgb.reshape(len(rgb), -1), rgb.shape[1], "rgb"),
            struct.pack("i5fi", answer["class_id"], answer["score"], *answer["box"], "corners" in answer),
            np.float32(answer.get("corners", ())).tobytes(),
            struct.pack("i", len(answer["keypoints"])),
            np.float32(answer["keypoints"]).tobytes(),
        )

    def run(self):
        includes = "\n".join(f'#include "{name}/model.h"' for name in self._names)
        sizes = [f"{name.upper()}_WORKSPACE_BYTES" for name in self._names]
        listing = LISTING.format(
            includes=includes,
            models=", ".join(f"&{name}_model" for name in self._names),
            joins=", ".join(self._joins),
            workspaces=", ".join(f"{{{size}, {size}_FOR({SMALL_ROOM})}}" for size in sizes),
        )
        (self._folder / "listing.cc").write_text(listing)
        (self._folder / "models.c").write_text(includes.replace("model.h", "model.c"))  # quicker than one by one
        flags = [*WARNINGS, *SANITIZERS, f"-I{C_SOURCES}"]
        compiled("gcc", "-std=c99", *flags, "-c", "models.c", cwd=self._folder)
        compiled(
            "g++", "-std=c++11", *flags, "listing.cc", "models.o", *self._objects, "-o", "driver", cwd=self._folder
        )
        ended = subprocess.run([self._folder / "driver"], input=b"".join(self._requests), capture_output=True)
        assert ended.returncode == 0, ended.stderr.decode()[:5000]
        replies = [json.loads(line) for line in ended.stdout.splitlines()]
        assert len(replies) == len(self._requests)
        return replies

    def _ask(self, request, *parts):
        self._requests.append(struct.pack("ii", request, len(self._names) - 1) + b"".join(parts))

    @staticmethod
    def _image(rows, width, color):
        return struct.pack("5i", width, len(rows), rows.shape[1], COLORS.index(color), rows.size) + rows.tobytes()

    @staticmethod
    def _outputs(outputs, small):
        parts = (struct.pack("i", len(each.data)) + each.data + struct.pack("3i", *each.blocks) for each in outputs)
        return struct.pack("i", small) + b"".join(parts)
