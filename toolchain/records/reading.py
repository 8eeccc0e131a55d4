"""How a model's outputs are read. It names the code of one task only, so no other task's is in a step's key."""

from contextlib import suppress
from dataclasses import field, replace
from typing import Self

from toolchain.records.codec import Json, Record, RecordError, Symbol
from toolchain.records.contract import Contract, Resize
from toolchain.records.heads import Description

LARGE = 100_000  # values in one sample's outputs
# The keys of `decode` that describe the model, and are no thresholds.
STRUCTURE = ("classes", "keypoints", "anchors", "head", "blank", "sigmas", "range", "color")


class Decoder(Record):
    function: Symbol  # of the outputs by name, the input's width and height, and the Settings
    outputs: str  # what they hold, for the model card
    preset: str  # the preprocessing that such models usually take
    anchor: str = "center"  # where such models' letterbox puts the image
    resize: Resize | None = None  # for one that gives a picture, where the model's `input` table does not say
    settings: Json = field(default_factory=dict)  # with which its makers evaluate
    # A detector's head, in each form that it is exported in. `function` is then a class, made of the bound head's JSON.
    heads: tuple[Description, ...] | None = None

    @property
    def gives_sizes_outright(self) -> bool:
        """Whether the model states each box's size itself, so that no anchor or stride of ours could be wrong."""
        return all(each.box in ("centre", "corners") and not each.anchors for each in self.heads or ())

    def descriptions(self, decode: Json) -> list[Description]:
        """Returns its heads as a model's `decode` table changes them, without those that this makes invalid.

        Raises a RecordError if none is left.
        """
        keys = decode.get("head") or {}
        assert isinstance(keys, dict)
        anchors = {"anchors": decode["anchors"]} if decode.get("anchors") else {}
        changed = [each.changed(anchors | keys if each.anchors else keys) for each in self.heads or ()]
        if keys and not self.heads:
            changed = [Description.from_json(anchors | keys)]
        valid = []
        for description in changed:
            with suppress(RecordError):
                description.check()
                valid.append(description)
        if changed and not valid:
            changed[0].check()
        return valid


class Proposal(Record):
    """One way in which a model's outputs may be read, as their shapes allow."""

    decoder: str
    head: Json  # its `decode.head` table, which may be empty
    preset: str
    classes: int | None = None
    settings: Json = field(default_factory=dict)  # other keys of its `decode` table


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
    unit: str | None = None  # of the task's metric with labels

    def digests_for(self, contract: Contract) -> bool:
        return self.digests and contract.output_values > LARGE

    def for_recovery(self) -> Self:
        """Returns the reading without thresholds, so that changing one quantizes nothing again."""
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
    head: Json | None = None  # a detector's, bound to the final outputs. `decoder` is then a class, made of this
    direct_head: Json | None = None  # the same, bound to the compiled file's outputs, so that no tail has to run
    own_decoder: str | None = None
    suppression: Symbol | None = None  # chooses among the boxes of `own_decoder`
    join: Symbol | None = None  # makes one answer of those for a picture's pieces
    answers: Symbol | None = None
    code: str | None = None  # in a bundle, the folder of the user's modules

    @property
    def board_functions(self) -> list[Symbol]:
        """The functions that it names of edgekiln or of a plugin, and not of the user's."""
        return [each for each in (self.decoder, self.suppression, self.join, self.answers) if each]


class Scoring(Record):
    reading: Reading
    metric: Symbol
    own_metric: str | None = None  # the user's module:function, which takes its place
