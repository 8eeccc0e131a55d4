"""Several checkouts of one project, each with its own store."""

import shutil

from kit.project import REPOSITORY, Project


def checkout(project, folder, **variables):
    shutil.copytree(project.root, folder / "project", ignore=shutil.ignore_patterns("artifacts"))
    copy = Project(folder / "project", folder / "store")
    copy.variables = project.variables | copy.variables | variables
    copy.is_cold = project.is_cold
    copy.replays = project.replays
    return copy


def bundles_of(project):
    bundles = {path.name: path.read_bytes() for path in (project / "artifacts/release").glob("*.tar.gz")}
    assert bundles
    return bundles


def toys(project, *tasks, ok=True):
    project.variables["PYTHONPATH"] = f"{REPOSITORY}:{REPOSITORY / 'tests'}"
    return project.doit("-m", "kit.toy_build", *tasks, program="python", ok=ok)
