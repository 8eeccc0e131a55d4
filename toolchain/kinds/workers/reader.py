"""Makes a task's answer of a model's outputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.classes import Form
from toolchain.board.decoding import MisfitError, Settings, as_decoder
from toolchain.data.usercode import load_function
from toolchain.data.workers.pieces import Pieces
from toolchain.errors import BuildError
from toolchain.kinds.workers.digest import Digest
from toolchain.records.codec import Files, Json
from toolchain.records.contract import Contract
from toolchain.records.reading import Reading

OTHER_DECODER = "Choose another `decoder` in models.toml, or write your own as module:function."


class OutputReader:
    """Reads a model's outputs for its task. The answer is the first output, or what the decoder makes of them all."""

    DEFAULTS: ClassVar[Mapping[str, Any]] = {}  # of the task's Settings
    OWN_DEFAULTS: ClassVar[Mapping[str, Any]] = {}  # over those, for a user's decoder
    # Board code that chooses among the boxes of a user's decoder.
    SUPPRESSION: ClassVar[Callable[[Array, Settings], Array] | None] = None

    def __init__(self, contract: Contract, code: Files, reading: Reading) -> None:
        self.contract = contract
        self.reading = reading
        self.picture = contract.picture
        self._state_outputs = frozenset(contract.state_outputs.values())
        self.size = (self.picture.width, self.picture.height) if self.picture else (0, 0)
        self.decoder = reading.decoder or contract.decoder
        self.built_in = reading.decoders.get(self.decoder or "")
        self.settings = self._settings()
        self._decode: Any = None  # a function, or a class that a subclass binds to the model's head
        if self.built_in:
            self._decode = self.built_in.function.load()
        elif self.decoder:
            self._decode = as_decoder(load_function(self.decoder, code))
        if reading.needs_image and self.picture is None:
            raise BuildError(
                f"The task {reading.task} needs a model that takes an image.", "Use `generic`, or your own `metric`."
            )

    @property
    def has_answers(self) -> bool:
        """Whether it can decode. It cannot for `generic`, nor where the user's own metric stands in for a decoder."""
        lacks_decoder = bool(self.reading.decoders) and not self.decoder
        return not self.reading.is_generic and not lacks_decoder

    def decode(self, outputs: Tensors) -> Array:
        """Returns the task's answer for one sample's outputs, their digest, or the outputs of its pieces."""
        if isinstance(outputs, Pieces):
            assert self.reading.join
            join = self.reading.join.load()
            width, height = outputs.size
            joined: Array = join([self.decode(run) for run in outputs.runs], width, height, self.picture)
            return joined
        if isinstance(outputs, Digest):
            return outputs.found["answer"]
        try:
            return self._decoded(self.without_state(outputs))
        except MisfitError as error:
            raise self._refusal(outputs, *error.args) from None

    def kept(self, outputs: Tensors) -> Tensors:
        """Returns what is scored: the outputs, or their digest if they are large."""
        if isinstance(outputs, Pieces):
            return Pieces([self.kept(run) for run in outputs.runs], outputs.size)
        if isinstance(outputs, Digest):
            return outputs
        outputs = self.without_state(outputs)
        if not (self.has_answers and self.reading.digests_for(self.contract)):
            return outputs
        return self.digest(outputs) or outputs

    def without_state(self, outputs: Tensors) -> Tensors:
        """Returns those of a run's outputs that are answers."""
        if self._state_outputs.isdisjoint(outputs):
            return outputs
        answers = copy(outputs)  # which keeps what a tail's outputs remember
        for name in self._state_outputs.intersection(outputs):
            del answers[name]
        return answers

    def digest(self, outputs: Tensors) -> Digest | None:
        """Reduces large outputs to what scoring needs. Returns None where outputs of these shapes must stay whole."""
        return None

    def pooled(self, answers: Sequence[Array]) -> Array:
        """Makes one answer for a whole recording of those for its windows, to be held against the file's label."""
        return np.asarray(np.mean(answers, axis=0))

    def labels_of_windows(self, spans: Sequence[list[Any]], answer: Array) -> list[Any]:
        """Gives each window its label in the task's form, or None to leave it out.

        `spans` has the labels of the spans of time in each window, the longest first. `answer` is one window's.
        """
        return list(spans)

    def for_answers(self, outputs: Tensors, settings: Settings) -> tuple[Array, Settings]:
        """Gives what the task's `answers` function takes. Override it where a digest has the answer in another form."""
        return self.decode(outputs), settings

    def verify(self, references: Iterable[Tensors]) -> None:
        """Refuses a decoder that makes nonsense of the float model's outputs."""

    def compared_values(self, references: Iterable[Tensors]) -> Callable[[Tensors], Tensors]:
        """Returns a function that picks, from a sample's outputs, what is compared value by value."""
        return lambda outputs: outputs

    def settings_for(self, references: Iterable[Tensors]) -> Settings:
        """Returns the settings, completed by what only the float model's outputs tell."""
        return self.settings

    def fits(self, references: Sequence[Tensors]) -> bool:
        """Tells whether its decoder finds something in the float model's outputs, and no nonsense."""
        return False

    def written_head(self, references: Iterable[Tensors]) -> Json | None:
        """Gives a detector's head for the manifest, as it is bound to the float model's outputs."""
        return None

    def direct_head(self, tail: bytes, head: Json) -> Json | None:
        """Gives a head that reads this ONNX tail's inputs as `head` reads its outputs, if there is one."""
        return None

    def reading_as(self, decoder: str) -> "OutputReader":
        """Gives a reader with another built-in decoder, which the model's `decode.head` table is not meant for."""
        settings = {key: value for key, value in self.reading.settings.items() if key != "head"}
        return reader_for(self.contract, {}, replace(self.reading, decoder=decoder, settings=settings))

    def _decoded(self, outputs: Tensors) -> Array:
        if not self._decode:
            return next(iter(outputs.values()))
        width, height = self.size
        return np.asarray(self._decode(outputs, width, height, self.settings))

    def _settings(self) -> Settings:
        if self.built_in:
            of_decoder = self.built_in.settings
        elif self.decoder:
            of_decoder = self.OWN_DEFAULTS
        else:
            of_decoder = {}
        of_model = {key: value for key in Settings._fields if (value := getattr(self.contract, key, None))}
        chosen = {**self.DEFAULTS, **of_decoder, **of_model, **self.reading.settings}
        chosen.pop("head", None)  # a decoder is made of that, and is not given it
        settings = Settings(**chosen)
        if not self.reading.rough:
            return settings
        usual = Settings()
        return settings._replace(
            min_score=max(settings.min_score, usual.min_score),
            max_boxes=min(settings.max_boxes, usual.max_boxes),
            multi_label=False,
        )

    def _refusal(self, outputs: Tensors, why: str, cure: str = "") -> BuildError:
        shapes = ", ".join(f"{name} {list(value.shape)}" for name, value in outputs.items())
        problem = f"The {self.decoder} decoder cannot read this model's outputs, {shapes}: {why}."
        return BuildError(problem, cure or OTHER_DECODER)


class ClassReader(OutputReader):
    """A reader whose answer has a score for each class, in one of the usual forms."""

    def class_scores(self, outputs: Tensors) -> Array:
        return self.decode(outputs).ravel()

    def settings_for(self, references: Iterable[Tensors]) -> Settings:
        return self.settings._replace(form=Form.of(map(self.class_scores, references)).name)


def reader_for(contract: Contract, code: Files, reading: Reading) -> OutputReader:
    """Makes the reader of a model's task. `code` has the user's modules."""
    kind: type[OutputReader] = reading.reader.load()
    return kind(contract, code, reading)
