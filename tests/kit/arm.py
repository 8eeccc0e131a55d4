"""Runs board code for Arm under qemu: C with a stand-in for Rockchip's runtime, and Debian's Python for aarch64."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from platformdirs import user_cache_path

from kit.c import SANITIZERS, WARNINGS
from kit.project import BIN
from kit.standins import HERE
from toolchain.engine.execution.installer import uv_variables
from toolchain.engine.files import locked

LIBRARY = HERE / "librknn"
COMPILERS = {"aarch64": "aarch64-linux-gnu-gcc", "arm": "arm-linux-gnueabihf-gcc", "host": "gcc"}
WHEELS = ("ai-edge-litert==2.3.0", "onnxruntime==1.32.0", "opencv-python-headless", "rknn-toolkit-lite2==2.3.2")
CPU = (
    "processor\t: 0\nFeatures\t: fp asimd asimddp\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0b\n\n"
)


def need(*programs):
    if missing := [each for each in programs if not shutil.which(each)]:
        pytest.skip(f"{', '.join(missing)} is not installed")


class Replay:
    """What the stand-in library answers."""

    def __init__(self, folder, entry, version="2.3.2"):
        self.folder = folder
        self._names = [each["name"] for each in entry["outputs"]]
        self.variables = {"REPLAY": str(folder), "REPLAY_VERSION": f"{version} (a@2026-01-01T00:00:00)"}
        folder.mkdir()
        grids = [each.get("native") or {"scale": 1, "zero_point": 0} for each in (*entry["inputs"], *entry["outputs"])]
        shapes = [each["shape"] for each in (*entry["inputs"], *entry["outputs"])]
        rows = (
            (len(shape), *shape, grid["scale"], grid["zero_point"]) for shape, grid in zip(shapes, grids, strict=True)
        )
        (folder / "tensors.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))

    def answer(self, outputs, pixels=None):
        name = "any" if pixels is None else int(pixels.ravel() @ (np.arange(pixels.size) % 251 + 1)) % 2**32
        (self.folder / f"{name}.bin").write_bytes(b"".join(np.float32(outputs[each]).tobytes() for each in self._names))

    def pass_self_test(self, vectors, *, swapped=False):
        with np.load(vectors) as known:
            for number in range(3):
                outputs = {name: known[f"output{at}_sample{number}"] for at, name in enumerate(self._names)}
                self.answer(outputs, known[f"input0_sample{number}"][..., :: -1 if swapped else 1])

    @property
    def last_input(self):
        return np.fromfile(self.folder / "input.bin", np.uint8)


class Program:
    """A model's c/ folder, built by its Makefile with every warning an error.

    With the C library's `objects` for the machine "host", it has the sanitizers.
    """

    def __init__(self, folder, machine, replay, *flags, objects=()):
        need("make", COMPILERS[machine])
        self._folder = folder
        self._replay = replay
        settings = dict(re.findall(r"(\w+) \??= (.+)", (folder / "chip.mk").read_text()))
        sdk = shutil.copytree(LIBRARY, folder / f"sdk-{machine}", dirs_exist_ok=True)
        runtime = sdk / settings["ARCH"] / f"lib{settings['RUNTIME']}.so"
        runtime.parent.mkdir(exist_ok=True)
        build_library(runtime, machine, small=settings["RUNTIME"] == "rknnmrt")

        words = [f"RKNN={sdk}", f"CC={COMPILERS[machine]}", "CFLAGS=-Wall -Wextra -Werror"]
        if objects:
            library = " ".join(str(each) for each in objects if each.stem != "driver")
            words += [f"CFLAGS={' '.join([*WARNINGS, *SANITIZERS])}", f"LIBRARY=ek_rknn.c {library}"]
        if machine == "host":
            self._launcher = ["env", f"LD_LIBRARY_PATH={runtime.parent}"]
        else:
            need(f"qemu-{machine}")
            root = f"/usr/{COMPILERS[machine].removesuffix('-gcc')}"
            self._launcher = [f"qemu-{machine}", "-L", root, "-E", f"LD_LIBRARY_PATH={runtime.parent}"]
        made = subprocess.run(["make", "-B", *words, *flags], cwd=folder, capture_output=True, text=True)
        assert made.returncode == 0, made.stderr

    def run(self, *arguments):
        command = [*self._launcher, "./predict", *map(str, arguments)]
        variables = os.environ | self._replay.variables
        return subprocess.run(command, cwd=self._folder, env=variables, capture_output=True, text=True)

    def assert_answers(self, image, expected, *arguments):
        """`expected` are those of predict.py, where equal scores may come in another order. Gives what it printed."""
        ended = self.run(image, *arguments)
        assert ended.returncode == 0, ended.stderr
        rows = [[each["class_id"], each["score"], *each.get("box", ())] for each in expected]
        unindented = (line for line in ended.stdout.splitlines() if not line.startswith(" "))
        lines = [line.split(" ", len(rows[0]) if rows else 0) for line in unindented]
        assert len(lines) == len(rows)
        for row, answer in zip(rows, expected, strict=True):
            limits = [0, 2e-4, *[0.02] * (len(row) - 2)]
            labels = [line[-1] for line in lines if (np.abs(np.float64(line[:-1]) - row) <= limits).all()]
            assert labels and labels[0] in (answer["label"], ""), (row, lines)
        return ended.stdout


def build_library(path, machine, *, small=False):
    words = ["-shared", "-fPIC", "-w", f"-I{LIBRARY}/include", *["-DSMALL"] * small, LIBRARY / "librknn.c"]
    subprocess.run([COMPILERS[machine], *words, "-o", path, "-lm"], check=True)
    return path


def aarch64_python():
    """The command. It sees an RK3588, with the stand-in as its runtime. All is fetched once, and kept."""
    need("apt-get", "dpkg-deb", "qemu-aarch64", COMPILERS["aarch64"])
    home = user_cache_path("edgekiln-ci") / "aarch64"
    root = home / "root"
    site = home / "site"
    with locked(home / "lock"):
        if not (ready := home / "ready").exists() or ready.read_text() != repr(WHEELS):
            _fetch_python(home, root)
            target = ["--target", site, "--python-platform", "aarch64-manylinux_2_36", "--python-version", "3.11"]
            install = [BIN / "uv", "pip", "install", "-q", *target, "--only-binary", ":all:", *WHEELS]
            subprocess.run(install, check=True, env=uv_variables())
            ready.write_text(repr(WHEELS))
        # qemu looks here first. LiteRT may crash on the host's cpuinfo.
        staged = {"proc/cpuinfo": CPU, "proc/device-tree/compatible": "rockchip,rk3588\0", "dev/dri/renderD129": ""}
        for name, text in staged.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        build_library(home / "new.so", "aarch64").replace(root / "usr/lib/librknnrt.so")
    return ["qemu-aarch64", "-cpu", "cortex-a76", "-L", root, "-E", f"PYTHONPATH={site}", root / "usr/bin/python3.11"]


def _fetch_python(home, root):
    """With an apt configuration of its own, so that the machine's packages stay as they are."""
    for folder in ("lists/partial", "archives/partial"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    (home / "status").touch()
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Debug::NoLocking": "1",
        "Dir::State::Lists": home / "lists",
        "Dir::State::status": home / "status",
        "Dir::Cache": home,
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
    packages = ["python3.11", "libstdc++6", "libgomp1"]
    for words in (["update"], ["install", "-y", "--download-only", "--no-install-recommends", *packages]):
        if subprocess.run([*apt, *words], capture_output=True).returncode:
            pytest.skip("apt has no Python 3.11 for arm64 here")
    for package in Path(home, "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)
