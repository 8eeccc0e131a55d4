"""The last remedy, in the real PyTorch."""

import json
import subprocess

import numpy as np
import pytest

from kit import models
from kit.generator import trial
from kit.project import REPOSITORY, Project, python_of
from toolchain.quantize.nodes import LEARNING

SHIPPED = "artifacts/net/onnx-int8/net.onnx"
# These hold PyTorch and its libraries to the kernels of a CPU without AVX, whose sums round differently.
OLDER_CPU = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_ENABLE_INSTRUCTIONS": "SSE4_2"}


def said_by(module, *arguments, **variables):
    command = [python_of(LEARNING), "-m", module, *arguments]
    variables["PYTHONPATH"] = f"{REPOSITORY}:{REPOSITORY / 'tests'}"
    return json.loads(subprocess.check_output(command, env=variables))


def badly_rounded(activation="Relu"):
    """Each colour reaches its class through many small weights, which all round to zero beside one large one."""
    first = np.zeros((4, 3, 1, 1))
    second = np.zeros((3, 4, 5, 5))
    first[:3, :, 0, 0] = np.eye(3)
    second[:, :3] = 0.0035 * np.eye(3)[..., None, None]
    second[:, 3, 0, 0] = 1
    nodes = [("Conv", "image first", "copied"), (activation, "copied", "active"), ("Conv", "active second", "mixed")]
    nodes += [("GlobalAveragePool", "mixed", "pooled"), ("Flatten", "pooled", "flat"), ("Gemm", "flat last", "logits")]
    constants = {"first": first, "second": second, "last": 100 * np.eye(3)}
    return models.graph(nodes, {"image": [1, 3, 32, 32]}, {"logits": [1, 3]}, constants)


def test_learning_saves_what_no_cheap_remedy_can_and_gives_the_same_bytes_again(colours, tmp_path):
    models.save(badly_rounded(), colours / "net.onnx")
    colours.append('[targets.onnx]\nall_int8 = true\n[models.net.quantize]\neffort = "fast"').doit("build", ok=False)
    colours.edit('effort = "fast"', "").doit("build")
    result = colours.results()["net", "onnx-int8"]
    *_, last = result["recovery"]["remedies"]
    assert (last["remedy"], last["kept"], result["value"]) == ("learning from the float model", True, 1)

    learned = (colours / SHIPPED).read_bytes()
    elsewhere = Project(colours.root, tmp_path / "other-store").without_replays()
    (colours / "val/00.bmp").unlink()  # which learning never sees
    elsewhere.edit("00.bmp,0\n", "", "labels.csv").doit("clean")
    assert "learn:net/all-int8" in elsewhere.doit("compile").built
    assert (colours / SHIPPED).read_bytes() == learned


def test_a_graph_out_of_reach_keeps_what_it_had_and_says_why(colours):
    models.save(badly_rounded("Softsign"), colours / "net.onnx")
    colours.append("[targets.onnx]\nall_int8 = true").doit("build", ok=False)
    reason = colours.results()["net", "onnx-int8"]["recovery"]["not_learned"]
    assert reason == "active_node is a Softsign, which learning cannot differentiate"


@pytest.mark.parametrize("kernels", [{}, OLDER_CPU], ids=["this CPU", "an older CPU"])
def test_uneven_channels_behind_a_closed_gate_are_learned_in_every_kind_of_scheme(kernels):
    for case, result in said_by("kit.learn_uneven", **kernels).items():
        assert result["after"] < min(0.1, result["before"] / 3), case
        assert result["same_layers"], case


@pytest.mark.thorough
def test_uneven_channels_of_convolutions_along_one_axis_are_learned():
    errors = said_by("kit.learn_sequences")
    assert errors["after"] < errors["before"] / 3


def test_pytorch_computes_what_onnxruntime_does_on_generated_graphs(project):
    seeds = range(30)
    trial.write_project(project.root, seeds, ["onnx"])
    project.doit("import")
    files = [project.stored(f"import:seed{seed}", "model.onnx") for seed in seeds]
    assert set(said_by("kit.verify_programs", *files)) <= {None, "the outputs are the same for every sample"}
