"""The decoder that `init` leaves for the user to fill in, where none of edgekiln's reads a model."""

import re
from collections.abc import Mapping
from pathlib import Path

FUNCTION = "decode"
TEMPLATE = '''"""Reads a model that none of edgekiln's decoders fits. It builds once `decode` is written."""

import numpy as np


def decode(outputs: dict[str, np.ndarray], width: int, height: int) -> np.ndarray:
    """Makes the answer for one image. `width` and `height` are those of the model's input."""
    # The outputs, by name, have these shapes:
{shapes}
    #
    # What to return depends on `task` in models.toml:
    #   detection       a row for each box: left, top, right and bottom in the input's pixels, score, class.
    #                   edgekiln drops the faint and the overlapping ones.
    #   pose            the same, followed by x, y and a confidence for each keypoint
    #   classification  a score for each class
    #   segmentation    classes x rows x columns
    # The page on tasks in edgekiln's docs has the others.
    raise NotImplementedError
'''


def module_for(model: str, root: Path) -> str:
    """Names a module that the project does not have yet."""
    stem = "decode_" + re.sub(r"[^A-Za-z0-9]+", "_", model).strip("_").lower()
    name = stem
    number = 1
    while (root / f"{name}.py").exists() or (root / name).exists():
        number += 1
        name = f"{stem}_{number}"
    return name


def source_for(shapes: Mapping[str, list[int]]) -> str:
    """Returns the module's source, for a model whose outputs have these shapes."""
    return TEMPLATE.format(shapes="\n".join(f"    #   {name!a}: {shape}" for name, shape in shapes.items()))
