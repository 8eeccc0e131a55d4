"""The C library's decoding of int8 outputs, beside that of the example program of an earlier release.

Usage: .venv/bin/python benchmarks/c_decoding/run.py PROJECT
PROJECT has built detectors for rknn, as the FOLDER of benchmarks/frames/run.py has. Both programs are compiled with
-O2 for this machine, and are given the simulator's outputs for the first validation images. Times are CPU time.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
sys.path.append(str(REPOSITORY / "tests"))
from kit.project import Project  # noqa: E402
from kit.standins import HERE as STAND_INS  # noqa: E402
from toolchain.data.workers.tensor_file import TensorFile  # noqa: E402
from toolchain.engine.paths import store_folder  # noqa: E402
from toolchain.targets.c.workers.syntax import identifier  # noqa: E402

EARLIER = "1729ca3"
SCORES = (0.25, 0.01)
ROUNDS = 9
BLOCK = 16  # channels, in the small runtime's layout
MOST_ANSWERS = 1000


class Program:
    def __init__(self, path, *words):
        # The earlier program's calls to the runtime are never reached, so they stay unresolved.
        subprocess.run(
            [
                "gcc",
                "-std=c99",
                "-O2",
                "-shared",
                "-fPIC",
                "-Wl,-Bsymbolic",
                "-fno-semantic-interposition",
                "-o",
                path,
                *words,
                "-lm",
            ],
            check=True,
        )
        self._library = ctypes.CDLL(path, os.RTLD_LAZY)
        self._rows = np.empty((MOST_ANSWERS, 6), np.float32)

    def give(self, outputs):
        for at, (values, grid) in enumerate(outputs):
            dims = (ctypes.c_uint32 * 5)(*(values.shape if values.ndim == 5 else ()))
            data = ctypes.c_void_p(values.ctypes.data)
            self._library.give(at, data, dims, ctypes.c_float(grid["scale"]), grid["zero_point"])

    def decode(self, min_score):
        count = self._library.decode(ctypes.c_float(min_score), ctypes.c_void_p(self._rows.ctypes.data))
        return self._rows[:count]


def integers(values, grid):
    return (np.rint(values / grid["scale"]) + grid["zero_point"]).clip(-128, 127).astype(np.int8)


def floats(values, grid):
    return (integers(values, grid).astype(np.float32) - grid["zero_point"]) * np.float32(grid["scale"])


def blocks(values, grid):
    """Lays a map out as the RV1106's runtime does. Any other output stays packed."""
    held = integers(values, grid)
    if held.ndim != 4:
        return held
    padded = np.pad(held, [(0, 0), (0, -held.shape[1] % BLOCK), (0, 0), (0, 0)])
    return np.ascontiguousarray(padded.reshape(len(held), -1, BLOCK, *held.shape[2:]).transpose(0, 1, 3, 4, 2))


def are_same(ours, theirs):
    """Boxes with equal scores may come in another order."""
    if ours.shape != theirs.shape:
        return False
    return (np.abs(ours[:, None] - theirs) <= [0.01] * 4 + [1e-5, 0]).all(2).any(1).all()


def compare(title, contestants, samples, grids):
    """Each contestant is a program, and the function that gives it an output in its form."""
    for min_score in SCORES:
        spent = np.empty((len(samples), ROUNDS, len(contestants)))
        same = 0
        boxes = 0
        for number, sample in enumerate(samples):
            given = [[(form(*each), each[1]) for each in zip(sample, grids, strict=True)] for _, form in contestants]
            for (program, _), outputs in zip(contestants, given, strict=True):
                program.give(outputs)
            for turn, which in np.ndindex(spent.shape[1:]):
                started = time.process_time()
                contestants[which][0].decode(min_score)
                spent[number, turn, which] = time.process_time() - started
            before, after = (program.decode(min_score) for program, _ in contestants)
            same += are_same(after, before)
            boxes += len(after)
        before, after = 1000 * np.median(spent, axis=1).mean(0)
        print(
            f"{title}, from {min_score}: {after:.3f} ms against {before:.3f}, or {after / before:.3f} of the time. "
            f"The same answers for {same} of {len(samples)} images, {boxes} in all."
        )


def measure(bundle, model, outputs, earlier_tree, folder):
    name = model["name"]
    writer = [sys.executable, HERE / "earlier_header.py", bundle, name, outputs, folder]
    subprocess.run(writer, check=True, env=os.environ | {"PYTHONPATH": str(earlier_tree)})
    header = folder / "model.h"
    if not header.exists() or "#define CLASSES 0" in header.read_text():
        print(f"{name}: the earlier program cannot decode it.")
        return

    def earlier(native_buffers):
        header.write_text(re.sub(r"NATIVE_BUFFERS \d", f"NATIVE_BUFFERS {native_buffers}", header.read_text()))
        includes = [f"-I{folder}", f"-I{STAND_INS}/librknn/include"]
        return Program(folder / f"earlier{native_buffers}.so", *includes, HERE / "earlier.c")

    own = bundle / name / "c"
    prefix = identifier(name)
    names = [f"-DMODEL={prefix}_model", f"-DWORKSPACE_BYTES={prefix.upper()}_WORKSPACE_BYTES"]
    sources = [HERE / "library.c", own / "model.c", *own.glob("edgekiln/*.c")]
    library = Program(folder / "library.so", f"-I{own}", *names, *sources)
    samples = [[sample[each["name"]] for each in model["outputs"]] for sample in TensorFile(outputs)]
    grids = [each["native"] for each in model["outputs"]]
    compare(f"{name}, full runtime", [(earlier(0), floats), (library, integers)], samples, grids)
    compare(f"{name}, small runtime", [(earlier(1), blocks), (library, blocks)], samples, grids)


def main(project, scratch):
    archive = subprocess.check_output(["git", "archive", EARLIER, "toolchain"], cwd=REPOSITORY)
    subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
    for path in sorted((project / "artifacts/release").glob("*-rknn-*.tar.gz")):
        with tarfile.open(path) as tar:
            tar.extractall(scratch, filter="data")
        bundle = scratch / path.name.removesuffix(".tar.gz")
        manifest = json.loads((bundle / "manifest.json").read_text())
        for model in manifest["models"]:
            if "head" not in model["decoding"] or not all("native" in each for each in model["outputs"]):
                print(f"{model['name']}: it is no detector whose outputs are all int8.")
                continue
            task = f"infer:rknn:{model['name']}:{manifest['variant'].removeprefix('rknn-')}"
            measure(bundle, model, project.stored(task, "outputs.bin"), scratch, Path(tempfile.mkdtemp(dir=scratch)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Project(Path(sys.argv[1]).resolve(), store_folder()), Path(temporary))
