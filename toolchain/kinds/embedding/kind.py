from toolchain.data.nodes import LabelForm
from toolchain.kinds.base import Kind

KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:TurnedEmbeddings",
    labels=LabelForm("toolchain.data.workers.labels.reading:read_identities"),
    answers=f"{__package__}.board.answers:vector",
    refines="classification",
    has_classes=False,
    pools_tokens=True,
)
