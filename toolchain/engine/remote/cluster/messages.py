"""What a build and a cluster's worker say to each other."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from toolchain.engine.files import replacing
from toolchain.engine.graph import Step
from toolchain.engine.keys.parts import KeyParts
from toolchain.records.codec import Files

HashedInput = str | Mapping[str, str] | None  # the SHA-256 of a file, or of each of several files by name


@dataclass(frozen=True, kw_only=True)
class Job:
    """A step without any path of the machine that planned it."""

    step: Step  # without its inputs, and without the path of its lock
    lock: bytes | None
    inputs: Mapping[str, HashedInput]
    key_parts: KeyParts
    timeout: float

    @classmethod
    def from_step(cls, step: Step, key_parts: KeyParts, timeout: float) -> "Job":
        inputs: dict[str, HashedInput] = {}
        for name in step.inputs:
            if name in key_parts.inputs:
                inputs[name] = key_parts.inputs[name].hashes
            else:
                inputs[name] = key_parts.facts.get(f"input {name}")
        lock = step.environment.lock
        return cls(
            step=replace(step, inputs={}, environment=replace(step.environment, lock=None)),
            lock=lock.read_bytes() if lock else None,
            inputs=inputs,
            key_parts=key_parts,
            timeout=timeout,
        )

    def files(self, step: Step) -> dict[str, Path]:
        """Returns, by SHA-256, the input files of the step that this job was made from, or was made into."""
        files: dict[str, Path] = {}
        for name, given in step.inputs.items():
            hashed = self.inputs[name]
            if isinstance(given, Path):
                files[str(hashed)] = given
            elif given and isinstance(hashed, Mapping):
                files |= {hashed[member]: path for member, path in given.items()}
        return files

    def as_step(self, blob: Callable[[str], Path], locks: Path) -> Step:
        """Returns the step with a worker's own paths: its store's `blob` for each input, and a lock in `locks`."""

        def located(hashed: HashedInput) -> Path | Files | None:
            if isinstance(hashed, Mapping):
                return {member: blob(sha256) for member, sha256 in hashed.items()}
            return blob(hashed) if hashed else None

        environment = self.step.environment
        if self.lock is not None:
            lock = locks / hashlib.sha256(self.lock).hexdigest()
            with replacing(lock) as temporary:
                temporary.write_bytes(self.lock)
            environment = replace(environment, lock=lock)
        inputs = {name: located(hashed) for name, hashed in self.inputs.items()}
        return replace(self.step, inputs=inputs, environment=environment)


@dataclass(frozen=True)
class Started:
    """A worker's first message: Dask has given it the job."""

    worker: str  # its address


@dataclass(frozen=True)
class Wanted:
    """Asks the other side for files."""

    hashes: list[str]


@dataclass(frozen=True)
class Said:
    text: str


@dataclass(frozen=True)
class Progress:
    doing: str
    done: float
    total: float | None


@dataclass(frozen=True, kw_only=True)
class Failed:
    log: bytes
    error: str


@dataclass(frozen=True, kw_only=True)
class Finished:
    log: bytes
    files: Mapping[str, str]  # the SHA-256 of each, by name
    summary: str
    warnings: tuple[str, ...]
