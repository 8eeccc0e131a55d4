from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import Kind
from toolchain.records.codec import Symbol
from toolchain.records.reading import Decoder, Proposal
from toolchain.records.source import Signature

CTC = Decoder(
    Symbol(f"{__package__}.board.decoders:ctc"),
    "Each step along the line has a score for each symbol, and for CTC's blank.",
    "ppocr-line",
)
WIDE = 3  # times its height


def _fits(model: Signature) -> bool | str:
    first, *others = model.final_shapes.values()
    is_line = model.image and model.image.shape[3] >= WIDE * model.image.shape[2]
    return not others and len(first) == 3 and bool(is_line or model.noted.alphabet) and "ctc"


def _blank_last(model: Signature) -> list[Proposal]:
    """PyTorch and PaddleOCR have the blank first, and TensorFlow and LPRNet last."""
    return [Proposal(decoder="ctc", head={}, preset="tf", settings={"blank": -1})]


KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:loss_for",
    difference=f"{__package__}.workers.difference:ChangedText",
    reader=f"{__package__}.workers.reader:TextReader",
    labels=LabelForm(f"{__package__}.workers.labels:read_transcriptions"),
    decoders={"ctc": CTC},
    answers=f"{__package__}.board.answers:line",
    join=f"{__package__}.board.joining:join_windows",
    reads_lines=True,
    digests=True,
    fits=_fits,
    has_classes=False,
    evidence=f"{__package__}.workers.evidence:sure_symbols",
    verdict=f"{__package__}.workers.evidence:blanks_verdict",
    readings=_blank_last,
)
