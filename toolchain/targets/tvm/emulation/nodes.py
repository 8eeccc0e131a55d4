import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from toolchain.engine.digests import sha256_of
from toolchain.engine.environments import HOST
from toolchain.engine.graph import Node, Result, Step
from toolchain.engine.observer import Activity
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError
from toolchain.targets.tvm.boards import Board
from toolchain.targets.tvm.environment import TVM
from toolchain.targets.tvm.order import Order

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
FETCH = "emulator:tvm:aarch64"

# The releases are those of locks/tvm.in.
WHEELS = ("apache-tvm==0.27.0.post1", "apache-tvm-ffi==0.1.14.post1")
RUNTIME_LIBRARIES = {
    "tvm/lib/libtvm_runtime.so": "ba06950fac134b8d71549111fad2c6605cd6f738061fe0482f217c37ccbdff05",
    "tvm/lib/libtvm_runtime_extra.so": "741979814c4028d536a8a8ed1b9a6306ab23812ab3853803e5146cdde5778dcf",
    "tvm_ffi/lib/libtvm_ffi.so": "673d816bd962daddb55d8b0f8ae137e797500307951d0f721227731df0c13e24",
}


def add_emulation(order: Order, task: str, compiled: Node, twin: Node) -> Node:
    """Gives the twin's outputs, once the file itself has given the same for the first few samples."""
    subject, graph, count = order.subject, order.subject.graph, order.options.emulated_samples
    if reason := obstacle(order.board, count):

        @graph.node(task, twin, after=(compiled,))
        def unchecked(answers: Result) -> Step:
            inputs = {"twin": answers["outputs.bin"]}
            return Step("toolchain.targets.tvm.evidence:twin_only", HOST, inputs, {"reason": reason})

        return unchecked

    fetched = graph.nodes.get(FETCH) or graph.node(FETCH)(Aarch64Runtime)

    @graph.node(task, compiled, twin, subject.validation.samples, fetched)
    def checked(built: Result, answers: Result, samples: Result, runtime: Result) -> Step:
        inputs: dict[str, Path | Mapping[str, Path]] = {
            "library": built[f"dist/{subject.name}.so"],
            "artifact": built["artifact.json"],
            "samples": samples["samples.bin"],
            "twin": answers["outputs.bin"],
            "launcher": Path(__file__).with_name("launcher.c"),
            "libraries": {**runtime.files, **_system_libraries()},
        }
        return Step("toolchain.targets.tvm.emulation.worker:emulate", TVM, inputs, {"count": count}, tool=QEMU)

    return checked


def obstacle(board: Board, count: int) -> str | None:
    if board.machine != "aarch64":
        return "only aarch64 is emulated."
    if not count:
        return "`emulated_samples` is 0."
    if not QEMU.command:
        return f"qemu-aarch64 is missing. {QEMU.cure}"
    return None if _system_libraries() else f"the C and C++ libraries for aarch64 are missing. {QEMU.cure}"


def _system_libraries() -> dict[str, Path]:
    """QEMU_LD_PREFIX is qemu's own name for the root of a foreign system."""
    for root in [os.environ["QEMU_LD_PREFIX"]] if os.environ.get("QEMU_LD_PREFIX") else SYSROOTS:
        folders = [Path(root, f"{top}/{below}") for top in ("lib", "usr/lib") for below in ("aarch64-linux-gnu", "")]
        folders += [Path(root, "lib64"), Path(root, "usr/lib64")]
        found = {
            name: path.resolve()
            for folder in folders[::-1]
            for name in SYSTEM_LIBRARIES
            if (path := folder / name).is_file()
        }
        if len(found) == len(SYSTEM_LIBRARIES):
            return dict(sorted(found.items()))
    return {}


@dataclass(frozen=True)
class Aarch64Runtime:
    """TVM's runtime libraries, out of its wheels for aarch64."""

    def pins(self) -> dict[str, str]:
        return {Path(member).name: digest for member, digest in RUNTIME_LIBRARIES.items()}

    def fetch(self, out: Path, activity: Activity) -> None:
        from uv import find_uv_bin

        from toolchain.engine.installer import TIMEOUT, uv_variables
        from toolchain.engine.sandbox import Sandbox, last_lines

        command = [
            find_uv_bin(),
            "pip",
            "install",
            *WHEELS,
            "--target",
            "wheels",
            "--no-deps",
            "--only-binary",
            ":all:",
        ]
        command += ["--python-platform", "aarch64-manylinux_2_28", "--python", sys.executable]
        with tempfile.TemporaryDirectory(dir=out) as scratch:
            log = Path(scratch, "log")
            status = Sandbox().run(
                [*command, "--python-version", TVM.python_version],
                cwd=Path(scratch),
                variables=uv_variables(),
                log=log,
                timeout=TIMEOUT,
                network=True,
                tick=lambda: activity.progress("downloading TVM for aarch64"),
            )
            cure = "Check the package index, or set `emulated_samples = 0` under [targets.tvm]."
            if status != 0:
                raise BuildError(f"TVM's runtime for aarch64 could not be downloaded:\n{last_lines(log)}", cure)
            for member, digest in RUNTIME_LIBRARIES.items():
                found = Path(scratch, "wheels", member)
                if not found.is_file() or sha256_of(found) != digest:
                    raise BuildError(f"{member} in TVM's wheel for aarch64 is not the file that edgekiln pins.", cure)
                shutil.copyfile(found, out / found.name)
