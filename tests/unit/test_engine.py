import ast
import hashlib
import os
import re
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.project import REPOSITORY, Silent, overwrite_unnoticed
from toolchain.engine.environments import HOST
from toolchain.engine.execution.runner import Runner
from toolchain.engine.graph import ProjectPath, Result, Step
from toolchain.engine.keys.code import closure, source_of, summary_of
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.parts import Keys, differences
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.records.codec import Symbol
from toolchain.records.files import EvalFiles, FileSet
from toolchain.records.reading import Scoring
from toolchain.validate.requests import ApplyGate, Limits

WORKER = "toolchain.data.workers.inventory:unpack_dataset"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)
OPTIONS = st.dictionaries(st.text(max_size=4), VALUES, max_size=3)
KEYS = Keys(FileHashes(Path(os.devnull)))


def step_of(worker=WORKER, request="toolchain.engine.step:Request", **parts):
    return Step(worker=worker, request=request, environment=HOST, **parts)


def key(**parts):
    return KEYS.key_parts(step_of(**parts)).key


def canonical(value):
    if isinstance(value, dict):
        return [(name, canonical(each)) for name, each in value.items()]
    return repr([canonical(each) for each in value] if isinstance(value, list) else value), type(value).__name__


@given(OPTIONS, OPTIONS)
def test_keys_are_equal_exactly_when_options_are(first, second):
    assert key(options=first) == key(options=dict(reversed(first.items())))
    first, second = (dict(sorted(each.items())) for each in (first, second))
    assert (key(options=first) == key(options=second)) == (canonical(first) == canonical(second))
    assert bool(differences(*(KEYS.key_parts(step_of(options=each)).spelled_out() for each in (first, second)))) == (
        canonical(first) != canonical(second)
    )


@given(st.dictionaries(st.text(max_size=3), st.integers(), min_size=2))
def test_the_order_within_an_option_counts(shapes):
    assert key(options={"shapes": {"given": shapes}}) != key(
        options={"shapes": {"given": dict(reversed(shapes.items()))}}
    )


def test_a_path_in_the_project_enters_the_key_as_written():
    here, there, other = (ProjectPath(Path(root), name) for root, name in (("/a", "id"), ("/b", "id"), ("/a", "id2")))
    assert key(options={"device": [here]}) == key(options={"device": [there]}) != key(options={"device": [other]})
    assert os.fspath(there) == "/b/id"


def test_any_flipped_bit_in_an_entry_is_a_miss(tmp_path):
    store = Store(tmp_path / "store")
    hashes = FileHashes(tmp_path / "memo")
    with store.scratch("k") as scratch:
        (scratch / "a.bin").write_text("a")
        store.put("k", Result(store.take(scratch, hashes), "a summary", ("a warning",)))
    assert store.get("k", hashes).warnings == ("a warning",)
    data = store._entry("k").read_bytes()
    for at, byte in enumerate(data):
        store._entry("k").write_bytes(data[:at] + bytes([byte ^ 1 << at % 8]) + data[at + 1 :])
        assert store.get("k", hashes) is None
    store.prune(max_bytes=1e9, max_age=1e9, on_wait=print)
    assert store.usage() == (0, 0)


def test_keys_cover_content_names_and_order_but_no_path(tmp_path):
    a, b, twin = (tmp_path / name for name in "abc")
    for path, text in ((a, "1"), (b, "2"), (twin, "1")):
        path.write_text(text)
    assert key(inputs={"x": {"p": a, "q": b}}) == key(inputs={"x": {"p": twin, "q": b}})
    variations = [{"p": a, "q": b}, {"q": b, "p": a}, {"p": b, "q": a}, {"p": a, "r": b}, {"p": a}, a, {}, None]
    assert len({key(inputs={"x": each}) for each in variations}) == len(variations)


def test_hashes_see_edits_within_one_clock_tick(tmp_path):
    path = tmp_path / "file"
    hashes = FileHashes(tmp_path / "memo")
    path.write_bytes(b"\xff")
    for value in range(30):
        overwrite_unnoticed(path, bytes([value]))
        assert hashes.of(path) == hashlib.sha256(bytes([value])).hexdigest()


def test_code_is_followed_through_every_kind_of_import(tmp_path):
    files = {
        "pkg/__init__.py": "",
        "pkg/a.py": "import os\nfrom . import b\ndef f():\n    import pkg.sub.c",
        "pkg/b.py": "from .a import f",
        "pkg/sub/__init__.py": "",
        "pkg/sub/c.py": "from ..d import thing",
        "pkg/d.py": "",
        "pkg/unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert closure(["pkg.a"], lambda name: source_of(name, tmp_path)).keys() == files.keys() - {"pkg/unused.py"}


def test_meaning_tells_code_apart_but_not_comments(tmp_path):
    def meaning(text):
        (tmp_path / "x.py").write_text(text)
        return summary_of(tmp_path / "x.py")["meaning"]

    assert meaning("x = (1)  # one") == meaning('"""Doc."""\nx=1')
    assert len({meaning(f"x = {value}") for value in ("0", "0.0", "False", "None", "''", "[]", "()")}) == 7


IMPORTERS = re.compile(
    r"\b(import_module|__import__|resolve_name|run_module|run_path|spec_from_file_location|exec_module"
    r"|(?<!\.)exec|(?<!\.)eval)\b"
)
# What these load enters the key in another way.
COVERED = {
    ("interpreter.py", "__import__(module, fromlist=[name])"),  # what a Decoding names, as Symbols
    # These load a bundle's code or a user's, whose files are inputs of the step.
    ("isolation.py", "__import__(f'{self._package}.{name}', fromlist=fromlist)"),
    ("isolation.py", "__import__(name, globals, locals, fromlist, level)"),
    ("isolation.py", "from importlib.util import module_from_spec, spec_from_file_location"),
    ("isolation.py", "spec_from_file_location(fullname, file, loader=loader)"),
    ("isolation.py", "super().exec_module(module)"),
    ("packed_script.py", "importlib.import_module('predict')"),
    ("packed_pipeline_script.py", "importlib.import_module('predict')"),
    ("packed_script.py", "importlib.import_module('selftest')"),
    ("codec.py", "importlib.import_module(self.module)"),  # a Symbol: the step's worker, or one in its request
    ("step.py", "importlib.util.resolve_name(worker, cls.__module__.rpartition('.')[0])"),  # imports nothing
    ("forkserver.py", "importlib.import_module(module)"),  # libraries, by their lock
    ("interpreter.py", "importlib.import_module(name)"),  # likewise
    ("calibration.py", "runpy.run_path(str(path), init_globals={'sum': _sum_of_array})"),  # likewise
    ("from_keras.py", "importlib.import_module('tf_keras')"),
    ("from_keras.py", "importlib.import_module('keras.src.utils.file_utils')"),
    ("usercode.py", "guarded(importlib.import_module, module_name)"),  # the user's files, which are inputs
}


def dynamic_imports(text):
    """Each call or statement that mentions a way to import by a value, whatever the value is."""
    if not IMPORTERS.search(text):
        return
    for parent in ast.walk(ast.parse(text)):
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Name | ast.Attribute | ast.alias):
                name = f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", None) or node.name
                if any(found.end() == len(name) for found in IMPORTERS.finditer(name)):
                    yield ast.unparse(parent)


def code_of_workers(root, package):
    """A worker is a module that ends as some "module:name" string does, and defines that name."""
    texts = {path: path.read_text() for path in (root / package).rglob("*.py")}
    named = {pair for text in texts.values() for pair in re.findall(r"""(\w+):(\w+)["']""", text)}
    modules = {path: path.relative_to(root).with_suffix("").as_posix().removesuffix("/__init__") for path in texts}
    workers = [
        module.replace("/", ".")
        for path, module in modules.items()
        if any(module.endswith(f"/{stem}") and re.search(rf"(def|class) {name}\b", texts[path]) for stem, name in named)
        and path.stem != "commands"  # a target's subcommands, which no step runs
    ]
    find = cache(lambda name: source_of(name, root))
    return {path: texts[path] for path in closure(workers, find).values()}


def dynamic_imports_of_workers(root, package):
    return {
        (path.name, call) for path, text in code_of_workers(root, package).items() for call in dynamic_imports(text)
    }


def test_no_worker_code_escapes_the_key_through_a_dynamic_import():
    found = dynamic_imports_of_workers(REPOSITORY, "toolchain")
    assert found - COVERED == set()
    assert {"from_keras.py", "usercode.py", "interpreter.py"} <= {name for name, _ in found}  # so workers were found


def test_workers_load_only_the_symbols_that_they_are_given():
    code = code_of_workers(REPOSITORY, "toolchain")
    # These only write down a function or a cost model, for the requests of later steps.
    naming = {"decoding.py", "cost.py", "speed.py"}
    assert {path.name for path, text in code.items() if "Symbol(" in text} == {"codec.py", "step.py", *naming}


def test_a_symbol_anywhere_in_a_request_brings_its_code_into_the_key():
    def code(task):
        scoring = Scoring(reading_of(task), Symbol(installed_kinds()[task].metric))
        files = {"run": {}, "variant": FileSet(), "data": EvalFiles(), "examined": Path(__file__)}
        step = ApplyGate(**files, scoring=scoring, evidence=None, gate=Limits()).step(HOST)
        return KEYS.key_parts(step).code.hashes.keys()

    own = {f"toolchain/kinds/detection/{name}.py" for name in ("board/decoders", "workers/metric", "workers/reader")}
    assert own <= code("detection") and own.isdisjoint(code("classification"))


@pytest.mark.parametrize(
    "code",
    [
        "importlib.import_module('pkg.hidden')",
        'importlib.import_module(f"{__package__}.{name}")',
        "importlib.import_module(name)",
        "from importlib import import_module as load",
        "load = importlib.import_module",
        "__import__(name)",
        "runpy.run_module(name)",
        "exec('import pkg.hidden')",
    ],
)
def test_a_dynamic_import_is_found_in_what_a_worker_imports_and_only_there(tmp_path, code):
    files = {
        "__init__.py": "",
        "nodes.py": f'{code}\nStep(f"{{WORKERS}}.job:work")',
        "job.py": "from pkg import helper\ndef work(model): model.eval()",
        "helper.py": code,
    }
    (tmp_path / "pkg").mkdir()
    for name, text in files.items():
        (tmp_path / "pkg" / name).write_text(text)
    assert [name for name, _ in dynamic_imports_of_workers(tmp_path, "pkg") - COVERED] == ["helper.py"]


def test_pruning_keeps_the_recently_used_and_what_they_share(tmp_path):
    store = Store(tmp_path / "store")
    hashes = FileHashes(tmp_path / "memo")
    for age, name in enumerate("abc"):
        with store.making(name, print), store.scratch(name) as scratch:
            (scratch / "own").write_text(name * 100)
            (scratch / "shared").write_text("s" * 1000)
            store.put(name, Result(store.take(scratch, hashes)))
        os.utime(store._entry(name), (0, store._entry(name).stat().st_mtime - age * 100))
    store.prune(max_bytes=1250, max_age=1e9, on_wait=print)
    assert [bool(store.get(name, hashes)) for name in "abc"] == [True, True, False]
    assert store.usage() == (2, 1200)
    store.prune(max_bytes=1e9, max_age=50, on_wait=print)
    assert store.usage() == (1, 1100)


def test_a_worker_that_writes_nothing_has_failed(tmp_path, monkeypatch):
    (tmp_path / "idle.py").write_text("def work(out, request): pass")
    monkeypatch.syspath_prepend(tmp_path)
    runner = Runner(Store(tmp_path / "store"), FileHashes(tmp_path / "memo"), tmp_path / "servers")
    with closing(runner), pytest.raises(BuildError, match="without writing anything"):
        runner.run(step_of("idle:work"), "key", log=tmp_path / "log", timeout=60, activity=Silent())


def test_warnings_hold_no_path_of_this_machine(tmp_path, monkeypatch):
    (tmp_path / "wary.py").write_text(
        "from pathlib import Path\n"
        "from toolchain.plugin import Files, Request, warn\n"
        "class Given(Request):\n"
        "    one: Path\n"
        "    many: Files\n"
        "def work(out, given):\n"
        "    (out / 'x').touch(); warn(f'{given.one}, {given.many[\"sub/a.txt\"]} and {out}')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    step = step_of(
        "wary:work", "wary:Given", inputs={"one": tmp_path / "wary.py", "many": {"sub/a.txt": tmp_path / "wary.py.txt"}}
    )
    with closing(Runner(Store(tmp_path / "store"), FileHashes(tmp_path / "memo"), tmp_path / "servers")) as runner:
        result = runner.run(step, "key", log=tmp_path / "log", timeout=60, activity=Silent())
    assert result.warnings == ("wary.py, sub/a.txt and out",)
