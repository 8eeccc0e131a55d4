"""Our readers of Edge TPU files and DFPs, on what the real compilers wrote, and on damaged copies of that."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kit import dfp, tflite
from kit.dfp import PORTS
from toolchain.errors import BuildError
from toolchain.targets.edgetpu.workers import compiled
from toolchain.targets.edgetpu.workers.forecast import forecast
from toolchain.targets.memryx import dfp as memryx
from toolchain.targets.tflite.workers.flatbuffer import parse_tflite, read_tflite
from toolchain.targets.tflite.workers.readability import faults

MOBILENET = "mobilenet_v1_0.25_128_quant"
# Operators before; on the CPU after; cached and streamed bytes; oldest runtime.
PAIRS = {
    "deeplabv3_mnv2_dm05_pascal_quant": (72, 8, 766720, 0, 12),
    "keras_lstm_mnist_ptq": (6, 0, 43968, 576, 12),
    MOBILENET: (31, 0, 566912, 0, 12),
    "movenet_single_pose_lightning_ptq": (157, 59, 2862656, 2368, 12),
    "split_concat": (3, 0, 192, 0, 13),
}


@pytest.mark.parametrize("stem", PAIRS)
def test_real_edge_tpu_files(corpus, stem):
    plain = corpus / f"edgetpu/{stem}.tflite"
    facts = compiled.describe(corpus / f"edgetpu/{stem}_edgetpu.tflite")
    sizes = (facts[key] for key in ("cached_bytes", "streamed_bytes", "min_runtime"))
    assert (len(read_tflite(plain).operators), len(facts["cpu_ops"]), *sizes) == PAIRS[stem]
    assert facts["edgetpu_parts"] == 1 and compiled.describe(plain) is None
    assert facts["outputs"] == [each.to_json() for each in compiled.described(read_tflite(plain).outputs)]
    assert not list(faults(read_tflite(plain)))


@pytest.mark.parametrize("stem", PAIRS)
def test_the_prediction_beside_what_the_real_compiler_did(corpus, stem):
    predicted = forecast(read_tflite(corpus / f"edgetpu/{stem}.tflite"))
    real = compiled.describe(corpus / f"edgetpu/{stem}_edgetpu.tflite")["cpu_ops"]
    if stem.startswith("deeplab"):  # the known miss, which the docs report
        assert predicted.cpu_ops == ["ARG_MAX"] and real[0] in predicted.doubtful_ops
    else:
        assert Counter(predicted.cpu_ops) == Counter(real)
    assert predicted.weights_fit == "yes"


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
    (content, describe) = sound
    path = tmp_path / "copy.dfp"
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


def test_unequal_dilations_are_a_blocker(corpus):
    model = read_tflite(corpus / "edgetpu/deeplabv3_mnv2_dm05_pascal_quant.tflite")
    assert {op.dilations for op in model.operators} == {(), (1, 1), (2, 2)}
    skewed = tuple(replace(op, dilations=(1, 2)) if op.dilations == (2, 2) else op for op in model.operators)
    assert forecast(replace(model, operators=skewed)).blockers[0].op == "DEPTHWISE_CONV_2D"
