"""What the first release wrote opens whole. The files in tests/kit/released are its own output: never rewrite them."""

import json

from kit.project import REPOSITORY
from toolchain.bench import history
from toolchain.records.artifact import Artifact
from toolchain.records.manifest import Manifest
from toolchain.records.report import VariantResult

RELEASED = REPOSITORY / "tests/kit/released"


def stated(value):
    """A null or an empty list says no more than an absent key."""
    if isinstance(value, dict):
        return {key: stated(each) for key, each in value.items() if each not in (None, [])}
    return list(map(stated, value)) if isinstance(value, list | tuple) else value


def test_a_manifest():
    written = json.loads((RELEASED / "manifest.json").read_text())
    assert stated(Manifest.from_json(written).to_json()) == stated(written)


def test_a_result_that_fell_back():
    written = json.loads((RELEASED / "fallback-result.json").read_text())
    result = VariantResult.from_json(written)
    assert stated(result.to_json()) == stated(written)
    assert "chose more float, with 1.30 times the size and 1.50 times the cycles" in str(result.fallback)


def test_a_benchmark_history():
    file = RELEASED / "bench-history.jsonl"
    (run,) = history.read(file)
    assert stated(run.to_json()) == stated(json.loads(file.read_text()))


def test_a_targets_own_fields_are_not_taken_for_misspelt_estimates():
    required = {"file": "net.dfp", "runtime": {"name": "memryx"}, "inputs": [], "outputs": []}
    own = {"estimated_fps": 100, "timings": []}
    assert Artifact.from_json(required | {"precision": "int8", "float_mac_share": 0} | own).extra == own
