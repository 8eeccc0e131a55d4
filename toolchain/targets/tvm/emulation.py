"""Checks an aarch64 file under qemu-user, in TVM's own runtime for that CPU."""

import os
import shutil
from pathlib import Path

from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.engine.keys.hashes import sha256_of
from toolchain.engine.observer import Activity
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact
from toolchain.records.files import OUTPUTS, SAMPLES
from toolchain.records.frozen import Frozen
from toolchain.targets.tvm.boards import Board
from toolchain.targets.tvm.builds import TvmBuild
from toolchain.targets.tvm.environment import TVM
from toolchain.targets.tvm.requests import Emulate, ExplainUnrun

PACKAGES = "qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross"
QEMU = Tool("qemu-aarch64", f"On Debian and Ubuntu, install {PACKAGES}.")
LOADER = "ld-linux-aarch64.so.1"
SYSTEM_LIBRARIES = (
    LOADER,
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "libstdc++.so.6",
)
SYSROOTS = ("/usr/aarch64-linux-gnu", "/usr")
FETCH = TaskId("emulator", "tvm", "aarch64")

# The releases are those of locks/tvm.in.
WHEELS = ("apache-tvm==0.27.0.post1", "apache-tvm-ffi==0.1.14.post1")
RUNTIME_LIBRARIES = {
    "tvm/lib/libtvm_runtime.so": "ba06950fac134b8d71549111fad2c6605cd6f738061fe0482f217c37ccbdff05",
    "tvm/lib/libtvm_runtime_extra.so": "741979814c4028d536a8a8ed1b9a6306ab23812ab3853803e5146cdde5778dcf",
    "tvm_ffi/lib/libtvm_ffi.so": "673d816bd962daddb55d8b0f8ae137e797500307951d0f721227731df0c13e24",
}


def add_emulation(tvm_build: TvmBuild, task: TaskId, compiled: Node, twin: Node) -> Node:
    """Adds the node that checks the file against its twin on the first few samples, and gives the twin's outputs.

    The twin is the same graph, compiled for this machine.
    """
    subject = tvm_build.subject
    graph = tvm_build.subject.graph
    count = tvm_build.options.emulated_samples
    if reason := obstacle(tvm_build.board, count):

        @graph.node(task, answers=twin, after=(compiled,))
        def unchecked(answers: Result) -> Step:
            note = f"The same graph was compiled for this machine and run. The file itself was not: {reason}"
            return ExplainUnrun(twin=answers[OUTPUTS], note=note).step(HOST)

        return unchecked

    fetched = graph.get(FETCH) or graph.node(FETCH)(Aarch64Runtime)

    @graph.node(task, built=compiled, answers=twin, runtime=fetched, **tvm_build.run_needs)
    def checked(
        built: Result, answers: Result, runtime: Result, floats: Result, samples: Result, digested: Result | None
    ) -> Step:
        how = tvm_build.storing(digested, floats)
        return Emulate(
            reading=how.reading,
            read_with=how.read_with,
            model=built[f"dist/{subject.name}.so"],
            artifact=built[Artifact.FILE],
            samples=samples[SAMPLES],
            twin=answers[OUTPUTS],
            launcher=Path(__file__).parent / "workers/launcher.c",
            libraries={**runtime.files, **_system_libraries()},
            count=count,
        ).step(TVM, tool=QEMU)

    return checked


def obstacle(board: Board, count: int) -> str | None:
    """Returns why this board's file cannot be emulated, or None if it can."""
    if board.machine != "aarch64":
        return "only aarch64 is emulated."
    if not count:
        return "`emulated_samples` is 0."
    if not QEMU.command:
        return f"qemu-aarch64 is missing. {QEMU.cure}"
    if not _system_libraries():
        return f"the C and C++ libraries for aarch64 are missing. {QEMU.cure}"
    return None


def _system_libraries() -> dict[str, Path]:
    """Finds the C and C++ libraries for aarch64. QEMU_LD_PREFIX is qemu's name for the root of a foreign system."""
    prefix = os.environ.get("QEMU_LD_PREFIX")
    roots = (prefix,) if prefix else SYSROOTS
    for root in roots:
        folders = [Path(root, f"{top}/{below}") for top in ("lib", "usr/lib") for below in ("aarch64-linux-gnu", "")]
        folders += [Path(root, "lib64"), Path(root, "usr/lib64")]
        found: dict[str, Path] = {}
        for folder in folders:
            for name in SYSTEM_LIBRARIES:
                if name not in found and (folder / name).is_file():
                    found[name] = (folder / name).resolve()
        if len(found) == len(SYSTEM_LIBRARIES):
            return dict(sorted(found.items()))
    return {}


class Aarch64Runtime(Frozen):
    """TVM's runtime libraries, out of its wheels for aarch64."""

    def pins(self) -> dict[str, str]:
        return {Path(member).name: sha256 for member, sha256 in RUNTIME_LIBRARIES.items()}

    def fetch(self, out: Path, activity: Activity) -> None:
        from toolchain.sources.downloads import wheel_files  # HTTP clients are slow to import

        cure = "Check the package index, or set `emulated_samples = 0` under [targets.tvm]."
        with wheel_files(
            WHEELS,
            platform="aarch64-manylinux_2_28",
            pythons=[TVM.python_version],
            out=out,
            activity=activity,
            cure=cure,
        ) as files:
            for member, sha256 in RUNTIME_LIBRARIES.items():
                if member not in files or sha256_of(files[member]) != sha256:
                    raise BuildError(f"{member} in TVM's wheel for aarch64 is not the file that edgekiln pins.", cure)
                shutil.copyfile(files[member], out / Path(member).name)
