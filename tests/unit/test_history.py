"""The history of timings: its file, its figures, and what is made of them."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.history import entry, run
from toolchain.bench import history
from toolchain.bench.charts import charts
from toolchain.bench.comparison import compare
from toolchain.bench.figures import latency, percentile, ratio
from toolchain.cli.main import main


@pytest.fixture
def file(tmp_path):
    return tmp_path / "runs.jsonl"


@pytest.fixture
def ask(file, capsys):
    def call(*arguments, code=0):
        assert main(["history", "--file", str(file), *arguments]) == code
        return capsys.readouterr()

    return call


@given(st.lists(st.floats(1e-6, 10), min_size=1, max_size=50), st.sampled_from([0, 25, 50, 90, 99, 100]))
def test_percentiles_are_numpys(values, percent):
    assert percentile(values, percent) == pytest.approx(np.percentile(values, percent))


def test_latency_of_known_timings():
    figures = latency([each / 1000 for each in range(1, 102)])
    assert [figures[key] for key in ("median_ms", "p90_ms", "p99_ms", "spread")] == pytest.approx(
        [51, 91, 100, 50 / 51], 1e-4
    )


@pytest.mark.parametrize("rounds", [3, 5, 20])
def test_the_interval_holds_the_true_ratio_19_times_in_20(rounds):
    random = np.random.default_rng(0)
    found = [ratio(random.lognormal(0, 0.05, rounds), 1.2 * random.lognormal(0, 0.1, rounds)) for _ in range(2000)]
    assert 0.94 <= np.mean([each.low <= 1.2 <= each.high for each in found]) <= 0.98


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (entry((11, 11.1, 10.9)), "slower"),
        (entry((9, 9.1, 8.9)), "faster"),
        (entry((8, 11, 14)), "within noise"),
        (entry((11, 11.1, 10.9), others_cores=1), "slower?"),
        (entry(status="failed", reason="lost"), "now failed"),
        (entry(batch=2), "only new"),
    ],
)
def test_a_change_is_judged_against_the_noise(new, verdict):
    assert compare(run(1, entry()), run(2, new))[0].verdict == verdict


def test_a_comparison_names_what_else_changed(file, ask):
    history.append(file, run(1, entry(platform={"governor": "ondemand"}), tags=["base"]))
    changes = {"files": {"net.onnx": "2"}, "runtime": {"version": "2"}, "platform": {"governor": "performance"}}
    history.append(file, run(2, entry((5, 5.05, 4.95), 0.79, **changes), entry(batch=2)))
    text = ask("compare").out
    assert "the file, runtime version 1 to 2, governor ondemand to performance" in text
    assert "not compared: 1 only in the new run" in text
    assert "-50.0% (-51% to -49%)" in text and "faster" in text and "0.800 to 0.790" in text
    assert json.loads(ask("compare", "a0000002", "base", "--json").out)["pairs"][0]["latency"][
        "value"
    ] == pytest.approx(2)


def test_runs_are_found_by_id_tag_and_order(file, ask):
    assert "`doit bench` records one" in ask(code=1).err
    history.append(file, run(1, entry(), tags=["v1"]))
    assert "only one run" in ask("compare", code=1).err
    history.append(file, run(2, entry(status="failed", reason="[red]lost\x1b\nCheck it."), tags=["v1", "x"]))
    assert [history.find(history.read(file), name).id[-1] for name in ("v1", "last", "previous", "A0000001")] == list(
        "2211"
    )
    assert (
        "Give more of the id" in ask("show", "a0", code=1).err and "Did you mean 'v1'" in ask("show", "v11", code=1).err
    )
    assert (
        "[red]lost?" in ask("show").out and "1 failed" in ask().out and "a0000001" not in ask("list", "--tag", "x").out
    )


@pytest.mark.parametrize(
    "damage", [b'{"schema": 1, "id": "cut', b"<<<<<<< HEAD\n", b"\xff\x00\n", b"[]\n", b'{"schema": 1}\n']
)
def test_a_damaged_line_costs_only_itself(file, ask, damage):
    history.append(file, run(1, entry()))
    file.write_bytes(before := file.read_bytes() + damage)
    history.append(file, run(2, entry()))
    said = ask()
    assert (
        file.read_bytes().startswith(before) and said.out.count("1 measured") == 2 and "line 2, is damaged" in said.err
    )


def test_an_entry_that_has_lost_its_figures_cannot_break_the_report(file):
    file.write_text(json.dumps(run(1).to_json() | {"entries": [entry(median_ms=None)]}))
    assert history.read(file) == [] and charts(file) == []


def test_a_newer_format_is_left_alone_and_merged_histories_are_put_in_order(file, ask):
    lines = [run(2).to_json(), {"schema": 2, "whatever": 1}, run(1).to_json(), run(2).to_json()]
    file.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
    said = ask("export", "--format", "JSON")
    assert [each["id"][-1] for each in json.loads(said.out)["runs"]] == ["1", "2"] and "newer edgekiln" in said.err


def test_runs_that_end_together_are_all_kept(file):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: history.append(file, run(number, *[entry()] * 50)), range(24)))
    assert len(history.read(file)) == 24


def test_csv_has_a_row_for_each_entry_and_text_stays_text(file, ask):
    failure = entry(status="failed", reason='@SUM(1), "x"\nnext', device="-2+3")
    history.append(file, run(1, entry(), failure, tags=["=cmd()", "b"]))
    first, second = csv.DictReader(io.StringIO(ask("export").out))
    assert (first["run"], first["tags"], first["median_ms"], first["accuracy.value"]) == (
        "a0000001",
        "'=cmd(),b",
        "10.0",
        "0.8",
    )
    assert (second["reason"], second["device"], first["reason"]) == ('\'@SUM(1), "x"\nnext', "'-2+3", "")


def test_the_front_is_of_the_latest_comparable_timings(file):
    assert charts(file) == []
    history.append(file, run(1, entry((1, 1), variant="stale", images="old"), entry((1, 1), variant="fast")))
    latest = [
        entry((2, 2), 0.7, variant="fast"),
        entry((5, 5), 0.9, variant="exact"),
        entry((5, 5), 0.9, variant="twin"),
        entry((6, 6), 0.9, variant="slow"),
        entry((2, 2), 0.6, variant="poor"),
        entry((1, 1), 1, variant="batched", batch=4),
        entry((1, 1), 1, variant="broken", status="failed", reason="lost"),
        entry((1, 1), 1, variant="unlabelled", labelled=False),
    ]
    history.append(file, run(2, *latest))
    labelled, unlabelled = charts(file)
    front = [(point.variant, point.on_front) for point in labelled.points]
    assert front == [("fast", True), ("poor", False), ("exact", True), ("twin", True), ("slow", False)]
    assert (labelled.dataset, unlabelled.dataset, len(unlabelled.points)) == ("val", "val, for net", 1)


def test_a_score_in_decibels_is_shown_with_its_unit(file, ask):
    for number, value in enumerate((29.314, 28.9), start=1):
        timed = entry(value=value)
        timed["accuracy"] |= {"metric": "psnr", "unit": "dB"}
        history.append(file, run(number, timed))
    assert "psnr 28.90 dB" in ask("show").out
    assert "29.31 dB to 28.90 dB" in ask("compare").out
    assert [each.unit for each in charts(file)] == ["dB"]
