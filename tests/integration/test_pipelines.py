"""A pipeline from its pictures to its bundle, with one stage in float32 and the other in int8."""

import json
import subprocess
import sys
import tarfile
from dataclasses import replace

import pytest

from kit.pipelines import CELL, picture, squares_in, with_squares
from kit.project import Project
from toolchain.records.manifest import Manifest
from toolchain.release.changes import Tolerances, compare

BUNDLE = "squares-1.0-onnx-float32"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    project = with_squares(Project(folder / "project", folder / "store"))
    project.outcome = project.doit("build")
    with tarfile.open(project / f"artifacts/release/{BUNDLE}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    project.bundle = folder / BUNDLE
    return project


def colours_by_cell(answers):
    return {
        (each["box"][0] / (2 * CELL), each["box"][1] / (2 * CELL), each["colour"][0]["class_id"]) for each in answers
    }


def test_stages_of_two_precisions_go_in_one_bundle(built):
    manifest = json.loads((built.bundle / "manifest.json").read_text())
    assert built.bundles() == [f"{BUNDLE}.tar.gz"]
    assert [(each["name"], each["precision"]) for each in manifest["models"]] == [
        ("finder", "float32"),
        ("colour", "int8"),
    ]
    (pipeline,) = manifest["pipelines"]
    assert pipeline["stages"] == ["finder", "colour"]
    assert pipeline["joins"]["colour"]["crop"] == "box"
    assert pipeline["validation"]["value"] == 1
    assert "## both" in (built.bundle / "README.md").read_text()


def test_a_later_stage_calibrates_on_crops_of_the_calibration_pictures_only(built):
    calibration = json.loads(built.stored("crop:both:colour:calibration", "index.json").read_text())["samples"]
    assert sorted({each["name"].partition(",")[0] for each in calibration}) == [f"private-{n}.png" for n in range(8)]
    assert len(calibration) == 24


def test_crops_of_one_picture_count_once(built):
    results = built.results()
    assert (results["colour", "onnx-int8"]["samples"], results["colour", "onnx-int8"]["pictures"]) == (54, 18)
    assert results["both", "onnx-float32"]["samples"] == 18
    assert "finder then colour" in built.outcome.text


def test_predict_gives_each_object_its_later_answers(built, tmp_path):
    picture(7000).save(tmp_path / "new.png")
    command = [sys.executable, built.bundle / "predict.py", "--model", "both", "--json", "--draw", "out.png", "new.png"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert colours_by_cell(json.loads(printed)["answers"]) == set(squares_in(7000))
    assert (tmp_path / "out.png").is_file()


def test_run_shows_a_pipeline_also_where_nothing_is_found(built, tmp_path):
    picture(7001).save(tmp_path / "some.png")
    picture(7001).point(lambda value: value // 8).save(tmp_path / "none.png")
    text = built.edgekiln("run", "both", str(tmp_path), "--json")
    nothing, some = json.loads(text[text.index("[{") :])
    assert nothing["answers"] == nothing["float"] == []
    assert colours_by_cell(some["answers"]) == colours_by_cell(some["float"]) == set(squares_in(7001))
    assert (built / some["picture"]).is_file()


@pytest.mark.thorough
def test_what_run_finds_in_a_picture_stays_out_of_a_shared_cache(built, tmp_path):
    for machine in ("first", "second"):  # which finds the first's result, without its files
        project = built.copy_to(tmp_path / machine)
        project.variables |= {"EDGEKILN_REMOTE_CACHE": str(tmp_path / "shared")}
        picture(7003).save(project / "new.png")
        assert "colour: class" in project.edgekiln("run", "both", "new.png")
    pushed = [each.read_bytes() for each in (tmp_path / "shared").rglob("*") if each.is_file()]
    assert any(b"new.png, crop 1" in each for each in pushed)
    assert not any(b'"box": [' in each or each.startswith(b"\x89PNG") for each in pushed)


def test_nothing_that_is_published_names_a_picture(built):
    pages = [built / f"artifacts/{name}" for name in ("report.html", "report.md", "junit.xml")]
    for path in (*pages, *(each for each in built.bundle.rglob("*") if each.is_file())):
        assert b"private-1" not in path.read_bytes(), path
    assert "finder then colour" in pages[0].read_text()


def test_a_pipeline_that_is_refused_takes_its_stages_with_it(built, tmp_path):
    project = built.copy_to(tmp_path).append("gate = { require_decisive = true }")
    outcome = project.doit("build", ok=False)
    assert outcome.having("failed") == {"validate:onnx:both:float32"}
    assert not outcome.built
    assert project.bundles() == []
    assert project.results()["finder", "onnx-float32"]["held_back_by"] == ["both"]
    assert "not released, since both failed" in outcome.text


def test_too_few_crops_are_refused_with_their_count(built, tmp_path):
    project = built.copy_to(tmp_path).append("join.colour.max_crops = 1")
    outcome = project.doit("quantize", ok=False)
    assert "finder gives it 8, from 8 of the 8 calibration pictures" in " ".join(outcome.text.split())


def test_comparing_bundles_sees_a_pipeline(built):
    old = Manifest.read(built.bundle / "manifest.json")
    (pipeline,) = old.pipelines
    worse = replace(
        pipeline,
        joins={"colour": replace(pipeline.joins["colour"], margin=0.5)},
        validation=replace(pipeline.validation, value=0.95),
    )
    *_, changed = compare(old, replace(old, pipelines=[worse]), Tolerances())
    assert (changed.name, changed.regresses, changed.breaks_contract) == ("both", True, False)
    assert [each.key for each in changed.inputs] == ["joins.colour.margin"]
    assert compare(old, replace(old, pipelines=None), Tolerances())[-1].breaks_contract
    assert {each.status for each in compare(old, old, Tolerances())} == {"unchanged"}


PARTS = """
join.parts.max_crops = 1
join.colour.max_crops = 2

[models.parts]
source = "finder.onnx"
task = "detection"
decoder = "cells:squares"
calibration = "cal"
validation = "val"
input.preset = "unit"
onnx.precision = "float32"

[devices.here]
address = "local"
runs = ["onnx"]
"""


@pytest.mark.thorough
def test_three_stages_run_on_a_device_as_a_fallback_built_them(built, tmp_path):
    project = built.copy_to(tmp_path).edit('["finder", "colour"]', '["finder", "parts", "colour"]').append(PARTS)
    project.edit("quantize.recover = false", "quantize.recover = false\nfallback = true\ngate.min_agreement = 0.99999")
    project.doit("build")
    results = project.results()
    assert results["colour", "onnx-int8"]["precision"] == "float32"
    assert (results["both", "onnx-float32"]["evidence"], results["both", "onnx-float32"]["value"]) == ("device", 1)

    picture(7002).save(project / "new.png")
    text = project.edgekiln("run", "both", "new.png", "--json")
    (shown,) = json.loads(text[text.index("[{") :])
    (square,) = (each for each in shown["answers"] if each["parts"])
    colours = {(2 * CELL * column, 2 * CELL * row): colour for column, row, colour in squares_in(7002)}
    read = [each for each in square["parts"] if each["colour"]]
    assert [each["colour"][0]["class_id"] for each in read] == [colours[tuple(square["box"][:2])]] * 2
    assert all(square["box"][0] <= each["box"][0] < each["box"][2] <= square["box"][2] for each in square["parts"])
