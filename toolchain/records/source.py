"""What is known of a model from its own files."""

from dataclasses import field, replace
from typing import Self

from toolchain.records.codec import Record, null
from toolchain.records.contract import Color, Output, Resize
from toolchain.records.sound import SoundSettings
from toolchain.records.state import State

Declared = list[int | None]  # a shape, before its open dimensions were closed


Constant = object  # an input's `value`: a number, a truth value or a text, or lists of them, one in another


def shape_of_constant(value: Constant) -> list[int]:
    """Returns the shape of an input's `value`. Raises ValueError if no array could hold it."""
    if isinstance(value, bool | int | float | str):
        return []
    if not isinstance(value, list):
        raise ValueError("it should be a number, true, false, a text, or a list of them")
    shapes = [shape_of_constant(each) for each in value]
    if not shapes or any(shape != shapes[0] for shape in shapes):
        raise ValueError("its lists should be of equal lengths, and not empty")
    return [len(value), *shapes[0]]


class Preprocessing(Record):
    """As much as a source, a preset or models.toml says."""

    color: Color | None = None
    resize: Resize | None = None
    crop_fraction: float | None = None
    interpolation: str | None = None
    antialias: bool | None = None
    anchor: str | None = None
    pad: int | None = None
    overlap: int | None = None
    scale: float | None = None
    mean: float | tuple[float, ...] | None = None
    std: float | tuple[float, ...] | None = None

    @property
    def normalises(self) -> bool:
        return {self.scale, self.mean, self.std} != {None}

    def __bool__(self) -> bool:
        return bool(self.to_json())

    def __or__(self, other: "Preprocessing") -> Self:
        return replace(self, **{key: value for key, value in vars(other).items() if value is not None})


class SourceInfo(Record, file="source.json"):
    format: str
    main: str | None = None  # None for a model that is a folder
    folder: str = ""
    files: tuple[str, ...] = ()
    url: str | None = None  # of a Keras application's weights
    inputs: tuple[str, ...] = ()  # of an ONNX file. Any other format shows them only once it is converted


class Metadata(Record):
    """What an exporter has noted in a model's file."""

    maker: str | None = None
    task: str | None = None
    head: str | None = None  # its last module
    finished: bool | None = None  # it chooses among its boxes itself
    names: dict[str, str] | None = None  # by class number
    size: tuple[int, ...] | None = None  # height and width
    stride: int | None = None
    keypoints: int | None = None
    alphabet: str | None = None  # a symbol in each line
    license: str | None = None
    preprocessing: Preprocessing | None = None


class Hints(Record, file="hints.json"):
    """What a converter saw in the source, and its ONNX form no longer shows."""

    declared: dict[str, Declared | None] = field(default_factory=dict)
    preprocessing: Preprocessing = Preprocessing()
    task: str | None = None
    cut: tuple[str, ...] = ()
    metadata: Metadata | None = None
    unmatched_processor: str | None = None  # the source's own, if no `resize` frames a picture as it does
    sound: SoundSettings | None = None  # how the source feeds its one input, if that takes sound
    states: dict[str, State] = field(default_factory=dict)  # the inputs that were made of its variables


class SourceInput(Record):
    name: str
    shape: list[int]  # in the imported graph
    dtype: str
    channels_last: bool
    source_shape: list[int]
    declared: Declared | None
    state: State | None = None  # if the source itself or its `from` says that this is state
    vocabulary: int | None = None  # the rows of the table in which its integers are looked up
    pixels: Preprocessing | None = None  # how the source read this input, if it took bytes

    @property
    def is_image(self) -> bool:
        return self.state is None and len(self.shape) == 4 and self.shape[1] in (1, 3)

    @property
    def is_open(self) -> bool:
        """Whether the source leaves more than its batch open."""
        return self.declared is None or None in self.declared[1:]


class NetworkInput(Record, kw_only=True):
    """An input of a graph whose spectrogram was split off."""

    name: str
    shape: list[int]
    dtype: str
    from_host: bool  # the host computes it, and it is none of the source's


class Signature(Record, file="signature.json"):
    inputs: list[SourceInput]
    outputs: list[Output]
    operators: dict[str, int]
    parameters: int
    macs: int
    quantized: bool
    float_mac_share: float
    preprocessing: Preprocessing
    task: str | None = null()
    classes: int | None = None
    host_outputs: list[str] | None = None
    unsettled_outputs: dict[str, str] | None = None  # those whose length varies, each with the node that filters it
    host_shapes: list[Declared] | None = None  # of the `host_outputs`, for one input
    # The inputs that it branches on and that have no `value`. Each is folded with a guess, so no build may use it.
    guessed_constants: dict[str, Constant] | None = None
    metadata: Metadata | None = None
    sound: SoundSettings | None = None  # as in Hints
    token_outputs: list[str] | None = None  # the final outputs whose second axis counts the tokens of a text
    sigmoid_outputs: list[str] | None = None  # the final outputs whose values a sigmoid makes
    network_inputs: list[NetworkInput] | None = None  # where the host makes a spectrogram of `inputs`
    only_spectrogram: list[str] | None = None  # the operators of a model that is a spectrogram and nothing more

    @property
    def image(self) -> SourceInput | None:
        return next((each for each in self.inputs if each.is_image), None)

    @property
    def final_shapes(self) -> dict[str, list[int]]:
        """The shapes of what a decoder is given, which is every output but the state. A length that varies is 0."""
        states = {each.state.output.removesuffix(":0") for each in self.inputs if each.state}
        return {name: shape for name, shape in self.shapes_with_state.items() if name.removesuffix(":0") not in states}

    @property
    def shapes_with_state(self) -> dict[str, list[int]]:
        """The shapes of all the whole model's outputs, past any tail."""
        names = self.host_outputs or [each.name for each in self.outputs]
        shapes = self.host_shapes or [each.shape for each in self.outputs]
        return {name: [size or 0 for size in shape] for name, shape in zip(names, shapes, strict=False)}

    @property
    def possible_states(self) -> dict[str, list[str]]:
        """The inputs that are not carried and that an output could be fed back to, each with those outputs."""
        if sum(not each.state for each in self.inputs) < 2:
            return {}
        alike = {
            each.name: [name for name, shape in self.final_shapes.items() if shape in (each.shape, each.source_shape)]
            for each in self.inputs
            if not each.state
        }
        return {name: outputs for name, outputs in alike.items() if outputs}

    @property
    def noted(self) -> Metadata:
        """The exporter's metadata, which is empty if the file has none."""
        return self.metadata or Metadata()
