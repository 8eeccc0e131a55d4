"""Real models through the real tools. Reference figures were measured with other code."""

import shutil

import numpy as np
import pytest

from kit.project import REPOSITORY, Project

DATASETS = """
[datasets]
imagenet = {{ source = "{0}/imagenet/calibration" }}
imagenet-val = {{ source = "{0}/imagenet/validation", labels = "{0}/imagenet/validation.csv" }}
imagenet-1001 = {{ source = "{0}/imagenet/validation", labels = "{0}/imagenet/validation.csv", label_offset = 1 }}
coco = {{ source = "{0}/coco/calibration" }}
coco-val = {{ source = "{0}/coco/validation/images", labels = "{0}/coco/validation/labels" }}
speech = {{ source = "speech.npy" }}

[models.net]
targets = ["rknn"]
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def real(tmp_path, store, corpus):
    return Project(tmp_path, store).write("models.toml", DATASETS.format(corpus))


@pytest.mark.parametrize(
    "example", [".", *(f"examples/{path.name}" for path in sorted(REPOSITORY.glob("examples/*/")))]
)
def test_examples(tmp_path, store, example):
    for name in ("calibration", "examples"):
        shutil.copytree(REPOSITORY / name, tmp_path / name, ignore=shutil.ignore_patterns("artifacts"))
    for name in ("models.toml", "models.lock"):
        shutil.copy(REPOSITORY / name, tmp_path)
    project = Project(tmp_path / example, store)
    project.doit("build")
    assert len(project.bundles()) == len(project.results()) > 0
    assert (project / "models.lock").read_text() == (REPOSITORY / example / "models.lock").read_text()
    assert project.doit("validate").built == set()


def test_resnet18_keeps_its_accuracy_in_the_simulator(real):
    real.append('source = "hf://timm/resnet18.a1_in1k"\ntask = "classification"\ncalibration = "imagenet"')
    real.append('validation = "imagenet-val"\ninput = { interpolation = "bilinear", crop_fraction = 0.875 }').doit(
        "build"
    )
    result = real.results()["net", "rknn-rk3588"]
    assert result["reference"] == pytest.approx(0.792, abs=0.005)
    assert result["value"] >= result["reference"] - 0.015 and result["float_layers"] == []


def test_yolox(real, corpus):
    real.append(
        f'source = "{corpus}/models/yolox_nano.onnx"\ntask = "detection"\ndecoder = "yolox"\ncalibration = "coco"'
    )
    real.append('validation = "coco-val"\ninput = { color = "bgr", resize = "letterbox" }')
    real.doit("build")
    result = real.results()["net", "rknn-rk3588"]
    assert result["reference"] == pytest.approx(0.336, abs=0.01)
    assert result["value"] >= result["reference"] - 0.015 and result["float_mac_share"] <= 0.2
    assert not [layer for layer in result["cpu_layers"] if not layer.startswith("Reshape")]


def test_a_palm_detector_whose_heads_share_a_tensor_with_a_resize(real):
    real.append('source = "pypi://mediapipe==0.10.14/mediapipe/modules/palm_detection/palm_detection_lite.tflite"')
    outcome = real.append('calibration = "coco"\ninput.preset = "unit"\nquantize.recover = false').doit("compile")
    assert ", 0 in float" in outcome.text


def test_a_quantized_mobilenet_needs_no_calibration(real, corpus):
    real.append(f'source = "{corpus}/models/mobilenet_v2_1.0_224_quant.tflite"\ntask = "classification"')
    real.append('validation = "imagenet-1001"\ninput = { resize = "crop" }').doit("build")
    result = real.results()["net", "rknn-rk3588"]
    assert [result["reference"], result["value"]] == pytest.approx([0.874] * 2, abs=0.015)


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("vww_96.h5", 'calibration = "coco"\ninput = { preset = "unit" }'),
        ("vww_96_float.tflite", 'calibration = "coco"\ninput = { preset = "unit" }'),
        ("resnet8_cifar10.h5", 'calibration = "imagenet"'),
        ("kws_saved_model", 'calibration = "speech"'),
    ],
)
def test_small_tensorflow_models(real, corpus, file, settings):
    np.save(real / "speech.npy", np.random.default_rng(0).normal(0, 5, (90, 49, 10)))
    real.append(f'source = "{corpus}/models/{file}"\ntask = "classification"\n{settings}').doit("build")
    assert real.results()["net", "rknn-rk3588"]["float_mac_share"] == 0
