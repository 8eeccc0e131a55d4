"""One row of a layer table, whether the compiler printed it, a board did, or it is only predicted."""

import re

from toolchain.records.frozen import Frozen
from toolchain.targets.rknn.speed import WIDE_BLOCK

BOOKKEEPING = ("InputOperator", "OutputOperator")  # rows that are no layers
CONVERSION = "exDataConvert"

Shape = tuple[int, ...]


class Layer(Frozen):
    op: str
    dtype: str
    device: str
    name: str
    macs: int = 0
    cycles: int = 0  # of the NPU or of its memory, whichever are more
    npu_cycles: int = 0
    inputs: tuple[Shape, ...] = ()  # a table lists only the first few
    result: Shape = ()
    read_kb: float = 0.0  # weights included. The table calls it RW, but counts nothing that is written
    block_bytes: int = WIDE_BLOCK  # of the NPU that runs it

    @property
    def is_float(self) -> bool:
        """Whether it computes in float.

        The table gives the type of the first operand. On the NPU, which has no float32, an operand of that type is a
        constant.
        """
        return "FLOAT" in self.dtype and (self.dtype, self.device) != ("FLOAT", "NPU")

    @property
    def value_bytes(self) -> int:
        return 2 if self.is_float else 1

    @property
    def label(self) -> str:
        """Its name without the operator's."""
        return self.name.partition(":")[2]

    def __str__(self) -> str:
        return self.name or self.op


def shapes_in(cell: str) -> tuple[Shape, ...]:
    """Reads a cell such as `(1,3,8,8),(4,3,3,3),...`."""
    return tuple(tuple(int(size) for size in shape.split(",")) for shape in re.findall(r"\(([\d,]+)\)", cell))
