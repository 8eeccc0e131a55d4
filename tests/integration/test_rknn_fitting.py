"""Getting round the failures of the real toolkit."""

import json

import numpy as np
import pytest

from kit import models
from kit.project import Project
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.header import describe
from toolchain.targets.rknn.workers.layers import read_table


def weights(*shape):
    return np.random.default_rng(shape).normal(0, np.prod(shape[1:]) ** -0.5, shape)


STEM = [("Conv", "image w1", "c1", {"pads": [1] * 4}), ("Relu", "c1", "r1")]
CONSTANTS = {"w1": weights(8, 3, 3, 3), "w2": weights(8, 8, 3, 3), "thin": weights(2, 8, 1, 1), "ten": [10]}
CONSTANTS |= {"each": weights(8, 1, 1, 1), "order": [3, 0, 7, 1, 2, 6, 5, 4], "everywhere": [], "twice": [1.0, 1, 2, 2]}
CONSTANTS |= {"one": [1.0], "frame": [0, 0, 1, 1] * 2}
EIGHTH = {"kernel_shape": [1, 1], "strides": [8, 8]}
WIDE = {"kernel_shape": [5, 5], "pads": [2] * 4}
LAST = ("Conv", "between w2", "y", {"pads": [1] * 4})
CAMERA = 'rknn.chips = "rv1106"'
GRAPHS = {  # nodes after the stem, the output's shape, and settings
    "top": ([("Conv", "r1 thin", "c2"), ("Flatten", "c2", "f"), ("TopK", "f ten", "y at")], [1, 10], ""),
    "sign": ([("Add", "r1 c1", "d"), ("Sign", "d", "between"), LAST], [1, 8, 32, 32], "gate.max_drop = 1"),
    "trusted": (
        [("Add", "r1 c1", "d"), ("Sign", "d", "between"), LAST],
        [1, 8, 32, 32],
        'gate.max_drop = 1\nrknn.cpu_operators = "Sign"',
    ),
    "mixed": (
        [("Conv", "r1 w2", "between", {"pads": [1] * 4}), LAST],
        [1, 8, 32, 32],
        'quantize.float_layers = "between_node"\nrknn.config = { custom_string = "lot 42" }',
    ),
    "fused": (
        [
            ("Conv", "r1 w2", "a", {"pads": [1] * 4}),
            ("Sigmoid", "a", "s"),
            ("Mul", "a s", "m"),
            ("Conv", "m each", "b", {"group": 8}),
            ("HardSwish", "b", "h"),
            ("Conv", "h w2", "c", {"pads": [1] * 4}),
            ("Add", "c m", "between"),
            LAST,
        ],
        [1, 8, 32, 32],
        "quantize.recover = false",
    ),
    "choice": (
        [("Conv", "r1 thin", "c2"), ("ArgMax", "c2", "at", {"axis": 1}), ("Cast", "at", "y", {"to": 1})],
        [1, 1, 32, 32],
        'quantize.float_layers = "c2_node"',
    ),
    "pooled": ([("MaxPool", "r1", "p", EIGHTH), ("MaxPool", "p", "y", WIDE)], [1, 8, 4, 4], ""),
    "padded": (
        [("Sub", "r1 one", "d"), ("Pad", "d frame", "p"), ("MaxPool", "p", "y", {"kernel_shape": [2, 2]})],
        [1, 8, 33, 33],
        "",
    ),
    "gathered": (
        [("Conv", "r1 each", "d", {"group": 8}), ("Gather", "d order", "between", {"axis": 1}), LAST],
        [1, 8, 32, 32],
        "quantize.rewrites = false",  # which would fold the Gather before the toolkit sees it
    ),
    "cubic": ([("Resize", "r1 everywhere twice", "between", {"mode": "cubic"}), LAST], [1, 8, 64, 64], ""),
    "misspelt": ([("Conv", "r1 thin", "y")], [1, 2, 32, 32], "rknn.config.optimisation_level = 2"),
    "every": ([("Conv", "r1 thin", "y")], [1, 2, 32, 32], f"rknn.chips = {list(CHIPS)}\nquantize.recover = false"),
    "columns": ([("Conv", "r1 thin", "c2"), ("Gather", "c2 order", "y", {"axis": 3})], [1, 2, 32, 8], CAMERA),
    "ratio": ([("Sigmoid", "r1", "s"), ("Div", "r1 s", "d"), ("Exp", "d", "y")], [1, 8, 32, 32], CAMERA),
    "reciprocal": ([("Sigmoid", "r1", "s"), ("Div", "one s", "y")], [1, 8, 32, 32], CAMERA),
    "wide": ([("Conv", "r1 thin", "y")], [1, 2, 32, 32], f'{CAMERA}\nrknn.precision = "int16"\nrknn.toolkit = "2.5.0"'),
    "half": ([("Conv", "r1 thin", "y")], [1, 2, 32, 32], 'rknn = { chips = "rv1106", precision = "float16" }'),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitting")
    project = Project(folder / "project", folder / "store").with_colours()
    project.write("models.toml", 'datasets.cal.source = "cal"\ndatasets.val.source = "val"\n')
    for name, (nodes, shape, settings) in GRAPHS.items():
        model = models.graph(STEM + nodes, {"image": [1, 3, 32, 32]}, {"y": shape}, CONSTANTS, 14)
        models.save(model, project / name)
        project.append(f'[models.{name}]\nsource = "{name}"\ncalibration = "cal"\nvalidation = "val"')
        project.append(f'targets = "rknn"\ninput.preset = "unit"\nquantize.effort = "fast"\n{settings}')
        if "precision" not in settings and "recover" not in settings:  # or float16 might be released
            project.append('rknn.precision = "int8"')
    return project, project.doit("build", ok=False)


def test_an_operator_that_the_board_lacks_moves_to_the_tail(built):
    project, outcome = built
    result = project.results()["top", "rknn-rk3588"]
    assert result["status"] == "passed" and result["compilation"]["host_nodes"] == ["y_node"]
    assert (project / "artifacts/top/rknn-rk3588/top.tail.onnx").exists() and "y_node (TopK)" in outcome.text


def test_or_fails_the_gate_by_name_unless_the_user_vouches_for_it(built):
    project, outcome = built
    reason = outcome.steps["validate:rknn:sign:rk3588"]["reason"]
    assert "not known to have Sign on the CPU" in reason and 'cut = ["d"]' in reason
    assert project.results()["trusted", "rknn-rk3588"]["status"] == "passed"


@pytest.mark.parametrize(
    ("name", "on_cpu", "on_host"),
    [("columns", [], ["y_node"]), ("ratio", ["Div:d_node", "Exp:y_node"], []), ("reciprocal", [], ["y_node"])],
)
def test_the_small_runtime_keeps_only_the_layers_that_it_runs(built, name, on_cpu, on_host):
    result = built[0].results()[name, "rknn-rv1106"]
    assert result["status"] == "passed"
    assert (result["cpu_layers"], result["compilation"]["host_nodes"]) == (on_cpu, on_host)


def test_int16_builds_with_the_later_toolkit(built):
    result = built[0].results()["wide", "rknn-rv1106"]
    assert (result["status"], result["precision"]) == ("passed", "int16")


def test_float_layers_and_options_reach_the_file(built):
    project, outcome = built
    result = project.results()["mixed", "rknn-rk3588"]
    assert [each for each in result["float_layers"] if each.startswith("Conv")] == ["Conv:between_node"]
    assert result["compilation"]["route"] == "hybrid" and not result["compilation"]["setbacks"]
    artifact = project.stored("compile:rknn:mixed:rk3588", "artifact.json")
    (native,) = (each["native"] for each in json.loads(artifact.read_text())["outputs"])
    assert np.float32(native["scale"]).tobytes() in (project / "artifacts/mixed/rknn-rk3588/mixed.rknn").read_bytes()
    assert min(result["estimates"].values()) > 0
    assert b"lot 42" in (project / "artifacts/mixed/rknn-rk3588/mixed.rknn").read_bytes()
    assert "refuses `config`" in (reason := outcome.steps["compile:rknn:misspelt:rk3588"]["reason"])
    assert "'optimization_level'" in reason


def test_the_simulator_rounds_where_the_quantizer_does(built):
    project = built[0]
    task = "compile:rknn:fused:rk3588"
    feed = Feed(
        project.stored("samples:fused:val", "samples.bin"), Contract.read(project.stored(task, "contract.json"))
    )
    session = Session(project.stored(task, "model.onnx"), optimize=False)
    ours = np.stack([session(each)["y"] for each in feed])
    simulated = np.stack([each["y"] for each in TensorFile(project.stored("infer:rknn:fused:rk3588", "outputs.bin"))])
    assert np.isclose(ours, simulated, atol=1e-5).mean() > 0.99
    compilation = project.results()["fused", "rknn-rk3588"]["compilation"]
    assert compilation["matched_tensors"] >= 9 and compilation["widened_tensors"] == 0


def test_the_log_ends_with_the_table_of_the_file_that_was_kept(built):
    project = built[0]
    log = (project / "artifacts/logs/compile/rknn/sign/rk3588.log").read_text()
    assert [str(layer) for layer in read_table(log).on_cpu] == project.results()["sign", "rknn-rk3588"]["cpu_layers"]
    assert log.rstrip().splitlines()[-1].startswith("D RKNN: [00:00:00.000] Total")


def test_a_choice_among_float_values_is_not_made_in_int8(built):
    compilation = built[0].results()["choice", "rknn-rk3588"]["compilation"]
    assert compilation["route"] == "qdq" and "reads 'c2' in int8" in compilation["setbacks"][0]


def test_rules_that_give_wrong_values_are_left_out(built):
    results = [built[0].results()[name, "rknn-rk3588"] for name in ("pooled", "padded", "gathered")]
    assert all(each["value"] > 0.97 and not each["warnings"] for each in results)
    assert [each["compilation"]["disabled_rules"] for each in results] == [[], [], ["fuse_conv_gather"]]


def test_a_node_that_crashes_every_route_is_named_with_a_cure_that_works(built, tmp_path):
    reason = built[1].steps["compile:rknn:cubic:rk3588"]["reason"]
    assert "cannot build the node 'between_node' (Resize)" in reason and 'It builds with cut = ["r1"]' in reason
    project = built[0].copy_to(tmp_path).edit('source = "cubic"', 'source = "cubic"\ncut = ["r1"]')
    project.doit("validate:rknn:cubic")


def test_every_chip_builds_in_its_first_precision(built):
    project, outcome = built
    for chip in CHIPS:
        result = project.results()["every", f"rknn-{chip}"]
        assert (result["status"], result["precision"]) == ("passed", "float16" if chip == "rk2118" else "int8")
        assert describe(project / f"artifacts/every/rknn-{chip}/every.rknn")["chips"] == [chip]
    assert "the rv1106 has no float16" in outcome.steps["compile:rknn:half:rv1106"]["reason"]
