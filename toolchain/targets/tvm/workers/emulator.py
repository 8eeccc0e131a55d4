"""Runs the file itself under qemu on a few samples, and compares its outputs with its twin's for this machine."""

import io
import math
import shutil
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import chain, islice
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.records.artifact import RunInfo
from toolchain.records.files import TAIL
from toolchain.targets.tvm.requests import Emulate
from toolchain.targets.tvm.workers.linker import zig
from toolchain.validate.workers.running import by_name, carrier_of
from toolchain.validate.workers.stored import as_stored, store_outputs

KINDS = {"i": 0, "u": 1, "f": 2, "b": 6}  # DLPack's type code for each of numpy's kinds
HEAD = struct.Struct("<BBHi")  # comes before each tensor: its type code, bits, lanes and rank
TOLERANCE = {"float32": 1e-3, "float16": 2e-2}  # of an output's largest value


def emulate(out: Path, request: Emulate) -> str:
    facts = read_json(request.artifact)
    expected = TensorFile(request.twin)
    command = request.command
    samples = TensorFile(request.samples)
    total = len(samples)
    count = min(request.count, total)
    cpu = _cpu(command, facts["runtime"]["target"].get("mcpu"))
    shutil.copyfile(request.model, "model.so")
    qemu = [*command, "-cpu", cpu, *_install(request.launcher, request.libraries)]
    rows = tracked(islice(samples, count), "emulating", count)
    carrier = carrier_of(facts, request.read_with.get(TAIL))
    emulated = list(carrier.along(by_name(partial(_run, qemu), facts), rows, samples.starts))
    worst = max(map(_difference, emulated, expected))
    if worst > TOLERANCE[facts["precision"]]:
        raise BuildError(
            f"Under qemu, {facts['file']} differs from this machine's answers by {worst:.2g} of an output's range.",
            "Do not deploy it. Try without a tuning database, or with another `mcpu`.",
        )
    store_outputs(
        out,
        request=request,
        names=expected.names,
        count=total,
        outputs=chain(emulated, islice(as_stored(request.twin), count, None)),
        has_own_state=carrier.has_state,
    )
    agreement = f"within {worst:.0e} of" if worst else "the same as"
    note = f"The file ran on {count} of {total:,} samples under qemu {request.version.split()[0]}."
    if count < total:
        note += f" Its outputs were {agreement} those of its twin for this machine, which ran the others."
    RunInfo(note, "emulator").save(out)
    return f"{count} of {total:,} samples under qemu, {agreement} this machine"


def _cpu(command: Sequence[str], wanted: str | None) -> str:
    """Names the CPU to emulate: the board's own where qemu has it, which then refuses what the board would."""
    offered = subprocess.run([*command, "-cpu", "help"], capture_output=True, text=True).stdout.split()
    return wanted if wanted and wanted in offered else "max"


def _install(source: Path, libraries: Mapping[str, Path]) -> list[str]:
    """Builds the launcher beside its libraries, and returns the command that starts it."""
    Path("lib").mkdir()
    for name, path in libraries.items():
        shutil.copyfile(path, Path("lib", name))
    shutil.copyfile(source, "launcher.c")
    package = find_spec("tvm_ffi")
    assert package and package.origin
    headers = Path(package.origin).with_name("include")
    zig("cc", "-target", "aarch64-linux-gnu.2.28", "-O1", "-c", f"-I{headers}", "launcher.c", "-o", "launcher.o")
    loader = Path("lib/ld-linux-aarch64.so.1")
    loader.chmod(0o755)
    needed = sorted(Path("lib").iterdir())
    zig("ld.lld", "-pie", "--dynamic-linker", loader, "launcher.o", *needed, "-o", "launcher")
    return [str(loader), "--library-path", "lib", "./launcher"]


def _run(qemu: Sequence[str], inputs: Sequence[Array]) -> list[Array]:
    """Runs the launcher on one sample. Tensors pass through its standard input and output."""
    sent = bytearray()
    for tensor in inputs:
        sent += HEAD.pack(KINDS[tensor.dtype.kind], 8 * tensor.itemsize, 1, tensor.ndim)
        sent += np.array(tensor.shape, "<i8").tobytes()
        sent += tensor.tobytes()
    done = subprocess.run(qemu, input=bytes(sent), capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-500:]
        raise BuildError(
            f"The file failed under qemu, with status {done.returncode}: {said}",
            "If the fault is the emulator's, set `emulated_samples = 0` under [targets.tvm].",
        )
    return list(_tensors(io.BytesIO(done.stdout)))


def _tensors(stream: io.BytesIO) -> Iterator[Array]:
    while head := stream.read(HEAD.size):
        code, bits, _, rank = HEAD.unpack(head)
        kind = next(kind for kind in KINDS if KINDS[kind] == code)
        dtype = np.dtype(f"{kind}{math.ceil(bits / 8)}")
        shape = struct.unpack(f"<{rank}q", stream.read(8 * rank))
        yield np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _difference(ours: Tensors, theirs: Tensors) -> float:
    """Returns the largest difference in any output, as a fraction of that output's largest value."""
    worst = 0.0
    for name, expected in theirs.items():
        found = ours[name].astype(float)
        wanted = expected.astype(float)
        finite = np.isfinite(expected)
        if found.shape != wanted.shape or (np.isfinite(found) != finite).any():
            return math.inf
        scale = np.abs(wanted[finite]).max(initial=0) or 1
        worst = max(worst, np.abs(found[finite] - wanted[finite]).max(initial=0) / scale)
    return float(worst)
