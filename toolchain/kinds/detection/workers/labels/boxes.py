"""What the readers of box labels share."""

import math
from collections.abc import Iterable, Mapping

from toolchain.data.workers.labels.classes import whole_number
from toolchain.data.workers.labels.labelling import Size
from toolchain.engine.worker import warn
from toolchain.errors import abbreviate


def numbers_in(values: Iterable[object]) -> list[float]:
    """Empty unless all are finite numbers, which exporters may quote, or write with a comma."""
    try:
        numbers = [float(str(value).replace(",", ".")) for value in values]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def check_sizes(stated: Mapping[str, tuple[object, object]], sizes: Mapping[str, Size], title: str) -> None:
    """Looks for boxes that were drawn on another picture than the dataset's."""
    read = {name: tuple(whole_number(str(side)) for side in sides) for name, sides in stated.items()}
    if resized := [name for name, size in read.items() if all(size) and size != sizes.get(name, size)]:
        warn(
            f"{title} gives another size for {abbreviate(resized)}. "
            "If images were resized or turned, boxes are misplaced."
        )
