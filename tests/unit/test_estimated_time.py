"""Every output gives a file's estimated time beside that of float16, and says how far to trust it."""

import io
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from kit.project import REPOSITORY
from kit.timed import FRONT, IN_FLOAT16, IN_INT8, TIMING, UNTIMED, facts_of
from toolchain.cli import diff as command
from toolchain.records.front import Point
from toolchain.records.manifest import Manifest
from toolchain.records.score import Attempt, Fallback, Validation
from toolchain.release import estimated_time
from toolchain.release.pages import axes, html, markdown
from toolchain.release.pages.tradeoff import tradeoff_of
from toolchain.release.workers.card import model_card
from toolchain.terminal.results import print_results

RELEASED = Manifest.read(REPOSITORY / "tests/kit/released/manifest.json")


def manifest_with(result):
    model = replace(
        RELEASED.models[0],
        precision=result.precision,
        estimated_ms=result.estimated_ms,
        float16_ms=result.float16_ms,
        timing=result.timing,
        validation=Validation(**{name: getattr(result, name) for name in Validation.field_types()}),
    )
    return replace(RELEASED, models=[model])


def closing_table(result):
    printed = io.StringIO()
    print_results(Console(file=printed, soft_wrap=True), [result])
    return printed.getvalue()


def card(result):
    request = SimpleNamespace(
        script={"toolchain/runtime.py": REPOSITORY / "toolchain/targets/rknn/runtime.py"},
        about_companion=None,
        models={RELEASED.models[0].name: SimpleNamespace(output_format=None)},
    )
    return model_card(manifest_with(result), request)


def page(result):
    return html.render(facts_of(result)).partition("</style>")[2].replace("&#39;", "'")


def summary(result):
    return markdown.render(facts_of(result))


OUTPUTS = [closing_table, card, page, summary]


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_estimate_stands_beside_float16_and_its_basis(output):
    text = output(IN_INT8)
    assert "11.2" in text
    assert "14.3" in text
    assert "estimate" in text
    assert TIMING.basis in text
    assert estimated_time.WHY_FLOAT16 not in text


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_target_without_estimates_gets_no_word_of_them(output):
    text = output(UNTIMED)
    assert "Est. ms" not in text
    assert "Estimated time" not in text


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_file_that_nothing_could_score_still_has_its_time(output):
    unmeasured = replace(IN_INT8, status="unmeasured", value=None, reference=None, drop_interval=None, timing=None)
    text = output(replace(unmeasured, front=None, point=None))
    assert "11.2" in text
    assert "does not say where its estimate comes from" in text


@pytest.mark.parametrize("output", OUTPUTS)
def test_float16_is_explained_only_where_it_won_on_time(output):
    assert estimated_time.WHY_FLOAT16 in output(IN_FLOAT16)

    asked_for = replace(IN_FLOAT16, front=None, point=None)
    assert estimated_time.WHY_FLOAT16 not in output(asked_for)

    failed = Attempt("declared", {}, "int8", 0.0, 1000, None, 0.1, "map fell", estimated_ms=9.8)
    passed = replace(failed, name="float16", precision="float16", failure=None, estimated_ms=14.3)
    assert estimated_time.WHY_FLOAT16 not in output(replace(IN_FLOAT16, fallback=Fallback([failed, passed])))


@pytest.mark.parametrize("output", [card, page, summary])
def test_the_costliest_layers_are_named_with_the_reason(output):
    text = output(IN_INT8)
    for layer in TIMING.costliest:
        assert layer.name in text
        assert layer.reason in text


@pytest.mark.parametrize(
    ("timing", "cell"),
    [
        (TIMING, "11.2 (+/-15%)"),
        (replace(TIMING, rough=True), "11.2 (rough)"),
        (replace(TIMING, error=None), "11.2 (unchecked)"),
    ],
)
def test_a_cell_says_how_far_to_trust_it(timing, cell):
    assert cell in closing_table(replace(IN_INT8, timing=timing))


@pytest.mark.parametrize(
    ("value", "text"), [(0.0012, "0.0012"), (0.6, "0.600"), (2.444, "2.44"), (99.96, "100"), (1234.5, "1,234")]
)
def test_milliseconds(value, text):
    assert estimated_time.milliseconds(value) == text


def test_a_file_that_misses_its_limit_on_time_says_so():
    assert "over max_ms of 10" in closing_table(replace(IN_INT8, status="failed", max_ms=10))
    assert "max_ms" not in closing_table(replace(IN_INT8, max_ms=12))


def test_the_page_says_when_the_compiled_file_overruled_the_search():
    assert "The search expected" in page(replace(IN_FLOAT16, front=FRONT))
    assert "The search expected" not in page(IN_FLOAT16)


def test_a_build_beyond_the_front_is_placed_by_its_own_estimate():
    tradeoff = tradeoff_of(replace(IN_INT8, point=None, precision="int16", estimated_ms=20.0))
    assert tradeoff.built_cost == 20.0
    assert not any(mark.is_built for mark in tradeoff.marks)


def test_without_a_front_the_plot_is_of_the_validation_set():
    tradeoff = tradeoff_of(replace(IN_INT8, front=None, point=None))
    assert tradeoff.judged_on == "validation"
    assert [(mark.cost, mark.loss) for mark in tradeoff.marks] == [(11.2, pytest.approx(0.004)), (14.3, 0)]


def test_work_is_never_shown_as_milliseconds():
    points = [Point(name="few", precision="int8", cost=2e9, loss=0.1), Point(name="more", precision="int8", cost=3e9)]
    result = replace(UNTIMED, front=replace(FRONT, unit="work", points=points, unquantized=None), point="more")
    assert [mark.cost for mark in tradeoff_of(result).marks] == pytest.approx([1, 1.5])
    assert "Estimated work" in page(result)
    assert " ms" not in page(result)


@given(st.lists(st.floats(0, 1e3), min_size=1, max_size=4))
def test_the_axis_of_losses_runs_from_zero_past_its_values(values):
    axis = axes.square_root(values, 0, 100)
    assert axis.ticks[-1] >= max(values)
    assert [axis(0), axis(axis.ticks[-1] / 4), axis(axis.ticks[-1])] == [0, 50, 100]


@pytest.fixture
def diff(monkeypatch, capsys):
    """Runs the command on two manifests, which stand in for bundles."""
    monkeypatch.setattr(command, "intact", lambda manifest: (None, manifest))

    def run(old, new, *, time_tolerance=0.0, as_json=False):
        status = command.diff(old, new, ["slower"], tolerance=1.0, time_tolerance=time_tolerance, as_json=as_json)
        return status, capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("new_ms", "tolerance", "status", "line"),
    [
        (12.32, 0.05, 1, "estimated 11.2 ms (+/-15%) -> 12.3 ms (+/-15%), +10.0%: SLOWER\n"),
        (12.32, 0.1, 0, "estimated 11.2 ms (+/-15%) -> 12.3 ms (+/-15%), +10.0%\n"),
        (5.6, 0.0, 0, "estimated 11.2 ms (+/-15%) -> 5.60 ms (+/-15%), -50.0%\n"),
        (None, 1.0, 1, "estimated 11.2 ms (+/-15%) -> none, which do not compare: SLOWER\n"),
    ],
)
def test_diff_fails_on_a_slower_release(diff, new_ms, tolerance, status, line):
    old = manifest_with(IN_INT8)
    new = manifest_with(replace(IN_INT8, estimated_ms=new_ms))
    ended, printed = diff(old, new, time_tolerance=tolerance)
    assert ended == status
    assert line in printed.out
    document = json.loads(diff(old, new, time_tolerance=tolerance, as_json=True)[1].out)
    assert bool(document["slower"]) == bool(status)
    assert document["models"][0]["time"]["new"] == new_ms


def test_diff_says_when_two_estimates_were_made_in_different_ways(diff):
    refitted = replace(IN_INT8, timing=replace(TIMING, basis="Fitted to your board."))
    assert "estimated in different ways" in diff(manifest_with(IN_INT8), manifest_with(refitted))[1].out


def test_diff_takes_a_bundle_from_before_there_were_estimates(diff):
    status, printed = diff(RELEASED, manifest_with(IN_INT8))
    assert status == 0
    assert "estimated none -> 11.2 ms (+/-15%), which do not compare" in printed.out
    assert "the old bundle has no estimated time" in printed.err
