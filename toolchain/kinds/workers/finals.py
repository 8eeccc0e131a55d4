"""A tail's outputs that remember what they were made of, so that the gate can read that as a bundle will."""

from toolchain.board.arrays import Array, Tensors


class Finals(dict[str, Array]):
    """The outputs of a tail, by name."""

    def __init__(self, finals: Tensors, *, given: Tensors, tail: bytes) -> None:
        super().__init__(finals)
        self.given = given  # the compiled file's outputs
        self.tail = tail  # in ONNX
