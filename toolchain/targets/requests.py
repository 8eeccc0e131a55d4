"""The steps that several targets share."""

from dataclasses import field
from pathlib import Path

from toolchain.engine.step import Request, ToolRequest
from toolchain.records.codec import Files


class RunSamples(Request):
    """Runs the validation samples through a compiled file, on this machine."""

    model: Path
    artifact: Path
    samples: Path


class CompileGroup(ToolRequest):
    """Compiles several models together. `add_compilation` fills in its fields."""

    models: Files = field(default_factory=dict)  # each one's files, under its name
    names: tuple[str, ...] = ()


class TakeMember(Request, worker=".workers.groups:take_member"):
    """Copies one model's files out of those of its group."""

    files: Files
