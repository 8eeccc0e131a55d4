"""A CPU's vector registers, and the tile of results that fills them."""

import math
from dataclasses import dataclass
from typing import Any, Self

from tvm.target.codegen import target_has_features


@dataclass(frozen=True)
class Vectors:
    lanes: int  # of float32
    registers: int
    sums: int  # registers that may hold running sums. The others hold operands
    unroll: int = 1  # steps of a sum that share one advance of the addresses

    @classmethod
    def of(cls, target: Any) -> Self:
        """Returns the vector registers of a TVM target's CPU."""
        triple = str(target.attrs["mtriple"])
        if triple.startswith("aarch64"):
            return cls(lanes=4, registers=32, sums=20, unroll=4)
        if triple.startswith("x86_64"):
            if target_has_features("avx512f", target):
                return cls(lanes=16, registers=32, sums=24)
            if target_has_features("avx", target):
                return cls(lanes=8, registers=16, sums=12)
        return cls(lanes=4, registers=16, sums=8)

    def width_for(self, channels: int) -> int:
        """Returns the number of channels in a tile: as many whole vectors as waste least."""
        widths = [self.lanes * count for count in range(self.registers // 8, 0, -1)]
        padded = {width: math.ceil(channels / width) * width for width in widths}
        return next(width for width in widths if padded[width] <= 1.1 * min(padded.values()))

    def height_for(self, pixels: int, width: int) -> int:
        """Returns the number of pixels in a tile. Each needs an address register, which x86 has few of."""
        most = min(8, self.sums // math.ceil(width / self.lanes))
        return math.ceil(pixels / math.ceil(pixels / most))
