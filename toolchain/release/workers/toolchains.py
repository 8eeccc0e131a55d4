"""The toolchains that made a model's files, from their locks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from toolchain.engine.files import under
from toolchain.engine.keys.hashes import sha256_of


@dataclass(frozen=True)
class Toolchain:
    name: str
    lock: str | None  # its SHA-256. None where the user's own environment ran in its place
    packages: tuple[tuple[str, str], ...] = ()


def toolchains_of(facts: Mapping[str, Path]) -> list[Toolchain]:
    """Returns the toolchains whose locks are among a model's facts."""
    toolchains = []
    for name, lock in under(facts, "locked/").items():
        packages = re.findall(r"^([\w.-]+)==([\w.!+]+)", lock.read_text(), re.MULTILINE)
        toolchains.append(Toolchain(name=name, lock=sha256_of(lock), packages=tuple(packages)))
    for name in under(facts, "replaced/"):
        toolchains.append(Toolchain(name=name, lock=None))
    return toolchains
