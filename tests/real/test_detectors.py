"""Real detectors of families other than YOLO."""

import pytest

NANODET = """
[datasets]
calibration = {{ source = "{corpus}/coco/calibration" }}
validation = {{ source = "{corpus}/coco/validation/images", labels = "{corpus}/coco/validation/labels" }}

[models.net]
source = "{corpus}/models/nanodet_m.onnx"
task = "detection"
input.preset = "nanodet"
calibration = "calibration"
validation = "validation"
targets = ["rknn"]
"""


@pytest.mark.thorough
def test_nanodet_keeps_its_map_with_default_settings(project, corpus):
    project.write("models.toml", NANODET.format(corpus=corpus)).doit("validate")
    (result,) = project.results().values()
    assert result["reference"] == pytest.approx(0.29, abs=0.005)
    assert result["value"] >= result["reference"] - 0.01
