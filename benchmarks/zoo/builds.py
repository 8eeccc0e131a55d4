"""What the zoo's scripts share: its models, their builds, and Markdown tables."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import tomlkit

sys.path.extend(str(Path(__file__).parents[2] / each) for each in ("benchmarks", "benchmarks/zoo", "tests"))
from costs import DOIT, UNWANTED
from texts import write_texts

from kit.project import Project
from toolchain.engine.scheduling.staleness import Staleness
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store
from toolchain.project_graph import ProjectGraph
from toolchain.records.artifact import Artifact

HERE = Path(__file__).parent
FAILS = "fails"


def read_zoo(corpus, folder):
    """Also makes the folder, and draws the pictures of text in it, unless they are there."""
    text = (HERE / "zoo.toml").read_text()
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "lines/validation/label.txt").exists():  # which is written last
        write_texts(folder)
    for mark, place in (("@", corpus.resolve()), ("~", folder)):
        text = text.replace(f'"{mark}/', json.dumps(f"{place}/")[:-1])
    return tomllib.loads(text)


def check_models(parser, names, zoo):
    if unknown := [name for name in names if name not in zoo["models"]]:
        parser.error(f"the zoo has no {', '.join(unknown)}. It has {', '.join(zoo['models'])}")


class Build:
    """One model with some settings, as a project in a folder of its own. A model's builds share a store."""

    def __init__(self, zoo, name, folder, title, **settings):
        model = zoo["models"][name] | {"targets": ["rknn"]} | settings
        self.project = Project(folder / name / title, folder / name / "store")
        self.project.write("models.toml", tomlkit.dumps({"datasets": zoo["datasets"], "models": {name: model}}))

    def run(self, *tasks):
        """Runs these tasks on one core, and gives the CPU seconds. A failure shows in the results, and in build.log."""
        variables = {name: value for name, value in os.environ.items() if name not in UNWANTED}
        variables |= self.project.variables
        with (self.project / "build.log").open("a") as log:
            command = [*DOIT, "-n", "1", *tasks]
            process = subprocess.Popen(command, cwd=self.project.root, env=variables, stdout=log, stderr=log)
            usage = os.wait4(process.pid, 0)[2]
        return usage.ru_utime + usage.ru_stime

    def steps(self):
        """The status of each step in the last run."""
        steps = json.loads((self.project / "artifacts/last-run.json").read_text())["steps"]
        return {step["task"]: step["status"] for step in steps}

    def result(self, variant, *tasks):
        """Runs these tasks, and gives the variant's entry of report.json. It is empty if there is none."""
        self.run(*tasks)
        results = {name: result for (_, name), result in self.project.results().items()}
        return results.get(variant, {})

    def compiled(self):
        """Compiles its one variant, with no simulation, and gives the file's `Artifact`. None if that fails."""
        self.run("compile")
        project_graph = ProjectGraph.load(self.project.root)
        staleness = Staleness(
            Store(self.project.store), ArtifactsFolder(project_graph.project.artifacts), project_graph.graph
        )
        (candidate,) = project_graph.candidates
        result = staleness.forecast(candidate.variant.compiled).result
        return Artifact.find(result.files) if result else None


def score(result, key="value"):
    return FAILS if result.get(key) is None else f"{100 * result[key]:.1f}"


def line(cells):
    return f"| {' | '.join(cells)} |"


def print_table(headings, rows):
    for cells in (headings, ["---"] * len(headings), *rows):
        print(line(cells))
