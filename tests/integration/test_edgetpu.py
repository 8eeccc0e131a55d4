"""The compiler's side of the target, with a stand-in for edgetpu_compiler."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from kit import sshd, tflite
from kit.project import Project, is_alive, python_of
from kit.standins import HERE, StandIn
from toolchain.engine.files import files_in
from toolchain.errors import BuildError
from toolchain.sources.environments import TENSORFLOW
from toolchain.targets.edgetpu.requests import Compile, Precheck
from toolchain.targets.edgetpu.runtime import Runtime
from toolchain.targets.edgetpu.target import EdgeTpuOptions
from toolchain.targets.edgetpu.workers.compiler import compile_models
from toolchain.targets.edgetpu.workers.precheck import precheck
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.tflite.workers.flatbuffer import read_tflite


@pytest.fixture
def compile_chain(out, compiler, tmp_path):
    def run(version="16.0.384591198", **settings):
        (tmp_path / "plain.tflite").write_bytes(tflite.chain("CONV_2D", "CONV_2D", "ADD", "CONV_2D"))
        Ends(inputs=[], outputs=[]).save(tmp_path)
        (tmp_path / "models/net").mkdir(parents=True)
        plain = Precheck(model=tmp_path / "plain.tflite", ends=tmp_path / "ends.json", tail=None, name="net")
        precheck(tmp_path / "models/net", plain)
        options = EdgeTpuOptions(**settings).model_dump(exclude={"optional", "compiler", "groups", "io_type"})
        tool = {"command": (str(compiler.path),), "version": version}
        compile_models(out, Compile(models=files_in(tmp_path / "models"), names=("net",), **tool, **options))
        return json.loads((out / "artifact.json").read_text())

    return run


def test_a_full_mapping(compile_chain, compiler, warnings):
    artifact = compile_chain(min_runtime=13, several_parts=True)
    assert compiler.calls == [["-s", "-o", "compiled", "-m", "13", "-t", "180", "-a", "net.tflite"]]
    assert (artifact["file"], artifact["cpu_layers"], artifact["accelerated_mac_share"]) == (
        "net_edgetpu.tflite",
        [],
        1,
    )
    assert artifact["runtime"] == {"name": "libedgetpu", "version": "13"}
    assert artifact["memory_bytes"] == [{"cached": 4608, "free": 3837788, "streamed": 0}] and warnings == []


def test_a_partial_mapping_names_its_cause_and_not_the_consequences(compile_chain, compiler, warnings):
    compiler.behave(mapped=2, streams="2.33MiB")
    artifact = compile_chain()
    assert (artifact["cpu_layers"], artifact["accelerated_mac_share"]) == (["ADD", "CONV_2D"], 0.6667)
    assert artifact["blockers"] == ["1 ADD: Operation not supported"]
    assert "1 ADD: Operation not supported" in warnings[0] and "2.3 MiB" in warnings[1]


def test_failures_within_a_good_search_are_none(compile_chain, compiler):
    assert compile_chain(search=True, search_step=3)["edgetpu_parts"] == 1
    assert compiler.calls[0][-4:] == ["-d", "-k", "3", "net.tflite"]


def test_large_activations_start_a_search(compile_chain, compiler, warnings):
    compiler.behave(too_large=True)
    assert compile_chain()["edgetpu_parts"] == 1 and "searched for a part that fits" in warnings[0]
    assert [call[-4:-1] == ["-d", "-k", "30"] for call in compiler.calls] == [False, True]


def test_segments(compile_chain, out):
    artifact = compile_chain(segments=2)
    assert (
        artifact["segments"]
        == [f"net_segment_{at}_of_2_edgetpu.tflite" for at in range(2)]
        == list(files_in(out / "dist"))
    )
    assert (artifact["edgetpu_parts"], len(artifact["memory_bytes"])) == (2, 2)


def test_each_segment_gets_its_own_delegate_and_the_last_ones_outputs(compile_chain, out, monkeypatch):
    class Interpreter:
        """Adds its device's name to what it is given."""

        def __init__(self, model_path, experimental_delegates, num_threads):
            self.model = read_tflite(Path(model_path))
            (self.delegate,) = experimental_delegates
            self.values = {}
            self.get_input_details, self.get_output_details = (
                lambda side=side: [{"name": each.name, "index": each.index} for each in side]
                for side in (self.model.inputs, self.model.outputs)
            )
            self.set_tensor = self.values.__setitem__
            self.get_tensor = self.values.get
            self.allocate_tensors = dict

        def invoke(self):
            self.values[self.model.outputs[0].index] = [*self.values[self.model.inputs[0].index], self.delegate]

    lite = SimpleNamespace(Interpreter=Interpreter, load_delegate=lambda library, options: (library, options))
    monkeypatch.setitem(sys.modules, "tflite_runtime.interpreter", lite)
    artifact = compile_chain(segments=2) | {"inputs": [{"name": "t0"}], "outputs": [{"name": "t4"}]}
    (visited,) = Runtime(out / "dist", artifact, "pci:0, pci:1").run([[]])
    assert visited == [("libedgetpu.so.1", {"device": f"pci:{at}"}) for at in range(2)]


def test_an_older_compiler_gets_only_the_flags_that_it_knows(compile_chain, compiler):
    compiler.behave(version="15.0.340273435")
    assert compile_chain("15.0.340273435")["edgetpu_parts"] == 1


SEARCH = "Try to compile segment with 2 ops\nCompilation failed: Internal error.\nTry to compile segment with 1 ops\n"


@pytest.mark.parametrize(
    ("behaviour", "settings", "message"),
    [
        ({"mapped": 0}, {}, "mapped no operator of net. 1 CONV_2D: Operation not supported"),
        ({}, {"min_runtime": 11}, "Raise `min_runtime`"),
        ({"stub": True, "status": 1, "says": "Compilation failed! "}, {}, "exited with status 1"),
        ({"stub": True, "status": 0}, {}, "net_edgetpu.tflite is damaged"),
        ({"status": 0}, {}, "wrote no net_edgetpu.tflite"),
        ({"status": 0, "says": "Internal compiler error. Aborting! "}, {}, "failed: Internal compiler error"),
        ({"crashes": True}, {}, r"crashed: Segmentation fault \(signal 11\)"),
        ({"status": 1, "says": "ERROR: Didn't find op for builtin opcode 'EXP' version '2'"}, {}, "'EXP'.*\n.*newer"),
        (
            {"status": 1, "says": "Compilation timeout. This is usually caused by large activations."},
            {},
            "Raise `timeout`",
        ),
        ({"status": 1, "says": f"{SEARCH}Compilation failed: Too large."}, {"search": True}, "Too large"),
        ({}, {"version": "15.0.340273435", "search": True}, "need edgetpu_compiler 16"),
    ],
)
def test_a_failure_is_explained_and_leaves_no_file(compile_chain, compiler, out, behaviour, settings, message):
    compiler.behave(**behaviour)
    with pytest.raises(BuildError, match=message):
        compile_chain(**settings)
    assert files_in(out) == {}


def test_a_hang_is_ended(compile_chain, compiler):
    compiler.behave(hangs=True)
    with pytest.raises(BuildError, match="did not finish in time"):
        compile_chain(timeout=3)
    assert not is_alive(int((compiler.folder / "pid").read_text()))


@pytest.fixture(scope="module")
def uncompiled(tmp_path_factory, plain_build):
    """Built as far as it goes without the compiler."""
    folder = tmp_path_factory.mktemp("uncompiled")
    project = Project(folder / "project", folder / "store").with_colours().warmed_by(plain_build)
    project.edit('["onnx"]', '["edgetpu"]')
    return project, project.append("[targets.edgetpu]\noptional = true").doit("build")


@pytest.fixture
def coral(uncompiled, tmp_path, compiler):
    project = uncompiled[0].copy_to(tmp_path / "copy")
    project.variables["PATH"] = f"{compiler.folder}:{os.environ['PATH']}"
    return project


def test_without_the_compiler_it_is_measured_and_skipped(uncompiled, tmp_path):
    project, outcome = uncompiled
    assert "Skipped net/edgetpu: edgetpu_compiler is not on PATH" in outcome.text and "prediction:" in outcome.text
    result = project.results()["net", "edgetpu"]
    assert (result["status"], result["evidence"], result["value"]) == ("skipped", "host", 1)
    assert list(files_in(project / "artifacts/net")) == ["edgetpu/net_int8.json", "edgetpu/net_int8.tflite"]
    assert project.bundles() == []

    project = project.copy_to(tmp_path)
    assert "coral.ai" in project.doit("validate:edgetpu", ok=False).text
    project.edit("optional = true", "").doit("build", ok=False)
    assert [project.results()["net", "edgetpu"][key] for key in ("status", "value")] == ["failed", 1]


def test_the_compilers_version_is_in_the_key_and_its_place_is_not(coral, compiler, tmp_path):
    assert "compile:edgetpu:net" in coral.doit("build").built
    assert coral.results()["net", "edgetpu"]["status"] == "passed" and len(coral.bundles()) == 1
    assert coral.inspect(coral / "artifacts/net/edgetpu/net_edgetpu.tflite")["edgetpu_parts"] == 1

    moved = StandIn(tmp_path / "another place", "edgetpu_compiler")
    coral.append(f"compiler = {json.dumps(['env', '-C', '{work}', str(moved.path)])}")
    assert coral.doit("compile").built == set()
    moved.behave(version="16.1.1", mapped=1)
    outcome = coral.doit("build", ok=False)
    assert "from 16.0.384591198 to 16.1.1" in outcome.steps["compile:edgetpu:net"]["reason"]
    assert "`min_accelerated_share` is 0.5" in outcome.text and coral.bundles() == []


def test_a_groups_order_is_in_its_key(coral, compiler):
    table = (coral / "models.toml").read_text().partition("[models.net]")[2].partition("[targets")[0]
    coral.append(f'groups = [["net", "twin"]]\n[models.twin]{table.replace("models.net", "models.twin")}').doit(
        "compile"
    )
    first, second = (
        coral.inspect(coral / f"artifacts/{name}/edgetpu/{name}_edgetpu.tflite") for name in ("net", "twin")
    )
    assert first["caching_token"] == second["caching_token"]
    coral.edit('["net", "twin"]', '["twin", "net"]').doit("compile")
    assert [call[-2:] for call in compiler.calls] == [["net.tflite", "twin.tflite"], ["twin.tflite", "net.tflite"]]


@pytest.mark.parametrize(
    ("groups", "message"),
    [('["net", "nett"]', "Did you mean 'net'"), ('[["net"], ["net", "net"]]', "names 'net' twice")],
)
def test_a_wrong_group_is_refused(colours, groups, message):
    colours.edit('["onnx"]', '["edgetpu"]').append(f"[targets.edgetpu]\ngroups = {groups}")
    assert message in colours.doit("build", ok=False).text


def test_a_device_is_used_through_pycoral_or_else_the_delegate(coral):
    table = {"address": "local", "runs": "edgetpu", "python": str(python_of(TENSORFLOW))}
    coral.append(sshd.table("coral", **table, unit="usb:0", variables={"PYTHONPATH": str(HERE / "coral")}))
    coral.doit("validate")
    result = coral.results()["net", "edgetpu"]
    assert (result["evidence"], result["value"]) == ("device", 1)
    assert "The Edge TPU usb:1 does not answer" in coral.edit("usb:0", "usb:1").doit("validate", ok=False).text
    # The real LiteRT, on a machine that has no libedgetpu.
    if not any(Path("/usr/lib").glob("*/libedgetpu.so.1")):
        assert "Install libedgetpu" in coral.edit("standins/coral", "standins").doit("validate", ok=False).text
