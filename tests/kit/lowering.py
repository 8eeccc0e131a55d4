"""Small networks, lowered for the TFLite converter."""

from dataclasses import replace

import numpy as np

from kit import models
from toolchain.data.workers.feed import Feed, pixel_ranges
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.onnx_graph.index import copy_of, replace_all, shape_of, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.candidate import Candidate
from toolchain.quantize.workers.encodings import Encodings
from toolchain.quantize.workers.saving import save
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.files import ModelFiles
from toolchain.targets.tflite.requests import Lower
from toolchain.targets.tflite.workers.conversion.lowering import lower

RANDOM = np.random.default_rng(0)
PICTURE = Picture(12, 10, "rgb", "stretch", 1, "bilinear", False, "center", 0)
PLAIN = {"scale": 1 / 255, "mean": (0.0,)}
IMAGENET = {"scale": 1 / 255, "mean": (0.5, 0.4, 0.3), "std": (0.2, 0.3, 0.25)}
WEIGHTS = {
    "stem": (8, 3, 3, 3),
    "w": (8, 8, 3, 3),
    "depthwise": (16, 1, 3, 3),
    "grouped": (4, 4, 3, 3),
    "line": (5, 8, 3),
    "bias": (8,),
    "channels": (8, 1, 1),
    "flat": (5, 960),
    "square": (8, 8),
    "regrouped": (8, 3, 3, 3),
    "widening": (8, 5, 3),
}
CONSTANTS = {name: RANDOM.normal(0, 0.3, shape) for name, shape in WEIGHTS.items()} | {
    "zero": 0.0,
    "six": 6.0,
    "half": 0.5,
    "variance": RANDOM.uniform(0.5, 2, 8),
    "twice": [1.0, 1, 2, 2],
    "fraction": [1, 1, 1.7, 1.7],
    "frame": [0, 0, 2, 1, 0, 0, 1, -3],
    "heads": [1, 24, 4, 10],
    "rows": [1, 8, 120],
    "column": [1, 8, 1, 1],
    "halves": [1, 2, 4, 10, 12],
    "pairs": [4, 2, 120],
    "parts": [2, 1, 4, 10, 12],
    "second": 1,
    "whole": [1, 8, 10, 12],
    "sizes": [3, 5],
    "margins": [0, 0, 1, 0, 0, 4, 0, 2],
    "from": [1, -6],
    "to": [9, 99],
    "axes": [1, 3],
    "steps": [2, 3],
    "three": 3,
    "step": 0.06,
    "middle": np.uint8(128),
    "each": RANDOM.normal(0, 0.3, (8, 1, 3, 3)),
    "halving": RANDOM.normal(0, 0.3, (8, 16, 1, 1)),
    "paired": RANDOM.normal(0, 0.3, (8, 4, 3, 3)),
}
ONE = {"pads": [1] * 4}


def network(nodes, outputs="y"):
    model = models.graph(
        [("Conv", "image stem bias", "x", ONE), *nodes],
        {"image": [1, 3, 10, 12]},
        dict.fromkeys(outputs),
        CONSTANTS,
        14,
    )
    for node in model.graph.node:
        if node.op_type == "Resize":
            node.input.insert(1, "")
    return with_shapes(model)


def coarser(weights):
    grid = weights.kernel.grid
    factors = np.linspace(1.1, 1.9, grid.scale.size, dtype=np.float32).reshape(grid.scale.shape)
    return replace(weights, kernel=replace(grid, scale=np.asarray(grid.scale * factors)).rounded(weights.kernel.values))


def lowered(folder, model, normalisation, *, as_source=False, coarse=False):
    """Leaves the lowered model and some samples there, and gives the float outputs.

    `as_source` hands on only the QDQ graph. With `coarse`, no channel of the weights reaches 127.
    """
    (folder / "lowered").mkdir(parents=True)
    outputs = [Output(each.name, shape_of(each), "float32") for each in model.graph.output]
    contract = Contract([Input("image", [1, 3, 10, 12], "float32", False, PICTURE, **normalisation)], outputs)
    contract.write(folder / "contract.json")
    images = np.random.default_rng(1).integers(0, 256, (4, 1, 10, 12, 3), np.uint8)
    write_tensors(folder / "samples.bin", ["image"], 4, ({"image": each} for each in images))

    opened = copy_of(model)
    replace_all(opened.graph.output, [*model.graph.output, *model.graph.value_info])
    values = list(map(Session(opened), Feed(folder / "samples.bin", contract)))
    ranges = {
        name: (min(float(v[name].min()) for v in values), max(float(v[name].max()) for v in values))
        for name in values[0]
    }
    ranges |= {"in_float": tuple(1.2 * end for end in ranges["in_float"])} if "in_float" in ranges else {}
    encodings = Encodings.plain(model.graph, ranges | pixel_ranges(contract), float_nodes={"in_float_node"})
    candidate = Candidate(model, encodings)
    if coarse:
        candidate = candidate.with_weights({name: coarser(each) for name, each in encodings.weights.items()})
    save(folder, candidate, contract)
    names = ["model.onnx", "contract.json"] if as_source else ["model.onnx", "contract.json", "encodings.onnx"]
    files = ModelFiles({name: folder / name for name in names})
    lower(folder / "lowered", Lower(model=files, original=None, ends=None))
    return np.stack([each["y"] for each in values])
