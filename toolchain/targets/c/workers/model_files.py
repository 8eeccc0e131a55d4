"""Writes the part of a model's folder c/ that is the same for every vendor: model.h, model.c and the library."""

from collections.abc import Iterator
from string import Template

from toolchain.onnx_graph.files import read_model
from toolchain.records.artifact import TensorSpec
from toolchain.records.codec import Json
from toolchain.records.files import read_class_names
from toolchain.records.manifest import BundledModel
from toolchain.records.packed import Packed
from toolchain.records.pipeline import Join
from toolchain.targets.c.workers.decoding import CDecoding, c_decoding
from toolchain.targets.c.workers.join import described_join
from toolchain.targets.c.workers.syntax import Code, array, identifier, literal
from toolchain.targets.c.workers.tail.node import UntranslatableError
from toolchain.targets.c.workers.tail.translation import CTail, translate
from toolchain.targets.c.workers.tensors import (
    BYTE_TYPES,
    channels_of,
    described_framing,
    described_output,
    described_result,
    is_readable,
    shape_of,
)

FOLDER = "c/"
LIBRARY = "edgekiln/"
UNREADABLE = "There is no C, which needs outputs of fixed sizes that are numbers."
IMAGE_MACROS = """\
/* The input has so many pixels, in {color}. */
#define {NAME}_INPUT_WIDTH {width}
#define {NAME}_INPUT_HEIGHT {height}
#define {NAME}_INPUT_CHANNELS {channels}

"""


def has_c(entry: BundledModel) -> bool:
    """Says whether a bundle can have C for this model, which needs all its outputs to be readable."""
    return all(map(is_readable, entry.outputs))


class CModel:
    """A model as the library sees it. A target adds the files that drive its runtime."""

    def __init__(self, packed: Packed) -> None:
        entry = packed.entry
        self._packed = packed
        self._entry = entry
        self.name = identifier(entry.name)
        self.image_input: TensorSpec | None = next((each for each in entry.inputs if each.image), None)
        self.tail: CTail | None = None
        self._tail_obstacle: str | None = None
        self.decoding: CDecoding | None = None

        results = {each.name: shape_of(each) for each in entry.outputs}
        if entry.host_tail and not (entry.decoding and entry.decoding.direct_head):
            try:
                self.tail = translate(read_model(packed.files[entry.host_tail]), list(results))
            except UntranslatableError as error:
                self._tail_obstacle = str(error)
                return
            results = {each.name: list(each.shape) for each in self.tail.results}
        states = [each.state.output for each in entry.inputs if each.state]
        if entry.decoding and next(iter(results)) not in states:  # the library's classes are its first result
            self.decoding = c_decoding(entry.task, entry.decoding, results)

    @property
    def can_fill(self) -> bool:
        """Whether the library makes the input of an image. Where the gate saw no image files, nothing checked that."""
        return self.image_input is not None and self.image_input.dtype in BYTE_TYPES and not self._entry.judged_on

    def written(self, template: str, **values: object) -> str:
        """Fills in one of the companion's templates, in which $name and $NAME start the model's names."""
        text = self._packed.sources[template].read_text()
        return Template(text).substitute(values, name=self.name, NAME=self.name.upper())

    def files(
        self, own: dict[str, str], note: str, *, carries_state: bool = False, hears: bool = False
    ) -> dict[str, str]:
        """Returns the target's `own` files with the library and the model's files, and the note for the card.

        The flags say that the target's own files carry the model's state, and make its input of sound.
        """
        library = {name: path.read_text() for name, path in self._packed.sources.items() if name.startswith(LIBRARY)}
        texts = {**library, "model.h": self._header(), "model.c": self._source(), **own}
        notes = " ".join([note, *self._notes(), *self._limits(carries_state=carries_state, hears=hears)])
        return {FOLDER + name: text for name, text in texts.items()} | {Packed.NOTE: notes}

    def _notes(self) -> Iterator[str]:
        entry = self._entry
        if self._tail_obstacle:
            yield f"The library cannot run {entry.host_tail}, where {self._tail_obstacle}, so it gives no answers."
            return
        if self.tail:
            yield f"model.c has the tail, which needs {4 * self.tail.floats:,} bytes of the workspace."
        if self.decoding:
            yield f"ek_decode gives {self.decoding.gives}, as predict.py does."
        elif entry.decoding and entry.decoding.own_decoder:
            yield "ek_run_tail gives the final outputs. Your decoder is in Python, so write it again in C."
        else:
            yield "ek_run_tail gives the final outputs. The library has no decoder for them."
        for name in self._joins():
            yield f"ek_crop_of and ek_cut_out make its crops, by {name}."
        if self.image_input and entry.judged_on:
            yield "ek_fill_input refuses, since the model was not validated on image files."
        elif self.image_input and not self.can_fill:
            yield "ek_fill_input refuses, since the input is not bytes."
        elif self.image_input and self.image_input.image and self.image_input.image.overlap is not None:
            yield "ek_fill_input takes one tile or window: cut a larger image into overlapping ones yourself."

    def _limits(self, *, carries_state: bool, hears: bool) -> Iterator[str]:
        """Says what predict.py does for the model's inputs, and the library leaves to your program."""
        inputs = self._entry.inputs
        if any(each.sound for each in inputs) and not hears:
            yield "It reads no sound, cuts no windows and makes no spectrogram: fill the input as its row below says."
        if any(each.tokens for each in inputs):
            yield "It has no tokenizer, so your program must make the tokens of a text."
        if any(each.state for each in inputs) and not carries_state:
            yield "It carries no state: after each run, convert each output that is state, and copy it to its input."
        if self.image_input and sum(each.image is not None for each in inputs) > 1:
            yield f"ek_fill_input prepares an image as {self.image_input.name} takes it, and knows no other input."

    def _header(self) -> str:
        decoding = self.decoding
        floats = self.tail.floats if self.tail else 0
        return self.written(
            "model.h.in",
            image=self._image_macros(),
            joins="".join(f"extern const ek_join {name};\n" for name in self._joins()),
            outputs=len(self._entry.outputs),
            results=len(self.tail.results if self.tail else self._entry.outputs),
            floats=floats + (decoding.scratch_floats if decoding else 0),
            max_candidates=decoding.max_candidates if decoding else 0,
            max_answers=decoding.max_answers if decoding else 0,
            answer_floats=decoding.answer_floats if decoding else 0,
        )

    def _joins(self) -> dict[str, Join]:
        """Returns its join in each pipeline of which it is a later stage, by the name in C."""
        return {f"{self.name}_in_{identifier(pipeline)}": join for pipeline, join in self._packed.joins.items()}

    def _image_macros(self) -> str:
        if self.image_input is None or (image := self.image_input.image) is None:
            return ""
        return IMAGE_MACROS.format(
            NAME=self.name.upper(),
            color=image.color.upper(),
            width=image.width,
            height=image.height,
            channels=channels_of(image),
        )

    def _source(self) -> str:
        entry = self._entry
        labels = read_class_names(self._packed.files.get(entry.labels or ""))
        outputs = [described_output(each, entry.self_test.tolerances[each.name]) for each in entry.outputs]
        definitions = [f"static const ek_output {self.name}_outputs[] = {literal(outputs)};"]
        model: dict[str, object] = {
            "name": entry.name,
            "output_count": len(outputs),
            "outputs": Code(f"{self.name}_outputs"),
            "result_count": len(outputs),
            "results": Code(f"{self.name}_outputs"),
            "label_count": len(labels),
            "labels": array("const char *", labels),
        }

        def define(kind: str, value: Json) -> None:
            definitions.append(f"static const ek_{kind} {self.name}_{kind} = {literal(value)};")
            model[kind] = Code(f"&{self.name}_{kind}")

        if self.image_input and self.image_input.image:
            define("framing", described_framing(self.image_input, self.image_input.image, can_fill=self.can_fill))
        if self.tail:
            results = self.tail.results
            definitions.insert(0, self.tail.function(f"{self.name}_run_tail"))
            offsets = array("size_t", [each.offset for each in results])
            define("tail", {"run": Code(f"{self.name}_run_tail"), "floats": self.tail.floats, "offsets": offsets})
            model["result_count"] = len(results)
            model["results"] = array("ek_output", [described_result(each.name, each.shape) for each in results])
        if self.decoding:
            define("decoding", self.decoding.described())
        for name, join in self._joins().items():
            definitions.append(f"const ek_join {name} = {literal(described_join(join))};")
        return self.written("model.c.in", definitions="\n\n".join(definitions), model=literal(model))
