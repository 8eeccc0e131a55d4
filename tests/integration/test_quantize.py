import hashlib
import platform
import shutil
from collections import Counter

import onnx
import pytest
from PIL import Image

from kit import models
from kit.bundles import manifest_of
from kit.project import Project, python_of
from toolchain.onnx_graph.index import Index
from toolchain.quantize.nodes import NEURAL_COMPRESSOR
from toolchain.sources.environments import BASE

SHIPPED = "artifacts/net/onnx-int8/net.onnx"


def test_qoperator_form_comes_from_the_same_calibration(colours):
    colours.doit("build")
    outcome = colours.append('[targets.onnx]\nformat = "qoperator"').doit("build")
    assert "quantize:net" in outcome.having("fresh")
    operators = Counter(node.op_type for node in onnx.load(colours / SHIPPED).graph.node)
    assert (operators["QLinearConv"], operators["QGemm"], operators["Conv"]) == (2, 1, 0)
    assert colours.results()["net", "onnx-int8"]["value"] == 1


@pytest.mark.thorough
def test_calibration_methods_differ(colours):
    models.save(models.classifier((1, 3, 128, 128)), colours / "net.onnx")
    image = Image.open(colours / "cal/00.bmp").resize((128, 128))
    image.putpixel((9, 9), (255, 255, 255))  # one outlier
    image.save(colours / "cal/00.bmp")
    colours.edit('preset = "unit"', "scale = 0.01").append('[models.net.quantize]\nrecover = false\nmethod = "minmax"')
    scales = {}
    for old, method in (("minmax", "minmax"), ("minmax", "percentile"), ("percentile", "kl")):
        colours.edit(old, method).doit("build")
        scales[method] = Index(onnx.load(colours / SHIPPED).graph).constant("relu1/scale").item()
        assert colours.results()["net", "onnx-int8"]["value"] == 1
    assert scales["minmax"] > scales["percentile"] and scales["minmax"] >= scales["kl"] != scales["percentile"]


def test_tuning_leaves_layers_in_float_until_its_criterion_is_met(colours):
    shutil.copytree(colours / "cal", colours / "tune")
    models.save(models.lopsided(), colours / "net.onnx")
    colours.append('[datasets.tune]\nsource = "tune"\n[models.net.gate]\nmax_float_share = 1')
    colours.append('[models.net.quantize.tuning]\ndataset = "tune"\nabsolute = 0.05\nmax_trials = 1')
    assert "Tuning did not meet its criterion in 1 trials" in colours.doit("build", ok=False).text
    assert "tuned in" in colours.edit("max_trials = 1", "max_trials = 12").doit("build").text
    result = colours.results()["net", "onnx-int8"]
    assert result["value"] == 1 and 0 < result["float_mac_share"] <= 0.2
    text = colours.append("[models.net.quantize]\nfloat_budget = 0").doit("quantize", ok=False).text
    assert "would leave over 0% in float" in text


def test_a_misspelt_float_layer(colours):
    text = colours.append('[models.net.quantize]\nfloat_layers = ["conv1_nod"]').doit("quantize", ok=False).text
    assert "Did you mean 'conv1_node'?" in text


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86-64"
)
@pytest.mark.thorough
@pytest.mark.parametrize("weight_bits", [8, 7])
def test_another_cpu_gives_the_same_model_and_the_same_int8_outputs(colours, tmp_path, weight_bits):
    """Haswell has AVX2 without VNNI, where uint8 x int8 products can saturate.

    Only a model that need not learn is promised the same bytes. test_learning.py learns with another CPU's kernels.
    """
    models.save(models.lopsided("SiLU"), colours / "net.onnx")  # so that recovery has work to do
    colours.append(f"[targets.onnx]\nweight_bits = {weight_bits}")
    emulated = Project(colours.root, tmp_path / "other-store").without_replays()
    for environment in (BASE, NEURAL_COMPRESSOR):
        wrapper = tmp_path / environment.name
        # qemu 7 crashes in numpy's AVX2 kernels.
        plain_numpy = "export NPY_DISABLE_CPU_FEATURES=AVX2" if environment is NEURAL_COMPRESSOR else ""
        wrapper.write_text(
            f'#!/bin/sh\n{plain_numpy}\nexec {shutil.which("qemu-x86_64")} -cpu Haswell {python_of(environment)} "$@"\n'
        )
        wrapper.chmod(0o755)
        emulated.variables[environment.variable] = str(wrapper)

    def digests(project):
        project.doit("infer")
        stored = {
            path.read_bytes() for path in project.store.rglob("blobs/*/*") if b'["logits"]' in path.read_bytes()[:30]
        }
        return hashlib.sha256((project / SHIPPED).read_bytes()).hexdigest(), stored

    assert digests(emulated) == digests(colours)


def test_int8_needs_no_session_option_and_symmetric_keeps_its_zero_points(colours):
    def stored_types():
        return {each.data_type for each in onnx.load(colours / SHIPPED).graph.initializer}

    colours.doit("build")
    assert manifest_of(colours)["models"][0]["runtime"]["session_config"] == {}
    assert onnx.TensorProto.INT8 not in stored_types()
    colours.append("[models.net.quantize]\nsymmetric = true").doit("compile")
    assert onnx.TensorProto.UINT8 not in stored_types()
