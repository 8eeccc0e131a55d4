"""With stand-ins for mx_nc and for the SDK's runtime and simulator."""

import json
import subprocess

import numpy as np
import pytest

from kit import models, sshd
from kit.project import Project
from kit.standins import StandIn
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.engine.files import files_in
from toolchain.engine.sandbox import can_cut_network
from toolchain.errors import BuildError
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract, Input, Output
from toolchain.targets.memryx.requests import Compile, ModelSettings, Simulate
from toolchain.targets.memryx.target import PER_MODEL, SIMULATOR_CODE, MemryxOptions
from toolchain.targets.memryx.workers.compiler import compile_models
from toolchain.targets.memryx.workers.simulation import simulate

SHAPE = [1, 3, 8, 8]  # within the model, height, width and channels are all 8, so only the values tell a wrong layout
SAMPLES = np.random.default_rng(0).random((3, *SHAPE), np.float32)
BOTH_ENDS = {"cut_inputs": "relu1_node", "cut_outputs": "sum_node"}
DRIVER = """
import json, sys, pathlib, numpy as np
from toolchain.board.overlap import overlapped
from toolchain.targets.memryx.runtime import Runtime
samples, found = [[each] for each in np.load("samples.npy")], []
folders = map(pathlib.Path, sys.argv[1:])
runtimes = [Runtime(each / "dist", json.loads((each / "artifact.json").read_text())) for each in folders]
for runtime in runtimes:
    found += [[each[0] for each in overlapped(runtime.run, samples, runtime.in_flight)]]
    found += [[each[0] for each in runtime.stream(iter(samples))]]
np.save("found.npy", found)
"""


def expected(seed=0):
    return np.array([Session(models.classifier(SHAPE, seed=seed))({"image": each})["logits"] for each in SAMPLES])


@pytest.fixture
def sdk(tmp_path):
    return StandIn(tmp_path / "sdk", "mx_nc")


@pytest.fixture
def compile_nets(out, sdk, tmp_path):
    def run(names=("postbox",), **settings):
        for seed, name in enumerate(names):
            folder = models.save(models.classifier(SHAPE, seed=seed), tmp_path / "models" / name / "model.onnx").parent
            contract = Contract([Input("image", SHAPE, "float32", False)], [Output("logits", [1, 3], "float32")])
            contract.write(folder / "contract.json")
        options = MemryxOptions(**settings).model_dump(exclude={"optional", "compiler", "groups", "allow_network"})
        own = [ModelSettings(**{key: options.pop(key) for key in PER_MODEL})] * len(names)
        tool = {"command": (str(sdk.path),), "version": "2.1.0"}
        compile_models(out, Compile(models=files_in(tmp_path / "models"), names=names, own=own, **tool, **options))
        return [json.loads(path.read_text()) for path in sorted(out.rglob("artifact.json"))]

    return run


def test_a_plain_compilation_despite_the_failed_upload(compile_nets, sdk, out, warnings):
    (artifact,) = compile_nets(chips=2, effort="HARD", weight_bits=16, layer_bits={"conv1": 4}, extensions="Yolov10")
    (call,) = sdk.calls
    assert " ".join(call["words"]) == (
        "-m source/net0.onnx --dfp_fname program.dfp -c 2 --effort hard -v "
        "--weight_bits_table source/bits.json --extensions Yolov10 --sim_dfp"
    )
    assert call["bits"] == {"__DEFAULT__": 16, "conv1": 4}
    assert (artifact["runtime"]["chips"], artifact["estimated_fps"], artifact["accelerated_mac_share"]) == (
        2,
        1773.5,
        1,
    )
    assert list(files_in(out / "dist")) == ["postbox.dfp"] and warnings == []


def test_the_fewest_chips_are_those_of_a_module(compile_nets, sdk, warnings):
    (artifact,) = compile_nets(chips=0)  # the model fits one chip
    assert [call["words"][call["words"].index("-c") + 1] for call in sdk.calls] == ["0", "2"]
    assert artifact["runtime"]["chips"] == 2
    assert warnings == []


def test_a_dfp_for_another_number_of_chips_is_refused(compile_nets):
    with pytest.raises(BuildError, match="asked for 4 chips, but its DFP is for 3"):
        compile_nets(arguments=["-c", "3"])


def test_autocrop_comes_after_a_plain_failure_and_in_a_clean_folder(compile_nets, sdk, out, warnings):
    sdk.behave(unsupported="GlobalAveragePool")
    (artifact,) = compile_nets()
    assert [("--autocrop" in call["words"], call["found"]) for call in sdk.calls] == [(False, []), (True, [])]
    assert list(files_in(out / "dist")) == ["postbox.dfp", "postbox_post.onnx"]
    assert artifact["cpu_layers"] == ["pooled_node", "flat_node", "logits_node"]
    assert "only with autocrop" in warnings[0] and "GlobalAveragePool ('pooled_node')" in warnings[0]


FULL = "memryx.errors.ResourceError: Need more weight memory. Please try using more chips (-c , --num_chips)."


@pytest.mark.parametrize(
    ("behaviour", "settings", "message", "attempts"),
    [
        ({"unsupported": "Add"}, {"autocrop": False}, r"Add \('sum_node'\) with config: \{'a': 1, 'b': 2\} is not", 1),
        ({"status": 1, "says": FULL}, {}, "Need more weight memory.\nThe model does not fit", 2),
        ({"status": 1, "stub": True}, {"autocrop": True}, "exited with status 1", 1),
        ({"status": 0, "stub": True}, {}, "its DFP is not sound", 1),
        ({"status": 0}, {}, "wrote no DFP", 1),
        ({"crashes": True}, {}, "signal 11", 1),
        ({"old": True}, {"weight_bits": "auto"}, "needs the flag --exp_auto_dp", 0),
    ],
)
def test_a_failure_is_explained(compile_nets, sdk, out, behaviour, settings, message, attempts):
    sdk.behave(**behaviour)
    with pytest.raises(BuildError, match=message):
        compile_nets(**settings)
    assert len(sdk.calls) == attempts and files_in(out) == {}


@pytest.mark.parametrize("sdks", [{}, {"old": True}, {"old": True, "old_runtime": True}], ids=str)
def test_a_group_runs_in_both_modes_and_layouts_with_its_host_parts(compile_nets, sdk, out, sdks):
    sdk.behave(**sdks)
    first, second = compile_nets(("a", "b"), **BOTH_ENDS)
    assert first["holds"] == ["a", "b"] and (second["host_pre"], second["host_post"]) == ("b_pre.onnx", "b_post.onnx")
    np.save("samples.npy", SAMPLES)
    subprocess.run([sdk.folder / "python", "-c", DRIVER, out / "a", out / "b"], check=True)
    assert np.load("found.npy") == pytest.approx(np.array([expected(seed) for seed in (0, 0, 1, 1)]), abs=1e-5)
    assert sdk.calls[1:] == ["SyncAccl", "AsyncAccl"] * 2


def test_two_dfps_take_turns_on_one_module(compile_nets, sdk, out):
    compile_nets(("a", "b"))
    with (out / "b/dist/a+b.dfp").open("ab") as file:
        file.write(b" ")
    np.save("samples.npy", SAMPLES)
    threads = "found = list(ThreadPoolExecutor(2).map(lambda one: [one.run(each)[0] for each in samples], runtimes))"
    script = (
        DRIVER.partition("for runtime in")[0] + f"from concurrent.futures import *\n{threads}\nnp.save('found', found)"
    )
    subprocess.run([sdk.folder / "python", "-c", script, out / "a", out / "b"], check=True)
    assert np.load("found.npy") == pytest.approx(np.array([expected(0), expected(1)]), abs=1e-5)


@pytest.mark.parametrize(
    ("behaviour", "note"),
    [
        ({"simulator": "model"}, None),
        ({"simulator": "chip"}, None),
        ({}, "simulator returns no outputs"),
        ({"old": True}, "no simulator data"),
    ],
)
def test_the_simulator_is_used_where_it_gives_outputs(compile_nets, sdk, out, tmp_path, behaviour, note):
    sdk.behave(**behaviour)
    compile_nets(**BOTH_ENDS)
    write_tensors(tmp_path / "samples.bin", ["image"], 3, ({"image": each} for each in SAMPLES))
    code = {path.name: path for path in SIMULATOR_CODE}
    inputs = {"files": files_in(out / "dist"), "artifact": out / "artifact.json", "samples": tmp_path / "samples.bin"}
    simulate(out, Simulate(**inputs, code=code, wanted=True, command=(str(sdk.path),), version="1"))
    if note:
        assert note in (out / "run.json").read_text() and not (out / "outputs.bin").exists()
    else:
        assert np.array([each["logits"] for each in TensorFile(out / "outputs.bin")]) == pytest.approx(
            expected(), abs=1e-5
        )


@pytest.fixture(scope="module")
def uncompiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uncompiled")
    project = Project(folder / "project", folder / "store").with_colours().edit('["onnx"]', '["memryx"]')
    return project, project.append("[targets.memryx]\noptional = true\nallow_network = true").doit("build")


def test_without_the_compiler_it_is_skipped_unless_named(uncompiled):
    project, outcome = uncompiled
    assert "Skipped net/memryx: mx_nc is not on PATH" in outcome.text
    assert project.results()["net", "memryx"]["status"] == "skipped"
    assert "developer.memryx.com" in project.doit("validate:memryx", ok=False).text
    assert "Target memryx: mx_nc is not on PATH" in project.edgekiln("doctor")
    assert not list((project / "artifacts").rglob("*.dfp")) and project.bundles() == []


def test_unmeasured_blocks_the_release_until_allowed_or_measured(uncompiled, sdk, tmp_path):
    project = uncompiled[0].copy_to(tmp_path / "copy")
    project.variables["EDGEKILN_MX_NC"] = str(sdk.path)
    assert "allow_unmeasured" in project.doit("build", ok=False).text
    assert project.results()["net", "memryx"]["status"] == "unmeasured" and project.bundles() == []

    assert "released unmeasured" in project.append("[models.net.gate]\nallow_unmeasured = true").doit("build").text
    assert project.results()["net", "memryx"]["status"] == "unmeasured" and len(project.bundles()) == 1

    project.append(sshd.table("mx3", address="local", runs="memryx", python=str(sdk.folder / "python"))).doit("build")
    result = project.results()["net", "memryx"]
    assert (result["status"], result["evidence"], result["value"]) == ("passed", "device", 1)


def test_the_compiler_has_no_network_or_does_not_start(uncompiled, sdk, tmp_path):
    project = uncompiled[0].copy_to(tmp_path / "copy").cold().edit("allow_network = true\n", "")
    project.variables["EDGEKILN_MX_NC"] = str(sdk.path)
    if can_cut_network():
        project.doit("compile")
        assert [call["interfaces"] for call in sdk.calls] == [["lo"]]
    else:
        assert "allow_network = true" in project.doit("compile", ok=False).text
        assert not sdk.calls


def test_a_container_with_a_network_needs_the_users_word(uncompiled, sdk, tmp_path):
    project = uncompiled[0].copy_to(tmp_path / "copy")
    project.write("docker", '#!/bin/sh\nwhile [ "$1" != image ]; do shift; done\nshift\nexec "$@"\n')
    (project / "docker").chmod(0o755)
    project.variables["DOCKER_HOST"] = f"unix://{tmp_path}/none"  # were a real one to run in its place
    project.append(f'compiler = "./docker run -v {{work}}:/work image {sdk.path}"')
    project.edit("allow_network = true", "allow_network = false")
    assert "Add `--network none`" in project.doit("compile", ok=False).text
    assert not sdk.calls
    project.edit("run -v", "run --network none -v").doit("compile")
    assert len(sdk.calls) == 1
    sdk.behave(version="2.2.0")
    project.edit("--network none ", "").edit("allow_network = false", "allow_network = true").doit("compile")
    assert len(sdk.calls) == 1
