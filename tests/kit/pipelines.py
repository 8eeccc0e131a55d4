"""A small pipeline: one model finds coloured squares, and the others look at each."""

import numpy as np
from PIL import Image

from kit import models

CELL = 16  # pixels of the finder's input, of which a picture has twice as many
DECODER = '''\
import numpy as np


def squares(outputs, width, height):
    """Each bright cell is an object."""
    scores = outputs["bright"][0, 0]
    return np.array([[16 * x, 16 * y, 16 * x + 16, 16 * y + 16, score, 0] for (y, x), score in np.ndenumerate(scores)])
'''
SQUARES = """\
[project]
name = "squares"
version = "1.0"

[datasets]
cal.source = "cal"
val.source = "val"

[models.finder]
source = "finder.onnx"
task = "detection"
decoder = "cells:squares"
calibration = "cal"
validation = "val"
input.preset = "unit"
onnx.precision = "float32"

[models.colour]
source = "colour.onnx"
task = "classification"
input.preset = "unit"
quantize.recover = false

[pipelines.both]
stages = ["finder", "colour"]
"""


def squares_in(seed):
    """Gives the column, row and colour of each square in a picture."""
    random = np.random.default_rng(seed)
    return [(int(cell % 4), int(cell // 4), int(random.integers(3))) for cell in random.choice(16, 3, replace=False)]


def picture(seed):
    pixels = np.random.default_rng(seed).integers(0, 25, (8 * CELL, 8 * CELL, 3))
    for column, row, colour in squares_in(seed):
        square = pixels[2 * CELL * row : 2 * CELL * (row + 1), 2 * CELL * column : 2 * CELL * (column + 1)]
        square += 60 + seed % 30
        square[..., colour] += 120
    return Image.fromarray(pixels.astype(np.uint8))


def finder():
    nodes = [("Conv", "image weights bias", "mean", {"strides": [CELL, CELL]}), ("Sigmoid", "mean", "bright")]
    constants = {"weights": np.full((1, 3, CELL, CELL), 15 / (3 * CELL**2)), "bias": np.array([-4.0])}
    return models.graph(nodes, {"image": [1, 3, 4 * CELL, 4 * CELL]}, {"bright": [1, 1, 4, 4]}, constants)


def with_squares(project):
    models.save(finder(), project / "finder.onnx")
    models.save(models.classifier(), project / "colour.onnx")
    for folder, seeds in (("cal", range(8)), ("val", range(100, 118))):
        (project / folder).mkdir()
        for seed in seeds:
            picture(seed).save(project / folder / f"private-{seed}.png")
    return project.write("cells.py", DECODER).write("models.toml", SQUARES)
