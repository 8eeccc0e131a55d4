"""Imports in a whole build, and a few seeded graphs through every toolchain. benchmarks/generated.py runs more."""

from kit import models
from kit.awkward import IMAGE, suppressing
from kit.generator import trial
from kit.generator.sketch import Sketch

SEEDS = range(5)


def test_external_data_is_part_of_the_key(colours):
    def save(seed):
        (colours / "weights.bin").unlink(missing_ok=True)
        models.save(
            models.classifier(seed=seed),
            colours / "net.onnx",
            save_as_external_data=True,
            location="weights.bin",
            size_threshold=0,
        )

    save(0)
    colours.doit("import")
    save(1)
    outcome = colours.doit("import")
    assert (outcome.built, outcome.steps["import:net"]["reason"]) == ({"import:net"}, "model file weights.bin changed")
    (colours / "weights.bin").unlink()
    assert "keeps its weights in weights.bin, which is not beside it" in colours.doit("import", ok=False).text


def test_an_output_of_no_fixed_length_needs_a_task(colours, plain_build):
    colours.warmed_by(plain_build)
    models.save(suppressing(Sketch(0, IMAGE)), colours / "net.onnx")
    colours.edit('task = "classification"\n', "").edit('labels = "labels.csv"\n', "")
    outcome = colours.doit("build", ok=False)
    assert outcome.having("failed") == {"probe:net"}
    assert all(word in outcome.steps["probe:net"]["reason"] for word in ("'NonMaxSuppression_8'", "`cut`", "`task`"))


def test_each_graph_gives_its_values_or_a_refusal_that_names_a_node(project):
    trial.write_project(project.root, SEEDS, trial.TARGETS, effort="fast")  # learning changes no operator
    project.attempt("validate")
    verdicts = list(trial.verdicts(project.root))
    assert [each for each in verdicts if not each.is_sound] == []
    assert len(verdicts) == len(SEEDS) * len(trial.TARGETS)
    assert {each.target for each in verdicts if each.outcome == trial.RIGHT} == set(trial.TARGETS)
