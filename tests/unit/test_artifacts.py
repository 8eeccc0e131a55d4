"""What lies in artifacts/ is true, and what the user put there stays."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolchain.engine.graph import Node, Result, TaskId
from toolchain.engine.keys.parts import KeyParts
from toolchain.engine.observer import StepRecord
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.receipts import Receipt, Receipts
from toolchain.engine.store.reports import ReportFiles
from toolchain.errors import BuildError
from toolchain.project_graph import ProjectGraph
from toolchain.release.members import target_settings
from toolchain.release.pages.publish import REPORTS, write_refusal
from toolchain.targets.base import installed_targets
from toolchain.terminal.steps import StepPrinter, console_on


def test_a_report_that_was_rewritten_by_hand_is_set_aside(tmp_path):
    write_refusal(ReportFiles(ArtifactsFolder(tmp_path)), "a reason")
    assert all(map(ReportFiles(ArtifactsFolder(tmp_path)).is_ours, REPORTS))
    (tmp_path / "report.md").write_text("mine")
    write_refusal(ReportFiles(ArtifactsFolder(tmp_path)), "another reason")
    assert (tmp_path / "report.yours-1.md").read_text() == "mine" and "another" in (
        tmp_path / "report-private.html"
    ).read_text()
    assert "It failed." in (tmp_path / "report.md").read_text()


def publish(view, blob):
    blob.write_text("ours")
    view.publish(Node(TaskId("bundle"), print, folder="release"), Result({"dist/a": blob}), KeyParts(), lambda _: False)


def test_a_result_is_not_written_over_a_strange_file(project, tmp_path):
    project.write("release/a", "mine")
    with pytest.raises(BuildError, match="release/a is in the way"):
        publish(ArtifactsFolder(project.root), tmp_path / "blob")
    assert (project / "release/a").read_text() == "mine"


def test_two_steps_share_a_folder_that_either_may_leave_empty(project, tmp_path):
    view = ArtifactsFolder(project.root)

    def come_and_go(name):
        (blob := tmp_path / name).write_text(name)
        for _ in range(50):
            view.publish(Node(TaskId(name), print, folder="release"), Result({f"dist/{name}": blob}), KeyParts(), bool)
            assert view.withdraw(name) == [f"release/{name}"]

    with ThreadPoolExecutor() as pool:
        list(pool.map(come_and_go, "ab"))


def test_a_folder_may_be_a_link_to_another_disk(project, tmp_path):
    if not os.access("/dev/shm", os.W_OK) or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        (project / "release").symlink_to(other)
        publish(ArtifactsFolder(project.root), tmp_path / "blob")
        assert [path.read_text() for path in Path(other).iterdir()] == ["ours"]


@given(st.sets(st.text("я猫a:/.=", min_size=1, max_size=130).map("task:{}".format), max_size=3))
def test_any_task_can_have_a_receipt(tmp_path_factory, tasks):
    receipts = Receipts(tmp_path_factory.mktemp("receipts"))
    for task in tasks:
        receipts.put(task, Receipt(task, ["a/b"]), {})
    assert [receipts.get(task).key for task in receipts.tasks()] == sorted(tasks)


def test_a_receipt_of_the_first_format_is_read(tmp_path):
    (tmp_path / "a%3Ab.json").write_text('{"key": "k", "files": ["m/f"]}\n{"ingredients": {"x": "1"}}\n')
    receipts = Receipts(tmp_path)
    assert (receipts.tasks(), receipts.get("a:b")) == (["a:b"], Receipt("k", ["m/f"]))
    assert receipts.key_parts("a:b") == {"x": "1"}


def test_a_name_too_long_for_a_bundle_is_refused_at_once(colours):
    colours.edit("colours", "猫" * 64).edit("1.0", "猫" * 30)
    with pytest.raises(BuildError, match="Shorten `name` or `version`"):
        ProjectGraph.load(colours.root)


def test_the_lineage_has_every_setting_of_its_own_variant():
    def settings(target, variant, **given):
        return target_settings(installed_targets()[target].options(**given), variant)

    cut = {"cut_outputs": ["/head/Conv"], "extensions": ["Yolov10"], "layer_bits": {"/a": 16}}
    assert settings("memryx", "memryx", **cut, compiler="/opt/mx_nc", optional=True) == cut
    assert settings("rknn", "rknn-rk3566", chips=["rk3588", "rk3566"], precision="float16") == {"precision": "float16"}


def test_a_repeated_reason_names_the_task_that_had_it_first(capsys):
    printer = StepPrinter(console_on())
    for task, reason in (("a", "Broken.\nLog: a"), ("b", "Other."), ("c", "Broken.\nLog: c")):
        printer.finished(StepRecord(f"compile:{task}", "failed", reason))
    assert capsys.readouterr().out.endswith("For the same reason as compile:a.\n")
