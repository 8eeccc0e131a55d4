"""What models.toml makes of a pipeline: its steps, its bundles, and what it refuses."""

import pytest

from kit.pipelines import SQUARES
from toolchain.engine.graph import Result, TaskId, lineage
from toolchain.errors import BuildError
from toolchain.pipelines.requests import StageScores
from toolchain.project_graph import ProjectGraph
from toolchain.records.dataset import DatasetIndex
from toolchain.records.score import Score

PLAIN = SQUARES.replace('onnx.precision = "float32"\n', "")
THIRD = '\n[models.third]\nsource = "third.onnx"\ntask = "embedding"\n'


@pytest.fixture
def plan(tmp_path):
    def planned(*, finder="", colour="", more="", stages='"finder", "colour"', text=PLAIN):
        text = text.replace("[models.finder]", f"[models.finder]\n{finder}")
        text = text.replace("[models.colour]", f"[models.colour]\n{colour}")
        (tmp_path / "models.toml").write_text(text.replace('"finder", "colour"', stages) + more)
        return ProjectGraph.load(tmp_path)

    return planned


def shipped(project_graph):
    """Gives for each bundle the variant of each model, and the names of its pipelines."""
    return {
        each.variant: ([model.variant.name for model in each.models.values()], [one.name for one in each.pipelines])
        for each in project_graph.release.bundles.values()
    }


def names(nodes):
    return {node.name for node in lineage(nodes)}


RKNN = 'targets = ["rknn"]\n'
CHIP = "rknn-rk3588"
RK3566 = "rknn-rk3566"


@pytest.mark.parametrize(
    ("finder", "colour", "expected"),
    [
        (RKNN, 'rknn.precision = "float16"', {CHIP: ([CHIP, CHIP], ["both"])}),
        (RKNN + "fallback = true", "fallback = true", {CHIP: ([CHIP, CHIP], ["both"])}),
        ("", 'onnx.precision = "float16"', {"onnx-int8": (["onnx-int8", "onnx-float16"], ["both"])}),
        (
            RKNN,
            'rknn.precision = ["int8", "float16"]',
            {f"{CHIP}-{each}": ([CHIP, f"{CHIP}-{each}"], ["both"]) for each in ("int8", "float16")},
        ),
        (
            'onnx.precision = ["int8", "float32"]',
            'onnx.precision = ["float32", "int8"]',
            {name: ([name, name], ["both"]) for name in ("onnx-int8", "onnx-float32")},
        ),
        (RKNN + 'rknn.chips = "rk3566"', "", {RK3566: ([RK3566, RK3566], ["both"])}),
        (
            RKNN + 'rknn.chips = ["rk3588", "rk3566"]',
            RKNN,
            {CHIP: ([CHIP, CHIP], ["both"]), RK3566: ([RK3566, RK3566], ["both"])},
        ),
        (
            RKNN + 'rknn.chips = ["rk3588", "rk3566"]',
            'rknn.chips = "rk3588"',
            {CHIP: ([CHIP, CHIP], ["both"]), RK3566: ([RK3566], [])},
        ),
        (
            'targets = ["tvm"]\ntvm.boards = "own"\ntvm.custom.own = { kind = "llvm", mtriple = "aarch64-linux-gnu" }',
            "",
            {"tvm-own-float32": (["tvm-own-float32"] * 2, ["both"])},
        ),
        ('targets = ["rknn", "onnx"]', RKNN, {CHIP: ([CHIP, CHIP], ["both"]), "onnx-int8": (["onnx-int8"], [])}),
    ],
)
def test_every_bundle_of_a_pipeline_has_all_its_stages(plan, finder, colour, expected):
    assert shipped(plan(finder=finder, colour=colour)) == expected


def test_a_stage_of_two_pipelines_has_the_chips_of_both(plan):
    other = '[models.other]\nsource = "other.onnx"\ntask = "detection"\nvalidation = "val"\nrknn.chips = "rk3566"'
    more = f'[pipelines.second]\nstages = ["other", "colour"]\n{other}\n{RKNN}'
    assert shipped(plan(finder=RKNN, more=more)) == {
        CHIP: ([CHIP, CHIP], ["both"]),
        RK3566: ([RK3566, RK3566], ["second"]),
    }


def test_targets_are_handed_on_through_a_stage_that_starts_another_pipeline(plan):
    more = f'[pipelines.second]\nstages = ["colour", "third"]{THIRD}'
    planned = plan(finder=RKNN, colour='calibration = "cal"', more=more, text=PLAIN.replace("classification", "pose"))
    assert shipped(planned) == {CHIP: ([CHIP] * 3, ["both", "second"])}


def test_a_later_stage_that_is_validated_on_float_arrays_is_refused_first(plan, tmp_path):
    (check,) = plan(colour='validation = "val"').pipelines[0].gate.after
    DatasetIndex(kind="arrays", samples=[]).save(tmp_path)
    assert check.preflight
    with pytest.raises(BuildError, match="colour is validated on the ready-made arrays of 'val'"):
        check.plan(indexed={"colour": Result({DatasetIndex.FILE: tmp_path / DatasetIndex.FILE})})


def test_the_gate_of_a_target_includes_its_pipelines(plan):
    groups = plan(finder=RKNN).groups()
    assert "validate:rknn:both:rk3588" in names(groups[TaskId("validate", "rknn")])
    assert "bundle:rknn:rk3588" in names(groups[TaskId("bundle", "rknn", "both")])
    assert not [name for name in names(groups[TaskId("validate", "rknn", "finder")]) if "both" in name]


def test_a_later_stage_waits_for_no_build_of_an_earlier_one(plan):
    steps = names([plan().graph.nodes["compile:onnx:colour"]])
    assert "crop:both:colour:calibration" in steps
    assert not {"quantize:finder", "compile:onnx:finder"} & steps


def test_a_first_stage_in_float_still_keeps_its_calibration_pictures_apart(plan):
    first = plan(finder='onnx.precision = "float32"').candidates[0].variant.subject
    assert first.parts["calibration"].node.name == "overlap:finder"


def test_datasets_that_a_later_stage_names_are_its_own(plan):
    parts = plan(colour='calibration = "cal"').candidates[1].variant.subject.parts
    assert [each.data.name for each in parts.values()] == ["cal", "cal"]
    parts = plan(colour='validation = "val"').candidates[1].variant.subject.parts
    assert [each.data.name for each in parts.values()] == ["crops of cal", "val"]
    assert parts["calibration"].node.name == "overlap:colour:crops"


def test_a_stage_looks_at_the_last_one_that_finds_objects(plan):
    def parents(**given):
        return plan(stages='"finder", "colour", "third"', **given).pipelines[0].built.pipeline.chain.parents

    nested = PLAIN.replace("classification", "detection")
    assert parents(more=THIRD) == {"colour": "finder", "third": "finder"}
    assert parents(more=THIRD, text=nested) == {"colour": "finder", "third": "colour"}
    assert parents(more=f'join.third.parent = "finder"{THIRD}', text=nested)["third"] == "finder"


def test_stages_may_stand_in_any_order_in_the_file(plan):
    text = PLAIN.replace("[models.finder]", f"{THIRD}\n[models.finder]")
    assert [each.model for each in plan(text=text, stages='"finder", "colour", "third"').candidates] == [
        "third",
        "finder",
        "colour",
    ]


def test_only_keypoints_that_align_an_embedding_are_held_closer(plan):
    def loss(task, more=""):
        text = PLAIN.replace('"detection"', '"pose"').replace("classification", task)
        return plan(text=text, more=more).candidates[0].variant.subject.loss

    assert "aligning" in loss("embedding")
    assert "aligning" not in loss("embedding", 'join.colour.crop = "box"')
    assert "aligning" not in loss("classification")


def test_a_chip_without_python_needs_the_users_own_cropping(plan):
    chips = '\n[targets.rknn]\nchips = ["rv1106"]'
    with pytest.raises(BuildError, match="own_cropping"):
        plan(finder=RKNN, more=chips)
    assert list(shipped(plan(finder=RKNN, more=f"own_cropping = true{chips}"))) == ["rknn-rv1106"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"stages": '"finder"'}, "needs two models or more"),
        ({"stages": '"finder", "finder"'}, "names a model twice"),
        ({"stages": '"finder", "color"'}, "Did you mean 'colour'"),
        ({"stages": '"colour", "finder"'}, "models.colour: name a dataset"),
        ({"stages": '"colour", "finder"', "colour": 'validation = "val"'}, "finds no objects"),
        ({"more": THIRD}, "models.third: name a dataset"),
        ({"more": "join.finder.margin = 1"}, "names no later stage"),
        ({"more": "join.colour.margins = 1"}, "Did you mean 'margin'"),
        ({"more": "join.colour.shift = [1]"}, "shift: should be two numbers"),
        ({"more": 'join.colour.parent = "colour"'}, "no earlier stage"),
        ({"colour": RKNN}, "finder is built as onnx-int8; colour is built as rknn-rk3588"),
        ({"text": PLAIN.replace("pipelines.both", "pipelines.Finder")}, "Rename the pipeline"),
        ({"text": PLAIN.replace("colour", "label")}, "rename the model label"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_built(plan, given, message):
    with pytest.raises(BuildError, match=message):
        plan(**given)


def test_a_failed_gate_names_the_stages_that_could_be_more_precise(plan, tmp_path):
    def score(**fields):
        return Score(recovery=None, **{"failures": [], **fields})

    score(failures=["It is worse."], accuracy="lost").save(tmp_path)
    StageScores({"finder": score(precision="int8"), "colour": score(precision="float16")}).save(tmp_path)
    with pytest.raises(BuildError) as failed:
        plan(finder=RKNN).pipelines[0].gate.verdict(Result({path.name: path for path in tmp_path.glob("*.json")}))
    assert str(failed.value).splitlines()[:4] == [
        "The gate failed: It is worse.",
        "For finder with float16, set in models.toml:",
        "  [models.finder.rknn]",
        '  precision = "float16"',
    ]
    assert "colour" not in str(failed.value)
