from collections.abc import Sequence

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.kinds.workers.reader import OutputReader


def sure_symbols(reader: OutputReader, plain: Sequence[Tensors], _: Sequence[Tensors]) -> Array:
    """Text has no mirror, so this counts the symbols that are read, each by how sure it is."""
    return np.array([(reader.decode(each)[:, 1] ** 4).sum() for each in plain])
