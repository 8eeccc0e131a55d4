"""Our readers of Edge TPU files and DFPs, on what the real compilers wrote, and on damaged copies of that."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kit import dfp, tflite
from toolchain.errors import BuildError
from toolchain.targets.edgetpu.files import compiled
from toolchain.targets.edgetpu.files.tflite import parse_tflite, read_tflite
from toolchain.targets.edgetpu.forecast import faults, forecast
from toolchain.targets.memryx import dfp as memryx

MOBILENET = "mobilenet_v1_0.25_128_quant"
# Operators before; on the CPU after; cached and streamed bytes; oldest runtime.
PAIRS = {
    "deeplabv3_mnv2_dm05_pascal_quant": (72, 8, 766720, 0, 12),
    "keras_lstm_mnist_ptq": (6, 0, 43968, 576, 12),
    MOBILENET: (31, 0, 566912, 0, 12),
    "movenet_single_pose_lightning_ptq": (157, 59, 2862656, 2368, 12),
    "split_concat": (3, 0, 192, 0, 13),
}
PORTS = [(0, "in", [1, 3, 4, 5], [4, 5, 1, 3])], [(0, "out", [1, 7], [1, 1, 1, 7])]


@pytest.mark.parametrize("stem", PAIRS)
def test_real_edge_tpu_files(corpus, stem):
    plain, facts = corpus / f"edgetpu/{stem}.tflite", compiled.describe(corpus / f"edgetpu/{stem}_edgetpu.tflite")
    sizes = (facts[key] for key in ("cached_bytes", "streamed_bytes", "min_runtime"))
    assert (len(read_tflite(plain).operators), len(facts["cpu_ops"]), *sizes) == PAIRS[stem]
    assert facts["edgetpu_parts"] == 1 and compiled.describe(plain) is None
    assert facts["outputs"] == compiled.described(read_tflite(plain).outputs)
    assert not list(faults(read_tflite(plain)))


@pytest.mark.parametrize("stem", PAIRS)
def test_the_prediction_beside_what_the_real_compiler_did(corpus, stem):
    predicted = forecast(read_tflite(corpus / f"edgetpu/{stem}.tflite"))
    real = compiled.describe(corpus / f"edgetpu/{stem}_edgetpu.tflite")["cpu_ops"]
    if stem.startswith("deeplab"):  # the known miss, which the docs report
        assert predicted["cpu_ops"] == ["ARG_MAX"] and real[0] in predicted["doubtful_ops"]
    else:
        assert Counter(predicted["cpu_ops"]) == Counter(real)
    assert predicted["weights_fit"] == "yes"


def test_inspect_gives_the_real_tokens_and_ports(project, corpus):
    assert project.inspect(corpus / f"edgetpu/{MOBILENET}_edgetpu.tflite")["caching_token"] == "0x6d146c3f97d6648c"
    together = [compiled.describe(path)["caching_token"] for path in corpus.glob("edgetpu/*cocompiled*")]
    assert together == ["0xe2c366fd5d62fa6b"] * 2
    facts = project.inspect(corpus / "memryx/genre_3.dfp")
    assert (facts["chips"], facts["compiler"], facts["sub_version"], facts["simulator_data"]) == (4, "2.0.5", 1, False)
    assert [(each["name"], each["shape"], each["chip_shape"]) for each in (*facts["inputs"], *facts["outputs"])] == [
        ("audio_features", [1, 60], [1, 1, 1, 60]),
        ("genre_probabilities", [1, 8], [1, 1, 1, 8]),
    ]
    assert "audio_features: 1 x 60" in project.edgekiln("inspect", str(corpus / "memryx/genre_3.dfp"))


def test_a_dfp_of_version_5():
    found = memryx.parse_dfp(dfp.version_5(*PORTS))
    assert (found.chips, found.compiler, found.model_count) == (2, "0.10", 1)
    assert [(each.name, each.chip_shape) for each in found.inputs + found.outputs] == [
        ("in", [4, 5, 1, 3]),
        ("out", [1, 1, 1, 7]),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\7" + bytes(20), "its version is 7"),
        (b"", "cut short"),
        (b"\6" + bytes(7) + b"\2" + b"\2\1\0\0\0" * 5000, "too large"),
    ],
)
def test_what_is_no_dfp(tmp_path, content, message):
    (tmp_path / "x.DFP").write_bytes(content)
    with pytest.raises(BuildError, match=f"x.DFP .*{message}"):
        memryx.describe(tmp_path / "x.DFP")


@pytest.fixture(params=["edgetpu/split_concat_edgetpu.tflite", "memryx/genre_3.dfp", "generated.tflite", "old.dfp"])
def sound(request):
    """A file's bytes, and its reader."""
    if "/" in request.param:
        content = (request.getfixturevalue("corpus") / request.param).read_bytes()
    elif request.param == "old.dfp":
        content = dfp.version_5(*PORTS)
    else:
        plain = parse_tflite(tflite.chain("CONV_2D", "ADD"))
        content = tflite.write([tflite.accelerated(plain.operators, {"t2"}, "", 14)], plain.inputs, plain.outputs)
    return content, memryx.describe if request.param.endswith("dfp") else compiled.describe


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_damaged_copy_is_refused_by_name_or_read_as_json(tmp_path, sound, data):
    (content, describe), path = sound, tmp_path / "copy.dfp"
    near_the_ends = st.integers(-min(len(content), 2000), min(len(content), 16_000) - 1)
    altered = bytearray(content)
    for at, value in data.draw(st.dictionaries(near_the_ends, st.integers(0, 255), min_size=1, max_size=30)).items():
        altered[at] = value
    path.write_bytes(altered)
    try:
        json.dumps(describe(path), allow_nan=False)
    except BuildError as error:
        assert "copy.dfp" in str(error)

    path.write_bytes(content[: data.draw(st.integers(8, len(content) * 9 // 10))])
    with pytest.raises(BuildError, match=r"copy\.dfp"):
        describe(path)


def test_a_file_that_repeats_itself_is_refused_quickly(tmp_path):
    """Thousands of tensors that are one table, with one long name."""
    content = bytearray(tflite.pack({2: [{0: [{3: "n" * 20_000}, *([{}] * 5000)]}]}, b"TFL3"))
    start = content.index((5001).to_bytes(4, "little")) + 4
    first = int.from_bytes(content[start : start + 4], "little")
    for at in range(5001):
        content[start + 4 * at : start + 4 * at + 4] = (first - 4 * at).to_bytes(4, "little")
    (tmp_path / "x.tflite").write_bytes(content)
    with pytest.raises(BuildError, match="refers to itself too often"):
        compiled.describe(tmp_path / "x.tflite")


def test_the_prediction_names_the_first_blocker_and_what_it_strands():
    model = parse_tflite(tflite.chain("DEQUANTIZE", "CONV_2D", "ABS", "CONV_2D", "ADD", versions={"ADD": 4}))
    predicted = forecast(model)
    assert predicted["cpu_ops"] == ["DEQUANTIZE", "ABS", "CONV_2D", "ADD"]
    assert [each["op"] for each in predicted["blockers"]] == ["DEQUANTIZE", "ABS", "ADD"]
    assert (predicted["accelerated_mac_share"], predicted["weights_fit"]) == (0.5, "yes")
    assert forecast(model, several_parts=True)["accelerated_mac_share"] == 1
    assert forecast(parse_tflite(tflite.chain("CONV_2D", channels=3000)))["weights_fit"] == "no"


def test_unequal_dilations_are_a_blocker(corpus):
    model = read_tflite(corpus / "edgetpu/deeplabv3_mnv2_dm05_pascal_quant.tflite")
    assert {op.dilations for op in model.operators} == {(), (1, 1), (2, 2)}
    skewed = tuple(replace(op, dilations=(1, 2)) if op.dilations == (2, 2) else op for op in model.operators)
    assert forecast(replace(model, operators=skewed))["blockers"][0]["op"] == "DEPTHWISE_CONV_2D"


@pytest.mark.parametrize(("name", "version"), [("CONV_2D", 6), ("TRANSPOSE_CONV", 4), ("EXP", 2), ("GELU", 1)])
def test_operators_that_the_compiler_cannot_read(name, version):
    model = parse_tflite(tflite.chain(name, versions={name: version}))
    assert list(faults(model)) == [f"{name} version {version} is newer than the compiler"]
