"""Every source format, saved by the real framework. An import that succeeds has matched that framework's numbers."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from kit.project import REPOSITORY, RKNN_INT8, colour_image, python_of
from toolchain.sources.environments import TENSORFLOW, TORCH

MAKE_TORCH_MODELS = """
import torch, transformers
torch.manual_seed(0)
from torch import nn
net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten())
torch.jit.script(net).save("script.pt")
torch.save(net, "whole.pt")
torch.save(net.state_dict(), "checkpoint.pt")
config = transformers.ViTConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32)
for name, safe in (("vit", True), ("pickled_vit", False)):
    transformers.ViTForImageClassification(config).save_pretrained(name, safe_serialization=safe)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(name)
transformers.ViTForImageClassification(config).save_pretrained("deit")
transformers.DeiTImageProcessor(size=40, crop_size=32).save_pretrained("deit")

class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1))

    def forward(self, image):
        return self.total.add_(image.mean())

torch.jit.trace(Accumulator(), torch.zeros(1, 3, 8, 8), check_trace=False).save("stateful.pt")
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    script = Path(__file__).parents[1] / "kit/make_tensorflow_models.py"
    subprocess.run([python_of(TENSORFLOW), "-P", script], cwd=folder, check=True)
    subprocess.run([python_of(TORCH), "-c", MAKE_TORCH_MODELS], cwd=folder, check=True)
    return folder


def names(tensors):
    return [each["name"] for each in tensors]


@pytest.mark.parametrize(
    ("file", "kind", "outputs"),
    [
        ("keras2.h5", "keras", ["zebra", "ant"]),
        ("keras2.keras", "keras", ["zebra", "ant"]),
        ("keras3.h5", "keras", ["zebra", "ant"]),
        ("saved/saved_model.pb", "saved_model", ["output_0", "output_1"]),
        ("float.tflite", "tflite", ["StatefulPartitionedCall:0", "StatefulPartitionedCall:1"]),
        ("frozen.pb", "frozen", ["head/probabilities"]),
    ],
)
def test_tensorflow_formats(project, saved, file, kind, outputs):
    facts = project.inspect(saved / file)
    assert (facts["format"], facts["inputs"][0]["source_shape"], facts["quantized"]) == (kind, [1, 32, 32, 3], False)
    assert sorted(names(facts["outputs"])) == sorted(outputs)
    assert "Transpose" not in facts["operators"]


def test_a_keras_file_with_an_open_size_and_two_outputs_for_rknn(colours, saved):
    colours.edit("net.onnx", str(saved / "keras3.keras")).edit('["onnx"]', RKNN_INT8)
    colours.edit('task = "classification"\n', "").edit('labels = "labels.csv"\n', "")
    colours.edit('"cal"\nvalidation = "val"', '"val"\nvalidation = "cal"')  # the brighter images set the ranges
    for number in range(12, 18):  # enough to decide the gate
        colour_image(number % 3, number).save(colours / f"cal/{number}.bmp")
    colours.edit("[models.net.input]", 'quantize.effort = "fast"\n\n[models.net.input]')
    assert "leaves the size of its input 'image' open" in colours.doit("build", ok=False).text
    colours.append("size = { width = 64, height = 32 }").doit("build")
    assert colours.results()["net", "rknn-rk3588"]["value"] > 0.95
    compiled = colours.inspect("artifacts/net/rknn-rk3588/net.rknn")
    assert (compiled["inputs"][0]["shape"], names(compiled["outputs"])) == ([1, 3, 32, 64], ["zebra", "ant"])


def test_a_quantization_aware_graph_in_an_archive_keeps_its_scales(colours, saved):
    colours.edit(
        '"net.onnx"', f'"{saved}/aware.tgz#aware/aware_frozen.pb"\ninputs = "input"\noutputs = "head/probabilities"'
    )
    outcome = colours.edit('calibration = "cal"\n', "").edit('["onnx"]', '["onnx", "rknn"]').doit("build")
    assert "its own scales, 100.0% of multiply-adds in int8" in outcome.text
    result = colours.results()["net", "rknn-rk3588"]
    assert (result["reference"], result["value"], result["float_mac_share"]) == (1, 1, 0)
    shipped = onnx.load(colours / "artifacts/net/onnx-int8/net.onnx")
    scalars = [onnx.numpy_helper.to_array(each) for each in shipped.graph.initializer if not each.dims]
    assert any(np.isclose(value, 2.55 / 255) for value in scalars)
    weights = [onnx.numpy_helper.to_array(each) for each in shipped.graph.initializer if len(each.dims) == 4]
    assert [(each.dtype, each.min(), each.max()) for each in weights] == [(np.uint8, 1, 255)] * 2  # as trained


def test_an_ssd_is_cut_before_its_post_processing(colours, saved):
    colours.edit("net.onnx", str(saved / "ssd.tflite")).edit('"classification"', '"detection"\ndecoder = "ssd"')
    colours.edit('labels = "labels.csv"\n', "").edit('["onnx"]', RKNN_INT8).doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert result["status"] == "passed" and "net/rknn-rk3588/net.tail.onnx" in result["files"]


@pytest.mark.thorough
def test_keras_applications(project, saved, tmp_path):
    project.write(
        "models.toml",
        '[datasets.d]\nsource = "."\n[models.m]\nsource = "keras://MobileNet?alpha=0.25"\ncalibration = "d"',
    )
    project.doit("identify")  # finds the published weights' address, and stops short of fetching them
    (located,) = (json.loads(path.read_text()) for path in project.store.rglob("blobs/*/*"))
    assert located["url"].startswith("https://") and located["url"].endswith("mobilenet_2_5_224_tf.h5")

    facts = project.inspect(f"keras://MobileNet?alpha=0.25&weights={saved}/mobilenet.weights.h5")
    assert facts["preprocessing"] == {"color": "rgb", "scale": 1, "mean": [127.5] * 3, "std": [127.5] * 3}
    assert (facts["task"], facts["outputs"][0]["shape"]) == ("classification", [1, 1000])


def test_torchscript_and_transformers(project, saved):
    text = project.edgekiln("inspect", str(saved / "script.pt"), "--trust", "--json")
    facts = json.loads(text[text.index("{\n") :])
    assert (facts["format"], facts["inputs"][0]["declared"], facts["outputs"][0]["shape"]) == (
        "torchscript",
        None,
        [1, 4],
    )
    facts = project.inspect(saved / "vit")
    assert (facts["format"], facts["task"], facts["inputs"][0]["shape"]) == (
        "transformers",
        "classification",
        [1, 3, 32, 32],
    )
    assert facts["preprocessing"].items() >= {"resize": "stretch", "mean": [0.5] * 3, "scale": 1 / 255}.items()


@pytest.mark.thorough
def test_a_transformer_builds_for_rknn_with_its_attention_in_float(colours, saved):
    colours.edit("net.onnx", str(saved / "vit")).edit('labels = "labels.csv"\n', "").edit('["onnx"]', RKNN_INT8)
    colours.edit('task = "classification"\n', "").edit('preset = "unit"', "").doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert 0 < result["float_mac_share"] < 0.2 and any("Attention" in layer for layer in result["float_layers"])


@pytest.mark.parametrize("file", ["whole.pt", "pickled_vit", "lambda.h5"])
def test_code_runs_only_when_trusted(project, saved, file):
    assert "trust = true" in project.edgekiln("inspect", str(saved / file), ok=False)
    assert "output" in project.edgekiln("inspect", str(saved / file), "--trust")


@pytest.mark.parametrize("file", ["checkpoint.pt", "only.weights.h5"])
def test_weights_alone_are_refused(project, saved, file):
    assert "weights without a" in project.edgekiln("inspect", str(saved / file), "--trust", ok=False)


@pytest.mark.parametrize(
    ("file", "initial"), [("stateful.keras", None), ("stateful_saved", [0, 1, 2]), ("stateful.tflite", [0, 1, 2])]
)
def test_a_variable_becomes_state_with_its_first_value(project, saved, file, initial):
    facts = project.inspect(saved / file)
    _, variable = facts["inputs"]
    _, following = facts["outputs"]
    assert variable["state"]["output"] == following["name"]
    assert variable["state"].get("initial") == initial
    assert variable["shape"] == following["shape"] == [1, 3]
    assert "Loop" not in facts["operators"]


def test_a_pytorch_model_that_keeps_state_is_refused(project, saved):
    text = " ".join(project.edgekiln("inspect", str(saved / "stateful.pt"), "--trust", ok=False).split())
    assert "keeps state" in text and "another answer" in text


@pytest.mark.thorough
def test_a_saved_model_that_writes_a_file_needs_trust(project, saved):
    text = project.edgekiln("inspect", str(saved / "writing_saved"), ok=False)
    assert "WriteFile" in text and "trust = true" in text


@pytest.mark.thorough
def test_a_processor_that_cannot_be_matched_needs_a_resize(colours, saved):
    colours.edit("net.onnx", str(saved / "deit"))
    assert "DeiTImageProcessor of net prepares a picture" in colours.doit("import", ok=False).text
    colours.edit('preset = "unit"', 'resize = "crop"').doit("import")


def test_image_processors_are_matched_by_running_them():
    script = REPOSITORY / "tests/kit/compare_image_processors.py"
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    done = subprocess.run([python_of(TORCH), "-P", script], env=environment, capture_output=True, check=True)
    errors = json.loads(done.stdout)
    assert {name for name, error in errors.items() if error is None} == {"DeiT", "Beit"}
    assert max(filter(None, errors.values())) < 0.01, errors
