"""What the report shows of why a variant scores as it does."""

from toolchain.records.codec import Record


class LayerError(Record):
    name: str
    error: float
    int8: bool


class ClassChange(Record):
    label: str
    before: float
    after: float
    is_true: bool


class DrawnBox(Record):
    kind: str  # float or built where both find it, or else lost or new
    corners: list[float]
    text: str
    outlines: list[list[float]] | None = None  # each x, y, x, y and so on. They are drawn in place of the box
    points: list[list[float]] | None = None


class Lane(Record, kw_only=True):
    """One score of both models, over a recording's time."""

    name: str
    before: list[float]  # the float model's
    after: list[float]
    low: float  # the ends of its axis
    high: float
    threshold: float | None = None
    labelled: list[tuple[float, float]] | None = None  # the spans of time that have its class


class Timeline(Record, kw_only=True):
    """A few scores along one recording. Of a long one, it has only some of the windows."""

    times: list[float]  # of the windows' middles
    unit: str  # "s", or "steps"
    lanes: list[Lane]


class Disagreement(Record):
    """One sample. The task gives the first four fields."""

    summary: str
    classes: list[ClassChange] | None = None
    boxes: list[DrawnBox] | None = None
    shows_outputs: bool | None = None  # its picture is of those, and not of the input
    name: str = ""
    picture: int | None = None  # its place in `Galleries.pictures`
    width: int = 0
    height: int = 0
    timeline: Timeline | None = None


class Explanation(Record, file="explanation.json"):
    layers: dict[str, list[LayerError]]  # by the variants that share them, with ", " between


class Galleries(Record, file="private/galleries.json"):
    """The samples that change most. In a folder, its file is no note, and so stays out of a shared cache."""

    cases: dict[str, list[Disagreement]]  # by the variants that share them
    pictures: list[str]  # JPEG files in base64
