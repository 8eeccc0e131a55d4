"""Segmentation and embedding, from the files to the report. The other tasks run with real models."""

import numpy as np
from PIL import Image

from kit import models


def test_segmentation_with_masks(colours):
    nodes, weights = [("Conv", "image w", "classes")], {"w": np.eye(3).reshape(3, 3, 1, 1)}
    models.save(
        models.graph(nodes, {"image": [1, 3, 32, 32]}, {"classes": [1, 3, 32, 32]}, weights), colours / "net.onnx"
    )
    (colours / "masks").mkdir()
    for number in range(12):
        Image.new("L", (40, 30), number % 3).save(colours / f"masks/{number:02}.png")
    colours.edit("classification", "segmentation").edit("labels.csv", "masks").doit("build")
    before = colours.results()["net", "onnx-int8"]
    assert before["metric"] == "miou" and before["value"] > 0.98

    Image.new("L", (40, 30), 1).save(colours / "masks/00.png")
    assert not any(task.startswith(("infer", "reference")) for task in colours.doit("build").built)
    assert colours.results()["net", "onnx-int8"]["value"] < 0.87


def test_an_inner_tensor_as_an_embedding(colours):
    colours.edit('"classification"', '"embedding"\noutputs = "flat"').doit("build")
    result = colours.results()["net", "onnx-int8"]
    assert (result["metric"], result["value"]) == ("recall1", 1) and result["details"]["agreement"]["value"] > 0.99
