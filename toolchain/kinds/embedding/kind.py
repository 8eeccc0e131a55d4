from toolchain.kinds.base import Kind

KIND = Kind(
    metric=f"{__package__}.workers.metric:score",
    loss=f"{__package__}.workers.loss:TurnedEmbeddings",
    answers=f"{__package__}.board.answers:vector",
    refines="classification",
)
