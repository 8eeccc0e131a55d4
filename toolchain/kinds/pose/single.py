"""The families of models that give one pose, and how each is bound to the shapes of a model's outputs."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from toolchain.kinds.pose.board.pose_head import Part, PoseHead
from toolchain.records.frozen import Frozen
from toolchain.records.source import Signature

STRIDES = (1, 2, 4, 8, 16, 32)
FEWEST_LANDMARKS = 4  # fewer pairs are more likely a box, or classes
BODIES = (17, 133)  # the keypoints of COCO and of COCO-WholeBody. Other numbers of maps may as well be classes
HEATMAPS = ("heatmaps", "heatmaps-udp")  # no shape tells these apart
BODY_LANDMARKS = 33  # MediaPipe's. Six more follow them, which only place the next frame's crop


class Outputs(Frozen, kw_only=True):
    """What a head is bound to."""

    shapes: Mapping[str, Sequence[int]]
    width: int  # of the input
    height: int
    keypoints: int | None = None  # if the user has said

    def of_size(self, size: int) -> list[str]:
        """Names the outputs that hold so many values."""
        return [name for name, shape in self.shapes.items() if math.prod(shape) == size]

    def maps(self) -> Iterator["Maps"]:
        """Lists the outputs that are maps on a grid over the input, with their channels first or last."""
        for name, shape in self.shapes.items():
            if len(shape) != 4 or shape[0] != 1:
                continue
            _, first, second, third = shape
            if stride := self._stride_of(rows=second, columns=third):
                yield Maps(name=name, channels=first, rows=second, columns=third, stride=stride, is_last=False)
            elif stride := self._stride_of(rows=first, columns=second):
                yield Maps(name=name, channels=third, rows=first, columns=second, stride=stride, is_last=True)

    def _stride_of(self, rows: int, columns: int) -> int | None:
        for stride in STRIDES:
            if abs(self.height / stride - rows) < 1 and abs(self.width / stride - columns) < 1:
                return stride
        return None


class Maps(Frozen, kw_only=True):
    """An output with a map for each channel."""

    name: str
    channels: int
    rows: int
    columns: int
    stride: int
    is_last: bool  # its channels are the last axis

    def part(self, first_channel: int = 0) -> Part:
        """Describes where the maps lie, from this channel on."""
        channel_step = 1 if self.is_last else self.rows * self.columns
        column_step = self.channels if self.is_last else 1
        return Part(
            output=self.name,
            start=first_channel * channel_step,
            keypoint_step=channel_step,
            rows=self.rows,
            columns=self.columns,
            row_step=self.columns * column_step,
            column_step=column_step,
        )


def _scored(outputs: Outputs, *, is_movenet: bool) -> PoseHead | None:
    """Binds a list of keypoints that each have a confidence. MoveNet has y before x, and an axis for one person."""
    for name, shape in outputs.shapes.items():
        if len(shape) == 4 or (len(shape) == 3 and not is_movenet):
            *leading, count, values = shape
            if math.prod(leading) == 1 and count >= FEWEST_LANDMARKS and values == 3:
                return PoseHead(
                    coding="coordinates",
                    keypoints=count,
                    scale=(outputs.width, outputs.height),
                    x=Part(name, start=1 if is_movenet else 0, keypoint_step=3),
                    y=Part(name, start=0 if is_movenet else 1, keypoint_step=3),
                    confidence=Part(name, start=2, keypoint_step=3),
                )
    return None


def _landmarks(outputs: Outputs, *, span: tuple[int, int] | None) -> PoseHead | None:
    """Binds a list of x and y. `span` has the values at the input's two edges, or is None for pixels."""
    scale = (1.0, 1.0)
    shift = (0.0, 0.0)
    if span:
        low, high = span
        scale = (outputs.width / (high - low), outputs.height / (high - low))
        shift = (-low * scale[0], -low * scale[1])
    for name, shape in outputs.shapes.items():
        count, odd = divmod(math.prod(shape), 2)
        is_pairs = not odd and [side for side in shape if side != 1] in ([2 * count], [count, 2])
        if is_pairs and (count == outputs.keypoints if outputs.keypoints else count >= FEWEST_LANDMARKS):
            return PoseHead(
                coding="coordinates",
                keypoints=count,
                scale=scale,
                shift=shift,
                x=Part(name, start=0, keypoint_step=2),
                y=Part(name, start=1, keypoint_step=2),
            )
    return None


def _mediapipe(outputs: Outputs, *, counts: Sequence[int], values: int, logit: bool = False) -> PoseHead | None:
    """Binds MediaPipe's landmarks, which each have so many `values`. Of outputs of one size, the first is meant."""
    flags = outputs.of_size(1)
    for count in counts:
        landmarks = outputs.of_size(count * values)
        if landmarks and flags:
            return PoseHead(
                coding="coordinates",
                keypoints=count,
                scale=(1.0, 1.0),
                x=Part(landmarks[0], start=0, keypoint_step=values),
                y=Part(landmarks[0], start=1, keypoint_step=values),
                presence=Part(flags[0], logits=logit),
            )
    return None


def _mediapipe_body(outputs: Outputs) -> PoseHead | None:
    """Binds MediaPipe's landmarks of a body, with their visibility and any heatmaps that refine them."""
    head = _mediapipe(outputs, counts=(39,), values=5)
    if head is None or head.x is None:
        return None
    visibility = Part(head.x.output, start=3, keypoint_step=5, logits=True)
    for maps in outputs.maps():
        if maps.channels == head.keypoints:
            head = head._replace(refinement="mean", cell=maps.stride, heatmaps=maps.part()._replace(logits=True))
    return head._replace(keypoints=BODY_LANDMARKS, confidence=visibility)


def _heatmaps(outputs: Outputs, *, unbiased: bool) -> PoseHead | None:
    """Binds a heatmap for each keypoint.

    Where several stages each give maps, the last is the best. With `keypoints`, a background may follow them.
    """
    found = list(outputs.maps())
    if not found or len({(each.channels, each.stride) for each in found}) > 1:
        return None
    maps = found[-1]
    count = outputs.keypoints or maps.channels
    if count > maps.channels or min(maps.rows, maps.columns) < 2:
        return None
    if unbiased:  # the outermost cells lie on the input's edges
        scale = (outputs.width / (maps.columns - 1), outputs.height / (maps.rows - 1))
    else:
        scale = (outputs.width / maps.columns, outputs.height / maps.rows)
    refinement = "parabola" if unbiased else "quarter"
    return PoseHead(coding="heatmaps", keypoints=count, scale=scale, refinement=refinement, heatmaps=maps.part())


def _posenet(outputs: Outputs) -> PoseHead | None:
    """Binds PoseNet's heatmaps and offsets. Its displacements only tell several people apart, and are not read."""
    found = list(outputs.maps())
    if len({each.stride for each in found}) != 1:
        return None
    heat = min(found, key=lambda each: each.channels)
    for offsets in found:
        if heat.channels >= FEWEST_LANDMARKS and offsets.channels == 2 * heat.channels:
            return PoseHead(
                coding="heatmaps",
                keypoints=heat.channels,
                scale=(heat.stride, heat.stride),
                refinement="offsets",
                heatmaps=heat.part(),
                y=offsets.part(),
                x=offsets.part(first_channel=heat.channels),
            )
    return None


def _simcc(outputs: Outputs) -> PoseHead | None:
    """Binds SimCC's bins across and down. For a square input, x is the first unless the names say otherwise."""
    names = sorted(outputs.shapes, key=lambda name: name.lower().endswith("y"))
    if len(names) != 2 or any(len(outputs.shapes[name]) != 3 for name in names):
        return None
    for x, y in (names, names[::-1]):
        _, count, across = outputs.shapes[x]
        _, same_count, down = outputs.shapes[y]
        if count == same_count and across * outputs.height == down * outputs.width and 2 * across >= outputs.width:
            return PoseHead(
                coding="bins",
                keypoints=count,
                scale=(outputs.width / across, outputs.height / down),
                x=Part(x, keypoint_step=across, columns=across, column_step=1),
                y=Part(y, keypoint_step=down, columns=down, column_step=1),
            )
    return None


class Family(Frozen, kw_only=True):
    """A family of models that give one pose."""

    bind: Callable[[Outputs], PoseHead | None]
    outputs: str  # what they hold, for the model card
    preset: str
    is_telling: bool = True  # no other kind of model has outputs of such shapes


FAMILIES = {
    "movenet": Family(
        bind=partial(_scored, is_movenet=True),
        outputs="Each row is a keypoint: y and x from 0 to 1, and a confidence.",
        preset="movenet",
    ),
    "mediapipe-hand": Family(
        bind=partial(_mediapipe, counts=(21,), values=3),
        outputs="The first has x, y and depth in pixels for 21 landmarks, and the second the chance of a hand.",
        preset="mediapipe-landmarks",
    ),
    "mediapipe-face": Family(
        bind=partial(_mediapipe, counts=(468, 478), values=3, logit=True),
        outputs="One has x, y and depth in pixels for each landmark, and one is the logit of a face.",
        preset="mediapipe-landmarks",
    ),
    "mediapipe-pose": Family(
        bind=_mediapipe_body,
        outputs="One has x, y and depth in pixels, and logits of visibility and presence, for each landmark. "
        "One is the chance of a person, and heatmaps refine the landmarks.",
        preset="mediapipe-landmarks",
    ),
    "posenet": Family(
        bind=_posenet,
        outputs="One has a heatmap for each keypoint, and one the offsets from each cell in pixels: all y, then all x.",
        preset="tf",
    ),
    "simcc": Family(
        bind=_simcc,
        outputs="For each keypoint, one scores every step across the input, and the other every step down it.",
        preset="top-down",
    ),
    "heatmaps": Family(
        bind=partial(_heatmaps, unbiased=False),
        outputs="Each keypoint has a heatmap, and lies at its peak.",
        preset="top-down",
        is_telling=False,
    ),
    "heatmaps-udp": Family(
        bind=partial(_heatmaps, unbiased=True),
        outputs="Each keypoint has a heatmap whose outermost cells lie on the input's edges, and lies at its peak.",
        preset="top-down",
        is_telling=False,
    ),
    "landmarks": Family(
        bind=partial(_landmarks, span=(0, 1)),
        outputs="Each pair is a keypoint's x and y, from 0 to 1.",
        preset="unit",
        is_telling=False,
    ),
    "landmarks-scored": Family(
        bind=partial(_scored, is_movenet=False),
        outputs="Each row is a keypoint: x and y from 0 to 1, and a confidence.",
        preset="unit",
        is_telling=False,
    ),
    "landmarks-centred": Family(
        bind=partial(_landmarks, span=(-1, 1)),
        outputs="Each pair is a keypoint's x and y, from -1 to 1.",
        preset="raw",
        is_telling=False,
    ),
    "landmarks-pixels": Family(
        bind=partial(_landmarks, span=None),
        outputs="Each pair is a keypoint's x and y, in pixels.",
        preset="unit",
        is_telling=False,
    ),
}


def heads_of(model: Signature) -> dict[str, PoseHead]:
    """Binds each of these decoders that the model's shapes fit, the likeliest first."""
    if model.image is None:
        return {}
    _, _, height, width = model.image.shape
    outputs = Outputs(shapes=model.final_shapes, width=width, height=height)
    return {name: head for name, family in FAMILIES.items() if (head := family.bind(outputs))}


def telling_decoder(model: Signature) -> str | None:
    """Names a decoder whose shapes show that the model gives a pose. Maps and plain lists of numbers seldom do."""
    for name, head in heads_of(model).items():
        has_body_maps = head.heatmaps and head.keypoints in BODIES and head.scale[0] >= 2
        if FAMILIES[name].is_telling or has_body_maps:
            return name
    return None
