import os
from pathlib import Path

import pytest
from hypothesis import settings

from kit.project import Project
from toolchain.engine import worker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_collection_modifyitems(items):
    """Files with real models go first. Being the longest, they would leave a core idle at the end."""
    slow = {item.path for item in items if "corpus" in item.fixturenames}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture
def project(tmp_path):
    """An empty project with a store of its own. Toolchains are shared, being large."""
    return Project(tmp_path / "project", tmp_path / "store")


@pytest.fixture
def colours(project):
    """A project with a small classifier and labelled images, not yet built."""
    return project.with_colours()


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
