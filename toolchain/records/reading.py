"""How a model's outputs are read. It names the code of one task only, so no other task's is in a step's key."""

from dataclasses import field, replace
from typing import Self

from toolchain.records.codec import Json, Record, Symbol
from toolchain.records.contract import Contract

LARGE = 100_000  # values in one sample's outputs
STRUCTURE = ("classes", "keypoints", "anchors", "blank", "sigmas")  # the keys of `decode` that describe the model


class Decoder(Record):
    function: Symbol  # of the outputs by name, the input's width and height, and the Settings
    outputs: str  # what they hold, for the model card
    preset: str  # the preprocessing that such models usually take
    leading_columns: int | None = None  # before the classes, if the first output is a table of candidates
    anchor: str = "center"  # where such models' letterbox puts the image
    settings: Json = field(default_factory=dict)  # with which its makers evaluate


class Reading(Record):
    task: str
    reader: Symbol
    decoder: str | None = None  # one of `decoders`, or the user's module:function
    decoders: dict[str, Decoder] = field(default_factory=dict)
    needs_image: bool = False
    is_generic: bool = False
    settings: Json = field(default_factory=dict)  # the model's `decode` table
    rough: bool = False  # faint boxes are left out
    digests: bool = False  # large outputs are reduced to what scoring needs. Not where the user's code reads them
    join: Symbol | None = None  # makes one answer of those for a picture's pieces

    def digests_for(self, contract: Contract) -> bool:
        return self.digests and contract.output_values > LARGE

    def for_recovery(self) -> Self:
        """Without thresholds, so that changing one quantizes nothing again."""
        return replace(
            self,
            settings={key: each for key, each in self.settings.items() if key in STRUCTURE},
            rough=True,
            digests=False,
            join=None,
        )


class Decoding(Record, file="decoding.json"):
    """How final outputs become answers. Functions are named as module:function."""

    settings: Json
    decoder: Symbol | None = None
    own_decoder: str | None = None
    suppression: Symbol | None = None  # chooses among the boxes of `own_decoder`
    join: Symbol | None = None  # makes one answer of those for a picture's pieces
    answers: Symbol | None = None
    code: str | None = None  # in a bundle, the folder of the user's modules

    @property
    def board_functions(self) -> list[Symbol]:
        """Those of edgekiln or of a plugin."""
        return [each for each in (self.decoder, self.suppression, self.join, self.answers) if each]


class Scoring(Record):
    reading: Reading
    metric: Symbol
    own_metric: str | None = None  # the user's module:function, which takes its place
