"""A few seeded graphs through the real toolchains. benchmarks/generated.py runs any number."""

from kit.generator import trial

SEEDS = range(5)


def test_each_graph_gives_its_values_or_a_refusal_that_names_a_node(project):
    trial.write_project(project.root, SEEDS, trial.TARGETS)
    project.finish(project.start("validate"))
    verdicts = list(trial.verdicts(project.root))
    assert [each for each in verdicts if not each.is_sound] == []
    assert len(verdicts) == len(SEEDS) * len(trial.TARGETS)
    assert {each.target for each in verdicts if each.outcome == trial.RIGHT} == set(trial.TARGETS)
