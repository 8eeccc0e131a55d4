"""The steps that check, unpack and prepare datasets."""

from dataclasses import field
from pathlib import Path

from toolchain.engine.step import Request
from toolchain.records.codec import Files, Record, Symbol
from toolchain.records.contract import Input
from toolchain.records.dataset import Column, SampleKind
from toolchain.records.feed import FeedSettings
from toolchain.records.source import Preprocessing
from toolchain.records.tokens import Pool


class Unpack(Request, worker=".workers.inventory:unpack_dataset"):
    archive: Files
    member: str | None = None


class CheckImages(Request, worker=".workers.inventory:check_images"):
    image: Files
    crops: int | None = None
    seed: int = 0
    bits: int | None = None


class Loading(Request):
    loader: str | None = None  # the user's module:function
    code: Files = field(default_factory=dict)


class CheckArrays(Loading, worker=".workers.arrays:check_arrays"):
    array: Files
    stacked: bool  # there is a sample in each row. Otherwise each file is one
    limit: int | None = None
    seed: int = 0


class TextCell(Record, kw_only=True):
    """Where a text stands in a list. The text itself is in no request, since a request is no secret."""

    line: int
    column: int
    dialect: int  # its place among the DIALECTS


class ReadRowTexts(Request, worker=".workers.row_texts:read_row_texts"):
    text: Files  # for each text its own file, or the list
    cells: dict[str, TextCell]


class CheckFiles(Loading, worker=".workers.file_index:check_files"):
    file: Files
    columns: list[Column]
    rows: dict[str, tuple[str, ...]]  # each sample's files, by its name
    texts: Path | None = None  # from ReadRowTexts
    crops: int | None = None
    seed: int = 0
    bits: int | None = None


class CheckTexts(Request, worker=".workers.texts:check_texts"):
    text: Files
    stacked: bool  # there is a text in each line or row. Otherwise each file is one
    columns: tuple[str, ...] = ()  # of a table, that hold a text or a pair
    limit: int | None = None
    seed: int = 0


class LabelsOfTexts(Request, worker=".workers.texts:labels_of_texts"):
    text: Files  # one table
    columns: tuple[str, ...] = ()


class ChooseInputs(Request, worker=".workers.input_choices:choose_inputs"):
    arrays: Files  # the indexes of the model's datasets of arrays
    index: Path | None = None  # of the samples whose `texts` are measured
    texts: Path | None = None
    tokenizer: Files = field(default_factory=dict)
    length: int | None = None  # that models.toml sets
    pool: Pool | None = None


class PlanPlayback(Request, worker=".workers.playback:plan_playback"):
    index: Path
    name: str  # of the index's file
    use: str
    contract: Path
    macs: int  # of one run of the model


class MakeSamples(Loading, worker=".workers.samples:make_samples"):
    image: Files
    index: Path
    inputs: list[Input]
    largest: tuple[int, int] | None = None  # the width and height that are kept of a picture which is cut into tiles
    texts: Path | None = None  # of a dataset of texts
    tokenizer: Path | None = None
    spectrogram: Path | None = None  # the steps that make the network's inputs of `inputs`
    network_inputs: tuple[str, ...] = ()  # their names, without those of state


class LabelsAsText(Request, worker=".workers.labels.arrays:as_text"):
    array: Files


class ReadLabels(Request, worker=".workers.labels.reading:read_labels"):
    reader: Symbol
    label: Files
    classes: Files
    index: Path
    title: str
    names: list[str]  # of the whole dataset, also where only a subset is used
    rows: dict[str, tuple[str, ...]] | None = None  # each sample's files by its name, where it has several
    ordered: bool  # by the user
    pattern: str | None
    offset: int
    with_samples: bool  # `labels` names a folder or an archive that also holds the samples
    whole_images: bool  # the labels are places in them
    own_names: Files = field(default_factory=dict)  # a data.yaml, beside `classes`


class SettleContract(Request, worker=".workers.contract:settle_contract"):
    model: str
    signature: Path
    spectrogram: Path | None = None  # which is handed on, to go wherever the contract does
    chosen: Preprocessing  # by [models.X.input], for each picture that has no table of its own
    feed: dict[str, FeedSettings] = field(default_factory=dict)  # by input. Constants are no inputs any more
    anchor: str
    decoder: str | None = None  # that was found to fit
    kinds: list[SampleKind]  # of the datasets that have one file for each sample
    columns: dict[str, list[Column]] = field(default_factory=dict)  # of those that have rows, by their names
    has_places: bool = False  # its task's labels and answers are places in a picture
    bits: int | None = None  # that the datasets' 16-bit images use
    reads_lines: bool = False  # its task and its decoder can read a long line in windows
    gives_picture: bool = False  # so it may be tiled, and may not be cropped
    tiles: bool = False  # unless `chosen` says otherwise
    tokenizer: Files = field(default_factory=dict)  # with its TokenizerInfo

    def is_given(self, kind: SampleKind) -> bool:
        """Tells whether any of the model's datasets has files of this kind."""
        return kind in self.kinds or any(each.kind == kind for columns in self.columns.values() for each in columns)
