"""What a front end is given, and what it must do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from toolchain.board.arrays import Tensors
from toolchain.data.requests import MakeSamples, SettleContract
from toolchain.records.contract import Input
from toolchain.records.dataset import Sample, SampleFile
from toolchain.records.feed import FeedSettings
from toolchain.records.source import Signature, SourceInput
from toolchain.sources.shapes import plain


@dataclass(frozen=True, kw_only=True)
class Asked:
    """An input whose part of the contract is to be settled."""

    source: SourceInput
    settings: FeedSettings
    table: str  # where models.toml has the settings, or would: "models.vad.feed.input"
    signature: Signature
    request: SettleContract

    @property
    def has_table(self) -> bool:
        """Whether models.toml has a table for it under `feed`."""
        return plain(self.source.name) in map(plain, self.request.feed)

    @property
    def spec(self) -> Input:
        """The input, as yet without a front end."""
        return Input(
            name=self.source.name,
            shape=self.source.shape,
            dtype=self.source.dtype,
            channels_last=self.source.channels_last,
            column=self.settings.column,
        )


@dataclass(frozen=True, kw_only=True)
class Given:
    """The file of a sample that feeds an input."""

    sample: Sample
    file: SampleFile
    path: Path  # which may have lost the file's ending
    title: str  # names the file in messages
    arrays: Tensors | None  # what it holds for this sample, if it is a file of arrays or a loader has read it
    text: list[str] | None = None  # the sample's text or pair of texts, if the dataset is of texts


class Reader(Protocol):
    def __call__(self, given: Given, /) -> Iterable[Tensors]:
        """Returns the rows that a file gives its inputs: one, or one for each step of a recording.

        A picture is uint8 NHWC pixels. Anything else has the shape and type that the imported graph takes.
        """


class FrontEnd(Protocol):
    """One way of feeding an input. Each is a module of this folder, and is named in `choice.py`.

    `settle` and `describe` run in doit's own Python, so a library that only a reader needs is imported there.
    """

    def settle(self, asked: Asked) -> Input:
        """Returns the input with this front end's record, or refuses settings that do not fit it."""

    def describe(self, spec: Input) -> str:
        """Returns a few words on how the input is fed, for the terminal."""

    def reader(self, inputs: Sequence[Input], request: MakeSamples) -> Reader:
        """Returns what reads a file for these inputs. It is one input, except that one text feeds all of tokens."""
