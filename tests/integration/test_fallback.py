"""The ways out of a failed gate: printed, or tried in turn."""

import json
import re
import shutil
import tomllib

import numpy as np
import pytest
import tomlkit
from onnx import helper, numpy_helper

from kit import models
from kit.bundles import bundle_of, members
from kit.project import VALIDATING
from toolchain.sources.environments import BASE
from toolchain.targets.rknn.workers.layers import read_layers

NO_RECOVERY = "[models.net.quantize]\nrecover = false\n"
EXACTLY = 'def same(outputs, reference, label):\n    return float((outputs["logits"] == reference["logits"]).all())\n'


@pytest.fixture
def ruined(colours):
    """Plain int8 ruins it, and recovery would save it."""
    models.save(models.lopsided(), colours / "net.onnx")
    return colours.append(NO_RECOVERY)


@pytest.fixture
def hopeless(ruined):
    """The user's own tuning takes recovery's place, and accepts any loss."""
    tuning = '[models.net.quantize.tuning]\ndataset = "tune"\nabsolute = 1\n[datasets.tune]\nsource = "cal"\n'
    return ruined.edit(NO_RECOVERY, tuning)


def with_fallback(project):
    return project.edit('source = "net.onnx"', 'source = "net.onnx"\nfallback = true')


def attempts(result):
    return [(each["name"], each["failure"] is None) for each in result["fallback"]["attempts"]]


def last_layer_table(project):
    """How many layers it has, and which are in float."""
    layers = read_layers((project / "artifacts/logs/compile/rknn/net/rk3588.log").read_text())
    return len(layers), [str(layer) for layer in layers if layer.is_float]


def merged(tables, changes):
    return tables | {
        key: merged(tables.get(key, {}), value) if isinstance(value, dict) else value for key, value in changes.items()
    }


def test_each_set_of_lines_to_paste_passes_the_gate(ruined):
    text = ruined.doit("build", ok=False).text
    declared = tomllib.loads((ruined / "models.toml").read_text())
    ways = dict(re.findall(r"For (.+), set in models.toml:\n((?:\s+(?:\[.*\]|\w+ = .*)\n)+)", text))
    assert list(ways) == ["recovery", "float32"] and "`fallback = true`" in text
    for lines in ways.values():
        ruined.write("models.toml", tomlkit.dumps(merged(declared, tomllib.loads(lines)))).doit("build")


def test_turning_it_on_for_a_build_that_passes_runs_nothing(colours):
    colours.doit("build")
    outcome = with_fallback(colours).doit("build")
    assert not [task for task in outcome.built if not task.startswith(("describe", "bundle"))]
    assert "fallback" not in colours.results()["net", "onnx-int8"] and "fell back" not in outcome.text


def test_the_first_that_passes_is_released_and_every_output_says_so(ruined):
    outcome = with_fallback(ruined).doit("build")
    result = ruined.results()["net", "onnx-int8"]
    assert attempts(result) == [("as declared", False), ("recovery", True)] and result["value"] == 1
    assert "fell back to recovery, try 2" in outcome.text
    assert not [task for task in outcome.built if task.startswith("try:float32")]

    files = members(ruined)
    (entry,) = json.loads(files["manifest.json"])["models"]
    assert entry["validation"]["fallback"] == result["fallback"]
    pages = [
        (ruined / "artifacts/report.html").read_text(),
        *(v.decode() for k, v in files.items() if k.endswith(".md")),
    ]
    assert sum("2 builds were tried against the validation set" in page for page in pages) >= 2
    ruined.edgekiln("verify", str(bundle_of(ruined)))
    again = ruined.doit("build")
    assert again.having("fresh") == set(again.steps)
    assert "nothing would run" in ruined.edgekiln("why")


def assert_fell_back(project, variant, widest):
    result = project.results()["net", variant]
    assert attempts(result) == [("as declared", False), (widest, True)]
    assert (result["precision"], result["value"]) == (widest, 1) and project.bundles()
    return result


def test_float32_comes_last_on_a_cpu(hopeless):
    with_fallback(hopeless).doit("build")
    assert_fell_back(hopeless, "onnx-int8", "float32")
    (entry,) = json.loads(members(hopeless)["manifest.json"])["models"]
    assert list(entry["lineage"]["toolchains"]) == [BASE.name]  # the quantizer made only a try that failed


def test_float16_comes_last_on_an_npu_and_its_table_ends_the_log(hopeless):
    with_fallback(hopeless).edit('["onnx"]', '["rknn"]').doit("build")
    result = assert_fell_back(hopeless, "rknn-rk3588", "float16")
    assert result["fallback"]["attempts"][-1]["estimated_ms"] == result["estimated_ms"]
    assert last_layer_table(hopeless) == (result["layers"], result["float_layers"])

    shutil.rmtree(hopeless / "artifacts")
    assert not hopeless.doit("build").built
    assert last_layer_table(hopeless) == (result["layers"], result["float_layers"])

    # Without fallback, the int8 file comes back from the store.
    assert not hopeless.edit("fallback = true", "").doit("compile").built
    assert last_layer_table(hopeless)[1] != result["float_layers"]


def test_a_chip_without_float16_falls_back_to_int16(hopeless):
    with_fallback(hopeless).edit('["onnx"]', '["rknn"]').append('[targets.rknn]\nchips = ["rv1106"]').doit("build")
    result = hopeless.results()["net", "rknn-rv1106"]
    assert attempts(result) == [("as declared", False), ("int16", True)] and result["precision"] == "int16"


def test_when_every_try_fails_so_does_the_build(hopeless):
    with_fallback(hopeless).edit('["onnx"]', '["rknn"]').write("own.py", EXACTLY)
    text = hopeless.edit("fallback = true", 'fallback = true\nmetric = "own:same"').doit("build", ok=False).text
    assert "2 builds were tried against the validation set, and all failed: as declared, float16" in text
    assert hopeless.results()["net", "rknn-rk3588"]["precision"] == "int8" and not hopeless.bundles()


def test_a_gate_without_a_verdict_is_not_answered_with_more_float(colours):
    colours.write("labels.csv", "".join(f"{number:02}.bmp,{(number + 1) % 3}\n" for number in range(VALIDATING)))
    outcome = with_fallback(colours).doit("build", ok=False)
    assert "no verdict" in outcome.text and not [task for task in outcome.built if task.startswith("try")]


def with_one_more_layer(model):
    """In float, that layer and its conversion cost more than int8 saves on so small a model."""
    model.graph.node[-1].output[0] = "early"
    model.graph.initializer.append(numpy_helper.from_array(np.float32(np.eye(3) + 0.1), "mixing"))
    model.graph.node.extend([helper.make_node("Tanh", ["early"], ["bent"], "bend")])
    model.graph.node.extend([helper.make_node("Gemm", ["bent", "mixing"], ["logits"], "last")])
    return model


def test_float16_is_released_where_int8_saves_too_little_unless_it_overflows(colours):
    models.save(with_one_more_layer(models.classifier()), colours / "net.onnx")
    colours.edit('["onnx"]', '["rknn"]\nquantize.effort = "fast"')
    colours.edit("quantize.effort", 'quantize.float_layers = ["last"]\nquantize.effort').doit("build")
    result = colours.results()["net", "rknn-rk3588"]
    assert (result["precision"], result["point"], result["warnings"]) == ("float16", "float16", [])
    assert last_layer_table(colours) == (result["layers"], result["float_layers"])
    assert colours.bundles() == ["colours-1.0-rknn-rk3588.tar.gz"]

    model = with_one_more_layer(models.classifier())
    for weights in model.graph.initializer:  # the same function, with values between that float16 cannot hold
        factor = {"w1": 1e6, "b1": 1e6, "w3": 1e-6}.get(weights.name, 1)
        weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) * np.float32(factor), weights.name))
    models.save(model, colours / "net.onnx")
    colours.doit("validate")
    result = colours.results()["net", "rknn-rk3588"]
    assert (result["status"], result["precision"]) == ("passed", "int8")
    assert any(warning.startswith("net cannot be float16. Values reach") for warning in result["warnings"])
    assert last_layer_table(colours) == (result["layers"], result["float_layers"])
