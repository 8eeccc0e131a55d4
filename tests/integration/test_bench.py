"""`doit bench`, for real on this machine's CPU, through sshd and through a TVM RPC server."""

import hashlib
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import onnx
import pytest

from kit import faults
from kit.bench import SECOND, runs
from kit.project import Project, python_of, wait_until
from kit.sshd import SSHD, descendants, free_port, sshd, table
from kit.tvm import rpc_server
from toolchain.bench.charts import charts
from toolchain.engine.graph import Result, TaskId, lineage
from toolchain.project_graph import ProjectGraph
from toolchain.sources.environments import BASE

QUICK = "[bench]\nrounds = 2\nwarmup = 2\nrepetitions = 5\n"

needs_sshd = pytest.mark.skipif(not SSHD, reason="needs OpenSSH's sshd")


@pytest.fixture(scope="module")
def benched(tmp_path_factory, plain_build):
    folder = tmp_path_factory.mktemp("benched")
    project = Project(folder / "project", folder / "store").with_colours().warmed_by(plain_build)
    project.append(QUICK + 'tags = "nightly"')
    project.outcome = project.doit("-n", "2", "bench", "tag=first, =1+1")
    return project


@pytest.fixture
def colours(benched, tmp_path):
    return benched.copy_to(tmp_path)


def entries(project, *keys):
    return {tuple(each.get(key) for key in keys): each for each in runs(project)[-1]["entries"]}


def timings(project, group="bench"):
    return [
        node.name for node in ProjectGraph.load(project.root).groups()[TaskId(group)] if node.name.startswith("bench:")
    ]


def test_a_run_records_figures_accuracy_files_and_platform(benched):
    (run,) = runs(benched)
    found = entries(benched, "variant", "mode")
    assert (run["schema"], run["tags"]) == (1, ["nightly", "first", "=1+1"])
    assert set(found) == {(variant, mode) for variant in ("float", "onnx-int8") for mode in ("sync", "pipelined")}
    int8 = found["onnx-int8", "sync"]
    floats = found["float", "sync"]
    assert 0 < int8["min_ms"] <= int8["median_ms"] <= int8["p90_ms"] <= int8["p99_ms"] <= int8["max_ms"]
    assert (int8["requests"], len(int8["rounds_ms"])) == (10, 2) and 0 < int8["added_mb"] < int8["peak_mb"]
    assert int8["per_second"] <= 1000 / int8["min_ms"]
    assert int8["float_ratio"] == pytest.approx(int8["median_ms"] / floats["median_ms"], 1e-3)
    assert [int8["accuracy"][key] for key in ("metric", "value", "evidence", "passed")] == ["top1", 1, "host", True]
    shipped = (benched / "artifacts/net/onnx-int8/net.onnx").read_bytes()
    assert int8["files"] == {"net.onnx": hashlib.sha256(shipped).hexdigest()} != floats["files"]
    assert (int8["precision"], floats["precision"], int8["runtime"]["name"]) == ("int8", "float32", "onnxruntime")
    assert int8["toolchains"]["base"]["onnxruntime"] == int8["runtime"]["version"]
    assert int8["toolchains"]["neural-compressor"]["neural-compressor"].startswith("3.")
    assert int8["platform"]["cpu"] and {"os", "governor", "mhz"} <= int8["platform"].keys()
    assert all(word in benched.outcome.text for word in ("Median ms", "p99", "Vs float", "top1 1.000", run["id"]))
    assert {point.variant for point in charts(benched / "bench-history.jsonl")[0].points} == {"float", "onnx-int8"}
    assert "net onnx-int8 on host" in (benched / "artifacts/report.html").read_text()


def test_only_timings_run_again_and_the_history_outlives_the_artifacts(colours):
    before = (colours / "bench-history.jsonl").read_bytes()
    assert not any(task.startswith("bench") for task in colours.doit("build").steps)
    colours.doit("clean", "build", "bench")
    shutil.rmtree(colours / "artifacts")
    assert (colours / "bench-history.jsonl").read_bytes() == before
    assert colours.doit("bench:onnx:net").built == {"bench:float:net:host:batch-1", "bench:onnx:net:host:batch-1"}
    assert (colours / "bench-history.jsonl").read_bytes().startswith(before) and len(runs(colours)) == 2
    assert "Latency (95%)" in colours.edgekiln("history", "compare", "first", "last")


def test_batches_threads_and_options_are_swept_and_release_nothing(colours):
    colours.append('batches = 3\nthreads = 1\nmodes = "sync"\nsweep.onnx.format = ["qdq", "qoperator"]').doit("bench")
    found = entries(colours, "variant", "setup")
    assert set(found) == {("float", ""), ("onnx-int8", ""), ("onnx-int8", "format=qoperator")}
    for each in found.values():
        assert (each["batch"], each["batching"], each["runtime"]["threads"]) == (3, "compiled", 1)
        assert each["accuracy"]["value"] == 1
    assert len({each["files"]["net.onnx"] for each in found.values()}) == 3
    assert [path.name for path in (colours / "artifacts/net").rglob("*")] == ["onnx-int8", "net.onnx"]
    assert (
        onnx.load(colours / "artifacts/net/onnx-int8/net.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_value
        == 1
    )


def test_models_share_a_device_in_turns_and_in_threads(colours, tmp_path):
    log = 'open(folder / f"{os.getpid()}.log", "a").write(session._model_path[-8])'  # n for net, t for two
    variables = faults.before_each_inference(tmp_path / "hook", log)
    colours.append('[bench.sharing.pair]\nmodels = ["net", "two"]\ndevices = ["a", "b"]\nswitch_every = 3' + SECOND)
    for name in "ab":
        colours.append(table(name, address="local", runs="onnx", validates=False, variables=variables))
    colours.doit("bench:sharing")
    found = entries(colours, "mode", "model", "device")
    assert set(found) == {
        *((mode, model, "a") for mode in ("switch-3", "threads") for model in ("net", "two")),
        *(("devices", "net", "a"), ("devices", "two", "b")),
    }
    assert all(each["total_per_second"] == pytest.approx(2 * each["per_second"], 1e-3) for each in found.values())
    assert found["switch-3", "net", "a"]["after_switch_ms"] > 0
    orders = [path.read_text() for path in (tmp_path / "hook").glob("*.log")]
    assert orders.count("nntt" + "nnnttt" * 2) >= 2 and {"".join(sorted(each)) for each in orders} == {
        "n" * 8 + "t" * 8
    }


@needs_sshd
def test_a_board_is_timed_over_ssh_and_a_lost_connection_is_history_too(colours, tmp_path):
    variables = faults.before_each_inference(tmp_path / "hook", faults.STALL)
    with sshd(tmp_path / "sshd") as server:
        keys = server.keys | {"folder": "~/a b;$(x)'", "python": python_of(BASE), "variables": variables}
        colours.append('devices = "board"\nmodes = "sync"\n' + table("board", runs="onnx", validates=False, **keys))
        process = colours.start("bench")
        faults.stalled(tmp_path / "hook")
        server.signal_connections(signal.SIGKILL)
        assert colours.finish(process).code != 0
        lost, timed = sorted(runs(colours)[-1]["entries"], key=lambda each: each["status"])
        assert (lost["status"], timed["status"]) == ("failed", "measured")
        assert "was lost" in lost["reason"] and "median_ms" not in lost and lost["files"]
        assert timed["address"] == f"ssh://127.0.0.1:{server.port}" and timed["platform"]["cpu"]


@needs_sshd
def test_a_board_without_onnxruntime_has_no_float_figure_and_an_absent_one_fails(colours, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import absent_onnxruntime")
    with sshd(tmp_path / "sshd") as server:
        keys = server.keys | {"runs": "onnx", "validates": False, "python": python_of(BASE)}
        colours.append(table("bare", **keys | {"variables": {"PYTHONPATH": tmp_path}}))
        colours.append(table("off", **keys | {"address": f"ssh://127.0.0.1:{free_port()}"}))
        colours.doit("bench:float:net:bare", "bench:float:net:off", ok=False)
    found = entries(colours, "device", "status")
    assert (
        set(found) == {("bare", "skipped"), ("off", "failed")}
        and "cannot be reached" in found["off", "failed"]["reason"]
    )


def has_loaded_a_model(pid):
    with suppress(OSError):
        return "model-0.so" in Path(f"/proc/{pid}/maps").read_text()


def test_a_tvm_rpc_server_validates_and_is_timed_until_it_is_lost(colours):
    colours.edit('["onnx"]', '["tvm"]').append('devices = "board"\n[targets.tvm]\nboards = "host"')
    with rpc_server(key="rk") as server:
        colours.append(table("board", address=server.url, runs="tvm-host")).doit("validate", "bench")
        assert colours.results()["net", "tvm-host-float32"]["evidence"] == "device"
        (entry,) = runs(colours)[-1]["entries"]
        assert (entry["mode"], entry["requests"], entry["accuracy"]["evidence"]) == ("sync", 10, "device")
        # This machine's memory and CPU are not the board's.
        assert (entry["peak_mb"], entry["platform"], entry["float_ratio"]) == (None, None, None)
        assert entry["address"] == f"rpc://127.0.0.1:{server.port}"

        process = colours.edit("repetitions = 5", "repetitions = 100000").start("bench")
        wait_until(lambda: any(map(has_loaded_a_model, descendants(server.process.pid))))
        server.kill()
        assert colours.finish(process).code != 0
        assert "was lost" in runs(colours)[-1]["entries"][0]["reason"]
        assert "cannot be reached" in colours.append('revision = "2"').doit("validate", ok=False).text


def test_an_interrupted_run_is_recorded(colours, tmp_path):
    variables = faults.before_each_inference(tmp_path / "hook", faults.STALL)
    colours.append(table("cpu", address="local", runs="onnx", validates=False, variables=variables))
    process = colours.start("-n", "1", "bench:float", "bench:onnx")  # in this order
    faults.stalled(tmp_path / "hook")
    process.send_signal(signal.SIGTERM)
    colours.finish(process)
    assert runs(colours)[-1]["interrupted"] and entries(colours, "variant", "mode")["float", "sync"]["median_ms"] > 0


def test_no_simulator_or_emulator_is_timed(colours):
    colours.edit('["onnx"]', '["onnx", "rknn"]').append(table("qemu", address="local", runs="*", emulated=True))
    assert timings(colours) == ["bench:float:net:host:batch-1", "bench:onnx:net:host:batch-1"]
    outcome = colours.doit("bench:rknn", ok=False)
    assert "no simulator or emulator is timed" in outcome.text and not outcome.built
    assert entries(colours, "variant", "status").keys() == {("rknn-rk3588", "skipped")}


def test_a_timing_runs_alone_and_holds_its_device(colours):
    project_graph = ProjectGraph.load(colours.root)
    files = dict.fromkeys(("artifact.json", "samples.bin"), Path())
    for node in project_graph.benchmarks.cases:
        step = node.planned(dict.fromkeys(node.needs, Result(files)))
        assert step.alone and step.device == "local"
    assert project_graph.benchmarks.cases.keys().isdisjoint(lineage(project_graph.groups()[TaskId("build")]))


def test_a_history_that_cannot_be_written_is_refused_before_timing(colours):
    outcome = colours.append('history = "cal"').doit("bench", ok=False)
    assert "Set `history` under [bench]" in outcome.text and not outcome.built
    assert len(list((colours / "artifacts").glob("bench-*.jsonl"))) == 1
