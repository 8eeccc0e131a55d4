"""The targets `litert` and `ethos-u`, float16 ONNX, bundles as aarch64 under qemu, and a board that has no Python."""

import json
import math
import os
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from kit.arm import Program, Replay, aarch64_python
from kit.bundles import assert_alike, laid_out, manifest_of, members, predicted
from kit.c import SANITIZERS, WARNINGS, compiled
from kit.project import Project, python_of
from kit.rockchip import SLOW_BOARD, board_table, varied_layers
from kit.standins import HERE
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.records.artifact import Artifact
from toolchain.sources.environments import TENSORFLOW

TABLES = """
[targets]
onnx.precision = ["int8", "float16"]
rknn.chips = ["rk3588", "rv1106"]
rknn.precision = "int8"
ethos-u.chips = ["u55-128", "u65-256", "u85-256"]
"""
# Profiles a bundle's model twice, and the second time the stand-in has no table to give.
PROFILING = """
import json, os, pathlib, sys
folder = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(folder / "_code"))
from toolchain.runtime import Runtime
runtime = Runtime(folder, json.loads((folder / "manifest.json").read_text())["models"][0])
timed = runtime.profile()
os.remove(os.environ["REPLAY"] + "/perf.txt")
try:
    runtime.profile()
except RuntimeError as error:
    print(json.dumps([timed, str(error)]))
"""
MICRO_HEADERS = """
    micro_allocator micro_interpreter micro_log micro_mutable_op_resolver system_setup
"""
INVOKING = """
import numpy
from ai_edge_litert.interpreter import Interpreter, OpResolverType
model = Interpreter("../net_int8.tflite", experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
model.allocate_tensors()
(given,), (result,) = model.get_input_details(), model.get_output_details()
model.set_tensor(given["index"], numpy.fromfile("inputs.bin", given["dtype"]).reshape(given["shape"]))
model.invoke()
model.get_tensor(result["index"]).tofile("outputs.bin")
"""
MAKERS_FILE = """
[System_Config.Ethos_U65_High_End]
core_clock=1e9
axi0_port=Sram
axi1_port=Dram
Sram_clock_scale=1.0
Sram_burst_length=64
Sram_read_latency=100
Sram_write_latency=100
Dram_clock_scale=0.5
Dram_burst_length=64
Dram_read_latency=100
Dram_write_latency=100

[Memory_Mode.Dedicated_Sram]
const_mem_area=Axi1
arena_mem_area=Axi1
cache_mem_area=Axi0
arena_cache_size=4096
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("store")).with_colours()
    project.edit('["onnx"]', '["onnx", "litert", "ethos-u", "rknn"]').append(TABLES).doit("build")
    return project


def unpacked(project, variant, folder):
    return laid_out(members(project, f"colours-1.0-{variant}"), folder / variant)


def test_the_new_targets_pass_and_share_one_conversion(built):
    results = built.results()
    assert {each["status"] for each in results.values()} == {"passed"} and len(built.bundles()) == len(results) == 8
    steps = json.loads((built / "artifacts/last-run.json").read_text())["steps"]
    assert sorted(each["status"] for each in steps if each["task"].startswith("tflite:")) == ["built", "restored"]
    for chip in ("u55-128", "u65-256", "u85-256"):
        (model,) = manifest_of(built, f"colours-1.0-ethos-{chip}")["models"]
        assert (model["accelerated_mac_share"], model["cpu_layers"], model["validation"]["evidence"]) == (1, [], "host")
        assert model["estimates"]["cycles"] > 0 and model["memory"]["sram_bytes"] > 0
        costliest = model["timing"]["costliest"]
        assert sum(each["cost"] for each in costliest) == pytest.approx(model["estimated_ms"], rel=0.1)
        assert {"Conv2D", "Add"} <= {each["operator"] for each in costliest}
        assert f"at {500 if chip == 'u55-128' else '1,000'} MHz" in model["timing"]["basis"]
    weights = onnx.load(built / "artifacts/net/onnx-float16/net.onnx").graph.initializer
    assert {each.data_type for each in weights if len(each.dims) > 1} == {onnx.TensorProto.FLOAT16}
    assert "already compiled for an Ethos-U" in built.edgekiln(
        "inspect", "artifacts/net/ethos-u55-128/net_vela.tflite", ok=False
    )


def test_vela_gives_the_same_bytes_and_its_memory_is_gated(built, tmp_path):
    project = built.copy_to(tmp_path).without_replays().append("ethos-u.max_flash_kb = 9999")
    assert "compile:ethos-u:net:u55-128" in project.doit("bundle:ethos-u").built
    for chip in ("u55-128", "u65-256", "u85-256"):
        file = f"artifacts/net/ethos-{chip}/net_vela.tflite"
        assert (project / file).read_bytes() == (built / file).read_bytes()
    text = project.edit("9999", "1\nethos-u.max_sram_kb = 1").doit("validate:ethos-u:net:u55-128", ok=False).text
    assert "KB of sram, and `max_sram_kb` is 1." in text and "KB of flash, and `max_flash_kb` is 1." in text
    text = project.append('ethos-u.system_config = "Mine"').doit("compile:ethos-u:net:u55-128", ok=False).text
    assert "Mine" in text and "Check `system_config`" in text


@pytest.mark.parametrize("variant", ["onnx-int8", "litert"])
def test_real_runtimes_on_aarch64_give_the_hosts_answers(built, tmp_path, variant):
    python = aarch64_python()
    folder = unpacked(built, variant, tmp_path)
    assert "The self-test passed" in subprocess.check_output([*python, folder / "selftest.py"], text=True)
    shown = json.loads(built.edgekiln("run", "net", "val/00.bmp", "--variant", variant, "--json").splitlines()[-1])
    assert_alike(predicted(python, folder, "net", [built / "val/00.bmp"]), [shown[0]["answers"]], slack=0.02)


def test_each_card_starts_with_commands_that_its_board_can_run(built):
    cards = {
        variant: members(built, f"colours-1.0-{variant}")["README.md"].decode()
        for variant in ("rknn-rk3588", "rknn-rv1106", "ethos-u55-128", "ethos-u65-256")
    }
    assert "selftest.py       # on the board" in cards["rknn-rk3588"]
    assert "rknn-toolkit-lite2==2.3.2" in cards["rknn-rk3588"]
    assert "./predict IMAGE prints the classes" in cards["rknn-rv1106"]
    assert "python3" not in cards["rknn-rv1106"]
    assert "arm-rockchip830-linux-uclibcgnueabihf-gcc" in cards["rknn-rv1106"]
    assert "selftest.py       # on a PC" in cards["ethos-u55-128"]
    assert "fast memory" not in cards["ethos-u55-128"]
    memory = manifest_of(built, "colours-1.0-ethos-u65-256")["models"][0]["memory"]
    assert f"arena needs {memory['arena_bytes']:,} bytes" in cards["ethos-u65-256"]
    assert f"{memory['fast_bytes']:,} bytes of SRAM as its fast memory" in cards["ethos-u65-256"]
    assert memory["fast_bytes"] == memory["sram_bytes"] > 0
    assert memory["arena_bytes"] >= 32 * 32 * 3


def test_a_makers_memory_size_is_kept_and_the_arena_is_gated(built, tmp_path):
    project = built.copy_to(tmp_path).write("maker.ini", MAKERS_FILE)
    project.edit('["u55-128", "u65-256", "u85-256"]', '"u65-256"')
    project.append('ethos-u.config = "maker.ini"\nethos-u.max_sram_kb = 512\nethos-u.max_arena_kb = 1')
    assert "KB of arena, and `max_arena_kb` is 1." in project.doit("validate:ethos-u", ok=False).text
    used, unlimited = (
        json.loads(each.stored("compile:ethos-u:net:u65-256", "artifact.json").read_text())["memory"]["fast_bytes"]
        for each in (project, built)
    )
    assert used <= 4096 < unlimited


def test_an_ethos_bundle_shows_on_a_pc_what_to_expect(built, tmp_path):
    script = unpacked(built, "ethos-u55-128", tmp_path) / "selftest.py"
    assert "The self-test passed" in subprocess.check_output([python_of(TENSORFLOW), "-I", script], text=True)


def test_the_firmware_example_tests_itself_and_decodes(built, tmp_path, c_library):
    """Over a stand-in for TensorFlow Lite Micro, which has LiteRT run the file that Vela was given."""
    folder = unpacked(built, "ethos-u65-256", tmp_path) / "net/c"
    (model,) = manifest_of(built, "colours-1.0-ethos-u65-256")["models"]
    network = (folder / "../net_vela.tflite").read_bytes()
    headers = {f"tensorflow/lite/micro/{name}.h": b'#include "tflm.h"\n' for name in MICRO_HEADERS.split()}
    sizes = [f"-D{side.upper()}_BYTES={math.prod(model[f'{side}s'][0]['shape'])}" for side in ("input", "output")]
    flags = [*WARNINGS, *SANITIZERS, f"-I{HERE}/tflm", f"-I{laid_out(headers, tmp_path)}"]
    library = [each for each in c_library if each.stem != "driver"]
    compiled("gcc", *flags, "-c", "model.c", cwd=folder)
    compiled("g++", *flags, *sizes, f"-DNETWORK_BYTES={len(network)}", "example.cc", "model.o", *library, cwd=folder)

    def run(command):
        return subprocess.run(
            ["./a.out"], cwd=folder, env=os.environ | {"INVOKE": command}, capture_output=True, text=True
        )

    ended = run(shlex.join([str(python_of(TENSORFLOW)), "-I", "-c", INVOKING]))
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert (folder / "network.bin").read_bytes() == network
    best = int(ended.stdout.partition("The self-test passed.\n")[2].split()[0])
    assert best == np.fromfile(folder / "outputs.bin", np.uint8).argmax()
    assert f"NET_FAST_MEMORY_BYTES {model['memory']['fast_bytes']}\n" in (folder / "network.h").read_text()
    assert "The self-test FAILED" in run("head -c 999 /dev/zero > outputs.bin").stdout
    assert "the model did not run" in run("false").stdout


def replaying(built, chip, folder, version="2.3.2"):
    """The bundle, and a stand-in that passes its self-test and gives the simulator's outputs for the first image."""
    bundle = unpacked(built, f"rknn-{chip}", folder)
    replay = Replay(folder / f"replay-{chip}", manifest_of(built, f"colours-1.0-rknn-{chip}")["models"][0], version)
    replay.pass_self_test(bundle / "net/selftest.npz")
    replay.answer(next(iter(TensorFile(built.stored(f"infer:rknn:net:{chip}", "outputs.bin")))))
    return bundle, replay


def test_rockchips_own_python_library_over_a_stand_in_and_an_older_runtime(built, tmp_path):
    python = aarch64_python()
    (bundle, replay) = replaying(built, "rk3588", tmp_path, version="2.1.0")
    said = subprocess.check_output([*python, bundle / "selftest.py"], text=True, env=os.environ | replay.variables)
    assert "note  the runtime is older than 2.3.2" in said and "The self-test passed" in said
    (answers,) = predicted(python, bundle, "net", [built / "val/00.bmp"], **replay.variables)
    judged = next(iter(TensorFile(built.stored("samples:net:val", "samples.bin"))))["image"]
    assert answers[0]["class_id"] == 0 and abs(replay.last_input - judged.ravel().astype(int)).max() <= 1


@pytest.mark.parametrize(("chip", "machine"), [("rk3588", "aarch64"), ("rv1106", "arm")])
def test_the_c_program_of_a_real_bundle(built, tmp_path, chip, machine):
    bundle, replay = replaying(built, chip, tmp_path)
    program = Program(bundle / "net/c", machine, replay)
    assert program.run().stdout.endswith("The self-test passed.\n")
    Image.open(built / "val/00.bmp").save(tmp_path / "0.ppm")
    shown = json.loads(
        built.edgekiln("run", "net", "val/00.bmp", "--variant", f"rknn-{chip}", "--json").splitlines()[-1]
    )
    program.assert_answers(tmp_path / "0.ppm", shown[0]["answers"])


def test_a_board_with_python_gives_each_layers_time_through_the_c_interface(built, tmp_path):
    bundle, replay = replaying(built, "rk3588", tmp_path)
    (replay.folder / "perf.txt").write_text(board_table(varied_layers(0, count=12)))
    command = [*aarch64_python(), "-c", PROFILING, bundle]
    said = subprocess.check_output(command, text=True, env=os.environ | replay.variables)
    timed, failed = json.loads(said.splitlines()[-1])
    assert [each["op"] for each in timed["layers"][1:]] == [each.op for each in varied_layers(0, count=12)]
    assert failed == "rknn_query gave the error -5"


def test_rates_that_are_fitted_to_a_board_give_the_later_estimates(built, tmp_path):
    project = built.copy_to(tmp_path)
    project.write("table.txt", board_table(varied_layers(0, count=60)))
    variables = f'PYTHONPATH = "{HERE}/toolkit", BOARD_MODEL = "{project.root}/net.onnx"'
    project.append(f'[devices.phone]\naddress = "rknn://phone"\nruns = "rknn-rk3588"\npython = "{sys.executable}"')
    project.append(f'validates = false\nvariables = {{ {variables}, BOARD_TABLE = "{project.root}/table.txt" }}')
    project.append('[bench]\ndevices = "phone"\nvariants = "rknn-rk3588"\nrounds = 2\nrepetitions = 3')
    assert "artifacts/rates/phone-rk3588.json" in project.doit("bench").text
    fitted = json.loads((project / "artifacts/rates/phone-rk3588.json").read_text())
    assert fitted["rates"]["traffic_us_per_kb"] == pytest.approx(SLOW_BOARD.traffic_us_per_kb, rel=0.1)

    def estimate():
        return Artifact.read(project.stored("compile:rknn:net:rk3588", Artifact.FILE))

    usual = estimate()
    assert "public logs" in usual.timing.basis
    project.write("board.json", json.dumps(fitted)).edit("rknn.chips", 'rknn.rates = "board.json"\nrknn.chips')
    assert "compile:rknn:net:rv1106" not in project.doit("compile:rknn").built
    assert "own RK3588 board" in estimate().timing.basis
    assert estimate().estimated_ms > 2 * usual.estimated_ms
    assert "board.json holds no rates" in project.write("board.json", "[]").doit("compile:rknn", ok=False).text


def test_a_board_without_python_is_validated_and_timed_through_its_server(built, tmp_path):
    project = built.copy_to(tmp_path)
    variables = f'{{ PYTHONPATH = "{HERE}/toolkit", BOARD_MODEL = "{project.root}/net.onnx" }}'
    project.append(f'[devices.cam]\naddress = "rknn://cam1"\nruns = "rknn-rv1106"\npython = "{sys.executable}"')
    project.append(
        f'variables = {variables}\n[bench]\ndevices = "cam"\nvariants = "rknn-rv1106"\nrounds = 2\nrepetitions = 3'
    )
    project.doit("validate:rknn", "bench")
    assert project.results()["net", "rknn-rv1106"]["evidence"] == "device"
    (timed,) = json.loads((project / "bench-history.jsonl").read_text())["entries"]
    assert (timed["status"], timed["runtime"]["clock"]) == ("measured", "host")
    assert (timed["profile"]["layers"], timed["profile"]["memory"]["total_memory"]) == ([], 3030)

    assert (
        "adb reaches no rknn_server on an rv1106" in project.edit("cam1", "cam2").doit("validate:rknn", ok=False).text
    )
    assert (
        "cannot run onnx over rknn://"
        in project.edit('runs = "rknn-rv1106"', 'runs = ["rknn", "onnx"]').doit("validate:onnx", ok=False).text
    )
