"""What a target's companion is told of a model in a bundle."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import ClassVar

from toolchain.records.codec import Files, Record
from toolchain.records.manifest import BundledModel
from toolchain.records.pipeline import Join


class Packed(Record):
    """A model that is being bundled, as a target's companion sees it."""

    # Under this name, a companion may give a few sentences for the model's card beside its files.
    NOTE: ClassVar[str] = "note"

    entry: BundledModel
    files: Files  # by their paths in the bundle
    outputs: Path | None  # of the validation samples
    sources: Files  # the companion's own
    joins: Mapping[str, Join] = field(default_factory=dict)  # by pipeline, where it is a later stage
