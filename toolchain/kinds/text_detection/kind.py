from dataclasses import replace

from toolchain.data.nodes import LabelForm
from toolchain.kinds.detection.kind import KIND as DETECTION
from toolchain.records.codec import Symbol
from toolchain.records.reading import Decoder
from toolchain.records.source import Signature

DB = Decoder(
    function=Symbol(f"{__package__}.board.decoders:db"),
    outputs="Each pixel has the probability that it lies in the core of a line of text.",
    preset="ppocr",
    settings={"min_score": 0.6, "max_boxes": 1000},
)


def _fits(model: Signature) -> bool | str:
    """Recognises a single map in the size of the input, from PaddlePaddle.

    Any segmenter of one class has such a map. But PaddlePaddle's own segmenters have two.
    """
    if not model.image or len(model.final_shapes) != 1:
        return False
    ((name, shape),) = model.final_shapes.items()
    _, _, height, width = model.image.shape
    is_paddles = ".tmp_" in name
    return "db" if is_paddles and shape == [1, 1, height, width] else False


KIND = replace(
    DETECTION,
    metric=f"{__package__}.workers.metric:score",
    reader=f"{__package__}.workers.reader:LineReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_lines", places=True),
    decoders={"db": DB},
    answers=f"{__package__}.board.answers:lines",
    fits=_fits,
    refines="segmentation",
    verdict_tells_task=False,  # the outlines of any map's regions move with the image
    has_classes=False,
    digests=False,
)
