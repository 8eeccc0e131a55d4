from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import Kind
from toolchain.records.codec import Symbol
from toolchain.records.contract import Resize
from toolchain.records.reading import Decoder
from toolchain.records.source import Signature

LARGEST_FACTOR = 8


def _decoder(name: str, *, meaning: str, resize: Resize, outputs: str) -> Decoder:
    return Decoder(
        function=Symbol(f"{__package__}.board.decoders:{name}"),
        outputs=outputs,
        preset="unit",
        resize=resize,
        settings={"meaning": meaning},
    )


DECODERS = {
    "image": _decoder("image", meaning="picture", resize="tile", outputs="It gives the new picture."),
    "noise": _decoder("noise", meaning="change", resize="tile", outputs="Take it from the input."),
    "residual": _decoder("residual", meaning="change", resize="tile", outputs="Add it to the input, at its size."),
    "matte": _decoder("matte", meaning="matte", resize="stretch", outputs="It is high in the foreground."),
    "depth": _decoder("depth", meaning="depth", resize="stretch", outputs="It holds distances, or their inverses."),
}


def _fits(model: Signature) -> bool | str:
    """Recognises an output that is a picture in the size of the input, or a multiple of it.

    One channel from a colour picture tells nothing: it may be a matte, a depth or a map of classes.
    """
    if not model.image or len(model.inputs) > 1:
        return False
    _, channels, height, width = model.image.shape
    sides = [side for side in next(iter(model.final_shapes.values())) if side != 1]
    for factor in range(1, LARGEST_FACTOR + 1):
        plane = [factor * height, factor * width]
        if sides in ([3, *plane], [*plane, 3]) or (sides == plane and channels == 1):
            return "image"
    return False


KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    unit="dB",
    loss=f"{__package__}.workers.loss:AddedError",
    difference=f"{__package__}.workers.difference:ChangedLevels",
    reader=f"{__package__}.workers.reader:PictureReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_targets", places=True, images=True, pairs=True),
    decoders=DECODERS,
    join=f"{__package__}.board.pictures:join",
    answers=f"{__package__}.board.answers:output_picture",
    levels=f"{__package__}.workers.levels:levels_for",
    gives_picture=True,
    fits=_fits,
    evidence=f"{__package__}.workers.evidence:evidence",
    verdict=f"{__package__}.workers.evidence:verdict",
    verdict_tells_task=True,
    open_size=128,
    preset="unit",
    has_classes=False,
)
