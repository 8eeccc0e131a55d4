"""What a build and a cluster's worker say to each other."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from toolchain.engine.files import replacing
from toolchain.engine.graph import Step
from toolchain.engine.keys.parts import KeyParts
from toolchain.records.codec import Files


@dataclass(frozen=True)
class Job:
    """A step without any path of the machine that planned it."""

    step: Step  # without its inputs, and without the path of its lock
    lock: bytes | None
    inputs: Mapping[str, str | Mapping[str, str] | None]  # hashes
    key_parts: KeyParts
    timeout: float

    @classmethod
    def of(cls, step: Step, key_parts: KeyParts, timeout: float) -> "Job":
        inputs: dict[str, str | Mapping[str, str] | None] = {
            name: key_parts.inputs[name].hashes if name in key_parts.inputs else key_parts.facts.get(f"input {name}")
            for name in step.inputs
        }
        bare = replace(step, inputs={}, environment=replace(step.environment, lock=None))
        lock = step.environment.lock
        return cls(
            step=bare, lock=lock.read_bytes() if lock else None, inputs=inputs, key_parts=key_parts, timeout=timeout
        )

    def files(self, step: Step) -> dict[str, Path]:
        """Return, by hash, the input files of the step that this job was made from, or was made into."""
        files: dict[str, Path] = {}
        for name, given in step.inputs.items():
            hashes = self.inputs[name]
            if isinstance(given, Path):
                files[str(hashes)] = given
            elif given and isinstance(hashes, Mapping):
                files |= {hashes[member]: path for member, path in given.items()}
        return files

    def as_step(self, blob: Callable[[str], Path], locks: Path) -> Step:
        def located(given: str | Mapping[str, str] | None) -> Path | Files | None:
            if isinstance(given, Mapping):
                return {member: blob(sha256) for member, sha256 in given.items()}
            return blob(given) if given else None

        environment = self.step.environment
        if self.lock is not None:
            lock = locks / hashlib.sha256(self.lock).hexdigest()
            with replacing(lock) as temporary:
                temporary.write_bytes(self.lock)
            environment = replace(environment, lock=lock)
        inputs = {name: located(given) for name, given in self.inputs.items()}
        return replace(self.step, inputs=inputs, environment=environment)


@dataclass(frozen=True)
class Offer:
    """A worker's answer to a job."""

    refusal: str = ""
    lacking: frozenset[str] = frozenset()  # hashes


@dataclass(frozen=True)
class Outcome:
    log: bytes = b""
    error: str = ""
    files: Mapping[str, str] = field(default_factory=dict)  # hashes by name
    sizes: Mapping[str, int] = field(default_factory=dict)  # by hash
    summary: str = ""
    warnings: tuple[str, ...] = ()
