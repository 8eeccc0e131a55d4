from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import Kind
from toolchain.records.codec import Symbol
from toolchain.records.reading import Decoder, Proposal
from toolchain.records.source import Signature

CTC = Decoder(
    function=Symbol(f"{__package__}.board.decoders:ctc"),
    outputs="Each step along the line has a score for each symbol, and for CTC's blank.",
    preset="ppocr-line",
)
WIDE = 3  # times its height


def _fits(model: Signature) -> bool | str:
    """Recognises a single table of steps, from a model that takes a wide picture or names its alphabet."""
    first, *others = model.final_shapes.values()
    if others or len(first) != 3:
        return False
    takes_a_line = model.image and model.image.shape[3] >= WIDE * model.image.shape[2]
    return "ctc" if takes_a_line or model.noted.alphabet else False


def _blank_last(model: Signature) -> list[Proposal]:
    """Proposes a blank that is the last class, as in TensorFlow and LPRNet. PyTorch and PaddleOCR have it first."""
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
