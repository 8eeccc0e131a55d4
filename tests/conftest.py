import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from kit.c import library_objects
from kit.project import Project
from kit.standins import StandIn
from kit.warm.session import Session
from toolchain.engine import worker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.register_assert_rewrite("kit.frigate", "kit.rewrites")

TIERS = ["real", "integration", "unit"]
# The files that take longest, in that order.
LONGEST = """
    real_models tutorial floor tasks frameworks install faults cluster boards interruption staleness rknn sharing
    rknn_fitting spoiling tvm fallback bench init bundles predict memryx recovery learning gate devices plugins import
""".split()  # noqa: SIM905


def pytest_collection_modifyitems(items):
    """Long files go first, for they would leave a core idle at the end."""

    def rank(item):
        name = item.path.stem.removeprefix("test_")
        return TIERS.index(item.path.parent.name), LONGEST.index(name) if name in LONGEST else len(LONGEST)

    if misplaced := {str(item.path) for item in items if item.path.parent.name not in TIERS}:
        raise pytest.UsageError(f"Move {', '.join(sorted(misplaced))} to one of tests/{{{','.join(TIERS)}}}.")
    items.sort(key=rank)


@pytest.fixture(scope="session", autouse=True)
def warm_session(tmp_path_factory):
    """Lets every project's commands start warm. xdist's workers have their folders side by side in the run's own."""
    run_folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run_folder = run_folder.parent
    with closing(Session(tmp_path_factory.mktemp("session"), run_folder / "shared")) as Project.session:
        yield


@pytest.fixture
def project(tmp_path):
    """An empty project with a store of its own. Toolchains are shared, being large."""
    return Project(tmp_path / "project", tmp_path / "store")


@pytest.fixture
def colours(project):
    """A project with a small classifier and labelled images, not yet built."""
    return project.with_colours()


@pytest.fixture(scope="session")
def plain_build(tmp_path_factory):
    """The colours project after `doit build`. Tests take its results through `Project.warmed_by`."""
    folder = tmp_path_factory.mktemp("plain")
    project = Project(folder / "project", folder / "store").with_colours()
    project.doit("build")
    return project


@pytest.fixture
def out(tmp_path, monkeypatch):
    """The output folder for a worker that is called as a plain function."""
    for name in ("work", "out"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "out"


@pytest.fixture
def warnings(monkeypatch):
    monkeypatch.setattr(worker, "_warnings", [])
    return worker._warnings


@pytest.fixture(scope="session")
def corpus():
    if "EDGEKILN_CORPUS" not in os.environ:
        pytest.skip("set EDGEKILN_CORPUS to a folder of real models and labelled images")
    return Path(os.environ["EDGEKILN_CORPUS"]).resolve()


@pytest.fixture(scope="session")
def c_library(tmp_path_factory):
    """The object files of the bundles' C library, with the sanitizers."""
    return library_objects(tmp_path_factory.mktemp("c-library"))


@pytest.fixture
def compiler(tmp_path):
    return StandIn(tmp_path / "bin", "edgetpu_compiler")
