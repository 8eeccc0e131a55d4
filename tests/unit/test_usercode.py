import sys
from pathlib import Path

import pytest

from toolchain.data.usercode import code_files, load_function
from toolchain.errors import BuildError


@pytest.fixture
def load(project, out, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield lambda reference: load_function(reference, code_files(project.root, reference))
    for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
        del sys.modules[name]


@pytest.mark.parametrize("path", ["Path(__file__).parent / 'tables/a.csv'", "Path('mine/tables/a.csv')"])
def test_declared_data_is_an_input_and_is_found(project, load, warnings, path):
    source = f"from pathlib import Path\nDATA_FILES = ['tables', '../*.json']\ndef score(): return ({path}).read_text()"
    project.write("mine/metric.py", source).write("mine/tables/a.csv", "7").write("b.json", "").write("c.txt", "")
    assert list(code_files(project.root, "mine.metric:score")) == ["b.json", "mine/metric.py", "mine/tables/a.csv"]
    assert load("mine.metric:score")() == "7"
    assert not warnings


def test_undeclared_data_is_never_read_unnoticed(project, load, tmp_path_factory):
    project.write("mine.py", "def score(name): return open(name).read()").write("costs.csv", "7")
    score = load("mine:score")
    elsewhere = tmp_path_factory.mktemp("home") / "table.csv"
    with pytest.raises(BuildError, match=r"(?s)mine:score reads or looks for costs\.csv.*DATA_FILES"):
        score("costs.csv")
    elsewhere.write_text("8")
    assert score(Path(elsewhere)) == "8"  # as a loader is given its sample
    with pytest.raises(BuildError, match=r"reads or looks for /.*table\.csv"):
        score(str(elsewhere))


@pytest.mark.parametrize(
    ("value", "message"),
    [("['a.csv']", "matches no file"), ("['../out.csv']", "outside the project"), ("[NAME]", "line 1: .* not a list")],
)
def test_bad_declarations(project, value, message):
    project.write("mine.py", f"DATA_FILES = {value}").write("../out.csv", "")
    with pytest.raises(BuildError, match=message):
        code_files(project.root, "mine:score")


@pytest.mark.parametrize("name", ["signal", "toolchain"])
def test_a_module_whose_name_is_taken_is_refused(project, load, name):
    project.write(f"{name}.py", "def score(): return 1")
    with pytest.raises(BuildError, match=f"Your module {name} has the name of one that"):
        load(f"{name}:score")
