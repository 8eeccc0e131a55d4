"""The least that int8 must keep of two networks that plain calibration ruins.

Plain int8 gives MobileNetV3-small under 2% of top-1, and YOLOX-Nano under 14 mAP. Each floor is about a point below
what the quantizer reaches, which is the chance in a validation set of this size.
"""

import pytest

MOBILENET = """
[datasets]
calibration = {{ source = "{corpus}/imagenet/calibration" }}
validation = {{ source = "{corpus}/imagenet/validation", labels = "{corpus}/imagenet/validation.csv" }}

[models.net]
source = "hf://timm/mobilenetv3_small_100.lamb_in1k"
task = "classification"
calibration = "calibration"
validation = "validation"
targets = ["litert"]
gate.max_drop = 0.035
"""
YOLOX = """
[datasets]
calibration = {{ source = "{corpus}/coco/calibration" }}
validation = {{ source = "{corpus}/coco/validation/images", labels = "{corpus}/coco/validation/labels" }}

[models.net]
source = "{corpus}/models/yolox_nano.onnx"
task = "detection"
decoder = "yolox"
input.preset = "yolox"
calibration = "calibration"
validation = "validation"
targets = ["rknn"]
rknn.precision = "int8"
"""


def test_a_mobile_network_keeps_its_top1_with_every_layer_in_int8(project, corpus):
    project.write("models.toml", MOBILENET.format(corpus=corpus)).doit("validate")
    (result,) = project.results().values()
    assert result["reference"] == pytest.approx(0.788, abs=0.005)
    assert result["value"] >= 0.76
    assert result["precision"] == "int8"
    assert result["float_mac_share"] == 0


@pytest.mark.thorough
def test_a_mobile_detector_keeps_its_map_in_rockchips_simulator(project, corpus):
    project.write("models.toml", YOLOX.format(corpus=corpus)).doit("validate")
    (result,) = project.results().values()
    assert result["reference"] == pytest.approx(0.338, abs=0.005)
    assert result["value"] >= 0.32
    assert result["precision"] == "int8"
    assert result["float_mac_share"] <= 0.2
