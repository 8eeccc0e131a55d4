"""What lies in artifacts/ is true, and what the user put there stays."""

import json
from pathlib import Path

import pytest
from junitparser import JUnitXml

from kit.bundles import bundle_of, manifest_of, members
from kit.project import Project
from toolchain.release.pages.publish import REPORTS

TWIN = """
[models.twin]
source = "net.onnx"
task = "classification"
calibration = "cal"
validation = "val"
input.preset = "unit"
"""
BLURRED = "Some samples are blurred"
WARY = f"""\
from toolchain.plugin import warn
def score(outputs, reference, label):
    warn("{BLURRED} (07.bmp).")
    return float(outputs["logits"].argmax() == label)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory, plain_build):
    folder = tmp_path_factory.mktemp("built")
    project = Project(folder / "project", folder / "store").with_colours().warmed_by(plain_build)
    project.append(TWIN).doit("bundle")
    return project


@pytest.fixture
def built(original, tmp_path):
    return original.copy_to(tmp_path)


def report_of(project):
    return json.loads((project / "artifacts/report.json").read_text())


def test_warnings_travel_with_a_result(built):
    built.write("wary.py", WARY).edit('task = "', 'metric = "wary:score"\ntask = "').doit("bundle")
    built.doit("fetch")
    assert report_of(built)["status"] == "passed"
    assert all(any(f"{BLURRED} (07.bmp)" in each for each in result["warnings"]) for result in built.results().values())
    for page in ("report.html", "report.md"):
        assert BLURRED in (built / "artifacts" / page).read_text()
    (suite,) = JUnitXml.fromfile(str(built / "artifacts/junit.xml"))
    assert [BLURRED in case.system_err for case in suite] == [True, True]
    assert any(f"{BLURRED} (one file)" in each for each in manifest_of(built)["models"][0]["warnings"])
    assert BLURRED in members(built)["README.md"].decode()
    assert not any(b"07.bmp" in data for data in members(built).values())


def test_a_bundle_and_its_signature_last_as_long_as_they_are_true(built):
    signature = Path(f"{bundle_of(built)}.sig")
    signature.write_text("signed")
    assert "Removed the signature" in built.edit(TWIN, "").doit("validate").text
    assert built.bundles() == []
    built.append(TWIN).doit("bundle")
    assert signature.read_text() == "signed"
    built.edit('"1.0"', '"1.1"').doit("bundle")
    assert built.bundles() == ["colours-1.1-onnx-int8.tar.gz"]


def test_a_failed_variant_is_marked_where_it_lies(built):
    mark = built / "artifacts/twin/onnx-int8/FAILED.txt"
    strict = 'quantize.float_ops = ["Conv"]'
    built.append(strict).doit("validate", ok=False)
    assert "max_float_share" in mark.read_text() and not (built / "artifacts/net/onnx-int8/FAILED.txt").exists()
    built.edit(strict, "").doit("validate")
    assert not mark.exists()


def test_a_narrow_run_remembers_a_crash_until_its_cause_changes(built):
    built.write("own.py", "import os\ndef score(*_): os.abort()").append('metric = "own:score"')
    built.doit("validate", ok=False)
    built.doit("validate:onnx:net")
    assert "crashed" in built.results()["twin", "onnx-int8"]["reason"] and report_of(built)["status"] == "failed"
    assert "not validated yet" not in (built / "artifacts/report.html").read_text()
    assert (built / "artifacts/twin/onnx-int8/FAILED.txt").exists()
    built.write("own.py", "def score(*_): return 1").doit("validate:onnx:net")
    assert report_of(built)["status"] == "incomplete"


@pytest.mark.parametrize("mistake", ["[oops", "x = " + "[" * 5000], ids=["typo", "nested"])
def test_no_report_outlives_a_project_that_cannot_be_read(built, mistake):
    built.append(mistake).doit("build", ok=False)
    report = report_of(built)
    assert (report["status"], report["results"], list(report["problems"])) == ("failed", [], ["models.toml"])


def test_the_users_own_files_stay(colours):
    own = [".gitignore", "last-run.json", *(each.name for each in REPORTS)]
    for name in own:
        colours.write(f"artifacts/{name}", '{"steps": []}')
    colours.doit("clean")
    assert "artifacts/report.md is your own" in colours.doit("fetch").text
    colours.doit("clean")
    colours.append("[oops").doit("build", ok=False)
    assert {(colours / "artifacts" / name).read_text() for name in own} == {'{"steps": []}'}
