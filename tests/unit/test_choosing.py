"""Which point of a front is built: by default, under a limit on time, and after a failed gate.

The plans are the real ones. Their steps are not run: each test says what those would have given.
"""

import re
import tomllib
from dataclasses import replace

import pytest
import tomlkit

from kit.project import COLOURS
from toolchain.engine.graph import Result, answered, lineage
from toolchain.errors import BuildError
from toolchain.project_graph import ProjectGraph
from toolchain.quantize.choice import choice_for, chosen_for
from toolchain.records.artifact import Artifact, Software
from toolchain.records.front import Front, Point
from toolchain.records.objections import Objections
from toolchain.records.score import Recovery, Score, SourceTraits
from toolchain.targets.advice import failure
from toolchain.validate.requests import Limits
from toolchain.validate.workers.gate import _faults_of_the_file

FLOAT16 = Point(name="float16", precision="float16", cost=10)
RECOVERY = Recovery(0.1, 0.01, 0.02, 0.2, [], [], [])


def int8(name, cost, loss, **more):
    return Point(name=name, precision="int8", cost=cost, loss=loss, loss_bound=loss, prefix=f"{name}/", **more)


POINTS = [int8("a", 4, 0.1), int8("b", 5, 0.02), int8("c", 6, 0.01), int8("d", 8, 0.005), int8("e", 12, 0.001)]
FRONT = Front(unit="ms", good_loss=0.02, points=POINTS, unquantized=FLOAT16)
SLOW_FRONT = replace(FRONT, good_loss=0.001)  # only e holds


def merged(tables, changes):
    return tables | {
        key: merged(tables.get(key, {}), value) if isinstance(value, dict) else value for key, value in changes.items()
    }


@pytest.fixture
def plan(tmp_path):
    def load(*tables, **keys):
        document = merged(tomllib.loads(COLOURS), {"models": {"net": {"targets": ["rknn"], **keys}}})
        for each in tables:
            document = merged(document, tomllib.loads(each))
        (tmp_path / "models.toml").write_text(tomlkit.dumps(document))
        return ProjectGraph.load(tmp_path)

    return load


@pytest.fixture
def stored(tmp_path_factory):
    def store(*records):
        folder = tmp_path_factory.mktemp("result")
        for record in records:
            record.save(folder)
        return Result({path.name: path for path in folder.iterdir()})

    return store


def artifact(precision, ms=None, **more):
    runtime = Software("rknn")
    ends = {"inputs": [], "outputs": []}
    return Artifact(
        file="net", runtime=runtime, precision=precision, float_mac_share=0, estimated_ms=ms, **ends, **more
    )


def names(project_graph):
    return [each.variant.name for each in project_graph.candidates]


@pytest.mark.parametrize(
    ("rknn", "variants"),
    [
        ({}, ["rk3588"]),
        ({"precision": "Float16"}, ["rk3588"]),
        ({"precision": ["int8"]}, ["rk3588-int8"]),
        ({"precision": ["INT8", "float16", "int8"]}, ["rk3588-int8", "rk3588-float16"]),
        (
            {"precision": ["int8", "float16", "int16"], "chips": ["rk3588", "rv1106"]},
            ["rk3588-int8", "rk3588-float16", "rv1106-int8", "rv1106-int16"],
        ),
    ],
)
def test_a_list_of_precisions_names_each_variant(plan, rknn, variants):
    project_graph = plan(rknn=rknn)
    assert names(project_graph) == [f"rknn-{each}" for each in variants]
    assert [node.name for node in project_graph.release.bundles] == [f"bundle:rknn:{each}" for each in variants]
    assert [each.variant.compiled.folder for each in project_graph.candidates] == [
        f"net/rknn-{each}" for each in variants
    ]


def test_a_device_for_a_chip_runs_all_its_precisions(plan):
    device = '[devices.board]\naddress = "rknn://127.0.0.1"\nruns = "rknn-rv1106"'
    project_graph = plan(device, rknn={"chips": ["rv1106", "rk3588"], "precision": ["int8", "int16"]})
    assert [each.variant.evidence for each in project_graph.candidates] == ["device", "device", "simulator"]


@pytest.mark.parametrize(
    "keys",
    [
        {"rknn": {"precision": "int8"}},
        {"rknn": {"precision": ["int8"]}},
        {"rknn": {"all_int8": True}},
        {"rknn": {"route": "qdq"}},
        {"rknn": {"chips": "rv1106"}},
        {"quantize": {"recover": False}},
        {"quantize": {"tuning": {"dataset": "cal"}}},
        {"quantize": {"point": {"rknn": "e"}}},
    ],
)
def test_float16_does_not_compete_where_int8_is_asked_for(plan, stored, keys):
    (candidate,) = plan(**keys).candidates
    assert not choice_for(candidate.variant.model).has_rival(stored(SLOW_FRONT))


INT8_FAST = artifact("int8", 5, float16_ms=10)
INT8_SLOW = artifact("int8", 10, float16_ms=10)
HALF = artifact("float16", 10)
OVERFLOWS = Objections(["Too large."])


@pytest.mark.parametrize(
    ("front", "outcomes", "winner", "obstacle"),
    [
        (FRONT, {"int8": INT8_FAST}, "int8", None),
        (FRONT, {"int8": artifact("int8")}, "int8", None),
        (FRONT, {"int8": INT8_SLOW, "float16": HALF}, "float16", None),
        (FRONT, {"int8": INT8_SLOW, "float16": artifact("float16", 11)}, "int8", None),
        (FRONT, {"int8": replace(INT8_FAST, miscompiled="At Conv."), "float16": HALF}, "float16", None),
        (FRONT, {"int8": INT8_SLOW, "overflow": OVERFLOWS}, "int8", "Too large."),
        (SLOW_FRONT, {"float16": HALF}, "float16", None),
        (SLOW_FRONT, {"overflow": OVERFLOWS}, "int8", "Too large."),
        (SLOW_FRONT, {"float16": Objections(["It crashed."])}, "int8", "It crashed."),
        (SLOW_FRONT, {"float16": replace(HALF, unrunnable="No kernel.")}, "int8", "No kernel."),
        (replace(SLOW_FRONT, unquantized=None), {}, "int8", None),
    ],
)
def test_the_faster_that_holds_is_compiled_and_the_other_only_if_need_be(
    plan, stored, front, outcomes, winner, obstacle
):
    project_graph = plan()
    compiled = project_graph.graph.nodes["compile:rknn:net:rk3588"]
    searched = choice_for(project_graph.candidates[0].variant.model).front
    variant = project_graph.candidates[0].variant
    asked = set()

    def precision_of(node):
        return "int8" if chosen_for(node) else "float16"

    def answer(node):
        if node is searched:
            return stored(front)
        if node.task.stage == "try-float16":
            assert variant.subject.validation.samples not in node.needs
            return stored(outcomes.get("overflow", Objections([])))
        asked.add(precision_of(node))
        return stored(outcomes[precision_of(node)])

    chosen = answered(compiled.planned(dict.fromkeys(compiled.needs)), answer)
    assert (precision_of(chosen), asked) == (winner, outcomes.keys() - {"overflow"})
    warnings = answered(variant.float16_obstacle.planned({compiled: None}), answer).warnings
    assert warnings == ((f"net cannot be float16. {obstacle}",) if obstacle else ())


@pytest.mark.parametrize(
    ("max_ms", "points"),
    [
        (None, ["b", "b"]),
        (4.5, ["a", "a"]),
        (12, ["b", "a"]),
        ({"RK3566": 11}, ["b", "a"]),
        ({"rknn": 4, "rknn-rk3566": 100}, ["a", "b"]),
    ],
)
def test_a_limit_on_time_steers_each_chip_by_its_own_speed(plan, stored, max_ms, points):
    project_graph = plan(rknn={"chips": ["rk3588", "rk3566"]}, gate={"max_ms": max_ms} if max_ms else {})
    choices = [choice_for(each.variant.model) for each in project_graph.candidates]
    assert [choice.point(choice.read(stored(FRONT))).name for choice in choices] == points


def test_an_int8_that_saves_little_wins_if_it_alone_is_in_time(plan, stored):
    searched = stored(replace(FRONT, points=[int8("a", 9, 0.01)]))
    for max_ms, prefers_float in ((9.5, False), (10, True)):
        (candidate,) = plan(gate={"max_ms": max_ms}).candidates
        assert choice_for(candidate.variant.model).prefers_float(searched) == prefers_float


def test_a_single_limit_is_for_the_variants_that_have_a_chip(plan):
    gate = plan(targets=["onnx", "rknn"], gate={"max_ms": 9}).project.models["net"].gate
    assert gate.max_ms_for("onnx", "onnx-int8", is_for_any_cpu=True) is None
    assert gate.max_ms_for("edgetpu", "edgetpu") == 9


@pytest.mark.parametrize(
    ("ms", "fault"),
    [(9, None), (9.001, "an estimated 9.01 ms.*raise `max_ms` to 9.01"), (None, "`max_ms` cannot be checked")],
)
def test_the_gate_passes_only_an_estimate_within_the_limit(ms, fault):
    faults = list(_faults_of_the_file(artifact("int8", ms), Limits(max_ms=9), SourceTraits(), on_device=False))
    assert len(faults) == bool(fault)
    assert all(re.search(fault, each, re.DOTALL) for each in faults)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gate": {"max_ms": 0}}, r"^models.toml: models.net.gate.max_ms: should be greater than 0, not 0.$"),
        ({"gate": {"max_ms": {"rk3588": True}}}, "max_ms.rk3588: expected a number"),
        ({"gate": {"max_ms": {"rk3589": 5}}}, "'rk3589' names nothing.*Did you mean 'rk3588'"),
        ({"gate": {"max_ms": 5}, "targets": ["onnx", "litert"]}, "is a limit for chips"),
        ({"gate": {"max_ms": 5}, "rknn": {"chips": ["rk3588", "rv1106"]}}, "cannot be checked for the rv1106"),
        ({"quantize": {"point": {"onnx": "a"}}}, "quantize.point: 'onnx' names nothing"),
        ({"quantize": {"point": {"rknn": "a"}}, "rknn": {"precision": "float16"}}, "Remove it"),
        ({"rknn": {"precision": ["int8", "int4"]}}, r"^models.toml: models.net.rknn.precision: .*not 'int4'.$"),
        ({"rknn": {"precision": []}}, "precision: should not be empty"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(plan, keys, message):
    with pytest.raises(BuildError, match=message):
        plan(**keys)


def test_a_pinned_point_that_is_gone_is_refused_with_those_that_there_are(plan, stored):
    choice = choice_for(plan(quantize={"point": {"rk3588": "z"}}).candidates[0].variant.model)
    with pytest.raises(BuildError, match=r'no quantization "z" for rknn-rk3588\. It has "a", "b"'):
        choice(stored(FRONT))


def score_of(point, passing, max_ms=None, slower=1.0):
    score = Score(
        accuracy="kept" if point.name in passing else "lost",
        value=0.5,
        recovery=RECOVERY,
        failures=[],
        front=FRONT,
        point=point.name,
        precision=point.precision,
        estimated_ms=point.cost * slower,
        float16_ms=FLOAT16.cost,
        max_ms=max_ms,
    )
    return replace(score, failures=["No."]) if score.misses_max_ms or score.accuracy == "lost" else score


def point_of(model):
    choice = choice_for(model)
    return choice.point(FRONT) if choice else FLOAT16


@pytest.mark.parametrize(
    ("keys", "passing", "slower", "tries", "released"),
    [
        ({}, "b", 1, "b", "b"),
        ({}, "c", 1, "b c", "c"),
        ({}, "e float16", 1, "b c d float16", "float16"),  # e is slower than float16
        ({}, "", 1, "b c d float16", "b"),
        ({"rknn": {"precision": "int8"}}, "e float16", 1, "b c d e", "e"),
        ({"rknn": {"precision": ["int8"]}}, "float16", 1, "b c d e float16", "float16"),
        ({"quantize": {"point": {"rknn": "c"}}}, "b d", 1, "c d", "d"),
        ({"gate": {"max_ms": 7}}, "d float16", 1, "b c", "b"),
        ({"gate": {"max_ms": 7}}, "c", 1.3, "b", "b"),  # files come out slower than they were priced
        ({"gate": {"max_ms": 5.5}}, "a b", 1.3, "b a", "a"),
        ({"targets": ["litert"]}, "d", 1, "b c d", "d"),
    ],
)
def test_fallback_goes_along_the_front_and_searches_nothing_again(plan, stored, keys, passing, slower, tries, released):
    project_graph = plan(fallback=True, **keys)
    (candidate,) = project_graph.candidates
    assert not [name for name in project_graph.graph.nodes if name.startswith("try")]
    max_ms = keys.get("gate", {}).get("max_ms")
    tried = []

    def answer(judge):
        searches = [node for node in lineage([judge]) if node.task.stage == "quantize"]
        assert all(project_graph.graph.nodes[node.name] is node for node in searches)
        point = point_of(judge.named["model"])
        tried.append(point.name)
        return stored(score_of(point, passing.split(), max_ms, slower))

    chosen = answered(candidate.chosen(), answer)
    assert (tried, point_of(chosen.model).name) == (tries.split(), released)


def advice_on(project_graph, score):
    text = str(failure(project_graph.candidates[0].variant, score, could_fall_back=True))
    return text, dict(re.findall(r"For (.+), set in models.toml:\n((?: +(?:\[.*\]|\S+ = .*)\n)+)", text))


def test_pasted_advice_builds_what_it_names_and_leaves_other_chips_alone(plan):
    rknn = {"chips": ["rk3588", "rv1106"]}
    _, ways = advice_on(plan(rknn=rknn), score_of(POINTS[1], []))
    assert list(ways) == ["c", "d", "a wider search", "float16"]
    for name in ("c", "d", "float16"):
        built = [point_of(each.variant.model).name for each in plan(ways[name], rknn=rknn).candidates]
        assert built == [name, "b"]
    assert plan(ways["a wider search"]).project.models["net"].quantize.effort == "high"


def test_advice_keeps_within_the_limit_on_time_and_says_what_that_rules_out(plan):
    text, ways = advice_on(plan(gate={"max_ms": 7}), score_of(POINTS[1], [], max_ms=7))
    assert list(ways) == ["c", "a wider search"]
    assert "`max_ms` rules out d, which is more accurate, at about 8 ms." in text

    _, ways = advice_on(plan(gate={"max_ms": 7}), score_of(POINTS[2], ["c"], max_ms=7, slower=1.3))
    assert list(ways) == ["b"]


QUANTIZED = SourceTraits(quantized=True, has_integer_layers=True)


def score_of_a_quantized_source(drop, source=QUANTIZED, **more):
    figures = {"accuracy": "lost", "reference": 1.0, "value": 1 - drop, "max_drop": 0.1}
    return Score(**figures, recovery=None, failures=["No."], precision="int8", source=source, **more)


@pytest.mark.parametrize(
    ("keys", "drop", "advised"),
    [
        ({}, 0.15, ["float16"]),
        ({}, 0.25, []),
        ({"quantize": {"recover": False}}, 0.25, []),
        ({"rknn": {"all_int8": True}}, 0.25, []),
        ({"rknn": {"chips": ["rv1106"]}}, 0.15, []),  # the toolkit makes int16 only of a float model
        ({"targets": ["onnx"]}, 0.15, []),  # float32 would be the same graph
        ({"targets": ["litert"], "quantize": {"recover": False}}, 0.15, []),
    ],
)
def test_a_quantized_source_is_advised_only_what_can_change_it(plan, keys, drop, advised):
    text, ways = advice_on(plan(**keys), score_of_a_quantized_source(drop))
    assert list(ways) == advised
    assert "net came quantized" in text and "name the float model as `source`" in text
    assert "recovery" not in text
    assert ("fallback = true" in text) == bool(advised)


def test_float_is_still_a_way_out_where_it_computes_something_else(plan):
    text, ways = advice_on(plan(), score_of_a_quantized_source(0.6, is_faulty=True))
    assert list(ways) == ["float16"]
    assert "round" not in text
    trained = SourceTraits(quantized=True)
    assert list(advice_on(plan(targets=["onnx"]), score_of_a_quantized_source(0.6, trained))[1]) == ["float32"]


def test_fallback_quantizes_no_quantized_source_again(plan, stored):
    (candidate,) = plan(fallback=True, quantize={"recover": False}, rknn={"chips": ["rv1106"]}).candidates
    judged = []

    def answer(judge):
        judged.append(judge)
        return stored(score_of_a_quantized_source(0.15))

    answered(candidate.chosen(), answer)
    assert len(judged) == 1


def test_a_generic_model_that_picks_is_told_its_task(plan):
    picking = replace(QUANTIZED, picking="ArgMax", likely_task="pose")
    text, _ = advice_on(
        plan("datasets.val.use_labels = false", task="generic"), score_of_a_quantized_source(0.25, picking)
    )
    assert "It picks among values with ArgMax" in text
    assert 'set task = "pose"' in text


def test_float16_is_not_advised_where_it_has_already_failed(plan):
    text, ways = advice_on(plan(), replace(score_of(POINTS[1], []), float16_obstacle="net cannot be float16."))
    assert list(ways) == ["c", "e", "a wider search"]
    assert "net cannot be float16." in text
