"""Links object files into a shared library for any CPU, with nothing from the system."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ziglang

from toolchain.errors import BuildError
from toolchain.records.codec import Json

ZIG = Path(ziglang.__file__).with_name("zig")
SYSTEM_LIBRARIES = ("libm.so.6", "libgcc_s.so.1", "libc.so.6")


def zig(*arguments: str | Path) -> None:
    done = subprocess.run([ZIG, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise BuildError(f"zig {arguments[0]} failed: {done.stderr.strip()[:500]}")


def export_library(module: Any, path: Path, notes: Json | None = None) -> None:
    """Links a compiled module into a shared library. `notes` go into the file's `.note.package` section."""
    module.export_library(str(path), fcompile=lambda _, objects: _link(path, objects, notes))


def _link(library: Path, objects: Sequence[str], notes: Json | None) -> None:
    with TemporaryDirectory() as folder:
        # The board's loader finds expf and its like by name. Linking needs only the libraries' names, so empty ones do.
        stubs = [Path(folder, name) for name in SYSTEM_LIBRARIES]
        script = Path(folder, "nothing.ld")
        script.write_text("VERSION { { local: *; }; }")
        for each in stubs:
            zig("ld.lld", "-shared", "-soname", each.name, script, objects[0], "--gc-sections", "-o", each)
        arguments: list[str | Path] = ["-shared", "--strip-all", "-z", "noexecstack", "--eh-frame-hdr"]
        arguments += [*objects, *stubs]
        if notes:
            arguments.append("--package-metadata=" + json.dumps(notes).replace("%", "\\u0025"))
        zig("ld.lld", *arguments, "-o", library)
