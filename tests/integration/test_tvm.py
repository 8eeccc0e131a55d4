"""The tvm target, through the real compiler, qemu and TVM's own RPC server."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit import models
from kit.project import Project
from kit.tvm import differences, in_toolchain, needs_emulator, result_of, rpc_server
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.errors import BuildError
from toolchain.project_graph import ProjectGraph
from toolchain.targets.tvm import boards, header, options
from toolchain.targets.tvm.boards import X86_LEVELS, board_for

HOST = "tvm-host-float32"
ARM = "tvm-rk3399-float32"
MALI = "tvm-rk3399-mali-float32"
DATABASE = f"tuning/net/{HOST}.json"


@pytest.fixture(scope="module")
def built(tmp_path_factory, plain_build):
    """From a source that takes NHWC. Its Mali variant fails the build, being unmeasured."""
    folder = tmp_path_factory.mktemp("tvm")
    project = (
        Project(folder / "a project", folder / "store")
        .with_colours()
        .warmed_by(plain_build)
        .edit('["onnx"]', '["tvm"]')
    )
    models.save(models.classifier((1, 32, 32, 3), channels_last=True), project / "net.onnx")
    project.append('[targets.tvm]\nboards = ["Host", "RK3399", "rk3399-mali"]').doit("build", ok=False)
    return project


@pytest.fixture
def copy(built, tmp_path):
    return built.copy_to(tmp_path)


def library(project, variant):
    return project / f"artifacts/net/{variant}/net.so"


def test_the_host_variant_is_validated_and_bundled(built):
    result = built.results()["net", HOST]
    assert (result["status"], result["evidence"], result["value"]) == ("passed", "host", 1)
    assert built.bundles() == [f"colours-1.0-{variant}.tar.gz" for variant in (HOST, ARM)]
    assert built.doit("validate:tvm:net:host", "validate:tvm:net:rk3399").built == set()


def test_a_gpu_without_a_board_is_unmeasured(built):
    result = built.results()["net", MALI]
    assert (result["status"], result["evidence"], result["value"]) == ("unmeasured", None, None)
    assert b"__kernel void" in library(built, MALI).read_bytes()


@needs_emulator
def test_the_aarch64_file_is_right_under_qemu(built):
    result = built.results()["net", ARM]
    assert (result["status"], result["evidence"]) == ("passed", "emulator") and "3 of 27 samples" in result["note"]
    assert differences(built, "infer:tvm:net:rk3399:float32", "reference:net:val")["logits"][0] < 1e-5


EMULATE = """
import json, sys
from pathlib import Path
from toolchain.errors import BuildError
from toolchain.targets.tvm.requests import Emulate
from toolchain.targets.tvm.workers.emulator import emulate

request = Emulate.from_json(json.loads(sys.argv[1]) | {"count": 1, "command": ["qemu-aarch64"], "version": "any"})
try:
    emulate(Path.cwd(), request)
except BuildError as error:
    print(json.dumps(str(error)))
"""


@needs_emulator
def test_a_file_that_differs_under_qemu_is_refused(built, tmp_path):
    twin = TensorFile(result_of(built, "twin:tvm:net:float32:infer")["outputs.bin"])
    write_tensors(tmp_path / "twin.bin", twin.names, len(twin), ({"logits": each["logits"] * 1.01} for each in twin))
    node = ProjectGraph.load(built.root).graph.nodes["infer:tvm:net:rk3399:float32"]
    step = node.planned({need: result_of(built, need.name) for need in node.needs})
    inputs = json.dumps({**step.inputs, "twin": tmp_path / "twin.bin"}, default=str)
    assert "differs from this machine's answers by 0.0099" in in_toolchain(EMULATE, inputs, cwd=tmp_path)


def test_without_an_emulator_the_evidence_is_the_host(copy, tmp_path):
    copy.variables["QEMU_LD_PREFIX"] = str(tmp_path / "nothing")
    copy.doit("validate:tvm:net:rk3399")
    result = copy.results()["net", ARM]
    assert result["evidence"] == "host" and "libc6-arm64-cross" in result["note"]


def test_a_file_is_the_same_bytes_in_another_folder_and_store(built, tmp_path):
    other = built.copy_to(tmp_path).without_replays()
    other.variables["EDGEKILN_CACHE"] = str(tmp_path / "empty")
    assert "compile:tvm:net:rk3399:float32" in other.doit("compile:tvm:net:rk3399").built
    assert library(other, ARM).read_bytes() == library(built, ARM).read_bytes()


def test_the_key_of_a_host_build_names_its_instructions(built, monkeypatch):
    def settings(*levels):
        flags = {flag for level in levels for flag in X86_LEVELS[level]} | {"fpu"}
        monkeypatch.setattr(options, "this_machine", lambda: board_for("x86_64", flags))
        node = ProjectGraph.load(built.root).graph.nodes["compile:tvm:net:host:float32"]
        return node.planned(dict.fromkeys(node.needs, result_of(built, "floats:net"))).options["board"]["target"][
            "mcpu"
        ]

    assert settings() == settings("x86-64-v4") == "x86-64"
    assert [settings(*list(X86_LEVELS)[:count]) for count in (1, 2, 3)] == list(X86_LEVELS)
    assert board_for("aarch64", set()).target["mcpu"] == "generic"


def test_inspect_reads_a_file_by_itself(built):
    facts = built.inspect(library(built, ARM))
    assert (facts["format"], facts["board"], facts["machine"]) == ("tvm", "rk3399", "aarch64")
    assert (facts["inputs"][0]["shape"], facts["inputs"][0]["layout"]) == ([1, 32, 32, 3], "NHWC")
    assert "kind opencl, device mali" in built.edgekiln("inspect", str(library(built, MALI)))


def test_inspect_knows_other_libraries(built, tmp_path):
    data = library(built, ARM).read_bytes()
    path = tmp_path / "other.so"
    path.write_bytes(data.replace(b'"edgekiln"', b'"somebody"'))
    assert header.describe(path) == {"format": "tvm", "machine": "aarch64"}
    path.write_bytes(data.replace(b"__tvm_ffi__library_bin", b"__not_tvm__library_bin"))
    assert header.describe(path) is None
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(BuildError, match=r"other\.so is a damaged"):
        header.describe(path)


@given(st.lists(st.tuples(st.integers(-1500, 800), st.integers(0, 255)), max_size=8))
def test_no_damage_to_a_library_gives_a_traceback(built, changes):
    data = bytearray(library(built, HOST).read_bytes())
    path = built / "damaged.so"
    for place, value in changes:
        data[place] = value
    path.write_bytes(data)
    with suppress(BuildError):
        assert (header.describe(path) or {"format": "tvm"})["format"] == "tvm"


def test_raw_targets(copy):
    copy.edit('"Host", "RK3399", "rk3399-mali"', '"old-pi", "typo"')
    copy.append('custom.old-pi = { kind = "llvm", mtriple = "armv7a-linux-gnueabihf", mattr = ["+neon"] }')
    copy.append('custom.typo = { kind = "llvm", mtriple = "aarch64-linux-gnu", mcpu = "cortex-a7two" }')
    assert "LLVM knows no CPU 'cortex-a7two'" in copy.doit("validate", ok=False).text
    result = copy.results()["net", "tvm-old-pi-float32"]
    assert (result["status"], result["evidence"]) == ("passed", "host") and "itself was not" in result["note"]
    assert copy.inspect(library(copy, "tvm-old-pi-float32"))["machine"] == "armv7a"


def test_operators_that_stand_in_the_way_are_named(colours):
    nodes = [("NonZero", "image", "where"), ("Cast", "where", "at", {"to": 1}), ("Det", "image", "each")]
    nodes += [("ReduceMax", "each", "most", {"keepdims": 0}), ("Mul", "at most", "logits")]
    models.save(models.graph(nodes, {"image": [1, 3, 32, 32]}, {"logits": [4, None]}), colours / "net.onnx")
    text = colours.edit('["onnx"]', '["tvm"]').doit("compile", ok=False).text
    assert "TVM cannot import the model" in text and "`cut`" in text
    assert "Det" in text and "where_node (NonZero)" in text


CLIENT = """
import json, os, signal, sys
from pathlib import Path
import numpy as np
from toolchain.targets.tvm.runtime import Runtime, TvmServer

folder, artifact, arm, url, group = *map(Path, sys.argv[1:4]), sys.argv[4], int(sys.argv[5])
facts, inputs = json.loads(artifact.read_text()), [np.random.default_rng(0).random((1, 32, 32, 3), np.float32)]

def failure(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

seen = {"wrong key": failure(Runtime, folder, facts, url + "x")}
seen["other machine"] = failure(Runtime, folder, facts | {"machine": "aarch64"})
seen["other flags"] = failure(Runtime, folder, facts | {"runtime": facts["runtime"] | {"cpu_flags": ["avx9"]}})
seen["not loadable"] = failure(Runtime, arm, facts, url)
here, first, second = Runtime(folder, facts), Runtime(folder, facts, url), Runtime(folder, facts, url)
seen["outputs"] = [each.run(inputs)[0].tolist() for each in (here, first, second)]
seen["times"], seen["described"] = first.time(inputs, 4), first.describe()
first.close()
second.close()

again = Runtime(folder, facts, url)
TvmServer.PATIENCE = 0.5
os.killpg(group, signal.SIGSTOP)
seen["silent"] = failure(again.run, inputs)
again.close()
TvmServer.GREETING = 0.5
seen["busy"] = failure(Runtime, folder, facts, url)
print(json.dumps(seen))
"""


def test_the_runtime_on_an_rpc_server(built):
    folders = library(built, HOST).parent, result_of(built, "compile:tvm:net:host:float32")["artifact.json"]
    with rpc_server("board") as server:
        seen = in_toolchain(CLIENT, *folders, library(built, ARM).parent, server.url, server.process.pid)
    name = f"The TVM RPC server at 127.0.0.1:{server.port}"
    assert seen["outputs"] == seen["outputs"][:1] * 3
    assert len(seen["times"]) == 4 and min(seen["times"]) > 0
    assert (seen["described"]["remote"], seen["described"]["threads"]) == (True, 1)
    assert seen["wrong key"] == f"ConnectionError: {name} was started with another key than 'boardx'."
    assert seen["not loadable"].startswith(f"RuntimeError: {name} ")
    assert seen["silent"] == f"ConnectionError: {name} was lost: it was silent for 0.5 s."
    assert seen["busy"].startswith(f"ConnectionError: {name} does not answer")
    assert "which is aarch64" in seen["other machine"] and "has avx9. This one does not" in seen["other flags"]


# The race is by the clock, so a test decides it: every finalist wins.
TUNER = """
import json, sys
from pathlib import Path
from toolchain.records.files import ModelFiles
from toolchain.targets.tvm.boards import Board
from toolchain.targets.tvm.requests import Tune
from toolchain.targets.tvm.workers.tuning import search as worker

worker.MARGIN = float("inf")
out, model, contract = map(Path, sys.argv[1:4])
files, board = ModelFiles({"model.onnx": model, "contract.json": contract}), Board.from_json(json.loads(sys.argv[4]))
kernels = {"model": files, "database": None, "database_name": "", "board": board, "precision": "float32"}
print(json.dumps(worker.tune(out, Tune(**kernels, server=None, trials=1, seed=1))))
"""


def test_a_tuning_database_is_an_input_of_the_build(copy):
    floats = result_of(copy, "floats:net")
    plain = library(copy, HOST).read_bytes()
    board = json.dumps(boards.this_machine().to_json())
    (copy / DATABASE).parent.mkdir(parents=True)
    in_toolchain(TUNER, copy.root, floats["model.onnx"], floats["contract.json"], board, cwd=copy.root)
    (copy / "database.json").rename(copy / DATABASE)

    outcome = copy.doit("infer:tvm:net:host")
    assert "database was added" in outcome.steps["compile:tvm:net:host:float32"]["reason"]
    assert copy.inspect(library(copy, HOST))["tuned_kernels"] == 3 and library(copy, HOST).read_bytes() != plain
    assert differences(copy, "infer:tvm:net:host:float32", "reference:net:val")["logits"][0] < 1e-5

    copy.edit('"mcpu": "', '"mcpu": "other-', DATABASE)
    assert "was tuned for another CPU" in copy.doit("compile:tvm:net:host").text
    assert library(copy, HOST).read_bytes() == plain
    copy.write(DATABASE, "<<<<<<< HEAD")
    assert f"net/{HOST}.json is not a sound tuning database" in copy.doit("compile:tvm:net:host", ok=False).text


def test_tuning_on_an_rpc_server(copy):
    with rpc_server() as server:
        copy.append(f'[devices.board]\naddress = "{server.url}"\nruns = "tvm-host"')
        text = copy.edgekiln("tune", "--trials", "1")
    assert "of 3 kernels are faster" in text and f"Wrote {DATABASE}" in text
    assert f"{ARM} is not tuned: it needs a real board" in text and f"{MALI} is not tuned" in text

    before = (copy / DATABASE).read_bytes()
    assert json.loads(before)["schema"] == 1
    assert "cannot be reached" in copy.edgekiln("tune", "net", "--variant", "tvm-host", ok=False)
    assert (copy / DATABASE).read_bytes() == before
    assert "Did you mean 'net'" in copy.edgekiln("tune", "nett", ok=False)
